"""The part of the unit cube that is still worth searching."""

from itertools import combinations

import numpy as np
import torch
from scipy.special import ndtr

from advopt.search.distributions import Gaussian
from advopt.space import Space

MARGIN = 3.0  # standard deviations that the region reaches beyond a typical point
MAX_PAIRED = 4  # with more parameters, products in pairs are too many to learn


class Region:
    """An ellipsoid around some points, less the choices that none of them makes.

    Its Gaussian search distribution gives coordinates in which the points have unit variance.
    """

    def __init__(self, space: Space, points: np.ndarray) -> None:
        self.space, self.points = space, points
        ordered = torch.from_numpy(points[:, space.ordered])
        self.gaussian = Gaussian.fit(ordered) if space.ordered.any() else None
        farthest = np.linalg.norm(self._whiten(points), axis=1).max()
        self.radius = max(ordered.shape[1] ** 0.5 + MARGIN, 1.1 * farthest)
        snapped = space.snap(points)
        self.choices = {axis: np.unique(snapped[:, axis]) for axis in np.flatnonzero(~space.ordered)}

    def _whiten(self, points: np.ndarray) -> np.ndarray:
        ordered = points[:, self.space.ordered]
        return self.gaussian.whiten(torch.from_numpy(ordered)).numpy() if self.gaussian else ordered

    def _indicators(self, points: np.ndarray) -> list[np.ndarray]:
        snapped = self.space.snap(points)
        return [snapped[:, [axis]] == cells for axis, cells in self.choices.items()]

    def depth(self, points: np.ndarray) -> np.ndarray:
        """0 at the centre, 1 on the ellipsoid."""
        return np.linalg.norm(self._whiten(points), axis=1) / self.radius

    def contains(self, points: np.ndarray) -> np.ndarray:
        inside = self.depth(points) <= 1
        for indicator in self._indicators(points) if self.choices else ():
            inside &= indicator.any(axis=1)
        return inside

    def coordinates(self, points: np.ndarray) -> np.ndarray:
        """Whitened real and integer parameters, then indicators of the choices that are still open."""
        indicators = [2.0 * indicator for indicator in self._indicators(points) if indicator.shape[1] > 1]
        return np.column_stack([self._whiten(self.space.snap(points)), *indicators])

    def functions(self, points: np.ndarray) -> np.ndarray:
        """The coordinates, and some waves and products of them, which tell apart mirror-image basins."""
        whitened = self._whiten(self.space.snap(points)).T
        orders = range(2, 2 + -(-5 // max(len(whitened), 1)))
        waves = [np.cos(order * np.pi * ndtr(axis)) for axis in whitened for order in orders]
        pairs = combinations(np.tanh(whitened), 2) if len(whitened) <= MAX_PAIRED else ()
        return np.column_stack([self.coordinates(points), *waves, *(a * b for a, b in pairs)])
