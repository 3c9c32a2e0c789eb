"""Pooled calibration, the default method. docs/method.md explains it.

Every simulated event is kept with its parameters. Each round learns from the pool a statistic t(x) that tells
the parameters apart, finds where its simulated mean equals its observed mean, and simulates there. Early
rounds spread nearly as wide as one event can resolve, which is what teaches t. Late rounds spread about a
standard error, which is what measures its mean.
"""

from collections.abc import Mapping

import numpy as np
from scipy.stats import qmc
from threadpoolctl import threadpool_limits

from advopt import seeds
from advopt.data.histograms import Histograms
from advopt.data.samples import Samples
from advopt.divergence.neural.discriminator import Discriminator
from advopt.errors import InputError, SimulatorError
from advopt.inference import posterior
from advopt.inference.binned import Binned
from advopt.inference.estimate import Estimate
from advopt.inference.flags import failure_flags, raise_flags, repetition_flags
from advopt.inference.learner import Learner
from advopt.inference.likelihood import Likelihood
from advopt.inference.pool import Pool
from advopt.inference.response import has_many
from advopt.inference.unbinned import Unbinned
from advopt.methods import rounds
from advopt.methods.method import Method
from advopt.result import Observer, Result, Step
from advopt.search.basins import balanced, find_basins, spread_out
from advopt.search.hazard import Hazard
from advopt.search.region import Region
from advopt.simulation.source import Block, EventSource, share
from advopt.space import Space

CAUTION = 2.0  # the search follows a posterior with this many times the variance
MIN_WIDTH = 0.002  # even the last round is blurred a little, so that no two points are the same
DOUBT = 0.15  # of the choices in wide rounds are drawn anew: a young statistic may rule one out wrongly
WARY = 0.3  # a statistic cannot place data beyond all that it has seen, so the region shrinks only this much
REVIEWS = 5  # rounds of learning from reused events, before any new ones
MIN_TESTED = 20  # simulated events, for the fit test
FIRST_TRY = 8  # with a precision to reach, the first attempt spends this many smallest budgets
MIN_GROWTH, MAX_GROWTH = 1.6, 4.0  # and each further attempt multiplies the events by a factor between these

# NumPy's threads and torch's take turns here. With both spinning, sixteen cores were five times slower.
_one_numpy_thread = threadpool_limits.wrap(limits=1, user_api="blas")


class Pooled(Method):
    """Learns from every simulated event at once, and comes close to the statistical limit.

    Args:
        model: The network that helps learn the statistic and makes the fit test; by default, one that suits
            the events. It is copied, never changed.
        precision: Stop before the budget is spent, once each parameter named here has at most this error.
    """

    def __init__(
        self, model: Discriminator | None = None, precision: Mapping[str, float] | None = None
    ) -> None:
        if precision is not None and not (
            isinstance(precision, Mapping) and all(e > 0 for e in precision.values())
        ):
            raise InputError(f"precision must map parameter names to positive errors, got {precision!r}")
        self.model = Discriminator() if model is None else model
        self.precision = dict(precision or {})

    def identity(self) -> Discriminator:
        """A run can be continued with another precision, as it can with another budget."""
        return self.model

    def minimum_budget(self, space: Space) -> int:
        return rounds.smallest_budget(space)

    def run(
        self, source: EventSource, observed: Samples | Histograms, seed: int, observer: Observer
    ) -> Result:
        if unknown := [name for name in self.precision if name not in source.space.names]:
            raise InputError(f"precision names {unknown}, but the space has {source.space.names}")
        learner = (
            Binned(observed) if isinstance(observed, Histograms) else Unbinned(observed, self.model, seed)
        )
        run = PooledRun(source, learner, seed, observer)
        if not self.precision:
            return run.finish()
        target = FIRST_TRY * self.minimum_budget(source.space)
        while True:
            result = run.finish(target if target * MIN_GROWTH < source.budget else None)
            shortfall = max(result.errors[name] / error for name, error in self.precision.items()) ** 2
            if not source.remaining or (shortfall <= 1 and result.valid):
                return result
            target = round(source.spent * np.clip(1.2 * shortfall, MIN_GROWTH, MAX_GROWTH))


