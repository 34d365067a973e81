"""Each format as its own libraries write it, and as nothing would."""

import gzip
import json
import os
import random
from compression import zstd

import igraph
import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse as sp
from pyarrow import feather, orc, parquet
from reading import arcs, attributes, both_ways, ids, read, refusal, table, zipped

from mesograph.errors import InputError
from mesograph.io.readers import files

ROWS = [(0, 1, 0.5), (0, 2, 5e-07), (1, 2, 3.0), (2, 3, 2.0), (3, 4, 1.25)]
GRAPH = nx.Graph((one, other, {"weight": np.float64(weight)}) for one, other, weight in ROWS)
PLAIN = nx.Graph((one, other, {"weight": weight}) for one, other, weight in ROWS)
NAMED = igraph.Graph([row[:2] for row in ROWS], vertex_attrs={"name": list("01234")})
NAMED.es["weight"] = [row[2] for row in ROWS]


def dumps(document):
    return lambda path: path.write_text(json.dumps(document, indent=1))


def apoc(path):
    edges = [{"start": {"id": a}, "end": {"id": b}, "properties": {"weight": w}} for a, b, w in ROWS]
    path.write_text("\n".join(map(json.dumps, [{"type": "node", "id": 0}, *edges])))


def arrow_stream(path):
    with pa.ipc.new_stream(path, table(ROWS).schema) as stream:
        stream.write(table(ROWS))


