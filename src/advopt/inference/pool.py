"""The simulated blocks that a round learns from."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from advopt.divergence.examples import Examples
from advopt.inference.response import has_many
from advopt.search.region import Region
from advopt.simulation.source import Block

MAX_BLOCKS = 4096  # the latest are kept: each costs a step of a Python loop, and a matrix
FAR = 2  # times the region's radius; an expansion reaches further than a kernel, and needs those slopes
MIN_GROUPS = 4  # fewer points cannot be split into training and held-out ones
MIN_RECENT = 20  # events, beyond one per block, from which the noise is measured
MAX_TRAINING = 1 << 18  # events; the others are only evaluated, which bounds time and memory


class Pool:
    """Some of a run's blocks. Their events are never copied all at once.

    Attributes:
        points, sizes: Per block.
        recent: Per block, whether it is one of the recent ones.
        groups: Per block, the position in the run of the first block at its point.
    """

    @classmethod
    def gather(cls, blocks: Sequence[Block], region: Region, recent: Sequence[Block]) -> "Pool | None":
        """The blocks in a region, and the recent ones wherever they are. None if too few hold events."""
        points = np.array([block.point for block in blocks])
        is_recent = np.isin([id(block) for block in blocks], [id(block) for block in recent])
        counts = np.array([block.samples.event_weights.any() for block in blocks])
        near = region.contains(points, FAR if has_many(region) else 1)
        chosen = np.flatnonzero((near | is_recent) & counts)[-MAX_BLOCKS:]
        groups = np.arange(len(blocks))
        if not region.space.levels.all():  # in a discrete space, every point repeats
            _, first, inverse = np.unique(points, axis=0, return_index=True, return_inverse=True)
            groups = first[inverse]
        sizes = np.array([len(block.samples) for block in blocks])[chosen]
        if len(np.unique(groups[chosen])) < MIN_GROUPS or (sizes - 1)[is_recent[chosen]].sum() < MIN_RECENT:
            return None
        return cls([blocks[index] for index in chosen], is_recent[chosen], groups[chosen])

    def __init__(self, blocks: Sequence[Block], recent: np.ndarray, groups: np.ndarray) -> None:
        self.blocks, self.recent, self.groups = blocks, recent, groups
        self.points = np.array([block.point for block in blocks])
        self.sizes = np.array([len(block.samples) for block in blocks])
        # Each block gives its first events for training: all of them, or as many as any other.
        ordered = np.sort(self.sizes)
        caps = (MAX_TRAINING - np.cumsum(ordered) + ordered) // np.arange(len(ordered), 0, -1)
        self._taught = np.minimum(self.sizes, caps.max())

    def weights(self) -> Iterator[np.ndarray]:
        """Of each block's events. Their absolute values have a mean of one."""
        for block in self.blocks:
            weights = block.samples.event_weights
            yield weights if block.samples.weights is None else weights / np.abs(weights).mean()

    def examples(self, targets: np.ndarray, reference: np.ndarray) -> Examples:
        """The training events, given targets (blocks, q) that vary. Those are standardized."""
        taught = self._taught
        targets = targets - np.average(targets, axis=0, weights=taught)
        targets /= np.sqrt(np.average(targets**2, axis=0, weights=taught))
        return Examples(
            np.concatenate([block.samples.values[:n] for block, n in zip(self.blocks, taught, strict=True)]),
            np.repeat(targets, taught, axis=0),
            np.concatenate([weights[:n].copy() for weights, n in zip(self.weights(), taught, strict=True)]),
            np.repeat(self.groups, taught),
            reference,
        )

    def values(
        self, held_out: np.ndarray, statistic: Callable[[np.ndarray], np.ndarray]
    ) -> Iterator[np.ndarray]:
        """A statistic on each block's events, given its held-out values on the examples."""
        for block, known in zip(self.blocks, np.split(held_out, np.cumsum(self._taught)[:-1]), strict=True):
            others = block.samples.values[len(known) :]
            yield np.concatenate([known, statistic(others)]) if len(others) else known