class PooledRun:
    """The state of one run. It also learns from the blocks that the source already holds.

    Args:
        start: Points of the unit cube that outline where to search; by default, everywhere.

    Attributes:
        region: Where the blocks that are learnt from lie.
        support: Where the next blocks are simulated; in late rounds, a small part of the region.
        latest: The blocks of the last round.
    """

    def __init__(
        self,
        source: EventSource,
        learner: Learner,
        seed: int,
        observer: Observer,
        start: np.ndarray | None = None,
    ) -> None:
        self.source, self.learner = source, learner
        self.seed, self.observer, self.space = seed, observer, source.space
        if start is None:
            start = qmc.Sobol(len(self.space), rng=seeds.generator(seed, "start")).random(1024)
        self.region = self.support = Region(self.space, start)
        self.first_event = source.spent
        self.history: list[Step] = []
        self.likelihood: Likelihood | None = None
        self.latest: list[Block] = []
        if source.reused and not source.rounds:
            self._review()

    def finish(self, events: int | None = None) -> Result:
        """Go on until the source has spent this many events; by default, its whole budget."""
        source = self.source
        budget = (events or source.budget) - self.first_event
        while (before := source.spent - self.first_event) < budget:
            size, jobs = self.learner.observed_events, source.policy.jobs
            plan = rounds.next_round(self.space, before, budget, size, jobs, source.rounds_left)
            rng = seeds.generator(self.seed, "round", source.rounds)
            if self.likelihood:
                self._report(self._adapt(self.likelihood, plan.width, budget, rng))
            else:
                self.support = Region(self.space, self.support.points, self._hazard())
            self.latest = self._recall(plan.points) or source.simulate(
                spread_out(self.support.points, plan.points, rng), share(plan.events, plan.points)
            )
            after = source.spent - self.first_event
            # While the statistic misses a parameter, only the network may yet find it.
            train = rounds.network_due(before, after, budget) or (
                self.learner.blind and bool(self.learner.metrics)
            )
            self.likelihood = self._learn(train, steering=2 * after if after < budget else None)
        assert self.likelihood
        return self._conclude(self.likelihood)

    @property
    def _latest_points(self) -> np.ndarray:
        return np.array([block.point for block in self.latest])

    def _recall(self, wanted: int) -> list[Block]:
        """Stored rounds stand in for new ones. Another method's small rounds are taken several at a time."""
        blocks: list[Block] = []
        while len(blocks) < wanted / 2 and (stored := self.source.recall()):
            blocks += stored
        return blocks

    def _review(self) -> None:
        """Narrow the search on reused blocks alone. If they teach enough, they replace the early rounds."""
        source = self.source
        events = sum(len(block.samples) for block in source.blocks)
        points = np.array([block.point for block in source.blocks])
        for step in range(REVIEWS):
            if self.likelihood:
                self._adapt(
                    self.likelihood,
                    0.0 if step == REVIEWS - 1 else 1.0,
                    events,
                    seeds.generator(self.seed, "review", step),
                )
            nearest = np.argsort(self.support.distance(points))[: 2 * rounds.points_per_round(self.space)]
            self.latest = [source.blocks[index] for index in nearest]
            self.likelihood = self._learn(
                train=step == REVIEWS - 2, steering=None if step == REVIEWS - 1 else 2 * events
            )
        if not self.learner.blind:
            useful = sum(
                len(source.blocks[index].samples) for index in np.flatnonzero(self.region.contains(points))
            )
            self.first_event -= min(useful, source.budget)

    @_one_numpy_thread
    def _learn(self, train: bool, steering: int | None) -> Likelihood:
        pool = Pool.gather(self.source.blocks, self.region, self.latest)
        seed = seeds.derive(self.seed, "network", self.source.rounds) if train else None
        return self.learner.learn(pool, self.region, seed, steering)

    def _hazard(self) -> Hazard | None:
        empty = np.array([not block.samples for block in self.source.blocks])
        if not empty.any():
            return None
        points, first = np.unique([block.point for block in self.source.blocks], axis=0, return_index=True)
        return Hazard(points, empty[first])

    @_one_numpy_thread
    def _adapt(self, likelihood: Likelihood, width: float, budget: int, rng: np.random.Generator) -> Estimate:
        """Move the region and the support to the posterior, blurred by a share of what one event resolves."""
        if hazard := self._hazard():
            self.support = Region(self.space, self.support.points, hazard)
        domain = self._domain()
        if width < 1:  # earlier, a mismatch should send the search to explore
            likelihood, _ = posterior.reconciled(likelihood, domain, self._latest_points, rng)
        draws = posterior.sample(likelihood.cautious(CAUTION), domain, rng)
        full_width = rounds.learning_width(len(self.space), self.learner.dimension, budget)
        centres = draws[balanced(find_basins(draws[:, self.space.ordered]), rng)]
        if width == 1:
            centres = self.region.doubt(centres, DOUBT, rng)

        def blurred(width: float) -> np.ndarray:
            def precision(points: np.ndarray) -> np.ndarray:
                information = likelihood.information(points)
                return np.eye(len(information)) / WARY**2 if self.learner.beyond else information / width**2

            return self.region.blur(centres, precision, rng)

        outline, inner = blurred(full_width), blurred(max(width, MIN_WIDTH) * full_width)
        self.region = Region(self.space, outline, offsets=likelihood.offsets)
        self.support = Region(self.space, inner, hazard)
        return Estimate.of(likelihood, draws)

    def _domain(self) -> Region:
        """Where the truth is looked for. An expansion holds beyond the support, so the search can travel."""
        if has_many(self.region):
            return Region(self.space, self.region.points, self.support.hazard, self.region.offsets)
        return self.support

    def _report(self, estimate: Estimate) -> None:
        if self.history and self.history[-1].events == self.source.spent:
            return
        widths = self.space.numbers(self._latest_points).std(axis=0).tolist()
        step = Step(
            self.source.spent,
            estimate.params,
            estimate.errors,
            dict(zip(self.space.names, widths, strict=True)),
            self.learner.metrics,
        )
        self.history.append(step)
        self.observer(step)

    @_one_numpy_thread
    def _conclude(self, likelihood: Likelihood) -> Result:
        rng = seeds.generator(self.seed, "conclusion", self.source.rounds)
        domain = self._domain()
        likelihood, match = posterior.reconciled(likelihood, domain, self._latest_points, rng)
        estimate = Estimate.of(likelihood, posterior.sample(likelihood, domain, rng, final=True), final=True)
        self._report(estimate)
        # The last round lies within about a standard error of the estimate.
        alike = (self._latest_points == estimate.point)[:, ~self.space.ordered].all(axis=1)
        parts = [
            block.samples
            for block, keep in zip(self.latest, alike, strict=True)
            if keep or alike.mean() < 0.5
        ]
        parts = [part for part in parts if part]
        if sum(map(len, parts)) < MIN_TESTED:
            raise SimulatorError(
                f"fewer than {MIN_TESTED} events near the estimate survived the simulator's cut and "
                "failures; raise the budget"
            )
        test = self.learner.test(likelihood, estimate.point, parts, match)
        flags = [
            *raise_flags(estimate, likelihood, self._latest_points, test),
            *repetition_flags(parts, self.learner.table),
            *failure_flags(self.source.failures, self.source.blocks, self.latest),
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
            simulation_share=likelihood.simulation_share(estimate.point),
            failures=[failure.record() for failure in self.source.failures],
            comparison=test.comparison,
        )
