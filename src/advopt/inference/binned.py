"""The likelihood of measured histograms. A bin is a function of means over events, so nothing is learnt."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.stats import chi2

from advopt.histograms import Histograms
from advopt.inference.compression import compress
from advopt.inference.expansion import Expansion
from advopt.inference.goodness import FitTest
from advopt.inference.learner import Learner
from advopt.inference.likelihood import Likelihood
from advopt.inference.moments import MIN_SIGN, Moments, mean_and_residuals, whitening_of
from advopt.inference.pool import Pool
from advopt.samples import Samples
from advopt.search.region import Region
from advopt.simulation.source import Block

CHUNK = 16_384  # events whose counts are in memory at a time
NOISE_EVENTS = 32_768  # of the recent blocks, from which the covariance of the counts is measured
LOOSENESS = 0.02  # the share of each bin's variance that is added, so that no combination looks exact
DISAGREEING = 0.01  # a table with a smaller chi-squared probability is named


class Binned(Learner):
    """Fits the chi-squared of the tables, with the noise of the simulation added to their covariance."""

    def __init__(self, observed: Histograms) -> None:
        self.observed, self.fitted = observed, observed.weights > 0
        super().__init__(int(self.fitted.sum()), np.inf)
        self.sums: dict[Block, np.ndarray] = {}
        self.pool: Pool | None = None

    def table(self, samples: Samples) -> np.ndarray:
        return self.observed.counts(samples)

    def learn(
        self, pool: Pool | None, region: Region, network_seed: int | None, steering: int | None
    ) -> Likelihood:
        self.pool = pool
        if pool is None:
            return Likelihood.flat(region)
        mismatches, variances, noise = self._blocks(pool)
        cells, weights = np.ix_(self.fitted, self.fitted), self.observed.weights[self.fitted]
        whitening = whitening_of(noise[cells])
        measured, shares = self.observed.covariance[cells], np.sqrt(weights / weights.max())
        weighted = whitening.T @ (measured / shares / shares[:, None]) @ whitening
        means = mismatches[:, self.fitted] @ whitening
        moments = Moments(means, variances, weighted, np.eye(len(weights)), whitening)
        moments = compress(moments, region.units(region.coordinates(pool.points)), isotropic=False)
        self.blind = moments.means.shape[1] < np.sum(region.space.levels == 0)
        if moments.means.size:
            self.observed_events = 1 / np.linalg.eigvalsh(moments.observed_covariance).min()
        likelihood = Likelihood.fit(region, pool.points, moments, final=not steering)
        if np.ptp(weights) and len(likelihood.covariance):
            return _with_true_errors(likelihood, measured, pool.points[pool.recent])
        return likelihood

    def test(
        self, likelihood: Likelihood, point: np.ndarray, near: Sequence[Samples], match: float
    ) -> FitTest:
        region = likelihood.region
        if self.pool is None:
            comparison = self.observed.compare_events(Samples.concatenate(near))
        else:
            mismatches, variances, noise = self._blocks(self.pool)
            colouring = np.linalg.inv(whitening := whitening_of(noise))
            bins = Expansion(
                region.units, region.coordinates(self.pool.points), mismatches @ whitening, variances
            )
            mean, variance = (part[0].numpy() for part in bins(region.coordinates(point[None]), True))
            comparison = self.observed.compare(
                self.observed.values + mean @ colouring,
                colouring.T * variance @ colouring,
                fitted=min(len(likelihood.covariance), int(region.space.ordered.sum())),
            )
        chances = {t.title: chi2.sf(t.chi2, t.ndf) for t in comparison.tables if t.weight and t.ndf}
        worst = sorted((title for title in chances if chances[title] < DISAGREEING), key=chances.__getitem__)
        return FitTest(comparison.p_value, worst, comparison)

    def _blocks(self, pool: Pool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Prediction minus data (blocks, bins), each block's share of one event's covariance, and that.

        Normalizing is not linear, so it is expanded around the recent blocks' mean.
        """
        for block, weights in zip(pool.blocks, pool.weights(), strict=True):
            if block not in self.sums:
                self.sums[block] = self._sums(block.samples, weights)
        sums = np.array([self.sums[block] for block in pool.blocks])
        means, signs, squares, inflation = sums[:, 0, :-1], sums[:, 0, -1], sums[:, 1, :-1], sums[:, 1, -1]
        recent = pool.sizes * pool.recent / pool.sizes[pool.recent].sum()
        sign = max(recent @ signs, MIN_SIGN)
        centre = recent @ means / sign
        jacobian = self.observed.jacobian(centre)
        shifts = (means - signs[:, None] * centre) / sign
        mismatches = self.observed.predict(centre) - self.observed.values + shifts @ jacobian.T

        scatter, freedom = np.zeros((len(centre), len(centre))), 0
        for block in np.array(pool.blocks)[pool.recent]:
            samples = block.samples[: max(NOISE_EVENTS // pool.recent.sum(), 2)]
            if (weights := samples.event_weights).any():
                values, weights = self.table(samples) - centre, weights / np.sqrt(np.mean(weights**2))
                residuals = mean_and_residuals(values, weights)[1]
                scatter, freedom = scatter + residuals.T @ residuals, freedom + len(samples) - 1
        # A bin that few events have filled varies at least as if one more had.
        usual = np.average(squares / inflation[:, None], axis=0, weights=pool.sizes)
        alone = np.maximum(scatter.diagonal() / freedom, np.minimum(usual, 1) / 4) + 1 / pool.sizes.sum()
        alone = np.where(usual > 0, np.minimum(alone, 2 * usual + scatter.diagonal() / freedom), alone)
        covariance = scatter / freedom + np.diag(alone * (LOOSENESS + len(centre) / freedom))
        noise = jacobian @ covariance @ jacobian.T
        # Normalizing leaves one combination of a table's bins with no noise at all.
        floor = LOOSENESS * noise.diagonal() + self.observed.covariance.diagonal() * LOOSENESS
        return mismatches, inflation / sign**2 / pool.sizes, noise + np.diag(floor)

    def _sums(self, samples: Samples, weights: np.ndarray) -> np.ndarray:
        """The means of w c and of (w c)^2, for the counts c of each bin and for c = 1."""
        sums, start = np.zeros((2, len(self.observed) + 1)), 0
        for part in samples.chunks(CHUNK):
            counts = np.column_stack([self.table(part), np.ones(len(part), np.float32)])
            own = weights[start : start + len(part)]
            sums += np.array([mean_and_residuals(counts, own)[0], own**2 @ counts**2 / len(own)]) * len(own)
            start += len(part)
        return sums / len(samples)


def _with_true_errors(likelihood: Likelihood, measured: np.ndarray, near: np.ndarray) -> Likelihood:
    """Weights move the minimum, but the data's own covariance says how far it scatters.

    So that covariance is put back along the directions in which the parameters move the prediction.
    """
    factor = torch.linalg.cholesky(likelihood.covariance)
    slopes = likelihood.slopes(near).mean(0).T
    tangents = torch.linalg.qr(torch.linalg.solve_triangular(factor, slopes, upper=False))[0]
    along = factor @ tangents @ tangents.T @ torch.linalg.inv(factor)
    true = torch.from_numpy(likelihood.projection.T @ measured @ likelihood.projection)
    return replace(
        likelihood, covariance=likelihood.covariance + along @ (true - likelihood.covariance) @ along.T
    )
