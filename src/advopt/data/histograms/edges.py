"""The edges of a table's bins, which files round."""

from typing import Any

import numpy as np

from advopt.data.containers import numbers
from advopt.errors import InputError

SEAM = 1e-3  # of a bin's width: a smaller gap or overlap comes from rounded edges


def paired(edges: Any, count: int) -> np.ndarray:
    edges = numbers(edges, "its edges").astype(float)
    if edges.shape == (count + 1,):
        edges = np.column_stack([edges[:-1], edges[1:]])
    if edges.shape != (count, 2):
        raise InputError(
            f"{count} values need {count + 1} edges, or {count} rows of (low, high); "
            f"the edges have the shape {edges.shape}"
        )
    return edges


def joined(edges: np.ndarray) -> np.ndarray:
    if not np.isfinite(edges).all():
        raise InputError("its edges must be finite numbers; close an open bin, or leave it out")
    widths = edges[:, 1] - edges[:, 0]
    seams = np.abs(edges[1:, 0] - edges[:-1, 1]) < SEAM * np.minimum(widths[1:], widths[:-1])
    edges[:-1, 1][seams] = edges[1:, 0][seams]
    if (bad := np.flatnonzero((widths <= 0) | (edges[:, 0] < np.r_[-np.inf, edges[:-1, 1]]))).size:
        low, high = edges[bad[0]]
        raise InputError(
            f"bins must have a width, increase and not overlap; that from {low:g} to {high:g} fails"
        )
    return edges


def thresholds(edges: np.ndarray, precision: float) -> np.ndarray:
    """The edges in a row, each lowered to the short decimal that it stands for, or by its uncertainty."""
    distinct, places = np.unique(edges.ravel(), return_inverse=True)
    gaps = np.diff(distinct)
    before, after = np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]]
    sizes = np.abs(distinct) + np.maximum(before, after)
    slack = np.minimum(precision * sizes, SEAM * np.minimum(before, after))
    decimals = np.floor(-np.log10(np.maximum(10 * slack, 1e-300))).astype(int)
    short = np.array([round(edge, n) for edge, n in zip(distinct.tolist(), decimals.tolist(), strict=True)])
    return np.where(np.abs(short - distinct) <= slack, np.minimum(short, distinct), distinct - slack)[places]
