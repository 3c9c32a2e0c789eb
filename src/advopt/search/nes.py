"""The natural evolution strategy for reals, integers and choices.

The optimizer only decides what runs next: a descent, a probe around its end, or a restart.
"""

import math

import numpy as np

from advopt import seeds
from advopt.search import noise
from advopt.search.descent import Descent, Start
from advopt.search.optimizer import ROUNDING, Optimizer
from advopt.search.probe import LARGEST_SPACE, Probe
from advopt.search.restarts import Restarts
from advopt.search.strategy import Strategy
from advopt.space import Space

CHOICE_CROWD = 3.5  # choices add noise to every rank, so their populations are this many times larger
SPREAD_DRAWS = 64  # to measure the widths for display


def smallest_population(space: Space) -> int:
    """CMA-ES's default, which is about the least that still learns a covariance."""
    return int(4 + 3 * math.log(max(len(space), 2)))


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
    def tell(self, losses: np.ndarray, errors: np.ndarray | None = None) -> None:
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
            stuck = descent.stalled and not (self.strategy.plain or self.noisy)
            self._finished = descent.converged or stuck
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
