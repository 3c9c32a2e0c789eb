"""Measured histograms against a simulator's own, compressed to the combinations that a fit would match.

    statistic = slopes of the bins · (the data's covariance + the simulation's)⁻¹ · (simulated − measured)

It is the score compression of bins.py, but with no events to show the noise. A call's errors leave out how
its bins move together, so that is measured from the scatter of the calls. Measured tables that were filled
from the same events move together likewise, and their files seldom say so. The statistic of the data
therefore has the larger of two covariances: the file's, and the one that has the calls' correlations.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.special import chdtrc
from torch import Tensor

from advopt.data.histograms import Comparison, Histograms
from advopt.data.samples import Samples
from advopt.emulators.region import Region
from advopt.simulation.source import Block
from advopt.simulation.tables import Tables, merged
from advopt.summaries.bins import disagreeing
from advopt.summaries.calls import Calls, known, left_out
from advopt.summaries.correlations import MOST_TRUSTED, Correlations, larger, waves
from advopt.summaries.pool import Pool, standardized
from advopt.summaries.shifts import rejoined, shift_basis
from advopt.summaries.shrinkage import shrink
from advopt.summaries.summary import AtFit, FitTest, Summary, third_moments
from advopt.summaries.sums import Sums

FOLDS = 8
PRIOR_CALLS = 8  # the shrunk correlations count as this many calls in the noise of the statistic
ENOUGH = 24, 8  # calls, and more per coordinate, to show the noise; a region with fewer takes the nearest
SMALL = 1 / 16  # of the typical call; a smaller one is left out once there are enough others
FEWEST = 0.1  # counts that are expected in a bin, which is never known to be empty
SHIFTED = 4.0  # a larger mean squared pull between reused and new calls is no chance, even in correlated bins
QUIET = 0.1  # calls whose scatter has a smaller share of their reported variance share their random numbers


class TableSummary(Summary):
    """Each call's noise is summed with the combinations that the other folds of calls give."""

    def __init__(self, observed: Histograms) -> None:
        super().__init__(sum(table.weight > 0 for table in observed.tables))
        self.observed, self.values = observed, torch.from_numpy(observed.values)
        self._aligned: dict[Samples, tuple[np.ndarray, np.ndarray]] = {}
        self._known = torch.ones(len(observed), dtype=torch.bool)
        self._fewest = 0.0  # events in a call, for its ratios to hold
        self._alone, self._room = _independent_errors(observed)

    def counted(self, block: Block) -> float:
        return float(len(block.samples))

    def gather(self, blocks: Sequence[Block], region: Region, recent: Sequence[Block]) -> Pool | None:
        """Ratios and normalized tables are biased in small calls, such as those of the first round."""
        sizes = np.array([self.counted(block) for block in blocks])
        if not sizes.any():
            return None
        points = torch.from_numpy(np.array([block.point for block in blocks]))
        enough = ENOUGH[0] + ENOUGH[1] * int(region.axes.sum())
        ordered = np.sort(sizes)[::-1]
        typical = ordered[ordered.cumsum().searchsorted(sizes.sum() / 2)]
        sizes[sizes < min(max(SMALL * typical, self._fewest), ordered[:enough][-1])] = 0
        reach = region.distance(points[torch.from_numpy(sizes > 0)]).sort().values[:enough][-1]
        pool = Pool.gather(blocks, sizes, region.replace(radius=region.radius.maximum(reach)), recent)
        if not pool:
            return None
        self._known = known(self._bins(pool)[:, 0], pool.sizes.double())
        return pool if self._known[torch.from_numpy(self.observed.weights > 0)].any() else None

    def _bins(self, pool: Pool) -> Tensor:
        """The values and errors (b, 2, k)."""
        return torch.from_numpy(np.array([self._read(block.samples) for block in pool.blocks]))

    def _read(self, samples: Samples) -> tuple[np.ndarray, np.ndarray]:
        assert isinstance(samples, Tables)
        if samples not in self._aligned:
            self._aligned[samples] = samples.aligned(self.observed)
        return self._aligned[samples]

    def learn(self, pool: Pool, targets: Tensor, network_seed: int | None, steering: int | None) -> Sums:
        self._calls = calls = Calls(self.observed, (read := self._bins(pool))[:, 0], read[:, 1], pool)
        events, scatter, used = calls.events, calls.scatter, calls.used
        self._correlations = Correlations(calls.correlated, scatter.freedoms, calls.lengths)
        self._expected = (events @ calls.values / events.sum()).numpy()
        shifts = torch.from_numpy(self.observed.shifts(self._expected))[used]
        self._shifts = shift_basis(shifts / calls.deviations[:, None])

        folds = torch.from_numpy(np.unique(pool.groups, return_inverse=True)[1] % FOLDS)
        aims, mixing = _aims(targets, pool.targets()[1], events, calls.pulls)
        self._mean = self._combinations(aims, calls.pulls, folds >= 0) @ mixing
        self._held_out = []
        seen = events[:, None] * (calls.values - self.values)[:, used] @ self._mean
        totals = seen.clone()
        for rows in (folds == fold for fold in folds.unique()):
            own = self._combinations(aims, calls.pulls - scatter.misses * rows[:, None], ~rows) @ mixing
            totals[rows] += (
                events[rows, None].sqrt() * scatter.misses[rows] * calls.units @ (own - self._mean)
            )
            self._held_out.append((rows, own))
        noise = self._covariance(calls.units, scatter.residuals, calls.deviations)
        return _as_events(totals, seen, events, noise, calls.loudness(self._mean))

    def _combinations(self, aims: Tensor, pulls: Tensor, rows: Tensor) -> Tensor:
        """The combinations (used bins, q) that follow each aim, with the correlations of some calls."""
        tables, calls, used = self.observed, self._calls, self._calls.used
        slopes = _shrunk(aims.T @ pulls * (calls.units / calls.deviations), calls.lengths, self._shifts)
        correlations, events = self._correlations.of(rows), calls.events.sum()
        shares = torch.from_numpy(tables.weights / tables.weights.max())[used].sqrt()
        errors = self._independent() * self._room**0.5
        data = self._stated() + (correlations - torch.eye(len(errors))) * errors.outer(errors)
        total = correlations * calls.deviations.outer(calls.deviations) + events * data / shares.outer(shares)
        sizes = total.diagonal().sqrt()[:, None]  # bins can differ by many orders of magnitude
        combinations = self.values.new_zeros(len(tables), len(slopes))
        combinations[used] = (
            torch.linalg.solve(total / sizes / sizes.T, (slopes * calls.deviations).T / sizes) / sizes
        )
        for table, bins in zip(tables.tables, tables.slices, strict=True):
            if table.normalization == "area" and used[bins].all():  # a multiple of the area changes nothing
                level = self.values[bins] @ combinations[bins] / table.area
                combinations[bins] -= torch.from_numpy(table.divisors).outer(level)
        return combinations[used] / events.sqrt()

    def _stated(self) -> Tensor:
        """The data's covariance in the used bins, as their file has it."""
        used, counts = self._calls.used, self._expected.clip(min=FEWEST)
        return torch.from_numpy(self.observed.covariance_at(counts, self._expected))[used][:, used]

    def _independent(self) -> Tensor:
        """The part of the data's errors in the used bins that the calls' correlations may apply to."""
        errors = np.where(self.observed.poisson, self._expected.clip(min=FEWEST) ** 0.5, self._alone)
        return torch.from_numpy(errors)[self._calls.used]

    def _covariance(self, scales: Tensor, residuals: Tensor, prior: Tensor) -> Tensor:
        """Of the guesses, if the bins' noise is `residuals * scales`, and has the sizes `prior`."""
        held_out = torch.cat([residuals[rows] * scales @ own for rows, own in self._held_out])
        combinations, freedoms = self._mean * prior[:, None], self._calls.scatter.freedoms
        expected = combinations.T @ self._correlations.of(freedoms >= 0) @ combinations
        return (held_out.T @ held_out + PRIOR_CALLS * expected) / (freedoms.sum() + PRIOR_CALLS)

    def cumulants(
        self, directions: Tensor, main: int, sums: Sums, means: Tensor, near: Tensor
    ) -> tuple[Tensor, Tensor]:
        calls, combinations = self._calls, self._mean @ directions
        self._expected = (near * calls.events @ calls.values / (near @ calls.events)).numpy()
        self._fewest = calls.quotients.fewest_events(combinations[:, :main])
        stated, errors = combinations.T @ self._stated() @ combinations, self._independent()
        alone, scales = combinations * errors[:, None], errors * calls.understated
        together = directions.T @ self._covariance(scales, calls.correlated, scales) @ directions
        counts = torch.from_numpy(self._expected.clip(min=0) * self.observed.poisson)[calls.used]
        return larger(stated, stated - alone.T @ alone + together), third_moments(combinations, counts)

    def call_effect(self, directions: Tensor) -> float:
        return self._calls.quotients.bias(self._mean @ directions)

    @property
    def warnings(self) -> list[str]:
        found, events = [], self._calls.events
        gaps = any(np.isnan(values).any() for values, _ in self._aligned.values())
        if gaps and events[events < self._fewest].sum() > events.sum() / 2:
            found.append(
                f"small calls: ratios are biased in calls of fewer than about {self._fewest:,.0f} events; "
                "raise the budget, or lower `calls`"
            )
        if self._calls.share_reported < QUIET:
            found.append(
                "repeated events: calls scatter far less than their errors say; is the rng or seed used?"
            )
        if self._calls.shift > SHIFTED + SHIFTED**2 / self._calls.used.sum():
            found.append("different simulators: the reused runs' tables disagree with those of the new calls")
        return found

    def test(self, near: Sequence[Samples], fit: AtFit | None) -> FitTest:
        if fit is None:
            comparison = merged([part for part in near if isinstance(part, Tables)]).compared(self.observed)
            return FitTest(
                comparison.p_value, disagreeing(comparison), comparison, left_out(self.observed, self._known)
            )
        calls, tables, used = self._calls, self.observed, self._calls.used
        deviations = calls.noise(fit.shares)
        correlations = self._correlations.of(calls.events > 0)
        noise = deviations.square().diag()
        noise[used[:, None] & used] = (correlations * deviations[used].outer(deviations[used])).flatten()
        comparison = tables.compare((fit.shares @ calls.values).numpy(), noise.numpy(), fit.fitted)
        p_value = max(comparison.p_value, self._lenient(comparison, noise[used][:, used]))
        comparison = replace(comparison, p_value=p_value)
        return FitTest(p_value, disagreeing(comparison), comparison, left_out(tables, self._known))

    def _lenient(self, comparison: Comparison, noise: Tensor) -> float:
        """The p-value if the data have the correlations of the calls, which widen the law of chi-squared."""
        calls, total = self._calls, self._stated() + noise
        sizes, errors = total.diagonal().sqrt(), self._independent()
        factor = torch.linalg.cholesky(total / sizes.outer(sizes))
        pulls = calls.correlated * errors * calls.understated / sizes
        pulls = torch.linalg.solve_triangular(factor, pulls.T, upper=False)
        alone = torch.linalg.solve_triangular(factor, (errors / sizes).diag(), upper=False)
        gram, freedom = pulls.T @ pulls, calls.scatter.freedoms.sum()
        mean = comparison.ndf + float((gram.trace() / freedom - alone.square().sum()).clamp(min=0))
        squares = (gram.square().sum() - gram.trace() ** 2 / freedom) / freedom**2  # of the true covariance
        variance = 2 * (mean + float((squares - (alone.T @ alone).square().sum()).clamp(min=0)))
        return (
            float(chdtrc(2 * mean**2 / variance, comparison.chi2 * 2 * mean / variance)) if mean > 0 else 1.0
        )


