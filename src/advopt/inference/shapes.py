"""The shape of one simulator's events: learn a statistic, emulate its mean, and compare with the data's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import torch
from scipy.stats import chi2
from torch import Tensor

from advopt.data.histograms import Histograms
from advopt.data.samples import Samples
from advopt.divergence.neural.discriminator import Discriminator
from advopt.emulators.emulator import Emulator
from advopt.emulators.regression import CALL_EFFECT
from advopt.errors import SimulatorError
from advopt.inference.ascent import Density, ascend
from advopt.inference.learner import Fit, Learner, Lesson
from advopt.inference.response import SLOPE_POINTS, Response, ceiling_of, suggested_bends
from advopt.inference.slopes import Slopes
from advopt.inference.terms import MeanTerm
from advopt.simulation.source import Block
from advopt.simulation.tables import Tables
from advopt.summaries.bins import BinSummary
from advopt.summaries.events import EventSummary
from advopt.summaries.pool import Pool
from advopt.summaries.score import Score
from advopt.summaries.selection import responsive
from advopt.summaries.staged.control import Control
from advopt.summaries.staged.sums import controlled, recombined
from advopt.summaries.summary import AtFit, FitTest, Summary
from advopt.summaries.sums import Sums
from advopt.summaries.tables import TableSummary

NEAR = 0.3  # the share of the events, the closest to the data, that show the data's noise
TENSION = 0.003  # a smaller chi-squared probability means that no parameters reproduce the observed mean
SETS = 4  # with their own priors, into which the main outputs are divided: strong ones are more curved
STARTS = 8  # of the search for the best match
MIN_TESTED = 20  # simulated events, for the fit test


Seen = Callable[[Samples], tuple[Samples, Any]]


def summary_of(observed: Samples | Histograms, model: Discriminator, seed: int) -> Summary:
    return BinSummary(observed) if isinstance(observed, Histograms) else EventSummary(observed, model, seed)


class ShapeLearner(Learner):
    """For a channel of one simulator, with no rate, weight or transform.

    Args:
        seen: From the simulator's events to those that pass the channel's cut, laid out as the data, and
            their positions.
    """

    fit: "ShapeFit | None"

    def __init__(
        self, summary: Summary, owner: int = 0, seen: Seen = lambda samples: (samples, slice(None))
    ) -> None:
        self.summary, self.owners, self.dimension = summary, [owner], summary.dimension
        self._seen = cache(lambda b: b if isinstance(b.samples, Tables) else b.part(*seen(b.samples)))

    def learn(self, lesson: Lesson) -> None:
        (owner,) = self.owners
        blocks = [self._seen(block) for block in lesson.blocks[owner]]
        recent = [self._seen(block) for block in lesson.recent if block.owner == owner]
        if isinstance(self.summary, BinSummary) and any(isinstance(b.samples, Tables) for b in blocks):
            self.summary = TableSummary(self.summary.observed)  # only a call shows what a simulator returns
        pool = self.summary.gather(blocks, lesson.regions[owner], recent)
        self.fit = ShapeFit.of(self.summary, owner, pool, lesson) if pool else None

    def counted(self, block: Block) -> float:
        return self.summary.counted(self._seen(block))

    def test(self, near: Sequence[Sequence[Block]], point: Tensor, mode: Tensor, fitted: float) -> FitTest:
        parts = [part for block in near[self.owners[0]] if (part := self.read(block))]
        if sum(map(len, parts)) < MIN_TESTED:
            raise SimulatorError(
                f"fewer than {MIN_TESTED} events near the estimate survived the simulator's cut and "
                "failures; raise the budget"
            )
        return self.summary.test(parts, self.fit.at(point) if self.fit else None)

    def score(self, slopes: Slopes) -> Score | None:
        if not self.fit:
            return None
        term = self.fit.term
        matrix = torch.linalg.solve(term.covariance, slopes.of(term.expected))
        offset = -term.expected(slopes.point[None])[0] @ matrix
        return self.summary.readout(self.fit.projection @ matrix, offset, slopes.names)

    @property
    def beyond(self) -> bool:
        return self.summary.beyond

    @property
    def metrics(self) -> dict[str, float]:
        return self.summary.metrics

    def table(self, samples: Samples) -> np.ndarray:
        return self.summary.table(samples)

    def read(self, block: Block) -> Samples:
        return self._seen(block).samples


@dataclass(frozen=True)
class ShapeFit(Fit):
    """For q guesses of the summary, and k outputs of the term.

    Attributes:
        projection: From the guesses to the outputs, shape (q, k).
        influence: From the pool's block means to the emulator's weights.
        match: The probability of the mismatch that no parameters can remove.
    """

    term: MeanTerm
    responses: dict[int, Response]
    pool: Pool
    projection: Tensor
    influence: Tensor
    match: float = 1.0
    warnings: Sequence[str] = ()

    @classmethod
    def of(cls, summary: Summary, owner: int, pool: Pool, lesson: Lesson) -> "ShapeFit | None":
        """None if nothing is seen to respond to the parameters."""
        (targets, main), steering = pool.targets(), lesson.steering
        if not main:
            return None
        plain = summary.learn(pool, targets, lesson.seed if lesson.train else None, steering)
        guesses, mixing = _controlled(summary, plain, pool, targets)
        found, loss = responsive(guesses, targets, main, bool(steering))
        if not found:
            return None
        # A triangular whitening keeps the first outputs, whose means are smoothest, free of the later ones.
        directions, first = torch.cat(found, dim=1), found[0].shape[1]
        noise = (guesses @ directions).covariance(pool.recent)
        directions = directions @ torch.linalg.cholesky(noise).inverse().T
        sets = [*directions[:, :first].tensor_split(min(first, SETS), dim=1), directions[:, first:]]
        parts = [guesses @ part for part in sets if part.numel()]
        means, variances = (
            [part.means for part in parts],
            [part.variances(pool.coordinates) for part in parts],
        )
        # The emulator's prior on the effect of a call is fixed. Smaller sizes widen it.
        sizes = pool.generated / max(summary.call_effect(mixing @ directions) / CALL_EFFECT**0.5, 1)
        emulator, whitening, influence = Emulator.fit(
            pool.region, pool.points, sizes, means, variances, not lesson.wide
        )
        if steering:  # the search need not wait until the effect of a call's size is known
            emulator = emulator.replace(call=2 * sizes[pool.recent].median())
        bends = suggested_bends(pool, torch.cat(means, dim=1)[:, :first], variances[0])

        directions, emulated = mixing @ directions @ whitening, emulator(pool.points)[0]
        near = _nearness(emulated.square().sum(1), guesses.exposures)
        covariance, skew = summary.cumulants(directions, first, plain @ directions, emulated, near)
        ceiling = ceiling_of(emulator, lesson.outline if steering else lesson.draws)
        term = MeanTerm(
            emulator=emulator,
            covariance=covariance,
            skew=skew,
            offset=torch.zeros_like(ceiling),
            ceiling=ceiling,
        )
        precision = (whitening @ whitening).inverse() * guesses.unevenness
        observed = float((1 / ((precision @ covariance).diagonal() + 1e-18)).median()) / summary.read
        if guesses is not plain:  # how far to spread the rounds depends on what one event itself resolves
            precision = (plain @ directions).covariance(pool.recent).inverse() * plain.unevenness
        response = Response(pool, emulator, precision, bends, loss, observed, pool.effective_share)
        return cls(term, {owner: response}, pool, directions, influence[0], warnings=summary.warnings)

    def cautious(self, points: Tensor, caution: float) -> Density:
        """A normal law's height counts only for the share of the outputs that the parameters use up.

        The others would hold the search where the emulator is known best, and it would shrink along a flat
        valley by chance.
        """
        region, few = self.pool.region, points[:: -(-len(points) // SLOPE_POINTS)]
        stretches = region.jacobian(region.unroll(few))[:, None, region.ordered]
        scales = region.whitening.inverse()[region.locate(few)[0]] * stretches
        information = self.term.information(few)[:, region.ordered][:, :, region.ordered]
        strengths = torch.linalg.eigvalsh(scales @ information @ scales.mT).clamp(min=0)
        used = float((strengths / (strengths + 1)).sum(1).mean()) / len(self.term.covariance)

        def density(points: Tensor) -> Tensor:
            squares, volume = self.term.normal(points)
            return -0.5 * (squares / caution + used * volume)

        return density

    def noise(self, point: Tensor) -> list[tuple[int | None, Tensor]]:
        term = self.term
        variances = term.emulator(point[None])[1][0].minimum(term.ceiling)
        scores = torch.linalg.solve(term.covariance + variances.diag(), term.emulator.slopes(point[None])[0])
        return [(owner, scores.T * variances @ scores) for owner in self.responses]

    def chi_squared(self, point: Tensor) -> tuple[float, int]:
        """With the mismatch that `reconciled` sets aside."""
        term = self.term.replace(offset=torch.zeros_like(self.term.offset))
        return float(term.normal(point[None])[0]), len(term.offset)

    def reconciled(self, points: Tensor) -> "ShapeFit":
        """A mismatch would pull the posterior to wherever the emulator is least certain.

        So the best match is sought with the uncertainty held fixed, and what chance cannot explain is set
        aside.
        """
        emulator, region = self.term.emulator, self.term.emulator.region
        variances = emulator(self.pool.points[self.pool.recent])[1].median(0).values
        whitening = torch.linalg.cholesky(self.term.covariance + variances.diag()).inverse().T

        def density(unrolled: Tensor) -> Tensor:
            return -0.5 * (emulator(region.roll(unrolled))[0] @ whitening).square().sum(1)

        cloud = region.unroll(points)
        starts = cloud[density(cloud).topk(STARTS).indices]
        ends, logs = ascend(
            density, starts, ((region.levels == 0) & region.axes).expand_as(starts), cloud, tolerance=0.1
        )
        squares, limit = -2 * float(logs.max()), chi2.isf(TENSION, len(variances))
        excess = 1 - (limit / max(squares, limit)) ** 2
        offset = excess * emulator(region.roll(ends[logs.argmax()][None]))[0][0]
        return replace(
            self, term=self.term.replace(offset=offset), match=float(chi2.sf(squares, len(variances)))
        )

    def at(self, point: Tensor) -> AtFit:
        emulator = self.term.emulator
        shares = emulator.features(emulator.region(point[None]))[0][:, 0] @ self.influence
        scores = self.projection @ self.term.scores(point)
        return AtFit(scores, shares, self.match, 0 if Control(self.pool.blocks) else scores.shape[1])


def _controlled(summary: Summary, plain: Sums, pool: Pool, targets: Tensor) -> tuple[Sums, Tensor]:
    """Guesses of the targets with as little noise as cheap events allow, and the matrix to them."""
    identity = torch.eye(plain.totals.shape[1], dtype=torch.float64)
    if not (control := Control(pool.blocks)):
        return plain, identity
    data = summary.cumulants(identity, len(identity), plain, plain.means, pool.recent.double())[0]
    return recombined(controlled(plain, pool, control), pool, targets, data * summary.read)


def _nearness(distances: Tensor, exposures: Tensor) -> Tensor:
    """A weight for each block, which falls off beyond the share of the events that is nearest the data."""
    distances, order = distances - distances.min(), distances.argsort()
    reach = distances[order[(exposures[order].cumsum(0) < NEAR * exposures.sum()).sum()]]
    return (-distances / (reach + 1e-12)).exp()
