"""The response to many parameters: least squares on a few terms.

The coefficients are not shrunk. Many small curvatures can add up at the estimate, and would bias it.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from advopt.inference.terms import Terms

FREEDOM = 4  # of the Student law that gives less weight to blocks which the terms miss


class Expansion:
    """A `Response`.

    Args:
        units: From coordinates to the parameters in the unit cube.
    """

    def __init__(
        self,
        units: Callable[[np.ndarray], np.ndarray],
        coordinates: np.ndarray,
        means: np.ndarray,
        variances: np.ndarray,
    ) -> None:
        self.units, self.kept = units, np.ones(means.shape[1], dtype=bool)
        where, size = units(coordinates), means.shape[1]
        squares = np.sum(Terms(where, means, 1 / variances).misses ** 2, axis=1)
        usual = size + 2 * (2 * size) ** 0.5  # a chi-squared up to this keeps its full weight
        trust = np.minimum((usual + FREEDOM) / (squares + FREEDOM), 1)
        self.terms = Terms(where, means, trust / variances)
        self.noise = self.terms.noise()
        # What the terms miss grows towards the edge of the blocks, and does not average out at any one point.
        reach = np.sum(self.terms.basis**2, axis=1) ** 2 * variances / trust
        self.misfit = np.maximum(np.sum(self.terms.misses**2 - trust[:, None], axis=0), 0) / reach.sum()

    def __call__(self, coordinates: np.ndarray, with_variances: bool) -> tuple[Tensor, Tensor]:
        terms = self.terms(self.units(coordinates))
        means = torch.from_numpy(terms @ self.terms.scores)
        if not with_variances:
            return means, torch.zeros_like(means)
        squares = terms**2
        variances = squares @ self.noise + squares.sum(axis=1, keepdims=True) ** 2 * self.misfit
        return means, torch.from_numpy(variances)
