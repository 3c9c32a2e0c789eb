"""Search distributions: torch modules whose parameters define a `torch.distributions` object."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Distribution, MultivariateNormal


class SearchDistribution(nn.Module):
    """Calling the module gives its distribution, differentiable in the module's parameters."""

    def forward(self) -> Distribution:
        raise NotImplementedError

    def sample(self, count: int, rng: np.random.Generator) -> Tensor:
        """Draws of shape (count, d), in float64."""
        raise NotImplementedError


class Gaussian(SearchDistribution):
    """A normal distribution with a full covariance, scale @ scale.T."""

    def __init__(self, mean: Tensor, scale: Tensor) -> None:
        super().__init__()
        self.mean = nn.Parameter(mean.double())
        self.scale = nn.Parameter(scale.double())

    @classmethod
    def fit(cls, points: Tensor) -> "Gaussian":
        """Match the mean and covariance of points (n, d). The scale is lower triangular."""
        covariance = torch.atleast_2d(torch.cov(points.T))
        jitter = torch.diag(1e-10 * covariance.diagonal() + 1e-28)  # points may be repeated or collinear
        return cls(points.mean(0), torch.linalg.cholesky(covariance + jitter))

    def forward(self) -> Distribution:
        return MultivariateNormal(self.mean, self.scale @ self.scale.T, validate_args=False)

    @torch.no_grad()
    def sample(self, count: int, rng: np.random.Generator) -> Tensor:
        return self.mean + torch.from_numpy(rng.standard_normal((count, len(self.mean)))) @ self.scale.T

    @torch.no_grad()
    def whiten(self, points: Tensor) -> Tensor:
        """The standard normal draws (n, d) that would give these points."""
        return torch.linalg.solve(self.scale, (points - self.mean).T).T
