"""Labelled graphs that Mesograph did not make. A seed picks their size, density and mixing."""

import csv

import inputs
import networkit as nk
import numpy as np
import pyarrow as pa
from sklearn.datasets import make_blobs
from sklearn.neighbors import kneighbors_graph

SEVEN = ["karate", "dolphins", "football", "polbooks", "polblogs", "email-Eu-core", "cora"]


def lfr(nodes, degree, chance):
    """NetworKit's generator."""
    smallest = int(chance.choice([10, 20, 50]))
    largest = min(nodes // 3, smallest * int(chance.choice([10, 40])))
    nk.setNumberOfThreads(1)
    nk.setSeed(int(chance.integers(1 << 30)), False)
    generator = nk.generators.LFRGenerator(nodes)
    generator.generatePowerlawDegreeSequence(degree, min(largest // 2, 6 * degree), -2)
    generator.generatePowerlawCommunitySizeSequence(smallest, largest, -1)
    generator.setMu(chance.uniform(0.1, 0.55))
    return np.array(list(generator.generate().iterEdges())), np.array(generator.getPartition().getVector())


def blocks(nodes, degree, chance):
    """A degree-corrected block model with a few groups of uneven size."""
    count, edges = int(chance.choice([2, 3, 5, 10, 30])), nodes * degree // 2
    labels = np.sort(chance.choice(count, nodes, p=chance.dirichlet(np.full(count, 2))))
    ends = np.cumsum(chance.pareto(2.2, nodes) + 1)
    bounds = np.concatenate([[0], ends])[np.searchsorted(labels, np.arange(count + 1))]
    sources = np.searchsorted(ends, chance.uniform(0, ends[-1], edges))
    inside = chance.uniform(bounds[labels[sources]], bounds[labels[sources] + 1])
    leaves = chance.random(edges) < chance.uniform(0.1, 0.45)
    targets = np.searchsorted(ends, np.where(leaves, chance.uniform(0, ends[-1], edges), inside))
    return np.column_stack([sources, targets]), labels


def neighbours(nodes, degree, chance):
    """Each point of some Gaussian clouds, joined to its nearest neighbours."""
    dimensions, clouds = int(chance.choice([5, 20])), int(chance.choice([3, 8, 20]))
    points, labels = make_blobs(
        nodes,
        dimensions,
        centers=clouds,
        cluster_std=chance.uniform(2, 7),
        random_state=chance.integers(1 << 30),
    )
    return np.column_stack(kneighbors_graph(points, degree // 2 + 2).nonzero()), labels


def plane(nodes, degree, chance):
    """A few large clouds on a grid in the plane, which are smooth inside."""
    grid = np.array(list(np.ndindex(int(chance.integers(2, 5)), int(chance.integers(1, 3)))))
    centres = chance.uniform(5, 9) * grid
    points, labels = make_blobs(nodes, centers=centres, random_state=chance.integers(1 << 30))
    return np.column_stack(kneighbors_graph(points, degree // 2 + 7).nonzero()), labels


KINDS = {
    "LFR graphs": lfr,
    "block models": blocks,
    "nearest-neighbour graphs": neighbours,
    "clouds in the plane": plane,
}


def labelled(truth="partition"):
    """The public graphs with that kind of truth, each with whether it is directed."""
    folder = inputs.DATA / "labelled"
    if not folder.exists():
        raise inputs.MissingDataError("labelled/ is not in MESOGRAPH_DATA")
    rows = csv.DictReader((folder / "INDEX.tsv").read_text().splitlines(), delimiter="\t")
    return [
        (
            inputs.Input(name := row["name"], folder / f"{name}.parquet", folder / f"{name}.truth.parquet"),
            row["directed"] == "True",
        )
        for row in rows
        if row["truth"] == truth
    ]


def draw(kind, seed):
    """The edges, each once, and the truth."""
    chance = np.random.default_rng(seed)
    nodes, degree = np.exp(chance.uniform(np.log([500, 4]), np.log([10_000, 25]))).astype(int).tolist()
    pairs, labels = KINDS[kind](nodes, degree, chance)
    pairs = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0).astype(np.int64)
    ids = np.unique(pairs)
    return pa.table(list(pairs.T), ["source", "target"]), pa.table({"node": ids, "community": labels[ids]})
