"""Natural evolution strategies for reals, integers and choices: the settings, and the optimizer.

The optimizer only decides what runs next: a descent, a probe around its end, or a restart.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal

import numpy as np

from advopt import seeds
from advopt.errors import InputError
from advopt.search import noise
from advopt.search.accelerated import AcceleratedDescent
from advopt.search.descent import Descent, PlainDescent, Start
from advopt.search.distributions import SearchDistribution
from advopt.search.optimizer import Optimizer, SearchMethod
from advopt.search.probe import LARGEST_SPACE, Probe
from advopt.search.product import Product
from advopt.search.restarts import Restarts
from advopt.search.rules import RULES, RuleName
from advopt.space import Space

LARGEST_FULL = 100  # a full covariance of more parameters takes too many evaluations to learn
CHOICE_CROWD = 3.5  # choices add noise to every rank, so their populations are this many times larger
PLAIN_RATE = 0.1  # the paper's
ROUNDING = 1e-10  # a relative change in a loss below this is arithmetic, not noise or progress
SPREAD_DRAWS = 64  # to measure the widths for display


def smallest_population(space: Space) -> int:
    """CMA-ES's default, which is about the least that still learns a covariance."""
    return int(4 + 3 * math.log(max(len(space), 2)))


@dataclass(frozen=True)
class Strategy(SearchMethod):
    """The settings of a natural evolution strategy. The defaults need no tuning.

    Setting `rule`, `learning_rate`, `ranks` or `distribution` gives plain NES, as in the paper: independent
    parameters, one fixed rate, and neither evolution paths nor a surrogate.

    Args:
        population: Draws in a generation, and so the size of a batch. By default 4 + 3 ln(parameters), and
            3.5 times that if there are choices.
        width: Of the first generation, as a share of each range.
        covariance: Whether to learn how parameters trade off. By default "full" for up to 100 of them.
        surrogate: Whether a quadratic model of the loss proposes one point in a generation.
        restarts: Whether to start again after converging. Without, the search ends there.
        rule: The update of discrete parameters.
        learning_rate: A fixed rate for every parameter.
        ranks: Whether utilities come from the ranks of the losses, or are the raw losses.
        distribution: Builds your own search distribution from the space, for each descent.
    """

    population: int | None = None
    width: float = 0.2
    covariance: Literal["full", "separable"] | None = None
    surrogate: bool = True
    restarts: bool = True
    rule: RuleName = "natural"
    learning_rate: float | None = None
    ranks: bool = True
    distribution: Callable[[Space], SearchDistribution] | None = None

    def __post_init__(self) -> None:
        population, rate = self.population, self.learning_rate
        if population is not None and not (isinstance(population, Integral) and population >= 4):
            raise InputError(f"the population must be a whole number of at least 4, got {population!r}")
        if not (isinstance(self.width, Real) and 0 < self.width <= 1):
            raise InputError(f"the width is a share of each range, above 0 and at most 1; got {self.width!r}")
        if self.covariance not in (None, "full", "separable"):
            raise InputError(f"the covariance must be 'full' or 'separable', got {self.covariance!r}")
        if self.rule not in list(RULES):
            raise InputError(f"the rule must be one of {', '.join(RULES)}; got {self.rule!r}")
        if rate is not None and not (isinstance(rate, Real) and 0 < rate < math.inf):
            raise InputError(f"the learning rate must be a positive number, got {rate!r}")
        if isinstance(self.distribution, SearchDistribution) or not callable(self.distribution or int):
            raise InputError("distribution must be a function or class that builds one from the space")
        if self.plain and self.covariance is not None:
            raise InputError("plain NES has no covariance setting; pass a Gaussian through `distribution`")

    @property
    def plain(self) -> bool:
        return (
            self.rule != "natural"
            or not self.ranks
            or (self.learning_rate, self.distribution) != (None, None)
        )

    def optimizer(self, space: Space, seed: int) -> "Evolution":
        if self.rule != "natural" and self.distribution is None and not space.levels.any():
            raise InputError(f"the rule {self.rule!r} is for integers and choices, and the space has neither")
        return Evolution(self, space, seed)

    def descent(self, space: Space, start: Start, rng: np.random.Generator) -> Descent:
        if not self.plain:
            full = (
                space.ordered.sum() <= LARGEST_FULL if self.covariance is None else self.covariance == "full"
            )
            return AcceleratedDescent(space, start, rng, bool(full), self.surrogate)
        if self.distribution is None:
            distribution: SearchDistribution = Product.over(space, start.width, start.centre)
        else:
            distribution = self.distribution(space)
            if not isinstance(distribution, SearchDistribution):
                raise InputError(f"distribution must return a SearchDistribution, got {distribution!r}")
            if (shape := tuple(distribution.sample(2, rng).shape)) != (2, len(space)):
                raise InputError(f"two draws of the distribution have shape {shape}, not {(2, len(space))}")
        return PlainDescent(
            distribution, start, rng, RULES[self.rule], self.learning_rate or PLAIN_RATE, self.ranks
        )


