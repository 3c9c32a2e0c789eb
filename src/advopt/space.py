"""Parameters, and the unit cube in which every method searches.

A real parameter maps linearly or logarithmically onto [0, 1]. An integer or a choice with k values
divides [0, 1] into k equal cells.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real as Number
from typing import Any

import numpy as np

from advopt.errors import InputError

Params = dict[str, Any]


def _check_bounds(low: float, high: float) -> None:
    if not all(isinstance(bound, Number) and math.isfinite(bound) for bound in (low, high)):
        raise InputError(f"bounds must be finite numbers, got {low!r} and {high!r}")
    if low > high:
        raise InputError(f"the bounds are reversed: low is {low} and high is {high}")
    if low == high:
        raise InputError(f"both bounds are {low}; set a fixed value in the simulator instead")


def _cell(unit: Any, levels: Any) -> Any:
    return np.clip(np.floor(unit * levels), 0, levels - 1)


@dataclass(frozen=True)
class Real:
    """A real parameter in [low, high]. With `log`, every decade gets the same attention."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        _check_bounds(self.low, self.high)
        if self.log not in (True, False):
            raise InputError(f"log must be true or false, got {self.log!r}")
        if self.log and self.low <= 0:
            raise InputError(f"a logarithmic range must be positive, but low is {self.low}")
        object.__setattr__(self, "low", float(self.low))
        object.__setattr__(self, "high", float(self.high))

    @property
    def levels(self) -> int:
        return 0

    def numbers(self, unit: np.ndarray) -> np.ndarray:
        if self.log:
            values = self.low * (self.high / self.low) ** unit
        else:
            values = self.low + (self.high - self.low) * unit
        return np.minimum(np.maximum(values, self.low), self.high)  # rounding must not leave the range

    def decode(self, unit: float) -> float:
        return float(self.numbers(np.asarray(unit)))

    def encode(self, value: float) -> float:
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Integer:
    """An integer parameter from low to high, both included."""

    low: int
    high: int

    def __post_init__(self) -> None:
        _check_bounds(self.low, self.high)
        if self.low % 1 or self.high % 1:
            raise InputError(f"an integer's bounds must be whole numbers, got {self.low} and {self.high}")
        object.__setattr__(self, "low", int(self.low))
        object.__setattr__(self, "high", int(self.high))

    @property
    def levels(self) -> int:
        return self.high - self.low + 1

    def numbers(self, unit: np.ndarray) -> np.ndarray:
        return self.low + _cell(unit, self.levels)

    def decode(self, unit: float) -> int:
        return int(self.numbers(np.asarray(unit)))

    def encode(self, value: int) -> float:
        return (value - self.low + 0.5) / self.levels


@dataclass(frozen=True)
class Choice:
    """One of several unordered values."""

    values: Sequence[Any]

    def __post_init__(self) -> None:
        if isinstance(self.values, str | set | frozenset):
            raise InputError(f"a choice takes a list of values, got {self.values!r}")
        values = tuple(value.item() if isinstance(value, np.generic) else value for value in self.values)
        if len(values) < 2:
            raise InputError(f"a choice needs at least two values, got {list(values)}")
        if any(value in values[:index] for index, value in enumerate(values)):
            raise InputError(f"a choice lists a value twice: {list(values)}")
        object.__setattr__(self, "values", values)

    @property
    def levels(self) -> int:
        return len(self.values)

    def numbers(self, unit: np.ndarray) -> np.ndarray:
        """The positions of the values in the list."""
        return _cell(unit, self.levels)

    def decode(self, unit: float) -> Any:
        return self.values[int(self.numbers(np.asarray(unit)))]

    def encode(self, value: Any) -> float:
        return (self.values.index(value) + 0.5) / self.levels


Parameter = Real | Integer | Choice


def _parse(spec: Any) -> Parameter:
    match spec:
        case Real() | Integer() | Choice():
            return spec
        case [low, high]:
            return Real(low, high)
        case {"integer": [low, high], **rest} if not rest:
            return Integer(low, high)
        case {"choice": [*values], **rest} if not rest:
            return Choice(values)
        case {"low": _, "high": _, **rest} if set(rest) <= {"log"}:
            return Real(**spec)
    raise InputError(
        f"cannot read {spec!r}. Write [low, high], {{low: ..., high: ..., log: true}}, "
        "{integer: [low, high]} or {choice: [...]}; in Python also Real, Integer or Choice"
    )


class Space:
    """Named parameters, in order. A point is an array of shape (len(space),) in the unit cube."""

    def __init__(self, parameters: "Mapping[str, Any] | Space") -> None:
        if isinstance(parameters, Space):
            parameters = parameters.parameters
        if not isinstance(parameters, Mapping) or not parameters:
            raise InputError("the space must map at least one name to a range, such as {'mu': (-1, 1)}")
        self.parameters: dict[str, Parameter] = {}
        for name, spec in parameters.items():
            if not isinstance(name, str):
                raise InputError(f"parameter names must be text, got {name!r}")
            try:
                self.parameters[name] = _parse(spec)
            except InputError as error:
                raise InputError(f"parameter {name!r}: {error}") from None
        self.names = list(self.parameters)
        self.levels = np.array([parameter.levels for parameter in self.parameters.values()])
        """How many values each parameter has; 0 for a real one."""
        self.ordered = np.array([not isinstance(parameter, Choice) for parameter in self.parameters.values()])

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"Space({self.parameters!r})"

    def decode(self, point: np.ndarray) -> Params:
        """The values at a point, each with its own Python type."""
        return {name: p.decode(unit) for (name, p), unit in zip(self.parameters.items(), point, strict=True)}

    def encode(self, params: Mapping[str, Any]) -> np.ndarray:
        return np.array([parameter.encode(params[name]) for name, parameter in self.parameters.items()])

    def locate(self, params: Mapping[str, Any]) -> np.ndarray | None:
        """The point with these values, or None if one of them is not in its range."""
        try:
            point = self.encode(params)
        except (TypeError, ValueError):
            return None
        return point if ((point >= 0) & (point <= 1)).all() and np.allclose(self.snap(point), point) else None

    def centre(self, values: Mapping[str, Any]) -> np.ndarray:
        """The point that has these values, and is mid-range in the other parameters."""
        point = np.full(len(self), 0.5)
        for name, value in values.items():
            if name not in self.names:
                raise InputError(f"there is no parameter {name!r}; the space has {self.names}")
            try:
                unit = self.parameters[name].encode(value)
            except (TypeError, ValueError):
                unit = math.nan
            if not 0 <= unit <= 1:
                raise InputError(f"{value!r} is outside the range of {name!r}")
            point[self.names.index(name)] = unit
        return point

    def spread(self, point: np.ndarray, widths: np.ndarray) -> dict[str, float]:
        """Widths (d,) around a point, by name and in the parameters' own units."""
        low, high = self.numbers(np.array([point - widths, point + widths]))
        return dict(zip(self.names, ((high - low) / 2).tolist(), strict=True))

    def numbers(self, points: np.ndarray) -> np.ndarray:
        """Points (..., d) in the parameters' own units; a choice becomes its position in the list."""
        return np.stack([p.numbers(points[..., i]) for i, p in enumerate(self.parameters.values())], axis=-1)

    def snap(self, points: np.ndarray) -> np.ndarray:
        """Move the discrete coordinates of points (..., d) to the middles of their cells."""
        levels = np.maximum(self.levels, 1)
        return np.where(self.levels > 0, (_cell(points, levels) + 0.5) / levels, points)
