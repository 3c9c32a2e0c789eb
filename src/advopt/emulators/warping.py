"""Input warping (Snoek and others 2014): a monotone map of each parameter that makes the means straighter.

    unit = (exp(bend × warped) − 1) / (exp(bend) − 1)

A positive bend magnifies the low end of a range, as a logarithm does, and a negative one the high end.
Parameters that act as factors then have straight valleys.
"""

import torch
from torch import Tensor

BENDS = torch.linspace(-6, 6, 25, dtype=torch.float64)  # the ends magnify a 400th of the range
STEADINESS = 1.2  # the standard deviation of a bend's change, before the blocks are seen


def warp(units: Tensor, bends: Tensor) -> Tensor:
    bends = bends + 1e-100
    return (units * bends.expm1()).log1p() / bends


def unwarp(warped: Tensor, bends: Tensor) -> Tensor:
    bends = bends + 1e-100
    return (warped * bends).expm1() / bends.expm1()


def fit_bends(units: Tensor, bends: Tensor, free: Tensor, means: Tensor, variances: Tensor) -> Tensor:
    """One free parameter at a time, the posterior mean of its bend under a linear model.

    Args:
        units: The blocks' points (n, d).
        bends: The earlier ones (d,).
        means, variances: Of the blocks, shapes (n, k) and (n,).
    """
    bends, root = bends.clone(), variances.rsqrt()[:, None]
    for axis in free.nonzero()[:, 0]:
        others = warp(units, bends)
        others[:, axis] = 1
        others = torch.linalg.qr(root * others).Q
        parts = root * warp(units[:, axis, None], BENDS), root * means
        tried, left = (part - others @ (others.T @ part) for part in parts)
        gains = (tried.T @ left).square() / (tried.square().sum(0)[:, None] + 1e-300)
        noise = ((left.square().sum(0) - gains.amax(0)) / max(len(units) - len(bends), 1)).clamp(min=1)
        prior = ((BENDS - 0.7 * bends[axis]) / STEADINESS).square()
        bends[axis] = (((gains / noise).sum(1) - prior) / 2).softmax(0) @ BENDS
    return bends
