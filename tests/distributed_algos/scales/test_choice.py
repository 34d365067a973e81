"""Large communities, on graphs large enough for descents, against the planted truth."""

import numpy as np
import pytest

import mesograph as mg
from mesograph.distributed_algos.scales import choice, judging


@pytest.mark.parametrize(
    ("shape", "searches", "least_ami"),
    [
        ({"nodes": 60_000, "min_size": 1000, "max_size": 3000, "mixing": 0.3}, 0, 0.999),
        ({"nodes": 10_000, "min_size": 100, "max_size": 1000, "mixing": 0.6}, 1, 0.75),
    ],
)
def test_a_search_starts_from_the_nodes_only_where_the_descents_disagree(
    monkeypatch, shape, searches, least_ami
):
    calls, optimise = [], choice.optimise
    monkeypatch.setattr(choice, "optimise", lambda *arguments: calls.append(1) or optimise(*arguments))
    graph = mg.generate("lfr", degree=20, seed=7, **shape)
    assert mg.compare(mg.communities(graph.edges), graph.truth).ami > least_ami
    assert len(calls) == searches


def test_polishing_goes_on_while_faint_communities_firm_up(monkeypatch):
    shape = {"nodes": 10_000, "degree": 20, "min_size": 100, "max_size": 1000, "mixing": 0.6}
    graphs = [mg.generate("lfr", seed=seed, **shape) for seed in range(6)]

    def mean_ami():  # so near the limit of detection, one graph's is much a matter of luck
        return np.mean([mg.compare(mg.communities(each.edges), each.truth).ami for each in graphs])

    polished = mean_ami()
    monkeypatch.setattr(judging, "REFITS", 2)
    assert polished > max(0.75, mean_ami() + 0.05)
