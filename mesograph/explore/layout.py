"""Where to draw a few discs: tied ones near each other, and none on top of another."""

import numpy as np

from mesograph.distributed_algos.arrays import Flags, Floats

ASPECT = 1.8  # of the drawing, which is about 2 high
STRESS_STEPS, SPREAD_STEPS = 60, 80


def radii(size: Floats, filled: float) -> Floats:
    """Areas in proportion to size, which together fill about so much of the drawing."""
    radius = np.sqrt(filled * size / size.sum())
    return np.asarray((radius * min(1, 0.4 / radius.max())).clip(min=0.018))


def strongest(weight: Floats, each: int) -> Flags:
    """The ties that are among the heaviest few of either of their ends."""
    kept = np.zeros(weight.shape, bool)
    np.put_along_axis(kept, np.argsort(-weight, kind="stable")[:, :each], True, axis=1)
    return np.asarray((kept | kept.T) & (weight > 0))


def positions(weight: Floats, radius: Floats, gap: float) -> Floats:
    """Stress majorisation (Gansner, Koren and North) of the distances along these symmetric ties."""
    count = len(radius)
    if count == 1:
        return np.zeros((1, 2))
    room = radius[:, None] + radius + gap
    np.fill_diagonal(room, 0)
    distance = _distances(weight, room)
    pull = np.divide(1, distance**2, out=np.zeros_like(distance), where=distance > 0)
    inverse = np.linalg.inv(np.diag(pull.sum(axis=1)) - pull + 1 / count)
    centre = _classical_scaling(distance)
    for _ in range(STRESS_STEPS):
        centre = inverse @ _pushed(centre, pull * distance)
    centre = centre @ np.linalg.eigh(centre.T @ centre)[1][:, ::-1]  # the longer way lies across the page
    extent = min(1, 1.3 * np.linalg.norm(radius + gap))
    centre *= extent * np.array([ASPECT, 1]) / (2 * centre.std(axis=0).clip(min=centre.std() / 2))
    for _ in range(SPREAD_STEPS):
        centre += _pushed(centre, (room - _apart(centre)).clip(min=0)) / 3
    return centre


def _distances(weight: Floats, room: Floats) -> Floats:
    """Floyd and Warshall's. What is not connected is put about as far apart as what is."""
    nearness = (weight / (weight.max() or 1)) ** 0.15
    distance = np.divide(room, nearness, out=np.full_like(room, np.inf), where=weight > 0)
    np.fill_diagonal(distance, 0)
    for via in range(len(distance)):
        np.minimum(distance, distance[:, via, None] + distance[via], out=distance)
    joined = np.isfinite(distance)
    return np.where(joined, distance, room + 0.6 * distance[joined].max())


def _classical_scaling(distance: Floats) -> Floats:
    squared = distance**2 - (distance**2).mean(axis=0)
    values, vectors = np.linalg.eigh((squared.mean(axis=1, keepdims=True) - squared) / 2)
    # Discs with the same ties would start at one point, and stay there.
    nudge = np.random.default_rng(0).normal(0, 0.01, (len(distance), 2))
    return np.asarray(vectors[:, -2:] * np.sqrt(values[-2:].clip(min=0)) + nudge)


def _apart(centre: Floats) -> Floats:
    across, up = centre[:, :1] - centre[:, 0], centre[:, 1:] - centre[:, 1]
    return np.asarray(np.sqrt(across * across + up * up).clip(min=1e-9))


def _pushed(centre: Floats, force: Floats) -> Floats:
    """For each disc, the sum of these forces, each directed away from another disc."""
    force = force / _apart(centre)
    return np.asarray(force.sum(axis=1, keepdims=True) * centre - force @ centre)
