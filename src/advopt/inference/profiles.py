"""The best fit, and each parameter's profile: the best that the others can do at each of its values."""

import numpy as np
import torch
from torch import Tensor

from advopt.inference.ascent import Density, ascend
from advopt.inference.domain import Domain
from advopt.inference.estimate import Estimate
from advopt.inference.model import Model
from advopt.result.posterior import Posterior

QUANTILES = torch.special.ndtr(torch.linspace(-2.5, 2.5, 17, dtype=torch.float64))  # of the draws
BEYOND = torch.tensor([0.4, 0.9, 1.5, 2.3, 3.5])  # the last of those, in standard deviations
CANDIDATES = 6  # draws near each value, of which the best is the start
SLIDES = 100  # random steps, which follow a constraint's boundary where a gradient only runs into it


def posterior_of(model: Model, domain: Domain, estimate: Estimate, rng: np.random.Generator) -> Posterior:
    space = estimate.space
    # In this cube, a periodic parameter's estimate lies in the middle.
    shift = torch.from_numpy(space.periodic * (estimate.point - 0.5))
    draws, real = (torch.from_numpy(estimate.draws) - shift).clamp(0, 1), torch.from_numpy(space.levels == 0)

    def density(centred: Tensor) -> Tensor:
        points = torch.where(domain.region.periodic, (centred + shift) % 1, centred)
        return model.penalized(points) + domain.barrier(points)

    def maxima(starts: Tensor, free: Tensor) -> tuple[Tensor, Tensor]:
        if space.constraint is not None:
            starts = _slide(density, starts, free, draws, rng)
        return ascend(density, starts, free, draws)

    tops, logs = maxima(draws[density(draws).topk(CANDIDATES).indices], real.expand(CANDIDATES, -1))
    best = tops[logs.argmax()]
    grids = [_grid(space.levels[axis], draws[:, axis], best[axis]) for axis in range(len(space))]
    starts = torch.cat([_starts(density, draws, best, real, *entry) for entry in enumerate(grids)])
    axes = torch.arange(len(space)).repeat_interleave(torch.tensor([*map(len, grids)]))
    points, logs = maxima(starts, real & (axes[:, None] != torch.arange(len(space))))
    rises = (2 * (logs.max() - logs)).split([*map(len, grids)])
    profiles = [torch.stack([g + s, r], dim=1).numpy() for g, s, r in zip(grids, shift, rises, strict=True)]
    state = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    return Posterior(space, estimate.draws, (points[logs.argmax()] + shift).numpy(), profiles, state)


def _grid(levels: int, draws: Tensor, best: Tensor) -> Tensor:
    """Close where the draws are, and on to about six standard deviations."""
    inner = draws.quantile(QUANTILES)
    widths = ((inner[[0, -1]] - inner.median()).abs() / 2.5).clamp(min=1 / levels if levels else 0)
    even = torch.linspace(inner[0], inner[-1], 9, dtype=torch.float64)  # for the gaps between basins
    grid = torch.cat([inner, even, inner[0] - BEYOND * widths[0], inner[-1] + BEYOND * widths[1], best[None]])
    grid = grid.clamp(0, 1)
    return (((grid * levels).floor().clamp(max=levels - 1) + 0.5) / levels if levels else grid).unique()


def _starts(density: Density, draws: Tensor, best: Tensor, real: Tensor, axis: int, grid: Tensor) -> Tensor:
    """For each value: the nearest draws, or the best fit, moved there as the draws' correlations suggest."""
    nearest = (draws[:, axis] - grid[:, None]).abs().topk(CANDIDATES, largest=False).indices
    origins = torch.cat([draws[nearest], best.expand(len(grid), 1, -1)], dim=1)
    centred = draws - draws.mean(0)
    slopes = real * (centred[:, axis] @ centred) / centred[:, axis].square().sum().clamp(min=1e-300)
    moved = origins + (grid[:, None] - origins[..., axis])[..., None] * slopes
    candidates = torch.cat([origins, moved.clamp(0, 1)], dim=1)
    candidates[..., axis] = grid[:, None]
    return candidates[
        torch.arange(len(grid)), density(candidates.flatten(0, 1)).view(len(grid), -1).argmax(1)
    ]


def _slide(density: Density, points: Tensor, free: Tensor, draws: Tensor, rng: np.random.Generator) -> Tensor:
    logs = density(points)
    for _ in range(SLIDES):
        first, second = draws[rng.integers(len(draws), size=(2, len(points)))]
        lengths = torch.from_numpy(3 * 100 ** -rng.random((len(points), 1)))
        tried = (points + free * lengths * (first - second)).clamp(0, 1)
        values = density(tried)
        points, logs = tried.where((values > logs)[:, None], points), values.maximum(logs)
    return points
