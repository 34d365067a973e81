"""Where a descent may end, against dense spectra and planted hierarchies."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from graphs import block_graph

import mesograph as mg
from mesograph.distributed_algos.leiden.contraction import contract_with_loops
from mesograph.distributed_algos.scales import candidates
from mesograph.distributed_algos.scales.chance import only_chance_ties
from mesograph.distributed_algos.scales.description import totals_of
from mesograph.distributed_algos.scales.regions import graph_regions
from mesograph.engine.runner import Runner

GROUPS, SIZE = 1200, 30
NODES = GROUPS * SIZE


def two_levels(together, share, seed):
    """Edges of groups, `together` of which have `share` of their outer edges among themselves."""
    random, wide = np.random.default_rng(seed), SIZE * together
    source, lot = random.integers(NODES, size=10 * NODES), random.random(10 * NODES)
    reach = np.select([lot > 0.3, lot < 0.3 * share], [SIZE, wide], NODES)
    return source, source // reach * reach + random.integers(reach)


def level_of_groups(source, target, runner):
    matrix = sp.coo_array((np.ones(len(source)), (source, target)), (NODES, NODES))
    regional = graph_regions(block_graph(matrix + matrix.T, 3), np.zeros(NODES, np.int32), runner)
    groups = np.arange(NODES, dtype=np.int32) // SIZE
    level, inner = contract_with_loops(regional.level, groups, runner)
    return level, totals_of(regional.region, groups, regional.strength)._replace(inner=inner)


def second_eigenvalue(source, target):
    """Of the walk between groups, over the edge of the semicircle."""
    ties = np.zeros((GROUPS, GROUPS))
    np.add.at(ties, (source // SIZE, target // SIZE), 1)
    np.fill_diagonal(ties, 0)
    ties += ties.T
    degree = ties.sum(axis=1)
    return np.linalg.eigvalsh(ties / np.sqrt(np.outer(degree, degree)))[-2] * np.sqrt(degree.mean()) / 2


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("together", "share", "by_chance"), [(1, 0, True), (600, 0.2, False), (10, 0.08, False), (2, 0.08, False)]
)
def test_ties_are_chance_only_where_the_dense_spectrum_has_no_more(together, share, by_chance, seed):
    edges, runner = two_levels(together, share, seed), Runner(2)
    assert (second_eigenvalue(*edges) < 1.02) == by_chance
    assert only_chance_ties(*level_of_groups(*edges, runner), seed, runner) == by_chance


def test_a_ring_of_groups_is_too_sparse_to_pass_for_chance():
    inside = np.arange(NODES)
    source, target = np.r_[inside, inside], np.r_[(inside + 1) % NODES, inside // SIZE * SIZE]
    assert not only_chance_ties(*level_of_groups(source, target, Runner()), 0, Runner())


@pytest.mark.parametrize(("together", "share", "counts"), [(1, 0, [GROUPS]), (10, 0.15, [120, GROUPS])])
def test_a_search_ends_early_and_loses_no_scale(monkeypatch, together, share, counts):
    resolutions, merge = [], candidates._merge
    monkeypatch.setattr(candidates, "_merge", lambda *each: resolutions.append(each[1]) or merge(*each))
    source, target = two_levels(together, share, 5)
    found = mg.communities(pd.DataFrame({"source": source, "target": target}), threads=2)
    assert [scale["communities"] for scale in found.summary["scales"]] == counts
    assert together > 1 or min(resolutions) > 4


def test_chance_pieces_of_a_firm_coarse_scale_are_no_scale():
    for seed in range(3):
        source, target = two_levels(60, 0.25, seed)
        found = mg.communities(pd.DataFrame({"source": source, "target": target}), threads=2)
        assert [scale["communities"] for scale in found.summary["scales"]] == [20, GROUPS]
