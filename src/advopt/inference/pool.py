"""Simulated blocks, joined into one table."""

from collections.abc import Sequence

import numpy as np

from advopt.search.region import Region
from advopt.simulation.source import Block

MAX_BLOCKS = 1500  # the latest are kept: fitting the response costs the cube of this
MIN_GROUPS = 4  # fewer points cannot be split into training and held-out ones
MIN_RECENT = 20  # events, beyond one per block, from which the noise is measured


class Pool:
    """Some of a run's blocks.

    Attributes:
        points, sizes: Per block.
        recent: Per block, whether it is one of the recent ones.
        events: Of all blocks, in order.
        weights: Per event. In each block, their absolute values have a mean of one.
        groups: Per event, the position in the run of the first block at its point.
    """

    @classmethod
    def gather(cls, blocks: Sequence[Block], region: Region, recent: Sequence[Block]) -> "Pool | None":
        """The blocks in a region, and the recent ones wherever they are. None if too few hold events."""
        points = np.array([block.point for block in blocks])
        is_recent = np.isin([id(block) for block in blocks], [id(block) for block in recent])
        counts = np.array([block.samples.event_weights.any() for block in blocks])
        chosen = np.flatnonzero((region.contains(points) | is_recent) & counts)[-MAX_BLOCKS:]
        groups = np.arange(len(blocks))
        if not region.space.levels.all():  # in a discrete space, every point repeats
            _, first, inverse = np.unique(points, axis=0, return_index=True, return_inverse=True)
            groups = first[inverse]
        sizes = np.array([len(block.samples) for block in blocks])[chosen]
        if len(np.unique(groups[chosen])) < MIN_GROUPS or (sizes - 1)[is_recent[chosen]].sum() < MIN_RECENT:
            return None
        return cls([blocks[index] for index in chosen], is_recent[chosen], groups[chosen])

    def __init__(self, blocks: Sequence[Block], recent: np.ndarray, groups: np.ndarray) -> None:
        samples = [block.samples for block in blocks]
        self.points, self.recent = np.array([block.point for block in blocks]), recent
        self.sizes = np.array([len(part) for part in samples])
        self.events = np.concatenate([part.values for part in samples])
        self.groups = self.per_event(groups)
        weights = np.concatenate([part.event_weights for part in samples])
        self.weights = weights / self.per_event(self.means(np.abs(weights)))

    def per_event(self, values: np.ndarray) -> np.ndarray:
        """Values per block, repeated for each of its events."""
        return np.repeat(values, self.sizes, axis=0)

    def means(self, values: np.ndarray) -> np.ndarray:
        """Values per event, averaged over each block."""
        return (np.add.reduceat(values, np.cumsum(self.sizes) - self.sizes).T / self.sizes).T
