"""The experiments of Shen, Cheng and Fang's correlation-matrix paper: Figs. 2 and 4 to 7.

    python benchmarks/paper.py [--graphs 100] [--out docs/figures]

It draws the figures and prints their numbers as Markdown tables. As in the paper, the number of communities
is read from the widest gap, significant or not, and k-means has no polish.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
from inputs import CHECKOUT, MissingDataError, public
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

import mesograph as mg
from mesograph.distributed_algos.partitions.agreement import partition_scores
from mesograph.distributed_algos.spectral.eigenpairs import eigenpairs
from mesograph.distributed_algos.spectral.kmeans import kmeans_labels
from mesograph.distributed_algos.spectral.matrices import graph_operator
from mesograph.engine.runner import Runner

COLOURS = {"correlation": "#0072b2", "covariance": "#d55e00"}
EXPONENTS = [(2, 1), (2, 2), (3, 1), (3, 2)]  # of the degrees and of the community sizes
MIXINGS = [0.1, 0.3, 0.4, 0.5, 0.6, 0.7]
LFR_PAIRS = 56  # 1,000 nodes make at most 50 communities of 20
REAL = ["karate", "dolphins", "football", "polbooks", "jazz", "netscience", "email-urv"]


def whole_spectrum(edges, **options):
    return mg.spectrum(edges, top=2000, **options)


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(str, row)), "|")
    print()


def listed(counts):
    return ", ".join(map(str, counts)) or "none"


def save(figure, path):
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=90)


def schematic_spectra(out):
    """Figs. 2 and 4."""
    circle = mg.generate("clique-circle").edges
    cases = [
        ("karate", public("karate").edges, "covariance"),
        ("H13-4", mg.generate("hierarchical").edges, "covariance"),
        ("clique circle", circle, "covariance"),
        ("clique circle", circle, "correlation"),
    ]
    figure, rows = Figure((10, 5.5), layout="constrained"), []
    for axes, (name, edges, matrix) in zip(figure.subplots(2, 2).flat, cases, strict=True):
        result = whole_spectrum(edges, matrix=matrix)
        values, gaps = result.eigenvalues, result.summary["gaps"]
        axes.plot(values, np.arange(1, len(values) + 1), ".", color=COLOURS[matrix])
        axes.set(title=f"{name}, {matrix}", xlabel="eigenvalue", ylabel="rank", yscale="log")
        for gap in gaps:
            if gap["communities"] in result.summary["spectral_scales"]:
                axes.axvspan(gap["level"] - gap["width"], gap["level"], color="0.92")
                middle = gap["level"] - gap["width"] / 2
                axes.text(middle, len(values), f"K = {gap['communities']}", ha="center", va="top")
        widest = listed(f"{gap['communities']} ({gap['width']:.2f})" for gap in gaps[:3])
        rows.append([name, matrix, widest, listed(result.summary["spectral_scales"])])
    save(figure, out / "paper-spectra.png")
    print_table(["Graph", "Matrix", "Widest gaps: K (width)", "Significant scales"], rows)


def lfr_scores(exponents, mixing, seed):
    """For each matrix: whether the widest gap gives the true K, and the NMI of k-means given that K."""
    laws = dict(zip(["degree_exponent", "size_exponent"], exponents, strict=True))
    planted = mg.generate("lfr", mixing=mixing, seed=seed, threads=1, **laws)
    graph, runner, k = mg.read_graph(planted.edges, threads=1), Runner(), planted.summary["communities"]
    nodes = np.concatenate([names.get()["node"].to_numpy() for names in graph.names])
    truth = planted.truth.sort_by("node")["community"].to_numpy()[nodes]
    scores = []
    for matrix in COLOURS:
        pairs = eigenpairs(graph_operator(graph.structure, matrix, runner), runner, LFR_PAIRS)
        found = np.diff(pairs.values).argmin() + 2
        scores.append([found == k, partition_scores(truth, kmeans_labels(pairs, k, runner)).nmi])
    return scores


def lfr(graphs, out):
    """Figs. 5 and 6."""
    runs = list(product(EXPONENTS, MIXINGS, range(graphs)))
    scores = np.array([lfr_scores(*run[:2], seed) for seed, run in enumerate(runs)])
    scores = scores.reshape(len(EXPONENTS), len(MIXINGS), graphs, len(COLOURS), 2).mean(axis=2)
    figure = Figure((11, 5), layout="constrained")
    grid = figure.subplots(2, len(EXPONENTS), sharex=True, sharey="row")
    for column, exponents, score in zip(grid.T, EXPONENTS, scores, strict=True):
        for (place, matrix), row in product(enumerate(COLOURS), range(2)):
            column[row].plot(MIXINGS, score[:, place, row], "o-", color=COLOURS[matrix], label=matrix)
        column[0].set_title(f"(γ, β) = {exponents}")
        column[1].set_xlabel("mixing")
    grid[0, 0].set_ylabel("share with the right K")
    grid[1, 0].set_ylabel("NMI, given K")
    grid[1, 0].legend(frameon=False)
    save(figure, out / "paper-lfr.png")
    rows = [
        [mixing, *(f"{share:.0%}" for share in score[:, 0]), *(f"{nmi:.3f}" for nmi in score[:, 1])]
        for mixing, score in zip(MIXINGS, scores.mean(axis=0), strict=True)
    ]
    print_table(["Mixing", *(f"{what}, {matrix}" for what in ("Right K", "NMI") for matrix in COLOURS)], rows)


def real_networks(out):
    """Fig. 7, on each graph's largest component, unweighted."""
    figure, rows = Figure((11, 5), layout="constrained"), []
    for place, name in enumerate(REAL, 1):
        axes = figure.add_subplot(2, 4, place)
        result = whole_spectrum(public(name).edges, unweighted=True)
        values, summary = result.eigenvalues, result.summary
        counts, widths = np.arange(2, len(values) + 1), -np.diff(values)
        widest, negative = summary["gaps"][0], summary["negative_gaps"][0]
        axes.plot(counts, widths, color=COLOURS["correlation"], linewidth=1)
        axes.plot(widest["communities"], widest["width"], "o", color=COLOURS["covariance"])
        axes.axvline((values > 1e-9).sum() + 1, color="0.5", linestyle="--", linewidth=1)
        axes.set(title=name, xscale="log")
        axes.xaxis.set_minor_formatter(NullFormatter())
        gaps = (f"{gap['communities']} ({gap['width']:.3f})" for gap in (widest, negative))
        rows.append(
            [name, *gaps, listed(summary["spectral_scales"]), len(summary["anticommunities"]) or "none"]
        )
    figure.supxlabel("communities")
    figure.supylabel("eigengap")
    save(figure, out / "paper-networks.png")
    header = [
        "Graph",
        "Widest gap: K (width)",
        "Widest negative gap",
        "Significant scales",
        "Anti-communities",
    ]
    print_table(header, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=int, default=100, help="LFR graphs for each point")
    parser.add_argument("--out", type=Path, default=CHECKOUT / "docs" / "figures")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for experiment in (schematic_spectra, real_networks):
        try:
            experiment(arguments.out)
        except MissingDataError as error:
            print(f"Skipped {experiment.__name__}: {error}.\n")
    lfr(arguments.graphs, arguments.out)
