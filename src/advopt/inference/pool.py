"""Simulated blocks, joined into one table."""

from collections.abc import Sequence

import numpy as np

from advopt.simulation.source import Block


class Pool:
    """Some of a run's blocks.

    Attributes:
        points, sizes, rounds: Per block.
        events: Of all blocks, in order.
        weights: Per event. In each block, their absolute values have a mean of one.
        numbers: Each event's position in the whole run.
    """

    def __init__(self, blocks: Sequence[Block], chosen: np.ndarray) -> None:
        all_sizes = np.array([len(block.samples) for block in blocks])
        kept = [b for b, keep in zip(blocks, chosen, strict=True) if keep]
        self.points = np.array([block.point for block in kept])
        self.sizes = all_sizes[chosen]
        self.rounds = np.array([block.round for block in kept])
        self.events = np.concatenate([block.samples.values for block in kept])
        self.numbers = np.flatnonzero(np.repeat(chosen, all_sizes))
        weights = np.concatenate([block.samples.event_weights for block in kept])
        self.weights = weights / np.maximum(self.per_event(self.means(np.abs(weights))), np.finfo(float).tiny)

    def per_event(self, values: np.ndarray) -> np.ndarray:
        """Values per block, repeated for each of its events."""
        return np.repeat(values, self.sizes, axis=0)

    def means(self, values: np.ndarray) -> np.ndarray:
        """Values per event, averaged over each block."""
        return (np.add.reduceat(values, np.cumsum(self.sizes) - self.sizes).T / self.sizes).T
