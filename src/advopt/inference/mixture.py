"""From a channel's processes to its term: learn cells, sum each process in them, and add those up."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from advopt import seeds
from advopt.analysis.analysis import Analysis
from advopt.analysis.channel import Channel
from advopt.analysis.process import Process
from advopt.analysis.view import View
from advopt.data.histograms import Histograms
from advopt.data.samples import Samples
from advopt.divergence.neural.discriminator import Discriminator
from advopt.divergence.neural.training import check_model
from advopt.emulators.region import Region
from advopt.errors import SimulatorError
from advopt.inference.learner import Learner, Lesson
from advopt.inference.mixture_fit import MixtureFit
from advopt.inference.nodes import STEERING_EVENTS, Place, refined
from advopt.inference.observations import Observation, ObservedEvents, ObservedTables
from advopt.inference.shapes import MIN_TESTED
from advopt.inference.slopes import Slopes
from advopt.simulation.source import Block
from advopt.summaries.cells import Cells
from advopt.summaries.generated import Generated
from advopt.summaries.pool import Pool, scattered
from advopt.summaries.score import Score
from advopt.summaries.scores import Scores
from advopt.summaries.summary import FitTest
from advopt.summaries.two_sample import MAX_EVENTS, MAX_RATIO, two_sample_test

FINAL_EVENTS = 1 << 19  # are learnt from at the end, which leaves under 1% of the errors to gain
FINAL_VALUES = 1 << 22  # events times parameters, which bounds the memory
REGRESSED = 1 << 13  # events of each process, which centre the result's score to about 1% of its spread
FEWEST_CELLS, MOST_CELLS = 4, 32
EMULATED = 10  # an emulated cell has about this many coefficients, each with the noise of a stored one
PER_CELL = 10  # simulated events per observed one. With fewer, those that cross a cell's edge make it rough


class MixtureLearner(Learner):
    """For a channel with rates, stored events, a weight or a transform.

    Attributes:
        views, sources: Each process as this channel sees it, and its simulator; None for stored events.
        sharing: For each view, the others that have the same events.
        events: How many unweighted events the data are worth.
    """

    fit: MixtureFit | None

    def __init__(self, analysis: Analysis, channel: Channel, model: Discriminator, seed: int) -> None:
        self.channel, self.space, self.model, self.seed = channel, analysis.space, model, seed
        self.views = [View(channel, p, self.space, analysis.reads(p)) for p in channel.processes]
        self.sources = [analysis.owner(process) for process in channel.processes]
        self.owners = sorted({owner for owner in self.sources if owner is not None})
        self.axes, self.iterates, observed = analysis.axes, True, channel.observed
        self.dimension = observed.dimension if isinstance(observed, Samples) else len(observed.tables)
        if isinstance(observed, Samples):
            check_model(model, observed.event_shape)
            self.events = max(observed.effective_size if observed else 0, 1)
        else:
            self.events = max(float(np.sum((observed.values / observed.errors) ** 2)), 1)
        stored = [(view, events) for view in self.views if (events := view.process.stored) is not None]
        self._stored = {view: Generated.of(view, [events], [len(events)]) for view, events in stored}
        self.sharing = {view: _sharing(analysis, view) for view in self.views}
        self._metrics: dict[str, float] = {}

    def read(self, block: Block) -> Samples:
        """Lists of particles all get the data's layout."""
        samples, observed = block.samples, self.channel.observed
        return samples.matching(observed) if samples.is_list and isinstance(observed, Samples) else samples

    def table(self, samples: Samples) -> np.ndarray:
        tables = self.channel.observed
        return (
            tables.counts(samples) if isinstance(tables, Histograms) and not samples.is_rows else samples.flat
        )

    def counted(self, block: Block) -> float:
        return float(np.count_nonzero(block.samples.event_weights))

    @property
    def metrics(self) -> dict[str, float]:
        return self._metrics

    def generated(self, blocks: Sequence[Sequence[Block]]) -> list[Generated]:
        """Each process's stored events, or those of its simulator's blocks as one sample."""
        return [
            self._stored[view] if owner is None else Generated.simulated(view, blocks[owner])
            for view, owner in zip(self.views, self.sources, strict=True)
        ]

    def learn(self, lesson: Lesson) -> None:
        parts, self.fit = [], None
        for view, owner in zip(self.views, self.sources, strict=True):
            if owner is None:
                parts.append(self._stored[view])
                continue
            blocks, pool = lesson.blocks[owner], None
            if blocks and self.axes[owner].any():
                sizes = np.array([block.generated for block in blocks])
                pool = Pool.gather(blocks, sizes, lesson.regions[owner], lesson.recent)
            if not (pool if self.axes[owner].any() else blocks):
                return
            parts.append(Generated.simulated(view, pool.blocks if pool else blocks, pool))

        rng, place = seeds.generator(lesson.seed, self.channel.name), Place.of(self.space, lesson)
        region, centre = place
        observation = self._observation(parts, lesson, region, centre, rng)
        total = None if self.channel.has_rates else self.events
        made = [refined(p, observation, lesson, place, self._uses(p, centre), total, rng) for p in parts]
        used, integrals, templates = zip(*made, strict=True)
        self.fit = MixtureFit(observation, used, integrals, templates, self.sources, centre, lesson.draws)

    def _uses(self, part: Generated, point: Tensor) -> float:
        """In how many processes and channels one of its events counts."""
        if not (others := self.sharing[part.view]) or not part.events:
            return 1.0
        events = part.events[scattered(len(part.events), STEERING_EVENTS // 8)]
        own, *rest = (view.counting(point, events) for view in (part.view, *others))
        return 1 + sum(np.isin(own, rows).sum() for rows in rest) / max(len(own), 1)

    def _observation(
        self,
        parts: Sequence[Generated],
        lesson: Lesson,
        region: Region,
        centre: Tensor,
        rng: np.random.Generator,
    ) -> Observation:
        if isinstance(observed := self.channel.observed, Histograms):
            return ObservedTables(observed)
        rows = STEERING_EVENTS if lesson.steering else min(FINAL_EVENTS, FINAL_VALUES // len(self.space))
        scores = Scores.of(parts, lesson.draws, region, rows, bool(lesson.steering), rng)
        weights = [part.at(centre, np.inf, rng).event_weights for part in parts]
        noise = sum(w @ w * (EMULATED if part.pool else 1) for w, part in zip(weights, parts, strict=True))
        worth = sum(w.sum() for w in weights) ** 2 / max(noise, 1e-300)
        count = int(np.clip(worth / self.events / PER_CELL, FEWEST_CELLS, MOST_CELLS))
        cells, metrics = Cells.learn(
            scores, self.events, count, None if lesson.steering else self.model, lesson.seed
        )
        self._metrics = metrics or self._metrics
        return ObservedEvents(observed, cells, self.channel.has_rates)

    def score(self, slopes: Slopes) -> Score | None:
        """The cells' features that best give the score, smoothed by a regression on the statistic."""
        fit, observed = self.fit, self.channel.observed
        if not (fit and isinstance(fit.observation, ObservedEvents) and isinstance(observed, Samples)):
            return None
        if not (statistic := (cells := fit.observation.cells).statistic):
            return None
        rng = seeds.generator(self.seed, f"score of {self.channel.name}")
        if not (model := Samples.concatenate([p.at(slopes.point, REGRESSED, rng) for p in fit.parts])):
            return None
        changes = slopes.of(fit.expected_sums)
        scores = cells(model, np.zeros(len(model), int)) @ fit.spread.pinverse(1e-10) @ changes
        shares = torch.tensor(model.event_weights).abs()
        shares, values = shares / shares.sum(), statistic(model.values) @ cells.scales
        centre, total = shares @ values, fit.expected_sums(slopes.point[None])[0, -1].clamp(min=1e-300)
        roots = shares.sqrt()[:, None]
        matrix = (roots * (values - centre)).pinverse(1e-5) @ (roots * scores)
        offset = self.channel.has_rates * changes[-1] / total - centre @ matrix
        return Score.of(statistic, cells.scales @ matrix, offset, observed, slopes.names)

    def test(self, near: Sequence[Sequence[Block]], point: Tensor, mode: Tensor, fitted: float) -> FitTest:
        """Pearson's test of the sums, and for enough events a classifier's of all that the sums miss."""
        if not self.fit:
            raise SimulatorError(
                f"too few calls succeeded to fit the channel {self.channel.name!r}; raise the budget"
            )
        test, observed, observation = self.fit.test(mode, fitted), self.channel.observed, self.fit.observation
        if not isinstance(observation, ObservedEvents) or not isinstance(observed, Samples):
            return test
        rng, parts = seeds.generator(self.seed, f"test of {self.channel.name}"), self.generated(near)
        counts = self.fit.counts(mode).abs()
        wanted = min(MAX_RATIO * len(observed), MAX_EVENTS) * counts / counts.sum().clamp(min=1e-300)
        mixture = Samples.concatenate([p.at(mode, float(n), rng) for p, n in zip(parts, wanted, strict=True)])
        if not all(side and side.effective_size > 2 * MIN_TESTED for side in (observed, mixture)):
            return test

        def scores(events: np.ndarray) -> np.ndarray:
            statistic = observation.cells.statistic
            return statistic(events).numpy() if statistic else np.zeros((len(events), 0))

        other = two_sample_test(observed, [mixture], self.model, scores, 1.0, self.seed)
        return replace(FitTest.joined([test, other]), columns=other.columns)


def _sharing(analysis: Analysis, view: View) -> list[View]:
    """The other processes, in any channel, that have the same events."""
    own, owner = view.process, analysis.owner(view.process)

    def same(other: Process) -> bool:
        if own.stored is None or other.stored is None:
            return analysis.owner(other) == owner
        return np.array_equal(own.stored.values, other.stored.values)

    return [
        View(channel, process, analysis.space, analysis.reads(process))
        for channel in analysis.channels
        for process in channel.processes
        if (process is not own or channel is not view.channel) and same(process)
    ]
