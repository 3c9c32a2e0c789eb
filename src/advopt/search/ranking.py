"""Utilities from the ranks of losses, which makes a step blind to the scale of the loss and to outliers.

    utility of rank i  ∝  log((n + 1) / 2) - log i

The better half sums to 1 and the worse half to -1.
"""

from functools import cache

import numpy as np


@cache
def rank_weights(count: int) -> np.ndarray:
    """The utilities of `count` draws, best first."""
    weights = np.log((count + 1) / 2 / np.arange(1, count + 1))
    weights[weights > 0] /= weights[weights > 0].sum()
    weights[weights < 0] /= -weights[weights < 0].sum()
    weights.flags.writeable = False
    return weights


def utilities(losses: np.ndarray) -> np.ndarray:
    """The utility of each loss. Equal losses share theirs, so that a plateau moves nothing."""
    ordered, weights = np.sort(losses), rank_weights(len(losses))
    first, last = ordered.searchsorted(losses), ordered.searchsorted(losses, "right")
    after = weights.cumsum()
    return (after[last - 1] - after[first] + weights[first]) / (last - first)
