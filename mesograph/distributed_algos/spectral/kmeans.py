"""Communities from the embedding: k-means on the rows of `U sqrt(Λ)`, scaled to length 1.

Centres are fitted on a sample. If the whole graph then moves them, dask-ml carries on from there.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
lazy import dask.array as da
lazy from dask_ml.cluster import KMeans

from mesograph.distributed_algos.arrays import Counts, Floats, Ids, Singles
from mesograph.distributed_algos.compiled import kernel
from mesograph.distributed_algos.graph.components import largest_first
from mesograph.distributed_algos.spectral.eigenpairs import Eigenpairs
from mesograph.distributed_algos.spectral.panels import Reals
from mesograph.engine.collections import chunk_tasks
from mesograph.engine.runner import Held, Runner, hold

LEAST_SAMPLE, SAMPLE_PER_CENTRE = 10_000, 100
START_WORK = 30_000_000  # points × centres × dimensions, in all starts
LEAST_STARTS, MOST_STARTS = 2, 12
SETTLED = 1e-4  # a step that lowers the inertia by less than this, for each point, is the last
STEPS = 50
DASK_ML_GAIN = 0.005  # the least such gain that is worth importing dask-ml for


class _Fit(NamedTuple):
    """The points that are nearest to each centre."""

    sums: Floats
    sizes: Counts
    inertia: float

    def means(self, centres: Singles) -> Singles:
        """A centre without points stays where it is."""
        sizes = self.sizes[:, None]
        return np.where(sizes > 0, self.sums / np.maximum(sizes, 1), centres).astype(np.float32)

    def gain(self, centres: Singles) -> float:
        """What moving the centres to the means takes off the inertia, for each point."""
        return float(self.sizes @ np.square(self.means(centres) - centres).sum(axis=1) / self.sizes.sum())


def kmeans_labels(pairs: Eigenpairs, k: int, runner: Runner, seed: int = 0, sign: int = 1) -> Ids:
    """At most `k` groups, largest first, from `k − 1` eigenpairs: the smallest ones if the sign is −1."""
    columns = pairs.end(sign)[: k - 1]
    # Eigenvalues of the other sign say nothing of the groups, and only break ties.
    scales = np.sqrt(np.maximum(sign * pairs.values[columns] / (pairs.norm or 1), 1e-6))
    points, sizes = zip(*runner.map(partial(_embed, columns, scales), pairs.vectors), strict=True)
    if not len(columns):
        return np.zeros(sum(sizes), np.int32)
    share = max(LEAST_SAMPLE, SAMPLE_PER_CENTRE * k) / sum(sizes)
    sample = np.concatenate(runner.map(partial(_sample, share, seed), range(len(points)), points))
    starts = int(np.clip(START_WORK // (sample.size * k), LEAST_STARTS, MOST_STARTS))
    fitted = runner.map(partial(_fit_sample, runner.share(sample), k, seed), range(starts))
    centres = min(fitted, key=lambda each: each[0])[1]
    labels, fit = _assign_all(points, centres, runner)
    if fit.gain(centres) > DASK_ML_GAIN:
        with runner.scheduler():
            centres = _dask_ml_centres(points, sizes, fit.means(centres))
        better_labels, better = _assign_all(points, centres, runner)
        if better.inertia < fit.inertia and np.count_nonzero(better.sizes) >= np.count_nonzero(fit.sizes):
            labels = better_labels
    return largest_first(labels)


def coverage(pairs: Eigenpairs, runner: Runner) -> float:
    """The share of the nodes on which the eigenvectors sit. The other nodes' rows are mostly noise."""
    return len(pairs.values) ** 2 / sum(runner.map(_squared_leverage, pairs.vectors)) / pairs.nodes


def _squared_leverage(vectors: Held[Reals]) -> float:
    return float(np.square(np.einsum("ij,ij->i", vectors.get(), vectors.get()), dtype=np.float64).sum())


def _embed(columns: Counts, scales: Floats, vectors: Held[Reals]) -> tuple[Held[Singles], int]:
    points = np.take(vectors.get(), columns, axis=1).astype(np.float32, copy=False)
    points *= scales.astype(np.float32)
    points /= np.maximum(np.sqrt(np.einsum("ij,ij->i", points, points)), 1e-15)[:, None]
    return hold(points), len(points)


def _sample(share: float, seed: int, block: int, points: Held[Singles]) -> Singles:
    return points.get()[np.random.default_rng([seed, block]).random(len(points.get())) < share]


def _fit_sample(sample: Held[Singles], k: int, seed: int, start: int) -> tuple[float, Singles]:
    """Lloyd's steps. scikit-learn's take longer to import than a million-edge graph takes to solve."""
    centres = _spread_centres(sample.get(), k, np.random.default_rng([seed, start]))
    for _ in range(STEPS):
        fit = _assign(centres, sample)[1]
        gain, centres = fit.gain(centres), fit.means(centres)
        if gain < SETTLED:
            break
    return fit.inertia, centres


def _spread_centres(points: Singles, k: int, generator: np.random.Generator) -> Singles:
    """Greedy k-means++, for points of length 1: each centre is the best of some drawn far from the others."""
    chosen = [int(generator.integers(len(points)))]
    nearest = np.maximum(1 - points @ points[chosen[0]], 0)
    for _ in range(k - 1):
        odds = np.cumsum(nearest, dtype=np.float64)
        drawn = np.searchsorted(odds, generator.random(4 + 2 * k.bit_length()) * odds[-1])
        distances = np.clip(1 - points[drawn] @ points.T, 0, nearest)
        best = distances.sum(axis=1).argmin()
        chosen.append(int(drawn[best]))
        nearest = distances[best]
    return points[chosen]


def _assign(centres: Singles, held: Held[Singles]) -> tuple[Ids, _Fit]:
    points = held.get()
    closeness = points @ centres.T
    closeness -= np.square(centres).sum(axis=1) / 2
    labels = closeness.argmax(axis=1).astype(np.int32)
    sums = np.zeros(centres.shape)
    _add_rows(points, labels, sums)
    inertia = len(points) - 2 * closeness[np.arange(len(points)), labels].sum(dtype=np.float64)
    return labels, _Fit(sums, np.bincount(labels, minlength=len(centres)), float(inertia))


@kernel
def _add_rows(points: Singles, labels: Ids, sums: Floats) -> None:
    for row in range(len(points)):
        for column in range(points.shape[1]):
            sums[labels[row], column] += points[row, column]


def _assign_all(points: Sequence[Held[Singles]], centres: Singles, runner: Runner) -> tuple[Ids, _Fit]:
    labels, fits = zip(*runner.map(partial(_assign, centres), points), strict=True)
    return np.concatenate(labels), _Fit._make(np.sum(parts, axis=0) for parts in zip(*fits, strict=True))


def _dask_ml_centres(points: Sequence[Held[Singles]], sizes: Sequence[int], centres: Singles) -> Singles:
    name, tasks = chunk_tasks("embedding", [np.asarray] * len(points), points, 0)
    array = da.Array(tasks, name, (tuple(sizes), centres.shape[1:]), dtype=np.float32)
    model = KMeans(len(centres), init=centres, max_iter=STEPS, tol=SETTLED * len(centres)).fit(array)
    return np.asarray(model.cluster_centers_, np.float32)