def _independent_errors(tables: Histograms) -> tuple[np.ndarray, float]:
    """The part (k,) of the errors that no other bin shares, without the theory uncertainty.

    With it comes the share of those variances that can be correlated while the covariance stays positive.
    """
    errors = np.sqrt(tables.covariance.diagonal())
    precision = np.linalg.inv(tables.covariance / errors / errors[:, None])
    variances = np.minimum(errors**2 / precision.diagonal(), tables.errors**2)
    alone = np.sqrt((variances - (tables.theory * tables.values) ** 2).clip(min=0))
    largest = np.linalg.eigvalsh(precision * np.outer(alone / errors, alone / errors))[-1]
    return alone, 1 / max(largest * (1 + MOST_TRUSTED) / 2, 1)


def _shrunk(scores: Tensor, lengths: Sequence[int], shifts: Tensor) -> Tensor:
    """Slopes (q, m) from estimates with unit noise, and the basis (m, r) of the data's systematic shifts."""
    along = scores @ shifts
    rest = scores - along @ shifts.T
    # A parameter may move a few bins, or many neighbouring ones together, which takes few cosine waves.
    (in_bins, first), (in_waves, second) = shrink(rest), shrink(waves(rest, lengths))
    slopes = in_bins.lerp(waves(in_waves, lengths, True), (second - first).sigmoid()[:, None])
    if not shifts.numel():
        return slopes
    return rejoined(shrink(along)[0], slopes, first.maximum(second) + rest.square().sum(1) / 2, shifts)


