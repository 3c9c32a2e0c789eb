"""One run of the default method: rounds of simulating, fitting and searching, and the result at their end."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from advopt import seeds
from advopt.data.samples import Samples
from advopt.emulators.basins import spread_out
from advopt.emulators.region import Region
from advopt.errors import SimulatorError
from advopt.inference.estimate import Estimate
from advopt.inference.fit import Fit
from advopt.inference.flags import failure_flags, raise_flags
from advopt.inference.model import Model
from advopt.inference.prior import Prior
from advopt.inference.profiles import posterior_of
from advopt.inference.repeats import repetition_flags
from advopt.methods import rounds
from advopt.methods.search import Search
from advopt.result import Observer, Result, Step
from advopt.simulation.source import Block, EventSource, share
from advopt.summaries.pool import Pool
from advopt.summaries.summary import Summary

OUTLINE = 1024  # draws from the prior, which outline where the search starts
FINAL_REACH = 6.0  # times the region's width, which narrows the errors by under 1%
SNAPSHOTS = 10  # of the particles, which bring the noise of an error down to under 2%
EXPLORING = 0.15  # of the budget; until then, a mismatch sends the search elsewhere
NETWORK_AT, RETRAINING = 0.06, 2.5  # of the budget; and again when wide rounds have multiplied the events so
REVIEWS = 5  # rounds of learning from reused events, before any new ones
MIN_TESTED, TESTED_SHARE = 20, 0.25  # of the late rounds' events, the fit test takes at least these


@contextmanager
def _numerics() -> Iterator[None]:
    """NumPy's threads and torch's take turns here. With both spinning, many cores are slower than one."""
    with threadpool_limits(limits=1, user_api="blas"), torch.inference_mode(False), torch.no_grad():
        yield


class PooledRun:
    """It also learns from the blocks that the source already holds.

    Args:
        start: Points of the unit cube that outline where to search; by default, draws from the prior.

    Attributes:
        latest: The blocks of the last round.
        near: Those of all rounds since the last wide one.
    """

    def __init__(
        self,
        source: EventSource,
        summary: Summary,
        seed: int,
        observer: Observer,
        start: np.ndarray | None = None,
    ) -> None:
        self.source, self.summary, self.seed, self.observer = source, summary, seed, observer
        self.space, self.first_event, self.trained_at = source.space, source.spent, 0
        with _numerics():
            self.prior = Prior.of(self.space)
            start = self.prior.sample(OUTLINE, seeds.generator(seed, "start")) if start is None else start
            self.search = Search(self.space, self.prior, start)
        self.history: list[Step] = []
        self.latest: list[Block] = []
        self.near: list[Block] = []
        self.fit: Fit | None = None
        if source.reused and not source.rounds:
            self._review()

    def finish(self, events: int | None = None) -> Result:
        """Go on until the source has spent this many events; by default, its whole budget."""
        source, search = self.source, self.search
        budget = (events or source.budget) - self.first_event
        while (before := source.spent - self.first_event) < budget:
            rng = seeds.generator(self.seed, "round", source.rounds)
            if self.latest:
                self._report(
                    self._follow(budget, rng, settled=not search.wide or before > EXPLORING * budget)
                )
            plan = rounds.next_round(
                self.space, before, budget, search.known, source.policy.jobs, source.rounds_left
            )
            if self.latest:
                with _numerics():
                    search.aim(plan.width, rng)
            self.latest = self._recall(plan.points) or source.simulate(
                spread_out(search.support.numpy(), plan.points, rng), share(plan.events, plan.points)
            )
            self.near = [] if search.wide else self.near + self.latest
            after = source.spent - self.first_event
            # While the statistic sees next to nothing, only the network may yet find something.
            due = max(NETWORK_AT * budget, self.trained_at * (RETRAINING if search.known.loss < 0.5 else 1))
            if train := after > due and (search.wide or not self.trained_at):
                self.trained_at = after
            self._learn(train, steering=2 * after if after < budget else None)
        return self._conclude()

    @property
    def _latest_points(self) -> Tensor:
        return torch.from_numpy(np.array([block.point for block in self.latest]))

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
        points = self._latest_points
        for step in range(REVIEWS):
            last, rng = step == REVIEWS - 1, seeds.generator(self.seed, "review", step)
            if step:
                self._follow(events, rng, settled=last)
                search.aim(0.0 if last else 1.0, rng)
                nearest = Region.around(self.space, search.support).distance(points).argsort()
                self.latest = [
                    source.blocks[index] for index in nearest[: rounds.points_per_round(self.space)]
                ]
            self._learn(train=step == REVIEWS - 2, steering=None if last else 2 * events)
        if self.fit and self.fit.loss < 0.5:
            self.trained_at = min(int(self.fit.pool.sizes.sum()), source.budget)
            self.first_event -= self.trained_at

    @_numerics()
    def _learn(self, train: bool, steering: int | None) -> None:
        source, search = self.source, self.search
        lost = {failure.request.block for failure in source.failures}
        search.avoid(
            source.blocks, np.array([n in lost and not b.samples for n, b in enumerate(source.blocks)])
        )
        counts = np.array([self.summary.counted(block) for block in source.blocks])
        pool = Pool.gather(source.blocks, counts, search.region, self.latest)
        seed = seeds.derive(self.seed, "network", source.rounds) if train else None
        self.fit = Fit.of(self.summary, pool, search.outline, seed, steering, search.wide) if pool else None

    @_numerics()
    def _follow(self, budget: int, rng: np.random.Generator, settled: bool) -> Estimate:
        fit = self.fit.reconciled(self.search.domain.points) if self.fit and settled else self.fit
        return self.search.follow(fit, self.summary, self.source.blocks, budget, rng)

    def _report(self, estimate: Estimate) -> None:
        if self.history and self.history[-1].events == self.source.spent:
            return
        widths = self.space.numbers(self._latest_points.numpy()).std(axis=0).tolist()
        step = Step(
            self.source.spent,
            estimate.params,
            estimate.errors,
            dict(zip(self.space.names, widths, strict=True)),
            self.summary.metrics,
        )
        self.history.append(step)
        self.observer(step)

    def _at(self, estimate: Estimate) -> list[Samples]:
        """The events of the late blocks that lie among the posterior's draws, or else of the nearest few."""
        blocks = [block for block in self.near or self.latest if block.samples]
        if not blocks:
            return []
        distances = estimate.distances(np.array([block.point for block in blocks]))
        order = distances.argsort()
        events = np.cumsum([len(blocks[index].samples) for index in order])
        fewest = max(np.searchsorted(events, max(TESTED_SHARE * events[-1], MIN_TESTED)) + 1, 3)
        within = np.sum(distances < len(self.space) ** 0.5 + 0.5)
        return [blocks[index].samples for index in order[: max(within, fewest)]]

    @_numerics()
    def _conclude(self) -> Result:
        rng, domain = seeds.generator(self.seed, "conclusion", self.source.rounds), self.search.domain
        fit = self.fit.reconciled(domain.points) if self.fit else None
        model = Model([fit.term] if fit else [], self.prior)
        estimate = Estimate.of(self.space, model, domain.sample(model, FINAL_REACH, SNAPSHOTS, rng))
        self._report(estimate)
        point, parts = torch.from_numpy(estimate.point), self._at(estimate)
        if sum(map(len, parts)) < MIN_TESTED:
            raise SimulatorError(
                f"fewer than {MIN_TESTED} events near the estimate survived the simulator's cut and "
                "failures; raise the budget"
            )
        test = self.summary.test(parts, fit.at(point) if fit else None)
        flags = [
            *raise_flags(estimate, self.prior, fit, test),
            *repetition_flags(parts, self.summary.table),
            *failure_flags(self.source.failures, self.source.blocks, self.near),
        ]
        return Result(
            params=estimate.params,
            errors=estimate.errors,
            covariance=estimate.covariance,
            p_value=test.p_value,
            events=self.source.spent,
            valid=not any(flag.invalidates for flag in flags),
            flags=[flag.text for flag in flags],
            history=list(self.history),
            simulation_share=fit.term.simulation_share(point) if fit else 1.0,
            failures=[failure.record() for failure in self.source.failures],
            comparison=test.comparison,
            posterior=posterior_of(model, domain, estimate, rng),
        )
