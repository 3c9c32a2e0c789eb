"""The score function, by autograd, for any search distribution.

    gradient of E[f(x)]  ≈  sum_k weight_k * gradient of log p(x_k),    weight_k = f(x_k) / n

Wierstra et al., "Natural Evolution Strategies". AVO and every NES update rule start from this sum.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

if TYPE_CHECKING:
    from advopt.search.distributions import SearchDistribution


def score(distribution: "SearchDistribution", draws: Tensor, weights: Tensor) -> tuple[Tensor, ...]:
    """The sum of the scores of draws (n, d), with weights (n,): one tensor for each of `parameters()`."""
    with torch.enable_grad():
        return torch.autograd.grad(distribution.log_prob(draws).dot(weights), list(distribution.parameters()))


def scores(distribution: "SearchDistribution", draws: Tensor) -> Tensor:
    """The score of each of the draws (n, d), with the parameters flattened: shape (n, parameters)."""
    weights = torch.ones(len(draws), dtype=torch.float64, requires_grad=True)
    with torch.enable_grad():
        # The sum is linear in the weights. Differentiating it takes a pass per parameter, not per draw.
        sums = torch.autograd.grad(
            distribution.log_prob(draws), list(distribution.parameters()), weights, create_graph=True
        )
        flat = torch.cat([part.flatten() for part in sums])
        return torch.stack([torch.autograd.grad(entry, weights, retain_graph=True)[0] for entry in flat], 1)
