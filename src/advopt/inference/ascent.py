"""Many local maxima of a log density on the unit cube at once, by BFGS with gradients from autograd.

Bounds are removed by a sine, as in MINUIT (James and Roos 1975).
"""

from collections.abc import Callable

import torch
from torch import Tensor

from advopt.emulators.region import jittered

Density = Callable[[Tensor], Tensor]

MAX_STEPS = 60


def ascend(
    density: Density, starts: Tensor, free: Tensor, cloud: Tensor, tolerance: float = 1e-4
) -> tuple[Tensor, Tensor]:
    """The maxima (n, d) and their log densities.

    Args:
        starts: Shape (n, d).
        free: Which coordinates (n, d) may move.
        cloud: Points whose scatter is a first guess of the density's.
        tolerance: Of the log density.
    """

    def evaluate(angles: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        with torch.enable_grad():
            angles = angles.detach().requires_grad_()
            points = torch.where(free, (1 + angles.sin()) / 2, starts)
            logs = density(points) + 0 * points.sum(1)
            (slopes,) = torch.autograd.grad(logs.sum(), angles)
        return points.detach(), logs.detach(), slopes.nan_to_num(0, 0, 0)

    # On a bound itself, the sine has no slope to leave it by.
    inside = starts.clamp(cloud.amin(0) / 2, (1 + cloud.amax(0)) / 2)
    angles, identity = (2 * inside - 1).asin(), torch.eye(starts.shape[1])
    pairs = free[:, None] & free[:, :, None]
    precision = torch.linalg.inv(jittered(torch.atleast_2d((2 * cloud - 1).asin().T.cov())))
    inverse = torch.linalg.inv(torch.where(pairs, precision, identity)) * pairs
    points, logs, slopes = evaluate(angles)
    lengths = torch.ones(len(starts), 1).double()
    for _ in range(MAX_STEPS):
        steps = lengths * (inverse @ slopes[:, :, None])[:, :, 0]
        if not ((steps * slopes).sum(1) > tolerance).any():
            break
        new_points, new_logs, new_slopes = evaluate(angles + steps)
        change = slopes - new_slopes
        curvature = (steps * change).sum(1)[:, None, None]
        usable = (curvature > 1e-12) & (new_logs > logs - 100)[:, None, None]
        turn = identity - steps[:, :, None] * change[:, None] / curvature
        inverse = torch.where(
            usable, turn @ inverse @ turn.mT + steps[:, :, None] * steps[:, None] / curvature, inverse
        )
        better = (new_logs > logs)[:, None]
        lengths = torch.where(better, (3 * lengths).clamp(max=1), lengths / 3)
        angles, points, slopes = (
            new.where(better, old)
            for new, old in ((angles + steps, angles), (new_points, points), (new_slopes, slopes))
        )
        logs = new_logs.where(better[:, 0], logs)
    return points, logs
