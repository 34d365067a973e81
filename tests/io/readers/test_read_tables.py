"""Parquet, objects in memory, the choice of columns, bad values and time windows."""

import functools
import http.server
import threading
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import dask.dataframe as dd
import fsspec
import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from graphs import barbell
from reading import arcs, attributes, both_ways, ids, names, read, refusal, table

import mesograph as mg
from mesograph.cli.main import main
from mesograph.io.readers import fingerprint, input_size
from mesograph.options import InputOptions

ROWS = [(*edge, 0.5 + sum(edge)) for edge in barbell().edges]


def save(rows, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(rows, path, **options)
    return path


def typed(rows, *types):
    return table(rows).cast(pa.schema(zip(("source", "target", "weight"), types, strict=True)))


def test_a_folder_as_spark_leaves_it(tmp_path):
    folder = tmp_path / "_work" / "edges [1].parquet"
    save(
        typed(ROWS[:3], pa.int8(), pa.uint16(), pa.decimal128(9, 2)),
        folder / "day=1" / "part-0.snappy.parquet",
    )
    save(typed(ROWS[3:], pa.int64(), pa.int32(), pa.float32()), folder / "day=2" / "000000_0")
    save(pa.table({"other": pa.nulls(0)}), folder / "day=3" / "part-2.parquet")
    save(table([(8, 9)]), folder / "_temporary" / "part-3.parquet")
    for name, content in {"_SUCCESS": b"", "day=1/.part-0.crc": b"crc", "day=2/part-4.parquet": b""}.items():
        (folder / name).write_bytes(content)
    graph = read(folder)
    assert arcs(graph) == both_ways(ROWS)
    assert names(graph)["node"].type == pa.int64()
    assert arcs(read(folder, time="day", since="2")) == both_ways(ROWS[3:])
    assert arcs(read(f"{tmp_path}/_work/*/day=1")) == both_ways(ROWS[:3])


def test_a_partition_key_can_be_a_node(tmp_path):
    pq.write_to_dataset(table(ROWS), tmp_path, partition_cols=["source"])
    assert arcs(read(tmp_path)) == both_ways(ROWS)


@pytest.mark.parametrize("kind", [pa.dictionary(pa.int8(), pa.string()), pa.large_string(), pa.string_view()])
def test_kinds_of_text_column(tmp_path, kind):
    rows = [(str(one), str(other), weight) for one, other, weight in ROWS]
    path = save(typed(rows, kind, pa.string(), pa.float64()), tmp_path / "edges.parquet", row_group_size=2)
    assert arcs(read(path)) == both_ways(rows)


def test_signed_and_unsigned_parts_share_a_type(tmp_path):
    save(table([(1, 2)]), tmp_path / "a.parquet")
    save(
        pa.table({end: pa.array([2**63 + at], pa.uint64()) for at, end in enumerate("uv")}),
        tmp_path / "b.parquet",
    )
    assert ids(read(tmp_path)) == [1, 2, 2**63, 2**63 + 1]


def test_folders_that_cannot_be_read_as_one_table(tmp_path):
    assert "no data file" in refusal(tmp_path)
    assert "missing.parquet" in refusal(tmp_path / "missing.parquet")
    whole = save(table(ROWS), tmp_path / "a.parquet")
    save(table([(1, 2)]), tmp_path / "b.parquet")
    assert "b.parquet does not" in refusal(tmp_path)
    (tmp_path / "b.parquet").write_bytes(whole.read_bytes()[:-20])
    assert "b.parquet is not a whole Parquet file" in refusal(tmp_path)
    save(table(ROWS), tmp_path / "_delta_log" / "0.checkpoint.parquet")
    assert "Delta" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        ("Target SOURCE Weight", {}, "SOURCE Target Weight"),
        ("id src_id dst_id src_name dst_name", {}, "src_id dst_id"),
        ("valid_from valid_to protein1 protein2 combined_score", {}, "protein1 protein2 combined_score"),
        ("gene_a gene_b p", {}, "gene_a gene_b"),
        ("0 1 2", {}, "0 1 2"),
        ("event_id citing cited ts", {"source": "Citing", "target": "2", "weight": 3}, "citing cited ts"),
        ("author_id paper_id weight", {"bipartite": True}, "author_id paper_id weight"),
        ("source target weight", {"source": "target", "unweighted": True}, "target source"),
    ],
)
def test_columns_are_found(columns, options, expected):
    found = read(table([range(1, 1 + len(columns.split()))], columns.split()), **options).summary["columns"]
    assert [found[role] for role in ("source", "target", "weight") if role in found] == expected.split()


@pytest.mark.parametrize("columns", ["event_id citing cited ts", "author_id paper_id", "x1 x2 y1 y2"])
def test_columns_are_never_guessed(columns):
    message = refusal(table([range(len(columns.split()))], columns.split()))
    assert all(word in message for word in [*columns.split(), "--source", "--bipartite"])


def test_options_that_name_no_usable_column():
    assert "`source`, `target`, `weight`" in refusal(table(ROWS), weight="cost")
    assert "different columns" in refusal(table(ROWS), source="target", target=1)
    assert "integers or text" in refusal(table([([1], [2])]))
    assert "not numbers" in refusal(table([(1, 2, [3])]))


