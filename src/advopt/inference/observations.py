"""The observed side of a sum of processes: which sums are compared, in what units, and with what noise."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from advopt.data.histograms import Histograms
from advopt.data.histograms.comparison import pearson_test
from advopt.data.samples import Samples
from advopt.inference.yields import Readout
from advopt.summaries.bins import disagreeing
from advopt.summaries.cells import Cells
from advopt.summaries.staged.tables import moments
from advopt.summaries.statistic import FOLDS
from advopt.summaries.summary import FitTest
from advopt.summaries.sums import TRUSTED_EVENTS

AVERAGED = 1 << 17  # events times folds; with more observed events, each has fewer folds' statistics
MANY = 2000  # observed events in a cell; its error is then symmetric to 1%
CHUNK = 1 << 15  # observed events whose features are in memory at a time


class Observation(ABC):
    """For m features of an event, and k outputs, of which the first b are counts.

    Attributes:
        width: m.
        readout: From the features' sums to the outputs, not yet rotated.
        values: The observed outputs (k,).
    """

    width: int
    readout: Readout
    values: Tensor

    @abstractmethod
    def features(self, samples: Samples, folds: np.ndarray) -> Tensor:
        """Shape (n, m). The last is one."""

    @property
    @abstractmethod
    def smooth(self) -> Tensor:
        """A few combinations (m, r) of the features that are smooth functions of an event."""

    @abstractmethod
    def covariance(self, sums: Tensor, spread: Tensor) -> Tensor:
        """Of the normal outputs in the data, if these sums (m,) and sums of squares (m, m) are expected."""

    @abstractmethod
    def test(self, sums: Tensor, spread: Tensor, noise: Tensor, fitted: float) -> FitTest:
        """Pearson's, against sums whose covariance is `noise` (m, m)."""


