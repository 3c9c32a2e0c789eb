"""Measured histograms, compressed to the combinations of bins that a chi-squared fit would match.

    statistic = slopes of the bins · (the data's covariance + the simulation's)⁻¹ · (prediction − data)

This is score compression (Alsing and Wandelt 2018). For counts, the covariance is that of the prediction, so
the statistic is the score of Poisson's likelihood, and empty bins count.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.fft import dct
from scipy.stats import chi2
from torch import Tensor

from advopt.data.histograms import Comparison, Histograms
from advopt.data.histograms.collection import CHUNK, Entries
from advopt.data.samples import Samples
from advopt.simulation.source import Block
from advopt.summaries.pool import Pool, sampled, standardized
from advopt.summaries.shrinkage import shrink
from advopt.summaries.staged.control import Control
from advopt.summaries.staged.tables import moments
from advopt.summaries.summary import MIN_SIGN, AtFit, FitTest, Summary, third_moments
from advopt.summaries.sums import Sums

FOLDS = 4
SAMPLED_ENTRIES = 8192  # of each block, from which noise is measured
LOOSENESS = 0.02  # the bins' correlations are loosened by this much, so that no combination looks exact
DISAGREEING = 0.01  # a table with a smaller chi-squared probability is named


@dataclass(frozen=True)
class Filled:
    """A block in the k bins, followed by a column that counts its events.

    Attributes:
        sums: Shape (2, k + 1): of the entries times the weights, and times the weights' absolute values.
        rows, counts: A sample of its events, and their entries.
    """

    sums: np.ndarray
    rows: np.ndarray
    counts: sparse.csr_array

    @classmethod
    def of(cls, tables: Histograms, block: Block) -> "Filled":
        samples = block.samples
        counts = sparse.vstack(
            [
                sparse.csr_array(np.pad(tables.counts(p), [(0, 0), (0, 1)], constant_values=1))
                for p in samples.chunks(CHUNK)
            ],
            format="csr",
        )
        weights = samples.event_weights
        rows = sampled(block, SAMPLED_ENTRIES * len(samples) // counts.nnz + 1)
        return cls(np.array([weights, np.abs(weights)]) @ counts, rows, counts[rows])


class Residuals:
    """The linear map from entries (..., k + 1) to the prediction less some values, in the tables' units.

    A table of shapes is divided by its own total, and any other by the number of events. Both sides are
    multiplied by that divisor, which makes the map linear and keeps its root.

    Args:
        centre: Entries (k + 1,) for which each divisor is scaled to be the number of events.
    """

    def __init__(self, tables: Histograms, centre: Tensor) -> None:
        self.scales = torch.from_numpy(tables.scales((centre[:-1] / centre[-1]).numpy()))
        self.owners = torch.arange(len(tables.tables)).repeat_interleave(
            torch.tensor([*map(len, tables.tables)])
        )
        self.divisors = torch.zeros(len(centre), len(tables.tables), dtype=torch.float64)
        for column, table, bins in zip(self.divisors.T, tables.tables, tables.slices, strict=True):
            if table.normalization == "area":
                column[bins] = self.scales[bins] * torch.from_numpy(table.divisors) / table.area
            else:
                column[-1] = 1
        self.exposure = self.divisors[:, [table.weight > 0 for table in tables.tables]].mean(1)

    def __call__(self, entries: Tensor, values: Tensor) -> Tensor:
        return entries[..., :-1] * self.scales - (entries @ self.divisors)[..., self.owners] * values

    def prediction(self, entries: Tensor) -> Tensor:
        return (entries[:-1] * self.scales / (entries @ self.divisors)[self.owners]).nan_to_num(0, 0, 0)

    def pulled_back(self, combinations: Tensor, values: Tensor) -> Tensor:
        """The combinations (k + 1, q) of entries that give these combinations (k, q) of the residuals."""
        totals = combinations.new_zeros(self.divisors.shape[1], combinations.shape[1])
        totals.index_add_(0, self.owners, combinations * values[:, None])
        return (
            torch.nn.functional.pad(combinations * self.scales[:, None], (0, 0, 0, 1))
            - self.divisors @ totals
        )


class BinSummary(Summary):
    """Each fold of blocks is summed with the combinations that the other folds give.

    On the same events, bins that fluctuated down would count for more, and noise would pass for slope.
    """

    def __init__(self, observed: Histograms) -> None:
        super().__init__(sum(table.weight > 0 for table in observed.tables))
        self.observed, self.values = observed, torch.from_numpy(observed.values)
        self.fitted = torch.from_numpy(observed.weights > 0)
        self._filled: dict[Block, Filled] = {}

    def _fill(self, block: Block) -> Filled:
        if block not in self._filled:
            self._filled[block] = Filled.of(self.observed, block)
        return self._filled[block]

    def table(self, samples: Samples) -> np.ndarray:
        return self.observed.counts(samples)

    def counted(self, block: Block) -> float:
        """An event outside the bins says nothing about a shape."""
        if not (events := super().counted(block)) or any(
            table.weight and table.normalization != "area" for table in self.observed.tables
        ):
            return events
        sums = self._fill(block).sums[1]
        return events * min(sums[:-1][self.fitted.numpy()].sum() / sums[-1], 1)

    def learn(self, pool: Pool, targets: Tensor, network_seed: int | None, steering: int | None) -> Sums:
        filled = [self._fill(block) for block in pool.blocks]
        self._sums = (
            torch.from_numpy(np.array([part.sums for part in filled])).transpose(0, 1) / pool.scales[:, None]
        )
        signed, absolute = self._sums
        self._map = residuals = Residuals(self.observed, absolute.sum(0))
        sign = (signed[:, -1].sum() / absolute[:, -1].sum()).clamp(min=MIN_SIGN)
        exposures = self._exposures = absolute @ residuals.exposure

        counts = sparse.vstack([part.counts for part in filled], format="csr").astype(float)
        w = torch.cat([own[part.rows] for own, part in zip(pool.weights(), filled, strict=True)])
        taken = torch.tensor([len(part.rows) for part in filled])
        blocks = torch.arange(len(filled)).repeat_interleave(taken)
        folds = torch.from_numpy(np.unique(pool.groups, return_inverse=True)[1] % FOLDS)
        roots = (w.abs() * (pool.sizes / taken).sqrt()[blocks]).numpy()
        parts = [
            counts[rows] * roots[rows, None] for rows in ((folds[blocks] == f).numpy() for f in range(FOLDS))
        ]
        grams = [(part.T @ part).tocsr() for part in parts]
        self._gram, self._sampled, self._sign = sum(grams), len(w), sign

        combinations = [
            self._combinations(folds != fold, self._gram - gram, targets) for fold, gram in enumerate(grams)
        ]
        if Control(pool.blocks):  # more guesses to choose from, which no fold has to learn
            smooth = moments(self.observed) / residuals.scales[:, None]
            combinations = [torch.cat([part, smooth], dim=1) for part in combinations]
        self._mean = torch.stack(combinations).mean(0)
        maps = [residuals.pulled_back(part, self.values) / sign for part in (*combinations, self._mean)]
        totals = torch.stack([signed @ part for part in maps])
        values = torch.from_numpy(counts @ torch.cat(maps[:-1], dim=1).numpy()).view(len(w), FOLDS, -1)
        shares = w.abs() * torch.from_numpy(counts @ residuals.exposure.numpy())
        held_out = totals[folds, torch.arange(len(folds))], values[torch.arange(len(w)), folds[blocks]]
        return Sums(held_out[0], totals[-1], exposures, held_out[1], w, shares, blocks)

    def _noise(self, blocks: Tensor, gram: sparse.csr_array) -> tuple[Tensor, Tensor, Tensor]:
        """Of some blocks: their prediction, the covariance of a unit of exposure, and an entry's size."""
        signed, absolute = self._sums[:, blocks].sum(1)
        prediction, squares = self._map.prediction(signed), torch.from_numpy(gram.toarray())
        covariance = self._map(self._map(squares, prediction).T, prediction) / self._exposures[blocks].sum()
        sizes = self.observed.entry_sizes(absolute[:-1].numpy(), squares.diagonal()[:-1].numpy(), 1.0)
        return (
            prediction,
            covariance / self._sign**2,
            torch.from_numpy(sizes) * self._map.scales / self._sign**2,
        )

    def _combinations(self, blocks: Tensor, gram: sparse.csr_array, targets: Tensor) -> Tensor:
        """From some blocks, the combinations (k, q) of the bins that follow each target."""
        tables, fitted, exposures = self.observed, self.fitted, self._exposures[blocks]
        prediction, noise, sizes = self._noise(blocks, gram)
        entry = sizes / exposures.sum()  # a bin that the simulation left empty is not known to be empty
        shares = np.sqrt(np.where(fitted, tables.weights / tables.weights.max(), 1))
        data = torch.from_numpy(tables.covariance_at((prediction + entry).numpy()) / shares / shares[:, None])
        looseness = LOOSENESS + (1 - LOOSENESS) * len(tables) / (len(tables) + self._sampled)
        noise = (
            noise.lerp(noise.diagonal().diag(), looseness) + (sizes * entry + 1e-6 * data.diagonal()).diag()
        )
        noise, data = noise[fitted][:, fitted], data[fitted][:, fitted]

        y = standardized(targets[blocks], exposures) * (exposures / exposures.sum()).sqrt()[:, None]
        sums = self._map(self._sums[0, blocks], prediction)[:, fitted] / self._sign
        colouring = torch.linalg.cholesky(noise)
        pulls = torch.linalg.solve_triangular(
            colouring.T, sums / exposures.sqrt().clamp(min=1e-9)[:, None], upper=True, left=False
        )
        # A parameter may move a few bins, or many neighbouring ones together, which takes few cosine waves.
        (in_bins, first), (in_waves, second) = _moments(y, pulls), _moments(y, self._waves(pulls, 2))
        slopes = in_bins.lerp(self._waves(in_waves, 3), (second - first).sigmoid()[:, None]) @ colouring.T
        combinations = targets.new_zeros(len(tables), targets.shape[1])
        total = torch.linalg.cholesky(noise + exposures.sum() * data)
        combinations[fitted] = torch.cholesky_solve(slopes.T / exposures.sum().sqrt(), total)
        for table, bins in zip(tables.tables, tables.slices, strict=True):
            if table.normalization == "area":  # adding a constant per entry changes nothing, so centre it
                combinations[bins] -= (
                    torch.from_numpy(table.divisors).outer(self.values[bins] @ combinations[bins])
                    / table.area
                )
        return combinations

    def _waves(self, scores: Tensor, kind: int) -> Tensor:
        """Each table's cosine transform; kind 3 undoes kind 2."""
        parts = scores.split([len(table) for table in self.observed.tables if table.weight], dim=1)
        return torch.cat([torch.from_numpy(dct(part.numpy(), kind, norm="ortho")) for part in parts], dim=1)

    def cumulants(
        self, directions: Tensor, main: int, sums: Sums, means: Tensor, near: Tensor
    ) -> tuple[Tensor, Tensor]:
        prediction, entries = (
            self._map.prediction(near @ self._sums[0]),
            self._map.scales / (near @ self._exposures),
        )
        expected = self.observed.pooled(prediction.numpy(), entries.numpy())
        combinations = self._mean @ directions
        covariance = combinations.T @ torch.from_numpy(self.observed.covariance_at(expected)) @ combinations
        return covariance, third_moments(combinations, torch.from_numpy(expected * self.observed.poisson))

    def test(self, near: Sequence[Samples], fit: AtFit | None) -> FitTest:
        if fit is None:
            comparison = self.observed.compare_events(Samples.concatenate(near))
        else:
            measured, noise, sizes = self._noise(self._exposures > -1, self._gram)
            shares = fit.shares / self._exposures
            prediction, variance = self._map.prediction(shares @ self._sums[0]), shares @ fit.shares
            entries = Entries((sizes * variance).numpy(), measured.numpy())
            noise = (noise * variance).numpy()
            comparison = self.observed.compare(prediction.numpy(), noise, fit.fitted, entries)
        return FitTest(comparison.p_value, disagreeing(comparison), comparison)


def disagreeing(comparison: Comparison) -> list[str]:
    """The tables that differ on their own, the worst first."""
    chances = {t.title: chi2.sf(t.chi2, t.ndf) for t in comparison.tables if t.weight and t.ndf}
    return sorted((title for title in chances if chances[title] < DISAGREEING), key=chances.__getitem__)


def _moments(targets: Tensor, pulls: Tensor) -> tuple[Tensor, Tensor]:
    """The shrunk products (q, k) of unit targets (blocks, q) with pulls (blocks, k), and their log evidence.

    What the targets cannot explain counts as noise, such as a narrow peak that each block has elsewhere.
    """
    basis = torch.linalg.qr(targets[:, : len(targets) // 2]).Q
    misses = (pulls - basis @ (basis.T @ pulls)).square() / (1 - basis.square().sum(1, keepdim=True)).clamp(
        min=0.1
    )
    noise = (targets.square().T @ misses).clamp(min=1).sqrt()
    shrunk, evidence = shrink(targets.T @ pulls / noise)
    return shrunk * noise, evidence - noise.log().sum(1)
