"""Simulated blocks as predictions of the tables' bins, with their noise."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from advopt.data.histograms import Histograms
from advopt.data.histograms.collection import CHUNK
from advopt.data.samples import Samples
from advopt.inference.moments import MIN_SIGN, local_variances, mean_and_residuals
from advopt.inference.pool import Pool

NOISE_EVENTS = 1024  # of each block, from which noise is measured
LOOSENESS = 0.02  # the share of each bin's variance that is added, so that no combination looks exact


@dataclass(frozen=True)
class Filled:
    """Half of a block, in the bins. The whole block's weights w have a mean absolute value of one.

    Attributes:
        mean: Twice the sum of w times the counts, over the block's size. Shape (bins,).
        sign: The same for counts of one.
        counts, weights: Of its first events.
    """

    mean: np.ndarray
    sign: float
    counts: sparse.csr_array
    weights: np.ndarray

    @classmethod
    def halves(cls, tables: Histograms, samples: Samples, weights: np.ndarray) -> list["Filled"]:
        """The even events, and the odd ones."""
        sums, first = np.zeros((2, len(tables) + 1)), np.zeros(0)
        shares = np.split(weights, range(CHUNK, len(weights), CHUNK))
        for part, own in zip(samples.chunks(CHUNK), shares, strict=True):
            counts = np.column_stack([tables.counts(part), np.ones(len(part), np.float32)])
            first = first if first.size else counts[:NOISE_EVENTS, :-1]
            mean, residuals = mean_and_residuals(counts, own)
            sums += len(own) * mean + [2 * residuals[half::2].sum(axis=0) for half in (0, 1)]
        return [
            cls(row[:-1], row[-1], sparse.csr_array(first[half::2]), weights[half:NOISE_EVENTS:2].copy())
            for half, row in enumerate(sums / len(weights))
        ]


class Predictions:
    """From one half of each of a pool's blocks.

    Attributes:
        mismatches: Prediction minus data, shape (blocks, bins).
        covariance: Of one event's part in them, over the recent blocks. It is safe to invert.
        variances: Each block's share of that, going by its size and the size of its weights.
    """

    def __init__(self, tables: Histograms, pool: Pool, halves: list[Filled], coordinates: np.ndarray) -> None:
        self.halves, self.sizes = halves, np.array([len(half.weights) for half in halves])
        means, signs = np.array([half.mean for half in halves]), np.array([half.sign for half in halves])
        recent = pool.sizes * pool.recent / pool.sizes[pool.recent].sum()
        sign = max(recent @ signs, MIN_SIGN)
        # Normalizing is not linear, so it is expanded around the recent blocks' mean.
        self.centre = recent @ means / sign
        self.jacobian = tables.jacobian(self.centre) / sign
        shifts = (means - signs[:, None] * self.centre) @ self.jacobian.T
        self.mismatches = tables.predict(self.centre) - tables.values + shifts

        freedom = max(self.freedom[pool.recent].sum(), 1)
        residuals = self._residuals(np.eye(len(tables)), np.flatnonzero(pool.recent))
        measured = sum((part.T @ part for part in residuals), np.zeros_like(tables.covariance)) / freedom
        # A bin that the simulation has hardly filled varies at least as much as one such event would make it.
        alone = (
            measured.diagonal() + self.jacobian**2 @ tables.counted / freedom + tables.covariance.diagonal()
        )
        self.covariance = measured + np.diag(alone * (LOOSENESS + len(tables) / freedom))
        squares = np.array([half.weights @ half.weights for half in halves])
        usual = squares[pool.recent].sum() / max(self.sizes[pool.recent].sum(), 1) or 1
        self.variances = local_variances(coordinates, squares / usual, self.sizes) / (pool.sizes / 2)

    @property
    def freedom(self) -> np.ndarray:
        """Of each block's scatter."""
        return np.maximum(self.sizes - 1, 0)

    def scatters(self, projection: np.ndarray) -> np.ndarray:
        """For combinations (bins, k) of the bins, each block's sums (k, k) of squared residuals."""
        return np.array([part.T @ part for part in self._residuals(projection, range(len(self.halves)))])

    def _residuals(self, projection: np.ndarray, blocks: Iterable[int]) -> Iterator[np.ndarray]:
        linear = self.jacobian.T @ projection
        for half in (self.halves[block] for block in blocks):
            values = half.counts @ linear - self.centre @ linear
            size = np.abs(half.weights).mean() if half.weights.any() else 0
            yield size * mean_and_residuals(values, half.weights / size)[1] if size else values[:0]
