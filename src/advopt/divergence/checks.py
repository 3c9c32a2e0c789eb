"""Checks of the settings of families, methods and scans."""

import math
from numbers import Integral, Real
from typing import Any, get_args

from advopt.errors import InputError


def check_count(name: str, value: Any, least: int = 1, most: float = math.inf) -> None:
    if isinstance(value, bool) or not (isinstance(value, Integral) and least <= int(value) <= most):
        limits = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise InputError(f"{name} must be a whole number {limits}, got {value!r}")


def check_share(name: str, value: Any) -> None:
    if not (isinstance(value, Real) and 0 < float(value) <= 1):
        raise InputError(f"{name} must be above 0 and at most 1, got {value!r}")


def check_option(name: str, value: Any, literal: Any) -> None:
    if value not in get_args(literal):
        raise InputError(f"{name} must be one of {get_args(literal)}, got {value!r}")
