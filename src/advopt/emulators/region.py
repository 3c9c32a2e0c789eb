"""A part of the unit cube, as a Gaussian per basin, and the local coordinates that it gives."""

import numpy as np
import torch
from torch import Tensor

from advopt.emulators.basins import find_basins
from advopt.emulators.fitted import Fitted
from advopt.emulators.warping import unwarp, warp
from advopt.space import Space

MARGIN = 2.0  # standard deviations that the region reaches beyond twice the distance of a typical point
APART = 2.0  # in the region's coordinates, how far a basin or a choice lies from the origin


class Region(Fitted):
    """An ellipsoid around each basin of some points, less the choices that none of them makes.

    Of the d parameters, m are ordered. There are b basins.

    Attributes:
        levels, ordered, periodic: Shape (d,), as in `Space`.
        seam: Shape (d,). A periodic parameter's circle is cut here, as far from the points as can be.
        bends: Shape (d,), of the input warping.
        centres, whitening: Of the basins' Gaussians, shapes (b, m) and (b, m, m).
        radius: Of the ellipsoids, in standard deviations.
        choices: A row (parameter, value's position) for each choice that is made.
    """

    levels: Tensor
    ordered: Tensor
    periodic: Tensor
    seam: Tensor
    bends: Tensor
    centres: Tensor
    whitening: Tensor
    radius: Tensor
    choices: Tensor

    @classmethod
    def around(
        cls, space: Space, points: Tensor, bends: Tensor | None = None, axes: np.ndarray | bool = True
    ) -> "Region":
        """With `axes` (d,), it has only those parameters, and ignores the others' coordinates."""
        layout = {name: torch.from_numpy(getattr(space, name)) for name in ("levels", "ordered", "periodic")}
        layout["ordered"] = torch.from_numpy(space.ordered & axes)
        layout["bends"] = torch.zeros(len(space), dtype=torch.float64) if bends is None else bends
        rising = points.sort(dim=0).values
        gaps, widest = rising.diff(dim=0, append=rising[:1] + 1).max(dim=0)
        frame = cls(**layout, seam=(rising.gather(0, widest[None])[0] + gaps / 2) * layout["periodic"])
        ordered = frame.unroll(points)[:, frame.ordered]
        basins = [ordered[rows] for rows in find_basins(ordered.numpy())]
        shifts, size = [basin - basin.mean(0) for basin in basins], ordered.shape[1]
        # Few distinct points would give a flat ellipsoid, so such a basin borrows the others' shape.
        shifts = [
            own if size and len(own.unique(dim=0)) > 3 * size + 5 else torch.cat(shifts) for own in shifts
        ]
        covariances = torch.stack([own.T @ own / len(own) for own in shifts])
        cells = frame.cells(points)
        choices = [
            (axis, int(cell))
            for axis in np.flatnonzero(~space.ordered & axes)
            for cell in cells[:, axis].unique()
        ]
        region = frame.replace(
            centres=torch.stack([basin.mean(0) for basin in basins]),
            whitening=torch.linalg.inv(torch.linalg.cholesky(jittered(covariances))).mT,
            choices=torch.tensor(choices, dtype=torch.long).reshape(-1, 2),
        )
        return region.replace(radius=(1.1 * region.distance(points).max()).clamp(min=2 * size**0.5 + MARGIN))

    @property
    def axes(self) -> Tensor:
        """Which of the parameters (d,) it has."""
        return self.ordered.index_fill(0, self.choices[:, 0], True)

    def unroll(self, points: Tensor) -> Tensor:
        """To the unit cube of the Gaussians. It is warped, and no periodic range's ends cut the region."""
        return torch.where(self.periodic, (points - self.seam) % 1, warp(points, self.bends))

    def roll(self, unrolled: Tensor) -> Tensor:
        return torch.where(self.periodic, (unrolled + self.seam) % 1, unwarp(unrolled, self.bends))

    def jacobian(self, unrolled: Tensor) -> Tensor:
        """The derivatives (n, d) of `roll`."""
        return (unrolled * self.bends).exp() * (self.bends + 1e-100) / (self.bends + 1e-100).expm1()

    def cells(self, points: Tensor) -> Tensor:
        """The positions of the discrete parameters' values."""
        return (points.detach() * self.levels).floor().minimum(self.levels - 1)

    def locate(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Each point's nearest basin (n,), and its whitened coordinates (n, m) there."""
        views = (self.unroll(points)[:, self.ordered] - self.centres[:, None]) @ self.whitening
        if len(views) == 1:
            return torch.zeros(len(points), dtype=torch.long), views[0]
        nearest = views.detach().square().sum(2).argmin(0)
        return nearest, views[nearest, torch.arange(len(points))]

    def distance(self, points: Tensor) -> Tensor:
        """From the nearest basin's centre, in its standard deviations."""
        return self.locate(points)[1].norm(dim=1)

    def indicators(self, points: Tensor) -> Tensor:
        """Which of the region's choices each point makes."""
        return self.cells(points)[:, self.choices[:, 0]] == self.choices[:, 1]

    def offers(self, points: Tensor) -> Tensor:
        """Whether all of a point's choices are among the region's."""
        return self.indicators(points).sum(1) == (self.axes & ~self.ordered).sum()

    def contains(self, points: Tensor) -> Tensor:
        return (self.distance(points) <= self.radius) & self.offers(points)

    def snap(self, points: Tensor) -> Tensor:
        """Discrete parameters go to the middles of their cells. Slopes pass through, as if they were real."""
        middles = (self.cells(points) + 0.5) / self.levels.clamp(min=1)
        return points + (middles - points.detach()) * (self.levels > 0)

    def forward(self, points: Tensor) -> Tensor:
        """Whitened ordered parameters, on separate axes for each basin; then basin and choice indicators."""
        nearest, axes = self.locate(self.snap(points) if self.levels.any() else points)
        indicators = [self.indicators(points)] if len(self.choices) else []
        if len(self.centres) > 1:
            indicators.insert(0, nearest[:, None] == torch.arange(len(self.centres)))
            axes = (indicators[0][:, :, None] * axes[:, None]).flatten(1)
        return torch.cat([axes, *(APART * indicator for indicator in indicators)], dim=1)


def jittered(covariances: Tensor) -> Tensor:
    """Covariances (..., d, d) of points of the unit cube, safe to factorize even if the points coincide."""
    return covariances + (1e-10 * covariances + 1e-28) * torch.eye(covariances.shape[-1])
