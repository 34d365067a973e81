"""The `spectrum` job: eigenpairs at both ends, the spectral density, and the gaps that they show."""

import math
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Counts, Flags, Ids
from mesograph.distributed_algos.arrow import as_table
from mesograph.distributed_algos.graph.blocks import spans, subgraph
from mesograph.distributed_algos.spectral.density import COHESIVE, Density, estimate_density
from mesograph.distributed_algos.spectral.eigenpairs import DENSE_SHARE, MOST_PAIRS, Eigenpairs, eigenpairs
from mesograph.distributed_algos.spectral.gaps import Gap, distinct_scales, find_gaps, significant_plateaus
from mesograph.distributed_algos.spectral.kmeans import kmeans_labels
from mesograph.distributed_algos.spectral.matrices import graph_operator
from mesograph.distributed_algos.spectral.null_spectrum import NullSpectrum
from mesograph.engine.runner import Held, Runner, hold
from mesograph.errors import InputError
from mesograph.io.graph import Graph, take_names
from mesograph.jobs.tables.outcome import Outcome
from mesograph.options import SpectrumOptions

LISTED_GAPS = 10
DENSITY_LEVELS = 401
MOST_ANTICOMMUNITIES = 32  # that are looked for unasked


def run(graph: Graph, options: SpectrumOptions, runner: Runner) -> Outcome:
    keep = np.full(len(graph.component), options.all_components) | (graph.component == 0)
    nodes, components = int(keep.sum()), int(graph.component[keep].max()) + 1
    if options.top + options.bottom > MOST_PAIRS and nodes > DENSE_SHARE * MOST_PAIRS:
        raise InputError(
            f"--top and --bottom can add up to {MOST_PAIRS:,} on a graph of this size. Ask for fewer: "
            "density.parquet counts the eigenvalues above any level."
        )
    with runner.stage("spectral density"):
        solved = subgraph(graph.structure, keep, runner)
        operator = graph_operator(solved, options.matrix, runner, options.tol)
        density = estimate_density(operator, runner, seed=options.seed)
    solve = partial(
        eigenpairs,
        operator,
        runner,
        tol=options.tol,
        seed=options.seed,
        density=density,
        max_iterations=options.max_iterations,
    )
    with runner.stage("eigenpairs"):
        pairs = solve(options.top, options.bottom)
    with runner.stage("gaps"):
        chance = NullSpectrum(solved, options.matrix, runner, options.seed)
        gaps = find_gaps(pairs, chance, components, runner)
        plateaus = significant_plateaus(density, chance, components)
        plateaus = [plateau for plateau in plateaus if plateau.communities > pairs.top]
        hinted = [each.communities for each in significant_plateaus(density, chance, components, -1)]
        # The density's count is an estimate, so the solve looks a little further.
        bottom = max(
            (each + 2 + math.isqrt(4 * each) for each in hinted if each <= MOST_ANTICOMMUNITIES), default=0
        )
        lowest = solve(0, bottom) if bottom > options.bottom else pairs
        negative_gaps = find_gaps(lowest, chance, components, runner, -1)
        anti = _coarsest_wide(negative_gaps)

        by_node = partial(_node_tables, graph, keep, solved.bounds, runner)
        tables = {
            "spectrum": [runner.share(spectrum_table(pairs))],
            "embedding": by_node(pairs.vectors, [f"v{column + 1}" for column in range(len(pairs.values))]),
            "density": [runner.share(density_table(density))],
        }
        sizes: list[int] = []
        if anti is not None:
            groups = kmeans_labels(lowest, anti.communities, runner, options.seed, -1)
            sizes = np.bincount(groups).tolist()
            pieces = [runner.share(groups[span, None]) for span in spans(solved.bounds)]
            tables["anticommunities"] = by_node(pieces, ["group"])

    scales = distinct_scales([*gaps, *plateaus])
    cohesive = round(float(density.count_above(COHESIVE))) if options.matrix == "correlation" else None
    notes = _findings(pairs, scales, sizes)
    if not keep.all():
        notes.append(
            f"This is the largest component, with {nodes:,} of the {len(keep):,} nodes. "
            "--all-components solves the whole graph."
        )
    if len(pairs.values) < options.top + options.bottom:
        notes.append(f"The matrix has only {nodes:,} eigenpairs.")
    estimated = (
        f"The spectral density is estimated, from {len(density.levels)} probes of "
        f"{density.levels.shape[1]} Lanczos steps."
    )
    summary = {
        "matrix": options.matrix,
        "solved_nodes": nodes,
        "solver": "lanczos" if pairs.iterations else "dense",
        "iterations": pairs.iterations,
        "largest_magnitude": pairs.norm,
        "largest_residual": float(pairs.relative_residuals.max()),
        "significant": bool(scales),
        "spectral_scales": scales,
        "gaps": _listed(gaps),
        "plateaus": _listed(plateaus),
        "negative_gaps": _listed(negative_gaps),
        "anticommunities": sizes,
        "cohesive_groups": cohesive,
        "notes": notes,
        "approximations": [] if density.exact else [estimated],
    }
    return Outcome(tables, summary)


