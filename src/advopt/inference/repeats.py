"""Recognizing simulated events that are not independent of each other."""

from collections.abc import Callable, Sequence

import numpy as np

from advopt.data.samples import Samples
from advopt.inference.flags import Flag

COMPARED_COLUMNS, COMPARED_EVENTS = 256, 512  # of each call, in the search for repeats
IN_STEP = 0.85  # of their bends must agree; a few columns may be the same in every call by design


def repetition_flags(parts: Sequence[Samples], table: Callable[[Samples], np.ndarray]) -> list[Flag]:
    """Calls that share their random numbers rise and fall together from one event to the next.

    Sorted events do so only over long steps, and events that take turns only over short ones.
    """
    size = min(*map(len, parts), COMPARED_EVENTS)
    events = np.array([table(part[:size])[:, :COMPARED_COLUMNS] for part in parts], dtype=float)
    for step in (1, 12):
        bends = np.sign(events[:, 2 * step :] - 2 * events[:, step:-step] + events[:, : -2 * step])
        agreements = bends[1:] * bends[:-1]
        if agreements.sum() <= max(IN_STEP * np.count_nonzero(agreements), COMPARED_EVENTS / 10):
            return []
    return [Flag("repeated events: different calls rise and fall together; is the rng or seed used?", True)]
