"""Measures `overlap` on planted and real covers, beside its peers, and what each of its steps is worth."""

import argparse
import random
from contextlib import ExitStack
from itertools import combinations
from statistics import mean
from unittest.mock import patch

import igraph
import inputs
import networkit
import numpy as np
import pandas as pd
import peers
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import scipy.sparse as sp
import table
from quality import PUBLISHED, simple

import mesograph as mg
from mesograph.distributed_algos.overlap import em, levels, membership, start
from mesograph.distributed_algos.partitions.agreement import Cover, overlapping_nmi
from mesograph.io.memberships import read_memberships

# The share of nodes that overlap, their memberships, and the overlapping NMI to reach.
PLANTED = [(0.0, 2, 0.98), (0.1, 2, 0.96), (0.3, 2, 0.93), (0.5, 2, 0.87), (0.1, 4, 0.80)]
DEVELOPED_ON, CHECKED_ON = (
    ["ppi-krogan-cover", "ego-0", "blogcatalog"],
    ["ppi-collins-cover", "amazon-seal", "ego-107"],
)
# What each step's removal replaces.
REMOVALS = {
    "Nothing": [],
    "EM on the line graph": [(em, "one_sweep", lambda line, *rest: em.split_between_ends(line.links, *rest))],
    "Parts: always the modules": [(start, "_are_tied", lambda *_: True)],
    "Modules: always the parts": [(start, "_are_tied", lambda *_: False)],
    "The map equation: always the regions": [(start, "_code_saved", lambda *_: 0.0)],
    "The regions where the code is no shorter": [(start, "_code_saved", lambda *_: 1.0)],
    "The membership sweeps": [(membership, "MOST_SWEEPS", 0)],
    "A hub's own primary community": [(levels, "CLEAR_SHARE", 0)],
}


def lfm(edges, seed):
    graph = peers.EdgeList(edges)
    network = networkit.Graph(len(graph.ids))
    network.addEdges((graph.source.astype(np.uint64), graph.target.astype(np.uint64)))
    networkit.setSeed(seed, False)
    cover = networkit.community.LFM(network, networkit.scd.LFMLocal(network)).run().getCover()
    return pa.table({"node": graph.ids, "community": [list(cover.subsetsOf(n)) for n in network.iterNodes()]})


def score(found, truth, edges):
    """Over all the graph's nodes: one that is in no circle counts as outside every one."""
    ids = peers.EdgeList(edges).ids
    covers = [numbered(read_memberships(each, None, "A"), ids) for each in (found, truth)]
    return overlapping_nmi(*covers, len(ids))


def numbered(memberships, ids):
    node = pc.index_in(memberships["node"].cast(ids.type), ids)
    community = memberships["community"].filter(node.is_valid())
    return Cover(node.drop_null().to_numpy(), np.unique(community, return_inverse=True)[1])


def three_ways(edges, truth, seed):
    found = mg.overlap(edges, seed=seed), mg.overlap(edges, seed=seed, model="paper"), lfm(edges, seed)
    return [score(each, truth, edges) for each in found]


def cells(figures):
    return [f"{figure:.3f}" for figure in figures]


def planted(seeds):
    yield ["Nodes that overlap", "Default", "`--model paper`", "LFM", "Default, random directions", "Target"]
    for share, memberships, target in PLANTED:
        scores = []
        for seed in seeds:
            options = {"nodes": 5000, "degree": 20, "max_size": 100, "memberships": memberships, "seed": seed}
            graph = mg.generate("lfr", overlap=share, **options)
            ends = np.random.default_rng(seed).permuted(np.column_stack(graph.edges.columns), axis=1)
            arcs = pa.table({"source": ends[:, 0], "target": ends[:, 1]})
            directed = score(mg.overlap(arcs, directed=True, seed=seed), graph.truth, arcs)
            scores.append([*three_ways(graph.edges, graph.truth, seed), directed])
        name = f"{share:.0%}, in {memberships} communities" if share else "none"
        yield [name, *cells(np.mean(scores, axis=0)), f"{target:.2f}"]


