"""Calls the loss of `minimize` on a batch, here or in workers, and checks what it returns."""

from collections.abc import Callable, Iterator, Sequence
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
    losses = np.empty(min(most, _size(batch)))
    parts = workers.count * PARTS_PER_WORKER if workers.count > 1 else 1
    for rows, values in outcomes(loss, batch, range(len(losses)), workers, parts):
        losses[rows] = values
    return losses


def outcomes(
    loss: Loss, batch: Batch, rows: Sequence[int], workers: Workers, parts: int
) -> Iterator[tuple[list[int], np.ndarray]]:
    """Evaluate some rows in this many parts, and yield each part's rows and losses as soon as they are known.

    A dict of arrays has one part for each worker. If a worker crashes, the others finish first.
    """
    count = min(len(rows), workers.count if isinstance(batch, dict) else parts)
    shares = [list(rows[i * len(rows) // count : (i + 1) * len(rows) // count]) for i in range(count)]
    crash = None
    for index, outcome in workers.run(_call, [(loss, _part(batch, share)) for share in shares]):
        if isinstance(outcome, CrashError):
            crash = outcome
        else:
            yield shares[index], outcome
    if crash:
        raise CrashError(f"a worker failed to evaluate the loss: {crash}")


def _size(batch: Batch) -> int:
    return len(next(iter(batch.values())) if isinstance(batch, dict) else batch)


def _part(batch: Batch, rows: list[int]) -> Batch:
    if isinstance(batch, dict):
        return {name: values[rows] for name, values in batch.items()}
    return [batch[row] for row in rows]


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
