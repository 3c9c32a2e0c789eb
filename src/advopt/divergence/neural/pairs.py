"""Real and generated tensors, checked and joined into one batch without losing their gradients."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from advopt.data.lists import is_list
from advopt.divergence.neural.data import Batch
from advopt.divergence.neural.loaders import balance, balanced
from advopt.errors import InputError

Events = Tensor | np.ndarray | Sequence[Tensor]
"""Shape (n,) or (n, ...), or n lists of particles, each of shape (particles, features)."""


def checked_pair(real: Events, generated: Events) -> tuple[Tensor, Tensor]:
    """Both with one event shape, on the device of the generated events."""
    p, q = _checked(real, "real"), _checked(generated, "generated")
    if is_list(p.shape[1:]) and is_list(q.shape[1:]):
        slots = max(p.shape[3], q.shape[3])
        p, q = (functional.pad(events, (0, 0, 0, slots - events.shape[3])) for events in (p, q))
    if p.shape[1:] != q.shape[1:]:
        raise InputError(
            f"real events have the shape {tuple(p.shape[1:])}, but generated ones {tuple(q.shape[1:])}"
        )
    return p.to(q.device), q


def joined(real: Tensor, generated: Tensor) -> Batch:
    """Scaled events, in which both samples weigh the same. They alternate, since R1 reads the first few."""
    events = torch.cat([real, generated])
    rows = torch.arange(len(events), device=events.device)
    labels, ones = (rows < len(real)).float(), events.new_ones(len(events))
    batch = Batch(events, labels[:, None], balanced(labels, ones, balance(labels, ones)))
    return batch.rows(torch.where(rows < len(real), rows, rows - len(real)).argsort(stable=True))


def _checked(events: Any, name: str) -> Tensor:
    if isinstance(events, np.ndarray) and events.dtype.kind in "biuf":
        events = torch.from_numpy(events.copy())
    elif isinstance(events, list | tuple) and events and all(map(torch.is_tensor, events)):
        events = _packed(events, name)
    if not isinstance(events, Tensor) or events.is_complex():
        raise InputError(f"{name} must be a tensor of real numbers, got {events!r:.80}")
    if events.ndim == 0 or events.numel() == 0:
        raise InputError(f"{name} must hold events, of shape (n,) or (n, ...); got {tuple(events.shape)}")
    events = events[:, None] if events.ndim == 1 else events
    if bad := int(events.isfinite().flatten(1).all(1).logical_not().sum()):
        raise InputError(f"{bad} of {len(events)} {name} events hold non-finite values (NaN or infinity)")
    return events


def _packed(events: Sequence[Tensor], name: str) -> Tensor:
    """As `advopt.data.lists` packs them."""
    if len(events) == 1 or len({event.shape[1:] for event in events}) > 1 or events[0].ndim != 2:
        raise InputError(
            f"{name} is a list, so it must hold two or more events, each a tensor (particles, features); got "
            f"the shapes {[tuple(event.shape) for event in events[:3]]}. If it is a DataLoader's batch, "
            "pass batch[0]"
        )
    slots = pad_sequence([functional.pad(event, (1, 0), value=1) for event in events], batch_first=True)
    return slots[:, None, None]
