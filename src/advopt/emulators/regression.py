"""Bayesian linear regression of block means on `Features`.

    block mean = weights · features + noise,    weight p ~ Normal(0, prior_p)

All outputs share the priors, so their errors share one variance. The priors are fitted to the evidence, as in
automatic relevance determination (MacKay 1992). Nothing is selected, so the fit follows the events smoothly.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from advopt.emulators.features import CONSTANT, KERNEL, LINEAR, SIZE

SWEEPS = 12  # of the fixed-point iteration for the priors
DECAY = 0.15  # the first guess of a group's level, over that of one degree less
POOLING = 2.0  # a group's level counts as this many outputs in the prior of each of its weights
ZERO_AVOIDING = 0.25  # the evidence is multiplied by each level's standard deviation to this power
CALL_EFFECT = 0.2  # the variance of what a call gets wrong once, over that of one event
HURDLES = (1, 3, 3, 3)  # standard deviations of evidence that each kernel needs where the means are smooth


class Solution:
    """The posterior of p weights under given priors (p,), for values (n, k) with given variances (n,).

    Weights are in units of their priors' standard deviations, and residuals in those of the noise.

    Attributes:
        root: A root (p, p) of the weights' covariance.
        basis: Shape (p, n). Its Gram matrix is the hat matrix.
        seen, expected: Each weight's sum of squares over the outputs, and what its prior leads one to expect.
        freedoms: What each block leaves for measuring noise.
    """

    def __init__(self, design: Tensor, priors: Tensor, values: Tensor, variances: Tensor) -> None:
        self.scales, self.deviations = priors.sqrt(), variances.sqrt()
        scaled, values = design * self.scales[:, None] / self.deviations, values / self.deviations[:, None]
        identity = torch.eye(len(design), dtype=torch.float64)
        gram = scaled @ scaled.T
        factor = torch.linalg.cholesky(
            gram + (1 + 1e-13 * gram.diagonal()).diag()
        )  # rounding can outweigh the 1
        self.root = torch.linalg.solve_triangular(factor, identity, upper=False)
        self.basis = self.root @ scaled
        scores = self.basis @ values
        self.weights, self.residuals = self.root.T @ scores, values - self.basis.T @ scores
        self.seen = self.weights.square().sum(1)
        self.expected = values.shape[1] * (1 - self.root.square().sum(0)).clamp(min=0)
        self.freedoms = (1 - self.basis.square().sum(0)).clamp(min=0)

    def whitening(self) -> Tensor:
        """The identity (k, k), except along outputs that scatter more than chance allows."""
        freedom, outputs = self.freedoms.sum().clamp(min=1), self.residuals.shape[1]
        scatter, axes = torch.linalg.eigh(self.residuals.T @ self.residuals / freedom)
        by_chance = (1 + (outputs / freedom).sqrt()) ** 2  # Marchenko and Pastur's largest eigenvalue
        return axes * (scatter / by_chance).clamp(min=1).rsqrt() @ axes.T


class PolynomialPriors:
    """One for each monomial, shrunk towards a level that is fitted to its group.

    The levels avoid zero (Chung and others 2013): a curvature too small to be seen is not taken to be absent.

    Args:
        spread: The variance of the block means.
    """

    def __init__(self, groups: Tensor, spread: Tensor) -> None:
        self.groups, self.spread, self.members = groups, spread, groups.bincount(minlength=KERNEL).double()
        self.levels = spread * DECAY ** torch.arange(KERNEL) / self.members.clamp(min=1)
        self.levels[CONSTANT], self.levels[SIZE] = 1e4 * spread, CALL_EFFECT
        self._set(self.levels[groups])

    def update(self, seen: Tensor, expected: Tensor) -> None:
        priors = (self.values * seen + POOLING * self.levels[self.groups]) / (expected + POOLING)
        levels = (self.members + ZERO_AVOIDING / POOLING) / self.groups.bincount(1 / priors, KERNEL)
        self.levels[LINEAR:SIZE] = levels[LINEAR:SIZE].minimum(self.spread)
        self._set(priors)

    def _set(self, priors: Tensor) -> None:
        priors[self.groups == CONSTANT] = self.levels[CONSTANT]
        # Only once calls are seen to be off may that depend on the parameters.
        call, *slopes = (self.groups == SIZE).nonzero()[:, 0].tolist()
        priors[slopes] = (priors[call] - 2 * CALL_EFFECT).clamp(min=1e-12) / max(len(slopes), 1)
        self.values = priors


class Components:
    """Variance components: each kernel's amplitude, then an excess of noise in all blocks and in far ones.

    Attributes:
        owners: Which of the kernels' features (components, features) each one has.
        shapes: What a unit of each adds to the blocks' variances, shape (components, n).
    """

    def __init__(self, groups: Tensor, shapes: Tensor, spread: Tensor, smooth: bool) -> None:
        self.owners, self.shapes = (groups == KERNEL + torch.arange(len(shapes))[:, None]).double(), shapes
        self.values = 0.1 * torch.cat([spread.expand(len(HURDLES)), torch.tensor([0.5, 1])])
        self.hurdles = torch.tensor([*(z if smooth else z / 10 for z in HURDLES), 1, 0])

    def update(self, solution: Solution, rows: Tensor) -> None:
        """A step of Fisher scoring, in the logarithms. `rows` are the kernels' features."""
        outputs, root = solution.residuals.shape[1], solution.root[:, rows]
        shares = self.values[:, None] * self.shapes / solution.deviations**2
        resolved = (torch.eye(root.shape[1]) - root.T @ root).square()
        parts = (self.owners @ resolved * self.owners).sum(1) + (shares * solution.freedoms).square().sum(1)
        information = outputs * parts + 1e-30
        seen = self.owners @ solution.seen[rows] + shares @ solution.residuals.square().sum(1)
        expected = self.owners @ solution.expected[rows] + outputs * shares @ solution.freedoms
        expected += self.hurdles * (2 * information).sqrt() + 1e-30
        steps = (seen / expected + 1e-9).log() * (0.5 * expected / information).clamp(min=1)
        self.values = self.values * steps.clamp(-1.6, 1.2).exp()


