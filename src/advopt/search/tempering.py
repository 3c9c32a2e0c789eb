"""Samples a density on the unit cube, every basin in proportion, by sequential Monte Carlo.

Particles start uniform on the support. The density is switched on in stages, each as large as keeps half
of the particles useful, with Metropolis moves between stages (Del Moral, Doucet and Jasra, 2006).
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from advopt.search.distributions import Gaussian

Density = Callable[[np.ndarray], np.ndarray]

SPREADING_MOVES = 24  # to fill the support from the starting points; these never evaluate the density
MAX_STAGES = 200


def temper(
    log_density: Density,
    inside: Density,
    start: np.ndarray,
    count: int,
    snapshots: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Points (count * snapshots, d) drawn from the density.

    Args:
        inside: Which of some points lie in the support.
        start: Points in the support.
        count: An even number of particles.
        snapshots: How many times the particles are recorded at the end, with moves in between.
    """
    points = start[rng.permutation(np.arange(count) % len(start))]
    _move(points, np.zeros(count), lambda p: np.zeros(len(p)), inside, 0.0, SPREADING_MOVES, rng)
    logs, power = log_density(points), 0.0
    moves = _moves(points)
    for _ in range(MAX_STAGES):
        step = _next_step(logs - logs.max(), 1 - power)
        power += step
        weights = np.cumsum(np.exp(step * (logs - logs.max())))
        chosen = np.searchsorted(weights, (np.arange(count) + rng.random()) / count * weights[-1])
        points, logs = points[chosen], logs[chosen]
        _move(points, logs, log_density, inside, power, moves, rng)
        if power >= 1 - 1e-12:
            break
    return wander(log_density, inside, points, snapshots, rng)


def wander(
    log_density: Density, inside: Density, start: np.ndarray, snapshots: int, rng: np.random.Generator
) -> np.ndarray:
    """Metropolis moves alone, from points that are nearly right already. Gives all snapshots, in order."""
    points, logs, records = start.copy(), log_density(start), []
    for _ in range(snapshots):
        _move(points, logs, log_density, inside, 1.0, _moves(points), rng)
        records.append(points.copy())
    return np.concatenate(records)


def _moves(points: np.ndarray) -> int:
    return 3 + 3 * (points.shape[1] // 4)


def _next_step(logs: np.ndarray, largest: float) -> float:
    def surplus(log_step: float) -> float:
        weights = np.exp(np.exp(log_step) * logs)
        return weights.sum() ** 2 / (weights @ weights) - len(logs) / 2

    top = np.log(largest)
    return largest if surplus(top) >= 0 else float(np.exp(brentq(surplus, top - 100, top, xtol=0.01)))


@torch.no_grad()
def _move(
    points: np.ndarray,
    logs: np.ndarray,
    log_density: Density,
    inside: Density,
    power: float,
    moves: int,
    rng: np.random.Generator,
) -> None:
    """Metropolis moves in place: draws from a fitted Gaussian, differential evolution, and Gaussian steps."""
    count, dimension = points.shape
    for move in np.arange(moves) % 6:
        if move == 0:
            gaussian = Gaussian.fit(torch.from_numpy(points))
            proposed = gaussian.sample(count, rng).numpy()
            old, new = (gaussian.whiten(torch.from_numpy(p)).square().sum(1) for p in (points, proposed))
            log_ratio = (new - old).numpy() / 2
        elif move >= 3:  # on this scale there are no bounds, and a parameter that does nothing is normal
            normal = ndtri(points.clip(1e-12, 1 - 1e-12))
            moved, log_ratio = _gaussian_step(normal, rng)
            proposed, log_ratio = ndtr(moved), log_ratio + (normal**2 - moved**2).sum(axis=1) / 2
        else:
            # A whole difference between two particles jumps between basins; a part of one explores a basin.
            lengths = np.where(
                rng.random(count) < 0.2, 1, 2 * 10 ** -rng.uniform(0, 1, count) / dimension**0.5
            )
            steps = (points[rng.permutation(count)] - points[rng.permutation(count)]) * lengths[:, None]
            if move == 2:  # a few coordinates at a time still move when the others are near bounds
                steps *= (rng.random(points.shape) < 2 / dimension) * max(dimension / 2, 1) ** 0.5
            proposed, log_ratio = points + steps, np.zeros(count)
        rows = np.flatnonzero(((proposed >= 0) & (proposed <= 1)).all(axis=1) & inside(proposed))
        if len(rows):
            values = log_density(proposed[rows])
            accepted = -rng.exponential(size=len(rows)) < power * (values - logs[rows]) + log_ratio[rows]
            points[rows[accepted]], logs[rows[accepted]] = proposed[rows[accepted]], values[accepted]


def _gaussian_step(points: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Crank-Nicolson proposals, which keep a fitted Gaussian unchanged, and the log of their Hastings ratio.

    Each half of the points uses the other half's fit. With its own, the cloud would shrink.
    """
    count, dimension = points.shape
    halves = points.reshape(2, count // 2, dimension)
    means = halves[::-1].mean(axis=1, keepdims=True)
    covariances = (halves[::-1] - means).mT @ (halves[::-1] - means) / (count // 2)
    scales = np.linalg.cholesky(covariances + (1e-10 * covariances + 1e-28) * np.eye(dimension))
    old = (halves - means) @ np.linalg.inv(scales).mT
    fresh = dimension ** -rng.uniform(0, 1, (2, count // 2, 1))  # the share of the variance drawn anew
    new = np.sqrt(1 - fresh) * old + np.sqrt(fresh) * rng.standard_normal(old.shape)
    return (means + new @ scales.mT).reshape(points.shape), (new**2 - old**2).sum(axis=2).ravel() / 2
