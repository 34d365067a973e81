"""The Python calls and the `Result` that they return."""

import gc
import tempfile
from contextlib import ExitStack

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import threadpoolctl
from graphs import barbell

import mesograph as mg
from mesograph.io.results.columns import TABLES, declaration
from mesograph.jobs.placement import open_runner
from mesograph.options import RunOptions

TRIANGLES = [{0, 1, 2}, {3, 4, 5}]
KINDS = {
    "time": pa.types.is_timestamp,
    "integer": pa.types.is_integer,
    "float": pa.types.is_floating,
    "flag": pa.types.is_boolean,
    "list": pa.types.is_list,
    "text": lambda kind: pa.types.is_string(kind) or pa.types.is_large_string(kind),
    "id": lambda _: True,
}


def test_a_result_is_the_same_after_writing_and_reading(tmp_path):
    result = mg.communities(nx.les_miserables_graph())
    before = dict(result.summary)
    result.write(tmp_path)
    again = mg.read_result(tmp_path)
    assert again.summary == result.summary
    assert all(again.summary[key] == before[key] for key in before.keys() - {"tables", "seconds"})
    for name in result.tables:
        on_disk = pd.read_parquet(tmp_path / f"{name}.parquet")
        for lazy in (getattr(result, name), getattr(again, name)):
            pd.testing.assert_frame_equal(lazy.compute(), on_disk)
            assert lazy.dtypes.equals(on_disk.dtypes)


def test_sets_are_what_networkx_takes():
    graph = nx.les_miserables_graph()
    result = mg.communities(graph)
    assert nx.community.modularity(graph, result.to_sets()) == pytest.approx(result.summary["modularity"])
    for scale in result.summary["scales"]:
        sets = result.to_sets(scale["scale"])
        assert nx.community.modularity(graph, sets) == pytest.approx(scale["modularity"])


def test_members_come_best_connected_first():
    graph = nx.les_miserables_graph()
    result = mg.communities(graph)
    members = result.members("Valjean")
    inside = graph.subgraph(next(group for group in result.to_sets() if "Valjean" in group))
    assert set(members["node"]) == set(inside)
    strengths = [inside.degree(node, "weight") for node in members["node"]]
    assert strengths == sorted(strengths, reverse=True)
    for stranger in ("Nobody", 7, None):
        with pytest.raises(mg.InputError, match="no node"):
            result.members(stranger)


def test_a_shared_node_is_in_both_sets_of_an_overlap():
    result = mg.overlap(nx.compose(nx.complete_graph(range(8)), nx.complete_graph(range(7, 16))))
    assert result.to_sets() == [set(range(7, 16)), set(range(8))]
    assert sum(map(len, result.to_sets(primary=True))) == 16
    assert result.members(0)["node"].tolist() == list(range(8))


def test_the_two_sides_of_a_bipartite_graph_stay_apart():
    pairs = [(a, b) for first in (0, 3) for a in range(first, first + 3) for b in range(first, first + 3)]
    result = mg.communities(pd.DataFrame(pairs, columns=["author", "paper"]), bipartite=True, k=2)
    assert {(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2)} in result.to_sets()
    assert set(result.members(4, side=1)["node"]) == {3, 4, 5}
    with pytest.raises(mg.InputError, match="side="):
        result.members(4)


def test_eigenvalues_descend():
    values = mg.spectrum(nx.cycle_graph(20), top=4, matrix="covariance").eigenvalues
    np.testing.assert_allclose(values, [1.90211, 1.90211, 1.61803, 1.61803], atol=1e-4)


def test_a_result_describes_itself(capsys):
    result = mg.communities(barbell())
    assert capsys.readouterr() == ("", "")
    assert "communities: 2" in repr(result)
    assert "<td>0.3571</td>" in result._repr_html_()
    with pytest.raises(AttributeError, match="Its tables are nodes"):
        _ = result.links


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: mg.communities(barbell(), resolutoin=2), "Did you mean 'resolution'"),
        (lambda: mg.stats(barbell(), k=2), "no option 'k'"),
        (lambda: mg.read_graph(barbell(), method="auto"), "no option 'method'"),
        (lambda: mg.communities(barbell(), method="best"), "--method cannot be 'best'"),
        (lambda: mg.stats(barbell(), overwrite=True), "out="),
        (lambda: mg.stats(mg.read_graph(barbell()), directed=True), "read_graph"),
        (lambda: mg.communities(barbell(), previous=mg.communities(barbell())), "write"),
        (lambda: mg.stats(barbell()).members(0), "no communities"),
        (lambda: mg.communities(barbell()).to_sets(9), "no scale 9"),
    ],
)
def test_what_would_be_ignored_is_refused(call, cause):
    with pytest.raises(mg.InputError, match=cause):
        call()


