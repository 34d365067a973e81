"""The figures that rank partitions, against sums over pairs of nodes, and what they must not depend on."""

import math
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from graphs import block_graph
from hypothesis import given, settings
from hypothesis import strategies as st

import mesograph as mg
from mesograph.distributed_algos.graph.components import components, largest_first
from mesograph.distributed_algos.leiden.level import first_level
from mesograph.distributed_algos.scales.candidates import find_candidates
from mesograph.distributed_algos.scales.choice import Ranking, explained
from mesograph.distributed_algos.scales.description import Fit, tally
from mesograph.distributed_algos.scales.judging import judge, polished
from mesograph.distributed_algos.scales.regions import component_regions
from mesograph.engine.runner import Runner

RUNNER = Runner()
few = settings(max_examples=12, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 10_000)


def regions_of(graph):
    structure = block_graph(nx.to_scipy_sparse_array(graph, sorted(graph)))
    component = components(structure.blocks, structure.nodes, RUNNER)
    return component_regions(first_level(structure, "modularity", RUNNER), component, RUNNER)


def as_sets(labels):
    return [set(np.flatnonzero(labels == label).tolist()) for label in np.unique(labels)]


def gain_by_pairs(graph, labels):
    """The log-likelihood ratio of independent Poisson pairs, less the partition's code, and the edges."""
    nodes, edges = len(graph), graph.number_of_edges()
    pairs = list(combinations(range(nodes), 2))
    products = np.array([graph.degree(a) * graph.degree(b) for a, b in pairs])
    chance, seen = edges * products / products.sum(), np.array([graph.has_edge(*pair) for pair in pairs])
    kind = np.array([labels[a] if labels[a] == labels[b] else -1 for a, b in pairs])
    rate = np.array([seen[kind == each].sum() / chance[kind == each].sum() for each in kind])
    likelihood = np.log(rate[seen]).sum() - ((rate - 1) * chance).sum()
    sizes = np.bincount(labels).tolist()
    ways = (
        math.factorial(nodes) // math.prod(map(math.factorial, sizes)) * math.comb(nodes - 1, len(sizes) - 1)
    )
    dispersion = max(1 - edges / len(pairs), 0.01)
    return likelihood / dispersion - math.log(ways), edges / dispersion


def explained_by_pairs(graph, labels):
    gain, edges = gain_by_pairs(graph, labels)
    modularity = nx.community.modularity(graph, as_sets(labels))
    return max(modularity + gain / edges, 0) if modularity > 1e-6 else 0


def partitions(nodes):
    found = [[0]]
    for _ in range(nodes - 1):
        found = [[*labels, label] for labels in found for label in range(max(labels) + 2)]
    return np.array(found, np.int32)


def planted(seed, groups=4, size=12):
    graph = nx.Graph(nx.planted_partition_graph(groups, size, 0.9, 0.03, seed=seed).edges)
    nx.add_path(graph, range(groups * size))
    return graph


def answer(graph):
    result = mg.communities(graph, threads=1)
    nodes = result.arrow("nodes").to_pandas()
    return {frozenset(each) for _, each in nodes.groupby("community").node}, result.summary["significant"]


@few
@given(seeds, st.integers(1, 5))
def test_the_gain_is_a_likelihood_ratio_less_a_code_length(seed, count):
    graph = nx.connected_watts_strogatz_graph(14, 4, 0.3, seed=seed)
    labels = largest_first(np.random.default_rng(seed).integers(count, size=14, dtype=np.int32))
    regional = regions_of(graph)
    gain = Fit(tally(regional, labels, RUNNER), regional.moments).gain()
    assert gain == pytest.approx([gain_by_pairs(graph, labels)[0]])


def test_the_search_finds_the_partition_that_explains_most_of_all():
    graph = nx.Graph([*combinations(range(4), 2), *combinations(range(4, 7), 2), (3, 4)])
    regional, every = regions_of(graph), partitions(7)
    by_pairs = [explained_by_pairs(graph, labels) for labels in every]
    ours = [explained(tally(regional, labels, RUNNER), regional.moments) for labels in every]
    assert len(every) == 877
    assert ours == pytest.approx(by_pairs)
    assert answer(graph)[0] == set(map(frozenset, as_sets(every[np.argmax(by_pairs)])))


def test_agreement_is_a_mean_of_jaccard_indices():
    graph = nx.connected_watts_strogatz_graph(60, 4, 0.2, seed=0)
    regional = regions_of(graph)
    candidates = find_candidates(regional, 0, RUNNER)
    sets = [as_sets(each.labels[candidates.bases[each.base]]) for each in candidates.partitions]
    agreement, volume = Ranking(regional, candidates, RUNNER).agreement, 2 * graph.number_of_edges()
    for at in range(1, 8):
        terms = [
            (len(ours & theirs) / len(ours | theirs), graph.degree(node) * (volume - nx.volume(graph, ours)))
            for ours in sets[at]
            for theirs in sets[at - 1] + sets[at + 1]
            for node in ours & theirs
        ]
        jaccard, weights = zip(*terms, strict=True)
        assert agreement[at] == pytest.approx(np.average(jaccard, weights=weights))


def test_a_given_partition_is_judged_and_polished_at_its_own_scale():
    regional, truth = regions_of(planted(0)), np.arange(48, dtype=np.int32) // 12
    assert judge(regional, truth, RUNNER).significant
    assert not judge(regional, np.arange(48, dtype=np.int32) % 4, RUNNER).significant
    for labels in (truth, truth // 2):
        spoiled = labels.copy()
        spoiled[[5, 40]] = labels[[40, 5]]
        mended = polished(regional, spoiled, 0, RUNNER, refits=2)
        assert sorted(as_sets(mended), key=min) == as_sets(labels)


@few
@given(seeds, st.permutations(range(48)))
def test_the_names_of_the_nodes_change_nothing(seed, names):
    graph = planted(seed)
    found, significant = answer(graph)
    renamed = {frozenset(names[node] for node in each) for each in found}
    assert answer(nx.relabel_nodes(graph, dict(enumerate(names)))) == (renamed, significant)


@few
@given(seeds, st.floats(1e-9, 1e9))
def test_the_unit_of_the_weights_changes_nothing(seed, unit):
    graph, scaled = planted(seed), nx.Graph()
    for (a, b), weight in zip(graph.edges, np.random.default_rng(seed).lognormal(size=999), strict=False):
        graph[a][b]["weight"] = weight
        scaled.add_edge(a, b, weight=weight * unit)
    assert answer(scaled) == answer(graph)


@few
@given(seeds, st.integers(2, 20))
def test_a_separate_clique_changes_nothing_else(seed, size):
    graph = planted(seed, groups=6)
    found, significant = answer(graph)
    graph.add_edges_from(combinations(range(100, 100 + size), 2))
    assert answer(graph) == (found | {frozenset(range(100, 100 + size))}, significant)
