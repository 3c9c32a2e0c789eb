"""Many local maxima of a log density in a box at once, by BFGS with gradients from autograd.

Each step maximizes a quadratic model within the bounds, and Powell's damping keeps that model concave
(Nocedal and Wright 2006).
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from advopt.emulators.region import jittered

Density = Callable[[Tensor], Tensor]

MAX_STEPS = 200  # smooth fits take about ten; only the few rows that sit on kinks go on for long
MARGIN = 1e-10  # from the bounds, on which a rate of zero or a square root has no usable slope
CLIFF = 100.0  # a step that loses more of the log density than this says nothing of the curvature


def ascend(
    density: Callable[..., Tensor],
    starts: Tensor,
    free: Tensor,
    cloud: Tensor,
    tolerance: float = 1e-5,
    box: tuple[Tensor | float, Tensor | float] = (0.0, 1.0),
    data: Sequence[Tensor] = (),
) -> tuple[Tensor, Tensor]:
    """The maxima (n, d) and their log densities.

    Args:
        density: Takes some of the points, and then the same rows of each tensor of `data`.
        starts: Shape (n, d).
        free: Which coordinates (n, d) may move.
        cloud: Points whose scatter is a first guess of the density's.
        tolerance: Of the log density.
        box: The lower and the upper bounds, each a number or of shape (d,).
    """

    def evaluate(points: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            points = points.detach().requires_grad_()
            logs = density(points, *(tensor[rows] for tensor in data)) + 0 * points.sum(1)
            (slopes,) = torch.autograd.grad(logs.sum(), points)
        return logs.detach().nan_to_num(-torch.inf, neginf=-torch.inf), slopes.nan_to_num(0, 0, 0) * free[
            rows
        ]

    low, high = starts.new_zeros(()) + box[0] + MARGIN, starts.new_zeros(()) + box[1] - MARGIN
    points, rows = torch.where(free, starts.clamp(low, high), starts), torch.arange(len(starts))
    logs, slopes = evaluate(points, rows)
    precision = torch.linalg.inv(jittered(torch.atleast_2d(cloud.T.cov())))
    curvatures, lengths = precision.expand(len(rows), -1, -1), starts.new_ones(len(rows))
    for _ in range(MAX_STEPS):
        steps = _newton(curvatures, slopes, free[rows], low - points[rows], high - points[rows])
        going = lengths.sqrt() * (steps * slopes).sum(1) > tolerance
        if not going.any():
            break
        rows, slopes, curvatures, lengths = rows[going], slopes[going], curvatures[going], lengths[going]
        steps = lengths[:, None] * steps[going]
        new_logs, new_slopes = evaluate(points[rows] + steps, rows)
        gains, change = new_logs - logs[rows], slopes - new_slopes
        better = gains > 0
        # Next to a pole, the slope is far steeper than the loss of density bears out.
        quadratic = (steps * change).sum(1) < 10 * ((steps * slopes).sum(1) - gains)
        usable = better | (quadratic & (gains > -CLIFF))
        curvatures = torch.where(usable[:, None, None], _updated(curvatures, steps, change), curvatures)
        lengths = torch.where(better, (3 * lengths).clamp(max=1), lengths / 3)
        points[rows[better]] += steps[better]
        logs[rows[better]] = new_logs[better]
        slopes = torch.where(better[:, None], new_slopes, slopes)
    return points, logs


def _newton(curvatures: Tensor, slopes: Tensor, free: Tensor, down: Tensor, up: Tensor) -> Tensor:
    """Steps (n, d) between `down` and `up`. A coordinate that meets a bound stays, and the others go on."""
    free = free & ~((slopes < 0) & (down > -MARGIN)) & ~((slopes > 0) & (up < MARGIN))
    steps, rows = torch.zeros_like(slopes), torch.arange(len(slopes))
    while len(rows):
        own, moving, taken = curvatures[rows], free[rows], steps[rows]
        matrices = torch.where(moving[:, None] & moving[:, :, None], own, torch.eye(slopes.shape[1]))
        left = (slopes[rows] - (own @ taken[..., None])[..., 0]) * moving
        ways = torch.linalg.solve_ex(matrices, left[..., None]).result[..., 0].nan_to_num(0, 0, 0) * moving
        room = (torch.where(ways > 0, up[rows], down[rows]) - taken) / ways
        shares, first = room.where(ways != 0, torch.inf).min(1)
        steps[rows] += shares.clamp(0, 1)[:, None] * ways
        free[rows, first] = False
        rows = rows[shares < 1]
    return steps


def _updated(curvatures: Tensor, steps: Tensor, change: Tensor) -> Tensor:
    """By BFGS, after steps (n, d) over which the slopes fell by `change`."""
    expected = (curvatures @ steps[..., None])[..., 0]
    old, new = (steps * expected).sum(1, keepdim=True), (steps * change).sum(1, keepdim=True)
    change = expected.lerp(change, torch.where(new < 0.2 * old, 0.8 * old / (old - new), 1))
    added, removed = change / new.maximum(0.2 * old).sqrt(), expected / old.sqrt()
    return curvatures + added[:, None] * added[..., None] - removed[:, None] * removed[..., None]
