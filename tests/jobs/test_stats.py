"""The `stats` job, against NetworkX."""

from itertools import permutations

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading import read, table

from mesograph.distributed_algos.graph import blocks as block_module
from mesograph.engine.runner import Runner
from mesograph.jobs import memory, stats
from mesograph.options import InputOptions, StatsOptions


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_stats_equal_networkx(monkeypatch, directed, seed):
    monkeypatch.setattr(block_module, "ONE_BLOCK_ENTRIES", 16)
    reference = nx.gnm_random_graph(50, 70, seed=seed, directed=directed)
    reference.add_edges_from([(seed, seed), (60, 60), *([(1, 2), (2, 1)] * seed)])
    nx.set_edge_attributes(reference, {edge: 1 + seed * edge[0] / 4 for edge in reference.edges}, "weight")
    graph, runner = read(reference), Runner(threads=2)
    outcome = stats.run(graph, StatsOptions(), runner)

    nodes = pa.concat_tables([part.get() for part in outcome.tables["nodes"]]).to_pydict()
    for prefix in ("", "in_", "out_") if directed else ("",):
        degree = getattr(reference, f"{prefix}degree")
        assert nodes[f"{prefix}degree"] == [degree(node) for node in nodes["node"]]
        assert nodes[f"{prefix}strength"] == [degree(node, "weight") for node in nodes["node"]]
    parts = sorted(
        nx.connected_components(reference.to_undirected()), key=lambda part: (-len(part), min(part))
    )
    assert nodes["component"] == [
        next(at for at, part in enumerate(parts) if n in part) for n in nodes["node"]
    ]
    summary = outcome.summary
    assert (summary["components"], summary["largest_component"]) == (len(parts), len(parts[0]))
    assert summary["isolated_nodes"] == nx.number_of_isolates(reference)
    assert summary["degree"]["mean"] == pytest.approx(2 * reference.size() / len(reference))
    assert summary["assortativity"] == pytest.approx(nx.degree_assortativity_coefficient(reference))
    histogram = stats.degree_table(graph, runner).to_pydict()
    counts = {degree: count for degree, count in enumerate(nx.degree_histogram(reference)) if count}
    assert dict(zip(histogram["degree"], histogram["nodes"], strict=True)) == counts


def line_graph_size(graph):
    return stats.run(read(graph), StatsOptions(), Runner()).summary["line_graph"]


def test_the_size_of_the_line_graph():
    karate = nx.karate_club_graph()
    karate.add_edge(0, 0)
    assert line_graph_size(karate) == {"links": 78, "entries": 1056}
    arcs = nx.gnm_random_graph(8, 30, seed=0, directed=True).edges
    pointing = sum(a[0] == b[0] or a[1] == b[1] or a[1] == b[0] for a, b in permutations(arcs, 2))
    assert line_graph_size(nx.DiGraph(arcs)) == {"links": 30, "entries": pointing}


def test_a_regular_graph_has_no_assortativity():
    assert stats.run(read(nx.cycle_graph(5)), StatsOptions(), Runner()).summary["assortativity"] is None


def test_the_size_guessed_before_reading(tmp_path):
    rows = table(np.random.default_rng(0).integers(10_000, size=(50_000, 2)).tolist())
    pq.write_table(rows, tmp_path / "edges.parquet")
    rows.to_pandas().to_csv(tmp_path / "edges.csv", index=False)
    assert memory.guess_size(tmp_path / "edges.parquet", InputOptions()).rows == 50_000
    assert memory.guess_size(tmp_path / "edges.csv", InputOptions()).rows == pytest.approx(50_000, rel=0.05)
    assert memory.guess_size(rows, InputOptions()) is None


@pytest.mark.parametrize("job", memory.JOBS)
def test_a_worker_that_spills_needs_far_less_than_one_process(job):
    size = memory.GraphSize(10**9, 10**7, 2 * 10**9, 10**10, False, False, False, guessed=False)
    estimate = memory.estimate(job, size, threads=2)
    assert estimate.peak > 4 * size.entries > 2 * estimate.least_worker
    assert memory.estimate(job, size._replace(weighted=True), threads=2).peak > estimate.peak
