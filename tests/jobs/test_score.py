"""`score`, and the `profiles` table."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from graphs import barbell

import mesograph as mg
from mesograph.cli.main import main


@pytest.fixture(scope="module")
def planted():
    return mg.generate("lfr", nodes=400, mixing=0.2)


def test_our_own_partition_scores_as_it_was_found(planted, client):
    found = mg.communities(planted.edges, method="multilevel")
    for scored in (mg.score(planted.edges, found), mg.score(planted.edges, found.labels(), client=client)):
        assert scored.summary["significant"]
        assert all(scored.arrow(name) == found.arrow(name) for name in found.tables)


def test_shuffled_labels_are_not_significant(planted):
    labels = planted.truth.to_pandas()
    labels["community"] = np.random.default_rng(0).permutation(labels["community"])
    graph, summary = (
        nx.from_pandas_edgelist(planted.edges.to_pandas()),
        mg.score(planted.edges, labels).summary,
    )
    sets = list(labels.groupby("community")["node"].agg(set))
    assert not summary["significant"]
    assert summary["modularity"] == pytest.approx(nx.community.modularity(graph, sets))
    assert summary["disconnected_communities"] == sum(
        not nx.is_connected(graph.subgraph(each)) for each in sets
    )


def test_ids_are_kept_and_what_does_not_match_is_noted():
    graph = nx.disjoint_union(barbell(), nx.path_graph(2))
    result = mg.score(graph, {0: 70, 1: 70, 2: 70, 3: 5, 4: 5, 5: None, 6: 70, 99: 5})
    assert result.labels().tolist() == [70, 70, 70, 5, 5, 71, 70, 72]
    assert [note.rpartition(": ")[2] for note in result.summary["notes"]] == [
        "2 nodes.",
        "1 node.",
        "1 community of 4.",
    ]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ([{0, 1, 2}, {2, 3}], "1 node in more than one community, such as 2"),
        ({"a": 0}, "no node of the graph"),
        ([0, 0, 1], "there are 6"),
        (pd.DataFrame({"scale": [1, 2], "node": [0, 0], "community": [0, 1]}), "with --scale\\."),
        (None, "needs `labels`"),
    ],
)
def test_labels_that_are_no_partition_are_refused(labels, cause):
    with pytest.raises(mg.InputError, match=cause):
        mg.score(barbell(), labels)


def test_the_command_and_a_job_file_notice_new_labels(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    nx.to_pandas_edgelist(barbell()).to_csv("edges.csv", index=False)
    (tmp_path / "teams.csv").write_text("node,team\n0,<b>\n1,<b>\n2,<b>\n3,red\n4,red\n5,red\n")
    (tmp_path / "job.toml").write_text(
        'job = "score"\ninput = "edges.csv"\noutput = "out"\n'
        '[options]\nlabels = "teams.csv"\noverwrite = true\n'
    )
    assert main(["run", "job.toml"]) == main(["run", "job.toml"]) == main(["report", "out"]) == 0
    assert "Nothing to do" in capsys.readouterr().out
    assert mg.read_result("out").arrow("communities")["name"].to_pylist() == ["<b>", "red"]
    assert "<bdi>&lt;b&gt;</bdi>" in (tmp_path / "out/report.html").read_text()
    (tmp_path / "teams.csv").write_text("node,team\n0,10\n1,10\n2,2\n3,2\n4,2\n5,2\n")
    assert main(["run", "job.toml"]) == 0
    assert mg.read_result("out").labels().tolist() == [10, 10, 2, 2, 2, 2]
    assert main(["score", "edges.csv", "out", "again"]) == 0
    assert main(["score", "edges.csv", "out/nodes.parquet", "out", "--overwrite"]) == 2


@pytest.mark.parametrize("job", ["communities", "overlap"])
def test_profiles_have_the_values_that_mark_a_community_out(job, tmp_path, client):
    random, group = np.random.default_rng(1), np.arange(120) // 20
    nodes = pd.DataFrame({"node": range(120), "field": np.where(group == 0, "physics", "other")})
    nodes.loc[:3, "field"] = None
    nodes["age"] = np.where(group == 5, 60.5, 20) + random.integers(20, size=120)
    nodes["coin"] = random.integers(2, size=120).astype(bool)
    nodes["email"] = [f"{number}@example.org" for number in range(120)]
    nodes.sample(frac=1, random_state=0).to_parquet(tmp_path / "nodes.parquet")
    edges = nx.to_pandas_edgelist(nx.ring_of_cliques(6, 20))
    options = {"report": True} if job == "communities" else {"client": client}
    result = getattr(mg, job)(edges, nodes=tmp_path / "nodes.parquet", out=tmp_path / "out", **options)
    profiles, labels = result.profiles.compute(), result.labels()
    profiles = profiles[profiles["scale"] == result.summary["recommended_scale"]]
    assert set(profiles["attribute"]) == {"field", "age"}
    [physics] = profiles.query("value == 'physics'").itertuples()
    assert (physics.community, physics.nodes, physics.lift) == (labels[0], 16, pytest.approx(6))
    [old] = profiles.query("attribute == 'age'").itertuples()
    inside = nodes["age"].between(*map(float, old.value.split(" to ")))
    assert (old.community, old.nodes, old.lift) == (labels[119], 20, pytest.approx(120 / inside.sum()))
    if job == "communities":
        assert "80% physics</bdi>, 6 times the average" in (tmp_path / "out/report.html").read_text()


def test_an_attribute_with_no_bearing_marks_nothing():
    graph, random = nx.ring_of_cliques(100, 10), np.random.default_rng(0)
    for values in (2, 5, 30, 300):
        nx.set_node_attributes(
            graph, dict(enumerate(random.integers(values, size=1000).astype(str))), f"{values}"
        )
    assert mg.score(graph, np.arange(1000) // 10).arrow("profiles").num_rows == 0


def test_a_community_that_reaches_into_a_tiny_component_is_sizeable():
    graph = nx.path_graph(200)
    graph.add_nodes_from([200, 201])
    summary = mg.score(graph, [0] * 201 + [1]).summary
    assert (summary["sizeable_communities"], summary["tiny_components"]["communities"]) == (1, 1)
