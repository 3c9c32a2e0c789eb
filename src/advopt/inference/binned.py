"""The likelihood of measured histograms. A bin is a function of means over events, so nothing is learnt."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.fft import dct
from scipy.linalg import block_diag
from scipy.stats import chi2

from advopt.data.histograms import Histograms
from advopt.data.samples import Samples
from advopt.errors import InputError
from advopt.inference.bins import LOOSENESS, Filled, Predictions
from advopt.inference.compression import responsive
from advopt.inference.expansion import Expansion
from advopt.inference.goodness import FitTest
from advopt.inference.learner import Learner
from advopt.inference.likelihood import Likelihood
from advopt.inference.moments import Moments, local_variances, whitening_of
from advopt.inference.pool import Pool
from advopt.inference.response import has_many
from advopt.search.region import Region
from advopt.simulation.source import Block

MAX_BINS = 3000  # every round takes the cube of this
MOST_NOISE = 2.0  # Gaussian processes can follow what a few terms miss, such as a peak that crosses bins
NARROW = 0.5  # the share of the region's variance below which the search is closing in
MISFIT = 2.0  # chi-squared is divided by this before it is called a misfit: a half has twice the noise
DISAGREEING = 0.01  # a table with a smaller chi-squared probability is named


class Binned(Learner):
    """Fits the chi-squared of the tables, with the noise of the simulation added to their covariance."""

    def __init__(self, observed: Histograms) -> None:
        if len(observed) > MAX_BINS:
            raise InputError(
                f"the tables have {len(observed):,} bins, but at most {MAX_BINS:,} can be fitted"
            )
        self.observed, self.fitted = observed, observed.weights > 0
        super().__init__(sum(table.weight > 0 for table in observed.tables), np.inf)
        shares = np.sqrt(np.where(self.fitted, observed.weights / observed.weights.max(), 1))
        self.weighted = observed.covariance / shares / shares[:, None]
        # Parameters move neighbouring bins together, so a response involves few of each table's waves.
        sizes = [len(table) for table in observed.tables if table.weight]
        self.waves = block_diag(*(dct(np.eye(size), norm="ortho") for size in sizes))
        self.filled: dict[Block, list[Filled]] = {}
        self.halves: list[Predictions] = []

    def table(self, samples: Samples) -> np.ndarray:
        return self.observed.counts(samples)

    def learn(
        self, pool: Pool | None, region: Region, network_seed: int | None, steering: int | None
    ) -> Likelihood:
        self.halves = []
        if pool is None:
            return Likelihood.flat(region)
        for block, weights in zip(pool.blocks, pool.weights(), strict=True):
            if block not in self.filled:
                self.filled[block] = Filled.halves(self.observed, block.samples, weights)
        coordinates, filled = region.coordinates(pool.points), [self.filled[block] for block in pool.blocks]
        self.halves = [
            Predictions(self.observed, pool, list(half), coordinates) for half in zip(*filled, strict=True)
        ]
        moments = self._moments(pool, region)
        self.blind = moments.means.shape[1] < np.sum(region.space.levels == 0)
        if moments.means.size:
            self.observed_events = 1 / np.linalg.eigvalsh(moments.observed_covariance).min()
        likelihood = Likelihood.fit(region, pool.points, moments, final=not steering)
        if np.ptp(self.observed.weights[self.fitted]) and len(likelihood.covariance):
            return _with_true_errors(likelihood, self.observed.covariance, pool.points[pool.recent])
        return likelihood

    def _moments(self, pool: Pool, region: Region) -> Moments:
        """Each half of the events chooses the combinations of bins, and the other half measures them.

        On the same events, bins that fluctuated down would count for more, and noise would pass for slope.
        """
        coordinates, (even, odd) = region.coordinates(pool.points), self.halves
        units = region.units(coordinates)
        # Ranks resolve the response most finely where most events lie, as a narrow peak needs.
        variables = np.hstack([units, _ranks(units, pool.sizes)])
        most_noise = np.inf if has_many(region) else MOST_NOISE
        narrow = np.mean(region.distance(pool.points[pool.recent]) ** 2) < NARROW * region.size
        found = [self._combinations(half, variables, most_noise, narrow) for half in self.halves]
        # The half that found more sets the order, and the other comes as close to that as it can.
        lead, noise = max(found, key=lambda matrix: matrix.shape[1]), (even.covariance + odd.covariance) / 2
        for_odd, for_even = (a @ np.linalg.solve(a.T @ noise @ a, a.T @ noise @ lead) for a in found)
        projection = (for_even + for_odd) / 2

        scatters, freedom = even.scatters(for_even) + odd.scatters(for_odd), even.freedom + odd.freedom
        within = scatters[pool.recent].sum(axis=0) / max(freedom[pool.recent].sum(), 1)
        within += LOOSENESS * projection.T @ noise @ projection
        whitening = np.linalg.inv(np.linalg.cholesky(within)).T
        squares = np.einsum("bij,ij->b", scatters, whitening @ whitening.T) / max(len(within), 1)
        return Moments(
            (even.mismatches @ for_even + odd.mismatches @ for_odd) / 2,
            local_variances(coordinates, squares, freedom) / pool.sizes,
            projection.T @ self.weighted @ projection,
            within,
            projection,
        ).combined(whitening)

    def _combinations(
        self, half: Predictions, variables: np.ndarray, most_noise: float, narrow: bool
    ) -> np.ndarray:
        """Those (bins, few) that a fit of the weighted chi-squared would match."""
        bins = len(self.fitted)
        whitening = np.zeros((bins, len(self.waves)))
        whitening[self.fitted] = whitening_of(half.covariance[np.ix_(self.fitted, self.fitted)]) @ self.waves
        moments = Moments(half.mismatches, half.variances, self.weighted, half.covariance, np.eye(bins))
        moments, directions = responsive(moments.combined(whitening), variables, most_noise)
        total = moments.observed_covariance + np.eye(len(self.waves)) / np.sum(2 / half.variances)
        if narrow and directions.size:
            # Where the simulator cannot match the data, the minimum also depends on how the rest changes.
            rest = np.average(moments.means, axis=0, weights=1 / half.variances)
            pulls = np.linalg.solve(total, directions)
            rest -= directions @ np.linalg.solve(pulls.T @ directions, pulls.T @ rest)
            freedom = len(rest) - directions.shape[1]
            if freedom and chi2.sf(rest @ np.linalg.solve(total, rest) / MISFIT, freedom) < DISAGREEING:
                directions = np.column_stack([directions, rest])
        return whitening @ np.linalg.qr(np.linalg.solve(total, directions))[0]

    def test(
        self, likelihood: Likelihood, point: np.ndarray, near: Sequence[Samples], match: float
    ) -> FitTest:
        region = likelihood.region
        if not self.halves:
            comparison = self.observed.compare_events(Samples.concatenate(near))
        else:
            (even, odd), coordinates = self.halves, region.coordinates(likelihood.points)
            colouring = np.linalg.inv(whitening := whitening_of((even.covariance + odd.covariance) / 2))
            means = (even.mismatches + odd.mismatches) / 2 @ whitening
            bins = Expansion(region.units, coordinates, means, (even.variances + odd.variances) / 4)
            mean, variance = (part[0].numpy() for part in bins(region.coordinates(point[None]), True))
            comparison = self.observed.compare(
                self.observed.values + mean @ colouring,
                colouring.T * variance @ colouring,
                fitted=min(len(likelihood.covariance), int(region.space.ordered.sum())),
            )
        chances = {t.title: chi2.sf(t.chi2, t.ndf) for t in comparison.tables if t.weight and t.ndf}
        worst = sorted((title for title in chances if chances[title] < DISAGREEING), key=chances.__getitem__)
        return FitTest(comparison.p_value, worst, comparison)


def _ranks(units: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each block and parameter, the share of the events that were simulated at smaller values."""
    return np.column_stack([(column[:, None] > column) @ sizes for column in units.T]) / sizes.sum()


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
