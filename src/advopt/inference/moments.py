"""Block means of a statistic, relative to its observed mean, in units of what one event resolves."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from advopt.data.means import weighted_mean
from advopt.data.samples import Samples
from advopt.inference.pool import Pool

MIN_NOVELTY = 0.02  # the share of its variance that a statistic must not have in common with earlier ones
NOISE_FLOOR = 1e-8  # relative to the total variance, for statistics that are constant within blocks
MIN_SIGN = 0.05  # a smaller mean sign of the weights cannot be told from zero
NEIGHBOURS = 10  # blocks from which a block's noise is measured
TRUSTED_EVENTS = 30  # per statistic: with fewer observed events, their covariance leans on the simulation's
CHUNK = 1 << 16  # observed events whose statistic is in memory at a time
ORIGIN_EVENTS = 64  # sums are taken around their mean, against rounding
MIN_SPECTRUM = 1e-4  # a combination of standardized columns with less variance is constant


@dataclass(frozen=True)
class Moments:
    """Uncorrelated statistics with unit variance per event.

    Attributes:
        means: Shape (blocks, k). Their expectation is zero at the true parameters.
        variances: Of each block's means, shape (blocks,).
        observed_covariance: Of the observed mean, shape (k, k).
        event_covariance: Of one unweighted event like the observed ones, shape (k, k).
        projection: From the statistic's outputs to these, shape (outputs, k).
    """

    means: np.ndarray
    variances: np.ndarray
    observed_covariance: np.ndarray
    event_covariance: np.ndarray
    projection: np.ndarray

    def combined(self, matrix: np.ndarray) -> "Moments":
        """Of linear combinations (k, new k) of the statistics."""
        observed, event = (matrix.T @ c @ matrix for c in (self.observed_covariance, self.event_covariance))
        return Moments(self.means @ matrix, self.variances, observed, event, self.projection @ matrix)


@dataclass(frozen=True)
class Mean:
    """A statistic's weighted mean over some events, with its covariance and their effective number."""

    value: np.ndarray
    covariance: np.ndarray
    events: float
    weighted: bool

    @classmethod
    def of(cls, statistic: Callable[[np.ndarray], np.ndarray], samples: Samples, count: int) -> "Mean":
        """Over at most `count` events, chosen at random."""
        rows = np.arange(len(samples))
        if count < len(samples):
            rows = np.sort(np.random.default_rng(0).choice(len(samples), count, replace=False, shuffle=False))
        weights = samples.event_weights[rows]
        total, origin = weights.sum(), statistic(samples.values[rows[:ORIGIN_EVENTS]]).mean(axis=0)
        parts = (slice(start, start + CHUNK) for start in range(0, len(rows), CHUNK))
        chunks = ((statistic(samples.values[rows[part]]) - origin, weights[part] / total) for part in parts)
        events = total**2 / (weights @ weights)
        shift, covariance = weighted_mean(chunks, events)
        return cls(origin + shift, covariance, events, bool(np.ptp(weights)))


def block_moments(
    pool: Pool,
    coordinates: np.ndarray,
    simulated: Iterable[np.ndarray],
    observed: Mean,
    settled: bool,
    columns: int = 0,
) -> Moments:
    """From a statistic's held-out values on each block, and its observed mean.

    Args:
        settled: Whether the recent blocks lie at the estimate, and so show the noise that the data have.
        columns: So many of the first outputs are the events' own columns, which are mixed least.
    """
    sums = np.array([(weights.sum(), weights @ weights, np.ptp(weights)) for weights in pool.weights()])
    sign, square = sums[:, :2].sum(axis=0) / pool.sizes.sum()
    sign = max(sign, MIN_SIGN)
    rows = []
    for values, weights in zip(simulated, pool.weights(), strict=True):
        mean, residuals = mean_and_residuals((values - observed.value) / sign, weights)
        rows.append((mean, residuals.T @ residuals))
    means, scatters = map(np.array, zip(*rows, strict=True))

    within = scatters[pool.recent].sum(axis=0) / (pool.sizes[pool.recent] - 1).sum()
    projection = _decorrelate(within, within + np.atleast_2d(np.cov(means.T, aweights=pool.sizes)), columns)
    main = projection[:, : max(coordinates.shape[1], columns)]
    squares = np.einsum("bij,ij->b", scatters, main @ main.T) / max(main.shape[1], 1)
    variances = local_variances(coordinates, squares, pool.sizes - 1) / pool.sizes

    trust = observed.events / (observed.events + TRUSTED_EVENTS * projection.shape[1])
    if settled and not (observed.weighted or sums[:, 2].any()):
        trust = 0.0  # as in a likelihood fit: weighting by the data's own covariance would bias the estimate
    inflation = square / sign**2  # the simulation's noise includes that of its own weights
    expected = np.eye(projection.shape[1]) / (inflation * observed.events)
    covariance = trust * projection.T @ observed.covariance @ projection + (1 - trust) * expected
    return Moments(means @ projection, variances, covariance, covariance * observed.events, projection)


def mean_and_residuals(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of one block's values (n, k), for weights whose absolute values have a mean of one.

    Dividing by sum |w| cannot blow up when weights are negative, and leaves the root where it is.
    """
    sizes, mean = np.abs(weights), weights @ values / len(weights)
    residuals = weights[:, None] * values - sizes[:, None] * mean
    # A ratio of sums has a bias, which would add up over blocks.
    return mean + sizes @ residuals / len(weights) ** 2, residuals


def local_variances(coordinates: np.ndarray, squares: np.ndarray, freedoms: np.ndarray) -> np.ndarray:
    """One event's variance near each block. The block's own is correlated with its mean, and is left out."""
    _, near = KDTree(coordinates).query(coordinates, min(NEIGHBOURS + 1, len(coordinates)))
    others = near != np.arange(len(near))[:, None]
    total, freedom = ((values[near] * others).sum(axis=1) for values in (squares, freedoms))
    return (total + TRUSTED_EVENTS) / (freedom + TRUSTED_EVENTS)


def _decorrelate(within: np.ndarray, total: np.ndarray, columns: int) -> np.ndarray:
    """Gram-Schmidt on the noise within blocks, skipping statistics that nearly repeat earlier ones.

    Keeping the order keeps the first statistics, whose response is smoothest, free of the later ones. Columns
    are whitened symmetrically instead, so that each still depends on few parameters.
    """
    noise = within + NOISE_FLOOR * np.diag(total.diagonal())
    axes, varying = np.eye(len(within)), np.flatnonzero(within.diagonal()[:columns] > 0)
    axes[np.ix_(varying, varying)] = whitening_of(noise[np.ix_(varying, varying)])
    projection = np.zeros((len(within), 0))
    for axis in axes.T:
        shared, variance = projection.T @ (total @ axis), axis @ total @ axis
        if (
            variance - shared @ np.linalg.solve(projection.T @ total @ projection, shared)
            > MIN_NOVELTY * variance
        ):
            column = axis - projection @ (projection.T @ (noise @ axis))
            projection = np.column_stack([projection, column / np.sqrt(column @ noise @ column)])
    return projection


def whitening_of(covariance: np.ndarray) -> np.ndarray:
    """The matrix that gives uncorrelated values of unit variance, each as like its own input as can be."""
    spread = np.sqrt(covariance.diagonal())
    values, vectors = np.linalg.eigh(covariance / spread / spread[:, None])
    gains = (values > MIN_SPECTRUM) / np.sqrt(np.maximum(values, MIN_SPECTRUM))
    return (vectors * gains) @ vectors.T / spread[:, None]
