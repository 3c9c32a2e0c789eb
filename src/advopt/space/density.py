"""A prior's log density on the unit interval, as a piecewise polynomial.

A table treats torch and SciPy alike, can be stored as plain numbers, and keeps torch out of the workers.
Pieces are halved until each one fits, so they crowd around peaks, kinks and the ends of the support.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from advopt.errors import InputError

IMPOSSIBLE = -1e30  # the log density outside the support: finite, so that differences are never NaN
DEGREE = 5  # high enough for the second derivative to be right too
TOLERANCE = 1e-6  # of the log density, near its peak
PROBES = 2**17  # evenly spaced checks, so that no narrow feature hides between a piece's nodes
MOST_HALVINGS = 36  # beyond, rounding shows in the parameter's value
MOST_PIECES = 5000  # being halved at once; more means that the density is noisy
QUANTILES, ZOOMS = 2048, 4  # the grid of the cdf gains this many points, this many times

_NODES = (1 - np.cos(np.linspace(0, np.pi, DEGREE + 1))) / 2  # Chebyshev's, with both ends
_INTERPOLATION = np.linalg.inv(polynomial.polyvander(_NODES, DEGREE)).T


@dataclass(frozen=True, eq=False, repr=False)
class Density:
    """A log density in a parameter's own units, as a function of its unit coordinate.

    Attributes:
        breaks: The ends (k + 1,) of the pieces, from 0 to 1.
        coefficients: Shape (k, DEGREE + 1), of rising powers of the position in a piece, from 0 to 1.
    """

    breaks: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def of(cls, prior: Any, numbers: Callable[[np.ndarray], np.ndarray]) -> "Density":
        """Tabulate a torch or SciPy distribution. `numbers` maps unit coordinates to the parameter."""
        probes = (np.arange(PROBES) + 0.5) / PROBES
        probed = _log_density(prior, numbers(probes))
        if (peak := probed.max()) <= IMPOSSIBLE:
            raise InputError("the prior gives the range no probability, or a sliver of it; check the range")
        starts, done = np.zeros(1), []
        for halvings in range(MOST_HALVINGS + 1):
            width = 0.5**halvings
            values = _log_density(prior, numbers(starts[:, None] + width * _NODES))
            coefficients = (values - values[:, :1]) @ _INTERPOLATION
            coefficients[:, 0] = values[:, 0]
            between = (starts[:, None] + width * (_NODES[1:] + _NODES[:-1]) / 2).ravel()
            checks = np.concatenate([between, probes])
            exact = np.concatenate([_log_density(prior, numbers(between)), probed])
            pieces = starts.searchsorted(checks, "right") - 1
            fitted = polynomial.polyval((checks - starts[pieces]) / width, coefficients[pieces].T, False)
            depth = 1 + np.maximum(peak - exact, 0)
            wrong = np.abs(fitted - exact) > TOLERANCE * depth * np.minimum(depth, TOLERANCE**-0.5)
            rough = np.isin(np.arange(len(starts)), pieces[wrong])
            if halvings == MOST_HALVINGS or rough.sum() > MOST_PIECES:
                coefficients[rough] = values[rough].max(1, keepdims=True) * (np.arange(DEGREE + 1) == 0)
                rough[:] = False
            done.append(np.column_stack([starts, coefficients])[~rough])
            left = rough[pieces[len(between) :]]
            probes, probed = probes[left], probed[left]
            if not len(starts := (starts[rough, None] + [0, width / 2]).ravel()):
                break
        table = np.concatenate(done)
        table = table[table[:, 0].argsort()]
        return cls(np.append(table[:, 0], 1), table[:, 1:])

    def __call__(self, unit: np.ndarray) -> np.ndarray:
        pieces = self.breaks[1:-1].searchsorted(unit, "right")
        position = (unit - self.breaks[pieces]) / np.diff(self.breaks)[pieces]
        return polynomial.polyval(position, self.coefficients[pieces].T, False)

    def __repr__(self) -> str:
        return self.identity()

    def identity(self) -> str:
        """It tells priors apart, and is blind to the last digits, which depend on the CPU."""
        quantiles = self.quantiles(np.array([0.001, 0.16, 0.5, 0.84, 0.999]))
        return f"Density(unit quantiles {', '.join(f'{quantile:.9g}' for quantile in quantiles)})"

    def quantiles(self, levels: np.ndarray, slope: float = 0.0) -> np.ndarray:
        """The inverse cdf, in unit coordinates, of the density times exp(slope * coordinate)."""
        even = np.linspace(0, 1, QUANTILES + 1)
        grid, added = self.breaks, even
        for _ in range(ZOOMS + 1):
            grid = np.union1d(grid, added)
            logs = self(grid) + slope * grid
            heights = np.exp(logs - logs.max())
            cdf = np.append(0, np.cumsum(np.diff(grid) * (heights[1:] + heights[:-1])))
            added = np.interp((even[1:] + even[:-1]) / 2, cdf / cdf[-1], grid)
        return np.interp(levels, cdf / cdf[-1], grid)


def _log_density(prior: Any, values: np.ndarray) -> np.ndarray:
    try:
        with np.errstate(all="ignore"):
            logs = prior.logpdf(values.ravel()) if hasattr(prior, "logpdf") else _torch(prior, values.ravel())
        logs = np.reshape(logs, values.shape).astype(float)
    except (AttributeError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            "a prior is a continuous distribution of one number, such as torch.distributions.Normal(1, 0.1) "
            f"or scipy.stats.norm(1, 0.1). {prior!r} cannot be used: {error}"
        ) from None
    return np.where(np.isfinite(logs), np.maximum(logs, IMPOSSIBLE), IMPOSSIBLE)


def _torch(prior: Any, values: np.ndarray) -> np.ndarray:
    if not hasattr(prior, "log_prob") or prior.support.is_discrete:
        raise TypeError("it has no density")
    tensor = sys.modules["torch"].from_numpy(values)  # whoever made this prior has imported torch
    inside, logs = prior.support.check(tensor), np.full(len(values), IMPOSSIBLE)
    if inside.any():
        logs[inside.numpy()] = prior.log_prob(tensor[inside]).detach().numpy()
    return logs
