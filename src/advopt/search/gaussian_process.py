"""The Gaussian process: Matern 3/2 over reals and integers, times a kernel over choices."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from botorch.acquisition import LogExpectedImprovement, PosteriorMean
from botorch.exceptions import BotorchError
from botorch.generation.gen import gen_candidates_scipy
from botorch.models import SingleTaskGP
from botorch.models.kernels import CategoricalKernel
from botorch.optim.fit import fit_gpytorch_mll_scipy
from gpytorch.constraints import GreaterThan
from gpytorch.kernels import MaternKernel, ProductKernel, ScaleKernel
from gpytorch.likelihoods import FixedNoiseGaussianLikelihood, GaussianLikelihood
from gpytorch.mlls import ExactMarginalLogLikelihood
from gpytorch.priors import LogNormalPrior
from scipy.special import ndtri

from advopt.search.posterior import Posterior
from advopt.space import Space

LENGTH, LENGTH_SPREAD = 0.3, 1.0  # the log-normal prior on length scales, for one parameter in the unit cube
MIN_LENGTH = 1e-3  # the paper's
SCALE_SPREAD = 2.0  # of the log variance of the standardized loss
MIN_SCALE = 0.5  # or a model that has seen only a plateau concludes that there is nothing else
NOISE, NOISE_SPREAD = 0.02, 2.0  # the log-normal prior on the variance of its noise, where that is fitted
MIN_NOISE = 1e-8  # keeps the Cholesky factor finite at repeated points; GPyTorch raises known noise to 1e-6
NORMAL_DRAWS = ndtri((np.arange(16) + 0.5) / 16)  # evenly spaced quantiles, to average over an outcome
FIT_ITERATIONS, POLISH_ITERATIONS = 25, 30  # of L-BFGS; later ones hardly move the next point

FAILURES = RuntimeError, ArithmeticError, ValueError, BotorchError
"""What the libraries raise when a model cannot be fitted or used."""


class GaussianProcess:
    """A model of losses (n,) at points (n, d). It works inside on standardized, negated losses.

    Args:
        errors: The standard error of each loss. If None, one level of noise is fitted.
        settings: The `settings` of an earlier model of the same kind.
    """

    def __init__(
        self,
        space: Space,
        points: np.ndarray,
        losses: np.ndarray,
        errors: np.ndarray | None,
        settings: dict[str, torch.Tensor] | None = None,
    ) -> None:
        self.space, self.centre, self.scale = space, losses.mean(), losses.std() or 1.0
        if errors is None:
            prior = LogNormalPrior(math.log(NOISE), NOISE_SPREAD)
            likelihood = GaussianLikelihood(prior, GreaterThan(MIN_NOISE)).initialize(noise=NOISE)
        else:
            variances = (errors / self.scale) ** 2 + MIN_NOISE
            likelihood = FixedNoiseGaussianLikelihood(torch.from_numpy(variances))
        self.model = SingleTaskGP(
            torch.tensor(points),
            torch.from_numpy((self.centre - losses) / self.scale)[:, None],
            likelihood=likelihood,
            covar_module=_kernel(space),
            outcome_transform=None,
        )
        self.model.load_state_dict(settings or {}, strict=False)

    @property
    def settings(self) -> dict[str, torch.Tensor]:
        """The hyperparameters."""
        return {name: value.detach().clone() for name, value in self.model.named_parameters()}

    def fit(self) -> None:
        """Maximize the hyperparameters' posterior."""
        evidence = ExactMarginalLogLikelihood(self.model.likelihood, self.model).train()
        outcome = fit_gpytorch_mll_scipy(evidence, options={"maxiter": FIT_ITERATIONS, "ftol": 1e-4})
        if not math.isfinite(outcome.fval):
            raise ArithmeticError("the marginal likelihood is not finite")

    @cached_property
    def posterior(self) -> Posterior:
        """It keeps the hyperparameters of its first use, so `fit` comes before."""
        return Posterior(self.model)

    @torch.no_grad()
    def predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation (n,) of the loss, without its noise."""
        mean, variance = (part[:, 0].numpy() for part in self.posterior.posterior(torch.from_numpy(points)))
        return self.centre - self.scale * mean, self.scale * np.sqrt(variance)

    @torch.no_grad()
    def knowledge(self, points: np.ndarray) -> np.ndarray:
        """By how much an evaluation at each of the points (n, d) should lower the least mean among them.

        This is the knowledge gradient (Frazier, Powell and Dayanik, 2009).
        """
        mean = self.posterior.posterior(torch.from_numpy(points)).mean[:, 0].numpy()
        covariance = self.posterior.covariance(torch.from_numpy(points)).numpy()
        noise = self.model.likelihood.noise.median().item()
        shifts = covariance / np.sqrt(covariance.diagonal() + noise)[:, None]
        return np.mean([(mean + draw * shifts).max(axis=1) for draw in NORMAL_DRAWS], axis=0) - mean.max()

    def lowness(self) -> "Acquisition":
        return Acquisition(self.space, PosteriorMean(self.posterior))

    def improvement(self, lowest: float) -> "Acquisition":
        best = torch.tensor((self.centre - lowest) / self.scale, dtype=torch.float64)
        return Acquisition(self.space, LogExpectedImprovement(self.posterior, best))


class Acquisition:
    """A function of the model to maximize, on NumPy points."""

    def __init__(self, space: Space, function: Callable[[torch.Tensor], torch.Tensor]) -> None:
        self.space, self.function = space, function

    @torch.no_grad()
    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.function(torch.from_numpy(points)[:, None]).numpy()

    def polish(self, point: np.ndarray) -> np.ndarray:
        """Follow the gradient in the real parameters."""
        fixed = {int(axis): float(point[axis]) for axis in np.flatnonzero(self.space.levels)}
        polished, _ = gen_candidates_scipy(
            torch.from_numpy(point)[None, None],
            self.function,
            0.0,
            1.0,
            options={"maxiter": POLISH_ITERATIONS},
            fixed_features=fixed or None,
        )
        return polished.detach().flatten().numpy()


def _kernel(space: Space) -> Any:
    length = LENGTH * math.sqrt(len(space))  # distances in a cube grow so

    def over(axes: np.ndarray, kind: Any, **options: float) -> Any:
        return kind(
            ard_num_dims=int(axes.sum()),
            active_dims=np.flatnonzero(axes).tolist(),
            lengthscale_prior=LogNormalPrior(math.log(length), LENGTH_SPREAD),
            lengthscale_constraint=GreaterThan(MIN_LENGTH),
            **options,
        ).initialize(lengthscale=length)

    factors = [over(space.ordered, MaternKernel, nu=1.5)] if space.ordered.any() else []
    factors += [] if space.ordered.all() else [over(~space.ordered, CategoricalKernel)]
    kernel = ProductKernel(*factors) if len(factors) > 1 else factors[0]
    return ScaleKernel(
        kernel,
        outputscale_prior=LogNormalPrior(0.0, SCALE_SPREAD),
        outputscale_constraint=GreaterThan(MIN_SCALE),
    )


@contextmanager
def contained(rng: np.random.Generator) -> Iterator[None]:
    """BoTorch needs gradients, draws from torch's global generator, and warns about routine jitter."""
    with (
        warnings.catch_warnings(record=True),
        torch.random.fork_rng(devices=[]),
        torch.inference_mode(False),
        torch.enable_grad(),
    ):
        warnings.simplefilter("ignore")
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        yield
