"""What each step and each constant of the default search is worth: the scores without it.

Some rows show no gain on these graphs. `FOUND_AGAIN` and the test of coarser scales keep false scales off
other planted graphs. The search from the nodes pays on some seeds of the faint planted graph, and `SURE`
spares that search where it would not. The shared base pays only on far larger graphs: at 10M edges a base is
over half of the search.
"""

import time
from contextlib import ExitStack
from unittest.mock import patch

import inputs
import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scores
import unseen
from table import Line

import mesograph as mg
from mesograph.distributed_algos.scales import choice

PACKAGE = "mesograph.distributed_algos.scales"
WITHOUT = {
    "agreement": {"choice.SLACK": 1e9},
    "`SLACK`, at 0.02 for 0.2": {"choice.SLACK": 0.02},
    "`SMOOTHING`": {"choice.SMOOTHING": (0, 1, 0)},
    "the nats in what is explained": {"choice.explained": lambda totals, _: max(totals.modularity, 0)},
    "the slow modes": {"choice.at_the_last_gap": lambda *_: None},
    "`FIRM`": {"choice.FIRM": 2},
    "`WIDE`, at 1.5 for 3": {"slow_modes.WIDE": 1.5},
    "`LOPSIDED`": {"slow_modes.LOPSIDED": 2},
    "the spectrum where nothing is significant": {"auto.SpectralEvidence.support": lambda *_: {}},
    "keeping coarser communities whole": {"choice.DOUBT": 0},
    "`DOUBT`": {"choice.DOUBT": 1},
    "the search from the nodes after a rough descent": {"choice.SMALL_ENTRIES": np.inf},
    "`SURE`: the other descent always suffices": {"choice.SURE": 0},
    "polishing": {"judging.REFITS": 0, "hierarchy.FINER_REFITS": 0},
    "`FOUND_AGAIN`": {"choice.FOUND_AGAIN": 0},
    "`UNLIKE`": {"choice.UNLIKE": 1},
    "the test of coarser scales": {"hierarchy._explains_ties": lambda *_: True},
    "Leiden's step in a search": {"candidates.cycle": lambda _, labels, *rest: labels},
    "`WARM_UP`": {"candidates.WARM_UP": ()},
    "the resolutions under 1 (`LOWEST`)": {"candidates.LOWEST": 0},
    "the closer resolutions (`CLOSER_FROM`)": {"candidates.CLOSER_FROM": -2},
    "`SLIGHT` and the shared base": {"candidates.SLIGHT": 0, "candidates.DISTINCT": 0},
}


def _small_groups(size, clique):
    """A ring of cliques, with one large clique tied to it."""
    ring = 60 * size
    graph = nx.disjoint_union(nx.ring_of_cliques(60, size), nx.complete_graph(clique))
    graph.add_edge(0, ring)
    nodes = np.arange(len(graph))
    return graph, pa.table({"node": nodes, "community": np.minimum(nodes // size, 60)})


def _kinds(seed, quick):
    """Edges, truth and direction, for each kind of graph."""

    def drawn(kind):
        return [(*unseen.draw(kind, [seed, at]), False) for at in range(1 if quick else 4)]

    def planted(nodes, **shape):
        graph = mg.generate("lfr", nodes=nodes // 10 if quick else nodes, degree=20, seed=seed, **shape)
        return graph.edges, graph.truth, False

    seven = map(inputs.public, unseen.SEVEN[: 1 if quick else None])
    labelled = unseen.labelled()[: 1 if quick else None]
    return {
        "labelled": [(each.edges, pq.read_table(each.truth), directed) for each, directed in labelled],
        "seven": [(each.edges, pq.read_table(each.truth), False) for each in seven],
        "clouds": drawn("clouds in the plane"),
        "block models": drawn("block models"),
        "cliques": [(*_small_groups(*shape), False) for shape in ((3, 3), (5, 40), (4, 25))],
        "planted": [planted(50_000, max_size=100), planted(10_000, min_size=100, max_size=1000, mixing=0.6)],
    }


def _measure(kinds):
    figures, significant = {}, []
    for kind, cases in kinds.items():
        found, began = [], time.process_time()
        for edges, truth, directed in cases:
            result = mg.communities(edges, directed=directed, unweighted=kind == "seven", threads=1)
            significant.append(result.summary["significant"])
            found.append((*scores.default_and_best(truth, result), len(result.summary["scales"])))
        figures[kind], best, listed = np.mean(found, axis=0)
        if kind == "labelled":
            figures["best scale"] = best
        if kind == "planted":
            figures |= {"scales of planted": listed, "seconds": time.process_time() - began}
    return figures | {"share significant": np.mean(significant)}


def ablation(seeds, quick):
    kinds, known, search = _kinds(seeds[0], quick), {}, choice.find_candidates

    def remembered(regional, seed, runner):
        key = regional.level.nodes, regional.level.entries, regional.level.weight
        if key not in known:
            known[key] = search(regional, seed, runner)
        return known[key]

    with patch.object(choice, "find_candidates", remembered):
        whole = _measure(kinds)
    yield Line(
        "Ablation: the whole search", ", ".join(f"{name} {value:.3f}" for name, value in whole.items())
    )
    for name, changes in WITHOUT.items():
        searches = any(target.startswith("candidates.") for target in changes)
        with ExitStack() as stack:
            stack.enter_context(patch.object(choice, "find_candidates", search if searches else remembered))
            for target, value in changes.items():
                stack.enter_context(patch(f"{PACKAGE}.{target}", value))
            figures = _measure(kinds)
        moved = [
            f"{figure} {change:+.3f}"
            for figure, value in figures.items()
            if abs(change := value - whole[figure]) >= 0.001 and (searches or figure != "seconds")
        ]
        yield Line(f"Without {name}", measured=", ".join(moved) or "no change")
