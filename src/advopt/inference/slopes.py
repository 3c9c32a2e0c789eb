"""Derivatives at the estimate, by the parameters in their own units."""

from collections.abc import Callable
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from advopt.inference.estimate import Estimate

STEP, MIN_STEP = 0.1, 1e-9  # of a real parameter's error, and of its range


class Slopes:
    """By central differences, which serve integers too: those step to their neighbours.

    Attributes:
        names: Of the c parameters that have slopes: the free ones, but for choices.
        point: The estimate (d,), in the unit cube.
    """

    def __init__(self, estimate: Estimate) -> None:
        space, widths = estimate.space, estimate.draws[~estimate.rivals].std(axis=0)
        self.names, self.point = list(compress(space.names, space.ordered)), torch.from_numpy(estimate.point)
        steps = np.diag(np.where(space.levels > 0, 1 / space.levels.clip(1), STEP * widths + MIN_STEP))
        ends = space.snap((estimate.point + np.stack([-steps, steps])).clip(0, 1))
        below, above = space.numbers(ends)
        self._ends = torch.from_numpy(ends[:, space.ordered])
        self._lengths = torch.from_numpy((above - below).diagonal()[space.ordered])

    def of(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """Shape (k, c), for a function from points (n, d) to (n, k)."""
        below, above = map(function, self._ends)
        return ((above - below).T / self._lengths).nan_to_num(0, 0, 0)