class Lowest:
    """The lowest loss seen, and its point."""

    def __init__(self, point: np.ndarray, loss: float = math.inf) -> None:
        self.point, self.loss = point, loss

    def offer(self, point: np.ndarray, loss: float) -> None:
        if loss < self.loss:
            self.point, self.loss = point, loss


class Evolution(Optimizer):
    """A batch holds the current stage's points, after any repeats that look for noise or see through it."""

    start: Start
    descent: Descent
    probe: Probe | None
    local: Lowest

    def __init__(self, strategy: Strategy, space: Space, seed: int) -> None:
        self.strategy, self.space, self.rng = strategy, space, seeds.generator(seed, "nes")
        crowd = 1 if space.ordered.all() else CHOICE_CROWD
        population = strategy.population or crowd * smallest_population(space)
        self.restarts = Restarts(space, int(population), strategy.width, self.rng, swaps=not strategy.plain)
        self.tally: noise.Tally | None = None
        self.batches = self.descents = 0
        self._finished, self._last_digit = False, 0.0
        start = self.restarts.first()
        self.record = Lowest(start.centre)
        self._begin(start)

    @property
    def noisy(self) -> bool:
        return self.tally is not None

    @property
    def finished(self) -> bool:
        return self._finished

    def ask(self) -> np.ndarray:
        points = self.probe.ask() if self.probe else self.start.completed(self.descent.ask())
        self.repeats = 0
        if self.tally is not None:
            self.repeats = noise.repeats(self.start.population)
            repeated = self.start.completed(self.descent.centre()[None])[0]
        elif self.batches.bit_count() == 1 and self.record.loss < math.inf:  # after 1, 2, 4, ... batches
            self.repeats, repeated = 1, self.record.point
        self.points = np.concatenate([[repeated] * self.repeats, points]) if self.repeats else points
        return self.points

    @np.errstate(all="ignore")  # infinite and huge losses are ranked like any other
    def tell(self, losses: np.ndarray) -> None:
        losses = np.where(np.isfinite(losses), losses, math.inf)
        whole = len(losses) == len(self.points)
        if self.repeats and len(losses) >= self.repeats:
            self._repeated(losses[: self.repeats])
        if not len(losses := losses[self.repeats :]):
            return
        best = losses.argmin()
        for lowest in (self.record, self.local):
            lowest.offer(self.points[self.repeats + best], losses.item(best))
        if not whole:
            return
        if not self._last_digit and self.record.loss < math.inf:
            self._last_digit = np.spacing(np.median(np.abs(losses[losses < math.inf])))
        self.batches += 1
        self.restarts.charge(len(self.points))
        if self.probe is not None:
            self._tell_probe(self.probe, losses)
        else:
            self._tell_descent(losses)

    def recommend(self) -> tuple[np.ndarray, float]:
        best = (self.tally and self.tally.best()) or self.record
        return best.point, best.loss

    @np.errstate(all="ignore")  # plain NES may have diverged
    def widths(self) -> np.ndarray:
        distribution = self.descent.distribution
        draws = distribution.sample(SPREAD_DRAWS, np.random.default_rng(0))
        return self.start.completed(np.nan_to_num(distribution.points(draws))).std(0)

    def metrics(self) -> dict[str, float]:
        return {"descents": self.descents, "population": self.start.population}

    def _repeated(self, losses: np.ndarray) -> None:
        if self.tally is None:
            change = abs(losses.item(0) - self.record.loss)
            if not ROUNDING * abs(self.record.loss) + self._last_digit < change < math.inf:
                return
            self.tally = noise.Tally(self.space)
            self.tally.add(self.points[0], losses)
            self.tally.end_descent()
        else:
            self.tally.add(self.points[0], losses)

    def _tell_descent(self, losses: np.ndarray) -> None:
        descent = self.descent
        descent.tell(losses, math.inf if self.noisy else self.record.loss)
        if not self.strategy.restarts:
            self._finished = descent.converged or (
                descent.stalled and not self.strategy.plain and not self.noisy
            )
        elif descent.converged or descent.stalled:
            promising = self.restarts.kind != "swap" or self.local.loss <= self.record.loss
            if promising and not (self.noisy or self.strategy.plain) and len(self.space) <= LARGEST_SPACE:
                self.probe = Probe(self.space, self.local.point, self.local.loss, self.rng)
            else:
                self._restart()

    def _tell_probe(self, probe: Probe, losses: np.ndarray) -> None:
        probe.tell(losses)
        if probe.done and not self.noisy and self.local.loss + ROUNDING * abs(self.local.loss) < probe.loss:
            found = self.local
            self._begin(self.restarts.polish(found.point))
            self.local = found
        elif probe.done or self.noisy:
            self._restart()

    def _restart(self) -> None:
        self._begin(self.restarts.next(self.recommend()[0], self.noisy))

    def _begin(self, start: Start) -> None:
        if self.tally is not None:
            self.tally.end_descent()
        self.start, self.probe = start, None
        self.descent = self.strategy.descent(*start.narrowed(self.space), self.rng)
        self.local = Lowest(start.centre)
        self.descents += 1
