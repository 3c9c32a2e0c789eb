"""The best fit, and each parameter's profile: the best that the others can do at each of its values."""

import numpy as np
import torch
from torch import Tensor

from advopt.inference.ascent import MARGIN
from advopt.inference.domain import Domain
from advopt.inference.estimate import Estimate
from advopt.inference.fitter import Fitter
from advopt.inference.model import Model
from advopt.result.posterior import Posterior, crossings

QUANTILES = torch.special.ndtr(torch.linspace(-2.5, 2.5, 13, dtype=torch.float64))  # of the draws
BEYOND = torch.tensor([0.4, 0.9, 1.5, 2.3, 3.5])  # the last of those, in standard deviations
CANDIDATES = 6  # draws near each value, of which the best is the start
HEIGHTS = (1.0, 1.96)  # of the root of −2 Δ log L, at the ends of the usual intervals
REFINEMENTS = 3  # at most this many more values go to each such end, as a kink needs
MISS = 0.01  # of that root; an end with a value as near as this needs no other


def posterior_of(model: Model, domain: Domain, estimate: Estimate, rng: np.random.Generator) -> Posterior:
    space = estimate.space
    fitter = Fitter(model, space, estimate.draws, estimate.point, domain.barrier)
    draws, axes = fitter.draws, range(len(space))
    tops, logs = fitter.maxima(draws[fitter.density(draws).topk(CANDIDATES).indices], fitter.real)
    best = tops[logs.argmax()]
    starts = [starts_at(fitter, best, axis, _grid(fitter, best, axis)) for axis in axes]
    points, logs, held = best[:0, None] * best, logs[:0], torch.zeros(0, dtype=torch.long)
    for _ in range(1 + REFINEMENTS):
        new = torch.tensor(axes).repeat_interleave(torch.tensor([*map(len, starts)]))
        found, values = fitter.maxima(torch.cat(starts), fitter.others(new))
        points, logs, held = torch.cat([points, found]), torch.cat([logs, values]), torch.cat([held, new])
        rises = 2 * (logs.max() - logs)
        rows = [(held == axis).nonzero()[points[held == axis, axis].argsort(), 0] for axis in axes]
        paths = [points[own].numpy() for own in rows]
        profiles = [torch.stack([points[own, axis], rises[own]], 1).numpy() for axis, own in enumerate(rows)]
        starts = [_missing(paths[axis], axis, profiles[axis], bool(space.levels[axis])) for axis in axes]
        if not any(map(len, starts)):
            break
    ends = [_along(paths[a], a, crossings(profiles[a], 1, bool(space.levels[a]))) for a in axes]
    best = points[logs.argmax()]
    return Posterior(
        space, estimate.draws, best.numpy(), profiles, np.stack(ends), _moments(fitter), model.state(), fitter
    )


def starts_at(fitter: Fitter, best: Tensor, axis: int, grid: Tensor) -> Tensor:
    """For each value: the nearest draws, or the best fit, moved there as the draws' correlations suggest."""
    draws = fitter.draws
    nearest = (draws[:, axis] - grid[:, None]).abs().topk(CANDIDATES, largest=False).indices
    origins = torch.cat([draws[nearest], best.expand(len(grid), 1, -1)], dim=1)
    centred = draws - draws.mean(0)
    slopes = fitter.real * (centred[:, axis] @ centred) / centred[:, axis].square().sum().clamp(min=1e-300)
    moved = origins + (grid[:, None] - origins[..., axis])[..., None] * slopes
    candidates = torch.cat([origins[:, [0, -1]], fitter.inside(moved)], dim=1)
    candidates[..., axis] = grid[:, None]
    logs = fitter.density(candidates.flatten(0, 1)).view(len(grid), -1)
    return candidates[torch.arange(len(grid)), logs.nan_to_num(-torch.inf).argmax(1)]


def _grid(fitter: Fitter, best: Tensor, axis: int) -> Tensor:
    """Close where the draws are, and on to about six standard deviations."""
    inner, levels = fitter.draws[:, axis].quantile(QUANTILES), fitter.space.levels[axis]
    widths = ((inner[[0, -1]] - inner.median()).abs() / 2.5).clamp(min=1 / levels if levels else 0)
    even = torch.linspace(inner[0], inner[-1], 9, dtype=torch.float64)[1:-1]  # for the gaps between basins
    outer = torch.cat([inner[0] - BEYOND * widths[0], inner[-1] + BEYOND * widths[1]])
    grid = torch.cat([inner, even, outer, best[None, axis]]).clamp(fitter.low[axis], fitter.low[axis] + 1)
    low, high = (ends[axis] for ends in fitter.model.prior.support)
    edges = torch.stack([low + MARGIN, high - MARGIN])[torch.stack([grid.min() < low, grid.max() > high])]
    grid = torch.cat([grid, edges])
    return (((grid * levels).floor().clamp(max=levels - 1) + 0.5) / levels if levels else grid).unique()


def _along(path: np.ndarray, axis: int, values: np.ndarray) -> np.ndarray:
    """The points of a profile's path (m, d) at some values of its own coordinate."""
    return np.stack([np.interp(values, path[:, axis], column) for column in path.T], axis=1)


def _missing(path: np.ndarray, axis: int, profile: np.ndarray, discrete: bool) -> Tensor:
    """Starts at those ends of the usual intervals that lie between distant values."""
    values = []
    for height in () if discrete else HEIGHTS:
        for end in crossings(profile, height, discrete):
            pair = profile[:, 0].searchsorted(end) + np.array([-1, 0])
            if np.isfinite(end) and pair[0] >= 0 and np.abs(profile[pair, 1] ** 0.5 - height).min() > MISS:
                values += [end] * (end not in profile[:, 0])
    return torch.from_numpy(_along(path, axis, np.array(values)))


def _moments(fitter: Fitter) -> np.ndarray:
    """The mean and the standard deviation (d, 2) of each given prior, in its parameter's own units."""
    values = fitter.space.numbers(fitter.model.prior.quantiles(np.arange(0.5, 4096)[:, None] / 4096))
    moments = np.stack([values.mean(0), values.std(0)], axis=1)
    return np.where(fitter.model.prior.given.numpy()[:, None], moments, np.nan)
