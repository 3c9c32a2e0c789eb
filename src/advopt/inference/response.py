"""How one simulator's events respond to its parameters: what a channel tells the search about it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from advopt.emulators.emulator import Emulator
from advopt.emulators.warping import fit_bends
from advopt.summaries.pool import Pool

SLOPE_POINTS = 12  # per basin, over which information is averaged
CEILING = 4.0  # times the emulator's variance in the least certain parts of the region


@dataclass(frozen=True)
class Response:
    """For an emulator of k outputs.

    Attributes:
        precision: Of one event's outputs, shape (k, k).
        bends: The input warping that these blocks suggest for the next region.
        loss: The share of the statistic's variance that more training events would remove.
        observed: How many simulated events would be as precise as the data.
        effective: How many unweighted events one that counts is worth.
    """

    pool: Pool
    emulator: Emulator
    precision: Tensor
    bends: Tensor
    loss: float
    observed: float
    effective: float

    def information(self, points: Tensor) -> Tensor:
        """Of one event, at each point, shape (n, d, d)."""
        slopes = self.emulator.slopes(points)
        return slopes.mT @ self.precision @ slopes


def suggested_bends(pool: Pool, means: Tensor, variances: Tensor) -> Tensor:
    """From block means (n, k) and their variance (n,). Parameters that the pool lacks keep their bends."""
    region, bends = pool.region, pool.region.bends.clone()
    axes, free = region.axes, (region.levels == 0) & ~region.periodic
    units = torch.where(region.periodic, region.unroll(pool.points), pool.points)
    bends[axes] = fit_bends(units[:, axes], bends[axes], free[axes], means, variances)
    return bends


def ceiling_of(emulator: Emulator, outline: Tensor) -> Tensor:
    """The variances (k,) up to which an emulator excuses a mismatch.

    Without one, any place where nothing was simulated would match the data.
    """
    return CEILING * emulator(outline)[1].quantile(0.9, dim=0)
