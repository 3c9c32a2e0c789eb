"""Every table's values as ratios of sums over events.

    value of a bin = offset + its own sum / its divisor / the denominator of its group

The m sums are those of the k bins, then the denominators that some tables have to themselves, and last the
number of events. A profile sums its entries' differences from the measured mean, which is its offset.
"""

from collections.abc import Sequence

import numpy as np

from advopt.data.histograms.table import Histogram


class Ratios:
    """For k bins in g groups, and m sums.

    Attributes:
        width: m.
        extras: Each table's own denominators among the sums.
        denominators: Shape (m, g): each group's combination of the sums. Zero if it is not divided.
        totals: Shape (m, tables): what measures how many events each table has seen.
        groups, offsets, divisors: Shape (k,).
        profiled: Shape (k,): which bins are a profile's.
    """

    def __init__(self, tables: Sequence[Histogram], slices: Sequence[slice]) -> None:
        ends = slices[-1].stop + np.cumsum([0, *(table.denominators for table in tables)])
        self.extras, self.width = [*map(slice, ends, ends[1:])], int(ends[-1]) + 1
        self.profiled = np.concatenate([np.full(len(t), t.normalization == "profile") for t in tables])
        self.offsets = self.profiled * np.concatenate([table.values for table in tables])
        self.divisors = np.concatenate([table.divisors for table in tables])
        opens = self.profiled.copy()
        opens[[bins.start for bins in slices]] = True
        self.groups = opens.cumsum() - 1
        self.denominators = np.zeros((self.width, opens.sum()))
        self.totals = np.zeros((self.width, len(tables)))
        for total, table, bins, extra in zip(self.totals.T, tables, slices, self.extras, strict=True):
            groups = np.unique(self.groups[bins])
            if table.normalization == "area":
                self.denominators[bins, groups[0]] = 1 / table.area
            elif table.denominators:
                self.denominators[np.arange(extra.start, extra.stop), groups] = 1
            elif table.normalization != "absolute":
                self.denominators[-1, groups] = 1
            total += self.denominators[:, groups].sum(axis=1)
            total[-1] += not total.any()

    def inverses(self, sums: np.ndarray) -> np.ndarray:
        """One over each group's denominator (..., g), from sums (..., m). It is 0 for an empty one."""
        totals = np.where(self.denominators.any(axis=0), sums @ self.denominators, 1)
        return np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)

    def scales(self, sums: np.ndarray) -> np.ndarray:
        """The factors (..., k) on the bins' own sums."""
        return self.inverses(sums)[..., self.groups] / self.divisors

    def __call__(self, sums: np.ndarray) -> np.ndarray:
        return self.offsets + sums[..., : len(self.groups)] * self.scales(sums)

    def jacobian(self, sums: np.ndarray) -> np.ndarray:
        """Shape (..., k, m). A profile's is taken at its measured means, as in Fieller's test.

        The scatter of a bin's entries about their own mean would make a single entry look exact.
        """
        falls = (self(sums) * ~self.profiled) * self.inverses(sums)[..., self.groups]
        own = np.eye(len(self.groups), self.width) * self.scales(sums)[..., None]
        return own - falls[..., None] * self.denominators.T[self.groups]
