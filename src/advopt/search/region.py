"""The part of the unit cube that is still worth searching."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
import torch
from scipy.special import ndtr, ndtri

from advopt.search.basins import find_basins
from advopt.search.distributions import Gaussian, array
from advopt.search.hazard import Hazard
from advopt.search.stretch import stretch, unstretch
from advopt.space import Space

MARGIN = 3.0  # standard deviations that the region reaches beyond a typical point
APART = 2.0  # in the region's coordinates, how far a basin or a choice lies from the origin
MAX_GROWTH = 2.0  # blurring spreads points by at most this many of the region's widths
BLUR_SWEEPS = 4
MAX_PAIRED = 4  # with more parameters, products in pairs are too many to learn
MIN_SAFE = 20  # points; with fewer outside the hazard, there is nowhere else to go
SLOPE_POINTS = 16  # per basin, at which the precision of the blur is asked for


class Region:
    """An ellipsoid around each basin of some points, less the choices that none makes, and less a hazard.

    Each basin has a Gaussian search distribution, whose whitened coordinates the region hands out.

    Args:
        offsets: The Gaussians live on ordered parameters that are stretched with these; see `stretch`.
    """

    def __init__(
        self,
        space: Space,
        points: np.ndarray,
        hazard: Hazard | None = None,
        offsets: np.ndarray | None = None,
    ) -> None:
        if hazard and (safe := hazard.safe(points)).sum() >= MIN_SAFE:
            points = points[safe]
        else:
            hazard = None
        self.space, self.points, self.hazard = space, points, hazard
        self.size = int(space.ordered.sum())
        self.offsets = np.full(self.size, np.inf) if offsets is None else offsets
        ordered = self._ordered(points)
        basins = find_basins(ordered)
        shifts = np.concatenate([ordered[rows] - ordered[rows].mean(axis=0) for rows in basins])
        self.gaussians = []
        for rows in basins if self.size else ():
            # Few distinct points would give a flat ellipsoid, so such a basin borrows the others' shape.
            own = ordered[rows]
            enough = len(np.unique(own, axis=0)) > 3 * self.size + 5
            self.gaussians.append(
                Gaussian.fit(torch.from_numpy(own if enough else own.mean(axis=0) + shifts))
            )
        self.radius = max(self.size**0.5 + MARGIN, 1.1 * self.distance(points).max())
        self.basins: list[int] = np.unique(self._locate(points)[0]).tolist()
        snapped = space.snap(points)
        self.choices = {axis: np.unique(snapped[:, axis]) for axis in np.flatnonzero(~space.ordered)}

    def _ordered(self, points: np.ndarray) -> np.ndarray:
        return stretch(points[:, self.space.ordered], self.offsets)

    def _locate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's nearest basin, and its whitened coordinates there."""
        ordered = self._ordered(points)
        views = np.array([g.whiten(torch.from_numpy(ordered)).numpy() for g in self.gaussians] or [ordered])
        nearest = np.einsum("bni,bni->bn", views, views).argmin(axis=0)
        return nearest, views[nearest, np.arange(len(points))]

    def _indicators(self, points: np.ndarray) -> list[np.ndarray]:
        snapped = self.space.snap(points) if self.choices else points
        return [snapped[:, [axis]] == cells for axis, cells in self.choices.items()]

    def distance(self, points: np.ndarray) -> np.ndarray:
        """From the nearest basin's centre, in its standard deviations."""
        return np.linalg.norm(self._locate(points)[1], axis=1)

    def contains(self, points: np.ndarray, enlarged: float = 1, basin: int | None = None) -> np.ndarray:
        nearest, whitened = self._locate(points)
        inside = np.linalg.norm(whitened, axis=1) <= enlarged * self.radius
        if basin is not None:
            inside &= nearest == basin
        for indicator in self._indicators(points):
            inside &= indicator.any(axis=1)
        return inside & self.hazard.safe(points) if self.hazard else inside

    def coordinates(self, points: np.ndarray) -> np.ndarray:
        """Whitened ordered parameters, on separate axes for each basin; then basin and choice indicators."""
        nearest, whitened = self._locate(self.space.snap(points))
        basins = nearest[:, None] == np.arange(max(len(self.gaussians), 1))
        axes = (basins[:, :, None] * whitened[:, None]).reshape(len(points), -1)
        indicators = [basins] * (basins.shape[1] > 1) + self._indicators(points)
        return np.column_stack([axes, *(APART * indicator for indicator in indicators)])

    def units(self, coordinates: np.ndarray) -> np.ndarray:
        """Back from coordinates to the ordered parameters, followed by 0 or 1 for each choice's values."""
        basins = len(self.gaussians)
        axes, indicators = np.split(coordinates, [basins * self.size], axis=1)
        if not basins:
            return indicators / APART
        shares, choices = np.split(indicators / APART, [basins * (basins > 1)], axis=1)
        centres = np.array([array(gaussian.mean) for gaussian in self.gaussians])
        shifts = axes @ np.vstack([array(gaussian.scale).T for gaussian in self.gaussians])
        stretched = shifts + (shares @ centres if basins > 1 else centres)
        return np.hstack([unstretch(stretched, self.offsets), choices])

    def real_axes(self, point: np.ndarray) -> np.ndarray:
        """Steps (reals, d) of one width of the point's unstretched basin, which move only the reals."""
        real = self.space.levels == 0
        steps = np.zeros((real.sum(), len(self.space)))
        if real.any():
            inverse = np.linalg.inv(array(self.gaussians[self._locate(point[None])[0][0]].scale))
            steps[:, real] = np.linalg.inv(np.linalg.qr(inverse[:, real[self.space.ordered]], mode="r")).T
        return steps

    def functions(self, points: np.ndarray) -> np.ndarray:
        """The coordinates, then some waves and products of them, which tell apart mirror images."""
        whitened = self._locate(self.space.snap(points))[1].T
        orders = range(2, 2 + -(-5 // max(self.size, 1)))
        waves = [np.cos(order * np.pi * ndtr(axis)) for axis in whitened for order in orders]
        pairs = combinations(np.tanh(whitened), 2) if self.size <= MAX_PAIRED else ()
        return np.column_stack([self.coordinates(points), *waves, *(a * b for a, b in pairs)])

    def blur(
        self, points: np.ndarray, precision: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator
    ) -> np.ndarray:
        """Add normal noise to the ordered parameters, within the unit cube.

        Args:
            precision: Gives the noise's precision matrix near some points, in this region's coordinates.
        """
        blurred, nearest = points.copy(), self._locate(self.space.snap(points))[0]
        for basin, gaussian in enumerate(self.gaussians):
            rows = np.flatnonzero(nearest == basin)
            if len(rows):
                axes = slice(basin * self.size, (basin + 1) * self.size)
                matrix = precision(points[rows[:: -(-len(rows) // SLOPE_POINTS)]])[axes, axes]
                values, vectors = np.linalg.eigh(matrix)
                widths = (np.maximum(values, 0) + MAX_GROWTH**-2) ** -0.5
                directions = (array(gaussian.scale) @ vectors * widths).T
                moved = _jitter(self._ordered(points[rows]), directions, rng)
                blurred[np.ix_(rows, self.space.ordered)] = unstretch(moved, self.offsets).clip(0, 1)
        return blurred

    def doubt(self, points: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
        """Draw a share of the choices anew, among all their values."""
        anew = (rng.random(points.shape) < share) & ~self.space.ordered
        return np.where(anew, rng.random(points.shape), points) if self.choices else points


def _jitter(points: np.ndarray, directions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A standard normal amount of each direction, truncated to the unit cube by Gibbs sampling."""
    amounts = np.zeros((len(directions), len(points)))
    for _ in range(BLUR_SWEEPS):
        for direction, amount in zip(directions, amounts, strict=True):
            ends = (np.array([0, 1])[:, None, None] - points) / np.where(direction, direction, 1e-300)
            low, high = ndtr(amount + ends.min(0).max(1)), ndtr(amount + ends.max(0).min(1))
            step = ndtri(low + (high - low) * rng.random(len(points))) - amount
            points = np.clip(points + step[:, None] * direction, 0, 1)
            amount += step
    return points
