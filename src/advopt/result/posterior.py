"""A finished fit's model, draws and profiles, as plain arrays."""

import base64
import io
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from advopt import seeds
from advopt.errors import InputError
from advopt.space import Choice, Integer, Real, Space

if TYPE_CHECKING:
    from pandas import DataFrame
    from torch import Tensor

    from advopt.inference.model import Model

RISE = "-2 delta log L"  # the second column of a profile


@dataclass(frozen=True, eq=False)
class Posterior:
    """All points are in the unit cube. Periodic coordinates may leave it, to stay in one piece.

    Attributes:
        draws: Shape (n, d).
        best: The best fit, shape (d,).
        profiles: For each free parameter, rows of a coordinate and −2 Δ log L there, in rising order.
        state: The tensors of the `Model`.
    """

    space: Space
    draws: np.ndarray
    best: np.ndarray
    profiles: list[np.ndarray]
    state: dict[str, np.ndarray]

    @property
    def mode(self) -> np.ndarray:
        return self.space.wrap(self.best)

    def sample(self, n: int, seed: int) -> "DataFrame":
        from pandas import DataFrame

        if not isinstance(n, int | np.integer) or n < 0:
            raise InputError(f"the number of draws must be a whole number, got {n!r}")
        rows = np.resize(seeds.generator(seeds.checked(seed), "draws").permutation(len(self.draws)), n)
        return DataFrame(self.space.rows(self.space.wrap(self.draws[rows])), columns=self.space.all_names)

    def central(self, name: str, level: float) -> tuple[float, float]:
        draws = self.draws[:, self._column(name, ordered=True)]
        low, high = self._values(name, np.quantile(draws, [(1 - level) / 2, (1 + level) / 2]))
        return low, high

    def profile(self, name: str) -> "DataFrame":
        from pandas import DataFrame

        units, rises = self.profiles[self._column(name)].T
        return DataFrame({name: self._values(name, units), RISE: rises})

    def minos(self, name: str, level: float) -> tuple[float, float]:
        """The outermost values at which the profile reaches the level, or else the ends of the range."""
        column, height = self._column(name, ordered=True), NormalDist().inv_cdf((1 + level) / 2)
        units, roots = self.profiles[column][:, 0], np.sqrt(self.profiles[column][:, 1])
        ends = list(self.best[column] + np.array([-0.5, 0.5]) if self.space.periodic[column] else [0.0, 1.0])
        for side, way in enumerate((-1, 1)):
            last = np.flatnonzero(roots <= height)[::way][-1]
            if 0 <= last + way < len(units):
                pair = [last, last + way * (not self.space.levels[column])]
                ends[side] = np.interp(height, roots[pair], units[pair])
        low, high = self._values(name, np.array(ends))
        return low, high

    def log_prob(self, params: Mapping[str, Any]) -> "Tensor":
        return self._model.at(self.space, params)

    @cached_property
    def _model(self) -> "Model":
        from advopt.inference.model import Model  # here, since it imports torch

        return Model.restore(self.state)

    def _column(self, name: str, ordered: bool = False) -> int:
        if name not in self.space.names:
            cause = "is fixed" if name in self.space.fixed else "is unknown"
            raise InputError(f"the parameter {name!r} {cause}; the fit has {self.space.names}")
        if ordered and isinstance(self.space.parameters[name], Choice):
            raise InputError(f"{name!r} is a choice, which has no interval; see `profile` or `sample`")
        return self.space.names.index(name)

    def _values(self, name: str, units: np.ndarray) -> list[Any]:
        parameter = self.space.parameters[name]
        if isinstance(parameter, Real) and parameter.periodic:
            return (parameter.numbers(units % 1) + (parameter.high - parameter.low) * (units // 1)).tolist()
        return parameter.decode(units)

    def stored(self) -> dict[str, Any]:
        """For JSON: the space as a config has it, and the arrays as a NumPy archive in base 64."""
        arrays = {"draws": self.draws, "best": self.best}
        arrays |= {f"profile {index}": rows for index, rows in enumerate(self.profiles)}
        np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, **arrays, **self.state)
        specs = self.space.parameters | self.space.fixed
        space = {name: _written(specs[name]) for name in self.space.all_names}
        return {"space": space, "arrays": base64.b64encode(buffer.getvalue()).decode()}

    @classmethod
    def restore(cls, stored: Mapping[str, Any]) -> "Posterior":
        space, arrays = Space(stored["space"]), dict(np.load(io.BytesIO(base64.b64decode(stored["arrays"]))))
        profiles = [arrays.pop(f"profile {index}") for index in range(len(space))]
        return cls(space, arrays.pop("draws"), arrays.pop("best"), profiles, arrays)


def _written(parameter: Any) -> Any:
    """Without its prior, which the model holds."""
    match parameter:
        case Real(low, high, log, _, periodic):
            return {"low": low, "high": high, "log": log, "periodic": periodic}
        case Integer(low, high):
            return {"integer": [low, high]}
        case Choice(values):
            return {"choice": list(values)}
    return parameter
