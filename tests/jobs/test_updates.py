"""`--previous`: ids that stay, and changes that are noticed."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from evolving import ids, kept, planted, redrawn
from graphs import data_file

import mesograph as mg
from mesograph.cli.main import main
from mesograph.jobs import communities

GROUP = np.arange(800) // 40


def partition(labels):
    return {frozenset(nodes) for nodes in labels.groupby(labels).groups.values()}


@pytest.mark.parametrize("options", [{}, {"method": "multilevel"}, {"directed": True}])
@pytest.mark.parametrize("event", ["born", "ended", "split", "merged"])
def test_a_planted_event_is_reported_without_a_search(tmp_path, monkeypatch, event, options):
    edges, group = planted(GROUP), np.append(GROUP, np.full(40, -1))
    before = mg.communities(edges, out=tmp_path, **options)
    nodes, label = {
        "born": (np.arange(800, 840), 20),
        "ended": (np.arange(40), -1),
        "split": (np.arange(20), 20),
        "merged": (np.arange(40), 1),
    }[event]
    group[nodes] = label
    monkeypatch.setattr(communities, "_by_method", None)
    after = mg.communities(
        redrawn(edges, group, nodes if event in ("born", "ended") else range(80)), previous=before, **options
    )
    assert partition(ids(after)) == partition(pd.Series(group)[group >= 0])
    changes = after.arrow("changes").to_pandas().query(f"scale == {after.summary['recommended_scale']}")
    assert changes.event[changes.event != "continued"].tolist() == [event]
    assert after.summary["previous"]["moved_nodes"] == {"split": 20, "merged": 40}.get(event, 0)


def test_a_group_of_nodes_from_many_communities_is_found(tmp_path):
    edges, group = planted(GROUP), GROUP.copy()
    before = mg.communities(edges, out=tmp_path)
    group[::20] = 20
    after = mg.communities(redrawn(edges, group, range(0, 800, 20)), previous=before)
    assert partition(ids(after)) == partition(pd.Series(group))


def test_rewiring_that_keeps_every_degree_is_seen(tmp_path):
    graph = nx.ring_of_cliques(8, 10)
    before = mg.communities(graph, out=tmp_path)
    after = mg.communities(nx.relabel_nodes(graph, {5: 15, 15: 5}), previous=before)
    assert ids(after)[[5, 15]].tolist() == ids(before)[[15, 5]].tolist()


def test_quiet_days_keep_ids_scales_and_connected_communities(tmp_path):
    edges = pd.read_parquet(data_file("graphs/pgp.parquet")).sample(frac=1, random_state=1)
    step = len(edges) // 200
    days = [edges[day * step :][: len(edges) - 6 * step] for day in range(7)]
    first = last = mg.communities(days[0], out=tmp_path / "0")
    for day in range(1, 7):
        before, last = last, mg.communities(days[day], out=tmp_path / str(day), previous=last)
        assert kept(before, last) >= 0.97
        since = last.summary["previous"]
        assert since["moved_nodes"] == round((1 - kept(before, last)) * since["shared_nodes"])
    assert last.summary["modularity"] > first.summary["modularity"] - 0.01
    graph, nodes = nx.from_pandas_edgelist(days[-1]), last.arrow("nodes").to_pandas()
    for old, new in zip(first.summary["scales"], last.summary["scales"], strict=True):
        assert new["communities"] == pytest.approx(old["communities"], rel=0.15)
        column = f"scale_{new['scale']}"
        label = dict(zip(nodes.node, nodes[column], strict=True))
        inside = nx.restricted_view(graph, [], [(a, b) for a, b in graph.edges if label[a] != label[b]])
        assert nx.number_connected_components(inside) == new["communities"]
        if new["scale"] > 1:
            assert nodes.groupby(column)[f"scale_{new['scale'] - 1}"].nunique().max() == 1


def test_community_stays_at_its_scale_when_a_finer_one_grows_stronger(tmp_path):
    edges = planted(GROUP)
    before = mg.communities(edges, out=tmp_path)
    denser = pd.concat([edges, *[planted(np.arange(800) // 10, outside=0)] * 2])
    assert 80 in [scale["communities"] for scale in mg.communities(denser).summary["scales"]]
    assert kept(before, mg.communities(denser, previous=before)) > 0.99


def test_a_graph_that_doubles_keeps_its_ids(tmp_path):
    group = np.concatenate([GROUP, GROUP[:400], GROUP[:400] + 20])
    edges = planted(group, inside=24)
    before = mg.communities(edges[edges.target < 800], out=tmp_path)
    after = mg.communities(edges, previous=before)
    assert kept(before, after) > 0.99
    assert partition(ids(after)) == partition(pd.Series(group))


def test_the_summary_says_first_that_the_scale_was_given_up(tmp_path, capsys):
    before = mg.communities(planted(GROUP), out=tmp_path / "before")
    group = np.arange(800) % 10
    planted(group).to_parquet(tmp_path / "edges.parquet")
    assert (
        main(["communities", f"{tmp_path}/edges.parquet", f"{tmp_path}/after", "--previous", before.location])
        == 0
    )
    assert "afresh, because the earlier communities no longer fit" in capsys.readouterr().out.splitlines()[0]
    after = mg.read_result(tmp_path / "after")
    assert partition(ids(after)) == partition(pd.Series(group))
    assert after.summary["previous"]["moved_nodes"] == (ids(before) != ids(after)).sum() > 400


def test_structure_that_appears_in_a_random_graph_is_found(tmp_path):
    before = mg.communities(planted(GROUP, inside=0, outside=8), out=tmp_path)
    assert not before.summary["significant"]
    after = mg.communities(planted(GROUP, outside=8), previous=before)
    assert mg.compare(after, pd.DataFrame({"node": range(800), "community": GROUP})).ami > 0.95


def test_a_count_is_kept_and_a_new_one_is_searched_for(tmp_path):
    edges = planted(GROUP)
    before = mg.communities(edges, out=tmp_path, k=10)
    same, other = (mg.communities(edges[::-1][20:], previous=before, k=k) for k in (10, 20))
    assert (same.summary["communities"], other.summary["communities"]) == (10, 20)
    assert kept(before, same) > 0.99
    assert other.summary["previous"]["afresh"] == "--k has changed"


@pytest.mark.parametrize("seed", range(12))
def test_any_small_pair_of_graphs_gives_connected_communities(tmp_path, seed):
    random = np.random.default_rng(seed)
    graphs = [
        nx.gnm_random_graph(int(random.integers(5, 30)), int(random.integers(1, 50)), seed + at)
        for at in (0, 1)
    ]
    graphs[1].add_edge(0, 0, weight=3)
    job = mg.overlap if seed % 4 == 0 else mg.communities
    after = job(graphs[1], previous=job(graphs[0], out=tmp_path))
    sets = partition(ids(after))
    assert after.summary["modularity"] == pytest.approx(nx.community.modularity(graphs[1], sets))
    assert job is mg.overlap or all(nx.is_connected(graphs[1].subgraph(nodes)) for nodes in sets)


def test_a_cluster_gives_the_update_that_threads_give(client, tmp_path):
    group = np.arange(12_000) // 40
    edges = planted(group)
    before = mg.communities(edges, out=tmp_path)
    group[:20], group[40:80] = 300, 2
    graph = mg.read_graph(redrawn(edges, group, range(120)))
    assert len(graph.structure.blocks) > 1
    alone, spread = (
        mg.communities(graph, previous=before, **place) for place in ({"threads": 1}, {"client": client})
    )
    assert alone.arrow("nodes").equals(spread.arrow("nodes"))
    assert ids(alone)[0] != ids(alone)[39]
    assert ids(alone)[40] == ids(alone)[80]
