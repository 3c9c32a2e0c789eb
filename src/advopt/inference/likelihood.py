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

TENSION = 0.003  # a smaller chi-squared probability means that no parameters reproduce the observed mean


@dataclass(frozen=True)
class Likelihood:
    """Calling it gives the log likelihood at points of the unit cube.

    Attributes:
        covariance: Of the observed mean.
        caution: Multiplies the variance of the response.
        offset: The part of the mismatch that no parameters can remove.
    """

    region: Region
    response: Response
    covariance: Tensor
    caution: float = 1.0
    offset: Tensor | float = 0.0

    @classmethod
    def fit(cls, region: Region, points: np.ndarray, moments: Moments) -> "Likelihood":
        response = Response(region.coordinates(points), moments.means, moments.variances)
        kept = np.ix_(response.kept, response.kept)
        return cls(region, response, torch.from_numpy(moments.observed_covariance[kept]))

    def predict(self, points: np.ndarray) -> tuple[Tensor, Tensor]:
        """The expected mismatch (n, k) with the observed mean, and the variance of that expectation."""
        means, variances = self.response(self.region.coordinates(points))
        return means - self.offset, self.caution * variances

    def _terms(self, points: np.ndarray) -> tuple[Tensor, Tensor]:
        means, variances = self.predict(points)
        factor = torch.linalg.cholesky(self.covariance + torch.diag_embed(variances))
        squares = torch.linalg.solve_triangular(factor, means[:, :, None], upper=False).square().sum((1, 2))
        return squares, 2 * factor.diagonal(dim1=1, dim2=2).log().sum(1)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        squares, volume = self._terms(points)
        return -0.5 * (squares + volume).numpy()

    def widened(self, width: float, caution: float) -> "Likelihood":
        """With `caution` times the variance, and blurred by `width` times what one event resolves."""
        blur = width**2 * torch.eye(len(self.covariance), dtype=torch.float64)
        return replace(self, covariance=caution * self.covariance + blur, caution=caution)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The posterior, for a prior that is uniform in the region."""
        return temper(self, self.region.contains, self.region.points, count, rng)[0]

    def reconciled(
        self, known: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple["Likelihood", float]:
        """Made safe for a simulator that cannot match the data, and the probability of such a mismatch.

        A mismatch would pull the posterior to wherever the response is least certain. So the best match is
        found with the uncertainty held at its level near the `known` points, and what remains is set aside.
        """
        if not len(self.covariance):
            return self, 1.0
        level = torch.diag(self.predict(known)[1].median(0).values)
        steady = replace(self, covariance=self.covariance + level, caution=0.0)
        points = steady.sample(count, rng)
        probability = float(chi2.sf(steady._terms(points)[0].min(), len(self.covariance)))
        return (
            replace(self, offset=self.predict(points)[0].mean(0)) if probability < TENSION else self
        ), probability
