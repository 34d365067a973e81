from pathlib import Path

import networkx as nx
import pandas as pd
import pytest
from exploring import exploring, rewrite

import mesograph as mg

RELEASED = Path(__file__).parents[1] / "io" / "results" / "formats" / "1"
AWKWARD = [
    "<script>document.title='run'</script>",
    '"><img src=x onerror="document.title=\'run\'">',
    "$$\\frac{x}{y}$$",
    '=HYPERLINK("a","b")',
    "@name {{ 7*7 }} &amp;",
    "-, GVK",
    "Zoë 李 a/b?c=d#e%20+",
    "'quoted",
]


@pytest.fixture(scope="session")
def released():
    return RELEASED


@pytest.fixture(scope="session")
def nested(tmp_path_factory):
    """108 labelled nodes in 3 communities of 3 parts each, in many files, with the input at hand."""
    result = mg.read_result(RELEASED / "communities")
    nodes = result.arrow("nodes")
    labels = [
        None if node % 10 == 0 else f"Ada {'ÉÖab'[node % 4]}{node}" for node in nodes["node"].to_pylist()
    ]
    out = rewrite(
        result,
        tmp_path_factory.mktemp("nested") / "out",
        part_rows=7,
        summary={"input_path": str(RELEASED / "edges.parquet")},
        nodes=nodes.add_column(1, "label", [labels]),
    )
    with exploring(out) as explorer:
        explorer.result = mg.read_result(out)
        yield explorer


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    """A ring of cliques, each led by a node whose id is markup, mathematics or a formula."""
    folder = tmp_path_factory.mktemp("awkward")
    graph = nx.relabel_nodes(
        nx.ring_of_cliques(len(AWKWARD), 6), lambda node: AWKWARD[node // 6] if node % 6 == 3 else f"n{node}"
    )
    rows = [(*ends, 1 + bool(set(ends) & set(AWKWARD))) for ends in graph.edges]
    pd.DataFrame(rows, columns=["source", "target", "weight"]).to_parquet(folder / "edges.parquet")
    mg.communities(folder / "edges.parquet", out=folder / "out", method="multilevel")
    with exploring(folder / "out") as explorer:
        explorer.ids = AWKWARD
        yield explorer
