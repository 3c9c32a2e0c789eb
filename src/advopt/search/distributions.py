"""Search distributions: torch modules whose parameters define a `torch.distributions` object.

This file has the base class and the Gaussians. See also discrete.py and product.py.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.linalg import blas
from torch import Tensor, nn
from torch.distributions import Distribution, Independent, MultivariateNormal, Normal

from advopt.search.score import scores

FISHER_DRAWS_PER_PARAMETER = 200  # the estimated Fisher matrix is then within about 15% in every direction


def array(tensor: Tensor) -> np.ndarray:
    """A NumPy view of the same memory. On small arrays NumPy is three times as fast as torch."""
    return tensor.data.numpy()


def mirror(draws: np.ndarray) -> np.ndarray:
    """Fold the real line onto [0, 1] by reflecting at both ends."""
    return np.abs(draws - 2 * np.rint(draws / 2))


class SearchDistribution(nn.Module):
    """Calling the module gives its distribution, differentiable in the module's parameters.

    A subclass needs only `forward`, with event shape (d,) and float64 parameters. It should add
    `precondition` where its Fisher matrix is known, and `points` if its draws are not cube coordinates.
    Gradients and steps are lists of tensors in the order of `parameters()`.
    """

    def forward(self) -> Distribution:
        raise NotImplementedError

    def parameters(self, recurse: bool = True) -> Iterator[nn.Parameter]:
        """As for any module, but without a walk over the module tree where there is none."""
        if self._modules:
            return super().parameters(recurse)
        return (parameter for parameter in self._parameters.values() if parameter is not None)

    def log_prob(self, draws: Tensor) -> Tensor:
        """Shape (n,), for draws (n, d). Overrides only save the cost of building the distribution."""
        return self().log_prob(draws)

    def sample(self, count: int, rng: np.random.Generator) -> Tensor:
        """Draws of shape (count, d), in float64."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(rng.integers(2**63)))
            return self().sample((count,)).double()

    def points(self, draws: Tensor) -> np.ndarray:
        """Where draws (n, d) lie in the unit cube. Evaluate the points, but score the draws."""
        return mirror(draws.numpy())

    def centre(self) -> Tensor:
        """The typical draw, shape (d,)."""
        return self().mean.detach()

    def precondition(self, gradients: Sequence[Tensor]) -> list[Tensor]:
        """Multiply by the inverse Fisher matrix. This fallback estimates the matrix from draws."""
        sizes = [gradient.numel() for gradient in gradients]
        draws = self.sample(FISHER_DRAWS_PER_PARAMETER * sum(sizes), np.random.default_rng(0))
        matrix = scores(self, draws)
        inverse = torch.linalg.pinv(matrix.T @ matrix / len(matrix), hermitian=True)
        natural = inverse @ torch.cat([gradient.flatten() for gradient in gradients])
        return [part.view_as(like) for part, like in zip(natural.split(sizes), gradients, strict=True)]

    def move(self, steps: Sequence[Tensor]) -> None:
        """Add steps to the parameters. An override agrees to first order and keeps the parameters valid."""
        for parameter, step in zip(self.parameters(), steps, strict=True):
            parameter.detach().add_(step)


class BaseGaussian(SearchDistribution, ABC):
    """A mean, plus a linear map of standard normal draws."""

    def __init__(self, mean: Tensor) -> None:
        super().__init__()
        self.mean = nn.Parameter(mean.double().clone())

    def sample(self, count: int, rng: np.random.Generator) -> Tensor:
        mean = array(self.mean)
        return torch.from_numpy(mean + self.colour(rng.standard_normal((count, len(mean)))))

    def centre(self) -> Tensor:
        return self.mean.detach().clone()

    @abstractmethod
    def colour(self, white: np.ndarray) -> np.ndarray:
        """The offsets from the mean (..., d) that standard normal draws give."""

    @abstractmethod
    def bleach(self, offsets: np.ndarray) -> np.ndarray:
        """The inverse of `colour`, for offsets (n, d)."""

    @abstractmethod
    def widths(self) -> np.ndarray:
        """The standard deviation of each coordinate."""

    @abstractmethod
    def widen(self, factors: np.ndarray | float) -> None:
        """Multiply the standard deviations by one factor, or by one each."""


