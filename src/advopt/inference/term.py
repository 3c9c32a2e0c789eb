"""What a model asks of the log likelihood of one channel."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from torch import Tensor, nn


class Term(nn.Module, ABC):
    """Calling it gives the log likelihood (n,) at points (n, d) of the unit cube. Its data are k numbers."""

    @abstractmethod
    def information(self, points: Tensor) -> Tensor:
        """Fisher's, at each point, shape (n, d, d)."""

    @abstractmethod
    def expected(self, points: Tensor) -> Tensor:
        """The mean data (n, k) at each point: its Asimov data."""

    @abstractmethod
    def draw(self, points: Tensor, rng: np.random.Generator) -> Tensor:
        """Random data (n, k) at each point, with the noise of the simulation too."""

    def resample(self, points: Tensor, rng: np.random.Generator) -> Tensor:
        """As `draw`, but from the events themselves where a term has them, which tests the term too."""
        return self.draw(points, rng)

    @abstractmethod
    def observing(self, data: Tensor) -> Self:
        """The same term for other data: (k,), or (n, k) for as many points or for a single one."""

    @abstractmethod
    def skewness(self, point: Tensor, direction: Tensor) -> Tensor:
        """The third cumulant of the score along a direction (d,), for data drawn at a point (d,)."""
