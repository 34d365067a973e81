"""Measures the communities beside Leiden's and Infomap's, and draws that chart of docs/performance.md."""

import argparse
import random
import tempfile
from functools import partial
from pathlib import Path

import inputs
import networkx as nx
import numpy as np
import peers
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import scores
import table
import unseen
from ablation import ablation
from table import Line

import mesograph as mg

# Table 1 of the line-graph paper.
PUBLISHED = {
    "karate": 0.416,
    "football": 0.602,
    "lesmis": 0.554,
    "jazz": 0.439,
    "dolphins": 0.527,
    "email-urv": 0.568,
    "pgp": 0.883,
}
LARGE = ["cond-mat-2005", "com-dblp", "facebook-wosn-links", "web-NotreDame"]


def simple(name):
    """A public graph as undirected and unweighted, with each edge once, so that all sides read it alike."""
    edges = pq.read_table(inputs.public(name).edges, columns=["source", "target"])
    forward = pc.less(*edges.columns)
    ends = {
        "source": pc.if_else(forward, *edges.columns),
        "target": pc.if_else(forward, *edges.columns[::-1]),
    }
    return pa.table(ends).group_by(list(ends), use_threads=False).aggregate([])


def peer_nodes(peer, edges, seed):
    random.seed(seed)  # igraph draws from Python's generator
    solve = partial(peers.infomap, seed=seed + 1) if peer == "Infomap" else peers.igraph_leiden
    return solve(peers.EdgeList(edges))[1]


def mean_amis(cases):
    """Ours, Leiden's and Infomap's, over cases of edges, truth and a seed."""
    found = [
        [
            scores.ami(truth, mg.communities(edges, seed=seed).arrow("nodes")),
            *(scores.ami(truth, peer_nodes(peer, edges, seed)) for peer in ("Leiden", "Infomap")),
        ]
        for edges, truth, seed in cases
    ]
    return np.mean(found, axis=0)


def beside_both(work, amis, target="no worse than either", least=None):
    ours, leiden, infomap = amis
    best, beside = max(leiden, infomap), f"Leiden {leiden:.3f}, Infomap {infomap:.3f}"
    return Line(f"AMI, {work}", f"{ours:.3f}", beside, f"{ours - best:+.3f}", target, ours >= (least or best))


def labelled(seeds, quick):
    everywhere = []
    for name in unseen.SEVEN[: 2 if quick else None]:
        edges, truth = simple(name), pq.read_table(inputs.public(name).truth)
        everywhere.append(amis := mean_amis((edges, truth, seed) for seed in seeds))
        yield beside_both(name, amis, "at most 0.03 below Leiden", amis[1] - 0.03)
    yield beside_both(
        f"the mean of those, over {len(seeds)} seeds", np.mean(everywhere, axis=0), "0.67", 0.67
    )


def real(seeds, quick):
    """Every side reads the weights. The peers read no direction."""
    rows = []
    for graph, directed in unseen.labelled()[: 2 if quick else None]:
        edges, truth = pq.read_table(graph.edges), pq.read_table(graph.truth)
        truth = truth.filter(
            pc.is_in(truth["node"], pa.chunked_array(edges["source"].chunks + edges["target"].chunks))
        )
        ours, best = scores.default_and_best(truth, mg.communities(edges, directed=directed))
        leiden, infomap = (scores.ami(truth, peer_nodes(peer, edges, 0)) for peer in ("Leiden", "Infomap"))
        rows.append((ours, leiden, infomap, best))
        line = beside_both(graph.name, rows[-1][:3], "at most 0.05 below Leiden", leiden - 0.05)
        scored = {"Mesograph": ours, "Leiden": leiden, "Infomap": infomap}
        yield line._replace(point={"chart": "quality", "graph": graph.name, **scored})
    *means, best = np.mean(rows, axis=0)
    for work, half in (("first", rows[::2]), ("second", rows[1::2])):
        yield beside_both(f"the {work} half of those", np.mean(half, axis=0)[:3])._replace(
            target="", met=None
        )
    yield beside_both(f"all {len(rows)}", means, "0.545", 0.545)
    yield Line("AMI, their best scale listed", f"{best:.3f}", target="0.58", met=best >= 0.58)


def others(seeds, quick):
    def ego(name):
        circles = pq.read_table(inputs.public(name).truth).to_pandas()
        circles["size"] = circles.groupby("community")["node"].transform("size")
        largest = circles.sort_values("size", ascending=False, kind="stable").drop_duplicates("node")
        return simple(name), pa.Table.from_pandas(largest), seeds[0]

    count = 2 if quick else 20
    kinds = {
        f"{count} {kind}": mean_amis((*unseen.draw(kind, [seeds[0], at]), seeds[0]) for at in range(count))
        for kind in unseen.KINDS
    }
    kinds["the six ego networks, each node in its largest circle"] = mean_amis(map(ego, inputs.EGO_NETWORKS))
    for work, amis in kinds.items():
        yield beside_both(work, amis)._replace(target="", met=None)
    yield beside_both("the mean of those five kinds", np.mean(list(kinds.values()), axis=0))


def planted(seeds, quick):
    nodes = 5000 if quick else 100_000
    for mixing in (0.3, 0.4, 0.5, 0.6):
        graph = mg.generate("lfr", nodes=nodes, degree=20, max_size=100, mixing=mixing, seed=seeds[0])
        edges, truth = graph.edges, graph.truth
        result, k = mg.communities(edges), pc.count_distinct(truth["community"]).as_py()
        found, ours = result.summary["communities"], scores.ami(truth, result.arrow("nodes"))
        yield Line(
            f"Planted, {nodes:,} nodes in {k:,} communities, mixing {mixing}",
            f"AMI {ours:.3f}, {found:,} communities",
            f"Leiden {scores.ami(truth, peer_nodes('Leiden', edges, seeds[0])):.3f}",
            f"K {found / k - 1:+.1%}",
            "AMI 0.99, and K within 2%",
            ours >= 0.99 and abs(found / k - 1) <= 0.02,
        )


