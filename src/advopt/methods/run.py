"""One run of the default method: rounds of simulating, fitting and searching, and the result at their end."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from advopt import seeds
from advopt.emulators.basins import spread_out
from advopt.emulators.region import Region
from advopt.inference.estimate import Estimate
from advopt.inference.flags import failure_flags, raise_flags
from advopt.inference.learner import Fit, Learner, Lesson
from advopt.inference.model import Model
from advopt.inference.noise import noise_shares, total_information
from advopt.inference.prior import Prior
from advopt.inference.profiles import posterior_of
from advopt.inference.repeats import repetition_flags
from advopt.inference.shapes import MIN_TESTED
from advopt.inference.slopes import Slopes
from advopt.inference.statistics import recorded
from advopt.methods import rounds
from advopt.methods.allocation import allocate
from advopt.methods.search import Search
from advopt.result import Observer, Result, Step
from advopt.result.yields import Yields
from advopt.simulation.source import Block, EventSource, share
from advopt.summaries.summary import FitTest

OUTLINE = 1024  # draws from the prior, which outline where the search starts
FINAL_REACH = 6.0  # times the region's width, which narrows the errors by under 1%
SNAPSHOTS = 10, 30  # of the particles: the noise of an error is under 2%, or 1% where learning took longer
EXPLORING = 0.15  # of the budget; until then, a mismatch sends the search elsewhere
NETWORK_AT, RETRAINING = 0.06, 2.5  # of the budget; and again when wide rounds have multiplied the events so
REVIEWS = 5  # rounds of learning from reused events, before any new ones
TESTED_SHARE = 0.25  # of the late rounds' events, the fit test takes at least this
MAX_PASSES = 10  # over the same events, while the posterior still moves
STEADY = 0.5  # it has stopped once its centre and its widths change by less than this many of its widths


@contextmanager
def _numerics() -> Iterator[None]:
    """NumPy's threads and torch's take turns here. With both spinning, many cores are slower than one."""
    with threadpool_limits(limits=1, user_api="blas"), torch.inference_mode(False), torch.no_grad():
        yield


class PooledRun:
    """It also learns from the blocks that the source already holds.

    Args:
        learners: One for each channel.
        start: Points of the unit cube that outline where to search; by default, draws from the prior.
        axes, costs: Which parameters each simulator reads, and the cost of its events. By default, there is
            one, which reads all.

    Attributes:
        latest: The blocks of the last round.
        near: Those of all rounds since the last wide one.
        shares: Each simulator's share of the variance.
    """

    def __init__(
        self,
        source: EventSource,
        learners: Sequence[Learner],
        seed: int,
        observer: Observer,
        start: np.ndarray | None = None,
        axes: np.ndarray | None = None,
        costs: Sequence[float] = (1.0,),
    ) -> None:
        self.source, self.learners, self.seed, self.observer = source, learners, seed, observer
        self.space, self.first_event, self.trained_at = source.space, source.spent, 0
        self.axes = np.ones((1, len(self.space)), bool) if axes is None else axes
        self.costs, self.shares = np.array(costs), np.zeros(len(costs))
        self.usual = rounds.points_per_round(self.space, self.axes)
        self.iterates = any(learner.iterates for learner in learners)
        with _numerics():
            self.prior = Prior.of(self.space)
            start = self.prior.sample(OUTLINE, seeds.generator(seed, "start")) if start is None else start
            self.search = Search(self.space, self.axes, self.prior, start)
        self.history: list[Step] = []
        self.latest: list[Block] = []
        self.near: list[Block] = []
        if source.reused and not source.rounds:
            self._review()

    def finish(self, events: int | None = None) -> Result:
        """Go on until the source has spent this many events; by default, its whole budget."""
        source, search = self.source, self.search
        budget = (events or source.budget) - self.first_event
        kept = min(source.calls_left, 10**9) // 2 if events else 0  # calls, for the rest of the budget
        while (before := source.spent - self.first_event) < budget:
            rng = seeds.generator(self.seed, "round", source.rounds)
            if self.latest:
                self._report(
                    self._follow(budget, rng, settled=not search.wide or before > EXPLORING * budget)
                )
            plan = rounds.next_round(
                self.space,
                self.axes,
                before,
                budget,
                search.known,
                source.policy.jobs,
                source.rounds_left,
                source.calls_left - kept,
                any(producer.returns_tables for producer in source.producers),
            )
            if self.latest:
                with _numerics():
                    search.aim(plan.width, rng)
            self.latest = self._recall(plan.points) or self._simulate(plan, rng)
            self.near = [] if search.wide else self.near + self.latest
            after = source.spent - self.first_event
            # While the statistic sees next to nothing, only the network may yet find something.
            due = max(NETWORK_AT * budget, self.trained_at * (RETRAINING if search.known.loss < 0.5 else 1))
            if train := after > due and (search.wide or not self.trained_at):
                self.trained_at = after
            self._learn(source.rounds, train, steering=2 * after if after < budget or self.iterates else None)
        if self.iterates:
            self._settle()
        return self._conclude()

    def _simulate(self, plan: rounds.Round, rng: np.random.Generator) -> list[Block]:
        spent = np.array([sum(block.generated for block in own) for own in self._owned(self.source.blocks)])
        support = self.search.support.numpy()
        counts, events = allocate(plan, self.usual, spent, self.shares, self.costs)
        owners = np.flatnonzero(counts)
        return self.source.simulate(
            np.concatenate([spread_out(support, counts[o], rng, self.axes[o]) for o in owners]),
            np.concatenate([share(events[o], counts[o]) for o in owners]),
            owners.repeat(counts[owners]),
        )

    def _owned(self, blocks: Sequence[Block]) -> list[list[Block]]:
        return [[block for block in blocks if block.owner == owner] for owner in range(len(self.axes))]

    def _recall(self, wanted: int) -> list[Block]:
        """Stored rounds stand in for new ones. Another method's small rounds are taken several at a time."""
        blocks: list[Block] = []
        while len(blocks) < wanted / 2 and (stored := self.source.recall()):
            blocks += stored
        return blocks

    @_numerics()
    def _review(self) -> None:
        """Narrow the search on reused blocks alone. If they teach enough, they replace the early rounds."""
        source, search = self.source, self.search
        events, self.latest = sum(len(block.samples) for block in source.blocks), list(source.blocks)
        owned = self._owned(source.blocks)
        for step in range(REVIEWS):
            last, rng = step == REVIEWS - 1, seeds.generator(self.seed, "review", step)
            if step:
                self._follow(events, rng, settled=last)
                search.aim(0.0 if last else 1.0, rng)
                self.latest = []
                for blocks, axes, count in zip(owned, self.axes, self.usual, strict=True):
                    region = Region.around(self.space, search.support, axes=axes)
                    self.latest += [
                        blocks[i] for i in region.distance(self._points(blocks)).argsort()[:count]
                    ]
            self._learn(
                source.rounds, step == REVIEWS - 2, None if last and not self.iterates else 2 * events
            )
        responses = [response for fit in self._fits() for response in fit.responses.values()]
        if responses and all(response.loss < 0.5 for response in responses):
            pooled = {block for response in responses for block in response.pool.blocks}
            self.trained_at = min(sum(len(block.samples) for block in pooled), source.budget)
            self.first_event -= self.trained_at

    @_numerics()
    def _settle(self) -> None:
        """Learn from the same events again, each time around the latest posterior, until that stays put."""
        search, steering = self.search, 2 * self.source.spent + 1
        if not self.latest:
            self._learn(0, False, steering)
        for step in range(1, MAX_PASSES + 1):
            rng, earlier = seeds.generator(self.seed, "pass", self.source.rounds, step), search.draws
            self._follow(self.source.spent, rng, settled=True)
            search.aim(0.0, rng)
            (old, then), (new, now) = (
                torch.std_mean(search.region.unroll(d), 0) for d in (earlier, search.draws)
            )
            last = step == MAX_PASSES or bool(((now - then).hypot(new - old) < STEADY * old + 1e-12).all())
            self._learn(self.source.rounds + step, last, None if last else steering)
            if last:
                return

    def _points(self, blocks: Sequence[Block]) -> Tensor:
        return torch.from_numpy(np.array([block.point for block in blocks]).reshape(-1, len(self.space)))

    @_numerics()
    def _learn(self, step: int, train: bool, steering: int | None) -> None:
        source, search = self.source, self.search
        lost = {failure.request.block for failure in source.failures}
        failed = np.array([n in lost and not b.samples for n, b in enumerate(source.blocks)], bool)
        search.avoid(source.blocks, failed)
        lesson = Lesson(
            self._owned(list(compress(source.blocks, ~failed))),
            search.regions(),
            self.latest,
            search.outline,
            search.draws,
            search.blurred,
            search.distant(seeds.generator(self.seed, "distant", step)) if self.iterates else search.blurred,
            seeds.derive(self.seed, "network", step),
            train,
            steering,
            search.wide,
        )
        for learner in self.learners:
            learner.learn(lesson)

    def _fits(self, reconciled: bool = False) -> list[Fit]:
        fits = [learner.fit for learner in self.learners if learner.fit]
        return [fit.reconciled(self.search.domain.points) for fit in fits] if reconciled else fits

    @_numerics()
    def _follow(self, budget: int, rng: np.random.Generator, settled: bool) -> Estimate:
        fits = self._fits(reconciled=settled)
        estimate = self.search.follow(fits, self.learners, self.source.blocks, budget, rng)
        if len(self.axes) > 1:
            shares = self._noise_shares(fits, estimate)
            # A simulator in which nothing is seen yet may be the one that lacks events.
            unseen = max(shares.values(), default=0.0)
            self.shares = np.array([shares.get(owner, unseen) for owner in range(len(self.axes))])
        return estimate

    def _noise_shares(self, fits: Sequence[Fit], estimate: Estimate) -> dict[int | None, float]:
        return noise_shares(fits, self.prior, torch.from_numpy(estimate.point), self.search.region.ordered)

    def _report(self, estimate: Estimate) -> None:
        if self.history and self.history[-1].events == self.source.spent:
            return
        points = self._points(self.latest).numpy()
        widths = self.space.numbers(points).std(axis=0).tolist() if len(points) else []
        step = Step(
            self.source.spent,
            estimate.params,
            estimate.errors,
            dict(compress(zip(self.space.names, widths, strict=False), self.search.varied)),
            {name: value for learner in self.learners for name, value in learner.metrics.items()}
            | self._chi_squared(estimate),
        )
        self.history.append(step)
        self.observer(step)

    @_numerics()
    def _chi_squared(self, estimate: Estimate) -> dict[str, float]:
        if not (parts := [fit.chi_squared(torch.from_numpy(estimate.point)) for fit in self._fits()]):
            return {}
        squares, outputs = map(sum, zip(*parts, strict=True))
        return {"fit/chi-squared": squares, "fit/outputs": outputs}

    def _at(self, estimate: Estimate, blocks: Sequence[Block], axes: np.ndarray) -> list[Block]:
        """Of one simulator's blocks, those that lie among the posterior's draws, or else the nearest few."""
        if not blocks:
            return []
        distances = estimate.distances(self._points(blocks).numpy(), axes)
        order = distances.argsort()
        events = np.cumsum([len(blocks[index].samples) for index in order])
        fewest = max(np.searchsorted(events, max(TESTED_SHARE * events[-1], MIN_TESTED)) + 1, 3)
        within = np.sum(distances < axes.sum() ** 0.5 + 0.5)
        return [blocks[index] for index in order[: max(within, fewest)]]

    def describe(
        self, tests: Sequence[FitTest], near: Sequence[Sequence[Block]], estimate: Estimate, mode: Tensor
    ) -> tuple[FitTest, list[Yields]]:
        """The channels' tests as one, and their records."""
        return FitTest.joined(tests), []

    @_numerics()
    def _conclude(self) -> Result:
        source, domain = self.source, self.search.domain
        rng = seeds.generator(self.seed, "conclusion", source.rounds)
        for learner in self.learners:
            learner.fit = learner.fit and learner.fit.reconciled(domain.points)
        fits = self._fits()
        model = Model([fit.term for fit in fits], self.prior)
        estimate = Estimate.of(
            self.space, model, domain.sample(model, FINAL_REACH, SNAPSHOTS[self.iterates], rng)
        )
        self._report(estimate)
        posterior, point = posterior_of(model, domain, estimate, rng), torch.from_numpy(estimate.point)

        lost = {source.blocks[failure.request.block] for failure in source.failures}
        late = [block for block in self.near or self.latest if block.samples or block not in lost]
        near = [self._at(estimate, *entry) for entry in zip(self._owned(late), self.axes, strict=True)]
        covariance, tests, repeats = total_information(fits, self.prior, point[None])[0].inverse(), [], set()
        mode = torch.from_numpy(posterior.mode)
        for learner in self.learners:
            decided = (
                (learner.fit.term.information(point[None])[0] @ covariance).trace() if learner.fit else 0
            )
            tests.append(learner.test(near, point, mode, float(decided)))
            for owner in learner.owners:
                if parts := [part for block in near[owner] if (part := learner.read(block))]:
                    repeats.update(repetition_flags(parts, learner.table))
        for blocks in near:  # a detector would hide a generator's repeats
            if parts := [part for b in blocks if b.stages is not None and (part := b.stages.in_order)]:
                repeats.update(repetition_flags(parts, lambda samples: samples.flat))
        test, channels = self.describe(tests, near, estimate, mode)
        slopes = Slopes(estimate)
        scores = [learner.score(slopes) if slopes.names else None for learner in self.learners]
        flags = [
            *raise_flags(estimate, self.prior, fits, test),
            *sorted(repeats, key=lambda flag: flag.text),
            *failure_flags(source.failures, source.blocks, self.near),
        ]
        return Result(
            params=estimate.params,
            errors=estimate.errors,
            covariance=estimate.covariance,
            p_value=test.p_value,
            events=source.spent,
            valid=not any(flag.invalidates for flag in flags),
            flags=[flag.text for flag in flags],
            history=list(self.history),
            simulation_share=min(sum(self._noise_shares(fits, estimate).values()), 1.0) if fits else 1.0,
            failures=[failure.record() for failure in source.failures],
            comparison=test.comparison,
            posterior=replace(posterior, statistics=recorded(scores)),
            channels=channels,
            cheap_events=source.cheap,
        )