def circles(seeds):
    yield ["Graph", "Default", "`--model paper`", "LFM"]
    everywhere = []
    for name in inputs.EGO_NETWORKS:
        edges, truth = simple(name), pq.read_table(inputs.public(name).truth)
        everywhere.append(np.mean([three_ways(edges, truth, seed) for seed in seeds], axis=0))
        yield [name, *cells(everywhere[-1])]
    yield ["mean", *cells(np.mean(everywhere, axis=0))]


def f1(found, truth):
    """The mean of each group's best match, both ways. Found groups are cut down to the labelled nodes."""
    ids = pd.Index(truth["node"].unique())
    first, second = (
        sp.csr_array(
            (np.ones(len(each)), (ids.get_indexer(each["node"]), pd.factorize(each["community"])[0])),
            (len(ids), each["community"].nunique()),
        )
        for each in (truth, found[found["node"].isin(ids)])
    )
    matches = 2 * (first.T @ second).toarray() / (first.sum(axis=0)[:, None] + second.sum(axis=0))
    return (matches.max(axis=0).mean() + matches.max(axis=1).mean()) / 2


def labelled(name):
    return [pd.read_parquet(inputs.DATA / "labelled" / f"{name}{end}.parquet") for end in ("", ".truth")]


def our_f1(edges, truth, seed):
    return f1(mg.overlap(edges, seed=seed).arrow("memberships").to_pandas(), truth)


def peers_f1(edges, truth, seed):
    ends, ids = pd.factorize(pd.concat([edges["source"], edges["target"]]), sort=True)
    graph, weights = igraph.Graph(len(ids), ends.reshape(2, -1).T), edges.get("weight")
    weights = None if weights is None else weights.tolist()
    random.seed(seed)
    found = (
        graph.community_leiden("modularity", weights, n_iterations=2),
        graph.community_infomap(weights, trials=1),
    )
    return [f1(pd.DataFrame({"node": ids, "community": each.membership}), truth) for each in found]


def covers(seeds):
    yield ["Graph", "Mesograph", "Leiden", "Infomap"]
    for names, title in ((DEVELOPED_ON, "developed on"), (CHECKED_ON, "checked on")):
        figures = []
        for name in names:
            graph = labelled(name)
            figures.append(
                np.mean([[our_f1(*graph, seed), *peers_f1(*graph, seed)] for seed in seeds], axis=0)
            )
            yield [name, *cells(figures[-1])]
        yield [f"**mean, {title}**", *cells(np.mean(figures, axis=0))]


