"""Pooled calibration, the default method. docs/method.md explains it.

Every simulated event is kept with its parameters. Each round learns from the pool a statistic t(x) that tells
the parameters apart, finds where its simulated mean equals its observed mean, and simulates there. Early rounds
spread about as wide as one event can resolve, which is what teaches t. Late rounds spread a few standard
errors, which is what measures its mean.
"""

import math
import os

import numpy as np
from scipy.stats import qmc

from advopt import seeds
from advopt.divergence.neural.crossfit import CrossFit
from advopt.divergence.neural.discriminator import Discriminator
from advopt.divergence.neural.training import check_model
from advopt.divergence.statistic import fit_statistic
from advopt.inference.estimate import Estimate
from advopt.inference.flags import raise_flags
from advopt.inference.goodness import fit_test
from advopt.inference.likelihood import Likelihood
from advopt.inference.moments import block_moments
from advopt.inference.pool import Pool
from advopt.methods.method import Method
from advopt.result import Observer, Result, Step
from advopt.samples import Samples
from advopt.search.region import Region
from advopt.simulation.source import Block, EventSource, share
from advopt.space import Space

# Rounds end at these shares of the budget, and spread their points this many times the learning width.
SCHEDULE = (
    (0.02, 1),
    (0.04, 1),
    (0.065, 1),
    (0.1, 1),
    (0.15, 1),
    (0.21, 1),
    (0.28, 1),
    (0.42, 0.35),
    (0.65, 0.1),
    (1.0, 0),
)
NETWORK_AT = (
    0.1,
    0.28,
)  # shares of the budget at which the network is trained; ridge fits are redone every round
MIN_BLOCK = 6  # events per point, so that each block shows its own noise
MIN_ROUNDS = 4
CAUTION = 4.0  # the next round covers twice the posterior's width
SIGNIFICANT = 3.5  # a target that is learnt less clearly than this is left out of the statistic
PARTICLES, FINAL_PARTICLES = 400, 3000


def points_per_round(space: Space) -> int:
    """Enough to see a slope in every direction, yet few, since a simulator may pay to start at each."""
    return 12 + 4 * int(np.where(space.ordered, 1, space.levels).sum())


def learning_width(space: Space) -> float:
    """In units of what one event resolves. Narrower with more parameters, whose effects add up."""
    return float(os.environ.get("W", 1.0)) / len(space) ** 0.25


class Pooled(Method):
    """Learns from every simulated event at once, and comes close to the statistical limit.

    Args:
        model: The network that helps learn the statistic and makes the fit test; by default, one that suits
            the events. It is copied, never changed.
    """

    def __init__(self, model: Discriminator | None = None) -> None:
        self.model = Discriminator() if model is None else model

    def minimum_budget(self, space: Space) -> int:
        return (MIN_ROUNDS + 1) * MIN_BLOCK * points_per_round(space)

    def run(self, source: EventSource, observed: Samples, seed: int, observer: Observer) -> Result:
        check_model(self.model, observed.event_shape)
        return PooledRun(source, observed, self.model, seed, observer).finish()


