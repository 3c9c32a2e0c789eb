"""The tables' ratios of sums, made linear in the sums."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from advopt.data.histograms import Histograms


class Residuals:
    """The linear map from sums (..., m) to the prediction less some values, in the tables' units.

    Each group of bins has a divisor: a shape's total, a profile bin's entries, or the number of events. Both
    sides are multiplied by it, which makes the map linear and keeps its root.

    Args:
        centre: Sums (m,) for which each divisor is scaled to be the number of events.
    """

    def __init__(self, tables: Histograms, centre: Tensor) -> None:
        ratios, means = tables.ratios, (centre / centre[-1]).numpy()
        self.scales, self.owners = (
            torch.from_numpy(tables.scales(means[:-1])),
            torch.from_numpy(ratios.groups),
        )
        self.offsets, self.bins = torch.from_numpy(ratios.offsets), len(tables)
        self.divisors, totals = (_scaled(part, means) for part in (ratios.denominators, ratios.totals))
        self.divisors[-1] += ~self.divisors.any(0)
        self.exposure = totals[:, [table.weight > 0 for table in tables.tables]].mean(1)

    def __call__(self, entries: Tensor, values: Tensor) -> Tensor:
        return entries[..., : self.bins] * self.scales - self.divided(entries) * (values - self.offsets)

    def divided(self, entries: Tensor) -> Tensor:
        """What each bin (..., k) is divided by."""
        return (entries @ self.divisors)[..., self.owners]

    def prediction(self, entries: Tensor) -> Tensor:
        return self.offsets + (entries[: self.bins] * self.scales / self.divided(entries)).nan_to_num(0, 0, 0)

    def pulled_back(self, combinations: Tensor, values: Tensor) -> Tensor:
        """The combinations (m, q) of sums that give these combinations (k, q) of the residuals."""
        totals = combinations.new_zeros(self.divisors.shape[1], combinations.shape[1])
        totals.index_add_(0, self.owners, combinations * (values - self.offsets)[:, None])
        own = pad(combinations * self.scales[:, None], (0, 0, 0, len(self.divisors) - self.bins))
        return own - self.divisors @ totals


def _scaled(combinations: np.ndarray, means: np.ndarray) -> Tensor:
    """Combinations (m, g) of sums, each made 1 at the means (m,) unless it is empty there."""
    totals = means @ combinations
    return torch.from_numpy(combinations / np.where(totals > 0, totals, 1))
