"""What to recommend when the loss is noisy.

The lowest loss is then mostly luck. So each generation also evaluates the centre of the search a few times;
those losses steer nothing, and are unbiased. A candidate is the average centre over a descent's last 1, 2,
4, ... generations. Of the candidates that are not clearly worse than another, the one that averages over
the most evaluations is recommended.
"""

import math
from dataclasses import dataclass

import numpy as np

from advopt.space import Space

CLEAR = 2.5  # standard errors on either side
HUGE = 1e150  # larger losses have no variance in doubles
NOISE_MEMORY = 16  # generations over which the size of the noise is measured, at least


def repeats(population: int) -> int:
    """How often a generation evaluates its centre: twice, to show the noise, or an eighth of its size."""
    return max(2, population // 8)


@dataclass(frozen=True)
class Candidate:
    point: np.ndarray
    loss: float
    error: float
    evaluations: int


class Tally:
    """The centres of all descents, with their losses."""

    def __init__(self, space: Space) -> None:
        self.ordered = space.ordered
        self.finished: list[Candidate] = []
        self.centres: list[np.ndarray] = []
        self.losses: list[np.ndarray] = []

    def add(self, centre: np.ndarray, losses: np.ndarray) -> None:
        if np.isfinite(losses).any():
            self.centres.append(centre)
            self.losses.append(np.where(np.isfinite(losses), losses.clip(-HUGE, HUGE), np.nan))

    def end_descent(self) -> None:
        self.finished += self._candidates()
        self.centres, self.losses = [], []

    def best(self) -> Candidate | None:
        candidates = self.finished + self._candidates()
        bar = min((each.loss + CLEAR * each.error for each in candidates), default=math.inf)
        rivals = (each for each in candidates if each.loss - CLEAR * each.error <= bar)
        return max(rivals, key=lambda each: (each.evaluations, -each.loss), default=None)

    def _candidates(self) -> list[Candidate]:
        if not self.losses:
            return []
        centres, losses = np.array(self.centres), np.array(self.losses)
        counts = np.isfinite(losses).sum(1)
        squares = np.nansum((losses - np.nanmean(losses, 1, keepdims=True)) ** 2, 1)
        candidates = []
        # Never the first half of a descent, when it was still on its way.
        for last in (2**power for power in range(max(1, (len(losses) // 2).bit_length()))):
            memory, count = max(last, NOISE_MEMORY), int(counts[-last:].sum())
            variance = squares[-memory:].sum() / max(1, (counts[-memory:] - 1).sum())
            recent, loss = centres[-last:], float(np.nanmean(losses[-last:]))
            point = np.where(self.ordered, recent.mean(0), _commonest(recent, ~self.ordered))
            candidates.append(Candidate(point, loss, math.sqrt(variance / count), count))
        return candidates


def _commonest(points: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The point whose values in these columns occur most often together."""
    _, first, counts = np.unique(points[:, columns], axis=0, return_index=True, return_counts=True)
    return points[first[counts.argmax()]]