class PooledRun:
    """The state of one run. It uses the blocks that the source already holds, and spends what is left.

    Args:
        start: Points of the unit cube that outline where to search; by default, everywhere.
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
        self.source, self.observed, self.model, self.seed, self.observer = (
            source,
            observed,
            model,
            seed,
            observer,
        )
        self.space = source.space
        self.order = seeds.generator(seed, "observed order").permutation(len(observed))
        if start is None:
            start = qmc.Sobol(len(self.space), rng=seeds.generator(seed, "start")).random(1024)
        self.region = Region(self.space, start)
        self.candidates = start
        self.network: CrossFit | None = None
        self.history: list[Step] = []
        self.first_round, self.first_event = source.rounds, source.spent

    def finish(self) -> Result:
        source = self.source
        while True:
            rng = seeds.generator(self.seed, "round", source.rounds)
            before = self._progress()
            blocks = source.recall() or self._simulate()
            latest = np.array([block.point for block in blocks])
            train = any(before < mark - 0.005 <= self._progress() for mark in NETWORK_AT)
            likelihood = self._learn(train)
            if not source.remaining:
                return self._conclude(likelihood, blocks, latest, rng)
            self._adapt(likelihood, latest, rng)

    def _progress(self) -> float:
        return (self.source.spent - self.first_event) / (self.source.budget - self.first_event)

    def _plan(self) -> tuple[int, int, float]:
        """The next round's points, events and relative width."""
        source = self.source
        points = points_per_round(self.space) * (2 if source.rounds == self.first_round else 1)
        smallest = MIN_BLOCK * points
        for end, width in SCHEDULE:
            events = round((end - self._progress()) * (source.budget - self.first_event))
            if events >= smallest / 2:
                events = max(events, smallest)
                if source.remaining - events >= smallest:
                    return points, events, width
                break
        return min(points, max(source.remaining // MIN_BLOCK, 1)), source.remaining, 0.0

    def _simulate(self) -> list[Block]:
        count, events, _ = self._plan()
        return self.source.simulate(self.candidates[:count], share(events, count))

    def _learn(self, train: bool) -> Likelihood:
        """Learn the statistic from the blocks in the region, and how its mean depends on the parameters."""
        source = self.source
        points = np.array([block.point for block in source.blocks])
        recent = np.array([block.round == source.rounds - 1 for block in source.blocks])
        usable = np.array([block.samples.event_weights.any() for block in source.blocks])
        pool = Pool(source.blocks, (self.region.contains(points) | recent) & usable)
        targets = pool.per_event(self.region.functions(pool.points))
        targets = targets[:, np.ptp(targets, axis=0) > 0]
        targets = (targets - targets.mean(axis=0)) / targets.std(axis=0)
        if train:
            seed = seeds.derive(self.seed, "network", source.rounds)
            self.network = CrossFit(self.model, pool.events, targets, pool.weights, pool.numbers, seed)
        statistic, values = fit_statistic(pool.events, targets, pool.weights, pool.numbers, self.network)
        learnt = statistic.significance > SIGNIFICANT
        observed = self.observed
        if source.remaining and len(observed) > 2 * source.spent:  # enough to steer by
            observed = observed[self.order[: 2 * source.spent]]
        moments = block_moments(
            pool, values[:, learnt], statistic(observed.values)[:, learnt], observed.event_weights
        )
        if os.environ.get("DBG"):
            print(
                source.spent,
                len(pool.events),
                statistic.significance.round(0),
                [type(b).__name__ + str(round(float(r.coefficients.norm()), 2)) for b, r in statistic.fits],
                statistic.network is not None,
            )
        return Likelihood.fit(self.region, pool.points, moments)

    def _adapt(self, likelihood: Likelihood, latest: np.ndarray, rng: np.random.Generator) -> None:
        """Narrow or move the region, and choose the next points."""
        _, _, width = self._plan()
        full_width = learning_width(self.space)
        if width < 1:
            likelihood, _ = likelihood.reconciled(latest, PARTICLES, rng)
        outline = likelihood.widened(full_width, CAUTION).sample(PARTICLES, rng)
        draws = (
            outline if width == 1 else likelihood.widened(width * full_width, CAUTION).sample(PARTICLES, rng)
        )
        self.region = Region(self.space, outline)
        self.candidates = _spread_out(draws, points_per_round(self.space), rng)
        self._report(Estimate.of(likelihood, likelihood.sample(PARTICLES // 2, rng)))
        if os.environ.get("DBG"):
            print(
                "    ",
                [(round(g.length, 1), g.outputs.tolist()) for g in likelihood.response.groups],
                self.history[-1],
            )

    def _report(self, estimate: Estimate) -> None:
        widths = self.space.numbers(self.candidates).std(axis=0).tolist()
        step = Step(
            self.source.spent,
            estimate.params,
            estimate.errors,
            dict(zip(self.space.names, widths, strict=True)),
            self.network.metrics if self.network else {},
        )
        self.history.append(step)
        self.observer(step)

    def _conclude(
        self, likelihood: Likelihood, blocks: list[Block], latest: np.ndarray, rng: np.random.Generator
    ) -> Result:
        likelihood, match = likelihood.reconciled(latest, PARTICLES, rng)
        estimate = Estimate.of(likelihood, likelihood.sample(FINAL_PARTICLES, rng))
        self._report(estimate)
        simulated = Samples.concatenate([block.samples for block in blocks])
        test = fit_test(self.observed, simulated, self.model, self.seed)
        flags = raise_flags(estimate, likelihood, latest, test, match)
        simulation = likelihood.predict(estimate.point[None])[1][0, : len(self.space)].sum()
        observation = likelihood.covariance.diagonal()[: len(self.space)].sum()
        return Result(
            params=estimate.params,
            errors=estimate.errors,
            covariance=estimate.covariance,
            p_value=test.p_value,
            events=self.source.spent,
            valid=not any(flag.invalidates for flag in flags),
            flags=[flag.text for flag in flags],
            history=self.history,
            simulation_share=float(simulation / (simulation + observation)) if observation else 1.0,
        )


def _spread_out(draws: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """A stratified choice: the draws are halved again and again along their widest axis, and each part gives one."""
    scaled = draws / np.maximum(draws.std(axis=0), np.finfo(float).tiny)

    def choose(rows: np.ndarray, wanted: int) -> list[int]:
        if wanted == 1 or len(rows) == 1:
            return [rng.choice(rows)] * wanted
        rows = rows[np.argsort(scaled[rows, scaled[rows].std(axis=0).argmax()])]
        cut = math.ceil(len(rows) * (wanted // 2) / wanted)
        return choose(rows[:cut], wanted // 2) + choose(rows[cut:], wanted - wanted // 2)

    return draws[choose(np.arange(len(draws)), count)]
