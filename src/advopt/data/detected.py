"""Events that went through an expensive stage, with the cheap events that they came from."""

from dataclasses import dataclass

import numpy as np

from advopt.data.mixed import Ragged
from advopt.data.samples import Samples


@dataclass(frozen=True, eq=False, kw_only=True)
class Detected(Samples):
    """What is left of n events that a detector was given. Any selection of them is plain `Samples`.

    Attributes:
        cheap: Shape (n, c, ...): each event that it was given, followed by c − 1 others that it was not.
        cheap_weights: Shape (n, c), or None for ones.
        positions: Shape (n, c): where each was in the generator's output.
        parents: For each event that is left, which of the n it came from; None if that is not known.
        singly: Whether the detector was given one event at a time.
    """

    cheap: np.ndarray
    cheap_weights: np.ndarray | None = None
    positions: np.ndarray
    parents: np.ndarray | None = None
    singly: bool = False

    @property
    def in_order(self) -> Samples:
        """All cheap events, as the generator gave them."""
        return Samples(
            self.cheap.reshape(self.positions.size, *self.cheap.shape[2:])[self.positions.argsort(None)]
        )

    @property
    def companion_weights(self) -> np.ndarray:
        """The cheap events' weights, or ones."""
        return np.ones(self.cheap.shape[:2]) if self.cheap_weights is None else self.cheap_weights


def described(samples: Samples) -> np.ndarray:
    """The events as numbers of one shape. Lists would take too much room, so each gives a few sums."""
    if not (samples.is_list or samples.is_mixed):
        return samples.values
    columns = list(samples.observables().values())
    lists = [column for column in columns if isinstance(column, Ragged)]
    numbers = [column for column in columns if not isinstance(column, Ragged)]
    numbers += [column.sizes for column in (lists[:1] if samples.is_list else lists)]
    for column in lists:
        events, sizes = column.events, np.abs(column.entries)
        terms = column.entries, sizes, sizes**2, np.log1p(sizes)
        numbers += [np.bincount(events, term, len(column)) for term in terms]
    return np.stack(numbers, axis=1, dtype=samples.values.dtype)
