"""Delimited text and graph files, as people save them."""

import csv
import gzip
from compression import zstd
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest
from graphs import DATA, data_file
from reading import arcs, both_ways, ids, names, read, refusal, zipped

from mesograph.engine.runner import Runner
from mesograph.io.readers.text import ranges as text

ROWS = [(1, 2, 0.5), (2, 3, 2), (3, 1, 1.25)]
CLEAN = "source,target,weight\n1,2,0.5\n2,3,2\n3,1,1.25\n"
BARE = CLEAN.partition("\n")[2]


SAME_AS_CLEAN = {
    "no header": BARE,
    "no last line end": CLEAN.strip(),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mark and no header": "\ufeff" + BARE,
    "old mac": CLEAN.replace("\n", "\r"),
    "capitals": CLEAN.upper(),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs at the end": BARE.replace(",", "\t").replace("\n", "\t\n"),
    "runs of spaces": "  1   2\t0.5 \n2 3 2\n\t3 \t1 1.25\n",
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "a separator line and no header": "\ufeffsep=,\r\n" + BARE,
    "spaces and decimal commas": BARE.replace(",", " ").replace(".", ","),
    "quoted": '"source","target","weight"\n"1","2","0.5"\n"2","3","2"\n"","",""\n"3","1","1.25"\n',
    "empty rows": "\n,,\n" + CLEAN.replace("\n2", "\n\n , ,\n2") + ",,\n\n",
    "comments": "# it's \"a graph\n% 3 3\n" + CLEAN.replace("\n2", '\n#9,9,9\n  % "\n2'),
    "commented header": "# Nodes: 3\n#weight,to,from\n0.5,2,1\n2,3,2\n1.25,1,3\n",
    "title": "Edges from Anna to Bo\nMay 2024,,\n\n" + CLEAN,
    "title above numbered names": "My graph\n" + CLEAN.replace("source,target", "gene1,gene2"),
    "row index": ",source,target,weight\n0,1,2,0.5\n1,2,3,2\n2,3,1,1.25\n",
    "a long note": 'source,target,note,weight\n1,2,"a\n# ""b"",\n\nc",0.5\n2,3,5" disk,2\n3,1,,1.25\n',
    "joined files": "\ufeff" + CLEAN.replace("\n2", "\n\ufeffsource,target,weight\n2"),
    "gzip with no suffix": gzip.compress(CLEAN.encode()),
    "zstd": zstd.compress(CLEAN.encode()),
    "a zip from a Mac": zipped({"data/": "", "data/e.csv": CLEAN, "__MACOSX/data/._e.csv": "junk"}),
    "ids that were floats": "source,target,weight\n1,2.0,0.5\n2.00,3,2\n3.000000E+00,1,1.25\n",
    "R's write.table": '"from" "to" "weight"\n"1" 1 2 0.5\n"2" 2 3 2\n"7" 3 1 1.25\n',
    "R's write.table, unquoted": "from to weight\n1 1 2 0.5\n2 2 3 2\n3 3 1 1.25\n",
    "R's write.table, no header": '"1" 1 2 0.5\n"2" 2 3 2\n"3" 3 1 1.25\n',
    "Neo4j's import": ":START_ID(P),:END_ID(P),weight:float,:TYPE\n1,2,0.5,A\n2,3,2,A\n3,1,1.25,B\n",
    "Neo4j's export": "_id,_labels,_start,_end,weight\n1,:P,,,\n,,1,2,0.5\n,,2,3,2\n,,3,1,1.25\n",
    "prose among rows": CLEAN + "# so far, so good, then\n#more to come\n",
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_the_same_graph_as_the_clean_file(saved, form):
    assert arcs(read(saved(SAME_AS_CLEAN[form]))) == both_ways(ROWS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no edges"),
        ("# nothing\nsource,target\n", "no edges"),
        (CLEAN.replace("1,2", "Zoë,2").encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        (CLEAN + "4,5\n", "'4,5' has 2 fields"),
        (CLEAN + "4,,1\n", "`target` has 1 missing id (null or empty). The first is in row 4"),
        (CLEAN + "4,5,heavy\n", "weight = 'heavy'"),
        (CLEAN + '"4,5,1\n', "not closed"),
        (CLEAN + '"4,5,1\n6",7,1\n', "spans lines"),
        ("My graph\n" + BARE, "'My graph' has 1 fields"),
        (CLEAN + "#rain,1,1\n", "a comment or an edge"),
        ("source,target\nanna,bo\n% fat,cem\n", "a comment or an edge"),
        ("#N/A,1\n1,2\n2,3\n", "missing id"),
        (CLEAN + "NA,1,1\n2,NULL,1\n", "`source` has 1 missing id (null or empty). The first is in row 4"),
        ("source,target\nanna,bo\nbo,\\N\n", "missing id"),
        ('"from","to"\n"anna","NA"\n"bo",NA\n', "`to` has 1 missing id"),
        (CLEAN + "\uff11,2,1\n", "no exact integer"),
        (CLEAN + "1.23457E+11,1,1\n", "no exact integer"),
        (CLEAN + "9007199254740993.0,1,1\n", "no exact integer"),
        ("1 2 1709501000123\n2 3 1709502000456\n", "look like times"),
        ("1 2 2019\n2 3 2021\n", "look like times"),
        ("0,7,8\n1,8,9\n2,9,7\n3,9,4\n4,4,5\n", "counts the rows"),
        ("3,1,4,1,5,9\n" * 20, "features"),
        (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "Unpack"),
        ("Edges 2024\n1 2\n2 3\n", "--no-header"),
        ("My graph\nsource target\n1 2\n", "before the header"),
        ("source;target;weight\n1;2;1,250\n2;3;7\n", "thousands"),
        ("source;target;weight\n1;2;1.250\n2;3;7\n", "thousands"),
        ("source;target;weight\n1;2;0,5\n2;3;1.250,5\n", "not a number"),
        ("von,nach\nanna,bo\nbo,cem\n", "--no-header"),
        ("author,paper\nanna,graphs\nbo,graphs\n", "--bipartite"),
        ("author_id,paper_id\n0,0\n1,0\n", "--bipartite"),
        ("source,target\nanna,bo\n#bo,cem\n", "a comment or an edge"),
        ("1\n2\n3\n", "does not split"),
        ("0,1,0,0,2\n" * 5, "adjacency matrix"),
        ("0,1,0,0,1\n" * 3, "adjacency matrix"),
        ("0 1 1 0\n1 0 1 0\n1 1 0 1\n0 0 1 0\n", "adjacency matrix"),
        ("0,2,3\n4,0,5\n6,7,0\n", "adjacency matrix"),
        ("5 2 1\n2 4 3\n1 3 6\n", "adjacency matrix"),
        ("1.0e+00 2.5e+00 0.0e+00\n" * 3, "adjacency matrix"),
        ("0 5\n5 0\n", "adjacency matrix"),
        ("0,1,2\n0,1,1\n1,0,1\n1,1,0\n", "adjacency matrix"),
        ("A,B,C\n0,1,1\n1,0,1\n1,1,0\n", "adjacency matrix"),
        ("1,0,3,2\n2,2,0,3\n3,3,4,0\n", "adjacency matrix"),
        ("A 0 1 1\nB 1 0 1\nC 1 1 0\n", "adjacency matrix"),
        (",0,1,2\n0,0,1,1\n1,2,0,1\n2,1,1,0\n", "adjacency matrix"),
        (",x,y,z\nx,3,1,1\ny,2,0,1\nz,1,1,0\n", "adjacency matrix"),
        ('"x" "y" "z"\n"x" 0 1 1\n"y" 1 0 1\n"z" 1 1 0\n', "adjacency matrix"),
        ("0,1,2\n1,2,1\n2,3,4\n", "as pandas does"),
        ("0,1\n17,18\n18,19\n", "as pandas does"),
        ("e 1 2\ne 2 3\n", "DIMACS"),
        ("p edge 2 1\ne 1 3\n", "an edge names 3"),
        ("p min 2 1\na 1 2 0 4 1\n", "at most one weight"),
        ("p sp 2 2\na 1 2 1\ne 2 1 1\n", "either `a` lines or `e` lines"),
        ("p sp 2 2\na 1 2 1\na 2 1\n", "not valid DIMACS"),
        ("a pp b\nb pp c\n", "not a number"),
        ("3 2\n2\n1 3\n2\n", "does not split|.metis"),
        ('<?xml version="1.0"?>\n<gexf>', "GEXF"),
        ('{"nodes": [1, 2]}', "JSON"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "Cannot read"),
    ],
)
def test_a_refusal_names_the_file_and_the_cause(saved, content, cause):
    message = refusal(saved(content))
    assert "edges.csv" in message
    assert any(words in message for words in cause.split("|"))


@pytest.mark.parametrize(
    "rows",
    [
        [(0, 1), (1, 2)],
        [(1, 2), (2, 3)],
        [(0, 1), (2, 0)],
        [(0, 1), (1, 2), (2, 0)],
        [(0, 1, 1), (1, 2, 1), (2, 0, 1)],
        [(0, 1, 2), (1, 2, 1), (2, 0, 3)],
        [(1, 2, 3), (2, 3, 4), (3, 4, 5)],
        [(0, 1, 0.5), (1, 2, 1.5), (2, 3, 1), (3, 0, 2)],
        [("a", "1", 2), ("b", "2", 1), ("c", "1", 3)],
    ],
)
def test_a_small_edge_list_is_taken_for_nothing_else(saved, rows):
    assert arcs(read(saved("".join(" ".join(map(str, row)) + "\n" for row in rows)))) == both_ways(rows)


def test_options_settle_what_a_file_leaves_open(saved, tmp_path):
    square = saved("1 2 3\n2 3 1\n3 1 4\n")
    assert arcs(read(square, source=0, target=1)) == both_ways([(1, 2, 3), (2, 3, 1), (3, 1, 4)])
    assert arcs(read(saved("e 1 2\ne 2 3\n"), source=1, target=2, unweighted=True)) == both_ways(
        [(1, 2), (2, 3)]
    )
    counted = saved("0,1,2\n1,2,4\n")
    assert arcs(read(counted, header=True)) == both_ways([(1, 2, 4)])
    assert arcs(read(counted, header=False)) == both_ways([(0, 1, 2), (1, 2, 4)])


def test_parts_share_the_header_that_pandas_wrote(saved, tmp_path):
    saved("0,1,2\n1,2,0.5\n", "part-0.csv")
    saved("0,1,2\n2,3,2\n", "part-1.csv")
    assert arcs(read(tmp_path)) == both_ways(ROWS[:2])


def test_dimacs_declares_its_nodes_and_direction(saved):
    roads = read(saved('c 9th "challenge\r\nc\r\np sp 4 2\r\nc arcs\r\na 1 2 5\r\na 3  2 7\r\n', "g.gr"))
    assert (arcs(roads), ids(roads)) == ({(1, 2): 5, (3, 2): 7}, [1, 2, 3, 4])
    assert arcs(read(saved("p edge 3 2\nn 1 9\ne 1 2\ne 2 3"))) == both_ways([(1, 2), (2, 3)])


def test_a_workbook_is_refused_whatever_its_name(saved):
    content = zipped({"[Content_Types].xml": "<Types/>", "xl/workbook.xml": ""})
    for name in ("edges.xlsx", "edges.csv"):
        assert "workbook" in refusal(saved(content, name))


@pytest.mark.parametrize(
    "nodes",
    [
        ["007", "7", "NA", "null", "Zoë"],
        ["1", "2", "-0", "+3", "0x1F", "1e3"],
        ["Anna Lee", "Bo", "Cem de la Paz"],
        ["node1", "node2", "node3"],
        ["a", "b", "c"],
        ["#graphs", "#python", "#dask"],
        [2**53, 2**53 + 1, -5, 0],
        [2**64 - 1, 1, 2],
        [str(2**64), "1", "2"],
    ],
)
@pytest.mark.parametrize("header", ["", "source,target\n"])
def test_ids_stay_as_typed(saved, nodes, header):
    rows = list(pairwise(nodes))
    assert arcs(read(saved(header + "".join(f"{one},{other}\n" for one, other in rows)))) == both_ways(rows)


def test_the_header_can_be_declared(saved):
    path = saved("von,nach\nanna,bo\n")
    assert set(ids(read(path, source="von", target="nach"))) == {"anna", "bo"}
    assert set(ids(read(path, header=True, source=0, target=1))) == {"anna", "bo"}
    assert len(ids(read(path, header=False))) == 4


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_other_encodings(saved, encoding):
    path = saved("source\ttarget\r\nZoë\tBo\r\n".encode(encoding))
    assert arcs(read(path, encoding=encoding)) == both_ways([("Zoë", "Bo")])
    assert "not known" in refusal(path, encoding="klingon")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("part_bytes", [5, 16, 61])
def test_byte_ranges_lose_and_repeat_no_row(saved, monkeypatch, line_end, part_bytes):
    monkeypatch.setattr(text, "PART_BYTES", part_bytes)
    monkeypatch.setattr(text, "CHUNK_BYTES", 7)
    monkeypatch.setattr(text, "SAMPLE_BYTES", 64)
    rows = [(str(node**3), str(node + 10**6), node + 1) for node in range(30)] + [("Zoë", "007", 1)]
    lines = ["source,target,weight", *(",".join(map(str, row)) for row in rows)]
    assert arcs(read(saved(line_end.join(lines)), Runner(threads=2))) == both_ways(rows)
    lines[25:27] = ["1,2,-1", "1,2,-2"]
    assert "2 negative weights. The first is in row 25 " in refusal(saved(line_end.join(lines)))


def test_a_bad_byte_far_into_a_file_names_the_option(saved):
    assert "--encoding" in refusal(saved(("a,b\n" + "b,c\n" * 20_000 + "Zoë,a\n").encode("cp1252")))


def test_a_folder_of_text_parts(saved, tmp_path):
    saved("source,target,weight\n1,2,0.5\n", "part-0.csv")
    saved(gzip.compress(b"weight;target;source\n2;3;2\n"), "part-1.csv.gz")
    saved("3,1,1.25\n", "part-2.csv")
    saved("source,target,weight\n", "part-3.csv")
    assert arcs(read(tmp_path)) == arcs(read(tmp_path / "part-*")) == both_ways(ROWS)


def test_a_header_in_a_later_part_is_no_edge(saved, tmp_path):
    saved("a,b\nb,c\n", "part-0.csv")
    saved("target,source\nd,c\n", "part-1.csv")
    assert set(arcs(read(tmp_path, directed=True))) == {("a", "b"), ("b", "c"), ("c", "d")}


def test_what_text_formats_declare(saved):
    assert read(saved("Source,Target,Type\n1,2,Directed\n")).summary["directed"]
    assert not read(saved("% asym\n1 2\n"), directed=False).summary["directed"]
    assert ids(read(saved("% bip unweighted\n1 1\n"))) == [(0, 1), (1, 1)]


def test_snap_is_directed_unless_every_arc_has_its_reverse(saved):
    start = "# Directed graph (each unordered pair of nodes is saved once): g.txt\n1 2\n2 1\n2 3\n"
    assert arcs(read(saved(start))) == {(1, 2): 1, (2, 1): 1, (2, 3): 1}
    both = read(saved(start + "3 2\n"))
    assert (both.summary["directed"], both.summary["total_weight"]) == (False, 2)


def test_gephi_rows_each_have_their_direction(saved):
    path = saved("Source,Target,Type,Weight\n1,2,Directed,2\n2,3,Undirected,3\n3,3,Undirected,1\n")
    assert arcs(read(path)) == {(1, 2): 2, (2, 3): 3, (3, 2): 3, (3, 3): 1}
    assert arcs(read(path, directed=False)) == both_ways([(1, 2, 2), (2, 3, 3), (3, 3, 1)])
    assert "--undirected" in refusal(
        saved("Source,Target,Type\n" + "1,2,Undirected\n" * 5000 + "2,3,Directed\n")
    )


def test_two_id_spaces(saved):
    assert ids(read(saved(":START_ID(Person),:END_ID(Movie)\n1,1\n"))) == [(0, 1), (1, 1)]
    assert "missing id" in refusal(saved("author,paper\nanna,1\nbo,NA\n"), bipartite=True)


def test_what_lies_beyond_the_first_rows_is_judged_too(saved):
    start = "source,target\n" + "".join(f"{node},{node + 1}\n" for node in range(9000))
    assert "row 9,001" in refusal(saved(start + "NaN,3\n"))
    assert read(saved(start + "4.0,7\n")).summary["nodes"] == 9001
    assert {"NA", "4.0", "4", "bo"} <= set(ids(read(saved(start + "NA,4.0\nbo,7\n"))))


def test_a_cut_inside_a_quoted_field_does_no_harm(saved, monkeypatch):
    monkeypatch.setattr(text, "PART_BYTES", 50)
    monkeypatch.setattr(text, "SAMPLE_BYTES", 64)
    rows = [f"{node},{node + 1},plain" for node in range(20)] + ['20,21,"' + "7,9,more\n" * 30 + '"']
    assert arcs(read(saved("source,target,note\n" + "\n".join(rows)))) == both_ways(pairwise(range(22)))


def test_the_delimiter_can_be_given(saved):
    assert arcs(read(saved("a,1:b,2\n"), delimiter=":")) == both_ways([("a,1", "b,2")])
    assert arcs(read(saved("1\t2\n", "edges.graph"), delimiter="tab")) == both_ways([(1, 2)])
    assert "Leave it out" in refusal(saved("*Vertices 2\n*Edges\n1 2\n"), delimiter=",")


def test_a_time_column_by_position_is_no_weight(saved):
    path = saved("1 2 1700000000\n2 3 1800000000\n")
    assert arcs(read(path, time="2", until="2024-01-01")) == both_ways([(1, 2)])


def test_the_description_says_how_the_input_was_read(saved):
    line = read(saved(CLEAN + "1,2,1\n")).summary["description"]
    assert "\n" not in line
    assert all(words in line for words in ("`source`", "`target`", "--directed", "`weight`", "1 row merged"))


@pytest.mark.parametrize("write", [nx.write_gml, nx.write_graphml])
@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
@pytest.mark.parametrize("nodes", [["Zoë", "007", "b c", "alone"], [5, 3, 10, -1]])
def test_files_that_networkx_wrote(tmp_path, write, kind, nodes):
    graph = kind([(nodes[0], nodes[1], {"weight": 2.5}), (nodes[2], nodes[1])])
    graph.add_node(nodes[3])
    write(graph, tmp_path / "graph.gz")
    found = read(tmp_path / "graph.gz")
    assert arcs(found) == {
        (one, other): w for one, other, w in graph.to_directed().edges(data="weight", default=1)
    }
    assert set(ids(found)) == set(nodes)


@pytest.mark.parametrize(
    ("name", "content"),
    [("g.gml", "graph [ node [ id"), ("g.graphml", "<graphml><graph>"), ("g.mtx", "%%MatrixMarket matrix")],
)
def test_broken_graph_files(saved, name, content):
    assert f"{name} is not valid" in refusal(saved(content, name))


def test_an_undirected_graphml_file_can_be_read_as_written(saved):
    edges = '<node id="a"/><node id="b"/><edge source="b" target="a"/>'
    namespace = "http://graphml.graphdrawing.org/xmlns"
    path = saved(f'<graphml xmlns="{namespace}"><graph edgedefault="undirected">{edges}</graph></graphml>')
    assert arcs(read(path)) == both_ways([("a", "b")])
    assert arcs(read(path, directed=True)) == {("b", "a"): 1}


def test_matrix_market_keeps_its_numbers_and_isolated_rows(saved):
    path = saved("%%MatrixMarket matrix coordinate real symmetric\n4 4 2\n2 1 0.5\n3 3 2\n", "g.mtx")
    assert arcs(read(path)) == arcs(read(path, directed=True)) == both_ways([(1, 2, 0.5), (3, 3, 2)])
    assert ids(read(path)) == [1, 2, 3, 4]


def indexed_files():
    index = DATA / "files" / "INDEX.tsv"
    rows = csv.DictReader(index.read_text().splitlines(), delimiter="\t") if index.exists() else []
    return [pytest.param(row, id=row["file"]) for row in rows if row["nodes"]]


@pytest.mark.parametrize("known", indexed_files())
def test_public_files_give_their_counts(known):
    path = data_file(f"files/{known['file']}")
    undeclared = known["directed"] == "True" and known["format"] in ("snap", "gephi csv")
    summary = read(path, directed=undeclared or None).summary
    keys = {"directed": "directed", "nodes": "nodes", "edges": "edges", "rows": "edge_records"}
    assert {key: str(summary[key]) for key in keys} == {key: known[column] for key, column in keys.items()}
    assert summary["self_loops"] == int(known["self_loops"])


def test_public_files_with_names_and_faults():
    assert "2 infinite weights" in refusal(data_file("files/cond-mat-2005.with-inf.parquet"))
    graphml, gml = (read(data_file(f"files/lesmis.{suffix}")) for suffix in ("graphml", "gml"))
    assert set(names(graphml)["label"].to_pylist()) == set(ids(gml))
    assert np.isclose(graphml.summary["total_weight"], gml.summary["total_weight"])


@pytest.mark.parametrize(
    "content",
    [
        "| source | target | weight |\n|---|---|--:|\n| 1 | 2 | 0.5 |\n| 2 | 3 | 2 |\n| 3 | 1 | 1.25 |\n",
        "source  target  weight\n------  ------  ------\n" + BARE.replace(",", "  "),
        "0,1,2\n1,2,0.5\n2,3,2.0\n3,1,1.25\n",
        ",0,1,2\n0,1,2,0.5\n1,2,3,2.0\n2,3,1,1.25\n",
    ],
)
def test_tables_as_shells_and_pandas_print_them(saved, content):
    assert arcs(read(saved(content))) == both_ways(ROWS)


def test_words_and_decimal_commas_between_spaces(saved):
    found = arcs(read(saved("Zoë Bo 2,0\nBo Cem 1,5\nCem Zoë 1,0\n")))
    assert found == both_ways([("Zoë", "Bo", 2), ("Bo", "Cem", 1.5), ("Cem", "Zoë", 1)])


@pytest.mark.parametrize(("row", "cause"), [("{} -> {}\n", "arrows"), ("({}, {})\n", "brackets")])
def test_punctuation_is_not_taken_for_ids(saved, row, cause):
    assert cause in refusal(saved("".join(row.format(one, other) for one, other, _ in ROWS)))
