"""The settings of a natural evolution strategy, and the kind of descent that they select."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal

import numpy as np

from advopt.errors import InputError
from advopt.search.accelerated import AcceleratedDescent
from advopt.search.descent import Descent, PlainDescent, Start
from advopt.search.distributions import SearchDistribution
from advopt.search.product import Product
from advopt.search.rules import RULES, RuleName
from advopt.space import Space

LARGEST_FULL = 100  # a full covariance of more parameters takes too many evaluations to learn
PLAIN_RATE = 0.1  # the paper's


@dataclass(frozen=True)
class Strategy:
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
        fixed = self.learning_rate is not None or self.distribution is not None
        return fixed or self.rule != "natural" or not self.ranks

    def descent(self, space: Space, start: Start, rng: np.random.Generator) -> Descent:
        if self.plain:
            distribution, rate = self._distribution(space, start, rng), self.learning_rate or PLAIN_RATE
            return PlainDescent(distribution, start, rng, RULES[self.rule], rate, self.ranks)
        covariance = self.covariance or ("full" if space.ordered.sum() <= LARGEST_FULL else "separable")
        return AcceleratedDescent(space, start, rng, covariance == "full", self.surrogate)

    def _distribution(self, space: Space, start: Start, rng: np.random.Generator) -> SearchDistribution:
        if self.distribution is None:
            if self.rule != "natural" and not space.levels.any():
                raise InputError(f"the rule {self.rule!r} is for integers and choices; the space has neither")
            return Product.over(space, start.width, start.centre)
        distribution = self.distribution(space)
        if not isinstance(distribution, SearchDistribution):
            raise InputError(f"distribution must return a SearchDistribution, got {distribution!r}")
        if (shape := tuple(distribution.sample(2, rng).shape)) != (2, len(space)):
            raise InputError(f"two draws of the distribution have shape {shape}, not {(2, len(space))}")
        return distribution
