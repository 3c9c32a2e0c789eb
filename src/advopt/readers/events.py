"""A file of events, and which part of it to use."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd

from advopt.errors import InputError
from advopt.readers.delimited import Delimited
from advopt.names import plain, position
from advopt.readers.selection import Selection

IDENTIFIERS = {"", "id", "index", "row", "rownames", "run", "event", "entry", "unnamed: 0"}
MAX_COUNTED = 50_000_000  # values that a frequency table may expand to: 400 MB


class Table(Protocol):
    """Named columns that are read on demand."""

    names: list[str] | None
    width: int

    def read(self, positions: Sequence[int]) -> list[np.ndarray]: ...


class _Arrays:
    def __init__(self, columns: Any, names: Sequence[str] | None) -> None:
        self.columns, self.names = columns, list(names) if names else None
        self.width = len(names or columns)

    def read(self, positions: Sequence[int]) -> list[np.ndarray]:
        return [np.asarray(self.columns[self.names[i] if self.names else i]) for i in positions]


@dataclass
class EventFile:
    """Events in a CSV, TSV or NumPy file.

    Args:
        path: A .npy or .npz file, or a text table in UTF-8.
        columns: The features, by name, or by position from 0. By default, all columns.
        where: A condition on rows, such as `80 < M < 100`.
        weights: The column that holds each event's weight.
        counts: The column that says how many times each row occurred, in a frequency table.
        decimal: The decimal mark of a text table, needed only where it is ambiguous.
    """

    path: str
    columns: list[str | int] | None = None
    where: str | None = None
    weights: str | int | None = None
    counts: str | int | None = None
    decimal: Literal[".", ","] | None = None

    def read(self) -> tuple[Any, np.ndarray | None]:
        """The events, as a data frame if their columns have names, and their weights."""
        try:
            return self._read()
        except UnicodeDecodeError:
            raise InputError(f"cannot read {self.path}: it is not UTF-8 text; save it as CSV UTF-8") from None
        except (OSError, ValueError, EOFError) as error:
            raise InputError(
                f"cannot read {self.path}: {getattr(error, 'strerror', None) or error}"
            ) from None

    def _open(self) -> Table:
        path = Path(self.path).expanduser()
        if path.suffix.lower() == ".npz":
            archive = np.load(path, allow_pickle=False)
            return _Arrays(archive, archive.files)
        if path.suffix.lower() == ".npy":
            array = np.load(path, mmap_mode="r", allow_pickle=False)
            if array.dtype.names:
                return _Arrays(array, array.dtype.names)
            return _Arrays(array.T if array.ndim == 2 else [array], None)
        return Delimited(path, self.decimal)

    def _read(self) -> tuple[Any, np.ndarray | None]:
        table = self._open()
        selection = Selection(self.where) if self.where else None
        extras = [name for name in (self.weights, self.counts) if name is not None] + (
            selection.names if selection else []
        )
        found = {name: _find(name, table) for name in extras}
        features = self._features(
            table, [found[name] for name in (self.weights, self.counts) if name is not None]
        )
        needed = sorted({*features, *found.values()})
        data = dict(zip(needed, table.read(needed), strict=True))
        if len({len(column) for column in data.values()}) > 1:
            raise InputError("its arrays differ in length; choose with `columns`")
        labels = table.names or [str(index) for index in range(table.width)]

        rows: Any = slice(None)
        if selection:
            rows = np.flatnonzero(selection({name: data[found[name]] for name in selection.names}))
            if not len(rows):
                raise InputError(f"no row passes the selection {self.where!r}")
        if self.counts is not None:
            index = found[self.counts]
            rows = _repeated(
                np.arange(len(data[index]))[rows], _numbers(data[index][rows], labels[index]), len(features)
            )
        values = [_numbers(data[index][rows], labels[index]) for index in features]
        weights = (
            None if self.weights is None else _numbers(data[found[self.weights]][rows], str(self.weights))
        )
        if any(column.ndim > 1 for column in values):
            if len(values) > 1:
                raise InputError(
                    "an array with more than one axis cannot be joined to others; choose with `columns`"
                )
            return values[0], weights
        if table.names is None:
            return np.column_stack(values), weights
        asked = self.columns or features
        names = [
            name if isinstance(name, str) else labels[index]
            for name, index in zip(asked, features, strict=True)
        ]
        return pd.DataFrame(dict(zip(names, values, strict=True)), copy=False), weights

    def _features(self, table: Table, others: list[int]) -> list[int]:
        if self.columns:
            return [_find(name, table) for name in self.columns]
        features = [index for index in range(table.width) if index not in others]
        if table.names:
            names = [table.names[index] for index in features]
            if suspects := [name for name in names if plain(name) in IDENTIFIERS or names.count(name) > 1]:
                raise InputError(f"{suspects} may not be features; choose from {names} with `columns`")
        return features


def _find(name: str | int, table: Table) -> int:
    if isinstance(name, str):
        if table.names is None:
            raise InputError(f"it has no header, so there is no column {name!r}; give positions from 0")
        return position(name, table.names)
    if not 0 <= name < table.width:
        raise InputError(f"there is no column {name}; they run from 0 to {table.width - 1}")
    return name


def _numbers(column: np.ndarray, label: str) -> np.ndarray:
    if column.dtype.kind in "OSU":
        words = column[pd.isna(pd.to_numeric(np.char.replace(column.astype(str), ",", "."), errors="coerce"))]
        if len(words):
            raise InputError(
                f"column {label!r} holds text, such as {str(words[0])!r}; choose numbers with `columns`"
            )
        return column.astype(float)
    return column


def _repeated(rows: np.ndarray, counts: np.ndarray, width: int) -> np.ndarray:
    if not ((counts >= 0) & (counts % 1 == 0)).all():
        raise InputError("counts must be whole numbers of at least 0; for anything else, use `weights`")
    if counts.sum(dtype=float) * width > MAX_COUNTED:
        raise InputError(
            f"the counts add up to {counts.sum():,.0f} events; the limit is {MAX_COUNTED // width:,}"
        )
    return np.repeat(rows, counts.astype(np.intp))