def test_every_column_is_declared_and_every_declaration_is_used(tmp_path):
    graph = nx.ring_of_cliques(4, 6)
    earlier = mg.communities(graph, out=tmp_path / "earlier", stability=1)
    pd.DataFrame({"node": [0], "label": ["first"]}).to_parquet(tmp_path / "names.parquet")
    sides = nx.to_pandas_edgelist(nx.bipartite.random_graph(60, 60, 0.3, seed=0))
    results = [
        earlier,
        mg.communities(graph, previous=earlier),
        mg.overlap(sides, bipartite=True),
        mg.communities(nx.to_pandas_edgelist(graph), nodes=tmp_path / "names.parquet"),
        mg.spectrum(sides, top=2, bottom=2),
        mg.stats(graph.to_directed()),
        mg.track(sides.assign(day=pd.Timestamp("2027-01-01")), time="day", every="1d"),
        mg.score(club := nx.karate_club_graph(), dict(club.nodes(data="club"))),
    ]
    used = set()
    for result in results:
        for name in result.tables:
            for field in result.arrow(name).schema:
                column = declaration(name, field.name)
                assert column is not None, (name, field.name)
                assert KINDS[column.kind](field.type), (name, field)
                used.add(column)
    assert used == {column for table in TABLES.values() for column in table.values()}
    described = pq.read_schema(tmp_path / "earlier/nodes.parquet").field("degree").metadata[b"description"]
    assert described.decode() == TABLES["nodes"]["degree"].meaning


def test_blas_has_one_thread_in_a_round_and_its_own_after():
    def threads(_=None):
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}

    with threadpoolctl.threadpool_limits(2):
        before = threads()
        with open_runner(RunOptions(quiet=True, threads=2)) as runner:
            assert runner.map(threads, range(2)) == [{1}, {1}]
        assert threads() == before


def test_blas_has_one_thread_until_the_last_of_two_calls_ends():
    def threads():
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}

    with threadpoolctl.threadpool_limits(2), ExitStack() as first:
        before = threads()
        first.enter_context(open_runner(RunOptions(threads=1)))
        with open_runner(RunOptions(threads=1)):
            first.close()
            assert threads() == {1}
        assert threads() == before


def test_graphs_and_results_move_between_threads_and_a_cluster(client, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    there, here = mg.read_graph(barbell(), client=client), mg.read_graph(barbell())
    results = [
        mg.communities(there),
        mg.communities(there, client=client),
        mg.communities(here, client=client),
    ]
    assert [result.summary["run"]["kind"] for result in results] == ["threads", "cluster", "cluster"]
    del there, here
    gc.collect()
    assert all(sorted(result.to_sets(), key=min) == TRIANGLES for result in results)
    del results
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_workers_in_this_very_process_serve_too():
    from distributed import Client

    places = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, threads_per_worker=2, set_as_default=False, **places) as client:
        assert sorted(mg.communities(barbell(), client=client).to_sets(), key=min) == TRIANGLES


def test_a_persisted_dask_frame_is_read_where_it_is(client):
    import dask.dataframe as dd

    frame = client.persist(dd.from_pandas(nx.to_pandas_edgelist(barbell()), npartitions=3))
    assert sorted(mg.communities(frame, client=client).to_sets(), key=min) == TRIANGLES


def test_the_current_client_is_used_unless_threads_are_asked_for(cluster):
    from distributed import Client

    with Client(cluster) as client:
        graph = mg.read_graph(barbell())
        result = mg.stats(graph)
        assert result.summary["run"]["workers"] == 2
        assert result.nodes["degree"].sum().compute() == graph.adjacency.compute().sum() == 14
        assert mg.stats(barbell(), threads=1).summary["run"]["kind"] == "threads"
        with pytest.raises(mg.InputError, match="--workers would be ignored"):
            mg.stats(barbell(), client=client, workers=3)
