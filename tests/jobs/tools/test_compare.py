import json

import networkx as nx
import pandas as pd
import pytest
from graphs import barbell, data_file
from sklearn import metrics

import mesograph as mg
from mesograph.cli.main import main

TRIANGLES = [{0, 1, 2}, {3, 4, 5}]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return mg.communities(barbell(), method="multilevel", out=tmp_path_factory.mktemp("compare") / "out")


def test_nodes_are_matched_by_id_and_not_by_row():
    one = pd.DataFrame({"node": list("abcdefgh"), "community": [0, 0, 0, 1, 1, 2, 2, 2]})
    other = pd.DataFrame({"node": list("abcdefgh"), "community": list("xxyyyzzx")})
    found = mg.compare(one, other.sample(frac=1, random_state=0))
    assert found.nmi == pytest.approx(metrics.normalized_mutual_info_score(one.community, other.community))
    assert found.ami == pytest.approx(metrics.adjusted_mutual_info_score(one.community, other.community))
    assert found.ari == pytest.approx(metrics.adjusted_rand_score(one.community, other.community))


@pytest.mark.parametrize(
    "text",
    [
        "node,community\n0,a\n1,a\n2,a\n3,b\n4,b\n5,b\n",
        "\ufeffCommunity;Age;Node\r\na;1;0\r\na;2;1\r\na;3;2\r\nb;4;3\r\nb;5;4\r\nb;6;5\r\n",
        "id,club\n0,Mr Hi\n1,Mr Hi\n2,Mr Hi\n3,Officer\n4,Officer\n5,Officer\n6,\n",
        "# truth\n0 7\n1 7\n2 7\n3 9\n4 9\n5 9\n5 9\n",
        "0\t1 \n1\t1 \n2\t1 \n3\t2 \n4\t2 \n5\t2 \n",
    ],
)
def test_a_result_agrees_with_its_truth_as_people_save_it(text, result, tmp_path, capsys):
    (tmp_path / "truth.txt").write_bytes(text.encode())
    assert main(["compare", result.location, str(tmp_path / "truth.txt"), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert [found[score] for score in ("nmi", "ami", "ari", "overlapping_nmi")] == pytest.approx([1] * 4)
    assert found["nodes_b"] == 6


def test_python_objects_and_result_tables_are_taken(result):
    categories = pd.DataFrame({"node": range(6), "community": pd.Categorical(list("aaabbb"))})
    table = f"{result.location}/nodes.parquet"
    for other in (TRIANGLES, dict(enumerate("aaabbb")), result.nodes, categories, table):
        assert mg.compare(result, other).ari == 1


def test_partitions_are_scored_on_the_nodes_that_they_share(result, tmp_path, capsys):
    pd.DataFrame({"node": [0, 1, 3, 4, 77], "community": [5, 5, 6, 6, 6]}).to_parquet(tmp_path / "b.parquet")
    assert main(["compare", result.location, str(tmp_path / "b.parquet")]) == 0
    printed = capsys.readouterr().out
    assert "AMI              1.0000" in printed
    assert "share 4 nodes" in printed


def test_a_cover_has_partition_scores_only_by_its_shares(tmp_path):
    cover = pd.DataFrame({"node": [0, 1, 2, 2, 3, 4, 5], "community": [0, 0, 1, 0, 1, 1, 1]})
    plain = mg.compare(cover, TRIANGLES)
    assert plain.ami is None
    assert 0 < plain.overlapping_nmi < 1
    shared = mg.compare(cover.assign(share=[1, 1, 0.3, 0.7, 1, 1, 1]), TRIANGLES)
    assert (shared.ami, shared.overlapping_nmi) == (1, plain.overlapping_nmi)
    (tmp_path / "community.dat").write_text("0\t1 \n1\t1 \n2\t1 2 \n3\t2 \n4\t2 \n5\t2 \n")
    assert mg.compare(cover, tmp_path / "community.dat").overlapping_nmi == pytest.approx(1)


def test_an_overlap_result_is_a_cover():
    bowtie = nx.compose(nx.complete_graph(range(6)), nx.complete_graph(range(5, 11)))
    found = mg.compare(mg.overlap(bowtie, k=2), [set(range(6)), set(range(5, 11))])
    assert found.overlapping_nmi == pytest.approx(1)


def test_scales_are_chosen_by_number():
    truth = mg.generate("hierarchical").truth
    found = mg.compare(truth, truth, scale_a=1)
    assert (found.communities_a, found.communities_b) == (4, 16)
    assert found.nmi == pytest.approx(2 / 3)


def test_the_sides_of_a_bipartite_graph_stay_apart():
    sided = pd.DataFrame({"node": [0, 1, 0, 1], "side": [0, 0, 1, 1], "community": [0, 1, 1, 0]})
    assert mg.compare(sided, sided[::-1])[:5] == pytest.approx((1, 1, 1, 1, 4))
    with pytest.raises(mg.InputError, match="`side`"):
        mg.compare(sided, {0: 0, 1: 1})


def test_the_lfr_program_s_truth_is_read():
    path = data_file("files/community.dat")
    assert mg.compare(path, path).shared_nodes == 500


@pytest.mark.parametrize(
    ("other", "options", "named"),
    [
        ({"a": 0, "b": 1}, {}, "share no node"),
        (pd.DataFrame({"source": [0], "target": [1]}), {}, "`source`"),
        (pd.DataFrame({"node": [0, None], "community": [1, 1]}), {}, "no node"),
        ({"0": 1, "": 1}, {}, "1 row with no node"),
        (pd.DataFrame({"node": [0, 0], "community": [1, 1], "scale": [1, 2]}), {}, "--scale-b"),
        (TRIANGLES, {"scale_a": 4}, "no scale 4"),
        (TRIANGLES, {"scale_b": 1}, "no scale 1"),
        ([0, 0, 0, 1, 1, 1], {}, "list of sets"),
        ("absent.csv", {}, "absent.csv"),
    ],
)
def test_what_cannot_be_compared_is_refused(other, options, named, result):
    with pytest.raises(mg.InputError, match=named):
        mg.compare(result, other, **options)
