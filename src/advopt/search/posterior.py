"""The posterior of a fitted Gaussian process, in the form that BoTorch's acquisition functions take.

    mean(x) = m + k(x, X) K⁻¹ (y - m),    covariance(x, x') = k(x, x') - k(x, X) K⁻¹ k(X, x')

K is k(X, X) plus the noise. GPyTorch gives the same numbers, but builds a joint distribution of training and
test points on every call, which at these sizes takes several times as long as the algebra.
"""

from typing import Any, NamedTuple

import torch
from botorch.models import SingleTaskGP
from botorch.models.model import Model
from gpytorch.settings import lazily_evaluate_kernels
from torch import Tensor

MIN_VARIANCE = 1e-10  # GPyTorch's; at a known point, rounding can leave a negative one


class Marginals(NamedTuple):
    mean: Tensor
    variance: Tensor


class Posterior(Model):
    """Of the loss without its noise, for the hyperparameters that the process has now."""

    num_outputs = 1

    @torch.no_grad()
    def __init__(self, process: SingleTaskGP) -> None:
        super().__init__()
        self.kernel = process.covar_module.__call__  # not as a submodule, which BoTorch would walk each time
        self.known, self.prior_mean = process.train_inputs[0], process.mean_module.constant.item()
        self.prior_variance = process.covar_module.outputscale.item()
        noise = process.likelihood.noise.expand(len(self.known))
        self.root = self.kernel(self.known).add_diagonal(noise).cholesky().to_dense()  # adds jitter if needed
        self.residuals = self._whiten(process.train_targets[:, None] - self.prior_mean)[:, 0]

    def posterior(self, X: Tensor, **options: Any) -> Marginals:
        """Each of shape (..., 1), for points (..., d). It is differentiable in them."""
        white = self._whiten(self._prior(X.reshape(-1, X.shape[-1]), self.known).T)
        mean = self.prior_mean + self.residuals @ white
        variance = (self.prior_variance - white.square().sum(0)).clamp(min=MIN_VARIANCE)
        return Marginals(mean.view(*X.shape[:-1], 1), variance.view(*X.shape[:-1], 1))

    def covariance(self, points: Tensor) -> Tensor:
        """Shape (n, n), for points (n, d)."""
        white = self._whiten(self._prior(points, self.known).T)
        return self._prior(points, points) - white.T @ white

    def _prior(self, first: Tensor, second: Tensor) -> Tensor:
        with lazily_evaluate_kernels(False):
            return self.kernel(first, second).to_dense()

    def _whiten(self, columns: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(self.root, columns, upper=False)