def two_levels(seeds, quick):
    large = {"groups": (5, 6) if quick else (20, 25), "size": 200, "degrees": (2, 6, 12)}
    for options, least in (({}, 1), (large, 0.98)):
        graph = mg.generate("hierarchical", seed=seeds[0], **options)
        result, truth = mg.communities(graph.edges), graph.truth
        counts = [scale["communities"] for scale in result.summary["scales"]]
        found = [f"scale_{number}" for number in range(1, len(counts) + 1)]
        levels = ["scale_1", "scale_2"]
        best = [
            max(scores.ami(truth, result.arrow("nodes"), level, ours) for ours in found) for level in levels
        ]
        sizes = " and ".join(str(pc.count_distinct(truth[level])) for level in levels)
        yield Line(
            f"Two levels, of {sizes} groups, {len(truth):,} nodes",
            f"scales of {', '.join(map(str, counts))}",
            measured="AMI {:.3f} and {:.3f}".format(*best),
            target=f"{least} at both",
            met=min(best) >= least,
        )


def chance(seeds, quick):
    for nodes, degree in [(30, 4), (500, 25), (5000, 4), (50_000, 10)][: 2 if quick else None]:
        graphs = (nx.fast_gnp_random_graph(nodes, degree / nodes, seed) for seed in seeds)
        alarms = sum(mg.communities(graph).summary["significant"] for graph in graphs)
        work = f"Random graphs, {nodes:,} nodes of mean degree {degree}"
        yield Line(
            work, measured=f"{alarms} of {len(seeds)} called significant", target="none", met=not alarms
        )


def modularity(seeds, quick):
    for name in [*PUBLISHED, *LARGE][: 3 if quick else None]:
        edges = simple(name)
        numbered = peers.EdgeList(edges)
        ours = scores.modularity(numbered, mg.communities(edges, method="multilevel").arrow("nodes"))
        leiden = scores.modularity(numbered, peer_nodes("Leiden", edges, seeds[0]))
        least = PUBLISHED.get(name, leiden - 0.003)
        target = f"{least}, as published" if name in PUBLISHED else "at most 0.003 below Leiden"
        cells = f"{ours:.4f}", f"Leiden {leiden:.4f}", f"{ours - leiden:+.4f}", target
        met = (round(ours, 3) if name in PUBLISHED else ours) >= least
        yield Line(f"Modularity of `multilevel`, {name}", *cells, met)
    for name in ["netscience"] if quick else LARGE[:2]:
        result = mg.communities(inputs.public(name).edges)
        sizes = result.arrow("nodes").group_by("community").aggregate([([], "count_all")])["count_all"]
        ours, largest = result.summary["modularity"], pc.max(sizes).as_py() / pc.sum(sizes).as_py()
        cells = f"{ours:.4f}", "", f"{largest:.1%} of nodes in the largest", "above 0.6, and at most 25%"
        yield Line(f"Modularity of the default job, {name}", *cells, ours > 0.6 and largest <= 0.25)


def previous(seeds, quick):
    name = "netscience" if quick else "cond-mat-2005"
    edges = pq.read_table(inputs.public(name).edges)
    draws = np.random.default_rng(seeds[0]).random(len(edges))
    for share, work, before, after in [
        (0, "no change", edges, edges),
        (0.01, "1% of edges changed", edges.filter(draws >= 0.005), edges.filter(draws < 0.995)),
        (0.01, "1% of edges new", edges.filter(draws >= 0.01), edges),
        (0.3, "30% of edges new", edges.filter(draws >= 0.3), edges),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            earlier = mg.communities(before, out=Path(folder, "earlier"))
            later = mg.communities(after, previous=earlier)
            columns = ["node", "community"]
            both = later.arrow("nodes", columns).join(
                earlier.arrow("nodes", columns), "node", None, "inner", "_now"
            )
        kept = pc.mean(pc.equal(both["community"], both["community_now"])).as_py()
        ours, fresh = later.summary, mg.communities(after).summary
        nearest = min(
            fresh["scales"], key=lambda scale: abs(np.log(scale["communities"] / ours["communities"]))
        )
        gain, least = ours["modularity"] - nearest["modularity"], {0: 1, 0.01: 0.95}.get(share, 0)
        yield Line(
            f"`--previous`, {name}, {work}",
            f"modularity {ours['modularity']:.4f}, {ours['communities']:,} communities",
            f"a fresh run: {nearest['modularity']:.4f}, {nearest['communities']:,} communities",
            f"{kept:.1%} of nodes keep their id; modularity {gain:+.4f}",
            (f"{least:.0%} keep it, and " if least else "") + "at most 0.005 lower",
            kept >= least and gain >= -0.005,
        )


ROWS = {
    row.__name__.replace("_", "-"): row
    for row in (labelled, real, others, planted, two_levels, chance, modularity, previous, ablation)
}


def main():
    arguments = table.parse_arguments(argparse.ArgumentParser(description=__doc__), ROWS)
    seeds = range(arguments.seed, arguments.seed + (2 if arguments.quick else 5))
    saved = table.SavedRows("quality", arguments)
    for name in arguments.rows:
        saved.measure(name, ROWS[name](seeds, arguments.quick))
    saved.write(table.HEADINGS, ROWS)


if __name__ == "__main__":
    main()
