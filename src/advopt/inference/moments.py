"""Block means of a statistic, relative to its observed mean, in units of what one event resolves."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from advopt.inference.pool import Pool

MIN_NOVELTY = 0.02  # the share of its variance that a statistic must not have in common with earlier ones
NOISE_FLOOR = 1e-8  # relative to the total variance, for statistics that are constant within blocks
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
    """

    means: np.ndarray
    variances: np.ndarray
    observed_covariance: np.ndarray
    observed_events: float


def block_moments(
    pool: Pool,
    coordinates: np.ndarray,
    simulated: np.ndarray,
    observed: np.ndarray,
    weights: np.ndarray,
    settled: bool,
) -> Moments:
    """From a statistic's held-out values on the pool, and its values and the weights on the observed side."""
    shares = weights / weights.sum()
    centre = shares @ observed
    spread = (observed - centre) * shares[:, None]

    # Dividing by sum |w| cannot blow up when weights are negative, and leaves the root where it is.
    sizes = np.abs(pool.weights)[:, None]
    signed = np.sign(pool.weights)[:, None] * (simulated - centre)
    means = pool.means(sizes * signed)
    residuals = sizes * (signed - pool.per_event(means))
    means += (
        pool.means(sizes * residuals) / pool.sizes[:, None]
    )  # the bias of a ratio, which adds up over blocks
    sign = max(pool.weights.mean(), 0.05)
    means, residuals = means / sign, residuals / sign

    rows = residuals[pool.per_event(pool.recent)]
    within = rows.T @ rows / max(len(rows) - pool.recent.sum(), 1)
    projection = _decorrelate(within, within + np.atleast_2d(np.cov(means.T, aweights=pool.sizes)))

    # A block's own variance is correlated with its mean and would bias the fit, so its neighbours' is used.
    leading = (residuals @ projection[:, : coordinates.shape[1]]) ** 2
    squares = pool.means(leading.sum(axis=1) / max(leading.shape[1], 1)) * pool.sizes
    near = (
        KDTree(coordinates)
        .query(coordinates, min(NEIGHBOURS + 1, len(coordinates)))[1]
        .reshape(len(means), -1)
    )
    others = near != np.arange(len(near))[:, None]
    noise = ((squares[near] * others).sum(axis=1) + TRUSTED_EVENTS) / (
        ((pool.sizes[near] - 1) * others).sum(axis=1) + TRUSTED_EVENTS
    )
    variances = noise / pool.sizes

    effective = 1 / (shares @ shares)
    trust = effective / (effective + TRUSTED_EVENTS * projection.shape[1])
    if settled and np.ptp(weights) == np.ptp(pool.weights) == 0:
        trust = 0.0  # as in a likelihood fit: weighting by the data's own covariance would bias the estimate
    inflation = np.mean(pool.weights**2) / sign**2  # the simulation's noise includes that of its own weights
    spread = spread @ projection
    expected = np.eye(projection.shape[1]) / (inflation * effective)
    return Moments(
        means @ projection, variances, trust * spread.T @ spread + (1 - trust) * expected, effective
    )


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
