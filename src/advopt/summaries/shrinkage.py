"""Empirical-Bayes shrinkage of many noisy numbers, of which few may be far from zero.

The prior is a mixture of centred normal laws, whose shares are fitted to the numbers (Stephens 2017).
"""

import torch
from torch import Tensor

VARIANCES = torch.tensor([0, 0.5, *(4.0**k for k in range(1, 14))], dtype=torch.float64)  # over the noise's
SWEEPS, PSEUDO_COUNT = 12, 0.1


def shrink(scores: Tensor) -> tuple[Tensor, Tensor]:
    """For scores (..., n) with unit noise, their posterior means, and the log evidence (...)."""
    logs = -0.5 * (scores.square()[..., None] / (1 + VARIANCES) + VARIANCES.log1p())
    peaks = logs.amax(-1, keepdim=True)
    chances = (logs - peaks).clamp_(min=-50).exp_()
    shares = (0.5 ** torch.arange(len(VARIANCES))).double().expand(*scores.shape[:-1], -1)[..., None]
    for _ in range(SWEEPS):
        shares = shares * (chances.mT @ (chances @ shares).reciprocal_()) + PSEUDO_COUNT
        shares = shares / shares.sum(-2, keepdim=True)
    totals = chances @ shares
    kept = chances @ (shares * (VARIANCES / (1 + VARIANCES))[:, None]) / totals
    return scores * kept[..., 0], (totals.log() + peaks).sum((-2, -1))
