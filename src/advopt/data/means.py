"""The weighted mean of more events than fit in memory at once."""

from collections.abc import Iterable

import numpy as np


def weighted_mean(
    chunks: Iterable[tuple[np.ndarray, np.ndarray]], effective_size: float
) -> tuple[np.ndarray, np.ndarray]:
    """The mean (k,) and its covariance, from chunks of values (n, k) and their shares of the total weight."""
    sums: list[np.ndarray] = []
    for values, shares in chunks:
        terms = shares[:, None] * values
        parts = [terms.sum(axis=0), shares @ terms, terms.T @ terms]
        sums = [total + part for total, part in zip(sums, parts, strict=True)] if sums else parts
    mean, lean, products = sums
    # The sum over events of share^2 (values - mean)(values - mean)^T, expanded.
    crossed = products - np.outer(lean, mean) - np.outer(mean, lean)
    return mean, crossed + np.outer(mean, mean) / effective_size
