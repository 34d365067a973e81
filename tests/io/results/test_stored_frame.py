"""The lazy tables of a result folder read no more than they need."""

from functools import partial

import networkx as nx
import pandas as pd
import pyarrow.parquet as pq
import pytest

import mesograph as mg
from mesograph.io import result as results
from mesograph.io.results import folder


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """`nodes` has two parts of 60 rows, in row groups of 20."""
    out = tmp_path_factory.mktemp("result")
    result = mg.communities(nx.ring_of_cliques(20, 6))
    nodes = result.arrow("nodes")
    result.parts = {**result.parts, "nodes": [results.Runner().share(nodes[at : at + 60]) for at in (0, 60)]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pq, "write_table", partial(pq.write_table, row_group_size=20))
        result.write(out)
    return out


@pytest.fixture
def reads(monkeypatch):
    seen, read = [], pq.ParquetFile.read_row_group
    monkeypatch.setattr(pq.ParquetFile, "read", None)
    monkeypatch.setattr(
        pq.ParquetFile,
        "read_row_group",
        lambda file, group, columns: seen.append(set(columns)) or read(file, group, columns),
    )
    return seen


def test_only_the_needed_columns_and_row_groups_are_read(out, reads):
    nodes = mg.read_result(out).nodes
    assert len(nodes) == len(nodes[["degree"]]) == 120
    assert len(nodes.partitions[1]) == 60
    assert reads == []
    assert nodes[nodes.node < 3][["degree"]].compute()["degree"].tolist() == [6, 6, 5]
    assert reads == [{"node", "degree"}]
    assert nodes["degree"].sum().compute() == 640
    assert reads[1:] == [{"degree"}] * 6


@pytest.mark.parametrize(
    "query",
    [
        lambda f: f[(f.node == 70) | (f.node >= 118)],
        lambda f: f[(f.node > 30) & (f.degree == 6)]["community"],
        lambda f: f[f.node > 1000],
        lambda f: f[f.node == "7"],
        lambda f: f[f.node != 3],
        lambda f: f[(f.node < 30) & (f.node < f.node.mean())],
        lambda f: (g := f[f.node < 90])[g.degree > 5][["node"]],
        lambda f: f[f.node < 5].assign(share=f.degree / f.degree.sum())[["share"]].dropna().loc[:4],
        lambda f: f.assign(node=-f.node).pipe(lambda g: g[g.node < -100]),
        lambda f: f[f.node <= 64.5].groupby("community").degree.sum().to_frame().sort_values("community"),
    ],
)
def test_a_query_gives_what_pandas_gives(out, query):
    expected = query(pd.read_parquet(out / "nodes.parquet"))
    lazy = query(mg.read_result(out).nodes)
    assert lazy.compute().equals(expected)
    assert len(lazy) == len(expected)


def test_workers_read_the_parts(out, client):
    nodes = mg.read_result(out).nodes
    assert client.compute(nodes[nodes.node > 117]["node"]).result().to_dict() == {118: 118, 119: 119}


def test_a_frame_notices_that_its_result_was_replaced(tmp_path):
    nodes = mg.stats(nx.path_graph(4), out=tmp_path).nodes
    mg.stats(nx.path_graph(4), out=tmp_path, overwrite=True)
    with pytest.raises(mg.InputError, match="replaced"):
        nodes.compute()


def test_a_result_is_written_on_the_cores_that_a_job_would_use(tmp_path, monkeypatch):
    result, threads, publish = mg.stats(nx.path_graph(4)), [], folder.publish
    monkeypatch.setattr("os.cpu_count", lambda: 128)
    monkeypatch.setattr(results, "cpu_count", lambda: 3)
    monkeypatch.setattr(
        folder, "publish", lambda *given: threads.append(given[-1].threads) or publish(*given)
    )
    result.write(tmp_path)
    assert threads == [3]
