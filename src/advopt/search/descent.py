"""One descent of a natural evolution strategy, from a start until it has nothing more to find."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
import torch

from advopt.search.discrete import Discrete
from advopt.search.distributions import BaseGaussian, SearchDistribution
from advopt.search.product import Product
from advopt.search.ranking import utilities
from advopt.search.rules import Rule, natural
from advopt.space import Space

RESOLUTION = 1e-13  # losses that agree to this relative precision differ only by rounding
PATIENCE = 10, 5  # generations without progress: a constant, and so many for each parameter


@dataclass(frozen=True)
class Start:
    """Where and how a descent begins.

    Attributes:
        centre: A point in the unit cube.
        width: Of the reals and integers, in the unit cube.
        population: Draws in a generation.
        odds: Of the values of each choice, shape (choices, most levels). None starts at `centre`'s values.
        hope: The descent ends when its losses spread less than this share of their distance to the record.
        free: The columns to search, by default all. The others stay at `centre`.
    """

    centre: np.ndarray
    width: float
    population: int
    odds: np.ndarray | None
    hope: float
    free: np.ndarray | None = None

    def narrowed(self, space: Space) -> tuple[Space, "Start"]:
        """The space of the free parameters, and this start within it."""
        if self.free is None:
            return space, self
        names = [space.names[column] for column in self.free]
        inner = replace(self, centre=self.centre[self.free], free=None)
        return Space({name: space.parameters[name] for name in names}), inner

    def completed(self, points: np.ndarray) -> np.ndarray:
        """Points (n, free parameters) in the whole space."""
        if self.free is None:
            return points
        whole = self.centre[None].repeat(len(points), 0)
        whole[:, self.free] = points
        return whole


class Descent(ABC):
    """Draws generations and notices when to stop. A subclass says how the distribution learns.

    Attributes:
        converged: The draws no longer differ in any way that doubles can show.
        stalled: It has stopped improving, or can't be expected to beat the record.
    """

    def __init__(self, distribution: SearchDistribution, start: Start, rng: np.random.Generator) -> None:
        self.distribution, self.start, self.rng = distribution, start, rng
        self.converged = self.stalled = False
        self._history: list[float] = []
        self._hopeless = 0

    def ask(self) -> np.ndarray:
        self.draws = self.distribution.sample(self.start.population, self.rng)
        return self.distribution.points(self.draws)

    @abstractmethod
    def tell(self, losses: np.ndarray, record: float) -> None:
        """Learn from the losses of the last `ask`. `record` is the lowest loss of any descent."""

    @np.errstate(all="ignore")
    def centre(self) -> np.ndarray:
        """The typical point; the middle of the cube, once the distribution has diverged."""
        return np.nan_to_num(self.distribution.points(self.distribution.centre()[None])[0], nan=0.5)

    def _judge(self, ordered: np.ndarray, record: float) -> None:
        """Update the verdicts from a generation's sorted losses."""
        best, typical, size = ordered.item(0), ordered.item((len(ordered) + 1) // 3), len(self.start.centre)
        tolerance = max(self.start.hope * (best - record), RESOLUTION * abs(best))
        hopeless = best == typical or typical - best <= tolerance < math.inf
        self._hopeless = self._hopeless + 1 if hopeless else 0
        self._history.append(typical)
        # The median of the latest generations against that of earlier ones, since a best loss may be luck.
        window = max(PATIENCE[0] + PATIENCE[1] * size, len(self._history) // 5) // 3
        if self._hopeless >= 2 + size // 8:
            self.stalled = True
        elif len(self._history) >= 3 * window and len(self._history) % (1 + window // 20) == 0:
            late, early = sorted(self._history[-window:]), sorted(self._history[-3 * window : -2 * window])
            self.stalled |= late[window // 2] >= early[window // 2]


class PlainDescent(Descent):
    """The algorithm of "Discrete Natural Evolution Strategies": one rule, one fixed learning rate.

    As in the paper, the rule is for the discrete factors; Gaussians always take the natural gradient.
    Without `ranks`, a draw's utility is minus its loss over the population size.
    """

    def __init__(
        self,
        distribution: SearchDistribution,
        start: Start,
        rng: np.random.Generator,
        rule: Rule,
        learning_rate: float,
        ranks: bool,
    ) -> None:
        if not isinstance(distribution, Product):
            distribution = Product([(distribution, range(len(start.centre)))])
        super().__init__(distribution, start, rng)
        self.product, self.rule, self.learning_rate, self.ranks = distribution, rule, learning_rate, ranks

    @np.errstate(all="ignore")
    def ask(self) -> np.ndarray:
        points = super().ask()
        if not np.isfinite(points).all():  # raw losses can throw a Gaussian to infinity
            self.converged = True
        return np.nan_to_num(points, nan=0.5)

    def tell(self, losses: np.ndarray, record: float) -> None:
        self._judge(np.sort(losses), record)
        if self.ranks:
            weights = utilities(losses) / 2  # then their sizes add up to 1, like those of raw losses of 1
        else:
            worst = losses.max(initial=0, where=losses < math.inf)
            weights = -np.minimum(losses, worst) / len(losses)
        scaled = torch.from_numpy(self.learning_rate * weights)
        for factor, draws in self.product.split(self.draws):
            rule = natural if isinstance(factor, BaseGaussian) else self.rule
            steps = rule(factor, draws, scaled)
            if all(np.isfinite(step.numpy()).all() for step in steps):
                factor.move(steps)
            elif not isinstance(factor, Discrete):
                self.converged = True
