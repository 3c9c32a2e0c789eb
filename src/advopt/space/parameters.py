"""The kinds of parameter, and their maps from the unit interval.

A real parameter maps linearly or logarithmically onto [0, 1]. An integer or a choice with k values
divides [0, 1] into k equal cells.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, make_dataclass
from numbers import Real as Number
from pkgutil import resolve_name
from typing import Any

import numpy as np

from advopt.errors import InputError
from advopt.space.density import Density

MOST_LEVELS = 2**52  # doubles in the unit interval cannot tell more cells apart


def _check_bounds(low: float, high: float) -> None:
    if not all(isinstance(bound, Number) and math.isfinite(bound) for bound in (low, high)):
        raise InputError(f"bounds must be finite numbers, got {low!r} and {high!r}")
    if low > high:
        raise InputError(f"the bounds are reversed: low is {low} and high is {high}")
    if low == high:
        raise InputError(f"both bounds are {low}; for a fixed value, give the number alone")
    if not math.isfinite(float(high) - float(low)):
        raise InputError(f"the range from {low} to {high} is too wide for floating-point numbers")


def cell(unit: Any, levels: Any) -> Any:
    return np.clip(np.floor(unit * levels), 0, levels - 1)


@dataclass(frozen=True)
class Real:
    """A real parameter in [low, high].

    Args:
        log: Give every decade the same attention.
        prior: A torch or frozen SciPy distribution, which is cut to the range and kept as a `Density`.
            By default, the prior is uniform in the range, or with `log` in the logarithm.
        periodic: Both ends of the range are the same point, as for an angle.
    """

    low: float
    high: float
    log: bool = False
    prior: Any = None
    periodic: bool = False

    # Stored runs hold digests of this class as it was with three fields.
    FIRST_FORM = make_dataclass(
        "Real",
        [("low", float), ("high", float), ("log", bool, False)],
        namespace={"__post_init__": None},
        frozen=True,
    )

    def __post_init__(self) -> None:
        _check_bounds(self.low, self.high)
        for name, switch in (("log", self.log), ("periodic", self.periodic)):
            if switch not in (True, False):
                raise InputError(f"{name} must be true or false, got {switch!r}")
        if self.log and self.low <= 0:
            raise InputError(f"a logarithmic range must be positive, but low is {self.low}")
        object.__setattr__(self, "low", float(self.low))
        object.__setattr__(self, "high", float(self.high))
        if self.prior is not None:
            object.__setattr__(self, "prior", Density.of(_built(self.prior), self.numbers))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.identity().items())})"

    def identity(self) -> dict[str, Any]:
        """What stored runs know this parameter by. Options that are not in use must not change it."""
        options = {"prior": self.prior, "periodic": self.periodic}
        return {"low": self.low, "high": self.high, "log": self.log} | {k: v for k, v in options.items() if v}

    @property
    def levels(self) -> int:
        return 0

    def numbers(self, unit: np.ndarray) -> np.ndarray:
        if self.log:
            values = self.low * (self.high / self.low) ** unit
        else:
            values = self.low + (self.high - self.low) * unit
        return np.minimum(np.maximum(values, self.low), self.high)  # rounding must not leave the range

    def decode(self, unit: np.ndarray) -> list[float]:
        return self.numbers(unit).tolist()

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
        if self.high - self.low >= MOST_LEVELS:
            raise InputError(f"an integer can have at most {MOST_LEVELS:.2g} values; narrow its range")
        object.__setattr__(self, "low", int(self.low))
        object.__setattr__(self, "high", int(self.high))

    @property
    def levels(self) -> int:
        return self.high - self.low + 1

    def numbers(self, unit: np.ndarray) -> np.ndarray:
        return self.low + cell(unit, self.levels)

    def decode(self, unit: np.ndarray) -> list[int]:
        return [self.low + index for index in cell(unit, self.levels).astype(int).tolist()]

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
        return cell(unit, self.levels)

    def decode(self, unit: np.ndarray) -> list[Any]:
        return [self.values[index] for index in self.numbers(unit).astype(int).tolist()]

    def encode(self, value: Any) -> float:
        return (self.values.index(value) + 0.5) / self.levels


Parameter = Real | Integer | Choice


def parse(spec: Any) -> Parameter | float:
    """A parameter from any of its written forms, or the value of a fixed one."""
    match spec:
        case Real() | Integer() | Choice():
            return spec
        case int() | float() | np.integer() | np.floating() | np.bool_() if math.isfinite(spec):
            return spec.item() if isinstance(spec, np.generic) else spec
        case [low, high]:
            return Real(low, high)
        case {"integer": [low, high], **rest} if not rest:
            return Integer(low, high)
        case {"choice": [*values], **rest} if not rest:
            return Choice(values)
        case {"low": _, "high": _, **rest} if set(rest) <= {"log", "prior", "periodic"}:
            return Real(**spec)
        case {"class_path": _}:
            return parse(_built(spec))
    raise InputError(
        f"cannot read {spec!r}. Write [low, high], {{low: ..., high: ..., log: true}}, "
        "{integer: [low, high]}, {choice: [...]} or a fixed number; in Python also Real, Integer or Choice"
    )


def _built(spec: Any) -> Any:
    """The object that a config describes by `class_path` and `init_args`; anything else as it is."""
    if not isinstance(spec, Mapping):
        return spec
    if "class_path" not in spec or set(spec) - {"class_path", "init_args"}:
        raise InputError(f"cannot read {spec!r}. Write {{class_path: ..., init_args: {{...}}}}")
    try:
        return resolve_name(spec["class_path"])(**spec.get("init_args", {}))
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"cannot build {spec['class_path']}: {error}") from None
