"""Methods that search with an adaptive divergence, then hand over to pooled calibration for the errors."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Real

import numpy as np

from advopt import seeds
from advopt.data.samples import Samples
from advopt.divergence.family import Family, checked_family
from advopt.divergence.sample_size import SMALLEST
from advopt.errors import BudgetError, InputError
from advopt.inference.shapes import ShapeLearner
from advopt.methods.method import Method
from advopt.methods.pooled import Pooled
from advopt.methods.run import PooledRun
from advopt.result import Observer, Result, Step
from advopt.search.distributions import mirror
from advopt.simulation.source import EventSource, ReplayError
from advopt.space import Space
from advopt.summaries.events import EventSummary

RESERVE = 0.35  # by default; the errors come from these events, so a much smaller share makes them wide
MIN_EVALUATIONS = 8  # of the smallest size: fewer are no search
MIN_ROUNDS, MAX_ROUNDS = 2, 10  # where rounds are limited, the last stage keeps half, within what it can use
OUTLINE_POINTS = 512
GENEROSITY = 2.0  # an optimizer's widths are optimistic, and the last stage narrows faster than it travels
MIN_WIDTH = 0.01  # of a range, in case an optimizer has collapsed onto a point
DOUBT = 0.5  # the share of an outline whose choices are drawn anew


@dataclass(frozen=True)
class Guess:
    """Where a search stands.

    Attributes:
        point: Its recommendation (d,), in the unit cube.
        widths: The spread (d,) of the search around it, if known.
        metrics: For the dashboard.
        costs: The events that each evaluation since the last guess took.
    """

    point: np.ndarray
    widths: np.ndarray | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    costs: Sequence[int] = ()

    def step(self, space: Space, events: int) -> Step:
        spread = {} if self.widths is None else space.spread(self.point, self.widths)
        return Step(events, space.decode(self.point), widths=spread, metrics=self.metrics)

    def outline(self, space: Space, rng: np.random.Generator) -> np.ndarray | None:
        """A generous cloud around the point. It takes in neighbouring integers, and every choice."""
        if self.widths is None:
            return None
        cell = np.divide(1, space.levels, out=np.zeros(len(space)), where=space.levels > 0)
        widths = np.maximum(GENEROSITY * self.widths, np.maximum(cell, MIN_WIDTH))
        shape = OUTLINE_POINTS, len(space)
        choices = np.where(rng.random(shape) < DOUBT, rng.random(shape), self.point)
        return np.where(space.ordered, mirror(rng.normal(self.point, widths, shape)), choices)


class SearchThenPool(Method):
    """A subclass sets `family` and `reserve`, calls `check_settings`, and implements `search`.

    Attributes:
        family: Of the divergence that the search minimizes.
        reserve: The share of the budget that is kept for the last stage.
    """

    family: Family
    reserve: float

    @abstractmethod
    def search(self, source: EventSource, observed: Samples, seed: int, budget: int) -> Iterator[Guess]:
        """The optimizer alone, until the source has spent `budget` events. Only retries can go beyond."""

    def check_settings(self) -> None:
        checked_family(self.family)
        if not (isinstance(self.reserve, Real) and 0 <= self.reserve < 1):
            raise InputError(f"the reserve is a share of the budget, from 0 to below 1; got {self.reserve!r}")

    def minimum_budget(self, space: Space) -> int:
        return Pooled().minimum_budget(space) + MIN_EVALUATIONS * SMALLEST

    def run(self, source: EventSource, observed: Samples, seed: int, observer: Observer) -> Result:
        pooled, space = Pooled(self.family.model), source.space
        summary = EventSummary(observed, pooled.model, seed)
        kept = max(round(self.reserve * source.budget), pooled.minimum_budget(space))
        guess, history = Guess(np.full(len(space), 0.5)), []
        if rounds := source.policy.rounds:
            source.held_back = min(max(rounds // 2, MIN_ROUNDS), MAX_ROUNDS)
        # A resumed search may ask for other events than are stored. The last stage then adopts those.
        # It also takes over if the rounds run out, or retries have used the events that were planned on.
        with suppress(ReplayError, BudgetError):
            for guess in self.search(source, observed, seed, source.budget - kept):
                history.append(guess.step(space, source.spent))
                observer(history[-1])
        source.held_back = 0
        start = guess.outline(space, seeds.generator(seed, "outline"))
        result = PooledRun(source, [ShapeLearner(summary)], seed, observer, start).finish()
        return replace(result, history=history + result.history)
