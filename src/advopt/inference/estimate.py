"""An estimate and its covariance, from posterior points."""

from dataclasses import dataclass

import numpy as np

from advopt.inference.flatness import adrift
from advopt.inference.likelihood import Likelihood
from advopt.search.basins import find_basins
from advopt.space import Params, Space

MIN_ALIKE = 0.2


@dataclass(frozen=True)
class Estimate:
    """The posterior mean in the most probable basin, with the scatter of all basins around it.

    Attributes:
        point: The estimate, in the unit cube.
        draws: The posterior points.
        rivals: Which of them lie in other basins, or make other choices.
        adrift: Which parameters are free to lie far outside them. Their errors span their ranges.
    """

    space: Space
    point: np.ndarray
    draws: np.ndarray
    rivals: np.ndarray
    adrift: np.ndarray

    @classmethod
    def of(cls, likelihood: Likelihood, draws: np.ndarray, final: bool = False) -> "Estimate":
        space = likelihood.region.space
        basin = np.zeros(len(draws), dtype=bool)
        basin[max(find_basins(draws[:, space.ordered]), key=len)] = True
        draws = space.snap(draws)
        basin &= _commonest(draws[:, ~space.ordered], basin)
        # The reals must suit the reported integers, unless those are too fine to have a commonest value.
        alike = basin & _commonest(draws[:, space.levels > 0], basin)
        point = space.snap(draws[alike if alike.sum() > MIN_ALIKE * basin.sum() else basin].mean(axis=0))
        logs = likelihood(draws[basin])
        if likelihood(point[None])[0] < np.quantile(logs, 0.05):  # the mean of a curved valley lies off it
            point = draws[basin][logs.argmax()]
        loose = adrift(likelihood, point, draws[basin]) if final else np.zeros(len(space), dtype=bool)
        return cls(space, point, draws, ~basin, loose)

    @property
    def params(self) -> Params:
        return self.space.decode(self.point)

    @property
    def covariance(self) -> np.ndarray:
        """In the parameters' own units. A choice is off by one wherever it differs."""
        offsets = self.space.numbers(self.draws) - self.space.numbers(self.point)
        offsets = np.where(self.space.ordered, offsets, offsets != 0)
        if self.adrift.any():
            anywhere = self.space.numbers(np.linspace(0, np.ones(len(self.space)), 101)) - self.space.numbers(
                self.point
            )
            wanted, present = (np.mean(part[:, self.adrift] ** 2, axis=0) for part in (anywhere, offsets))
            offsets[:, self.adrift] *= np.sqrt(np.maximum(wanted / present, 1))
        return offsets.T @ offsets / len(offsets)

    @property
    def errors(self) -> dict[str, float]:
        return dict(zip(self.space.names, np.sqrt(self.covariance.diagonal()).tolist(), strict=True))


def _commonest(rows: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Which rows equal the one that is most frequent among some of them."""
    values, counts = np.unique(rows[among], axis=0, return_counts=True)
    return (rows == values[counts.argmax()]).all(axis=1)
