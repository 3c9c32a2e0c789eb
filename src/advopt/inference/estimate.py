"""An estimate and its covariance, from posterior draws."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from advopt.emulators.basins import find_basins
from advopt.emulators.region import Region
from advopt.inference.ascent import Density
from advopt.space import Params, Space

RIVAL_SHARE = 0.02  # of the draws; other basins with no more are left out of the errors
MIN_ALIKE = 0.2  # if the commonest integers have a smaller share of the draws, they are treated as reals


@dataclass(frozen=True)
class Estimate:
    """The posterior mean in the most probable basin, with the scatter of all basins around it.

    Attributes:
        point: The estimate, in the unit cube.
        draws: A periodic coordinate is within half a turn of the estimate, and may leave the cube for that.
        rivals: Which draws lie in other basins, or make other choices.
    """

    space: Space
    point: np.ndarray
    draws: np.ndarray
    rivals: np.ndarray

    @classmethod
    def of(cls, space: Space, density: Density, points: Tensor) -> "Estimate":
        region = Region.around(space, points)
        draws, basin = region.unroll(points).numpy(), np.zeros(len(points), dtype=bool)
        basin[max(find_basins(draws[:, space.ordered]), key=len)] = True
        if basin.mean() >= 1 - RIVAL_SHARE:
            points, draws, basin = points[basin], draws[basin], basin[basin]
        draws = space.snap(draws)
        basin &= _commonest(draws[:, ~space.ordered], basin)
        # The reals must suit the reported integers, unless those are too fine to have a commonest value.
        alike = basin & _commonest(draws[:, space.levels > 0], basin)
        mean = draws[alike if alike.sum() > MIN_ALIKE * basin.sum() else basin].mean(axis=0)
        point = region.roll(torch.from_numpy(space.snap(mean))[None])
        logs = density(points[basin])
        # The mean of a curved valley lies off it. Then the nearest good draw stands for it.
        if density(point) < logs.quantile(0.01) or not space.allowed(point.numpy())[0]:
            distances = np.linalg.norm((draws[basin] - mean) / (draws[basin].std(axis=0) + 1e-300), axis=1)
            point = points[basin][None, np.where(logs >= logs.median(), distances, np.inf).argmin()]
        centre, draws = space.snap(point[0].numpy()), space.snap(points.numpy())
        return cls(space, centre, draws - space.periodic * (draws - centre).round(), ~basin)

    def distances(self, points: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """Of points (n, d) from the estimate along some axes, in standard deviations of its own basin."""
        own, offsets = self.draws[~self.rivals] - self.point, points - self.point
        own, offsets = own[:, axes], (offsets - self.space.periodic * offsets.round())[:, axes]
        covariance = own.T @ own / len(own)
        covariance += np.diag(1e-9 * covariance.diagonal() + 1e-24)
        return np.sqrt(np.sum(offsets.T * np.linalg.solve(covariance, offsets.T), axis=0))

    @property
    def params(self) -> Params:
        return self.space.decode(self.point)

    @property
    def covariance(self) -> np.ndarray:
        """Of all parameters, in their own units. A choice is off by one wherever it differs."""
        space, wrapped = self.space, self.space.wrap(self.draws)
        turns = (self.draws - wrapped) * np.ptp(space.numbers(np.outer([0, 1], np.ones(len(space)))), axis=0)
        offsets = space.numbers(wrapped) + turns - space.numbers(self.point)
        columns = np.zeros((len(offsets), len(space.all_names)))
        columns[:, [space.all_names.index(name) for name in space.names]] = np.where(
            space.ordered, offsets, offsets != 0
        )
        return columns.T @ columns / len(columns)

    @property
    def errors(self) -> dict[str, float]:
        return dict(zip(self.space.all_names, np.sqrt(self.covariance.diagonal()).tolist(), strict=True))


def _commonest(rows: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Which rows equal the one that is most frequent among some of them."""
    if not rows.shape[1]:
        return np.ones(len(rows), dtype=bool)
    values, counts = np.unique(rows[among], axis=0, return_counts=True)
    return (rows == values[counts.argmax()]).all(axis=1)
