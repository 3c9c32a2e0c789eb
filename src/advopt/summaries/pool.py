"""The simulated blocks that a round learns from."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from advopt.emulators.region import Region
from advopt.simulation.source import Block

MAX_BLOCKS = 4096  # the latest are kept: each costs a step of a Python loop
MIN_GROUPS = 4  # fewer points cannot be split into training and held-out ones
MIN_FREEDOM = 20  # events, beyond one per block, from which the noise is measured
WAVES = 12
MAX_PAIRED = 4  # with more parameters, products in pairs are too many to learn


class Pool:
    """Some of a run's blocks. Their events are never copied all at once.

    Attributes:
        points, coordinates: Of each block, in the unit cube and in the region.
        sizes, generated: Its events, after and before the simulator's cut.
        recent: Whether it is one of the recent ones.
        groups: The position in the run of the first block at its point.
    """

    @classmethod
    def gather(
        cls, blocks: Sequence[Block], counts: np.ndarray, region: Region, recent: Sequence[Block]
    ) -> "Pool | None":
        """The blocks in a region, and the recent ones anywhere. None if too few of their events count."""
        points = np.array([block.point for block in blocks])
        is_recent = np.isin([id(block) for block in blocks], [id(block) for block in recent])
        near = region.contains(torch.from_numpy(points)).numpy()
        chosen = np.flatnonzero((near | is_recent) & (counts > 0))[-MAX_BLOCKS:]
        groups = np.arange(len(blocks))
        if not region.levels.all():  # in a discrete space, every point repeats
            _, first, inverse = np.unique(points, axis=0, return_index=True, return_inverse=True)
            groups = first[inverse]
        if len(np.unique(groups[chosen])) < MIN_GROUPS or (counts[chosen] - 1).sum() < MIN_FREEDOM:
            return None
        return cls([blocks[index] for index in chosen], region, is_recent[chosen], groups[chosen])

    def __init__(
        self, blocks: Sequence[Block], region: Region, recent: np.ndarray, groups: np.ndarray
    ) -> None:
        self.blocks, self.region, self.groups = blocks, region, groups
        self.recent = torch.from_numpy(recent if recent.any() else ~recent)
        self.points = torch.from_numpy(np.array([block.point for block in blocks]))
        self.coordinates = region(self.points)
        self.sizes = torch.tensor([len(block.samples) for block in blocks])
        self.generated = torch.tensor([block.generated for block in blocks]).double()

    @cached_property
    def scales(self) -> Tensor:
        """What each block's weights are divided by, to have a mean absolute value of about one.

        It is the block's own mean, shrunk towards a smooth function of the parameters where that is noisy.
        Dividing by the noisy mean itself would bias every small block.
        """
        if all(block.samples.weights is None for block in self.blocks):
            return torch.ones(len(self.blocks), dtype=torch.float64)
        sizes = [np.abs(block.samples.event_weights) for block in self.blocks]
        means = torch.tensor([(w.mean(), w[scattered(len(w), -(-len(w) // 2))].mean()) for w in sizes])
        logs, half = means[:, 0].log(), (means[:, 1] / means[:, 0]).clamp(1e-3, 2 - 1e-3)
        noise = (half / (2 - half)).log().square()  # from the two halves of each block, and generously
        design = torch.cat([torch.ones(len(logs), 1), self.coordinates, self.coordinates.square()], dim=1)
        counts = self.sizes.double()
        solve = torch.linalg.pinv(design * counts.sqrt()[:, None]) * counts.sqrt()
        smooth = design @ (solve @ logs)
        real = (1 - counts @ noise / (counts @ (logs - smooth).square() + 1e-300)).clamp(min=0)
        for _ in range(20):  # a gamma regression, since the logarithm of a small block's mean is biased
            step = design @ (solve @ ((logs - smooth).exp() - 1))
            smooth = smooth + step / (1.5 + step.abs().max())
        return smooth.lerp(logs, real).exp()

    def weights(self) -> Iterator[Tensor]:
        """Of each block's events."""
        for block, scale in zip(self.blocks, self.scales, strict=True):
            yield torch.tensor(block.samples.event_weights) / scale

    @property
    def effective_share(self) -> float:
        """How many unweighted events one of these is worth (Kish)."""
        if all(block.samples.weights is None for block in self.blocks):
            return 1.0
        sums = torch.tensor([(w.abs().sum(), w @ w) for w in self.weights()]).sum(0)
        return float(sums[0] ** 2 / sums[1] / self.sizes.sum())

    def targets(self) -> tuple[Tensor, int]:
        """What a statistic should tell about a block, shape (blocks, q), and how many of those come first.

        The first are the coordinates. Waves and products of them follow, which tell apart mirror images.
        """
        axes = self.region.locate(self.region.snap(self.points))[1].T
        pairs = combinations(axes.tanh(), 2) if len(axes) <= MAX_PAIRED else ()
        targets = torch.column_stack(
            [self.coordinates, *waves(axes).flatten(0, 1), *(a * b for a, b in pairs)]
        )
        varying = targets.amax(0) - targets.amin(0) > 1e-9
        return targets[:, varying], int(varying[: self.coordinates.shape[1]].sum())


def waves(axes: Tensor) -> Tensor:
    """Cosines (m, orders, n) of m whitened coordinates (m, n)."""
    orders = torch.arange(2, 2 + min(-(-WAVES // max(len(axes), 1)), 7), dtype=torch.float64)
    return (orders[:, None] * torch.pi * torch.special.ndtr(axes)[:, None]).cos()


def standardized(targets: Tensor, weights: Tensor) -> Tensor:
    """With a weighted mean of zero, and a weighted variance of one."""
    targets = targets - weights @ targets / weights.sum()
    return targets / (weights.abs() @ targets.square() / weights.abs().sum()).sqrt().clamp(min=1e-12)


def sampled(block: Block, count: int) -> np.ndarray:
    """The rows from which a block's noise is measured. A control variate needs them all."""
    return scattered(len(block.samples), count if block.stages is None else len(block.samples))


def scattered(size: int, count: int) -> np.ndarray:
    """Some of a block's rows, at random: a simulator may return its events in any order."""
    if count >= size:
        return np.arange(size)
    return np.sort(np.random.default_rng(size).choice(size, count, replace=False, shuffle=False))
