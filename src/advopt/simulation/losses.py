"""Calls the loss of `minimize` on a batch, here or in workers, and checks what it returns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from advopt.errors import InputError
from advopt.simulation.workers import CrashError, Workers
from advopt.space import Params

Loss = Callable[[Params], Any]
Batch = list[Params] | dict[str, np.ndarray]

PARTS_PER_WORKER = 4  # evens out slow and fast points, without a round trip for each


def evaluate(loss: Loss, batch: Batch, most: int, workers: Workers) -> np.ndarray:
    """The losses of the batch's first `most` points. A dict of arrays goes to the loss whole."""
    count = min(most, _size(batch))
    if workers.count == 1:
        return _call(loss, _part(batch, 0, count))
    parts = min(count, workers.count * (1 if isinstance(batch, dict) else PARTS_PER_WORKER))
    calls = [(loss, _part(batch, i * count // parts, (i + 1) * count // parts)) for i in range(parts)]
    losses = dict(workers.run(_call, calls))
    if crash := next((part for part in losses.values() if isinstance(part, CrashError)), None):
        raise CrashError(f"a worker failed to evaluate the loss: {crash}")
    return np.concatenate([losses[i] for i in range(parts)])


def _size(batch: Batch) -> int:
    return len(next(iter(batch.values())) if isinstance(batch, dict) else batch)


def _part(batch: Batch, start: int, stop: int) -> Batch:
    if isinstance(batch, dict):
        return {name: values[start:stop] for name, values in batch.items()}
    return batch[start:stop]


def _call(loss: Loss, batch: Batch) -> np.ndarray:
    if isinstance(batch, list):
        return np.array([value if type(value) is float else _number(value) for value in map(loss, batch)])
    count, returned = _size(batch), loss(batch)
    values = np.asarray(returned.detach().cpu() if hasattr(returned, "detach") else returned)
    if values.shape != (count,) or values.dtype.kind not in "fiub":
        raise InputError(
            f"a vectorized loss must return {count} numbers, one for each point; "
            f"got shape {values.shape} of type {values.dtype}"
        )
    return values.astype(float)


def _number(value: Any) -> float:
    try:
        if not isinstance(value, str | bytes | complex):
            return float(value.item() if hasattr(value, "item") else value)
    except OverflowError:
        return np.inf
    except (TypeError, ValueError, RuntimeError):
        pass
    raise InputError(f"the loss must return one real number, got {value!r}")
