"""Regression summaries of events (Fearnhead and Prangle 2012): the best guess of the parameters from one."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from advopt import seeds
from advopt.data.means import weighted_mean
from advopt.data.samples import Samples
from advopt.divergence.neural.discriminator import Discriminator
from advopt.divergence.neural.training import check_model
from advopt.summaries.crossfit import CrossFit
from advopt.summaries.examples import REFERENCE_EVENTS, Examples
from advopt.summaries.pool import Pool, sampled, scattered, standardized
from advopt.summaries.score import Score
from advopt.summaries.staged.targets import split_targets
from advopt.summaries.statistic import Statistic, fit_statistic
from advopt.summaries.summary import MIN_SIGN, AtFit, FitTest, Summary, third_moments
from advopt.summaries.sums import NOISE_EVENTS, TRUSTED_EVENTS, Sums
from advopt.summaries.two_sample import two_sample_test

MAX_TRAINING = 1 << 18  # events; the others are only evaluated, which bounds time and memory
MIN_TAUGHT = 6  # events of each block are trained on, at least
PER_REFERENCE = 8  # simulated events. With fewer reference events, the folds' offsets would add noise
CHUNK = 1 << 16  # observed events whose statistic is in memory at a time


class EventSummary(Summary):
    """Learns the statistic anew in each round, and keeps the latest, with its observed mean."""

    statistic: Statistic
    origin: Tensor

    def __init__(self, observed: Samples, model: Discriminator, seed: int) -> None:
        check_model(model, observed.event_shape)
        super().__init__(observed.dimension)
        self.observed, self.model, self.seed = observed, model, seed
        rng = seeds.generator(seed, "observed order")
        count = min(MAX_TRAINING // PER_REFERENCE, len(observed))
        if observed.weights is None:
            self.reference_rows = rng.choice(len(observed), count, replace=False)
        else:  # the reference must look like the weighted sample
            chances = observed.weights.clip(min=0)
            self.reference_rows = rng.choice(len(observed), count, p=chances / chances.sum())
        self.network: CrossFit | None = None

    def learn(self, pool: Pool, targets: Tensor, network_seed: int | None, steering: int | None) -> Sums:
        weights, taught = list(pool.weights()), _taught(pool)
        examples, joining = self._examples(pool, targets, weights, taught)
        typical, events = np.median(examples.reference[:REFERENCE_EVENTS], axis=0), examples.events
        self.beyond = bool(np.any((typical < events.min(axis=0)) | (typical > events.max(axis=0))))
        if network_seed is not None:
            self.network = CrossFit(self.model, examples, network_seed)
            self.metrics = self.network.metrics
        statistic, *parts = fit_statistic(examples, self.network)
        self.statistic, guesses = statistic @ joining, [part @ joining for part in parts]
        count = steering if steering and self.observed.weights is None else len(self.observed)
        self.read = min(count / len(self.observed), 1)
        self.origin = origin = self._observe(scattered(len(self.observed), count))

        everything = torch.cat(weights)
        sign = (everything.sum() / everything.abs().sum()).clamp(min=MIN_SIGN)
        totals, optimism = [], []
        sample: list[tuple[Tensor, Tensor, Tensor]] = []
        held_out, seen = (values.split([len(rows) for rows in taught]) for values in guesses)
        for block, values, w, rows, known, hoped in zip(
            pool.blocks, self._values(pool), weights, taught, held_out, seen, strict=True
        ):
            values[rows] = known
            values, chosen = (values - origin) / sign, sampled(block, NOISE_EVENTS)
            totals.append(w @ values)
            optimism.append(w[rows] @ (hoped - known) / sign)
            sample.append((values[chosen], w[chosen], torch.full(chosen.shape, len(sample))))
        values, w, blocks = map(torch.cat, zip(*sample, strict=True))
        sums, exposures = torch.stack(totals), torch.stack([own.abs().sum() for own in weights])
        self._sign = sign
        return Sums(sums, sums + torch.stack(optimism), exposures, values, w, w.abs(), blocks)

    def _values(self, pool: Pool) -> Iterator[Tensor]:
        """The statistic on each block's events. Small blocks are evaluated together."""
        batches = pool.sizes.cumsum(0) * math.prod(self.observed.event_shape) // (16 * CHUNK)
        for _, group in groupby(zip(batches.tolist(), pool.blocks, strict=True), key=lambda pair: pair[0]):
            parts = [block.samples.values for _, block in group]
            yield from self.statistic(np.concatenate(parts)).split([*map(len, parts)])

    def _examples(
        self, pool: Pool, targets: Tensor, weights: list[Tensor], taught: list[np.ndarray]
    ) -> tuple[Examples, Tensor]:
        """And the matrix that takes guesses of their targets to guesses of the given ones."""
        w = torch.cat([own[rows] for own, rows in zip(weights, taught, strict=True)])
        counts = torch.tensor([len(rows) for rows in taught])
        y, w, joining = split_targets(
            pool, standardized(targets.repeat_interleave(counts, dim=0), w.abs()), w, taught
        )
        rows = self.reference_rows[: max(REFERENCE_EVENTS, int(pool.sizes.sum()) // PER_REFERENCE)]
        events = np.concatenate([b.samples.values[own] for b, own in zip(pool.blocks, taught, strict=True)])
        return Examples.weighted(events, y, w, np.repeat(pool.groups, counts), self.observed.values[rows])[
            0
        ], joining

    def _observe(self, rows: np.ndarray) -> Tensor:
        """The statistic's mean over these observed events. The covariance of one is kept."""
        weights = self.observed.event_weights[rows]
        shares = weights / weights.sum()
        parts = (slice(start, start + CHUNK) for start in range(0, len(rows), CHUNK))
        chunks = ((self.statistic(self.observed.values[rows[part]]).numpy(), shares[part]) for part in parts)
        self._counted = float(1 / (shares @ shares))
        mean, self._covariance = map(torch.from_numpy, weighted_mean(chunks, self._counted))
        return mean

    def cumulants(
        self, directions: Tensor, main: int, sums: Sums, means: Tensor, near: Tensor
    ) -> tuple[Tensor, Tensor]:
        """From the simulation at the best fit, as in a likelihood; from the data, as far as they are many.

        Few events leave a wide posterior. Across it, the extra outputs' means are rough and their correlation
        with the main ones changes. Both would pass for information, so what is new in them counts for less.
        """
        shares = near[sums.blocks] * sums.copies * sums.shares
        shares, values = shares / shares.sum(), sums.values - means[sums.blocks] / self._sign
        values = values * self._sign
        trust = self._counted / (self._counted + 3 * TRUSTED_EVENTS * directions.shape[1])
        expected = values.T * shares @ values / self._counted
        covariance = torch.lerp(expected, directions.T @ self._covariance @ directions, trust)
        extra = torch.linalg.cholesky_ex(covariance).L[:, main:]
        return covariance + (1 / trust - 1) * extra @ extra.T, third_moments(
            values, shares
        ) / self._counted**2

    def readout(self, matrix: Tensor, offset: Tensor, names: list[str]) -> Score:
        matrix, offset = self._counted**-1 * matrix, self._counted**-1 * offset
        return Score.of(self.statistic, matrix, offset - self.origin @ matrix, self.observed, names)

    def test(self, near: Sequence[Samples], fit: AtFit | None) -> FitTest:
        def scores(events: np.ndarray) -> np.ndarray:
            return (self.statistic(events) @ fit.scores).numpy() if fit else np.zeros((len(events), 0))

        return two_sample_test(self.observed, near, self.model, scores, fit.match if fit else 1.0, self.seed)


def _taught(pool: Pool) -> list[np.ndarray]:
    """The rows of each block to train on.

    Blocks at the centre show no slope. They would only make the statistic steep wherever they have no events,
    as beyond a hard edge, and its mean far from normal. A call's first event is left out too: if it is
    unlike the others, small calls would teach the statistic to rely on it.
    """
    reach = pool.coordinates - pool.sizes.double() @ pool.coordinates / pool.sizes.sum()
    wanted = pool.sizes * (4 * reach.square().amax(1)).clamp(max=1)
    wanted = wanted.maximum(pool.sizes.clamp(max=MIN_TAUGHT))
    counts = (wanted * (MAX_TRAINING / wanted.sum()).clamp(max=1)).ceil().long()
    pairs = zip(pool.sizes.tolist(), counts.tolist(), strict=True)
    return [(size > 2) + scattered(size - (size > 2), count) for size, count in pairs]
