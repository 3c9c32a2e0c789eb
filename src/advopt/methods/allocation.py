"""How a round is divided between simulators: Neyman's allocation.

A simulator that has made n events of cost c, and adds the variance v, should have events in proportion to
the root of v n / c.
"""

import numpy as np

from advopt.methods.rounds import MIN_BLOCK, Round

EVEN = 0.1  # of the events are shared evenly, since each simulator also teaches the statistic


def allocate(
    plan: Round, usual: np.ndarray, spent: np.ndarray, variances: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each simulator's points and events.

    Args:
        usual: Each one's points in a round of the usual size.
        spent: The events that each has made so far.
    """
    needs = variances * spent
    shares = np.sqrt((needs if needs.any() else 1) / costs)
    shares = (1 - EVEN) * shares / shares.sum() + EVEN / len(costs)
    lacking = (shares * (spent.sum() + plan.events) - spent).clip(min=0)
    least = min(plan.points // len(costs), 1)
    points = least + _apportioned(plan.points - least * len(costs), usual * shares**0.25)
    first = _apportioned(min(plan.events, MIN_BLOCK * plan.points), points)
    return points, first + _apportioned(
        plan.events - first.sum(), ((lacking - first).clip(min=0) + 1e-9) * (points > 0)
    )


def _apportioned(total: int, weights: np.ndarray) -> np.ndarray:
    """Whole numbers that add up to the total."""
    ends = np.round(total * weights.cumsum() / weights.sum()).astype(np.int64)
    return np.diff(np.r_[0, ends[:-1], total])
