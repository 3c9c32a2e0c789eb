"""Where the simulator keeps failing."""

import numpy as np
from scipy.spatial import KDTree

VOTERS = 3  # the nearest tried points decide
CLUSTERED = 2.0  # standard deviations by which failures must neighbour each other more than by chance


class Hazard:
    """From tried points (n, d) and which gave nothing. Failures that strike anywhere rule out no place."""

    def __init__(self, points: np.ndarray, failed: np.ndarray) -> None:
        self.tree: KDTree | None = None
        if not VOTERS <= failed.sum() < len(failed):
            return
        self.failed = failed
        # An axis counts as far as failures prefer one of its ends, or both.
        self.scale = 0.1 + sum(_association(view, failed) for view in (points, (points - 0.5) ** 2)) ** 2
        tree = KDTree(points * self.scale)
        _, near = tree.query(points[failed] * self.scale, 2)
        rate = failed.mean()
        if failed[near[:, 1]].mean() > min(rate + CLUSTERED * (rate * (1 - rate) / failed.sum()) ** 0.5, 0.9):
            self.tree = tree

    def __bool__(self) -> bool:
        return self.tree is not None

    def safe(self, points: np.ndarray) -> np.ndarray:
        if self.tree is None:
            return np.ones(len(points), dtype=bool)
        votes = self.failed[self.tree.query(points * self.scale, VOTERS)[1]]
        return ~(votes[:, 0] & (votes.mean(axis=1) > 0.5))


def _association(values: np.ndarray, failed: np.ndarray) -> np.ndarray:
    gap = np.abs(values[failed].mean(axis=0) - values[~failed].mean(axis=0))
    return gap / np.maximum(values.std(axis=0), np.finfo(float).tiny)
