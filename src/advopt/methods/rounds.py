"""How pooled calibration divides a budget into rounds."""

from dataclasses import dataclass

import numpy as np

from advopt.space import Space

# Rounds end at these shares of the budget, and spread their points this many times the learning width.
SCHEDULE = (
    (0.02, 1.0), (0.04, 1.0), (0.065, 1.0), (0.1, 1.0), (0.15, 1.0), (0.21, 1.0), (0.28, 0.8),
    (0.38, 0.35), (0.5, 0.1), (0.7, 0.03), (1.0, 0.0),
)  # fmt: skip
NETWORK_AT = (0.095, 0.275)  # shares after which the network is trained; ridge fits are redone every round
PLENTY = 8  # rounds stay wide, which sharpens t and its slope, while this many times the data remain to spend
MIN_BLOCK = 6  # events per point, so that blocks show their own noise
MIN_ROUNDS = 5  # the first counts twice


@dataclass(frozen=True)
class Round:
    points: int
    events: int
    width: float


def points_per_round(space: Space) -> int:
    """Enough to see a slope in every direction, yet few, since a simulator may pay to start at each."""
    return 12 + 4 * int(np.where(space.ordered, 1, space.levels).sum())


def smallest_budget(space: Space) -> int:
    return MIN_ROUNDS * MIN_BLOCK * points_per_round(space)


def next_round(space: Space, spent: int, budget: int, observed: float) -> Round:
    """The round after `spent` events, given the effective size of the observed sample."""
    points = points_per_round(space) * (1 if spent else 2)
    smallest, remaining = MIN_BLOCK * points, budget - spent
    for end, width in SCHEDULE:
        if (due := round(end * budget) - spent) >= smallest / 2:
            if (later := remaining - max(due, smallest)) >= smallest:
                return Round(points, remaining - later, 1.0 if later > PLENTY * observed else width)
            break
    return Round(min(points, max(remaining // MIN_BLOCK, 1)), remaining, 0.0)


def network_due(before: int, after: int, budget: int) -> bool:
    return any(before < share * budget <= after for share in NETWORK_AT)


def learning_width(parameters: int, columns: int, budget: int) -> float:
    """How wide the early rounds spread, in units of what one event resolves.

    The noise of the statistic and of its slope falls as columns / (events * width^2), while the cost of a curved
    response grows with the width and the number of parameters. The powers are a compromise found by trial.
    """
    return min(10 * columns ** (1 / 6) / budget ** (1 / 3), 0.9) / parameters**0.25
