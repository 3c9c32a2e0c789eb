"""A process's events as one channel sees them: weighted, transformed, cut, and laid out as the data."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from advopt.analysis.channel import Channel
from advopt.analysis.functions import Functions, Tensors, tensors
from advopt.analysis.process import Process
from advopt.data import mixed
from advopt.data.samples import Samples
from advopt.space import Space

AT_ONCE = 1 << 18  # points times events in one call of a user's function, whose temporaries may be many


class View:
    """Its methods take events with the names that `Channel.named` gives.

    Args:
        reads: Which parameters (d,) the "rate", the "weight" and the "transform" read.
    """

    def __init__(
        self, channel: Channel, process: Process, space: Space, reads: Mapping[str, np.ndarray]
    ) -> None:
        self.channel, self.process, self.reads = channel, process, reads
        self.functions = Functions(process, space)

    def weights(self, points: Tensor, samples: Samples) -> Tensor:
        """Shape (j, n), at j points, with the events' own weights."""
        own = torch.tensor(samples.event_weights)
        if self.process.weight is None or not samples:
            return own.expand(len(points), -1)
        events, batches = tensors(samples.observables()), points.split(max(AT_ONCE // len(samples), 1))
        return torch.cat([self.functions.weights(batch, events) for batch in batches]) * own

    def changes(self, points: Tensor, samples: Samples) -> Tensors:
        """The columns (j, n) that the transform gives at j points."""
        if self.process.transform is None or not samples:
            return {}
        return self.functions.transformed(points, tensors(samples.observables()))

    def seen(self, samples: Samples, changes: Tensors | None = None) -> tuple[Samples, Tensor]:
        """The events that pass the cut, and their positions among the n events, or the j × n changed ones."""
        if changes:
            copies = len(next(iter(changes.values())))
            columns = {name: mixed.join([own] * copies) for name, own in samples.observables().items()}
            samples = Samples.of(
                columns | {name: column.reshape(-1).numpy() for name, column in changes.items()}
            )
        rows, observed = np.arange(len(samples)), self.channel.observed
        if self.channel.selection and samples:
            rows = np.flatnonzero(self.channel.passes(samples.observables(), "the simulated events"))
            samples = samples[rows]
        if isinstance(observed, Samples):
            if changes and not observed.columns:  # both sides' columns go by their numbers
                samples = samples.matching(replace(observed[:0], columns=list(observed.observables())))
            samples = samples.matching(observed) if samples else observed[:0]
        return samples, torch.from_numpy(rows)

    def counting(self, point: Tensor, samples: Samples) -> np.ndarray:
        """The rows of some events, under any names, that count in the channel at a point."""
        seen, rows = self.at(point, self.channel.named(samples))
        observed = self.channel.observed
        binned = True if isinstance(observed, Samples) else observed.counts(seen).any(axis=1)
        return rows.numpy()[binned & (seen.event_weights != 0)]

    def at(self, point: Tensor, samples: Samples) -> tuple[Samples, Tensor]:
        """As `seen`, at one point, and with their weights there."""
        seen, rows = self.seen(samples, self.changes(point[None], samples))
        return Samples(seen.values, self.weights(point[None], samples)[0, rows].numpy(), seen.columns), rows
