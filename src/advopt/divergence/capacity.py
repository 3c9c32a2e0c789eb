"""Capacity, the alpha of Borisyak, Gaintseva and Ustyuzhanin (2020), and the regularization that it sets."""

import math

LOG_2 = math.log(2)  # the loss of a coin toss, and the largest Jensen-Shannon divergence

DROPOUT_SLOPE, MAX_DROPOUT = 3.0, 0.9  # as in the authors' experiments
L2_SLOPE, MIN_CAPACITY = 0.1, 0.01  # likewise


def capacity_at(loss: float, chance: float = LOG_2) -> float:
    """The capacity at which a discriminator with this loss sits on the threshold of Eq. 9."""
    return min(max(loss / chance, 0.0), 1.0)


def dropout_probability(capacity: float) -> float:
    return min(DROPOUT_SLOPE * (1 - capacity), MAX_DROPOUT)


def l2_weight(capacity: float) -> float:
    return L2_SLOPE * abs(math.log(max(capacity, MIN_CAPACITY)))
