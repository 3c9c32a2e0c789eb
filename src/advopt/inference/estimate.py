"""An estimate and its covariance, from posterior points."""

from dataclasses import dataclass

import numpy as np

from advopt.inference.likelihood import Likelihood
from advopt.space import Params, Space

BARRIER = 6.0  # nats; a dip this deep between two points puts them in different basins


@dataclass(frozen=True)
class Estimate:
    """The posterior mean in the most probable basin, with the scatter of all basins around it.

    Attributes:
        point: The estimate, in the unit cube.
        draws: The posterior points.
        rivals: Which of them lie in other basins, or make other choices.
    """

    space: Space
    point: np.ndarray
    draws: np.ndarray
    rivals: np.ndarray

    @classmethod
    def of(cls, likelihood: Likelihood, draws: np.ndarray) -> "Estimate":
        space = likelihood.region.space
        draws = space.snap(draws)
        _, inverse, counts = np.unique(
            draws[:, ~space.ordered], axis=0, return_inverse=True, return_counts=True
        )
        same_choices = inverse == counts.argmax()
        logs = likelihood(draws)
        best = draws[np.where(same_choices, logs, -np.inf).argmax()]
        dips = np.min([likelihood(best + share * (draws - best)) for share in (0.3, 0.5, 0.7)], axis=0)
        basin = same_choices & (dips >= logs - BARRIER)
        # Integers take their median; the reals are then averaged where the integers are closest to that.
        integers = space.ordered & (space.levels > 0)
        misses = np.abs(draws - np.median(draws[basin], axis=0))[:, integers].sum(axis=1)
        closest = np.flatnonzero(
            basin & (draws == draws[np.where(basin, misses, np.inf).argmin()])[:, integers].all(axis=1)
        )
        point = draws[closest if len(closest) >= 30 else basin].mean(axis=0)
        if likelihood(point[None])[0] < np.quantile(
            logs[basin], 0.05
        ):  # the mean of a curved valley is off it
            point = best
        return cls(space, space.snap(point), draws, ~basin)

    @property
    def params(self) -> Params:
        return self.space.decode(self.point)

    @property
    def covariance(self) -> np.ndarray:
        """In the parameters' own units. A choice is off by one wherever it differs."""
        offsets = self.space.numbers(self.draws) - self.space.numbers(self.point)
        offsets = np.where(self.space.ordered, offsets, offsets != 0)
        return offsets.T @ offsets / len(offsets)

    @property
    def errors(self) -> dict[str, float]:
        return dict(zip(self.space.names, np.sqrt(self.covariance.diagonal()).tolist(), strict=True))
