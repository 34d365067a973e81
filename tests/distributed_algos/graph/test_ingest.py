"""Numbering, merging and cutting into blocks."""

from collections import defaultdict
from decimal import Decimal

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from graphs import barbell, block_graph
from reading import arcs, assert_identical, both_ways, ids, names, read, refusal, table

from mesograph.distributed_algos.graph import blocks as block_module
from mesograph.distributed_algos.graph import building, dictionary, entries, numbering
from mesograph.distributed_algos.graph.sorting import sorting_order
from mesograph.engine.runner import InMemory, Runner
from mesograph.io.graph import align, names_of, node_table
from mesograph.io.readers import ingest, source

BARBELL = list(barbell().edges)
SPELLINGS = {
    "small": lambda node: node,
    "scattered": lambda node: (node - 9) * 7919**4,
    "text": lambda node: "é" * (node % 11) + str(node),
}


@pytest.fixture
def tiny_pieces(monkeypatch):
    """Several parts, chunks, buckets, waves and blocks for a few hundred rows."""
    monkeypatch.setattr(source, "PART_ROWS", 40)
    monkeypatch.setattr(source, "BATCH_ROWS", 16)
    monkeypatch.setattr(ingest, "CHUNK_ROWS", 70)
    monkeypatch.setattr(numbering, "SMALL_BUCKET_ENTRIES", 16)
    monkeypatch.setattr(entries, "CELL_BITS", 4)
    monkeypatch.setattr(building, "WAVE_ROWS", 100)
    monkeypatch.setattr(block_module, "ONE_BLOCK_ENTRIES", 16)


def random_rows(seed, spell, weighted, nodes=40, rows=300):
    random = np.random.default_rng(seed)
    ends = random.integers(nodes, size=(rows, 2)) ** 2 // nodes
    weights = random.random(rows) * (random.random(rows) > 0.1)
    return [(spell(a), spell(b), w)[: 2 + weighted] for (a, b), w in zip(ends.tolist(), weights, strict=True)]


@pytest.mark.usefixtures("tiny_pieces")
@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("options", [{}, {"directed": True}, {"duplicates": "max"}, {"bipartite": True}])
def test_random_rows_merge_as_a_dictionary_does_in_any_order(spelling, weighted, options):
    rows = random_rows(0, SPELLINGS[spelling], weighted)
    repeats = defaultdict(list)
    for one, other, *weight in rows:
        ends = ((0, one), (1, other)) if options.get("bipartite") else (one, other)
        for pair in {ends} if options.get("directed") else {ends, ends[::-1]}:
            repeats[pair] += weight or [1]
    merge = max if options.get("duplicates") else sum
    expected = {pair: merge(weights) for pair, weights in repeats.items() if any(weights)}
    once = {pair: w for pair, w in expected.items() if options.get("directed") or pair[0] <= pair[1]}

    graph = read(table(rows), **options)
    assert len(graph.structure.blocks) > 2
    assert arcs(graph) == pytest.approx(expected)
    assert set(ids(graph)) == {node for pair in repeats for node in pair}
    assert spelling == "text" or ids(graph) == sorted(ids(graph))
    summary = graph.summary
    assert (summary["rows"], summary["edges"]) == (len(rows), len(once))
    assert summary["total_weight"] == pytest.approx(sum(once.values()))
    assert summary["self_loops"] == sum(one == other for one, other in once)
    assert summary["merged_rows"] == len(rows) - len(once) - summary["zero_weight_edges"]
    shuffled = [rows[at] for at in np.random.default_rng(1).permutation(len(rows))]
    assert_identical(graph, read(table(shuffled), Runner(threads=3), **options))


@pytest.mark.usefixtures("tiny_pieces")
@pytest.mark.parametrize("directed", [False, True])
def test_blocks_are_those_of_the_adjacency_matrix(directed):
    reference = nx.gnm_random_graph(60, 200, seed=1, directed=directed)
    graph, expected = read(reference), block_graph(reference)
    assert graph.structure.entries == expected.entries
    assert_identical(graph, graph._replace(structure=expected))


