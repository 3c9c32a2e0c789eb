"""How the default method divides a budget into rounds.

Wide rounds teach the statistic and its slopes, but say little about its mean at the estimate. Narrow rounds
do the opposite. A round is wide if that is predicted to leave the smaller variance at the end.
"""

from dataclasses import dataclass

import numpy as np

from advopt.space import Space

FIRST = 0.02  # of the budget, in the first round
GROWTH, MAX_GROWTH = 0.45, 1.5  # the size of a round, over the events before it
PINNED = 0.2  # narrow rounds grow faster once the posterior is this much narrower than a wide round
SLOPE_COST = 9.0  # the noise of the slopes counts as that of learning this many coefficients
MIN_BLOCK = 6  # events per point, so that blocks show their own noise
TABLE_BLOCK, TABLE_ROUND = 1000, 0.06  # the same for histograms, if a round then takes at most this share
SMALLEST_TABLE_BLOCK = 250  # otherwise, a round has fewer points
MIN_POINTS = 8  # of a narrow round
MAX_MERGED = 3  # a round that stands for several has at most this many times the points
MAX_TAUGHT = 1_000_000  # a larger budget does not train the statistic on more events
MIN_ROUNDS = 5  # of the smallest size, which a budget must pay for


@dataclass(frozen=True)
class Round:
    """Its calls, their events in all, and its blur over that of a wide round."""

    points: int
    events: int
    width: float


@dataclass(frozen=True)
class Knowledge:
    """What a run has measured so far.

    Attributes:
        taught: How many events of a wide round would teach as much as those in the region do.
        loss: The share of the statistic's variance that more of them would remove.
        width: Of a wide round, in units of what one event resolves.
        observed: How many simulated events would be as precise as the data.
        efficiency: The share of the generated events that count.
        spread: The posterior's width, over that of a wide round.
    """

    taught: float = 0.0
    loss: float = 1.0
    width: float = 1.0
    observed: float = np.inf
    efficiency: float = 1.0
    spread: float = 1.0

    def pays_to_learn(self, events: int, remaining: int) -> bool:
        """Whether a wide round of this size lowers the final variance."""
        added, left = self.efficiency * events, self.efficiency * (remaining - events)
        if left < added:
            return False
        loss = self.loss + min(SLOPE_COST / (self.taught * self.width**2 + 1), 1)
        simulated = max(self.observed / (self.observed + left) if np.isfinite(self.observed) else 1, 0.1)
        return loss * added / (self.taught + added) > simulated * added / left


def points_per_round(space: Space, axes: np.ndarray) -> np.ndarray:
    """For simulators that read these axes (simulators, d).

    They are enough to see a slope in every direction, yet few, since a simulator may pay to start at each.
    """
    return np.where(axes.any(axis=1), 12 + 4 * axes @ np.where(space.ordered, 1, space.levels), 2)


def fewest_points(space: Space, axes: np.ndarray) -> int:
    """Of a round where calls are scarce. More rounds then find the estimate better than fuller ones do."""
    return int(np.where(axes.any(axis=1), 8 + axes @ np.where(space.ordered, 1, space.levels), 1).sum())


def smallest_budget(space: Space, axes: np.ndarray) -> int:
    return MIN_ROUNDS * MIN_BLOCK * int(points_per_round(space, axes).sum())


def next_round(
    space: Space,
    axes: np.ndarray,
    spent: int,
    budget: int,
    known: Knowledge,
    jobs: int = 1,
    left: float | None = None,
    calls: float = np.inf,
    tabulated: bool = False,
) -> Round:
    """The round of all simulators together, after `spent` events.

    Args:
        jobs: The number of points is a multiple of this, if the events allow.
        left: The rounds that remain. With few, each is larger.
        calls: Those that remain. They are shared among the rounds that they pay for.
        tabulated: Whether a simulator returns histograms, whose ratios need many events in each call.
    """

    def filled(points: float) -> int:
        return -(-round(points) // jobs) * jobs

    most = np.inf
    if calls < np.inf:
        left = min(left or np.inf, max(calls // fewest_points(space, axes), 1))
        coming = min(left, 1 + np.log(budget / max(spent, FIRST * budget)) / np.log(1 + 2 * GROWTH))
        most = (
            calls
            if left == 1
            else min(calls / coming * (1 if spent else 1.5), calls - fewest_points(space, axes))
        )
    usual, remaining = int(points_per_round(space, axes).sum()), budget - spent
    if not spent:  # it has the whole range to cover
        usual = round(np.clip(FIRST * budget / MIN_BLOCK, 1.5 * usual, 2 * usual))
    least = MIN_BLOCK * filled(usual)
    if tabulated:
        least = max(least, round(min(TABLE_BLOCK * filled(usual), TABLE_ROUND * budget)))
    events = natural = max(least, min(least / known.efficiency, budget / 12), FIRST * budget, GROWTH * spent)
    if left is not None:
        events = max(events, budget * 0.5 * 0.4 ** (left - 1) - spent)
    if not spent:
        events = min(events, remaining / 2.5)
    if left != 1 and known.pays_to_learn(round(events), remaining):
        points, width = usual * min(events / natural, MAX_MERGED), 1.0
    else:
        events = max(min(PINNED / (known.spread + 1e-9), MAX_GROWTH) * spent, events)
        events = remaining if left == 1 or remaining < max(1.6 * events, events + least) else events
        # Whatever a call gets wrong once, such as a first event, adds up over the calls. So they are few.
        points = min(usual, max(MIN_POINTS * len(axes), budget**0.5 / 10, 3 * usual * known.spread))
        width = min(measuring_width(varied(axes), budget * known.efficiency) / known.width, 0.5)
        width *= 0.1 if events == remaining else 1  # the fit test needs the last round at the estimate
    if tabulated:
        most = min(most, filled(max(events / SMALLEST_TABLE_BLOCK, fewest_points(space, axes))))
    return Round(max(int(min(filled(points), round(events) // MIN_BLOCK, most)), 1), round(events), width)


def varied(axes: np.ndarray) -> int:
    """The number of parameters that cost simulation, or 1."""
    return max(int(axes.any(axis=0).sum()), 1)


def learning_width(parameters: int, columns: int, budget: float) -> float:
    """How far wide rounds spread, in units of what one event resolves.

    The noise of the statistic and of its slope falls as columns / (events × width²), while the cost of a
    curved mean grows with the width and, at first, the number of parameters.
    """
    return min(10.5 * columns ** (1 / 6) / min(budget, MAX_TAUGHT) ** (1 / 3), 1) / min(parameters, 4) ** 0.25


def measuring_width(parameters: int, budget: float) -> float:
    """The same for narrow rounds. The curvature's bias, width², stays below the noise of the whole budget."""
    return budget**-0.25 / parameters**0.5
