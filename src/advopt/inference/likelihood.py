"""The likelihood of the observed mean of the statistic.

    observed mean ~ Normal(response(parameters), uncertainty of the response + noise of the observed mean)

Near an optimum, its width is the sandwich formula with the noise of both samples. It also holds at bounds,
along degenerate directions, for discrete parameters and across rival basins.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from advopt.inference.expansion import Expansion
from advopt.inference.moments import Moments
from advopt.inference.processes import Processes
from advopt.inference.response import Response, has_many
from advopt.search.region import Region

SLOPE_STEP = 0.3  # in widths of the region


@dataclass(frozen=True)
class Likelihood:
    """Calling it gives the log likelihood at points of the unit cube.

    Attributes:
        points: Of the blocks that it was fitted to.
        covariance: Of the observed mean.
        event_covariance: Of one event.
        projection: From the statistic's outputs to the combinations that are matched.
        caution: Multiplies the variance of the response.
        offset: The part of the mismatch that no parameters can remove.
        volume_share: How much of the normal law's normalization counts.
    """

    region: Region
    points: np.ndarray
    response: Response
    covariance: Tensor
    event_covariance: Tensor
    projection: np.ndarray
    caution: float = 1.0
    offset: Tensor | float = 0.0
    volume_share: float = 1.0

    @classmethod
    def fit(cls, region: Region, points: np.ndarray, moments: Moments, final: bool = False) -> "Likelihood":
        blocks = region.coordinates(points), moments.means, moments.variances
        response: Response
        if has_many(region) and moments.means.size:
            response = Expansion(region.units, *blocks)
        else:
            response = Processes(*blocks, enough=len(region.space) if final else None)
        observed, event = (
            torch.from_numpy(covariance[np.ix_(response.kept, response.kept)])
            for covariance in (moments.observed_covariance, moments.event_covariance)
        )
        return cls(region, points, response, observed, event, moments.projection[:, response.kept])

    @classmethod
    def flat(cls, region: Region) -> "Likelihood":
        """With no statistic at all."""
        nothing = np.zeros((0, 0))
        moments = Moments(np.zeros((1, 0)), np.ones(1), nothing, nothing, nothing)
        return cls.fit(region, region.points[:1], moments)

    @property
    def offsets(self) -> np.ndarray | None:
        """Stretches of the ordered parameters under which the response is straighter, if it knows any."""
        if isinstance(self.response, Expansion):
            return self.response.terms.offsets[: self.region.size]
        return None

    def predict(self, points: np.ndarray) -> tuple[Tensor, Tensor]:
        """The expected mismatch (n, k) with the observed mean, and the variance of that expectation."""
        means, variances = self.response(self.region.coordinates(points), with_variances=self.caution > 0)
        return means - self.offset, self.caution * variances

    def terms(self, points: np.ndarray) -> tuple[Tensor, Tensor]:
        """Chi-squared, and the log determinant of the covariance up to a constant."""
        means, variances = self.predict(points)
        if not self.caution:
            factor = torch.linalg.cholesky(self.covariance)
            squares = torch.linalg.solve_triangular(factor, means.T, upper=False).square().sum(0)
            return squares, torch.zeros_like(squares)
        factor = torch.linalg.cholesky(self.covariance + torch.diag_embed(variances))
        squares = torch.linalg.solve_triangular(factor, means[:, :, None], upper=False).square().sum((1, 2))
        return squares, 2 * factor.diagonal(dim1=1, dim2=2).log().sum(1)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        squares, volume = self.terms(points)
        return -0.5 * (squares + self.volume_share * volume).numpy()

    def _sides(self, points: np.ndarray) -> Tensor:
        """Slopes of the response on either side of some points, shape (2, n, coordinates, k)."""
        coordinates = self.region.coordinates(points)
        size = coordinates.shape[1]
        steps = np.array([SLOPE_STEP, -SLOPE_STEP])[:, None, None, None]
        moved = (coordinates[:, None] + steps * np.eye(size)).reshape(-1, size)
        here, there = (self.response(where, with_variances=False)[0] for where in (coordinates, moved))
        return (there.reshape(2, len(points), size, here.shape[1]) - here[:, None]) / torch.from_numpy(steps)

    def slopes(self, points: np.ndarray) -> Tensor:
        """Of the response along the region's coordinates, shape (n, coordinates, k)."""
        return self._sides(points).mean(0)

    def information(self, points: np.ndarray) -> np.ndarray:
        """One event's Fisher information in the region's coordinates, averaged over some points.

        Each side counts alone, or a response that peaks at the points would seem to say nothing.
        """
        slopes = self._sides(points).flatten(0, 1)
        return (slopes @ torch.linalg.solve(self.event_covariance, slopes.mT)).mean(0).numpy()

    def scores(self, point: np.ndarray) -> np.ndarray:
        """The combinations (outputs, coordinates) of the statistic that the fit at a point adjusts."""
        return self.projection @ torch.linalg.solve(self.covariance, self.slopes(point[None])[0].T).numpy()

    def simulation_share(self, point: np.ndarray) -> float:
        """The share of the variance at a point that comes from the simulated sample."""
        simulated = torch.diag(self.predict(point[None])[1][0])
        influence = torch.linalg.solve(self.covariance + simulated, self.slopes(point[None])[0].T)
        part, whole = (
            float((influence.T @ c @ influence).trace()) for c in (simulated, simulated + self.covariance)
        )
        return part / whole if whole else 1.0

    def cautious(self, factor: float) -> "Likelihood":
        """With all variances this many times larger."""
        covariance, event = factor * self.covariance, factor * self.event_covariance
        return replace(self, covariance=covariance, event_covariance=event, caution=factor * self.caution)

    def steady(self, known: np.ndarray) -> "Likelihood":
        """With the response's variance held at its level near some points."""
        level = torch.diag(self.predict(known)[1].median(0).values)
        return replace(self, covariance=self.covariance + level, caution=0.0)
