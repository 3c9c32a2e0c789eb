"""Cross-validated ridge regression.

For features f, weights w and targets y, it minimizes sum (w t(f) - y)^2 + penalty |coefficients|^2. The
weighted mean of t then follows the mean of y as closely as it can, negative weights included.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

PENALTIES = torch.logspace(-5.5, 0.5, 9, dtype=torch.float64)  # relative to the features' total variance
CHUNK = 1024  # sums run in float32 over this many rows, and in float64 between them


@dataclass(frozen=True)
class Ridge:
    """t(features) = (features - origin) @ coefficients."""

    origin: Tensor
    coefficients: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        return (features - self.origin) @ self.coefficients


def fit_ridge(
    features: Tensor, targets: Tensor, weights: Tensor, folds: Tensor, origin: Tensor
) -> tuple[Ridge, Tensor]:
    """The mean of the fits that each leave out a fold, and each row's value in the fit that left it out.

    Each target gets its own penalty.

    Args:
        features: Shape (n, k).
        targets: Shape (n, q), orthogonal to the weights.
        weights, folds: Shape (n,).
        origin: Features at which every fold's fit is zero. Near it, the folds can stand in for each other.
    """
    centre = weights.square() @ features / weights.square().sum()
    parts = [torch.nonzero(folds == fold)[:, 0].split(CHUNK) for fold in folds.unique()]
    grams = torch.zeros(len(parts), len(centre), len(centre), dtype=torch.float64)
    moments = torch.zeros(len(parts), len(centre), targets.shape[1], dtype=torch.float64)
    for fold, chunks in enumerate(parts):
        for rows in chunks:
            weighted = features[rows].sub_(centre).mul_(weights[rows, None])
            grams[fold] += weighted.T @ weighted
            moments[fold] += weighted.T @ targets[rows]
    gram, moment = grams.sum(0), moments.sum(0)
    ridges = (PENALTIES * (gram.trace() + 1e-12))[:, None, None] * torch.eye(len(centre))

    solutions, risks = [], torch.zeros(len(PENALTIES), targets.shape[1], dtype=torch.float64)
    for own_gram, own_moment in zip(grams, moments, strict=True):
        factors, failed = torch.linalg.cholesky_ex(ridges + (gram - own_gram))
        solution = torch.cholesky_solve(moment - own_moment, factors)  # (penalties, k, q)
        risks += (solution * (own_gram @ solution - 2 * own_moment)).sum(1)
        risks[failed > 0] = torch.inf  # the penalty is smaller than the rounding error
        solutions.append(solution)
    best = (
        torch.stack(solutions)[:, risks.nan_to_num(torch.inf).argmin(0), :, torch.arange(targets.shape[1])]
        .permute(1, 2, 0)
        .float()
    )

    held_out = torch.empty_like(targets)
    for chunks, coefficients in zip(parts, best, strict=True):
        for rows in chunks:
            held_out[rows] = features[rows].sub_(origin) @ coefficients
    return Ridge(origin, best.mean(0)), held_out
