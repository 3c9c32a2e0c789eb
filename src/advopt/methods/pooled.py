"""Pooled calibration, the default method. docs/method.md explains it.

Every simulated event is kept with its parameters. Each round learns from the pool a statistic t(x) that tells
the parameters apart, finds where its simulated mean equals its observed mean, and simulates there. Early
rounds spread nearly as wide as one event can resolve, which is what teaches t. Late rounds spread about a
standard error, which is what measures its mean.
"""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.stats import qmc

from advopt import seeds
from advopt.divergence.examples import REFERENCE_EVENTS, Examples
from advopt.divergence.neural.crossfit import CrossFit
from advopt.divergence.neural.discriminator import Discriminator
from advopt.divergence.neural.training import check_model
from advopt.divergence.statistic import fit_statistic
from advopt.errors import InputError
from advopt.inference.estimate import Estimate
from advopt.inference.flags import raise_flags
from advopt.inference.goodness import fit_test
from advopt.inference.likelihood import Likelihood
from advopt.inference.moments import block_moments
from advopt.inference.pool import Pool
from advopt.inference.selection import learnt_directions
from advopt.methods import rounds
from advopt.methods.method import Method
from advopt.result import Observer, Result, Step
from advopt.samples import Samples
from advopt.search.basins import balanced, find_basins, spread_out
from advopt.search.region import Region
from advopt.simulation.source import Block, EventSource, share
from advopt.space import Space

