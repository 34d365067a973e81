"""Following communities, and keeping their ids, from one result to the next."""

from collections import Counter

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest

import mesograph as mg
from mesograph.engine.runner import Runner
from mesograph.errors import InputError
from mesograph.jobs.previous import Previous, keep_ids, load_previous


def earlier_result(*scales, summary=None):
    """Scales are given as ids on the later graph's nodes, with −1 for a new node."""
    ids = [np.unique([value for value in scale if value >= 0]).astype(np.int64) for scale in scales]
    labels = [
        np.where(np.array(scale) >= 0, np.searchsorted(known, scale), -1).astype(np.int32)
        for scale, known in zip(scales, ids, strict=True)
    ]
    summary = {"input": {"nodes": len(labels[0])}, **(summary or {})}
    return Previous(summary, labels, ids, 0, np.ones(len(labels[0])), np.full(len(labels[0]), np.nan))


def keep(previous, *scales):
    return keep_ids(previous, [np.array(scale, np.int32) for scale in scales])


def rows(kept):
    return {tuple(row.values()) for row in kept.changes.drop_columns("scale").to_pylist()}


def test_each_event():
    before = [10] * 5 + [11] * 4 + [12] * 2 + [13] * 3 + [-1] * 3
    after = [0, 0, 0, 1, 1] + [2] * 6 + [0, 1, 2] + [3, 3, 0]
    kept = keep(earlier_result(before), after)
    assert kept.ids[0].tolist() == [10, 13, 11, 14]
    assert rows(kept) == {
        (10, 10, "continued", 3, 2, 2),
        (11, 11, "continued", 4, 3, 0),
        (13, 13, "continued", 1, 2, 2),
        (12, 11, "merged", 2, 5, 0),
        (None, 14, "born", 0, 2, 0),
    }


def test_the_larger_part_of_a_split_keeps_the_id():
    kept = keep(earlier_result([7] * 5), [0, 0, 1, 1, 1])
    assert rows(kept) == {(7, 7, "continued", 3, 0, 2), (7, 8, "split", 2, 0, 3)}


def test_a_scattered_community_ends():
    kept = keep(earlier_result([0, 1, 2, 3] * 3 + [4] * 4), [0, 1, 2, 3] * 4)
    assert (4, None, "ended", 0, 0, 4) in rows(kept)


def test_a_retired_id_never_returns():
    second = keep(earlier_result([0, 0, 0, 1, 1]), [0] * 5)
    third = keep(earlier_result([0] * 5, summary=second.summary), [0] * 5)
    fourth = keep(earlier_result([0] * 5, summary=third.summary), [0, 0, 0, 1, 1])
    assert fourth.ids[0].tolist() == [0, 2]


def test_a_scale_is_matched_with_its_like_when_another_appears():
    fine = np.arange(16) // 2
    kept = keep(earlier_result(fine[::-1]), fine // 4, fine)
    assert kept.ids[1][fine].tolist() == fine[::-1].tolist()
    assert kept.ids[0].tolist() == [8, 9]


@pytest.mark.parametrize("seed", range(25))
def test_random_changes_agree_with_counting_by_hand(seed):
    random = np.random.default_rng(seed)
    before = random.integers(-1, 8, 60)
    after = np.where(random.random(60) < random.random(), random.integers(0, 12, 60), before)
    after = np.unique(after, return_inverse=True)[1]
    kept = keep(earlier_result(before), after)
    now = kept.ids[0][after]
    assert len(set(kept.ids[0])) == len(kept.ids[0])

    pairs, changes = Counter(zip(before, now, strict=True)), rows(kept)
    for old, new, event, shared, joined, left in changes:
        assert shared == pairs[old, new]
        assert shared + joined == np.sum(now == new)
        assert shared + left == np.sum(before == old)
        assert (old == new) == (event == "continued")
    assert sorted(row[0] for row in changes if row[2] not in ("split", "born")) == sorted(set(before) - {-1})
    assert sorted(row[1] for row in changes if row[2] not in ("merged", "ended")) == sorted(set(now))
    assert kept.summary["previous"]["scales"][0]["moved_nodes"] == np.sum((before >= 0) & (before != now))


def test_an_earlier_result_is_read_onto_a_changed_graph(tmp_path):
    ring = nx.relabel_nodes(nx.ring_of_cliques(4, 6), "n{}".format)
    mg.communities(ring, out=tmp_path / "before", method="multilevel")
    ring.remove_nodes_from([f"n{node}" for node in [*range(6), 9]])
    ring.add_edge("new", "n15")
    graph = mg.read_graph(ring)
    names = np.array(pa.concat_tables(part.get() for part in graph.names)["node"].to_pylist())

    previous = load_previous(str(tmp_path / "before"), graph, Runner())
    labels = previous.labels[0]
    assert names[labels == -1].tolist() == ["new"]
    assert (
        len(set(zip(labels[labels >= 0], [int(name[1:]) // 6 for name in names[labels >= 0]], strict=True)))
        == 3
    )
    assert set(names[previous.change > 0]) == {"new", "n15", "n6", "n7", "n8", "n10", "n11", "n19"}

    kept = keep(previous, np.where(labels < 0, labels[names == "n15"], labels))
    assert Counter(kept.changes["event"].to_pylist()) == {"continued": 3, "ended": 1}
    assert set(kept.changes["left"].to_pylist()) == {0}  # an absent node has not moved
    assert kept.summary["previous"]["absent_nodes"] == 7


def test_a_result_without_communities_is_refused(tmp_path):
    mg.stats(nx.path_graph(3), out=tmp_path / "stats")
    with pytest.raises(InputError, match="one of `stats`"):
        load_previous(str(tmp_path / "stats"), mg.read_graph(nx.path_graph(3)), Runner())
