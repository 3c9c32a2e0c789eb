"""Histograms of the data and the simulation, for the columns that are worth showing."""

from dataclasses import dataclass, replace

import numpy as np

from advopt.data.plotted import plotted
from advopt.data.samples import Samples

SHOWN = 6  # columns: two rows of the page
WORST = 2  # of them are those that agree least; the others are those that the fit moved most
MAX_RANKED = 256  # columns; of more, an even selection is looked at
MAX_BINS = 40
TAIL = 0.002  # of the events on each side go into the outer bins, so that an outlier cannot set the scale


@dataclass(frozen=True)
class Histogram:
    """The share of the events in each bin, and its standard deviation."""

    shares: np.ndarray
    errors: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray, edges: np.ndarray) -> "Histogram":
        bins, size = np.searchsorted(edges[1:-1], values, side="right"), len(edges) - 1
        shares = weights / (weights.sum() or 1)
        return cls(np.bincount(bins, shares, size), np.sqrt(np.bincount(bins, shares**2, size)))

    def distance(self, other: "Histogram") -> float:
        """How far chi-squared lies above its expectation, in standard deviations. It only ranks columns."""
        variances = self.errors**2 + other.errors**2
        terms = (self.shares - other.shares)[variances > 0] ** 2 / variances[variances > 0]
        return float((terms.sum() - len(terms)) / np.sqrt(2 * max(len(terms), 1)))


@dataclass(frozen=True)
class Comparison:
    """One column in the data, in the latest simulated events, and in the first, which span the ranges."""

    name: str
    edges: np.ndarray
    observed: Histogram
    fitted: Histogram
    initial: Histogram


def telling_comparisons(observed: Samples, fitted: Samples, initial: Samples) -> list[Comparison]:
    """Every column if there are few; otherwise those that agree least, then those that the fit moved most."""
    samples = observed, fitted, initial
    tables = [plotted(replace(side, columns=observed.columns or fitted.columns)) for side in samples]
    names, found = list(tables[0]), []
    for name in names[:: -(-len(names) // MAX_RANKED)]:
        edges = _edges(tables[0][name], tables[1][name])
        histograms = (
            Histogram.of(t[name], s.event_weights, edges) for t, s in zip(tables, samples, strict=True)
        )
        found.append(Comparison(name, edges, *histograms))
    if len(found) <= SHOWN:
        return found
    found.sort(key=lambda column: -column.observed.distance(column.fitted))
    moved = sorted(found[WORST:], key=lambda column: -column.initial.distance(column.fitted))
    return found[:WORST] + moved[: SHOWN - WORST]


def _edges(observed: np.ndarray, simulated: np.ndarray) -> np.ndarray:
    """Equal bins over both samples. Whole numbers get bins that hold equally many possible values."""
    ranges = np.array(
        [np.quantile(side, [TAIL, 1 - TAIL], method="nearest") for side in (observed, simulated)]
    )
    low, high = float(ranges.min()), float(ranges.max())
    bins = int(np.clip(min(len(observed), len(simulated)) ** 0.5 / 2, 6, MAX_BINS))
    if low == high:
        return low + max(abs(low), 1) * np.array([-0.5, 0.5])
    values = np.concatenate([observed, simulated]).clip(low, high).astype(float) - low
    if np.mean(values % 1 != 0) < TAIL and high - low < 2**53:
        unit = max(np.gcd.reduce(values[values % 1 == 0].astype(np.int64)), 1)  # a count may be always even
        step = unit * np.ceil(((high - low) / unit + 1) / max(bins, MAX_BINS // 2))
        return low - unit / 2 + step * np.arange(np.ceil((high - low + unit) / step) + 1)
    return np.linspace(low, high, bins + 1)
