"""Maxima of a model's penalized likelihood: for the observed data, or for many other data sets at once.

Other data are a tensor (n, k) for each term, and last the tilts (n, d) of the priors: see `Prior.deviates`.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from advopt import seeds
from advopt.inference.ascent import Density, ascend
from advopt.inference.model import Model
from advopt.space import Space

SLIDES = 100  # random steps, which follow a constraint's boundary where a gradient only runs into it
BATCH = 4096  # points evaluated at once, which bounds the memory of their gradients


class Fitter:
    """Points are in the unit cube, but a periodic coordinate lies within half a turn of the centre's.

    Args:
        draws: From the posterior, shape (n, d). They give the fits their scales and their starts.
        barrier: Minus infinity at points that are forbidden, and zero at the others.
        tilts: Of the priors (d,), that go with the observed data.
    """

    def __init__(
        self,
        model: Model,
        space: Space,
        draws: np.ndarray,
        centre: np.ndarray,
        barrier: Density | None = None,
        tilts: Tensor | None = None,
    ) -> None:
        self.model, self.space, self.barrier, self.tilts = model, space, barrier, tilts
        self.low = torch.from_numpy(space.periodic * (centre - 0.5))
        self.draws, self.real = self.inside(torch.from_numpy(draws)), torch.from_numpy(space.levels == 0)

    def inside(self, points: Tensor) -> Tensor:
        return points.clamp(self.low, self.low + 1)

    def wrap(self, points: Tensor) -> Tensor:
        return torch.where(self.model.prior.periodic, points % 1, points)

    def others(self, axes: Tensor | int) -> Tensor:
        """Which coordinates (..., d) are refitted while those of `axes` (...) are held."""
        return self.real & (torch.as_tensor(axes)[..., None] != torch.arange(len(self.real)))

    def density(self, points: Tensor, *data: Tensor) -> Tensor:
        """The penalized log likelihood (n,), of the observed data or of a row of other data per point."""
        if len(points) > BATCH:
            batches = zip(*(tensor.split(BATCH) for tensor in (points, *data)), strict=True)
            return torch.cat([self.density(*batch) for batch in batches])
        wrapped = self.wrap(points)
        logs = (self.model.observing(data[:-1]) if data else self.model).penalized(wrapped)
        if (tilts := data[-1] if data else self.tilts) is not None:
            logs = logs + (tilts * self.model.prior.deviates(wrapped)[0]).sum(1)
        return logs + self.barrier(wrapped) if self.barrier else logs

    def maxima(
        self, starts: Tensor, free: Tensor, data: Sequence[Tensor] = (), floor: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The maxima (n, d) and their log densities, with lower bounds (d,) raised to `floor`."""
        free, (low, high) = free.expand_as(starts), self.model.prior.support
        box = low.maximum(self.low if floor is None else floor), high.minimum(self.low + 1)
        if len(starts) > BATCH:
            batches = zip(*(tensor.split(BATCH) for tensor in (starts, free, *data)), strict=True)
            found = [self.maxima(some, moving, rows, floor) for some, moving, *rows in batches]
            return torch.cat([points for points, _ in found]), torch.cat([logs for _, logs in found])
        if self.space.constraint is not None:
            starts = self._slide(starts, free, data, box)
        return ascend(self.density, starts, free, self.draws, box=box, data=data)

    def highest(
        self, starts: Tensor, free: Tensor, data: Sequence[Tensor] = (), floor: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """As `maxima`, but the highest from several starts (m, n, d) for each data set."""
        tries, rows = len(starts), torch.arange(starts.shape[1])
        points, logs = self.maxima(starts.flatten(0, 1), free, [own.repeat(tries, 1) for own in data], floor)
        logs, chosen = logs.view(tries, -1).max(0)
        return points.view_as(starts)[chosen, rows], logs

    def promising(self, candidates: Tensor, data: Sequence[Tensor], tries: int = 1) -> Tensor:
        """Starts (tries, n, d): for each data set, the best of some points (c, d)."""
        if len(candidates) <= tries:
            return candidates[:, None].expand(-1, len(data[0]) if data else 1, -1)
        if data:
            logs = torch.stack([self.density(point[None], *data) for point in candidates])
        else:
            logs = self.density(candidates)[:, None]
        return candidates[logs.nan_to_num(-torch.inf).topk(tries, dim=0).indices]

    def information(self, points: Tensor, ridge: float = 1.0) -> Tensor:
        """Fisher's (n, d, d), with the priors'. The ridge keeps errors within the range."""
        total = self.model.prior.deviates(points)[1].square().diag_embed()
        total = sum((term.information(self.wrap(points)) for term in self.model.channels), total)
        return total * (self.real & self.real[:, None]) + ridge * torch.eye(len(self.real))

    def _slide(
        self, points: Tensor, free: Tensor, data: Sequence[Tensor], box: tuple[Tensor, Tensor]
    ) -> Tensor:
        logs, rng = self.density(points, *data), seeds.generator(0, "slides")
        for _ in range(SLIDES):
            first, second = self.draws[rng.integers(len(self.draws), size=(2, len(points)))]
            lengths = torch.from_numpy(3 * 100 ** -rng.random((len(points), 1)))
            tried = torch.where(free, (points + lengths * (first - second)).clamp(*box), points)
            values = self.density(tried, *data)
            points, logs = tried.where((values > logs)[:, None], points), values.maximum(logs)
        return points
