"""`--project`."""

import json

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from reading import arcs, assert_identical, attributes, both_ways, ids, read, refusal, table

import mesograph as mg
from mesograph.cli.main import main
from mesograph.distributed_algos.graph import blocks, projection
from mesograph.engine.runner import Runner

COLUMNS = ["author", "paper"]


def wrote(seed=0):
    return [tuple(row) for row in np.random.default_rng(seed).integers([60, 90], size=(300, 2)).tolist()]


@pytest.fixture
def tiny_pieces(monkeypatch):
    monkeypatch.setattr(blocks, "ONE_BLOCK_ENTRIES", 16)
    monkeypatch.setattr(projection, "RUN_PAIRS", 50)
    monkeypatch.setattr(projection, "BATCH_PAIRS", 20)


@pytest.mark.usefixtures("tiny_pieces")
@pytest.mark.parametrize("end", ["source", "target"])
@pytest.mark.parametrize("spell", [int, "paper {}".format])
def test_the_weights_are_newmans(end, spell):
    rows = [(author, spell(paper)) for author, paper in wrote()]
    both = nx.Graph((("source", author), ("target", paper)) for author, paper in rows)
    expected = nx.bipartite.collaboration_weighted_projected_graph(both, [n for n in both if n[0] == end])
    graph = read(table(rows, COLUMNS), project=end)
    assert arcs(graph) == pytest.approx(
        both_ways([(a[1], b[1], w) for a, b, w in expected.edges(data="weight")])
    )
    assert sorted(ids(graph)) == sorted(node for _, node in expected)
    assert graph.summary["approximations"] == []


def test_a_huge_group_is_bounded_and_keeps_each_strength():
    graph = read(table([(account, 0) for account in range(5000)], COLUMNS), project="source")
    assert graph.summary["edges"] == 5000 * projection.PARTNERS // 2
    assert np.allclose(graph.adjacency @ np.ones(5000), 1)
    second = sp.linalg.eigsh(graph.adjacency.compute(), 2, which="LA", tol=1e-2, rng=0)[0][0]
    assert second < 0.7  # a ring of near neighbours has 0.999, and would be cut into arcs


def test_any_order_and_any_workers_give_one_graph(cluster_runner):
    rows = [(f"a{author}", paper) for author, paper in [*wrote(), *((author, 999) for author in range(3000))]]
    first = read(table(rows, COLUMNS), project="source")
    assert len(first.names) > 1
    for runner in (Runner(threads=2), cluster_runner):
        assert_identical(first, read(table(rows[::-1] + rows[:9], COLUMNS), runner, project="source"))


def test_the_command_and_a_job_file_record_the_approximation(saved, tmp_path):
    path = saved("author,paper\n" + "".join(f"{author},big\n" for author in range(300)) + "300,solo\n")
    job = f'job = "stats"\ninput = "{path}"\noutput = "{tmp_path}/b"\n[options]\nproject = "source"\n'
    assert main(["stats", str(path), str(tmp_path / "a"), "--project", "source"]) == 0
    assert main(["run", str(saved(job, "job.toml"))]) == 0
    for out in "ab":
        summary = json.loads((tmp_path / out / "summary.json").read_text())
        assert "the largest has 300" in summary["approximations"][0]
        assert (summary["input"]["nodes"], summary["input"]["text_ids"]) == (301, False)


def test_listed_nodes_graphs_and_matrices(saved):
    listed = saved("node,field\n1,physics\n9,art\n")
    graph = read(table([(1, 1), (2, 1)], COLUMNS), project="source", nodes=str(listed))
    assert attributes(graph) == {1: {"field": "physics"}, 2: {"field": None}, 9: {"field": "art"}}
    davis = nx.davis_southern_women_graph()
    assert read(davis, project="target").input_nodes.objects() == davis.graph["bottom"]
    assert arcs(read(sp.csr_array([[1, 0, 1], [0, 5, 5]]), project="target")) == both_ways([(0, 2), (1, 2)])


def test_what_cannot_be_projected():
    assert "other column" in refusal(table([(1, 1), (1, 2)], COLUMNS), project="source")
    with pytest.raises(mg.InputError, match="--directed cannot be used with --project"):
        mg.stats(table(wrote(), COLUMNS), project="source", directed=True)
