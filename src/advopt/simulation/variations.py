"""Eigen-variations: a few settings that span a fit's uncertainty, for propagating it through a simulator.

The axes are those of the correlation matrix, so they do not depend on the parameters' units. With errors s
and an eigenpair (l, u), a step is sqrt(l) s u. The outer products of the steps add up to the covariance.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from advopt.errors import InputError
from advopt.result import Result

UNBOUNDED = (-math.inf, math.inf)


@dataclass(frozen=True)
class Variation:
    """One end of one principal axis.

    Attributes:
        name: Such as `eigen1-up`. The first axis is the least constrained one.
        params: All parameters. Integers and choices keep their fitted values.
        sigmas: How far along the axis it lies, with its sign, in standard deviations.
        clipped: The parameter whose range ended the step early, if one did.
    """

    name: str
    params: dict[str, Any]
    sigmas: float
    clipped: str | None


def real_correlations(result: Result) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The names, errors and correlation matrix of the real parameters that have an error."""
    names, variances = list(result.params), result.covariance.diagonal()
    # A choice among numbers looks like a real parameter, except that it has no range.
    real = result.ranges or [name for name in names if isinstance(result.params[name], float)]
    kept = [index for index, name in enumerate(names) if name in real and variances[index] > 0]
    errors = np.sqrt(variances[kept])
    return [names[i] for i in kept], errors, result.covariance[np.ix_(kept, kept)] / np.outer(errors, errors)


def eigen_variations(result: Result, sigmas: float = 1.0) -> list[Variation]:
    """Up and down along each principal axis of the covariance. A step that would leave a range is shortened.

    Args:
        sigmas: The length of a step, in standard deviations.
    """
    if not 0 < sigmas < math.inf:
        raise InputError(f"sigmas must be a positive number, got {sigmas!r}")
    names, errors, correlations = real_correlations(result)
    if not names:
        raise InputError("there are no variations, as no real parameter has an error")
    centre = np.array([result.params[name] for name in names])
    low, high = np.array([result.ranges.get(name, UNBOUNDED) for name in names]).T
    variances, axes = np.linalg.eigh(correlations)
    variations = []
    for number, (variance, axis) in enumerate(zip(variances[::-1], axes.T[::-1], strict=True), 1):
        leading = np.abs(axis).round(6).argmax()  # "up" raises it; of equal ones, the first
        for direction, sign in (("up", 1), ("down", -1)):
            step = sign * np.sign(axis[leading]) * math.sqrt(max(variance, 0)) * errors * axis
            room = np.full(len(names), math.inf)
            np.divide(np.where(step > 0, high, low) - centre, step, out=room, where=step != 0)
            length = float(np.clip(room.min(), 0, sigmas))
            values = dict(zip(names, np.clip(centre + length * step, low, high).tolist(), strict=True))
            clipped = names[room.argmin()] if length < sigmas else None
            variations.append(
                Variation(f"eigen{number}-{direction}", result.params | values, sign * length, clipped)
            )
    return variations
