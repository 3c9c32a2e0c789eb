"""Covariance matrices as experiments publish them, and as a chi-squared needs them."""

from typing import Any

import numpy as np

from advopt.data.containers import numbers
from advopt.errors import InputError

ROUNDING = 0.1  # relative: published errors have as few as two digits, and need not match a matrix exactly
LAST_DIGIT = 0.01  # the most that rounding moves a published correlation
SINGULAR = 1e-9  # the smallest eigenvalue of a correlation matrix that can be told from zero


def square(matrix: Any, kept: np.ndarray) -> np.ndarray:
    """The rows and columns of the kept bins, from a matrix over those or over all."""
    matrix = numbers(matrix, "the covariance").astype(float)
    if matrix.shape == (len(kept), len(kept)):
        return matrix[np.ix_(kept, kept)]
    if matrix.shape != (kept.sum(), kept.sum()):
        raise InputError(f"there are {len(kept)} bins, but the covariance has the shape {matrix.shape}")
    return matrix


def completed(matrix: np.ndarray, errors: np.ndarray | None) -> np.ndarray:
    """The covariance that a published matrix and the bins' total errors describe together.

    The matrix may hold correlations, as fractions or percentages. Variance that it lacks is uncorrelated.
    """
    if not np.isfinite(matrix).all() or (matrix.diagonal() < 0).any():
        raise InputError("the covariance must be finite, with no negative variance")
    own = np.sqrt(matrix.diagonal())
    if (np.abs(matrix - matrix.T) > LAST_DIGIT * np.outer(own, own)).any():
        raise InputError("the covariance is not symmetric")
    matrix = (matrix + matrix.T) / 2
    if errors is None:
        return matrix
    if _holds_correlations(matrix):
        return matrix * np.outer(errors / own, errors / own)
    if (excess := np.flatnonzero(own > (1 + ROUNDING) * errors)).size:
        raise InputError(
            f"the covariance gives a bin the error {own[excess[0]]:.3g}, more than its total error "
            f"{errors[excess[0]]:.3g}; check their units, or leave the errors out"
        )
    return matrix + np.diag(np.maximum(errors**2 - own**2, 0))


def lacking(matrix: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The variances (k,) that `completed` adds."""
    return np.maximum(errors**2 - matrix.diagonal(), 0) * (not _holds_correlations(matrix))


def _holds_correlations(matrix: np.ndarray) -> bool:
    return any(np.allclose(matrix.diagonal(), one, rtol=LAST_DIGIT) for one in (1, 100))


def of_shapes(covariance: np.ndarray, values: np.ndarray, areas: list[np.ndarray]) -> np.ndarray:
    """The covariance for residuals r that have a.r = 0 for each a in `areas`, as they do in tables of shapes.

    Dividing a table v by its area propagates its errors through P = 1 - v a^T / a.v. That leaves no variance
    along a, so a multiple of v v^T is added, which makes the matrix invertible and changes no such residual's
    chi-squared.
    """
    for area in areas:
        shape = values * (area != 0) / (area @ values)
        projection = np.eye(len(values)) - np.outer(shape, area)
        variance = area**2 @ covariance.diagonal()
        covariance = projection @ covariance @ projection.T + variance * np.outer(shape, shape)
    return (covariance + covariance.T) / 2


def is_positive_definite(covariance: np.ndarray) -> bool:
    errors = np.sqrt(np.maximum(covariance.diagonal(), 0))
    return bool(errors.all() and np.linalg.eigvalsh(covariance / np.outer(errors, errors))[0] > SINGULAR)


def chi_squared(residuals: np.ndarray, covariance: np.ndarray) -> float:
    errors = np.sqrt(covariance.diagonal())  # bins can differ by many orders of magnitude
    pulls = residuals / errors
    return float(pulls @ np.linalg.solve(covariance / np.outer(errors, errors), pulls))
