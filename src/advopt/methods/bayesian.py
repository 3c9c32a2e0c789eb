"""Bayesian optimization of an adaptive divergence, for `calibrate`, or of any loss, for `minimize`."""

from collections.abc import Iterator

from advopt.data.samples import Samples
from advopt.divergence.boosted import BoostedTrees
from advopt.divergence.checks import check_count, check_option
from advopt.divergence.family import Family
from advopt.divergence.sample_size import Sizing
from advopt.methods.handover import RESERVE, Guess, SearchThenPool
from advopt.methods.objective import Objective
from advopt.search.bayesian import BayesianOptimizer
from advopt.search.optimizer import SearchMethod
from advopt.simulation.source import EventSource
from advopt.space import Space

EVALUATIONS_PER_PARAMETER = 10  # at least, after the first points: a Gaussian process needs about as many


class Bayesian(SearchThenPool, SearchMethod):
    """A Gaussian process models the loss, and the next point is where it expects the most improvement.

    Args:
        family: Of the divergence; `BoostedTrees()` by default. `minimize` uses only `initial_points`.
        initial_points: Drawn uniformly, before the model is used.
        sizing: How the sample at each point is found: "growth" or "bisection".
        reserve: The share of the budget that is kept for the errors and the fit test.
    """

    def __init__(
        self,
        family: Family | None = None,
        initial_points: int = 5,
        sizing: Sizing = "growth",
        reserve: float = RESERVE,
    ) -> None:
        check_count("initial_points", initial_points, least=2)
        check_option("sizing", sizing, Sizing)
        self.family = BoostedTrees() if family is None else family
        self.initial_points, self.sizing, self.reserve = initial_points, sizing, reserve
        self.check_settings()

    def optimizer(self, space: Space, seed: int) -> BayesianOptimizer:
        return BayesianOptimizer(space, seed, self.initial_points)

    def search(self, source: EventSource, observed: Samples, seed: int, budget: int) -> Iterator[Guess]:
        fewest = self.initial_points + EVALUATIONS_PER_PARAMETER * len(source.space)
        objective = Objective(
            source, observed, self.family, seed, budget=budget, fewest=fewest, sizing=self.sizing
        )
        return objective.descend(self.optimizer(source.space, seed))
