"""Clouds of points (n, d) in the unit cube, among which Bayesian optimization looks for its next one."""

import math

import numpy as np

from advopt.space import Space

CLOUD = 256  # points in a cloud; they take about as long to predict as one
STEPS = np.geomspace(1e-3, 0.3, 16)  # distances from a leader: from polishing it to leaving its basin
LISTABLE = 4096  # a discrete space up to this size is searched point by point


def uniform(space: Space, rng: np.random.Generator, count: int = CLOUD) -> np.ndarray:
    return space.snap(rng.random((count, len(space))))


def anywhere(space: Space, rng: np.random.Generator) -> np.ndarray:
    """Uniform points, or all those of a small discrete space in random order."""
    levels = space.levels
    if levels.all() and math.prod(levels.tolist()) <= LISTABLE:
        return rng.permutation((np.indices(levels.tolist()).reshape(len(levels), -1).T + 0.5) / levels)
    return uniform(space, rng)


def around(space: Space, leaders: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Points at many distances from the leaders. In about half, a discrete parameter is drawn anew."""
    shape, discrete = (CLOUD, len(space)), space.levels > 0
    steps = rng.choice(STEPS, (CLOUD, 1)) * space.ordered
    moved = np.clip(rng.choice(leaders, CLOUD) + steps * rng.standard_normal(shape), 0, 1)
    redrawn = discrete & (rng.random(shape) < 0.5 / max(discrete.sum(), 1))
    return space.snap(np.where(redrawn, rng.random(shape), moved))


def detours(space: Space, best: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The best point with one choice changed; without choices, points anywhere."""
    if space.ordered.all():
        return uniform(space, rng)
    axes = rng.choice(np.flatnonzero(~space.ordered), (CLOUD, 1))
    changed = np.where(np.arange(len(best)) == axes, uniform(space, rng), best)
    return changed[(changed != best).any(axis=1)]
