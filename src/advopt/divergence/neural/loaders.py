"""A user's DataLoader, whose batches are (events, labels) or (events, labels, weights).

The events are in their own units. A label is 1 for an observed event and 0 for a simulated one.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import torch
from lightning.pytorch import Trainer
from torch import Tensor

from advopt.data.samples import Samples
from advopt.divergence.scaling import Scaler
from advopt.errors import InputError

SURVEYED_BATCHES = 4096  # read before training, at most: a stream may never end
SURVEYED_VALUES = 1 << 22  # of these batches' events, about this many values are kept to find their scale


class Survey(NamedTuple):
    """What a first pass over a loader shows.

    Attributes:
        balance: Shape (2,), by label: the factors that give both samples the same weight.
        weights: Shape (n,), with those factors.
    """

    scaler: Scaler
    balance: Tensor
    weights: Tensor


def loader_of(trainer: Trainer, stage: Any) -> Any:
    """Lightning shows it only once the loop starts, which is too late to build a network."""
    return getattr(trainer, f"{stage.value}_loop")._data_source.dataloader()


def survey(loader: Iterable[Any]) -> Survey:
    if isinstance(loader, Iterator):
        raise InputError("the loader is read more than once, so it cannot be an iterator; use a DataLoader")
    kept, values, rest = [], 0, []
    for events, *others in map(parts, islice(loader, SURVEYED_BATCHES)):
        rest.append(others)
        if values < SURVEYED_VALUES:
            kept.append(events.detach().cpu())
            values += events.numel()
    if not kept:
        raise InputError("the loader gives no batches")
    labels, weights = (torch.cat(column).cpu() for column in zip(*rest, strict=True))
    if strays := labels[(labels != 0) & (labels != 1)].tolist():
        raise InputError(f"a label must be 1 for an observed event or 0 for a simulated one, got {strays[0]}")
    factors = balance(labels, weights)
    if not (factors.isfinite() & (factors > 0)).all():
        raise InputError(
            f"the loader's first {len(labels):,} events must have both labels, each with a positive total "
            "weight; if it is sorted by label, shuffle it"
        )
    scaler = Scaler.fit(Samples.of(torch.cat(kept).double()).values).unclipped()
    return Survey(scaler, factors, balanced(labels, weights, factors))


def parts(batch: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The events (n, ...), labels (n,) and weights (n,)."""
    if not (isinstance(batch, Sequence) and len(batch) in (2, 3) and all(map(torch.is_tensor, batch))):
        raise InputError(
            "a batch must be the tensors (events, labels) or (events, labels, weights), as a DataLoader "
            f"over a TensorDataset gives them; got {batch!r:.80}"
        )
    events, labels, *weights = batch
    if any(column.numel() != len(events) for column in batch[1:]):
        shapes = [tuple(tensor.shape) for tensor in batch]
        raise InputError(f"a batch must have one label and weight for each event, got the shapes {shapes}")
    labels = labels.flatten().float()
    return events, labels, weights[0].flatten().float() if weights else torch.ones_like(labels)


def balance(labels: Tensor, weights: Tensor) -> Tensor:
    """Factors (2,), by label, after which the weights have a mean of one and the same sum in each sample."""
    return len(labels) / 2 / torch.stack([(weights * (1 - labels)).sum(), (weights * labels).sum()])


def balanced(labels: Tensor, weights: Tensor, factors: Tensor) -> Tensor:
    return weights * factors.to(labels.device)[labels.long()]
