"""Where the simulator keeps failing, and where few of its events count."""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from advopt.emulators.region import Region

VOTERS = 3  # the nearest tried points decide
EMPTY_CHANCE = 0.03  # the search gives this weight to a place whose nearest blocks are all empty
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


class Efficiency:
    """The share of the generated events that count, from the nearest blocks. Calling it gives a log weight.

    An empty block does not rule its point out: the truth may lie where few events pass a cut. It only makes
    the search prefer other places.

    Args:
        counts, sizes: The events that count, and those generated, in each block at `points`.
    """

    def __init__(self, region: Region, points: Tensor, counts: Tensor, sizes: Tensor) -> None:
        self.region, self.known = region, region(points)
        self.counts, self.sizes = counts, sizes

    def __call__(self, points: Tensor) -> Tensor:
        if self.counts.all():
            return points.new_zeros(len(points))
        return (self.counts[self._near(points)].sum(1) + EMPTY_CHANCE).clamp(max=1).log()

    def mean(self, points: Tensor) -> float:
        if not len(self.known):
            return 1.0
        near = self._near(points)
        return float(((self.counts[near].sum() + len(near) / 2) / self.sizes[near].sum()).clamp(max=1))

    def _near(self, points: Tensor) -> Tensor:
        distances = torch.cdist(self.region(points), self.known)
        return distances.topk(min(2 * VOTERS, len(self.known)), largest=False).indices


def _association(values: np.ndarray, failed: np.ndarray) -> np.ndarray:
    gap = np.abs(values[failed].mean(axis=0) - values[~failed].mean(axis=0))
    return gap / np.maximum(values.std(axis=0), np.finfo(float).tiny)