@pytest.mark.parametrize("extremes", [[], [2**63 - 1, -(2**63)]])
def test_the_sorting_order_sorts(extremes):
    keys = np.array([*np.random.default_rng(0).integers(-2000, 2000, size=500), *extremes], np.int64)
    assert np.array_equal(keys[sorting_order(keys)], np.sort(keys))


def test_a_cluster_builds_the_same_graph(cluster_runner, tmp_path):
    rows = table(random_rows(2, SPELLINGS["text"], True, nodes=3000, rows=80_000))
    pq.write_table(rows, tmp_path / "edges.parquet", row_group_size=9000)
    assert_identical(read(tmp_path / "edges.parquet", cluster_runner), read(rows))
    assert_identical(read(rows, cluster_runner, directed=True), read(rows, directed=True))


def test_one_edge_in_both_directions_sums():
    rows = table([*BARBELL, (3, 2)])
    assert arcs(read(rows)) == both_ways([*BARBELL, (2, 3, 2)])
    assert read(rows).summary["merged_rows"] == 1
    for options in ({"duplicates": "max"}, {"unweighted": True}):
        assert_identical(read(rows, **options), read(table(BARBELL)))


@pytest.mark.usefixtures("tiny_pieces")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("loops_twice", [False, True])
def test_every_edge_in_both_directions_counts_once(weighted, loops_twice):
    edges = [*nx.gnm_random_graph(40, 150, seed=0).edges, (3, 3), (39, 39)]
    rows = [(one, other, 0.1 * one + 0.3)[: 2 + weighted] for one, other in edges]
    mirrors = [(other, one, *weight) for one, other, *weight in rows if loops_twice or one != other]
    graph = read(table(rows + mirrors))
    assert_identical(graph, read(table(rows)))
    assert "both directions" in graph.summary["description"]


def test_both_directions_with_unequal_weights_sum():
    assert arcs(read(table([(0, 1, 1), (1, 0, 1), (1, 2, 1), (2, 1, 3)]))) == both_ways(
        [(0, 1, 2), (1, 2, 4)]
    )


def test_a_node_whose_only_edge_weighs_nothing_stands_alone():
    graph = read(table([*[(*edge, 1.0) for edge in BARBELL], (5, 6, 0.0)]))
    assert (graph.summary["nodes"], graph.summary["edges"], graph.summary["components"]) == (7, 7, 2)
    assert graph.component.tolist() == [0] * 6 + [1]
    assert not len(graph.structure.blocks[0].get().weights)


@pytest.mark.parametrize(
    "nodes",
    [
        pa.array(["007", "7", "NA", "null", "Zoë", "7 ", "7\0"]),
        pa.array(["1", "2", "3"], pa.large_string()),
        pa.array([2**53, 2**53 + 1, -5, 2**63 - 1, -(2**63)]),
        pa.array([2**64 - 1, 2**63, 0], pa.uint64()),
        pa.array([-128, 0, 127], pa.int8()),
        pa.array([1.0, 2.0, 2.0**52]),
        pa.array([Decimal(1), Decimal(20), Decimal(999)], pa.decimal128(3, 0)),
        pa.array([b"\xff\0", b"ab", b"cd"], pa.binary(2)),
    ],
    ids=lambda nodes: str(nodes.type),
)
def test_ids_come_back_with_their_value_and_type(nodes):
    graph = read(pa.table({"source": nodes[:-1], "target": nodes[1:]}))
    assert names(graph)["node"].type == nodes.type
    assert arcs(graph) == both_ways(zip(nodes[:-1].to_pylist(), nodes[1:].to_pylist(), strict=True))


def test_nothing_wraps():
    ring = np.arange(50_000, dtype=np.int32)
    rows = pa.table({"source": ring, "target": np.roll(ring, 1), "weight": np.full_like(ring, 2_000_000_000)})
    summary = read(pa.concat_tables([rows, rows])).summary
    assert (summary["edges"], summary["components"], summary["total_weight"]) == (50_000, 1, 2e14)