def _aims(targets: Tensor, main: int, events: Tensor, pulls: Tensor) -> tuple[Tensor, Tensor]:
    """Orthonormal columns (b, m) that span the targets, and the matrix (m, q) back to those.

    Strong and weak responses get separate columns, so that each is shrunk as much as it needs.
    """
    y = standardized(targets, events) * (events / events.sum()).sqrt()[:, None]
    basis = torch.linalg.qr(y[:, : max(len(y) // 2, main)]).Q
    parts = [
        part @ torch.linalg.eigh((s := part.T @ pulls) @ s.T)[1] for part in basis.tensor_split([main], 1)
    ]
    aims = torch.cat(parts, dim=1)
    return aims, aims.T @ y


def _as_events(totals: Tensor, seen: Tensor, events: Tensor, noise: Tensor, loudness: Tensor) -> Sums:
    """With sigma points as the sample: they have the mean of a call, and the covariance of an event."""
    variances, axes = torch.linalg.eigh(noise)
    steps = (axes * (variances.clamp(min=0) * (len(noise) - 0.5)).sqrt()).T
    values = (totals / events[:, None])[:, None] + torch.cat([steps, -steps]) * loudness.sqrt()[:, None, None]
    ones, blocks = values.new_ones(values.shape[:2]).flatten(), torch.arange(len(events))
    return Sums(
        totals, seen, events, values.flatten(0, 1), ones, ones, blocks.repeat_interleave(2 * len(noise))
    )
