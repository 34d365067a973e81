import math

import numpy as np
import pytest
from sklearn import metrics

from mesograph.distributed_algos.partitions.agreement import Cover, overlapping_nmi, partition_scores


def assert_as_scikit_learn(one, other):
    peers = (
        metrics.normalized_mutual_info_score,
        metrics.adjusted_mutual_info_score,
        metrics.adjusted_rand_score,
    )
    assert partition_scores(one, other) == pytest.approx([peer(one, other) for peer in peers], abs=1e-9)


@pytest.mark.parametrize("seed", range(25))
def test_partitions_score_as_in_scikit_learn(seed):
    random = np.random.default_rng(seed)
    nodes = random.integers(5, 3000)
    one = random.geometric(random.uniform(0.01, 0.9), nodes)
    other = np.where(random.random(nodes) < random.random(), one, random.integers(nodes // 3 + 1, size=nodes))
    assert_as_scikit_learn(one, other)


def test_trivial_partitions_score_as_in_scikit_learn():
    shapes = [np.zeros(12, int), np.arange(12), np.arange(12) // 4]
    for one in shapes:
        for other in shapes:
            assert_as_scikit_learn(one, other)


def test_a_million_nodes_in_unrelated_communities_agree_only_by_chance():
    one, other = np.random.default_rng(0).integers(60_000, size=(2, 1_000_000), dtype=np.int32)
    scores = partition_scores(one, other)
    assert scores.nmi > 0.7
    assert (scores.ami, scores.ari) == pytest.approx((0, 0), abs=1e-4)


def mcdaid(first, second, nodes):
    """The definition, over every pair of sets."""

    def h(count):
        return -count * math.log2(count / nodes) if count else 0

    def entropy(members):
        return h(len(members)) + h(nodes - len(members))

    def given(x, y):
        a, b, c, d = nodes - len(x | y), len(y - x), len(x - y), len(x & y)
        return h(a) + h(b) + h(c) + h(d) - entropy(y) if h(a) + h(d) >= h(b) + h(c) else entropy(x)

    known = sum(
        entropy(x) - min(given(x, y) for y in theirs)
        for mine, theirs in [(first, second), (second, first)]
        for x in mine
    )
    return known / 2 / max(sum(map(entropy, first)), sum(map(entropy, second)))


def as_cover(sets):
    return Cover(*np.array([(node, number) for number, members in enumerate(sets) for node in members]).T)


@pytest.mark.parametrize("seed", range(25))
def test_covers_score_as_the_definition_says(seed):
    random = np.random.default_rng(seed)
    first, second = (
        [set(random.choice(200, int(200 ** random.random()), replace=False)) for _ in range(8)] for _ in "ab"
    )
    second += [members | {0} for members in first[: seed % 5]]
    assert overlapping_nmi(as_cover(first), as_cover(second), 200) == pytest.approx(
        mcdaid(first, second, 200)
    )
    assert overlapping_nmi(as_cover(first), as_cover(first[::-1]), 200) == pytest.approx(1)


def test_a_community_can_match_one_that_it_does_not_meet():
    first, second = [{0}], [set(range(1, 140))]
    expected = mcdaid(first, second, 200)
    assert expected > 0
    assert overlapping_nmi(as_cover(first), as_cover(second), 200) == pytest.approx(expected)
