"""Events that are lists of particles, packed into one rectangular array.

A packed event has the shape (1, 1, slots, 1 + features). The two leading axes tell it from a table or an
image, by shape alone. A slot holds how many particles it stands for, then one particle's features. That
number is 0 in an empty slot, and 1 otherwise, unless the event was too long for its slots. Then evenly spaced
particles stand for the others, which keeps the multiplicity exactly and other sums over particles roughly.
"""

import numpy as np

from advopt.errors import InputError

MAX_SLOTS = 512  # or one long event would set the memory of all
SUMS_PER_FEATURE = 5  # about this many sums over particles carry what a list says about each feature
MAX_PACKED = 1_000_000_000  # values, empty slots included: 4 GB in float32


def is_list(event_shape: tuple[int, ...]) -> bool:
    return len(event_shape) == 4 and tuple(event_shape[:2]) == (1, 1)


def pack(particles: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Events from their particles (total, features), one event after another, and their lengths (n,)."""
    slots = int(np.clip(sizes.max(initial=0), 1, MAX_SLOTS))
    return _fill(_sorted(particles, sizes), sizes, sizes, slots)


def unpack(events: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each filled slot: its event, how many particles it stands for, and its features."""
    filled = events[:, 0, 0, :, 0] != 0
    rows = events[:, 0, 0][filled]
    return np.nonzero(filled)[0], rows[:, 0], rows[:, 1:]


def multiplicities(events: np.ndarray) -> np.ndarray:
    return events[:, 0, 0, :, 0].sum(axis=1, dtype=float).round()


def resize(events: np.ndarray, slots: int) -> np.ndarray:
    """The same events in more or fewer slots."""
    if slots == events.shape[3]:
        return events
    event, _, particles = unpack(events)
    return _fill(particles, np.bincount(event, minlength=len(events)), multiplicities(events), slots)


def select(events: np.ndarray, features: list[int]) -> np.ndarray:
    """The same events with some of the features."""
    event, _, particles = unpack(events)
    sizes = np.bincount(event, minlength=len(events))
    return _fill(_sorted(particles[:, features], sizes), sizes, multiplicities(events), events.shape[3])


def _sorted(particles: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Within each event, so that nothing can depend on the order in which the particles were listed."""
    return particles[np.lexsort([*particles.T[::-1], np.repeat(np.arange(len(sizes)), sizes)])]


def _fill(particles: np.ndarray, sizes: np.ndarray, totals: np.ndarray, slots: int) -> np.ndarray:
    """Pack events that list `sizes` particles, which stand for `totals`."""
    shape = len(sizes), slots, 1 + particles.shape[1]
    if np.prod(shape) > MAX_PACKED:
        raise InputError(
            f"{shape[0]:,} lists of up to {slots} particles take {np.prod(shape):,} values; "
            f"the limit is {MAX_PACKED:,}"
        )
    kept = np.minimum(sizes, slots)
    event, slot = np.nonzero(np.arange(slots) < kept[:, None])
    source = (np.cumsum(sizes) - sizes)[event] + (2 * slot + 1) * sizes[event] // (2 * kept[event])
    packed = np.zeros(shape, particles.dtype)
    packed[event, slot, 0] = totals[event] / kept[event]
    packed[event, slot, 1:] = particles[source]
    return packed[:, None, None]