class Gaussian(BaseGaussian):
    """A normal distribution with a full covariance, scale @ scale.T. The scale is lower triangular.

    For a draw mean + scale @ z the natural gradient is scale @ z in the mean and scale @ T in the scale,
    where T is the lower triangle of z z' - I with its diagonal halved. The scale stays triangular, so
    no step needs an eigendecomposition or a matrix exponential.
    """

    def __init__(self, mean: Tensor, scale: Tensor) -> None:
        super().__init__(mean)
        self.scale = nn.Parameter(scale.double().clone())
        self.triangle = np.tri(len(mean)) - np.eye(len(mean)) / 2

    @classmethod
    def fit(cls, points: Tensor) -> "Gaussian":
        """Match the mean and covariance of points (n, d)."""
        covariance = torch.atleast_2d(torch.cov(points.T))
        jitter = torch.diag(1e-10 * covariance.diagonal() + 1e-28)  # points may be repeated or collinear
        return cls(points.mean(0), torch.linalg.cholesky(covariance + jitter))

    def forward(self) -> Distribution:
        return MultivariateNormal(self.mean, scale_tril=self.scale.tril(), validate_args=False)

    def log_prob(self, draws: Tensor) -> Tensor:
        scale = self.scale
        white = torch.linalg.solve_triangular(scale.T, draws - self.mean, upper=True, left=False)
        return _normal_log_prob(white, scale.diagonal().log())

    def colour(self, white: np.ndarray) -> np.ndarray:
        return white @ array(self.scale).T

    def bleach(self, offsets: np.ndarray) -> np.ndarray:
        return blas.dtrsm(1.0, array(self.scale).T, offsets.T, trans_a=True).T

    def whiten(self, points: Tensor) -> Tensor:
        """The standard normal draws (n, d) that would give these points."""
        return torch.from_numpy(self.bleach(array(points) - array(self.mean)))

    def widths(self) -> np.ndarray:
        scale = array(self.scale)
        return np.sqrt(np.vecdot(scale, scale))

    def widen(self, factors: np.ndarray | float) -> None:
        array(self.scale).T[:] *= factors

    def precondition(self, gradients: Sequence[Tensor]) -> list[Tensor]:
        scale, of_mean, of_scale = array(self.scale), gradients[0].numpy(), gradients[1].numpy()
        local = (scale.T @ of_scale) * self.triangle
        return [torch.from_numpy(scale @ (of_mean @ scale)), torch.from_numpy(scale @ local)]

    def move(self, steps: Sequence[Tensor]) -> None:
        scale, step = array(self.scale), steps[1].numpy()
        growth = step.diagonal() / scale.diagonal()
        array(self.mean)[:] += steps[0].numpy()
        scale[:] = scale * (np.exp(growth) - growth) + step  # the diagonal becomes diagonal * exp(growth)


class SeparableGaussian(BaseGaussian):
    """Independent normal coordinates. The Fisher information is 1/width² for a mean, 2 for a log width."""

    def __init__(self, mean: Tensor, width: Tensor) -> None:
        super().__init__(mean)
        self.log_width = nn.Parameter(width.double().log())

    def forward(self) -> Distribution:
        return Independent(Normal(self.mean, self.log_width.exp(), validate_args=False), 1)

    def log_prob(self, draws: Tensor) -> Tensor:
        log_width = self.log_width
        return _normal_log_prob((draws - self.mean) / log_width.exp(), log_width)

    def colour(self, white: np.ndarray) -> np.ndarray:
        return white * self.widths()

    def bleach(self, offsets: np.ndarray) -> np.ndarray:
        return offsets / self.widths()

    def widths(self) -> np.ndarray:
        return np.exp(array(self.log_width))

    def widen(self, factors: np.ndarray | float) -> None:
        array(self.log_width)[:] += np.log(factors)

    def precondition(self, gradients: Sequence[Tensor]) -> list[Tensor]:
        return [gradients[0] * torch.from_numpy(self.widths() ** 2), gradients[1] / 2]


def _normal_log_prob(white: Tensor, log_widths: Tensor) -> Tensor:
    """In as few operations as possible: at these sizes autograd's time goes by their number."""
    size = white.shape[1]
    constant = torch.from_numpy(np.array(-size * math.log(2 * math.pi) / 2))
    return torch.addmv(constant - log_widths.sum(), white * white, torch.from_numpy(np.full(size, -0.5)))
