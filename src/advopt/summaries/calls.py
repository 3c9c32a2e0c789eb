"""The tables of a pool's calls as one matrix, with its gaps filled and its noise measured."""

import torch
from torch import Tensor

from advopt.data.histograms import Histograms
from advopt.summaries.pool import Pool
from advopt.summaries.quotients import Quotients
from advopt.summaries.scatter import Scatter

MOST_MISSING = 0.25  # of the events may be in calls that have no value in a bin, if that is to be fitted
QUIETEST = 0.25  # of its reported variance, the least that a table's noise is taken to have
TABLE_CALLS = 100  # a table's ratio of measured to reported variance counts as this many calls in each bin's


class Calls:
    """For b calls, and k observed bins of which m are used.

    Args:
        values, errors: Shape (b, k), with NaN where a call has no value.

    Attributes:
        values: The same, with the gaps filled from a plane through the other calls.
        used: Which bins (k,) have a weight above 0, and a value in enough calls.
        lengths: The used bins of each table that has any.
        units, deviations: The standard deviations (m,) of one event, as reported and as measured.
        understated: By what factor (m,) the errors are too small, as where an event fills a bin many times.
        pulls: The values (b, m) about their mean, in units of each call's reported noise.
        correlated: The scatter's residuals (b, m), with about unit variance.
        share_reported: The measured variance over the reported one, in the typical bin.
        shift: The mean squared pull between the reused calls and the new ones.
    """

    def __init__(self, observed: Histograms, values: Tensor, errors: Tensor, pool: Pool) -> None:
        self.observed, self.events = observed, pool.sizes.double()
        events, present = self.events, values.isfinite()
        self._known = known(values, events)
        self.used = used = torch.from_numpy(observed.weights > 0) & self._known
        self.lengths = [length for bins in observed.slices if (length := int(used[bins].sum()))]
        self.values = _completed(values, pool.coordinates, events)
        self._variances = events[:, None] * errors.where(present, 0).square()
        self._typical = events @ self._variances / (events @ present.double()).clamp(min=1)
        self.quotients = Quotients(values[:, used], self._variances[:, used], events, self.lengths)

        centred = events.sqrt()[:, None] * (self.values - events @ self.values / events.sum())[:, used]
        reported = self._typical[used] > 0
        floor = 1e-12 * torch.from_numpy(observed.errors)[used].square()
        self.units = (self._typical[used].where(reported, centred.square().mean(0)) + floor).sqrt()
        self.pulls = centred / self.units
        self.scatter = Scatter.of(self.pulls, pool.coordinates, events)

        freedom = self.scatter.freedoms.sum()
        ratios = self.scatter.residuals.square().sum(0) / freedom
        self.share_reported = float(ratios[reported].median()) if reported.any() and freedom > 5 else 1.0
        tables = torch.cat([part.mean().expand(len(part)) for part in ratios.split(self.lengths)])
        ratios = tables.lerp(ratios, freedom / (freedom + TABLE_CALLS)).clamp(min=QUIETEST)
        self.deviations, self.understated = self.units * ratios.sqrt(), ratios.clamp(min=1).sqrt()
        self.correlated = self.scatter.residuals / ratios.sqrt()
        reused = torch.tensor([block.reused for block in pool.blocks]) * (events / events.mean()).sqrt()
        self.shift = float(self.scatter.step(reused).square().mean() / ratios.median().clamp(min=1))

    def loudness(self, combinations: Tensor) -> Tensor:
        """Each call's variance per event (b,) over the typical one, in combinations (m, q) of the bins."""
        squares = combinations.square()
        typical = self._typical[self.used] @ squares
        ratios = (self._variances[:, self.used] @ squares + 0.1 * typical + 1e-300) / (1.1 * typical + 1e-300)
        return ratios.mean(1)

    def noise(self, shares: Tensor) -> Tensor:
        """The standard deviations (k,) of a sum of the calls with these shares (b,)."""
        variances = self._variances.where(self._variances > 0, self._typical)
        variances[:, self.used] *= (self.deviations / self.units).square()
        deviations = (shares.square() / self.events @ variances).sqrt()
        unknown = torch.from_numpy(self.observed.values).abs() * ~self._known
        return deviations.hypot(unknown)


def known(values: Tensor, events: Tensor) -> Tensor:
    """Which bins (k,) have a value in enough of the calls (b, k)."""
    return events @ values.isfinite().double() >= (1 - MOST_MISSING) * events.sum()


def _completed(values: Tensor, coordinates: Tensor, events: Tensor) -> Tensor:
    """A bin with no value at all is 0."""
    values, roots = values.clone(), (events / events.mean()).sqrt()[:, None]
    for column in (~values.isfinite().all(0)).nonzero()[:, 0]:
        rows = values[:, column].isfinite()
        weights = events * rows / (events @ rows.double()).clamp(min=1)
        level, axes = weights @ values[:, column].where(rows, 0), coordinates - weights @ coordinates
        design = (axes * roots)[rows]
        ridge = design.T @ design + torch.eye(axes.shape[1])
        slopes = torch.linalg.solve(ridge, design.T @ ((values[:, column] - level) * roots[:, 0])[rows])
        values[~rows, column] = level + axes[~rows] @ slopes
    return values


def left_out(observed: Histograms, known: Tensor) -> list[str]:
    """What the user should know about the bins that are not `known`."""
    parts = zip(observed.tables, observed.slices, strict=True)
    lost = [
        f"{n} of {table.name}" for table, bins in parts if table.weight and (n := int((~known[bins]).sum()))
    ]
    cause = "too many calls had no value (NaN) there; a larger budget or fewer `calls` may fill them"
    return [f"bins left out: {', '.join(lost)}, as {cause}"] if lost else []
