"""Spreads points by as much as moves a statistic's mean by a given share of its scatter."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from advopt.emulators.region import Region
from advopt.inference.response import SLOPE_POINTS

MAX_GROWTH = 2.0  # blurring spreads points by at most this many of the region's widths
UNSEEN = 0.3  # and by this many, towards data that lie beyond all simulated events
BLUR_MOVES = 24


class Blur:
    """Normal noise on the ordered parameters of some points, with a shape for each of a region's basins.

    Args:
        allowed: Which of some points may be simulated.
    """

    def __init__(
        self,
        region: Region,
        centres: Tensor,
        allowed: Callable[[np.ndarray], np.ndarray],
        rng: np.random.Generator,
    ) -> None:
        self.region, self.centres, self.allowed, self.rng = region, centres, allowed, rng
        self.basins = region.locate(centres)[0]
        self.scales = MAX_GROWTH * torch.linalg.inv(region.whitening)

    def resolve(self, precision: Callable[[Tensor], Tensor]) -> None:
        """Shrink it to a precision (n, d, d) that is given at points (n, d), such as an event's information.

        Slopes are taken at the centres, and then also at blurred points, where a curved valley bends away.
        """
        region, widest = self.region, torch.linalg.inv(self.region.whitening)
        sums = torch.zeros_like(widest)
        for count in (1, 2):
            points = self.centres if count == 1 else self(1.0)
            for basin in self.basins.unique():
                own = points[self.basins == basin]
                own = own[:: -(-len(own) // SLOPE_POINTS)]
                scales = widest[basin] * region.jacobian(region.unroll(own))[:, None, region.ordered]
                sums[basin] += (
                    scales @ precision(own)[:, region.ordered][:, :, region.ordered] @ scales.mT
                ).mean(0)
            values, axes = torch.linalg.eigh(sums / count)
            self.scales = (axes * (values.clamp(min=0) + MAX_GROWTH**-2).rsqrt()[:, None]).mT @ widest

    def widen(self) -> None:
        """For data that lie beyond all simulated events, whose place the statistic cannot tell."""
        self.scales = UNSEEN * torch.linalg.inv(self.region.whitening)

    def __call__(self, share: float) -> Tensor:
        """The centres with this share of the noise, truncated to what is allowed by Crank-Nicolson moves."""
        scales, ordered = share * self.scales[self.basins], self.region.ordered
        points, noise = self.centres, torch.zeros(len(self.centres), 1, int(ordered.sum())).double()
        for move in range(BLUR_MOVES):
            fresh = torch.from_numpy((1 + 2 * move) ** -self.rng.random((len(points), 1, 1)))
            new = (1 - fresh).sqrt() * noise + fresh.sqrt() * torch.from_numpy(
                self.rng.standard_normal(noise.shape)
            )
            tried = self.region.unroll(self.centres)
            tried[:, ordered] += (new @ scales)[:, 0]
            kept = (self.region.periodic | (tried >= 0) & (tried <= 1)).all(1)
            tried = self.region.roll(tried)
            kept[kept.clone()] = torch.from_numpy(self.allowed(tried[kept].numpy()))
            points, noise = tried.where(kept[:, None], points), new.where(kept[:, None, None], noise)
        return points