CAUTION = 2.0  # the search follows a posterior with this many times the variance
MIN_WIDTH = 0.002  # even the last round is blurred a little, so that no two points are the same
DOUBT = 0.15  # of the choices in wide rounds are drawn anew: a young statistic may rule one out wrongly
FIRST_TRY = 8  # with a precision to reach, the first attempt spends this many smallest budgets
MIN_GROWTH, MAX_GROWTH = 1.6, 4.0  # and each further attempt multiplies the events by a factor between these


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

    def run(self, source: EventSource, observed: Samples, seed: int, observer: Observer) -> Result:
        check_model(self.model, observed.event_shape)
        if unknown := [name for name in self.precision if name not in source.space.names]:
            raise InputError(f"precision names {unknown}, but the space has {source.space.names}")
        run = PooledRun(source, observed, self.model, seed, observer)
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
        support: Where the truth is looked for; in late rounds, a small part of the region.
        blind: Whether the statistic misses some parameter. The network is then retrained in every round.
    """

    def __init__(
        self,
        source: EventSource,
        observed: Samples,
        model: Discriminator,
        seed: int,
        observer: Observer,
        start: np.ndarray | None = None,
    ) -> None:
        self.source, self.observed, self.model = source, observed, model
        self.seed, self.observer, self.space = seed, observer, source.space
        self.order = seeds.generator(seed, "observed order").permutation(len(observed))
        if start is None:
            start = qmc.Sobol(len(self.space), rng=seeds.generator(seed, "start")).random(1024)
        self.region = self.support = Region(self.space, start)
        self.first_event = source.spent
        self.history: list[Step] = []
        self.network: CrossFit | None = None
        self.likelihood: Likelihood | None = None
        self.latest: list[Block] = []
        self.statistic: Callable[[np.ndarray], np.ndarray] = _nothing
        self.blind = False

    def finish(self, events: int | None = None) -> Result:
        """Go on until the source has spent this many events; by default, its whole budget."""
        source = self.source
        budget = (events or source.budget) - self.first_event
        while (before := source.spent - self.first_event) < budget:
            plan = rounds.next_round(self.space, before, budget, self.observed.effective_size)
            rng = seeds.generator(self.seed, "round", source.rounds)
            if self.likelihood:
                self._adapt(self.likelihood, plan.width, budget, rng)
            self.latest = self._recall(plan.points) or source.simulate(
                spread_out(self.support.points, plan.points, rng), share(plan.events, plan.points)
            )
            after = source.spent - self.first_event
            train = rounds.network_due(before, after, budget) or (self.network is not None and self.blind)
            self.likelihood = self._learn(train, last=after >= budget)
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

    def _learn(self, train: bool, last: bool) -> Likelihood:
        """Learn the statistic from the blocks in the region, and how its mean depends on the parameters."""
        source = self.source
        pool = Pool(source.blocks, self.region, recent=len(self.latest))
        coordinates = self.region.coordinates(pool.points)
        targets = pool.per_event(self.region.functions(pool.points))
        varying = np.ptp(targets, axis=0) > 0
        if not varying.any():
            self.statistic = _nothing
            return Likelihood.flat(self.region, pool.points)
        targets = (targets - targets.mean(axis=0))[:, varying] / targets.std(axis=0)[varying]
        reference = self.observed.values[self.order[:REFERENCE_EVENTS]]
        examples = Examples(pool.events, targets, pool.weights, pool.groups, reference)
        if train:
            self.network = CrossFit(self.model, examples, seeds.derive(self.seed, "network", source.rounds))
        statistic, values = fit_statistic(examples, self.network)
        directions = learnt_directions(examples, values, varying[: coordinates.shape[1]].sum())
        self.blind = directions.shape[1] < np.sum(self.space.levels == 0)
        observed = self.observed
        if not last and len(observed) > 2 * source.spent and observed.weights is None:  # enough to steer by
            observed = observed[self.order[: 2 * source.spent]]
        self.statistic = lambda events: statistic(events) @ directions
        seen = Samples(self.statistic(observed.values), observed.weights)
        moments = block_moments(pool, coordinates, values @ directions, seen, settled=last)
        return Likelihood.fit(self.region, pool.points, moments)

    def _adapt(self, likelihood: Likelihood, width: float, budget: int, rng: np.random.Generator) -> None:
        """Move the region and the support to the posterior, blurred by a share of what one event resolves."""
        if width < 1:
            likelihood, _ = likelihood.reconciled(self.support, self._latest_points, rng)
        posterior = likelihood.cautious(CAUTION).sample(self.support, rng)
        full_width = rounds.learning_width(len(self.space), self.observed.flat.shape[1], budget)
        centres = posterior[balanced(find_basins(posterior[:, self.space.ordered]), rng)]
        if width == 1:
            centres = self.region.doubt(centres, DOUBT, rng)

        def blurred(width: float) -> np.ndarray:
            return self.region.blur(centres, lambda points: likelihood.information(points) / width**2, rng)

        outline, draws = blurred(full_width), blurred(max(width, MIN_WIDTH) * full_width)
        self.region, self.support = Region(self.space, outline), Region(self.space, draws)
        if not self.history or self.history[-1].events < self.source.spent:
            self._report(Estimate.of(likelihood, posterior))

    def _report(self, estimate: Estimate) -> None:
        widths = self.space.numbers(self._latest_points).std(axis=0).tolist()
        step = Step(
            self.source.spent,
            estimate.params,
            estimate.errors,
            dict(zip(self.space.names, widths, strict=True)),
            self.network.metrics if self.network else {},
        )
        self.history.append(step)
        self.observer(step)

    def _conclude(self, likelihood: Likelihood) -> Result:
        rng = seeds.generator(self.seed, "conclusion", self.source.rounds)
        likelihood, match = likelihood.reconciled(self.support, self._latest_points, rng)
        estimate = Estimate.of(likelihood, likelihood.sample(self.support, rng, final=True))
        self._report(estimate)
        # The last round lies within about a standard error of the estimate.
        alike = (self._latest_points == estimate.point)[:, ~self.space.ordered].all(axis=1)
        blocks = [block for block, keep in zip(self.latest, alike, strict=True) if keep or alike.mean() < 0.5]
        simulated, scores = (
            Samples.concatenate([block.samples for block in blocks]),
            likelihood.scores(estimate.point),
        )
        test = fit_test(
            self.observed, simulated, self.model, lambda x: self.statistic(x) @ scores, match, self.seed
        )
        flags = raise_flags(estimate, likelihood, self._latest_points, test)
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
        )


def _nothing(events: np.ndarray) -> np.ndarray:
    return np.zeros((len(events), 0))
