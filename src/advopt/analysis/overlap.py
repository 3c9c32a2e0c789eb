"""Whether channels evidently hold some of the same observed events, which would count twice."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy import stats

from advopt.analysis.channel import Channel
from advopt.data.samples import Samples
from advopt.errors import InputError

FEWEST = 5  # shared events
EXCESS = 10  # times as many equal pairs as the repeats within each channel explain
CHANCE = 1e-9  # of so many, in independent data
DIGITS = 8  # significant ones; with more, a value has not been rounded
MOST_COLUMNS = 8  # that are compared
FEWEST_DISTINCT = 50  # events of which none repeat within a channel, to show that the values are continuous


def refuse_shared(channels: Sequence[Channel]) -> None:
    for first, second in combinations(channels, 2):
        if isinstance(first.observed, Samples) and isinstance(second.observed, Samples):
            a, b = _common(first.observed, second.observed)
            if count := _shared(a, b):
                raise InputError(
                    f"the channels {first.name!r} and {second.name!r} share {count:,} observed events, which "
                    "would count twice; part them with `where`, or fit all columns in one channel"
                )


def _common(first: Samples, second: Samples) -> tuple[np.ndarray, np.ndarray]:
    """The columns (n, k) and (m, k) that both have."""
    if not (first.is_rows and second.is_rows):
        return (first.flat, second.flat) if first.event_shape == second.event_shape else (np.zeros(0),) * 2
    names = [list(events.observables()) for events in (first, second)]
    both = [name for name in names[0] if name in names[1]][:MOST_COLUMNS]
    return first.values[:, [names[0].index(n) for n in both]], second.values[
        :, [names[1].index(n) for n in both]
    ]


def _shared(a: np.ndarray, b: np.ndarray) -> int:
    """How many rows both hold, if that is far more than the repeats within each explain; otherwise 0."""
    if not a.size or not b.size:
        return 0
    rows, which = np.unique(np.vstack([a, b]), axis=0, return_inverse=True)
    left, right = (np.bincount(part, minlength=len(rows)) for part in np.split(which.ravel(), [len(a)]))
    across, within = int(left @ right), int(left @ (left - 1) + right @ (right - 1)) // 2
    count = int(np.minimum(left, right).sum())
    if count < FEWEST:
        return 0
    if not within and len(rows) >= FEWEST_DISTINCT and _is_precise(rows[(left > 0) & (right > 0)]):
        return count
    # If the data are independent and alike, each equal pair lies across them with this chance.
    share = len(a) * len(b) / ((len(a) + len(b)) * (len(a) + len(b) - 1) / 2)
    excess = across * (1 - share) > EXCESS * within * share
    return count if excess and stats.binom.sf(across - 1, across + within, share) < CHANCE else 0


def _is_precise(rows: np.ndarray) -> bool:
    """Whether each row has a value with too many digits to be another event's by chance."""
    return all(
        any(value not in (float(f"{value:.{DIGITS}g}"), float(np.float32(value))) for value in row)
        for row in rows[:FEWEST_DISTINCT].tolist()
    )