@dataclass(frozen=True)
class Regression:
    """For p features, k outputs and n blocks.

    Attributes:
        weights, root: The weights' posterior means (p, k), and a root (p, p) of their covariance.
        amplitudes: The kernels' prior variances.
        whitening: That of `Solution`.
        influence: From the block means to the weights, shape (p, n).
    """

    weights: Tensor
    root: Tensor
    amplitudes: Tensor
    whitening: Tensor
    influence: Tensor


def regress(
    design: Tensor, missed: Tensor, groups: Tensor, means: Tensor, variances: Tensor, smooth: bool
) -> Regression:
    """Fit uncorrelated means (n, k), whose variances (n,) are known, with what `Features` gives."""
    shares, rows = (1 / variances) / (1 / variances).sum(), groups >= KERNEL
    centre, linear = shares @ means, design[groups == LINEAR].T
    spread = (means - centre).square().mean().maximum(variances.median())
    far = (linear - shares @ linear).square().mean(1).clamp(max=4)
    polynomial = PolynomialPriors(groups[~rows], spread)
    components = Components(groups[rows], torch.vstack([missed, variances, far * variances]), spread, smooth)
    priors = torch.empty(len(groups), dtype=torch.float64)
    for sweep in range(SWEEPS):
        priors[~rows], priors[rows] = polynomial.values, components.values @ components.owners
        fit = Solution(design, priors, means - centre, variances + components.values @ components.shapes)
        if sweep < SWEEPS - 1:
            polynomial.update(fit.seen[~rows], fit.expected[~rows])
            components.update(fit, rows)
    weights, root = (
        fit.weights * fit.scales[:, None] + (groups == CONSTANT)[:, None] * centre,
        fit.root * fit.scales,
    )
    amplitudes = components.values[: len(missed)]
    return Regression(weights, root, amplitudes, fit.whitening(), root.T @ fit.basis / fit.deviations)