def spectrum_table(pairs: Eigenpairs) -> pa.Table:
    """The smallest eigenvalues have their true ranks, which end at the number of nodes."""
    rank = np.arange(1, len(pairs.values) + 1)
    rank[pairs.top :] += pairs.nodes - len(rank)
    return as_table({"rank": rank, "eigenvalue": pairs.values, "residual": pairs.relative_residuals})


def density_table(density: Density) -> pa.Table:
    """Evenly spaced levels, ascending, from just below the spectrum to just above it."""
    levels = density.pooled()[0]
    margin = (np.ptp(levels) or 1) / DENSITY_LEVELS
    grid = np.linspace(levels[-1] - margin, levels[0] + margin, DENSITY_LEVELS)
    return as_table({"eigenvalue": grid, "count_above": density.count_above(grid)})


def _coarsest_wide(gaps: list[Gap]) -> Gap | None:
    """A bipartite graph's communities show among its negative eigenvalues too, after its two sides."""
    significant = [gap for gap in gaps if gap.significant]
    wide = [gap for gap in significant if gap.width >= significant[0].width / 2]
    return min(wide, key=lambda gap: gap.communities, default=None)


def _listed(gaps: list[Gap]) -> list[dict[str, Any]]:
    return [gap._asdict() for place, gap in enumerate(gaps) if place < LISTED_GAPS or gap.significant]


def _findings(pairs: Eigenpairs, scales: list[int], anticommunities: list[int]) -> list[str]:
    notes = [
        f"The {len(pairs.values):,} eigenvalues run from {pairs.values[0]:.4g} to {pairs.values[-1]:.4g}."
    ]
    if scales:
        counts = ", ".join(f"{count:,}" for count in scales[:5])
        notes.append(f"Gaps wider than chance mark scales of {counts} communities, widest gap first.")
    else:
        notes.append("No scale is significant: no gap is wider than a random graph's.")
    if anticommunities:
        notes.append(
            f"A gap among the negative eigenvalues marks {len(anticommunities)} anti-communities, whose "
            "edges run mostly between them. They are in anticommunities.parquet."
        )
    return notes


def _node_tables(
    graph: Graph,
    keep: Flags,
    bounds: Counts,
    runner: Runner,
    pieces: list[Held[NDArray[Any]]],
    columns: list[str],
) -> list[Held[pa.Table]]:
    """The kept nodes' ids beside the pieces' columns. The pieces are cut at `bounds`, not as the ids are."""
    numbers = np.flatnonzero(keep).astype(np.int32)
    beside_ids = partial(_beside_ids, graph.names, graph.structure.bounds, runner.share(numbers), columns)
    return runner.map(beside_ids, spans(bounds), pieces)


def _beside_ids(
    names: list[Held[pa.Table]],
    bounds: Counts,
    numbers: Held[Ids],
    columns: list[str],
    span: slice,
    piece: Held[NDArray[Any]],
) -> Held[pa.Table]:
    ids = take_names(names, bounds, numbers.get()[span])
    values = [*ids.columns, *piece.get().T]
    return hold(as_table(dict(zip([*ids.column_names, *columns], values, strict=True))))
