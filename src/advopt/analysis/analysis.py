"""Channels and a space that are known to work together."""

from collections.abc import Sequence

import numpy as np

from advopt.analysis.channel import Channel
from advopt.analysis.process import Process
from advopt.space import Space


class Analysis:
    """Processes with the same simulator and `params` share their simulated events.

    Attributes:
        simulated: One process for each distinct simulator. A block's `owner` is a position in this list.
        axes: Shape (simulators, d): which of the free parameters each one reads.
    """

    def __init__(self, channels: Sequence[Channel], space: Space) -> None:
        self.channels, self.space = list(channels), space
        self.simulated: list[Process] = []
        for process in (process for channel in self.channels for process in channel.processes):
            if process.simulator is not None and self.owner(process) is None:
                self.simulated.append(process)
        self.axes = np.array([self._reads(process) for process in self.simulated], bool).reshape(
            -1, len(space)
        )

    def owner(self, process: Process) -> int | None:
        """The position of its simulator; None for stored events."""
        same = (
            number
            for number, other in enumerate(self.simulated)
            if other.simulator == process.simulator and self._reads(other) == self._reads(process)
        )
        return next(same, None)

    def _reads(self, process: Process) -> list[bool]:
        return [process.params is None or name in process.params for name in self.space.names]
