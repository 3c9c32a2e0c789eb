"""The likelihood of the observed mean of the statistic.

    observed mean ~ Normal(response(parameters), uncertainty of the response + noise of the observed mean)

Near an optimum, its width is the sandwich formula with the noise of both samples. It also holds at bounds,
along degenerate directions, for discrete parameters and across rival basins.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.stats import chi2
from torch import Tensor

from advopt.inference.moments import Moments
from advopt.inference.response import Response
from advopt.search.region import Region
from advopt.search.tempering import temper

PARTICLES = 400
FINAL_SNAPSHOTS = 8  # of the particles, which bring the noise of an error down to about 2%
REACH, FINAL_REACH = 1.2, 6.0  # the prior's width, relative to the support's
SLOPE_STEP = 0.3  # in widths of the region
LOST = 1e-6  # if no particle has a larger chi-squared probability, they have not found the match
TENSION = 0.003  # a smaller chi-squared probability means that no parameters reproduce the observed mean


@dataclass(frozen=True)
class Likelihood:
    """Calling it gives the log likelihood at points of the unit cube.

    Attributes:
        covariance: Of the observed mean.
        projection: From the statistic's outputs to the combinations that are matched.
        caution: Multiplies the variance of the response.
        offset: The part of the mismatch that no parameters can remove.
    """

    region: Region
    response: Response
    covariance: Tensor
    observed_events: float
    projection: np.ndarray
    caution: float = 1.0
    offset: Tensor | float = 0.0

    @classmethod
    def fit(cls, region: Region, points: np.ndarray, moments: Moments, final: bool = False) -> "Likelihood":
        enough = len(region.space) if final else None
        response = Response(region.coordinates(points), moments.means, moments.variances, enough)
        covariance = torch.from_numpy(moments.observed_covariance[np.ix_(response.kept, response.kept)])
        return cls(
            region, response, covariance, moments.observed_events, moments.projection[:, response.kept]
        )

    @classmethod
    def flat(cls, region: Region) -> "Likelihood":
        """With no statistic at all."""
        nothing = np.zeros((0, 0))
        return cls.fit(region, region.points[:1], Moments(np.zeros((1, 0)), np.ones(1), nothing, 1, nothing))

    def predict(self, points: np.ndarray) -> tuple[Tensor, Tensor]:
        """The expected mismatch (n, k) with the observed mean, and the variance of that expectation."""
        means, variances = self.response(self.region.coordinates(points), with_variances=self.caution > 0)
        return means - self.offset, self.caution * variances

    def _terms(self, points: np.ndarray) -> tuple[Tensor, Tensor]:
        means, variances = self.predict(points)
        factor = torch.linalg.cholesky(self.covariance + torch.diag_embed(variances))
        squares = torch.linalg.solve_triangular(factor, means[:, :, None], upper=False).square().sum((1, 2))
        return squares, 2 * factor.diagonal(dim1=1, dim2=2).log().sum(1)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        squares, volume = self._terms(points)
        return -0.5 * (squares + volume).numpy()

    def _slopes(self, points: np.ndarray) -> Tensor:
        """Of the response along the region's coordinates, shape (n, coordinates, k)."""
        coordinates = self.region.coordinates(points)
        size = coordinates.shape[1]
        up, down = (
            self.response(
                (coordinates[:, None] + step * np.eye(size)).reshape(-1, size), with_variances=False
            )[0]
            for step in (SLOPE_STEP, -SLOPE_STEP)
        )
        return (up - down).reshape(len(points), size, len(self.covariance)) / (2 * SLOPE_STEP)

    def information(self, points: np.ndarray) -> np.ndarray:
        """One event's Fisher information in the region's coordinates, averaged over some points."""
        slopes = self._slopes(points)
        return (
            (slopes @ torch.linalg.solve(self.covariance * self.observed_events, slopes.mT)).mean(0).numpy()
        )

    def scores(self, point: np.ndarray) -> np.ndarray:
        """The combinations (outputs, coordinates) of the statistic that the fit at a point adjusts."""
        return self.projection @ torch.linalg.solve(self.covariance, self._slopes(point[None])[0].T).numpy()

    def simulation_share(self, point: np.ndarray) -> float:
        """The share of the variance at a point that comes from the simulated sample."""
        simulated = torch.diag(self.predict(point[None])[1][0])
        influence = torch.linalg.solve(self.covariance + simulated, self._slopes(point[None])[0].T)
        part, whole = (
            float((influence.T @ c @ influence).trace()) for c in (simulated, simulated + self.covariance)
        )
        return part / whole if whole else 1.0

    def cautious(self, factor: float) -> "Likelihood":
        """With all variances this many times larger."""
        return replace(self, covariance=factor * self.covariance, caution=factor * self.caution)

    def sample(self, support: Region, rng: np.random.Generator, final: bool = False) -> np.ndarray:
        """Posterior points, for a prior that is the support's Gaussian made wider.

        Without that prior, the support's far corners, where nothing was simulated, would count for most. For
        the final errors it is so wide that it narrows them by under 1%.
        """
        reach, snapshots = (FINAL_REACH, FINAL_SNAPSHOTS) if final else (REACH, 1)

        def log_density(points: np.ndarray) -> np.ndarray:
            return self(points) - 0.5 * (support.distance(points) / reach) ** 2

        points = temper(log_density, support.contains, support.points, PARTICLES, snapshots, rng)
        if self.caution and len(self.covariance) and self._match(points[:PARTICLES]) < LOST:
            # Where the response is very sharp, its uncertain outskirts can trap every particle on the way in.
            return self._steady(support.points).sample(support, rng, final)
        return points

    def _match(self, points: np.ndarray) -> float:
        """The chi-squared probability of the best of some points."""
        return float(chi2.sf(self._terms(points)[0].min(), len(self.covariance)))

    def _steady(self, known: np.ndarray) -> "Likelihood":
        """With the response's variance held at its level near some points."""
        level = torch.diag(self.predict(known)[1].median(0).values)
        return replace(self, covariance=self.covariance + level, caution=0.0)

    def reconciled(
        self, support: Region, known: np.ndarray, rng: np.random.Generator
    ) -> tuple["Likelihood", float]:
        """Made safe for a simulator that cannot match the data, and the probability of such a mismatch.

        A mismatch would pull the posterior to wherever the response is least certain. So the best match is
        found with the uncertainty held at its level near the `known` points, and what remains is set aside.
        """
        if not len(self.covariance):
            return self, 1.0
        steady = self._steady(known)
        points = steady.sample(support, rng)
        if (probability := steady._match(points)) < TENSION:
            return replace(self, offset=steady.predict(points)[0].mean(0)), probability
        return self, probability
