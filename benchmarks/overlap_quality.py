"""Measures `overlap` on planted and real covers, beside NetworKit's LFM, for docs/overlap.md."""

import argparse
from statistics import mean

import inputs
import networkit
import numpy as np
import peers
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import table
from quality import PUBLISHED, simple

import mesograph as mg
from mesograph.distributed_algos.partitions.agreement import Cover, overlapping_nmi
from mesograph.io.memberships import read_memberships

# The share of nodes that overlap, their memberships, and the overlapping NMI to reach.
PLANTED = [(0.0, 2, 0.98), (0.1, 2, 0.96), (0.3, 2, 0.93), (0.5, 2, 0.87), (0.1, 4, 0.80)]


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
    tables = {each.__name__: each for each in (planted, circles, modularity, coauthors)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="how many to average over")
    arguments = table.parse_arguments(parser, tables)
    table.PAGE = table.PAGE.with_name("overlap.md")
    seeds = range(arguments.seed, arguments.seed + (1 if arguments.quick else arguments.seeds))
    for name in arguments.rows:
        headings, *rows = tables[name](seeds)
        print(text := table.markdown(headings, rows), end="\n\n")
        if not arguments.quick:
            table.publish(name, text)


if __name__ == "__main__":
    main()
