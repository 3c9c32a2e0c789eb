"""A batch of Pythia events as flat arrays."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any

import numpy as np

from advopt.errors import import_extra


@dataclass(frozen=True, eq=False)
class Particles:
    """Every entry of `count` event records, one event after another. Index with a mask to select.

    Attributes:
        count: The number of events, which a selection does not change.
        event: The event that each particle belongs to, from 0 to count - 1.
        id: PDG codes.
        status: Pythia's status codes; positive for final particles.
        px, py, pz, e, m: In GeV.
        charge: In units of the proton's.
        visible: False for neutrinos and the like.
    """

    count: int
    event: np.ndarray
    id: np.ndarray
    status: np.ndarray
    px: np.ndarray
    py: np.ndarray
    pz: np.ndarray
    e: np.ndarray
    m: np.ndarray
    charge: np.ndarray
    visible: np.ndarray

    @classmethod
    def from_batch(cls, batch: Any, particle_data: Any) -> "Particles":
        """Read what `Pythia.nextBatch` returns."""
        awkward = import_extra("awkward", "pythia")
        sizes = awkward.num(batch.prt).to_numpy()
        flat = awkward.flatten(batch.prt)
        event = np.repeat(np.arange(len(sizes)), sizes)
        codes = flat["id"].to_numpy()
        kinds = np.unique(codes)
        kind = np.searchsorted(kinds, codes)
        return cls(
            count=len(sizes),
            event=event,
            id=codes,
            status=flat["status"].to_numpy(),
            **{name: flat["p"][name].to_numpy() for name in ("px", "py", "pz", "e")},
            m=flat["m"].to_numpy(),
            charge=np.array([particle_data.charge(code) for code in kinds.tolist()])[kind],
            visible=np.array([particle_data.isVisible(code) for code in kinds.tolist()])[kind],
        )

    def __getitem__(self, mask: np.ndarray) -> "Particles":
        rows = np.flatnonzero(mask)
        return replace(
            self, **{f.name: getattr(self, f.name)[rows] for f in fields(self) if f.name != "count"}
        )

    def split(self) -> Iterator["Particles"]:
        """Each event alone."""
        ends = np.cumsum(self.sum())
        for start, end in pairwise([0, *ends]):
            arrays = {f.name: getattr(self, f.name)[start:end] for f in fields(self) if f.name != "count"}
            yield Particles(1, **arrays | {"event": np.zeros(end - start, self.event.dtype)})

    @property
    def final(self) -> np.ndarray:
        return self.status > 0

    @property
    def momenta(self) -> np.ndarray:
        """Shape (particles, 3)."""
        return np.column_stack([self.px, self.py, self.pz])

    @property
    def p(self) -> np.ndarray:
        return np.sqrt(self.px**2 + self.py**2 + self.pz**2)

    def sum(self, values: np.ndarray | None = None) -> np.ndarray:
        """Per event, the sum of one value per particle; with no values, the multiplicity."""
        return np.bincount(self.event, values, minlength=self.count)

    def histogram(self, bins: np.ndarray, size: int, values: np.ndarray | None = None) -> np.ndarray:
        """Per event, `sum` in each of `size` bins, shape (count, size). Bins out of range are dropped."""
        inside = np.flatnonzero((bins >= 0) & (bins < size))
        cells = self.event[inside] * size + bins[inside].astype(np.intp)
        weights = None if values is None else values[inside]
        return np.bincount(cells, weights, minlength=self.count * size).reshape(self.count, size)

    def padded(self, values: np.ndarray) -> np.ndarray:
        """Values (particles, ...) as (count, longest event, ...), filled up with zeros."""
        sizes = self.sum()
        slot = np.arange(len(self.event)) - (np.cumsum(sizes) - sizes)[self.event]
        table = np.zeros((self.count, max(sizes.max(), 1), *values.shape[1:]), values.dtype)
        table[self.event, slot] = values
        return table