@pytest.mark.parametrize(
    ("bad", "column", "word"),
    [
        ((None, 1, 1.0), "source", "null"),
        ((1, 2, None), "weight", "null"),
        ((1, 2, -1.0), "weight", "negative"),
        ((1, 2, np.nan), "weight", "NaN"),
        ((1, 2, np.inf), "weight", "infinite"),
        ((1, 2.5, 1.0), "target", "integer"),
    ],
)
def test_bad_values_are_counted_and_placed(tmp_path, bad, column, word):
    save(table(ROWS), tmp_path / "a.parquet")
    save(table([*ROWS, bad, *ROWS, bad, bad]), tmp_path / "b.parquet", row_group_size=3)
    message = refusal(tmp_path)
    assert f"b.parquet: the column `{column}` has 3 " in message
    assert "row 8 " in message
    assert word in message


def test_no_rows(tmp_path):
    assert "empty.parquet has no edges" in refusal(save(table(ROWS)[:0], tmp_path / "empty.parquet"))


START = datetime(2024, 1, 1, tzinfo=UTC)
SPELL_TIME = {
    "aware": lambda time: time,
    "naive": lambda time: time.replace(tzinfo=None),
    "date": lambda time: date(time.year, time.month, time.day),
    "text": lambda time: time.isoformat(),
    "text date": lambda time: f"{time:%Y-%m-%d}",
    "slashes": lambda time: f"{time.year}/{time.month}/{time.day} 0:00:00 UTC",
    "seconds": lambda time: time.timestamp(),
    "milliseconds": lambda time: Decimal(int(time.timestamp()) * 1000),
    "nanoseconds": lambda time: int(time.timestamp()) * 10**9,
}


@pytest.mark.parametrize("spelling", SPELL_TIME)
def test_a_window_starts_at_since_and_ends_before_until(tmp_path, spelling):
    rows = [(*row, SPELL_TIME[spelling](START + timedelta(days=day))) for day, row in enumerate(ROWS)]
    rows[1] = (None, *rows[1][1:])  # a fault outside the window does not count
    path = save(table(rows, ["source", "target", "weight", "at"]), tmp_path / "log.parquet", row_group_size=2)
    graph = read(path, time="at", since="2024-01-04", until="2024-01-06T01:00+01:00")
    assert arcs(graph) == both_ways(ROWS[3:5])
    assert graph.summary["rows"] == 2
    assert "no edges in the window" in refusal(path, time="at", since="2030-01-01")


def test_row_groups_outside_the_window_are_not_read(tmp_path):
    rows = [(day, day + 1, 2000 + day) for day in range(20)]
    path = save(table(rows, ["source", "target", "year"]), tmp_path / "log.parquet", row_group_size=5)
    assert input_size(path, InputOptions(time="year", since="2006", until="2010")).rows == 5
    assert ids(read(path, time="year", since="2006", until="2010")) == [6, 7, 8, 9, 10]
    assert "as numbers" in refusal(path, time="year", since="2006-01-01")
    assert "earlier than" in refusal(path, time="year", since="2010", until="2006")
    assert "ISO 8601" in refusal(table([(1, 2, "01/02/2024")], "uvt"), time="t", since="2024-01-01")


def test_listed_nodes_and_their_labels(tmp_path):
    (tmp_path / "nodes.csv").write_text('Id,Label\n7,"Smith, J"\n0,Zoë\n6,\n0,again\n', "utf-8")
    graph = read(typed(ROWS, pa.int32(), pa.int32(), pa.float64()), nodes=str(tmp_path / "nodes.csv"))
    assert names(graph).to_pydict() == {"node": [*range(8)], "label": ["Zoë", *[None] * 6, "Smith, J"]}
    assert names(graph)["node"].type == pa.int32()
    assert graph.summary["components"] == 3
    assert "`side`" in refusal(table(ROWS), nodes=str(tmp_path / "nodes.csv"), bipartite=True)
    save(
        table([(1, 0, "paper"), (1, 9, None), (0, 0, "author")], ["side", "node", "label"]),
        tmp_path / "n.parquet",
    )
    graph = read(table([(0, 0)]), nodes=str(tmp_path / "n.parquet"), bipartite=True)
    assert names(graph).to_pydict() == {
        "node": [0, 0, 9],
        "side": [0, 1, 1],
        "label": ["author", "paper", None],
    }


def test_further_columns_of_listed_nodes_are_attributes(saved):
    path = saved("id,field,age,zip\n1.0,physics,31,01234\n0,,NA,99999\n")
    found = attributes(read(table(ROWS), nodes=str(path)))
    assert found[1] == {"field": "physics", "age": 31, "zip": "01234"}
    assert found[0] == {"field": None, "age": None, "zip": "99999"}
    assert set(found[5].values()) == {None}
    assert read(table(ROWS)).attributes is read(table(ROWS)).input_nodes is None
    assert "look like 'user1'" in refusal(table(ROWS), nodes=str(saved("node\nuser1\n")))


