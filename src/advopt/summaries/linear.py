"""Cross-fitted linear regression.

For features f, weights w and targets y, it minimizes sum (w t(f) - y)^2 under a prior on the coefficients.
The weighted mean of t then follows the mean of y as closely as it can.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from advopt.summaries.shrinkage import shrink

PENALTIES = torch.logspace(-5.5, 0.5, 9, dtype=torch.float64)  # relative to the features' total variance
CHUNK = 1024  # sums run in float32 over this many rows, and in float64 between them

Solver = Callable[[Tensor, Tensor, Tensor, int], Tensor]
"""From each fold's Gram matrix (f, k, k), moments (f, k, q) and targets' squares (f, q), and the number of
rows, to coefficients (f, k, q) that are fitted without that fold."""


@dataclass(frozen=True)
class Linear:
    """t(features) = (features - origin) @ coefficients, which are (folds, k, q): without each fold."""

    origin: Tensor
    coefficients: Tensor

    @cached_property
    def mean(self) -> Tensor:
        return self.coefficients.mean(0)

    def __call__(self, features: Tensor, fold: int | None = None) -> Tensor:
        """The fit that left a fold out; by default, the mean of all."""
        coefficients = self.mean if fold is None else self.coefficients[fold]
        return torch.addmm(-self.origin @ coefficients, features, coefficients)


class CrossFitted(NamedTuple):
    """The folds' fits, and each row's value: in the fit that left it out, and in the mean of all."""

    linear: Linear
    held_out: Tensor
    seen: Tensor


def ridge(grams: Tensor, moments: Tensor, squares: Tensor, count: int) -> Tensor:
    """Each target's fits are averaged over the penalties, by their likelihood on the folds left out."""
    gram, moment = grams.sum(0), moments.sum(0)
    ridges = (PENALTIES * (gram.trace() + 1e-12))[:, None, None] * torch.eye(len(gram))
    solutions, risks = [], squares.sum(0).repeat(len(PENALTIES), 1)
    for own_gram, own_moment in zip(grams, moments, strict=True):
        factors, failed = torch.linalg.cholesky_ex(ridges + (gram - own_gram))
        solution = torch.cholesky_solve(moment - own_moment, factors).nan_to_num()  # (penalties, k, q)
        solution[failed > 0] = 0  # the penalty is smaller than the rounding error
        risks += (solution * (own_gram @ solution - 2 * own_moment)).sum(1)
        solutions.append(solution)
    chances = (-count / 4 * risks.clamp(min=1e-6 * squares.sum(0) + 1e-300).log()).softmax(0)
    return (torch.stack(solutions) * chances[:, None]).sum(1)


def sparse(grams: Tensor, moments: Tensor, squares: Tensor, count: int) -> Tensor:
    """For targets that move few features. Those are whitened, each staying as like itself as it can."""
    gram = grams.sum(0)
    floor = (1e-4 * gram.diagonal() + 1e-12 * (gram.trace() + 1)).diag()
    spread = (gram + floor).diagonal().sqrt()
    values, vectors = torch.linalg.eigh((gram + floor) / spread / spread[:, None])
    colouring = spread[:, None] * vectors * values.sqrt() @ vectors.T
    noise = ((squares.sum(0) - squares) / count).sqrt().clamp(min=1e-12)[:, None]
    scores = torch.linalg.solve(colouring, moments.sum(0) - moments) / noise
    shrunk = colouring @ (shrink(scores.mT)[0].mT * noise)
    return torch.linalg.solve(gram + floor - (1 - len(gram) / (count + len(gram))) * grams, shrunk)


def cross_fit(
    features: Tensor,
    targets: Tensor,
    weights: Tensor,
    masses: Tensor,
    folds: Tensor,
    origin: Tensor,
    solvers: list[Solver],
) -> list[CrossFitted]:
    """One for each solver.

    Args:
        features: Shape (n, k).
        targets: Shape (n, q), orthogonal to the weights.
        weights, masses, folds: Shape (n,). The masses add up to one, and centre the features.
        origin: Features at which every fold's fit is zero. Near it, the folds can stand in for each other.
    """
    centre = masses @ features
    parts = [torch.nonzero(folds == fold)[:, 0].split(CHUNK) for fold in folds.unique()]
    grams = torch.zeros(len(parts), len(centre), len(centre), dtype=torch.float64)
    moments = torch.zeros(len(parts), len(centre), targets.shape[1], dtype=torch.float64)
    squares = torch.zeros(len(parts), targets.shape[1], dtype=torch.float64)
    for fold, chunks in enumerate(parts):
        for rows in chunks:
            weighted = features[rows].sub_(centre).mul_(weights[rows, None])
            grams[fold] += weighted.T @ weighted
            moments[fold] += weighted.T @ targets[rows]
            squares[fold] += targets[rows].square().sum(0)
    solutions = torch.cat([solve(grams, moments, squares, len(targets)) for solve in solvers], dim=2).float()
    mean, values = solutions.mean(0), targets.new_empty(len(targets), 2 * solutions.shape[2])
    for chunks, own in zip(parts, solutions, strict=True):
        both = torch.cat([own, mean], dim=1)
        for rows in chunks:
            values[rows] = features[rows].sub_(origin) @ both
    held_out, seen = (half.chunk(len(solvers), dim=1) for half in values.chunk(2, dim=1))
    fits = (Linear(origin, part) for part in solutions.chunk(len(solvers), dim=2))
    return list(map(CrossFitted, fits, held_out, seen))
