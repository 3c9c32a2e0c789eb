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
MAX_MERGED = 3  # a round that stands for several has at most this many times the points
MAX_TAUGHT = 1_000_000  # a larger budget does not train the statistic on more events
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


def next_round(
    space: Space, spent: int, budget: int, observed: float, jobs: int = 1, left: int | None = None
) -> Round:
    """The round after `spent` events.

    Args:
        observed: The effective size of the observed sample.
        jobs: The number of points is a multiple of this, if the events allow.
        left: The rounds that remain. Where the schedule has more, neighbouring ones are merged.
    """
    points, remaining = points_per_round(space) * (1 if spent else 2), budget - spent
    ahead = [entry for entry in SCHEDULE if round(entry[0] * budget) - spent >= MIN_BLOCK * points / 2] or [
        SCHEDULE[-1]
    ]
    merged = max(round(len(ahead) / max(left, 1)), 1) if left is not None else 1
    (end, _), (_, width) = ahead[merged - 1], ahead[(merged - 1) // 2]
    points = -(-points * min(merged, MAX_MERGED) // jobs) * jobs
    later = remaining - max(round(end * budget) - spent, MIN_BLOCK * points)
    if later >= MIN_BLOCK * points:
        return Round(points, remaining - later, 1.0 if later > PLENTY * observed else width)
    if not spent and left != 1:  # too small a budget for so many points, but it takes at least two rounds
        return Round(remaining // 3 // MIN_BLOCK, remaining // 3, 1.0)
    return Round(min(points, max(remaining // MIN_BLOCK, 1)), remaining, 0.0)


def network_due(before: int, after: int, budget: int) -> bool:
    return any(before < share * budget <= after for share in NETWORK_AT)


def learning_width(parameters: int, columns: int, budget: int) -> float:
    """How wide the early rounds spread, in units of what one event resolves.

    The noise of the statistic and of its slope falls as columns / (events * width^2), while the cost of a
    curved response grows with the width and, at first, the number of parameters. The powers are from trials.
    """
    return min(10 * columns ** (1 / 6) / min(budget, MAX_TAUGHT) ** (1 / 3), 0.9) / min(parameters, 4) ** 0.25