WRITERS = {
    "g.parquet": lambda path: parquet.write_table(table(ROWS), path),
    "g.csv": lambda path: table(ROWS).to_pandas().to_csv(path, index=False),
    "savetxt.txt": lambda path: np.savetxt(path, ROWS),
    "g.feather": lambda path: feather.write_feather(table(ROWS), path),
    "g.arrows": arrow_stream,
    "g.orc": lambda path: orc.write_table(table(ROWS), path),
    "g.jsonl": lambda path: table(ROWS).to_pandas().to_json(path, orient="records", lines=True),
    "apoc.json": apoc,
    "records.json": dumps(table(ROWS).to_pylist()),
    "pairs.json": dumps(ROWS),
    "node-link.json": dumps(nx.node_link_data(PLAIN)),
    "d3.json": dumps({"nodes": [{"name": name} for name in "abcde"], "links": table(ROWS).to_pylist()}),
    "g.cyjs": dumps(nx.cytoscape_data(PLAIN)),
    "g.npz": lambda path: sp.save_npz(path, nx.to_scipy_sparse_array(PLAIN)),
    "g.npy": lambda path: np.save(path, ROWS),
    "g.edgelist": lambda path: nx.write_edgelist(GRAPH, path),
    "commas.edgelist": lambda path: nx.write_edgelist(PLAIN, path, delimiter=","),
    "g.net": lambda path: nx.write_pajek(PLAIN, path),
    "g.gexf": lambda path: nx.write_gexf(PLAIN, path),
    "g.graphml": lambda path: nx.write_graphml(PLAIN, path),
    "igraph.gml": lambda path: NAMED.write_gml(str(path)),
    "igraph.ncol": lambda path: NAMED.write_ncol(str(path)),
    "igraph.lgl": lambda path: NAMED.write_lgl(str(path)),
}
# Nodes count from 1 in these.
TEXTS = {
    "g.mtx": "%%MatrixMarket matrix coordinate integer symmetric\n4 4 2\n2 1 7.5\n3 2 0.9D+01\n",
    "general.mtx": "%%MatrixMarket matrix coordinate real general\n4 4 4\n2 1 7.5\n1 2 7.5\n3 2 9\n2 3 9\n",
    "g.graph": "% weighted\n4 2 1\n2 7.5\n1 7.5 3 9\n2 9\n\n",
    "node-weights.metis": "4 2 011 2\n5 5 2 7.5\n5 5 1 7.5 3 9\n5 5 2 9\n5 5\n",
    "returns.mtx": "%%MatrixMarket matrix coordinate real symmetric\r\n4 4 2\r\n2 1 7.5\r3 2 9\r\n",
    "g.col": "c edges\np edge 4 2\ne 1 2 7.5\ne 2 3 9\n",
    "edges.net": '*Vertices 4\n1 "a b" 0.1\n*Arcs\n*Edges\n1 2 7.5 c Blue\n% so far\n2 3 9\n',
    "matrix.net": "*Network n\n*Vertices 4\n*Matrix\n0 7.5 0 0\n7.5 0 9 0\n0 9 0 0\n0 0 0 0\n",
    "gephi.gexf": (
        '<gexf xmlns="http://gexf.net/1.3" xmlns:viz="http://gexf.net/1.3/viz">'
        '<graph defaultedgetype="directed">'
        '<nodes><node id="4"><viz:position x="1" y="2"/><viz:color r="1" g="2" b="3"/></node></nodes><edges>'
        '<edge source="1" target="2" weight="7.5" type="undirected"/>'
        '<edge source="3" target="2" weight="9" type="undirected"/></edges></graph></gexf>'
    ),
    "nested.graphml": (
        '<graphml><key id="w" for="edge" attr.name="weight" attr.type="float"><default>9</default></key>'
        '<graph edgedefault="undirected"><node id="4"><graph><edge source="2" target="3"/></graph></node>'
        '<edge source="1" target="2"><data key="w">0x1.ep+2</data></edge></graph></graphml>'
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_what_libraries_write_gives_the_graph_plain_or_compressed(tmp_path, saved, name):
    WRITERS[name](tmp_path / name)
    content = (tmp_path / name).read_bytes()
    for path in (
        tmp_path / name,
        saved(zstd.compress(content), f"{name}.zst"),
        saved(zipped({name: content}), "z"),
    ):
        graph = read(path)
        assert (arcs(graph), graph.summary["directed"]) == (both_ways(ROWS), False)


@pytest.mark.parametrize("name", TEXTS)
def test_weights_and_lone_nodes(saved, name):
    graph = read(saved(TEXTS[name], name))
    assert (arcs(graph), ids(graph)) == (both_ways([(1, 2, 7.5), (2, 3, 9)]), [1, 2, 3, 4])
    assert not graph.summary["directed"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("g.net", "*Vertices 4\n*Edgeslist\n1 2 3 4\n2 3 4\n"),
        ("g.sif", "1 pp 2 3 4\n2 pd 3 4\n"),
        ("tabs.sif", "1\tbinds to\t2\t3\t4\n2\tpd\t3\t4\n"),
        ("g.txt", "#script.py\n# GMT Mon Jan  1 00:00:00 2024\n# \n1 2 3 4\n2 3 4\n3\n4\n"),
        ("g.graph", "4 5\n2 3 4\n1 3 4\n1 2\n1 2"),
    ],
)
def test_lists_of_neighbours(saved, name, content):
    assert arcs(read(saved(content, name))) == both_ways([(1, 2), (1, 3), (1, 4), (2, 3), (2, 4)])


def test_edges_among_arcs_go_both_ways(saved):
    path = saved('*Vertices 3\n1 "x, y"\n2 b\n3 c\n*Arcs\n1 2 2\n*Edges\n2 3\n', "g.net")
    assert arcs(read(path)) == {("x, y", "b"): 2, ("b", "c"): 1, ("c", "b"): 1}


@pytest.mark.parametrize("write", [nx.write_gexf, nx.write_graphml, nx.write_gml])
def test_files_keep_their_nodes_order_and_attributes(tmp_path, write):
    graph = nx.Graph([("z", "a"), ("a", "m")])
    graph.add_node("a", field="physics", age=31)
    write(graph, tmp_path / "g")
    found = read(tmp_path / "g")
    assert found.input_nodes.objects() == [ids(found)[at] for at in found.input_nodes.numbers] == list("zam")
    assert attributes(found)["a"] == {"field": "physics", "age": 31}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("g.graph", "1 2\n2 3\n3 1\n", "--delimiter"),
        ("g.graph", "3 2\n2 3\n3\n1\n", "does not list a neighbour"),
        ("g.net", "*Vertices 2\n*Edges\n1 3\n", "an edge names 3"),
        ("g.net", "*Vertices 2\n*Edges\n1 2 1,5\n", "1,5"),
        ("g.net", "*Vertices 2000000000\n*Edges\n1 2\n", "The limit is"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 1,5\n", "1 2 1,5"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n2000000000 2000000000 1\n1 2 1\n", "limit"),
        ("g.sif", "a pp\n", "no partner"),
        ("g.edgelist", "a b {}\nAnna Lee b {}\n", "spaces"),
        ("g.graphml", '<!DOCTYPE g [<!ENTITY a "aaaa">]><graphml>&a;</graphml>', "expand"),
        ("g.json", "[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(saved, name, content, cause):
    assert cause in refusal(saved(content, name))


@pytest.mark.parametrize("pack", [gzip.compress, zstd.compress, lambda content: zipped({"g": content})])
@pytest.mark.parametrize("start", [b"source,target\n", b"<graphml>", b'{"source": 1}\n{'])
def test_a_file_may_only_expand_so_far(saved, monkeypatch, pack, start):
    monkeypatch.setattr(files, "FREE_BYTES", 1 << 16)
    assert "expands to over 200 times" in refusal(saved(pack(start + b"1,2\n" * 1_000_000)))


def test_a_matrix_may_only_expand_so_far(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "FREE_BYTES", 1 << 16)
    sp.save_npz(tmp_path / "g.npz", sp.coo_array((np.ones(10**6), np.zeros((2, 10**6), int))))
    assert "expands" in refusal(tmp_path / "g.npz")


def test_matrix_market_from_scipy(tmp_path):
    matrix = sp.random_array((30, 30), density=0.2, rng=0)
    scipy.io.mmwrite(tmp_path / "g.mtx", matrix)
    assert np.allclose(read(tmp_path / "g.mtx").adjacency.compute().toarray(), matrix.toarray())


SCRAPS = [
    *b'\0 \n \r \t , ; " # % * { } [ ] < > - . e 0 -1 1e999 nan \xff \xef\xbb\xbf'.split(b" "),
    b" ",
    b"9" * 22,
]


def mutated(content, chance):
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(content) + 1)
        end = start + chance.choice([0, 1, 1, 5, 40])
        middle = chance.choice([b"", chance.choice(SCRAPS), chance.choice(SCRAPS), content[start:end] * 2])
        content = content[:start] + middle + content[end:] if chance.random() < 0.9 else content[:start]
    return content


@pytest.mark.parametrize("name", [*WRITERS, *TEXTS, "g.sif", "g.adjlist", "notes.csv"])
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path, saved, name):
    """MESOGRAPH_FUZZ sets the number of tries, for a longer search."""
    notes = '% sym\n"",Source,Target,Type,Weight\n1,"a ""b""",#c,Directed,"1,5"\n2,d,NA,Undirected,2\n'
    path = saved(TEXTS.get(name, notes if name == "notes.csv" else "a pp b c\nb pp c\nd\n"), name)
    WRITERS.get(name, str)(path)
    content, chance, unnamed = path.read_bytes(), random.Random(name), []
    for _ in range(int(os.environ.get("MESOGRAPH_FUZZ", 25))):
        path.write_bytes(mutated(content, chance))
        try:
            assert read(path).summary["edges"] > 0
        except InputError as error:
            unnamed += [str(error)] * (name not in str(error))
    assert unnamed == []
