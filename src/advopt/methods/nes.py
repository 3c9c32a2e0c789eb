"""Natural evolution strategies on an adaptive divergence, for `calibrate`, or on any loss, for `minimize`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from advopt.data.samples import Samples
from advopt.divergence.boosted import BoostedTrees
from advopt.divergence.family import Family
from advopt.methods.handover import RESERVE, Guess, SearchThenPool
from advopt.methods.objective import Objective
from advopt.search.nes import Evolution, smallest_population
from advopt.search.optimizer import SearchMethod
from advopt.search.strategy import Strategy
from advopt.simulation.source import EventSource
from advopt.space import Space

GENERATIONS = 10  # at least; in fewer, the search distribution hardly moves


class NES(SearchThenPool, SearchMethod):
    """A natural evolution strategy for reals, integers and choices. The defaults need no tuning.

    Args:
        family: Of the divergence that `calibrate` minimizes; `BoostedTrees()` by default.
        reserve: The share of `calibrate`'s budget that is kept for the errors and the fit test.
        settings: Those of `advopt.search.strategy.Strategy`: `population`, `width`, `covariance`,
            `surrogate`, `restarts`, `rule`, `learning_rate`, `ranks` and `distribution`.
    """

    def __init__(self, family: Family | None = None, reserve: float = RESERVE, **settings: Any) -> None:
        self.strategy = Strategy(**settings)
        self.family, self.reserve = BoostedTrees() if family is None else family, reserve
        self.check_settings()

    def optimizer(self, space: Space, seed: int) -> Evolution:
        return Evolution(self.strategy, space, seed)

    def search(self, source: EventSource, observed: Samples, seed: int, budget: int) -> Iterator[Guess]:
        # Each evaluation costs events, so choices don't get the larger population that they do in `minimize`.
        population = self.strategy.population or smallest_population(source.space)
        optimizer = Evolution(replace(self.strategy, population=population), source.space, seed)
        fewest = GENERATIONS * population
        return Objective(source, observed, self.family, seed, budget=budget, fewest=fewest).descend(optimizer)
