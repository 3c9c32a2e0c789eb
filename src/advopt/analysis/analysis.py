"""Channels and a space that are known to work together."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from advopt.analysis.channel import Channel
from advopt.analysis.checks import ProcessCheck
from advopt.analysis.overlap import refuse_shared
from advopt.analysis.process import Process
from advopt.analysis.trials import survey
from advopt.data.histograms import Histograms
from advopt.data.histograms.collection import across_channels
from advopt.data.samples import Samples
from advopt.errors import InputError
from advopt.simulation.producers import Producer
from advopt.simulation.tables import Tables
from advopt.space import Space


class Analysis:
    """Processes with the same simulator and `params` share their simulated events.

    Attributes:
        simulated: One process for each distinct simulator. A block's `owner` is a position in this list.
        axes: Shape (simulators, d): which of the free parameters each one reads.
    """

    def __init__(self, channels: Sequence[Channel], space: Space) -> None:
        self.channels, self.space = _with_shared_sources(listed(channels)), space
        names = [channel.name for channel in self.channels]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"two channels are named {repeated[0]!r}; give each its own name")
        refuse_shared(self.channels)
        points = survey(space)
        self._checks = [ProcessCheck(c, p, space, points) for c in self.channels for p in c.processes]
        self.simulated: list[Process] = []
        for check in self._checks:
            check.before_simulating()
            if check.process.simulator is not None and self.owner(check.process) is None:
                self.simulated.append(check.process)
        self.axes = np.array([self._mask(self._told(p)) for p in self.simulated], bool).reshape(
            -1, len(space)
        )
        masks = [*self.axes, *(mask for check in self._checks for mask in self.reads(check.process).values())]
        if unread := [name for name, read in zip(space.names, np.any(masks, 0), strict=True) if not read]:
            raise InputError(
                f"no simulator, rate, weight or transform reads the parameters {unread}; "
                "use them, fix them at a number, or leave them out of the space"
            )

    def owner(self, process: Process) -> int | None:
        """The position of its simulator; None for stored events."""
        same = (
            number
            for number, other in enumerate(self.simulated)
            if other.simulator == process.simulator and self._told(other) == self._told(process)
        )
        return next(same, None)

    def reads(self, process: Process) -> dict[str, np.ndarray]:
        """For "rate", "weight" and "transform", which of the free parameters (d,) the function reads."""
        own = [check.read for check in self._checks if check.process is process]
        return {role: self._mask([name for read in own for name in read[role]]) for role in own[0]}

    def producers(self) -> list[Producer]:
        """One for each of `simulated`, which checks its processes on its first events."""
        producers = []
        for number, process in enumerate(self.simulated):
            checks = [check for check in self._checks if self.owner(check.process) == number]
            names = None if (told := self._told(process)) == self.space.all_names else told
            assert process.simulator is not None
            inspect = partial(_inspect, checks)
            served = list(dict.fromkeys(map(self._address, checks)))
            producer = Producer(process.simulator, None, names, checks[0].label, True, inspect, served)
            if isinstance(observed := checks[0].channel.observed, Histograms):
                producer.measured = observed
            producers.append(producer)
        return producers

    def _address(self, check: ProcessCheck) -> str:
        """A process's name, after that of its channel if another simulator's process has it too."""
        name, owner = check.name, self.owner(check.process)
        rivals = (self.owner(other.process) for other in self._checks if other.name == name)
        return name if set(rivals) <= {owner, None} else f"{check.channel.name}/{name}"

    def _told(self, process: Process) -> list[str]:
        return [name for name in self.space.all_names if process.params is None or name in process.params]

    def _mask(self, names: Sequence[str]) -> np.ndarray:
        return np.array([name in names for name in self.space.names])


def listed(channels: Any) -> list[Channel]:
    given = list(channels) if isinstance(channels, list | tuple) else [channels]
    if not given or not all(isinstance(channel, Channel) for channel in given):
        raise InputError(f"`channels` must be a list of Channel objects, got {channels!r:.200}")
    return given


def _with_shared_sources(channels: list[Channel]) -> list[Channel]:
    """Channels are fitted as independent, which must not average away a systematic that they share."""
    copies = [copy.copy(channel) for channel in channels]
    binned = [(own, own.observed) for own in copies if isinstance(own.observed, Histograms)]
    for (own, _), widened in zip(binned, across_channels([tables for _, tables in binned]), strict=True):
        own.observed = widened
    return copies


def _inspect(checks: Sequence[ProcessCheck], samples: Samples) -> None:
    if isinstance(samples, Tables) and len(checks) > 1:
        raise InputError(
            f"{checks[0].label} and {checks[1].label} have the same simulator, which returns histograms; "
            "list all of its tables in one channel, so that their shared noise is counted"
        )
    for check in checks:
        check.on_simulated(samples)
