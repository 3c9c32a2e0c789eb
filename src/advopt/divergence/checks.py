"""Checks of the settings of families, methods and scans."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np

from advopt.errors import InputError
from advopt.space import Space


def check_count(name: str, value: Any, least: int = 1, most: float = math.inf) -> None:
    if isinstance(value, bool) or not (isinstance(value, Integral) and least <= int(value) <= most):
        limits = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise InputError(f"{name} must be a whole number {limits}, got {value!r}")


def check_share(name: str, value: Any) -> None:
    if not (isinstance(value, Real) and 0 < float(value) <= 1):
        raise InputError(f"{name} must be above 0 and at most 1, got {value!r}")


def centre_at(space: Space, values: Mapping[str, Any]) -> np.ndarray:
    """The point of the unit cube that has these values, and is mid-range in the other parameters."""
    point = np.full(len(space), 0.5)
    for name, value in values.items():
        if name not in space.names:
            raise InputError(f"there is no parameter {name!r}; the space has {space.names}")
        try:
            unit = space.parameters[name].encode(value)
        except (TypeError, ValueError):
            unit = math.nan
        if not 0 <= unit <= 1:
            raise InputError(f"{value!r} is outside the range of {name!r}")
        point[space.names.index(name)] = unit
    return point


def check_option(name: str, value: Any, literal: Any) -> None:
    if value not in get_args(literal):
        raise InputError(f"{name} must be one of {get_args(literal)}, got {value!r}")