def test_uuids_come_back_as_uuids(tmp_path, saved):
    nodes = [UUID(int=7919**9 * (node + 1)) for node in range(6)]
    ends = {end: pa.array([nodes[row[at]].bytes for row in ROWS], pa.uuid()) for at, end in enumerate("uv")}
    path = save(pa.table(ends), tmp_path / "edges.parquet")
    listed = saved(f"node,label\n{str(nodes[0]).upper()},first\n")
    first = mg.communities(path, nodes=listed, out=tmp_path / "a", report=True, threads=1)
    labels = first.arrow("nodes").to_pydict()
    assert dict(zip(labels["node"], labels["label"], strict=True)) == dict.fromkeys(nodes) | {
        nodes[0]: "first"
    }
    second = mg.communities(path, previous=first, threads=1)
    assert mg.compare(first, second).shared_nodes == 6
    assert mg.score(path, labels=first, threads=1).labels().equals(first.labels())
    assert main(["export", str(tmp_path / "a"), str(tmp_path / "a.graphml")]) == 0
    assert str(nodes[5]) in (tmp_path / "a.graphml").read_text()


def test_int96_times_do_not_wrap(tmp_path):
    rows = table([(1, 2, datetime(2024, 3, 4)), (2, 3, datetime(9999, 12, 31))], "uvt")
    path = save(rows, tmp_path / "log.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert ids(read(path, time="t", until="2025-01-01")) == [1, 2]


def test_frames():
    frame = table(ROWS).to_pandas().set_axis(list("abcdefg"))
    lazy = dd.from_pandas(frame, npartitions=3)
    for edges in (frame, pd.DataFrame(ROWS), table(ROWS).to_batches()[0], lazy, lazy.shuffle("source")):
        assert arcs(read(edges)) == both_ways(ROWS)
    assert arcs(read(lazy[lazy.weight > 7].astype({"source": "category"}))) == both_ways(ROWS[4:])
    assert "all text" in refusal(pd.DataFrame({"source": [1, "a"], "target": [2, 3]}))
    assert "missing id" in refusal(pd.DataFrame({"source": [1, None], "target": [2, 3]}))
    assert "Cannot read edges from a dict" in refusal({1: 2})


def test_a_dask_frame_on_a_cluster(cluster_runner, client):
    lazy = client.persist(dd.from_pandas(table(ROWS).to_pandas(), npartitions=3))
    assert arcs(read(lazy, cluster_runner)) == both_ways(ROWS)


def test_networkx_graphs():
    graph = nx.MultiGraph([("a", "b"), ("b", "a", {"weight": 2.5}), ("b", "b")])
    graph.add_node("alone")
    assert arcs(read(graph)) == arcs(read(graph, directed=True)) == both_ways([("a", "b", 3.5), ("b", "b")])
    assert set(ids(read(graph))) == set(graph)
    assert arcs(read(nx.DiGraph([(1, 0, {"cost": 3})]), weight="cost")) == {(1, 0): 3}
    women = nx.davis_southern_women_graph()
    assert set(ids(read(women, bipartite=True))) == {
        (side, node) for node, side in women.nodes(data="bipartite")
    }
    assert "no edges" in refusal(nx.empty_graph(3))


def test_sparse_matrices():
    matrix = sp.csr_array(np.array([[1, 2, 0], [2, 0, 0], [0, 0, 0]]))
    assert np.array_equal(read(matrix).adjacency.compute().toarray(), matrix.toarray())
    assert arcs(read(sp.coo_matrix(sp.triu(matrix)), directed=True)) == {(0, 0): 1, (0, 1): 2}
    assert "--bipartite" in refusal(matrix[:2])
    assert ids(read(matrix[:2], bipartite=True)) == [(0, 0), (0, 1), (1, 0), (1, 1), (1, 2)]


def test_a_url():
    with fsspec.open("memory://read-tables/edges/part.parquet", "wb") as file:
        pq.write_table(table(ROWS), file)
    assert arcs(read("memory://read-tables/edges")) == both_ways(ROWS)


@pytest.mark.parametrize("name", ["edges.parquet", "edges.csv.gz"])
def test_credentials_in_a_url_are_not_shown(tmp_path, name):
    frame = table(ROWS).to_pandas()
    frame.to_parquet(tmp_path / "edges.parquet")
    frame.to_csv(tmp_path / "edges.csv.gz")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            url = f"http://me:secret@127.0.0.1:{server.server_port}/{{}}?token=secret"
            graph = read(url.format(name))
            shown = [str(graph.summary), refusal(url.format("absent")), refusal(url.format(name), source="x")]
        finally:
            server.shutdown()
    assert arcs(graph) == both_ways(ROWS)
    assert not any("secret" in text for text in shown)


def test_the_fingerprint_follows_the_files(tmp_path):
    save(table(ROWS), tmp_path / "a.parquet")
    before = fingerprint(tmp_path, InputOptions())
    assert before == fingerprint(str(tmp_path), InputOptions())
    save(table(ROWS[::-1]), tmp_path / "a.parquet")
    assert before != fingerprint(tmp_path, InputOptions())
    assert fingerprint(table(ROWS), InputOptions()) is None
