"""Capacity, the alpha of Borisyak, Gaintseva and Ustyuzhanin (2020), and what it sets."""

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


def capacity_of(size: int, largest: int, logarithmic: bool) -> float:
    """The capacity of a model with this many trees or units: Eq. 10 or 11, without the factor c0."""
    return math.log1p(size) / math.log1p(largest) if logarithmic else size / largest


def size_at(capacity: float, largest: int, logarithmic: bool) -> int:
    """The inverse of `capacity_of`, to the nearest size."""
    return round(math.expm1(capacity * math.log1p(largest)) if logarithmic else capacity * largest)
