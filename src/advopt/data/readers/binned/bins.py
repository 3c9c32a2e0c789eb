"""What every format of histograms provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from advopt.data.readers.binned.uncertainties import Shifts
from advopt.errors import InputError


@dataclass(frozen=True, eq=False)
class Bins:
    """A table as its file has it.

    Attributes:
        edges: Shape (k, 2). A point with no width has equal edges, and one that is no number has NaN.
        values: Shape (k,), with NaN where one is missing.
        density: Whether the values are divided by the widths, if the format says.
        precision: Relative, of the edges as the format keeps them.
    """

    edges: np.ndarray
    values: np.ndarray
    shifts: Shifts
    density: bool | None = None
    precision: float = 0.0


class Source(ABC):
    """An open file of tables."""

    @abstractmethod
    def bins(self, key: str | None, columns: Sequence[str | int] | None) -> Bins:
        """The table that `key` names. `columns` chooses within it, in formats whose tables have columns."""

    def matrix(self, key: str | None) -> np.ndarray:
        raise InputError("a covariance is read from a HEPData table, a ROOT TH2 or a text table")


def around(centres: np.ndarray, below: np.ndarray | float, above: np.ndarray | float) -> np.ndarray:
    """Edges from centres, rounded so that 0.1 + 0.2 is the edge 0.3."""
    edges = np.column_stack([centres - below, centres + above])
    return np.array([float(f"{edge:.13g}") for edge in edges.flat]).reshape(-1, 2)


def between(edges: np.ndarray) -> np.ndarray:
    return np.column_stack([edges[:-1], edges[1:]])


def refuse_columns(columns: Sequence[str | int] | None) -> None:
    if columns is not None:
        raise InputError("`columns` are for text tables and HEPData's; choose this table by its `key`")
