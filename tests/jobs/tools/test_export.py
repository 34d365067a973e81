import networkx as nx
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from graphs import barbell

import mesograph as mg
from mesograph.cli.main import main
from mesograph.io.results import graphml
from mesograph.io.results.tables import ParquetPart, Tables
from mesograph.jobs.tools import export


@pytest.fixture(scope="module", params=[nx.Graph, nx.DiGraph])
def solved(request, tmp_path_factory):
    """A weighted graph with loops, the file that holds it, and its result."""
    folder = tmp_path_factory.mktemp("export")
    edges = mg.generate("lfr", nodes=200, weighted=True).edges.to_pandas()
    edges = pd.concat([edges, pd.DataFrame({"source": range(50), "target": range(50), "weight": 2.0})])
    edges.rename(columns={"source": "p", "target": "q"}).to_parquet(folder / "edges.parquet", index=False)
    options = {"source": "p", "target": "q", "directed": request.param is nx.DiGraph, "method": "multilevel"}
    result = mg.communities(folder / "edges.parquet", out=folder / "out", **options)
    graph = nx.from_pandas_edgelist(edges, edge_attr=True, create_using=request.param)
    return graph, str(folder / "edges.parquet"), result


def test_the_graph_of_communities_sums_the_edges_between_them(solved, tmp_path):
    graph, _, result = solved
    assert main(["export", result.location, str(tmp_path / "c.graphml"), "--top", "4"]) == 0
    written, sets = nx.read_graphml(tmp_path / "c.graphml", int), result.to_sets()[:4]
    assert written.is_directed() == graph.is_directed()
    assert dict(written.nodes("size")) == dict(enumerate(map(len, sets)))
    assert written.number_of_edges() == (12 if graph.is_directed() else 6)
    for one, other, weight in written.edges.data("weight"):
        between = nx.edge_boundary(graph, sets[one], sets[other], data="weight")
        assert weight == pytest.approx(sum(edge[2] for edge in between))


def test_one_community_is_its_induced_subgraph(solved, tmp_path):
    graph, edges, result = solved
    file = tmp_path / "one.graphml"
    assert main(["export", result.location, str(file), "--community", "1", "--edges", edges]) == 0
    written, expected = nx.read_graphml(file, int), graph.subgraph(result.to_sets()[1]).copy()
    assert set(written) == set(expected)
    assert nx.to_dict_of_dicts(written) == nx.to_dict_of_dicts(expected)
    assert dict(written.nodes("degree")) == dict(graph.degree(expected))


def test_ids_and_labels_stay_text(tmp_path):
    names = ['<a href="x">&', "Zoë\x07", "007", "7", "x", "y"]
    graph = nx.relabel_nodes(barbell(), dict(enumerate(names)))
    pd.DataFrame({"node": ["007"], "label": ["]]><Bond>"]}).to_parquet(tmp_path / "nodes.parquet")
    result = mg.communities(graph, method="multilevel", nodes=tmp_path / "nodes.parquet")
    community = result.members("007").community[0]
    mg.export(result, tmp_path / "one.graphml", community=community, edges=graph)
    labels = dict(nx.read_graphml(tmp_path / "one.graphml").nodes("label"))
    assert labels == {names[0]: names[0], r"Zoë\x07": r"Zoë\x07", "007": "]]><Bond>"}


def test_the_sides_of_a_bipartite_graph_stay_apart(tmp_path):
    edges = pd.DataFrame({"source": [0, 0, 1, 1], "target": [0, 1, 0, 1]})
    result = mg.communities(edges, bipartite=True, method="multilevel", k=1)
    assert mg.export(result, tmp_path / "one.graphml", community=0, edges=edges) == (4, 4)
    assert nx.is_isomorphic(nx.read_graphml(tmp_path / "one.graphml"), nx.cycle_graph(4))


def test_an_overlapping_community_has_all_its_members(tmp_path):
    bowtie = nx.compose(nx.complete_graph(range(6)), nx.complete_graph(range(5, 11)))
    result = mg.overlap(bowtie, k=2)
    for community in range(2):
        assert mg.export(result, tmp_path / f"{community}.graphml", community=community, edges=bowtie) == (
            6,
            15,
        )
    assert mg.export(result, tmp_path / "all.graphml") == (2, 1)


def test_mistakes_are_refused_and_write_nothing(solved, tmp_path, monkeypatch):
    _, edges, result = solved
    (tmp_path / "mine.graphml").write_text("mine")
    other = pd.DataFrame({"p": [0, 1], "q": [1, 2]})
    monkeypatch.setattr(export, "MOST_ELEMENTS", 10)
    for name, options, named in [
        ("mine.graphml", {}, "--overwrite"),
        ("new.gexf", {}, r"\.graphml"),
        ("new.graphml", {"community": 0}, "--edges"),
        ("new.graphml", {"community": 999, "edges": edges}, "no community 999"),
        ("new.graphml", {}, "--top"),
    ]:
        with pytest.raises(mg.InputError, match=named):
            mg.export(result, tmp_path / name, **options)
    monkeypatch.undo()
    with pytest.raises(mg.InputError, match="computed from"):
        mg.export(result, tmp_path / "new.graphml", community=0, edges=other)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_every_kind_of_value_reads_back(monkeypatch):
    monkeypatch.setattr(graphml, "BATCH_ROWS", 2)
    ids = ["a\tb\n", "&amp;'\"", " 東京\r"]
    columns = {
        "weight": [2**62, None, -1],
        "share": [1 / 3, float("nan"), 1e-300],
        "core": [True, False, None],
        "top": [["<a>", "b"], ["c"], ["\x00"]],
        'a "b"': pa.array(["x", None, "x"]).dictionary_encode(),
        "key": [b"\xff\x00", b"\xfe", None],
    }
    edges = pa.table({"from": ids, "to": ids[1:] + ids[:1], "weight": [0.5, 1e22, 3.0]})
    graph = nx.parse_graphml(b"".join(graphml.graphml(pa.table({"id": ids, **columns}), edges, True)))
    assert list(graph) == ids
    assert [graph.nodes[node] for node in ids] == [
        {"weight": 2**62, "share": 1 / 3, "core": True, "top": "<a>; b", 'a "b"': "x", "key": "ff00"},
        {"core": False, "top": "c", "key": "fe"},
        {"weight": -1, "share": 1e-300, "top": r"\x00", 'a "b"': "x"},
    ]
    assert list(graph.edges.data("weight")) == list(zip(*edges.to_pydict().values(), strict=True))


def test_only_the_row_groups_that_can_match_are_read(tmp_path, monkeypatch):
    path = tmp_path / "part.parquet"
    pq.write_table(pa.table({"scale": [1] * 20 + [2] * 80, "at": range(100)}), path, row_group_size=10)
    tables = Tables({}, {"rows": [ParquetPart(str(path), path.stat().st_size, "")]})
    read, groups = pq.ParquetFile.read_row_group, []
    monkeypatch.setattr(
        pq.ParquetFile, "read_row_group", lambda *given: groups.append(given[1]) or read(*given)
    )
    [found] = tables.batches("rows", ["at"], {"scale": [2], "at": [3, 35, 36, 71]})
    assert (found.to_pydict(), groups) == ({"at": [35, 36, 71]}, [3, 7])
    [nothing] = tables.batches("rows", ["at"], {"scale": [3]})
    assert nothing.schema == found.schema
