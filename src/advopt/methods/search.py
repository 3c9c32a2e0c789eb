"""Where to simulate next: at blurred draws from a cautious posterior."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from advopt.emulators.basins import balanced, find_basins
from advopt.emulators.region import Region
from advopt.inference.domain import Domain
from advopt.inference.estimate import Estimate
from advopt.inference.fit import Fit
from advopt.inference.prior import Prior
from advopt.methods import rounds
from advopt.methods.blur import SLOPE_POINTS, Blur
from advopt.methods.hazard import Efficiency, Hazard
from advopt.simulation.source import Block
from advopt.space import Space
from advopt.summaries.summary import Summary

CAUTION = 1.5  # the search follows a posterior with this many times the variance
REACH = 1.5  # and that lies within a Gaussian this many times as wide as the region
KEPT = 0.85  # of the teaching, and of the posterior, that a narrow round's region must hold
RETRIED = 0.15  # of the choices in wide rounds are drawn anew: a young statistic may rule one out wrongly


class Search:
    """Its state between rounds.

    Args:
        start: Points of the unit cube that outline where to search.

    Attributes:
        outline, region: Points as a wide round has them, and the region whose blocks are learnt from.
        support: Points at which the next blocks may be simulated; in narrow rounds, a part of the region.
        wide: Whether those are for a wide round.
        known: What the choice of the next round needs.
    """

    def __init__(self, space: Space, prior: Prior, start: np.ndarray) -> None:
        self.space, self.prior, allowed = space, prior, space.allowed(start)
        self.outline = torch.from_numpy(start[allowed] if allowed.mean() > 0.1 else space.repair(start))
        self.support, self.region = self.outline, Region.around(space, self.outline)
        self.known, self.wide = rounds.Knowledge(), True
        self.hazard: Hazard | None = None

    def avoid(self, blocks: Sequence[Block], failed: np.ndarray) -> None:
        """Keep away from where blocks fail, unless there is nowhere else to go."""
        points, first = np.unique([block.point for block in blocks], axis=0, return_index=True)
        hazard = Hazard(points, failed[first])
        self.hazard = hazard if hazard.safe(self.support.numpy()).mean() > 0.02 else None

    def allowed(self, points: np.ndarray) -> np.ndarray:
        allowed = self.space.allowed(points)
        return allowed & self.hazard.safe(points) if self.hazard else allowed

    @property
    def domain(self) -> Domain:
        return Domain(self.space, self.region, self.support[self.allowed(self.support.numpy())], self.allowed)

    def follow(
        self,
        fit: Fit | None,
        summary: Summary,
        blocks: Sequence[Block],
        budget: int,
        rng: np.random.Generator,
    ) -> Estimate:
        """Draw from the cautious posterior, and take stock of what a wide round there would add."""
        space, region = self.space, self.region
        points = torch.from_numpy(np.array([block.point for block in blocks]))
        counts = torch.tensor([summary.counted(block) for block in blocks], dtype=torch.float64)
        efficiency = Efficiency(region, points, counts, torch.tensor([block.generated for block in blocks]))
        height = _used_share(fit, self.domain.points) if fit else 0

        def density(points: Tensor) -> Tensor:
            squares, volume = fit.term.normal(points) if fit else (0, 0)
            return self.prior(points) + efficiency(points) - 0.5 * (squares / CAUTION + height * volume)

        draws = self.domain.sample(density, REACH, 0, rng)
        effective = fit.pool.effective_share if fit else 1.0
        passing, counts = efficiency.mean(draws) * effective, counts * effective
        width = rounds.learning_width(len(space), summary.dimension, budget * passing)
        basins = find_basins(region.unroll(draws)[:, region.ordered].numpy())
        self._blur = Blur(region, draws[balanced(basins, rng)], self.allowed, rng)
        if summary.beyond:
            self._blur.widen()
        elif fit:
            self._blur.resolve(fit, width)
        self._blurred, self._bends = self._blur(1.0), fit.bends if fit else region.bends

        earlier, later = (Region.around(space, each, self._bends) for each in (self.outline, self._blurred))
        # A narrow round teaches nothing new, so it keeps the earlier region if the later one loses too much.
        kept, whole = (_teaching(earlier, points, part) for part in (counts * later.contains(points), counts))
        if kept / whole > KEPT or earlier.contains(draws).double().mean() < KEPT:
            self.outline = self._blurred
        whitened = later.locate(draws)[1]
        self.known = rounds.Knowledge(
            taught=_teaching(later, points, counts),
            loss=fit.loss if fit else 1.0,
            width=width,
            observed=fit.observed_events / summary.read if fit else np.inf,
            efficiency=passing,
            spread=float(torch.linalg.matrix_norm(whitened - whitened.mean(0), 2)) / len(draws) ** 0.5,
        )
        return Estimate.of(space, density, draws)

    def aim(self, width: float, rng: np.random.Generator) -> None:
        """After `follow`, move to a round whose blur is this share of a wide round's."""
        self.wide = width >= 1
        if self.wide:
            blurred = self._blurred.numpy()
            anew = (rng.random(blurred.shape) < RETRIED) & ~self.space.ordered
            tried = np.where(anew, rng.random(anew.shape), blurred)
            self.outline = torch.from_numpy(np.where(self.allowed(tried)[:, None], tried, blurred))
        self.support = self.outline if self.wide else self._blur(width)
        self.region = Region.around(self.space, self.outline, self._bends)


def _used_share(fit: Fit, points: Tensor) -> float:
    """The share of the statistic's outputs that the parameters use up, near these points.

    A normal law's height counts only for those. The others would hold the search where the emulator is known
    best, and it would shrink along a flat valley by chance.
    """
    region, few = fit.pool.region, points[:: -(-len(points) // SLOPE_POINTS)]
    stretches = region.jacobian(region.unroll(few))[:, None, region.ordered]
    scales = region.whitening.inverse()[region.locate(few)[0]] * stretches
    information = fit.term.information(few)[:, region.ordered][:, :, region.ordered]
    strengths = torch.linalg.eigvalsh(scales @ information @ scales.mT).clamp(min=0)
    return float((strengths / (strengths + 1)).sum(1).mean()) / len(fit.term.covariance)


def _teaching(region: Region, points: Tensor, counts: Tensor) -> float:
    """How many events of a wide round would measure slopes as well as these blocks, in all directions."""
    counts, axes = counts * region.contains(points), region.locate(points)[1]
    if not axes.shape[1] or not counts.any():
        return float(counts.sum()) + 1
    axes = axes - counts @ axes / counts.sum()
    counts = counts / (axes.square().mean(1) / 2).clamp(min=1)  # far blocks teach no more than near ones
    return float(1 / (1 / (torch.linalg.eigvalsh(axes.T * counts @ axes).abs() + 1)).mean())
