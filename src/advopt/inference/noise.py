"""Whose events the errors come from, by the sandwich formula."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from advopt import seeds
from advopt.inference.learner import Fit
from advopt.inference.prior import Prior


def total_information(fits: Sequence[Fit], prior: Prior, points: Tensor) -> Tensor:
    """Shape (n, d, d). The prior counts as a normal one of its width."""
    precision = torch.from_numpy(1 / prior.sample(256, seeds.generator(0, "prior")).var(axis=0)).diag()
    return sum((fit.term.information(points) for fit in fits), precision[None])


def noise_shares(
    fits: Sequence[Fit], prior: Prior, point: Tensor, ordered: Tensor
) -> dict[int | None, float]:
    """Each simulator's share of the variance, and under None that of stored events.

    It is averaged over the parameters of interest: those without a prior, if there are any.
    """
    covariance, shares = (
        total_information(fits, prior, point[None])[0].inverse(),
        defaultdict[int | None, float](float),
    )
    interest = ordered.index_fill(0, prior.owners, False)
    interest = interest if interest.any() else ordered
    for owner, noise in (entry for fit in fits for entry in fit.noise(point)):
        parts = (covariance @ noise @ covariance).diagonal() / covariance.diagonal()
        shares[owner] += float(parts[interest].mean().nan_to_num(1))
    return dict(shares)
