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
from advopt.data.histograms.table import CERTAIN
from advopt.data.samples import Samples
from advopt.simulation.source import Block
from advopt.summaries.pool import Pool, sampled, standardized
from advopt.summaries.residuals import Residuals
from advopt.summaries.shifts import rejoined, shift_basis
from advopt.summaries.shrinkage import shrink
from advopt.summaries.staged.control import Control
from advopt.summaries.staged.tables import moments
from advopt.summaries.summary import MIN_SIGN, AtFit, FitTest, Summary, third_moments
from advopt.summaries.sums import Sums

FOLDS = 4
SAMPLED_ENTRIES = 8192  # of each block, from which noise is measured
LOOSENESS = 0.02  # the bins' correlations are loosened by this much, so that no combination looks exact
UNIT_WEIGHT = 0.01  # event weights whose mean is this close to 1 lose nothing by being divided by it
DISAGREEING = 0.01  # a table with a smaller chi-squared probability is named


@dataclass(frozen=True)
class Filled:
    """A block in the tables' m sums: the k bins first, and last a column that counts its events.

    Attributes:
        sums: Shape (2, m): of the entries times the weights, and times the weights' absolute values.
        squares: Shape (m,): of the squares of those products.
        rows, counts: A sample of its events, and their entries.
    """

    sums: np.ndarray
    squares: np.ndarray
    rows: np.ndarray
    counts: sparse.csr_array

    @classmethod
    def of(cls, tables: Histograms, block: Block) -> "Filled":
        samples = block.samples
        counts = sparse.vstack(
            [sparse.csr_array(tables.sums(p)) for p in samples.chunks(CHUNK)], format="csr"
        )
        weights = samples.event_weights
        rows = sampled(block, SAMPLED_ENTRIES * len(samples) // counts.nnz + 1)
        return cls(
            np.array([weights, np.abs(weights)]) @ counts,
            weights**2 @ counts.astype(float).power(2),
            rows,
            counts[rows],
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
            table.weight and (table.normalization != "area" or table.filling.entry_weight is not None)
            for table in self.observed.tables
        ):
            return events
        sums = self._fill(block).sums[1]
        return events * min(sums[: len(self.fitted)][self.fitted.numpy()].sum() / sums[-1], 1)

    def learn(self, pool: Pool, targets: Tensor, network_seed: int | None, steering: int | None) -> Sums:
        filled = [self._fill(block) for block in pool.blocks]
        self._sums = (
            torch.from_numpy(np.array([part.sums for part in filled])).transpose(0, 1) / pool.scales[:, None]
        )
        self._squares = (
            torch.from_numpy(np.array([part.squares for part in filled])) / pool.scales[:, None] ** 2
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
            smooth = (moments(self.observed) / residuals.scales[:, None]).nan_to_num(0, 0, 0)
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
        tables, bins = self.observed, len(self.observed)
        about = prediction.where(torch.from_numpy(~tables.ratios.profiled), self.values)  # as `Ratios` does
        # The sample may miss a rare bin. Counts have a floor on their noise, but means need their own.
        missed = (self._squares[blocks].sum(0) - squares.diagonal())[:bins].clamp(min=0) * self._map.scales**2
        covariance = (
            self._map(self._map(squares, about).T, about)
            + (missed * torch.from_numpy(~tables.counted)).diag()
        )
        covariance /= self._exposures[blocks].sum()
        sizes = tables.entry_sizes(absolute[:bins].numpy(), squares.diagonal()[:bins].numpy(), 1.0)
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
        stated = tables.covariance_at((prediction + entry).numpy(), prediction.numpy())
        data = torch.from_numpy(stated / shares / shares[:, None])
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
        shifts = torch.from_numpy(tables.shifts(prediction.numpy()))[fitted]
        slopes = (
            self._slopes(y, pulls, torch.linalg.solve_triangular(colouring, shifts, upper=False))
            @ colouring.T
        )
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

    def _slopes(self, targets: Tensor, pulls: Tensor, shifts: Tensor) -> Tensor:
        """Shape (q, k), from whitened pulls (blocks, k) and systematic shifts (k, s)."""
        basis = shift_basis(shifts)
        rest = pulls - pulls @ basis @ basis.T
        # A parameter may move a few bins, or many neighbouring ones together, which takes few cosine waves.
        in_bins, first, nothing = _moments(targets, rest)
        in_waves, second, _ = _moments(targets, self._waves(rest, 2))
        slopes = in_bins.lerp(self._waves(in_waves, 3), (second - first).sigmoid()[:, None])
        if not basis.numel():
            return slopes
        return rejoined(_moments(targets, pulls @ basis)[0], slopes, first.maximum(second) - nothing, basis)

    def _waves(self, scores: Tensor, kind: int) -> Tensor:
        """Each table's cosine transform; kind 3 undoes kind 2."""
        parts = scores.split([len(table) for table in self.observed.tables if table.weight], dim=1)
        return torch.cat([torch.from_numpy(dct(part.numpy(), kind, norm="ortho")) for part in parts], dim=1)

    def _occupancy(self, shares: Tensor) -> Tensor:
        """Each bin's divisor (k,) per unit of exposure in these parts of the blocks. In the pool it is 1."""
        signed, absolute = shares @ self._sums
        sign = (signed[-1] / absolute[-1]).clamp(min=MIN_SIGN)
        return self._map.divided(signed) / sign / (shares @ self._exposures)

    def cumulants(
        self, directions: Tensor, main: int, sums: Sums, means: Tensor, near: Tensor
    ) -> tuple[Tensor, Tensor]:
        prediction, entries = (
            self._map.prediction(near @ self._sums[0]),
            self._map.scales / (near @ self._exposures),
        )
        expected = self.observed.pooled(prediction.numpy(), entries.numpy())
        combinations = self._mean @ directions * self._occupancy(near)[:, None]
        stated = self.observed.covariance_at(expected, prediction.numpy())
        covariance = combinations.T @ torch.from_numpy(stated) @ combinations
        return covariance, third_moments(combinations, torch.from_numpy(expected * self.observed.poisson))

    def test(self, near: Sequence[Samples], fit: AtFit | None) -> FitTest:
        if fit is None:
            comparison = self.observed.compare_events(Samples.concatenate(near))
        else:
            measured, noise, sizes = self._noise(self._exposures > -1, self._gram)
            shares = fit.shares / self._exposures
            prediction, variance = self._map.prediction(shares @ self._sums[0]), shares @ fit.shares
            entries = Entries((sizes * variance).numpy(), measured.numpy())
            # A profile's bin may be fuller here than in the pool, or all but empty.
            occupancy = self._occupancy(shares).abs().clamp(min=1e-6)
            gains = (occupancy.clamp(min=1).sqrt() / occupancy).where(
                torch.from_numpy(self.observed.ratios.profiled), 1
            )
            noise = (noise * variance * gains.outer(gains)).numpy()
            comparison = self.observed.compare(prediction.numpy(), noise, fit.fitted, entries)
        notes = _cancelled_weights(self.observed, near)
        return FitTest(comparison.p_value, disagreeing(comparison), comparison, notes)


def _cancelled_weights(tables: Histograms, near: Sequence[Samples]) -> list[str]:
    """A note if the event weights have a size, which values per event are blind to. A zero is a cut."""
    names = [t.name for t in tables.tables if t.weight and t.normalization in ("event", "mean")]
    weights = np.concatenate([part.event_weights[part.event_weights != 0] for part in near])
    if not names or not len(weights):
        return []
    if abs(weights.mean() - 1) < max(UNIT_WEIGHT, CERTAIN * weights.std() / len(weights) ** 0.5):
        return []
    return [
        f"event weights: they average {weights.mean():.3g}, but that cancels in {', '.join(names[:3])}"
        f"{' and others' * (len(names) > 3)}, whose values are per unit of weight. To count it, return it as "
        "a column and name that as `entry_weight`, or fit an 'absolute' table in a channel"
    ]


def disagreeing(comparison: Comparison) -> list[str]:
    """The tables that differ on their own, the worst first."""
    chances = {t.title: chi2.sf(t.chi2, t.ndf) for t in comparison.tables if t.weight and t.ndf}
    return sorted((title for title in chances if chances[title] < DISAGREEING), key=chances.__getitem__)


def _moments(targets: Tensor, pulls: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The shrunk products (q, k) of unit targets (blocks, q) with pulls (blocks, k).

    With them come their log evidence (q,), and that of no slope at all.
    What the targets cannot explain counts as noise, such as a narrow peak that each block has elsewhere.
    """
    basis = torch.linalg.qr(targets[:, : len(targets) // 2]).Q
    misses = (pulls - basis @ (basis.T @ pulls)).square() / (1 - basis.square().sum(1, keepdim=True)).clamp(
        min=0.1
    )
    noise = (targets.square().T @ misses).clamp(min=1).sqrt()
    scores, volume = targets.T @ pulls / noise, noise.log().sum(1)
    shrunk, evidence = shrink(scores)
    return shrunk * noise, evidence - volume, -0.5 * scores.square().sum(1) - volume
