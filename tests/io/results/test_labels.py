"""Labels in the input's order, written back onto it, and subgraphs."""

from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from graphs import barbell

import mesograph as mg

NAMES = {
    "integers": [50, 3, 41, 7, 20, -1],
    "text": list("zebram"),
    "tuples": [(1, "a"), (0, "b"), (2, "c"), (9, "d"), (4, "e"), (3, "f")],
    "mixed": [1, "1", (1,), frozenset([1]), 2.5, object()],
}


def is_two_triangles(values):
    first, second = list(values)[:3], list(values)[3:]
    return len(set(first)) == len(set(second)) == 1 and len(second) == 3 and first != second


@pytest.mark.parametrize("names", NAMES.values(), ids=NAMES)
def test_networkx_gets_its_own_nodes_back(names, tmp_path):
    graph = nx.relabel_nodes(barbell(), dict(enumerate(names)))
    result = mg.communities(graph, out=tmp_path)
    assert list(result.labels().index) == names
    assert is_two_triangles(result.labels())
    assert set(names[3:]) in result.to_sets()
    assert len(result.members(names[0])) == 3
    result.annotate(graph, "group")
    assert dict(graph.nodes(data="group")) == result.labels().to_dict()
    for labels in (result.labels(), result.to_sets(), result.labels().tolist()):
        assert mg.score(graph, labels).summary["modularity"] == pytest.approx(5 / 14)
    inner = mg.communities(mg.read_graph(graph).subgraph(names[:2:-1]))
    assert inner.labels().to_dict() == dict.fromkeys(names[3:], 0)
    inner.annotate(graph, "group")
    assert [group for _, group in graph.nodes(data="group")] == [None] * 3 + [0] * 3


def test_labels_of_a_table_and_of_a_folder_go_by_node(tmp_path):
    edges = mg.generate("hierarchical").edges
    result = mg.communities(edges, out=tmp_path)
    nodes = pd.read_parquet(tmp_path / "nodes.parquet").set_index("node")
    for each in (result, mg.read_result(tmp_path)):
        assert each.labels().to_dict() == nodes["community"].to_dict()
        assert each.labels(scale=1).to_dict() == nodes["scale_1"].to_dict()
    assert mg.compare(result.labels(), result).ari == 1


def test_sides_that_share_ids_have_both_in_the_index():
    matrix = sp.csr_array([[1, 0], [1, 0], [0, 1]])
    graph = mg.read_graph(matrix, bipartite=True)
    result = mg.communities(graph)
    assert result.labels().to_dict() == {(0, 0): 0, (0, 1): 0, (0, 2): 1, (1, 0): 0, (1, 1): 1}
    assert graph.subgraph(result.to_sets()[0]).summary["edges"] == 2
    assert graph.subgraph([0, 2]).summary["nodes"] == 3
    assert mg.score(graph, result.labels()).to_sets() == result.to_sets()
    with pytest.raises(mg.InputError, match="`side`"):
        mg.score(graph, {0: 0, 1: 0, 2: 1})


@pytest.mark.parametrize("names", [None, NAMES["text"], [5, 4, 0, 2, 1, 3], list("aabbcc")])
def test_igraph_gets_a_vertex_attribute(names):
    graph = pytest.importorskip("igraph").Graph(list(barbell().edges))
    if names:
        graph.vs["name"] = names
    result = mg.communities(graph)
    result.annotate(graph)
    assert graph.vs["community"] == result.labels().tolist()
    assert graph.modularity(graph.vs["community"]) == pytest.approx(5 / 14)


@pytest.mark.parametrize("of_matrix", [False, True])
def test_an_anndata_gets_a_categorical_column(of_matrix):
    obs = pd.DataFrame(index=[f"cell-{60 - number}" for number in range(60)])
    matrix = nx.to_scipy_sparse_array(nx.ring_of_cliques(12, 5))
    data = SimpleNamespace(obs=obs, obs_names=obs.index, obsp={"connectivities": matrix})
    mg.communities(matrix if of_matrix else data, k=12).annotate(data, "cluster")
    assert list(obs["cluster"].cat.categories) == list(map(str, range(12)))
    assert (obs["cluster"].to_numpy().reshape(12, 5) == obs["cluster"].to_numpy()[::5, None]).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda graph: mg.communities(graph).annotate(nx.path_graph(range(4, 12))), "only 2 of its 8"),
        (lambda graph: mg.communities(graph).annotate(pd.DataFrame()), "not a DataFrame"),
        (lambda graph: mg.stats(graph).labels(), "no communities"),
        (lambda graph: graph.subgraph([0, 1, 9]), "lacks 1 node of those given, such as 9"),
        (lambda graph: graph.subgraph([0, 5]), "no edge"),
        (lambda graph: graph.subgraph([]), "no nodes"),
        (lambda graph: graph.subgraph(3), "collection"),
    ],
)
def test_what_does_not_fit_is_refused(call, cause):
    with pytest.raises(mg.InputError, match=cause):
        call(mg.read_graph(barbell()))


@pytest.mark.parametrize(("directed", "on_cluster"), [(False, False), (True, True)])
def test_a_subgraph_is_what_reading_its_edges_gives(directed, on_cluster, request):
    random = np.random.default_rng(0)
    edges = pd.DataFrame(random.integers(3000, size=(80_000, 2)).astype(str), columns=["source", "target"])
    edges["weight"] = random.integers(1, 5, len(edges))
    client = request.getfixturevalue("client") if on_cluster else None
    whole = mg.read_graph(edges, directed=directed, client=client)
    assert len(whole.structure.blocks) > 1
    nodes = edges["source"][:1000]
    cut = whole.subgraph(nodes)
    read = mg.read_graph(edges[edges["source"].isin(nodes) & edges["target"].isin(nodes)], directed=directed)
    for key in ("nodes", "edges", "total_weight", "self_loops", "components"):
        assert cut.summary[key] == read.summary[key]
    assert mg.stats(cut, client=client).arrow("nodes") == mg.stats(read).arrow("nodes")
    assert (cut.adjacency.compute() != read.adjacency.compute()).nnz == 0
