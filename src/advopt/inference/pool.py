"""Simulated blocks, joined into one table."""

from collections.abc import Sequence

import numpy as np

from advopt.errors import SimulatorError
from advopt.search.region import Region
from advopt.simulation.source import Block

MAX_BLOCKS = 1500  # the latest are kept: fitting the response costs the cube of this


class Pool:
    """A run's blocks in a region, and its `recent` last blocks wherever they are.

    Attributes:
        points, sizes: Per block.
        recent: Per block, whether it is one of the recent ones.
        events: Of all blocks, in order.
        weights: Per event. In each block, their absolute values have a mean of one.
        groups: Per event, the position in the run of the first block at its point.
    """

    def __init__(self, blocks: Sequence[Block], region: Region, recent: int) -> None:
        points = np.array([block.point for block in blocks])
        groups = np.arange(len(blocks))
        is_recent = groups >= len(blocks) - recent
        counts = np.array([block.samples.event_weights.any() for block in blocks])
        chosen = np.flatnonzero((region.contains(points) | is_recent) & counts)[-MAX_BLOCKS:]
        if not is_recent[chosen].any():
            raise SimulatorError("the simulator gave every event of a round the weight zero")
        if not region.space.levels.all():  # in a discrete space, every point repeats
            _, first, inverse = np.unique(points, axis=0, return_index=True, return_inverse=True)
            groups = first[inverse]
        samples = [blocks[index].samples for index in chosen]
        self.points, self.recent = points[chosen], is_recent[chosen]
        self.sizes = np.array([len(part) for part in samples])
        self.events = np.concatenate([part.values for part in samples])
        self.groups = self.per_event(groups[chosen])
        weights = np.concatenate([part.event_weights for part in samples])
        self.weights = weights / self.per_event(self.means(np.abs(weights)))

    def per_event(self, values: np.ndarray) -> np.ndarray:
        """Values per block, repeated for each of its events."""
        return np.repeat(values, self.sizes, axis=0)

    def means(self, values: np.ndarray) -> np.ndarray:
        """Values per event, averaged over each block."""
        return (np.add.reduceat(values, np.cumsum(self.sizes) - self.sizes).T / self.sizes).T
