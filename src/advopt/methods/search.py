"""Where to simulate next: at blurred draws from a cautious posterior."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from advopt.emulators.basins import balanced, find_basins
from advopt.emulators.region import Region
from advopt.inference.ascent import Density
from advopt.inference.domain import Domain
from advopt.inference.estimate import Estimate
from advopt.inference.learner import Fit, Learner
from advopt.inference.prior import Prior
from advopt.methods import rounds
from advopt.methods.blur import MAX_GROWTH, Blur
from advopt.methods.hazard import Efficiency, Hazard
from advopt.simulation.source import Block
from advopt.space import Space

CAUTION = 1.5  # the search follows a posterior with this many times the variance
REACH = 1.5  # and that lies within a Gaussian this many times as wide as the region
KEPT = 0.85  # of the teaching, and of the posterior, that a narrow round's region must hold
DISTANT = 3.0  # times the blur of a wide round
RETRIED = 0.15  # of the choices in wide rounds are drawn anew: a young statistic may rule one out wrongly


class Search:
    """Its state between rounds.

    Args:
        axes: Which parameters each simulator reads, shape (simulators, d).
        start: Points of the unit cube that outline where to search.

    Attributes:
        varied: Which parameters (d,) any simulator reads.
        outline, region: Points as a wide round has them, and the region whose blocks are learnt from.
        support: Points at which the next blocks may be simulated; in narrow rounds, a part of the region.
        draws, blurred: From the cautious posterior, and the same as a wide round would spread them.
        wide: Whether the support is for a wide round.
        known: What the choice of the next round needs.
    """

    def __init__(self, space: Space, axes: np.ndarray, prior: Prior, start: np.ndarray) -> None:
        self.space, self.axes, self.prior, allowed = space, axes, prior, space.allowed(start)
        self.outline = torch.from_numpy(start[allowed] if allowed.mean() > 0.1 else space.repair(start))
        self.support = self.draws = self.blurred = self.outline
        self.region = Region.around(space, self.outline)
        self.varied = axes.sum(axis=0) > 0
        self.known, self.wide = rounds.Knowledge(), True
        self.hazard: Hazard | None = None
        self._blur: Blur | None = None

    def avoid(self, blocks: Sequence[Block], failed: np.ndarray) -> None:
        """Keep away from where blocks fail, unless there is nowhere else to go."""
        if not failed.any():
            return
        points = np.array([block.point for block in blocks])
        first = np.unique(points, axis=0, return_index=True)[1]
        # A simulator that fails at a point rules it out, however well the others do there.
        first = first[np.isin([blocks[i].owner for i in first], [b.owner for b in compress(blocks, failed)])]
        hazard = Hazard(points[first], failed[first])
        self.hazard = hazard if hazard.safe(self.support.numpy()).mean() > 0.02 else None

    def allowed(self, points: np.ndarray) -> np.ndarray:
        allowed = self.space.allowed(points)
        return allowed & self.hazard.safe(points) if self.hazard else allowed

    @property
    def domain(self) -> Domain:
        return Domain(self.space, self.region, self.support[self.allowed(self.support.numpy())], self.allowed)

    def follow(
        self,
        fits: Sequence[Fit],
        learners: Sequence[Learner],
        blocks: Sequence[Block],
        budget: int,
        rng: np.random.Generator,
    ) -> Estimate:
        """Draw from the cautious posterior, and take stock of what a wide round there would add."""
        space, region = self.space, self.region
        blocks = [block for block in blocks if self.axes[block.owner].any()]
        points = torch.from_numpy(np.array([block.point for block in blocks]).reshape(-1, len(space)))
        counted = [max(own.counted(b) for own in learners if b.owner in own.owners) for b in blocks]
        counts, sizes = torch.tensor([counted, [b.generated for b in blocks]], dtype=torch.float64)
        efficiency = Efficiency(self._simulated(self.outline, region.bends), points, counts, sizes)
        parts: list[Density] = [
            self.prior,
            efficiency,
            *(f.cautious(self.domain.points, CAUTION) for f in fits),
        ]

        def density(points: Tensor) -> Tensor:
            return torch.stack([part(points) for part in parts]).sum(0)

        self.draws = draws = self.domain.sample(density, REACH, 0, rng)
        responses = [response for fit in fits for response in fit.responses.values()]
        effective = min((response.effective for response in responses), default=1.0)
        passing, counts = efficiency.mean(draws) * effective, counts * effective
        dimension = max(learner.dimension for learner in learners)
        width = rounds.learning_width(rounds.varied(self.axes), dimension, max(budget, 1) * passing)
        basins = find_basins(region.unroll(draws)[:, region.ordered].numpy())
        self._blur = Blur(region, draws[balanced(basins, rng)], self.allowed, rng)
        # Parameters that cost no simulation need no slopes from one. The region only has to hold them.
        held = (torch.from_numpy(~self.varied) / self._variances(draws) / MAX_GROWTH**2).diag()
        if any(learner.beyond for learner in learners):
            self._blur.widen()
        elif fits:
            self._blur.resolve(
                lambda points: sum((r.information(points) / width**2 for r in responses), held[None])
            )
        self.blurred, self._bends = self._blur(1.0), region.bends
        for response in responses:
            self._bends = response.bends.where(response.pool.region.axes, self._bends)

        earlier, later = (self._simulated(each, self._bends) for each in (self.outline, self.blurred))
        # A narrow round teaches nothing new, so it keeps the earlier region if the later one loses too much.
        kept, whole = (_teaching(earlier, points, part) for part in (counts * later.contains(points), counts))
        inside = Region.around(space, self.outline, self._bends).contains(draws).double().mean()
        if kept / whole > KEPT or inside < KEPT:
            self.outline = self.blurred
        whitened = later.locate(draws)[1]
        answered = {owner for fit in fits for owner in fit.responses} == {block.owner for block in blocks}
        self.known = rounds.Knowledge(
            taught=_teaching(later, points, counts),
            loss=max((response.loss for response in responses), default=0.0) if answered else 1.0,
            width=width,
            observed=sum(response.observed for response in responses) or np.inf,
            efficiency=passing,
            spread=float(torch.linalg.matrix_norm(whitened - whitened.mean(0), 2)) / len(draws) ** 0.5,
        )
        return Estimate.of(space, density, draws)

    def _simulated(self, points: Tensor, bends: Tensor) -> Region:
        """In the parameters that simulators read."""
        return Region.around(self.space, points, bends, self.varied)

    def _variances(self, draws: Tensor) -> Tensor:
        """Of each coordinate. A discrete one has at least its cell's."""
        levels = self.region.levels
        unrolled = self.region.unroll(draws).where(self.region.periodic, draws)
        return unrolled.var(0) + (levels > 0) / levels.clamp(min=1) ** 2 + 1e-28

    def distant(self, rng: np.random.Generator) -> Tensor:
        """Points far around the latest draws. Half of them range over the users' priors, as toys do."""
        if not self._blur:
            return self.outline
        points = self._blur(DISTANT)
        others = torch.from_numpy(self.prior.quantiles(rng.random(points.shape))).where(
            self.prior.given, points
        )
        taken = self.allowed(others.numpy()) & (rng.random(len(points)) < 0.5)
        return others.where(torch.from_numpy(taken)[:, None], points)

    def regions(self) -> list[Region]:
        """For each simulator, the region in the parameters that it reads."""
        return [Region.around(self.space, self.outline, self.region.bends, axes) for axes in self.axes]

    def aim(self, width: float, rng: np.random.Generator) -> None:
        """After `follow`, move to a round whose blur is this share of a wide round's."""
        assert self._blur
        self.wide = width >= 1
        if self.wide:
            blurred = self.blurred.numpy()
            anew = (rng.random(blurred.shape) < RETRIED) & ~self.space.ordered
            tried = np.where(anew, rng.random(anew.shape), blurred)
            self.outline = torch.from_numpy(np.where(self.allowed(tried)[:, None], tried, blurred))
        self.support = self.outline if self.wide else self._blur(width)
        self.region = Region.around(self.space, self.outline, self._bends)


def _teaching(region: Region, points: Tensor, counts: Tensor) -> float:
    """How many events of a wide round would measure slopes as well as these blocks, in all directions."""
    counts, axes = counts * region.contains(points), region.locate(points)[1]
    if not axes.shape[1] or not counts.any():
        return float(counts.sum()) + 1
    axes = axes - counts @ axes / counts.sum()
    counts = counts / (axes.square().mean(1) / 2).clamp(min=1)  # far blocks teach no more than near ones
    return float(1 / (1 / (torch.linalg.eigvalsh(axes.T * counts @ axes).abs() + 1)).mean())
