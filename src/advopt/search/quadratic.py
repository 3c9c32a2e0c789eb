"""Least-squares quadratics, and their minima within a radius."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.linalg import lapack  # called directly, as the checks of the wrappers cost more than the work

RIDGE = 1e-12  # relative; it only keeps repeated or collinear points solvable
BEST_WEIGHT = 10  # the lowest loss weighs about this many times the highest
DAMPING = 0.01  # a curvature below this share of the largest, times the relative misfit, counts as flat


@cache
def pairs(n: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(n)


def regress(terms: np.ndarray, losses: np.ndarray) -> tuple[np.ndarray, float]:
    """Fit losses in [0, 1] by terms (points, k) and a constant, favouring the low ones.

    Returns the k coefficients and the share of the variance that they leave unexplained.
    """
    weights = 1 / (losses + 1 / BEST_WEIGHT)
    design, target = np.concatenate([terms.T * weights, weights[None]]), losses * weights
    gram = design @ design.T
    diagonal = gram.reshape(-1)[:: len(gram) + 1]
    diagonal += RIDGE * diagonal + 1e-300
    moments = design @ target
    _, fit, failed = lapack.dposv(gram, moments)
    if failed:
        return fit[:-1], math.inf
    residuals = target - fit @ design
    variance = target @ target - moments[-1] ** 2 / diagonal[-1]
    return fit[:-1], float(residuals @ residuals / variance * len(losses) / (len(losses) - len(fit)))


@dataclass(frozen=True)
class Quadratic:
    """slopes @ y + curvatures @ y² / 2, in coordinates y along the columns of `axes`."""

    slopes: np.ndarray
    curvatures: np.ndarray
    axes: np.ndarray

    @classmethod
    def of(cls, gradient: np.ndarray, hessian: np.ndarray) -> "Quadratic":
        curvatures, axes, _ = lapack.dsyev(hessian)
        return cls(gradient @ axes, curvatures, axes)

    def __call__(self, y: np.ndarray) -> float:
        return float((self.slopes + self.curvatures * y / 2) @ y)

    def stiffened(self, radius: float, misfit: float) -> np.ndarray:
        """The curvatures, raised together until the minimum, -slopes / curvatures, is within the radius."""
        lowest, highest = self.curvatures[0], self.curvatures[-1]
        floor = (RIDGE + DAMPING * misfit) * max(highest, -lowest) + 1e-100
        raised = self.curvatures - min(lowest, 0) + floor
        raised += max(0, (np.abs(self.slopes) / radius - raised).max())
        for _ in range(5):  # Newton's method on 1 / length, which is nearly linear in the raise
            step = self.slopes / raised
            length = math.sqrt(step @ step)
            if length < 1.1 * radius:
                break
            raised += (length / radius - 1) * length**2 / (step @ (step / raised))
        return raised