def test_other_nodes_do_not_change_the_order_of_text_ids():
    rows = random_rows(3, str, False)
    few, many = ids(read(table(rows))), ids(read(table([*rows, *random_rows(4, "x{}".format, False)])))
    assert [node for node in many if not node.startswith("x")] == few


@pytest.mark.usefixtures("tiny_pieces")
@pytest.mark.parametrize("apart", [False, True])
def test_ids_that_share_a_hash_stay_distinct(monkeypatch, apart):
    hash_text = dictionary._hash_text

    def by_length_at_first(offsets, words, salt, keys, checks):
        hash_text(offsets, words, salt, keys, checks)
        keys[:] = keys if salt else np.diff(offsets)

    monkeypatch.setattr(dictionary, "_hash_text", by_length_at_first)
    rows = [("a", "bb")] * (80 if apart else 1) + [("c", "bb")] * (80 if apart else 1)
    assert arcs(read(table(rows), Runner(threads=2), unweighted=True)) == both_ways(rows)


def test_too_many_nodes_are_refused(monkeypatch):
    monkeypatch.setattr(dictionary, "MOST_NODES", 5)
    assert "over 5 nodes" in refusal(table(BARBELL))


@pytest.mark.parametrize("weight", [0.0, 1e200, 1e-200])
def test_weights_that_nothing_can_be_computed_with_are_refused(weight):
    assert "weigh" in refusal(table([(0, 1, weight), (1, 2, weight)]))


@pytest.mark.usefixtures("tiny_pieces")
def test_tables_by_number_and_by_id():
    runner = Runner(threads=2)
    graph = read(table(random_rows(5, str, False)), runner, bipartite=True)
    nodes = ids(graph)
    numbers = np.arange(len(nodes))
    parts = node_table(graph, {"number": numbers, "share": numbers / 2, "odd": numbers % 2 == 1}, runner)
    whole = pa.concat_tables([part.get() for part in parts])
    assert whole.column_names == ["node", "side", "number", "share", "odd"]
    assert whole["odd"].to_pylist() == (numbers % 2 == 1).tolist()
    wanted = np.array([len(nodes) - 1, 0, 7, 7, 30])
    assert names_of(graph, wanted, runner).equals(names(graph).take(wanted))
    assert names_of(graph, wanted[:0], runner).num_rows == 0

    some = whole.take(numbers[::-2])
    some = some.set_column(0, "node", some["node"].cast(pa.int64()))
    found = align(graph, [InMemory(some[:9]), InMemory(some[9:])], ["number", "share"], runner)
    present = np.isin(numbers, numbers[::-2])
    assert np.array_equal(found["number"], np.where(present, numbers, -1))
    assert np.array_equal(found["share"], np.where(present, numbers / 2, np.nan), equal_nan=True)


def test_a_graph_shows_itself_and_keeps_names_as_text():
    graph = read(table(BARBELL, ["<b>", "y"]), source=0, target=1)
    assert repr(graph) == "<Graph: 6 nodes, 7 edges, undirected, unweighted>"
    assert "&lt;b&gt;" in graph._repr_html_()
    assert graph.nodes.compute()["node"].tolist() == list(range(6))


def test_two_directions_that_differ_by_rounding_are_one_edge():
    weights = [0.1, 0.7, 1 / 3]
    there = [(node, node + 1, weight) for node, weight in enumerate(weights)]
    back = [(node + 1, node, float(np.float32(weight))) for node, weight in enumerate(weights)]
    assert read(table(there + back)).summary["total_weight"] == pytest.approx(sum(weights))
    uneven = [*there, (1, 0, 0.1001), *back[1:]]
    assert read(table(uneven)).summary["total_weight"] == pytest.approx(2 * sum(weights) + 0.0001)
