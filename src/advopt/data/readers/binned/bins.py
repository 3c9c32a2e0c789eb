"""What every format of histograms provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from advopt.data.readers.binned.uncertainties import TOTAL, Shifts, both_ways
from advopt.errors import InputError


@dataclass(frozen=True, eq=False)
class Bins:
    """A table as its file has it.

    Attributes:
        edges: Shape (k, 2). A point with no width has equal edges, and one that is no number has NaN.
        values: Shape (k,), with NaN where one is missing.
        density: Whether the values are divided by the widths, if the format says.
        precision: Relative, of the edges as the format keeps them.
        path: Its full name in the file, if that can differ from its key.
    """

    edges: np.ndarray
    values: np.ndarray
    shifts: Shifts
    density: bool | None = None
    precision: float = 0.0
    path: str | None = None


class Source(ABC):
    """An open file of tables."""

    @abstractmethod
    def bins(self, key: str | None, columns: Sequence[str | int] | None) -> Bins:
        """The table that `key` names. `columns` chooses within it, in formats whose tables have columns."""

    def keys(self) -> list[str]:
        """Of the tables that are results, and not a generator's working copies."""
        raise InputError("a generator's tables are read from a YODA or a ROOT file")

    def several(self, keys: Sequence[str]) -> Iterator[tuple[str, Bins]]:
        return ((key, self.bins(key, None)) for key in keys)

    def events(self) -> int | None:
        """How many filled the tables, if the file says."""
        return None

    def matrix(self, key: str | None) -> np.ndarray:
        raise InputError("a covariance is read from a HEPData table, a ROOT TH2 or a text table")


def around(centres: np.ndarray, below: np.ndarray | float, above: np.ndarray | float) -> np.ndarray:
    """Edges from centres, rounded so that 0.1 + 0.2 is the edge 0.3."""
    edges = np.column_stack([centres - below, centres + above])
    return np.array([float(f"{edge:.13g}") for edge in edges.flat]).reshape(-1, 2)


def between(edges: np.ndarray) -> np.ndarray:
    return np.column_stack([edges[:-1], edges[1:]])


def profile(edges: np.ndarray, w: np.ndarray, w2: np.ndarray, wy: np.ndarray, wy2: np.ndarray) -> Bins:
    """Means and their standard errors, from each bin's sums. One entry has no error, and none has no mean."""
    with np.errstate(divide="ignore", invalid="ignore"):
        means = np.where(w != 0, wy / w, np.nan)
        variances = np.abs(wy2 / w - means**2) * w2 / (w**2 - w2)
        errors = np.sqrt(np.where(w**2 > 1.0001 * w2, variances, 0))  # the sums are rounded
    return Bins(edges, means, {TOTAL: both_ways(errors, errors)})


def refuse_columns(columns: Sequence[str | int] | None) -> None:
    if columns is not None:
        raise InputError("`columns` are for text tables and HEPData's; choose this table by its `key`")
