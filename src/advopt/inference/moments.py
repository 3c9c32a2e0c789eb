"""Block means of a statistic, relative to its observed mean, in units of what one event resolves."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from advopt.inference.pool import Pool
from advopt.samples import Samples

MIN_NOVELTY = 0.02  # the share of its variance that a statistic must not have in common with earlier ones
NOISE_FLOOR = 1e-8  # relative to the total variance, for statistics that are constant within blocks
MIN_SIGN = 0.05  # a smaller mean sign of the weights cannot be told from zero
NEIGHBOURS = 10  # blocks from which a block's noise is measured
TRUSTED_EVENTS = 30  # per statistic: with fewer observed events, their covariance leans on the simulation's


@dataclass(frozen=True)
class Moments:
    """Uncorrelated statistics with unit variance per event, the most telling first.

    Attributes:
        means: Shape (blocks, k). Their expectation is zero at the true parameters.
        variances: Of each block's means, shape (blocks,).
        observed_covariance: Of the observed mean, shape (k, k).
        observed_events: The effective size of the observed sample.
        projection: From the statistic's outputs to these, shape (outputs, k).
    """

    means: np.ndarray
    variances: np.ndarray
    observed_covariance: np.ndarray
    observed_events: float
    projection: np.ndarray


def block_moments(
    pool: Pool, coordinates: np.ndarray, simulated: np.ndarray, observed: Samples, settled: bool
) -> Moments:
    """From a statistic's held-out values on the pool, and its values on the observed events.

    Args:
        settled: Whether the recent blocks lie at the estimate, and so show the noise that the data have.
    """
    shares = observed.event_weights / observed.event_weights.sum()
    centre = shares @ observed.values

    # Dividing by sum |w| cannot blow up when weights are negative, and leaves the root where it is.
    sizes = np.abs(pool.weights)[:, None]
    sign = max(pool.weights.mean(), MIN_SIGN)
    signed = np.sign(pool.weights)[:, None] * (simulated - centre) / sign
    means = pool.means(sizes * signed)
    residuals = sizes * (signed - pool.per_event(means))
    # A ratio of sums has a bias, which would add up over blocks.
    means += pool.means(sizes * residuals) / pool.sizes[:, None]

    rows = residuals[pool.per_event(pool.recent)]
    within = rows.T @ rows / max(len(rows) - pool.recent.sum(), 1)
    projection = _decorrelate(within, within + np.atleast_2d(np.cov(means.T, aweights=pool.sizes)))
    variances = _noise(pool, coordinates, residuals @ projection[:, : coordinates.shape[1]]) / pool.sizes

    effective = observed.effective_size
    trust = effective / (effective + TRUSTED_EVENTS * projection.shape[1])
    if settled and np.ptp(shares) == np.ptp(pool.weights) == 0:
        trust = 0.0  # as in a likelihood fit: weighting by the data's own covariance would bias the estimate
    inflation = np.mean(pool.weights**2) / sign**2  # the simulation's noise includes that of its own weights
    expected = np.eye(projection.shape[1]) / (inflation * effective)
    spread = (observed.values - centre) @ projection * shares[:, None]
    covariance = trust * spread.T @ spread + (1 - trust) * expected
    return Moments(means @ projection, variances, covariance, effective, projection)


def _noise(pool: Pool, coordinates: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """One event's variance near each block. The block's own is correlated with its mean, and is left out."""
    squares = pool.means((residuals**2).sum(axis=1)) * pool.sizes / max(residuals.shape[1], 1)
    _, near = KDTree(coordinates).query(coordinates, min(NEIGHBOURS + 1, len(coordinates)))
    others = near != np.arange(len(near))[:, None]
    total, freedom = ((values[near] * others).sum(axis=1) for values in (squares, pool.sizes - 1))
    return (total + TRUSTED_EVENTS) / (freedom + TRUSTED_EVENTS)


def _decorrelate(within: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Gram-Schmidt on the noise within blocks, skipping statistics that nearly repeat earlier ones.

    Keeping the order keeps the first statistics, whose response is smoothest, free of the later ones.
    """
    noise = within + NOISE_FLOOR * np.diag(total.diagonal())
    projection = np.zeros((len(within), 0))
    for axis, variance in zip(np.eye(len(within)), total.diagonal(), strict=True):
        shared = projection.T @ total @ axis
        if (
            variance - shared @ np.linalg.solve(projection.T @ total @ projection, shared)
            > MIN_NOVELTY * variance
        ):
            column = axis - projection @ (projection.T @ noise @ axis)
            projection = np.column_stack([projection, column / np.sqrt(column @ noise @ column)])
    return projection
