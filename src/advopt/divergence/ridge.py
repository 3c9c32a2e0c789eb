"""Ridge regression with exact leave-one-out predictions.

For features f, weights w and targets y, it minimizes sum (w t(f) - y)^2 + penalty |coefficients|^2. The
weighted mean of t then follows the mean of y as closely as it can, negative weights included.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

PENALTIES = torch.logspace(-6, 0.5, 10, dtype=torch.float64)  # relative to the features' total variance
CHUNK = 4096  # sums run in float32 over this many rows, and in float64 between them


@dataclass(frozen=True)
class Ridge:
    """t(features) = (features - centre) @ coefficients."""

    centre: Tensor
    coefficients: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        return (features - self.centre) @ self.coefficients


def fit_ridge(features: Tensor, targets: Tensor, weights: Tensor) -> tuple[Ridge, Tensor]:
    """The fit, and for each row what the fit to all other rows predicts. Each target gets its own penalty.

    Args:
        features: Shape (n, k). Overwritten, to save memory.
        targets: Shape (n, q), orthogonal to the weights.
        weights: Shape (n,).
    """
    centre = weights.square() @ features / weights.square().sum()
    chunks = list(
        zip(
            features.sub_(centre).split(CHUNK),
            targets.split(CHUNK),
            weights[:, None].split(CHUNK),
            strict=True,
        )
    )
    gram = torch.zeros(len(centre), len(centre), dtype=torch.float64)
    moments = torch.zeros(len(centre), targets.shape[1], dtype=torch.float64)
    for x, y, w in chunks:
        weighted = x * w
        gram += weighted.T @ weighted
        moments += weighted.T @ y
    eigenvalues, rotation = torch.linalg.eigh(gram)
    shrinkage = 1 / (eigenvalues.clamp(min=0)[:, None] + PENALTIES * (gram.trace() + 1e-12))  # (k, penalties)
    solutions = (shrinkage[:, :, None] * (rotation.T @ moments)[:, None]).float()  # (k, penalties, q)
    shrinkage, rotation = shrinkage.float(), rotation.float()

    risks = torch.zeros(solutions.shape[1:], dtype=torch.float64)
    for x, y, w in chunks:
        x.copy_(x @ rotation)
        fitted = (x @ solutions.flatten(1)).unflatten(1, solutions.shape[1:])
        left_out = _leave_out(fitted, (x.square() @ shrinkage)[:, :, None], y[:, None], w[:, None])
        risks += left_out.mul_(w[:, None]).sub_(y[:, None]).square_().sum(0)
    best = risks.argmin(0)
    solution = solutions[:, best, torch.arange(len(best))]
    held_out = torch.cat(
        [_leave_out(x @ solution, x.square() @ shrinkage[:, best], y, w) for x, y, w in chunks]
    )
    return Ridge(centre, rotation @ solution), held_out


def _leave_out(fitted: Tensor, reach: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Sherman-Morrison: a row's prediction without that row. Its leverage is reach * weight^2."""
    return (fitted - weights * reach * targets) / (1 - weights.square() * reach).clamp(min=1e-3)