class ObservedEvents(Observation):
    """Weighted events are not counts, so all their outputs are normal. Without rates, the total is free."""

    def __init__(self, observed: Samples, cells: Cells, has_rates: bool) -> None:
        self.cells, self.width, self.has_rates = cells, len(cells), has_rates
        self.count, weights = observed.effective_size if observed else 0, observed.event_weights
        self.size = float(weights @ weights / weights.sum()) if observed else 1.0
        sums, self.squares = self.summed(observed)
        # A large count is normal too, and its correlations with the others in a simulation are then kept.
        counted = (
            (torch.arange(self.width - 1) < len(cells.centres))
            & (sums[:-1] < MANY)
            & (observed.weights is None)
        )
        rows, self._normal = (~counted).argsort(stable=True), (~counted).nonzero()[:, 0]
        divisors = torch.zeros(self.width, 1, dtype=torch.float64)
        divisors[-1] = 0 if has_rates else 1 / weights.sum()
        self.readout = _readout(divisors, rows, torch.zeros_like(rows), 1, int(counted.sum()))
        self.values = sums[rows]

    def summed(self, samples: Samples) -> tuple[Tensor, Tensor]:
        """The sums (m,) of some events as data, and of their squares (m, m): the mean over the folds."""
        copies = int(np.clip(AVERAGED // max(len(samples), 1), 1, FOLDS if self.cells.statistic else 1))
        sums, squares = torch.zeros(self.width).double(), torch.zeros(self.width, self.width).double()
        for part in samples.chunks(CHUNK):
            weights, first = torch.tensor(part.event_weights), np.random.default_rng(0).permutation(len(part))
            for copy in range(copies):
                terms = self.cells(part, (first + copy) % FOLDS) * weights[:, None]
                sums, squares = sums + terms.sum(0), squares + terms.T @ terms
        return sums / copies, squares / copies

    def features(self, samples: Samples, folds: np.ndarray) -> Tensor:
        return self.cells(samples, folds)

    @property
    def smooth(self) -> Tensor:
        """The statistic, as far as its cell and remainders tell it; and the count."""
        return torch.block_diag(torch.cat([self.cells.centres, self.cells.colouring]), torch.ones(1, 1))

    def covariance(self, sums: Tensor, spread: Tensor) -> Tensor:
        """From the simulation, as in a likelihood; from the data, as far as they are many."""
        total = sums[-1].abs() if self.has_rates else self.count * self.size
        expected = spread * self.size * total / spread[-1, -1].clamp(min=1e-300)
        trust = self.count / (self.count + 3 * TRUSTED_EVENTS * self.width)
        covariance = expected.lerp(self.squares, trust)[self._normal][:, self._normal]
        return covariance + 0.1 * self.size**2 * torch.eye(len(covariance))  # no output is known to be empty

    def test(self, sums: Tensor, spread: Tensor, noise: Tensor, fitted: float) -> FitTest:
        """A remainder has at least half of its observed squares as its variance: one event cannot decide."""
        means, counts, slopes = self.readout.unrotated(sums), self.readout.counts, self.readout.slopes(sums)
        normal = (self.covariance(sums, spread) + self.squares[self._normal][:, self._normal]) / 2
        total = torch.block_diag(means[:counts].clamp(min=0).diag(), normal) + slopes @ noise @ slopes.T
        floors = pad((1 - total.diagonal()[:counts]).clamp(min=0), (0, len(normal)))
        kurtosis = pad(means[:counts].clamp(min=0), (0, len(normal)))
        freedom = max(len(means) - round(fitted) - (not self.has_rates), 1)
        arrays = (part.numpy() for part in (self.values - means, total + floors.diag(), floors, kurtosis))
        return FitTest(pearson_test(*arrays, freedom)[1], [])  # type: ignore[call-arg, arg-type]


class ObservedTables(Observation):
    """A table whose weight is below the largest counts as that much less data."""

    def __init__(self, tables: Histograms) -> None:
        self.tables, self.width = tables, tables.ratios.width
        self._whole = self._readout(torch.arange(len(tables)), 1, 0)

        moved = np.repeat([bool(sources) for sources in tables.sources], [*map(len, tables.tables)])
        shares, poisson = (
            tables.weights / tables.weights.max(),
            tables.poisson & ~moved & (tables.theory == 0),
        )
        counts, self._normal = (np.flatnonzero((shares > 0) & kind) for kind in (poisson, ~poisson))
        rows = torch.from_numpy(np.r_[counts, self._normal])
        factors = torch.from_numpy(np.r_[shares[counts], np.sqrt(shares[self._normal])])
        self.readout = self._readout(rows, factors, len(counts))
        self.values = torch.from_numpy(tables.values - tables.ratios.offsets)[rows] * factors

    def _readout(self, rows: Tensor, factors: Tensor | float, counts: int) -> Readout:
        ratios = self.tables.ratios
        groups, divisors, profiled = (
            torch.from_numpy(part)[rows] for part in (ratios.groups, ratios.divisors, ratios.profiled)
        )
        plain = _readout(torch.from_numpy(ratios.denominators), rows, groups, factors / divisors, counts)
        return ProfileReadout(**plain.state_dict(), profiled=profiled) if profiled.any() else plain

    def _prediction(self, sums: Tensor) -> np.ndarray:
        return self._whole.unrotated(sums).numpy() + self.tables.ratios.offsets

    def features(self, samples: Samples, folds: np.ndarray) -> Tensor:
        return torch.from_numpy(self.tables.sums(samples)).double()

    @property
    def smooth(self) -> Tensor:
        denominators = torch.zeros(self.width - len(self.tables) - 1, 0)
        return torch.block_diag(moments(self.tables), denominators, torch.ones(1, 1))

    def covariance(self, sums: Tensor, spread: Tensor) -> Tensor:
        prediction = self._prediction(sums)
        covariance = self.tables.covariance_at(prediction.clip(min=1), prediction)
        return torch.from_numpy(covariance[np.ix_(self._normal, self._normal)])

    def test(self, sums: Tensor, spread: Tensor, noise: Tensor, fitted: float) -> FitTest:
        slopes, used = self._whole.slopes(sums), min(round(fitted), self.tables.freedom - 1)
        comparison = self.tables.compare(self._prediction(sums), (slopes @ noise @ slopes.T).numpy(), used)
        return FitTest(comparison.p_value, disagreeing(comparison), comparison)


class ProfileReadout(Readout):
    """As in `Ratios`, an empty bin of a profile says nothing, and its noise is taken at the measured mean.

    Attributes:
        profiled: Shape (k,): which outputs are a profile's.
    """

    profiled: Tensor

    def unrotated(self, sums: Tensor) -> Tensor:
        empty = self.profiled & ((sums @ self.divisors)[..., self.groups] <= 0)
        return super().unrotated(sums).masked_fill(empty, 0)

    def slopes(self, sums: Tensor) -> Tensor:
        others = self.rows[:, None] != torch.arange(len(sums))
        return super().slopes(sums).masked_fill(self.profiled[:, None] & others, 0)


def _readout(divisors: Tensor, rows: Tensor, groups: Tensor, scales: Tensor | float, counts: int) -> Readout:
    ones = torch.ones(len(rows), dtype=torch.float64)
    return Readout(
        divisors=divisors, rows=rows, groups=groups, scales=ones * scales, rotation=ones[counts:].diag()
    )
