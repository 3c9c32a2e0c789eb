"""Where the posterior is looked for. The emulator is not trusted far outside its region."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from advopt.emulators.region import Region
from advopt.inference.ascent import Density
from advopt.inference.sampler import Particles
from advopt.space import Space

PARTICLES = 400


class Domain:
    """The part of the space that a region covers.

    Args:
        points: In the region, and spread about as the posterior is expected to be.
        allowed: Which of some points (n, d) keep the constraint, and may be simulated.
    """

    def __init__(
        self, space: Space, region: Region, points: Tensor, allowed: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self.space, self.region, self.points, self.allowed = space, region, points, allowed

    def barrier(self, points: Tensor) -> Tensor:
        """Zero at points that are possible, and minus infinity at the others."""
        possible = torch.from_numpy(self.allowed(points.detach().numpy()))
        if len(self.region.choices):
            possible &= self.region.offers(points)
        return possible.double().log()

    def sample(self, density: Density, reach: float, snapshots: int, rng: np.random.Generator) -> Tensor:
        """Draws from a density times the region's Gaussians, made `reach` times as wide.

        Without those, far corners where nothing was simulated would count for their volume alone.
        """
        region = Region.around(self.space, self.points, self.region.bends)
        heights = region.whitening.diagonal(dim1=1, dim2=2).log().sum(1)

        def path(unrolled: Tensor) -> Tensor:
            points = region.roll(unrolled)
            basins, whitened = region.locate(points)
            first = heights[basins] - 0.5 * whitened.square().sum(1)
            last = density(points) + region.jacobian(unrolled).log().sum(1)
            last = last - 0.5 * self.region.locate(points)[1].square().sum(1) / reach**2
            return torch.stack([first, last], dim=1) + self.barrier(points)[:, None]

        start = self.points[np.resize(rng.permutation(len(self.points)), PARTICLES)]
        particles = Particles(path, region.unroll(start), rng)
        particles.temper()
        return region.roll(particles.draws(snapshots) if snapshots else particles.points)
