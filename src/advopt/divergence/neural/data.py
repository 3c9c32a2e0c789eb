"""What a discriminator trains on: scaled events, their targets and their weights."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor

from advopt.data.samples import Samples
from advopt.divergence.family import shares
from advopt.divergence.scaling import Scaler, in_chunks

BATCH_SIZE = 256  # Lightning's cost per step outweighs the arithmetic of smaller batches


class Batch(NamedTuple):
    """Scaled events (n, ...), targets (n, outputs) and weights (n,) whose mean is about one."""

    events: Tensor
    targets: Tensor
    weights: Tensor

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(tensor.to(device) for tensor in self))

    def rows(self, rows: Tensor) -> "Batch":
        """The events with these numbers. `index_select` is several times faster than indexing."""
        return Batch(*(tensor.index_select(0, rows) for tensor in self))

    def thinned(self, most: int) -> "Batch":
        """At most this many events, evenly spaced."""
        return self.rows(torch.arange(0, len(self.events), -(-len(self.events) // most)))


class Batches:
    """One pass over data that stay on their device. Indexing is several times faster than a DataLoader."""

    def __init__(self, data: Batch, size: int, shuffle: bool) -> None:
        self.data, self.shuffle = data, shuffle
        self.count = max(len(data.events) // size, 1)

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Batch]:
        events = self.data.events
        order = (torch.randperm if self.shuffle else torch.arange)(len(events), device=events.device)
        return map(self.data.rows, order.tensor_split(self.count))


class EventData(LightningDataModule):
    """Training and validation events.

    Args:
        classify: True if the one target is 1 for observed events and 0 for simulated ones. False if the
            targets are real numbers of unit variance, such as the parameters that made each event.

    Attributes:
        columns: The names of the events' columns, if they have any.
    """

    columns: Sequence[str] | None = None

    def __init__(
        self, scaler: Scaler, training: Batch, validation: Batch, classify: bool, batch_size: int = BATCH_SIZE
    ) -> None:
        super().__init__()
        self.scaler, self.training, self.validation = scaler, training, validation
        self.classify, self.batch_size = classify, batch_size

    def train_dataloader(self) -> Batches:
        return Batches(self._placed(self.training), self.batch_size, shuffle=True)

    def val_dataloader(self) -> Batches:
        return Batches(self._placed(self.validation), 8 * self.batch_size, shuffle=False)

    def _placed(self, data: Batch) -> Batch:
        return data.to(self.trainer.strategy.root_device) if self.trainer else data


class TwoSamples(EventData):
    """Observed against simulated events, each given as (training, validation). The classes weigh the same."""

    def __init__(
        self,
        observed: tuple[Samples, Samples],
        simulated: tuple[Samples, Samples],
        batch_size: int = BATCH_SIZE,
    ) -> None:
        scaler = Scaler.fit(np.concatenate([observed[0].values, simulated[0].values]))
        training, validation = (labelled(scaler, p, q) for p, q in zip(observed, simulated, strict=True))
        super().__init__(scaler, training, validation, classify=True, batch_size=batch_size)
        self.columns = observed[0].columns


def balanced_weights(observed: Samples, simulated: Samples) -> np.ndarray:
    """Weights for the two samples joined, with a mean of one and the same sum in each."""
    return np.concatenate([shares(observed), shares(simulated)]) * (len(observed) + len(simulated)) / 2


def labelled(scaler: Scaler, observed: Samples, simulated: Samples) -> Batch:
    weights = torch.from_numpy(balanced_weights(observed, simulated)).float()
    events = torch.cat([in_chunks(scaler, observed.values), in_chunks(scaler, simulated.values)])
    return Batch(events, (torch.arange(len(events)) < len(observed)).float()[:, None], weights)