def complexes(seed, nodes=1500, count=300):
    """Groups of about six nodes drawn at random, so that many overlap, among half a chance edge a node."""
    draw = np.random.default_rng(seed)
    groups = [np.sort(draw.choice(nodes, 2 + size, replace=False)) for size in draw.geometric(0.25, count)]
    pairs = [pair for group in groups for pair in combinations(group, 2) if draw.random() < 0.85]
    edges = np.unique([*pairs, *np.sort(draw.integers(nodes, size=(nodes // 2, 2)))], axis=0)
    truth = pd.DataFrame({"node": groups}).explode("node").rename_axis("community").reset_index()
    return pd.DataFrame(edges, columns=["source", "target"]), truth.astype(int)


def under_hubs(seed, nodes=600, hubs=10):
    """Sparse groups of 30, and hubs that link to every node."""
    draw = np.random.default_rng(seed)
    source = draw.integers(nodes, size=3 * nodes)
    inner = np.column_stack([source, source // 30 * 30 + draw.integers(30, size=len(source))])
    spokes = np.array(list(np.ndindex(nodes, hubs))) + np.array([0, nodes])
    return pd.DataFrame(np.unique(np.sort([*inner, *spokes]), axis=0), columns=["source", "target"])


def co_authors(seed):
    """500 small venues of com-dblp, with their authors' neighbours."""
    edges, truth = map(pd.read_parquet, inputs.public("com-dblp")[1:])
    sizes = truth["community"].value_counts()
    truth = truth[
        truth["community"].isin(sizes[sizes <= sizes.quantile(0.9)].sample(500, random_state=seed).index)
    ]
    near = np.unique(edges[edges.isin(truth["node"].tolist()).any(axis=1)])
    return edges[edges.isin(near).all(axis=1)], truth


def ablation(seeds):
    graphs = {
        "Small groups": [(*complexes(seed), seed) for seed in seeds],
        "ppi-krogan": [(*labelled("ppi-krogan-cover"), seed) for seed in seeds],
        "Part of com-dblp": [(*co_authors(seeds[0]), seeds[0])],
        "blogcatalog": [(*labelled("blogcatalog"), seeds[0])],
    }
    yield ["Without", *graphs, "Modularity under hubs"]
    for name, replacements in REMOVALS.items():
        with ExitStack() as stack:
            for replacement in replacements:
                stack.enter_context(patch.object(*replacement))
            figures = [mean(our_f1(*run) for run in runs) for runs in graphs.values()]
            yield [name, *cells([*figures, mg.overlap(under_hubs(seeds[0])).summary["modularity"]])]


def modularity(seeds):
    yield ["Graph", "Paper", "Default", "Its communities", "Shortfall", "`--k-rule mdl`", "Shortfall"]
    for name, published in PUBLISHED.items():
        edges = simple(name)
        default, by_mdl = (
            [mg.overlap(edges, seed=seed, k_rule=rule).summary for seed in seeds] for rule in ("auto", "mdl")
        )
        figures = [mean(summary["modularity"] for summary in runs) for runs in (default, by_mdl)]
        short = [
            f"{published - figure:.3f}" if round(figure, 3) < published else "none" for figure in figures
        ]
        count = f"{mean(summary['communities'] for summary in default):.0f}"
        yield [name, *cells([published, figures[0]]), count, short[0], *cells(figures[1:]), short[1]]


def coauthors(seeds):
    result = mg.overlap(inputs.public("cond-mat-2005").edges, seed=seeds[0])
    summary, rows = result.summary, result.arrow("memberships").to_pandas()
    sizes = rows["community"].value_counts().to_numpy()
    nodes, sizeable = summary["input"]["nodes"], summary["sizeable_communities"]
    pairs = (
        rows.merge(rows, on="node").query("community_x < community_y").groupby(["community_x", "community_y"])
    )
    in_largest = rows.query(f"community < {len(sizes) // 20}")["node"].nunique() / nodes
    yield ["", "The paper's arXiv graph", "cond-mat-2005"]
    yield ["Nodes, edges", "56,276, 315,810", f"{nodes:,}, {summary['input']['edges']:,}"]
    yield ["Communities", "793", f"{len(sizes):,}, of which {len(sizes) - sizeable:,} are in tiny components"]
    yield [
        "Largest, mean and smallest size",
        "184, 69, 3",
        f"{sizes.max()}, {sizes.mean():.0f}, {sizes.min()}",
    ]
    yield ["Pairs of communities that share a node", "1,433", f"{pairs.ngroups:,}"]
    yield ["Nodes in the largest 5% of communities", "25.4%", f"{in_largest:.1%}"]
    yield ["Nodes in several communities", "not given", f"{summary['overlapping_nodes']:,}"]


def main():
    tables = {each.__name__: each for each in (covers, ablation, planted, circles, modularity, coauthors)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="how many to average over")
    arguments = table.parse_arguments(parser, tables)
    seeds = range(arguments.seed, arguments.seed + (1 if arguments.quick else arguments.seeds))
    for name in arguments.rows:
        headings, *rows = tables[name](seeds)
        print(text := table.markdown(headings, rows), end="\n\n")
        if not arguments.quick:
            table.publish(name, text)


if __name__ == "__main__":
    main()
