"""A process's rate, weight and transform, as torch functions on the unit cube."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from advopt.analysis.process import Process
from advopt.space import Choice, Real, Space

Tensors = dict[str, Tensor]


def values(space: Space, points: Tensor) -> Tensors:
    """Each parameter's values (n,) at points (n, d), in its own units. Choices that are text are left out."""
    found = {name: points.new_full(points.shape[:1], value) for name, value in space.fixed.items()}
    for unit, (name, parameter) in zip(points.T, space.parameters.items(), strict=True):
        if isinstance(parameter, Real):
            low, high, unit = parameter.low, parameter.high, unit % 1 if parameter.periodic else unit
            found[name] = low * (high / low) ** unit if parameter.log else low + (high - low) * unit
        elif not isinstance(parameter, Choice) or all(isinstance(v, int | float) for v in parameter.values):
            found[name] = points.new_tensor(parameter.decode(unit.detach().numpy()))
    return found


class Functions:
    """Each takes n points (n, d) at once. A user's function is written for one, and is vectorized here."""

    def __init__(self, process: Process, space: Space) -> None:
        self.process, self.space = process, space

    def rates(self, points: Tensor) -> Tensor:
        """Shape (n,); ones for a process without a rate."""
        if not callable(rate := self.process.rate):
            return points.new_full(points.shape[:1], 1 if rate is None else rate)
        return self._each(lambda params: {"": _tensor(rate(params)).reshape(())}, points)[""]

    def weights(self, points: Tensor, events: Tensors) -> Tensor:
        """The factors (n, m) of m events."""
        count = len(next(iter(events.values())))
        if (weight := self.process.weight) is None:
            return points.new_ones(1, 1).expand(len(points), count)
        return self._each(lambda params: {"": _tensor(weight(params, dict(events))).expand(count)}, points)[
            ""
        ]

    def transformed(self, points: Tensor, events: Tensors) -> Tensors:
        """The columns (n, m) that the transform returns for m events."""
        if (transform := self.process.transform) is None:
            return {}
        return self._each(
            lambda params: {name: _tensor(c) for name, c in transform(params, dict(events)).items()}, points
        )

    def _each(self, function: Callable[[Tensors], Tensors], points: Tensor) -> Tensors:
        params = values(self.space, points)
        if len(points) > 1:
            with suppress(RuntimeError):  # vmap cannot follow an `if` on a parameter
                return torch.vmap(function)(params)
        rows = [function({name: own[row] for name, own in params.items()}) for row in range(len(points))]
        return {name: torch.stack([row[name] for row in rows]) for name in rows[0]}


def tensors(columns: Mapping[str, Any]) -> Tensors:
    """Copies in float64 of the columns that hold one number per event."""
    return {
        name: torch.tensor(column, dtype=torch.float64)
        for name, column in columns.items()
        if isinstance(column, np.ndarray)
    }


def _tensor(value: Any) -> Tensor:
    return value.double() if isinstance(value, Tensor) else torch.tensor(value, dtype=torch.float64)
