"""A statistic summed over the events of each block, with what is needed to know the noise of those sums.

With weights w, a statistic t that is zero on average in the data, and an exposure a per event,

    block mean = sum of w t / sum of |w| a.

Its root in the parameters is where simulation and data agree. A block counts in proportion to its
denominator, so a regression on the block means is linear in the sums, and unbiased even for tiny blocks.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

NOISE_EVENTS = 1024  # of each block, from which noise is measured
NEIGHBOURS = 10  # blocks from which a block's noise is measured
TRUSTED_EVENTS = 30  # with fewer, a measured noise leans on a broader estimate


@dataclass(frozen=True)
class Sums:
    """For b blocks, k outputs of the statistic, and a sample of n events from the blocks.

    Attributes:
        totals: The sums of w t, shape (b, k). No block took part in learning the t that it is summed with.
        seen: The same with a t that learnt from all blocks, which is therefore too optimistic.
        exposures: The sums of |w| a, shape (b,).
        values, weights, shares, blocks: t (n, k), w, |w| a and the block's number, for the sample.
    """

    totals: Tensor
    seen: Tensor
    exposures: Tensor
    values: Tensor
    weights: Tensor
    shares: Tensor
    blocks: Tensor

    def __matmul__(self, matrix: Tensor) -> "Sums":
        """Of linear combinations of the outputs."""
        return replace(
            self, totals=self.totals @ matrix, seen=self.seen @ matrix, values=self.values @ matrix
        )

    def by_block(self, terms: Tensor) -> Tensor:
        """Sums (b, ...) of the sample's terms (n, ...)."""
        return terms.new_zeros(len(self.totals), *terms.shape[1:]).index_add_(0, self.blocks, terms)

    @property
    def means(self) -> Tensor:
        return self.totals / self.exposures.clamp(min=1e-300)[:, None]

    @property
    def copies(self) -> Tensor:
        """How many of its block's events each one in the sample stands for."""
        return (self.exposures / self.by_block(self.shares).clamp(min=1e-300))[self.blocks]

    @property
    def unevenness(self) -> float:
        """The variance of a unit of exposure over that of one unweighted event (Kish)."""
        return float(self.shares @ self.shares / self.shares.sum())

    def residuals(self, means: Tensor) -> Tensor:
        """The sample's parts (n, k) in the sums, about some block means."""
        return self.weights[:, None] * self.values - self.shares[:, None] * means[self.blocks]

    def total_covariance(self) -> Tensor:
        """Of a unit of exposure, about the mean of all blocks."""
        centre = self.totals.sum(0) / self.exposures.sum()
        residuals = self.residuals(centre.expand_as(self.totals))
        return residuals.T @ residuals / self.shares.sum()

    def _within(self) -> tuple[Tensor, Tensor]:
        """Residuals about each block's own mean, and the exposure (b,) that is left to measure noise with."""
        exposures = self.by_block(self.shares).clamp(min=1e-300)
        means = self.by_block(self.weights[:, None] * self.values) / exposures[:, None]
        return self.residuals(means), exposures - self.by_block(self.shares.square()) / exposures

    def covariance(self, recent: Tensor) -> Tensor:
        """Of a unit of exposure within a block, mostly as in the recent ones."""
        residuals, freedom = self._within()
        counted = recent + TRUSTED_EVENTS * self.unevenness / freedom.sum().clamp(min=1e-6)
        covariance = residuals.T * counted[self.blocks] @ residuals / (counted @ freedom).clamp(min=1e-300)
        return covariance + 1e-8 * self.total_covariance()  # a statistic may be constant within blocks

    def variances(self, coordinates: Tensor) -> Tensor:
        """Of each block's means, for outputs that are whitened by `covariance`.

        The noise is measured in neighbouring blocks. A block's own is correlated with its mean.
        """
        residuals, freedom = self._within()
        squares = self.by_block(residuals.square().sum(1)) / max(residuals.shape[1], 1)
        distances = torch.cdist(coordinates, coordinates).fill_diagonal_(torch.inf)
        near = distances.topk(min(NEIGHBOURS, len(distances) - 1), largest=False).indices
        prior = TRUSTED_EVENTS * self.unevenness
        return (
            (squares[near].sum(1) + prior) / (freedom[near].sum(1) + prior) / self.exposures.clamp(min=1e-12)
        )
