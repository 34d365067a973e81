"""`backend="mesograph"` in NetworkX. These tests need the package installed, for its entry point."""

import os
import subprocess
import sys
import warnings

import networkx as nx
import pytest
from graphs import barbell

from mesograph.networkx_backend import EXPECTED_TO_DIFFER

leiden, louvain = nx.community.leiden_communities, nx.community.louvain_communities


def test_networkx_own_tests_pass_but_for_those_listed(tmp_path):
    modules = [f"networkx.algorithms.community.tests.test_{name}" for name in ("louvain", "leiden")]
    settings = {"NETWORKX_TEST_BACKEND": "mesograph", "NETWORKX_FALLBACK_TO_NX": "True"}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--pyargs", *modules]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert " xfailed" in done.stdout, f"None of the {len(EXPECTED_TO_DIFFER)} differed: was it our back end?"


def test_importing_networkx_imports_nothing_of_ours():
    code = (
        "import sys, networkx as nx; nx.config.backends['mesograph']; assert 'mesograph' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize("weight", ["weight", "other", None])
def test_each_objective_is_the_one_that_networkx_scores(kind, weight):
    graph = kind(nx.relabel_nodes(nx.karate_club_graph(), lambda node: (node % 2, str(node))))
    graph.add_edges_from(list(graph.edges())[:70:7], other=6.5)
    graph.add_edge((0, "0"), (0, "0"), weight=3)
    graph.add_node(frozenset())
    for call, quality, options in [
        (louvain, nx.community.modularity, {"resolution": 1.5}),
        (leiden, nx.community.constant_potts_model, {"resolution": 0.15}),
    ]:
        ours = call(graph, weight=weight, seed=0, backend="mesograph", **options)
        assert nx.community.is_partition(graph, ours)
        theirs = [call(graph, weight=weight, seed=seed, **options) for seed in range(3)]
        best = max(quality(graph, each, weight=weight, **options) for each in theirs)
        assert quality(graph, ours, weight=weight, **options) >= best - 0.005 * abs(best)


def test_a_weight_changed_in_place_is_seen_without_a_warning():
    graph = barbell()
    assert louvain(graph, backend="mesograph") == [{0, 1, 2}, {3, 4, 5}]
    graph[2][3]["weight"] = 50
    with warnings.catch_warnings(action="error"):
        assert louvain(graph, backend="mesograph") == [{0, 1}, {2, 3}, {4, 5}]


@pytest.mark.parametrize(
    ("call", "options"),
    [
        (louvain, {"threshold": 0.3}),
        (louvain, {"max_level": 1}),
        (louvain, {"resolution": 0}),
        (louvain, {"weight": "signed"}),
        (leiden, {"theta": 0.5}),
    ],
)
def test_what_cannot_be_honoured_is_left_to_networkx(call, options):
    graph = barbell()
    graph[2][3]["signed"] = -1
    with pytest.raises(NotImplementedError):
        call(graph, backend="mesograph", **options)
    expected = call(graph, seed=1, **options)
    with nx.config.backend_priority(algos=["mesograph"]):
        assert call(graph, seed=1, **options) == expected
