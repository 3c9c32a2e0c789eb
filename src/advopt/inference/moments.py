"""Block means of a statistic, relative to its observed mean, in units of what one event resolves."""

from dataclasses import dataclass

import numpy as np

from advopt.inference.pool import Pool

RANK_TOLERANCE = 1e-5  # a combination of statistics with less relative variance is rounding error
NOISE_FLOOR = 1e-8  # relative to the total variance, for statistics that are constant within blocks
TRUSTED_EVENTS = 30  # per statistic: with fewer observed events, their covariance leans on the simulation's


@dataclass(frozen=True)
class Moments:
    """Uncorrelated statistics with unit variance per event, the most telling first.

    Attributes:
        means: Shape (blocks, k). Their expectation is zero at the true parameters.
        variances: Of each block's means, shape (blocks,).
        observed_covariance: Of the observed mean, shape (k, k).
    """

    means: np.ndarray
    variances: np.ndarray
    observed_covariance: np.ndarray


def block_moments(pool: Pool, simulated: np.ndarray, observed: np.ndarray, weights: np.ndarray) -> Moments:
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

    def within(blocks: np.ndarray) -> np.ndarray:
        rows = residuals[pool.per_event(blocks)]
        return rows.T @ rows / max(len(rows) - blocks.sum(), 1)

    recent = within(pool.rounds >= pool.rounds.max() - 1)
    between = np.atleast_2d(np.cov(means.T, aweights=pool.sizes))
    to_total = _whitener(recent + between)
    projection = to_total @ _whitener(
        to_total.T @ recent @ to_total + NOISE_FLOOR * np.eye(to_total.shape[1]), 0
    )
    projection = projection @ np.linalg.eigh(projection.T @ between @ projection)[1][:, ::-1]

    # Noise is measured per round. A block's own variance is correlated with its mean, and would bias the fit.
    leading = projection[:, : pool.points.shape[1]]
    variances = np.empty(len(means))
    for number in np.unique(pool.rounds):
        blocks = pool.rounds == number
        measured, events = (
            np.trace(leading.T @ within(blocks) @ leading) / leading.shape[1],
            pool.sizes[blocks].sum(),
        )
        variances[blocks] = (
            (events * measured + TRUSTED_EVENTS) / (events + TRUSTED_EVENTS) / pool.sizes[blocks]
        )

    effective = 1 / (shares @ shares)
    trust = effective / (effective + TRUSTED_EVENTS * projection.shape[1])
    inflation = np.mean(pool.weights**2) / sign**2  # the simulation's noise includes that of its own weights
    spread = spread @ projection
    expected = np.eye(projection.shape[1]) / (inflation * effective)
    return Moments(means @ projection, variances, trust * spread.T @ spread + (1 - trust) * expected)


def _whitener(covariance: np.ndarray, tolerance: float = RANK_TOLERANCE) -> np.ndarray:
    scale = np.sqrt(np.maximum(covariance.diagonal(), np.finfo(float).tiny))
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    kept = values > tolerance
    return vectors[:, kept] / np.sqrt(values[kept]) / scale[:, None]
