"""What every format of histograms provides."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from advopt.data.names import plain, position
from advopt.errors import InputError

TOTAL = "total"
_TOTAL = re.compile(r"tot(al)?([ _](err(or)?|unc(ert(ainty)?)?))?\.?")


@dataclass(frozen=True, eq=False)
class Bins:
    """A table as its file has it.

    Attributes:
        edges: Shape (k, 2). A point with no width has equal edges, and one that is no number has NaN.
        values: Shape (k,), with NaN where one is missing.
        shifts: By source of error, shape (k, 2): how far the value moves each way, with signs.
        density: Whether the values are divided by the widths, if the format says.
    """

    edges: np.ndarray
    values: np.ndarray
    shifts: dict[str, np.ndarray]
    density: bool | None = None

    def errors(self, chosen: Sequence[str] | None) -> np.ndarray | None:
        """Shape (k, 2), down and up: sources in quadrature. By default all, or the total if one is listed."""
        labels = list(self.shifts)
        if chosen is None:
            chosen = [label for label in labels if _TOTAL.fullmatch(plain(label))][:1] or labels
        try:
            shifts = np.array([self.shifts[labels[position(label, labels)]] for label in chosen])
        except InputError:
            raise InputError(f"its sources of error are {labels}, not {list(chosen)}") from None
        if not np.nan_to_num(shifts).any():  # formats with a fixed layout write zeros for no errors
            return None
        sides = np.minimum(shifts.min(axis=2), 0), np.maximum(shifts.max(axis=2), 0)
        return np.column_stack([np.linalg.norm(side, axis=0) for side in sides])


class Source(ABC):
    """An open file of tables."""

    @abstractmethod
    def bins(self, key: str | None, columns: Sequence[str | int] | None) -> Bins:
        """The table that `key` names. `columns` chooses within it, in formats whose tables have columns."""

    def matrix(self, key: str | None) -> np.ndarray:
        raise InputError("a covariance is read from HEPData's YAML, a ROOT TH2 or a text table")


def both_ways(down: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Shifts from errors whose signs say nothing."""
    return np.column_stack([-np.abs(down), np.abs(up)])


def around(centres: np.ndarray, below: np.ndarray | float, above: np.ndarray | float) -> np.ndarray:
    """Edges from centres, rounded so that 0.1 + 0.2 is the edge 0.3."""
    edges = np.column_stack([centres - below, centres + above])
    return np.array([float(f"{edge:.13g}") for edge in edges.flat]).reshape(-1, 2)


def between(edges: np.ndarray) -> np.ndarray:
    return np.column_stack([edges[:-1], edges[1:]])


def place(label: str) -> float:
    """Where a labelled point lies, if its label is a number."""
    try:
        return float(label)
    except ValueError:
        return np.nan


def refuse_columns(columns: Sequence[str | int] | None) -> None:
    if columns is not None:
        raise InputError("`columns` are for text tables and HEPData's YAML; choose this table by its `key`")
