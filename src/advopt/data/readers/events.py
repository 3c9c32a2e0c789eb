"""A file of events, and which part of it to use."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from advopt.data.names import position, suspects
from advopt.data.readers.arrays import open_hdf5, open_npy, open_npz
from advopt.data.readers.delimited import Delimited
from advopt.data.readers.numerals import is_word
from advopt.data.readers.parquet import Parquet
from advopt.data.readers.root import Root
from advopt.data.readers.selection import Selection
from advopt.data.readers.tables import Table, check_size
from advopt.errors import InputError, MissingExtraError

BINARY: dict[str, Callable[[Path, str | None, ExitStack], Table]] = {
    ".npy": open_npy, ".npz": open_npz, ".parquet": Parquet, ".pq": Parquet,
    ".h5": open_hdf5, ".hdf5": open_hdf5, ".hdf": open_hdf5, ".root": Root,
}  # fmt: skip
NOT_TABLES = {
    ".xlsx",
    ".xls",
    ".ods",
    ".gz",
    ".bz2",
    ".xz",
    ".zip",
    ".json",
    ".pkl",
    ".pt",
    ".yoda",
    ".hepmc",
}
MIN_COUNTER = 10  # rows that must count up one by one before a column is taken for a row number


@dataclass
class EventFile:
    """Events in a CSV, TSV, NumPy, Parquet, HDF5 or ROOT file.

    Args:
        path: The suffix gives the format. With an unknown one, it is a text table in UTF-8.
        columns: The features, by name, or by position from 0. By default, all columns.
        where: A condition on rows, such as `80 < M < 100`.
        weights: The column that holds each event's weight.
        counts: The column that says how many times each row occurred, in a frequency table.
        decimal: The decimal mark of a text table, needed only where it is ambiguous.
        key: Which tree (ROOT), group or dataset (HDF5) or array (.npz), if there are several.
        header: Whether a text table has a header, needed only where it is ambiguous.
    """

    path: str
    columns: list[str | int] | None = None
    where: str | None = None
    weights: str | int | None = None
    counts: str | int | None = None
    decimal: Literal[".", ","] | None = None
    key: str | None = None
    header: bool | None = None

    def read(self) -> tuple[Any, np.ndarray | None]:
        """The events, as a data frame if their columns have names, and their weights."""
        try:
            with ExitStack() as stack:
                return self._read(self._open(stack))
        except MissingExtraError:
            raise
        except UnicodeDecodeError:
            raise InputError(f"cannot read {self.path}: it is not UTF-8 text; save it as CSV UTF-8") from None
        except Exception as error:  # each library has its own errors for a damaged file
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            raise InputError(f"cannot read {self.path}: {cause}") from error

    def _open(self, stack: ExitStack) -> Table:
        path = Path(self.path).expanduser()
        suffix = path.suffix.lower()
        if not path.stat().st_size:
            raise InputError("it is empty, and holds no numbers")
        if suffix in NOT_TABLES:
            raise InputError(f"{suffix} files are not supported; use CSV, TSV or one of {', '.join(BINARY)}")
        if suffix in BINARY:
            return BINARY[suffix](path, self.key, stack)
        return Delimited(path, self.decimal, self.header)

    def _read(self, table: Table) -> tuple[Any, np.ndarray | None]:
        selection = Selection(self.where) if self.where else None
        weights, counts = (
            None if name is None else _find(name, table) for name in (self.weights, self.counts)
        )
        others = [index for index in (weights, counts) if index is not None]
        tested = {name: _find(name, table) for name in selection.names} if selection else {}
        features = self._features(table, others)
        needed = sorted({*features, *others, *tested.values()})
        check_size(table.size(needed))
        data = dict(zip(needed, map(_decoded, table.read(needed)), strict=True))
        if len({column.shape[:1] for column in data.values()}) > 1:
            raise InputError("its arrays differ in length; choose with `columns`")
        labels = table.names or [str(index) for index in range(table.width)]
        if not self.columns and not others and table.width > 1:
            _refuse_counters({labels[index]: data[index] for index in features})

        rows: Any = slice(None)
        if selection:
            rows = np.flatnonzero(selection({name: data[index] for name, index in tested.items()}))
            if not len(rows):
                raise InputError(f"no row passes the selection {self.where!r}")

        def numbers(index: int) -> np.ndarray:
            return _numbers(data[index][rows], labels[index])

        if counts is not None:
            row_size = sum(data[index][:1].size for index in features)
            rows = _repeated(np.arange(len(data[counts]))[rows], numbers(counts), row_size)
        asked = zip(self.columns or features, features, strict=True)
        names = [name if isinstance(name, str) else labels[index] for name, index in asked]
        events = self._joined([numbers(index) for index in features], names if table.names else None)
        return events, None if weights is None else numbers(weights)

    def _features(self, table: Table, others: list[int]) -> list[int]:
        if self.columns is not None:
            if isinstance(self.columns, str) or not len(self.columns):
                raise InputError(f"`columns` must list at least one column, got {self.columns!r}")
            features = [_find(name, table) for name in self.columns]
            if len({*features, *others}) < len(features) + len(others):
                raise InputError("a column is chosen twice among `columns`, `weights` and `counts`")
            return features
        features = [index for index in range(table.width) if index not in others]
        if not features:
            raise InputError("it has no columns of features")
        if table.names:
            names = [table.names[index] for index in features]
            if doubtful := suspects(names) or list(pd.Index(names)[pd.Index(names).duplicated()]):
                raise InputError(f"{doubtful} may not be features; choose from {names} with `columns`")
        return features

    def _joined(self, columns: list[np.ndarray], names: list[str] | None) -> Any:
        if any(column.ndim > 1 or column.dtype.names for column in columns):
            if len(columns) > 1 or (names and not all(isinstance(name, str) for name in self.columns or ())):
                raise InputError(
                    f"an array among {names} has several values per event; "
                    "name it alone in `columns`, or give it as `key` to choose among its own columns"
                )
            return columns[0]
        if names is None and all(column.dtype != object for column in columns):
            return np.column_stack(columns)
        return pd.DataFrame(dict(zip(names or range(len(columns)), columns, strict=True)), copy=False)


def _find(name: str | int, table: Table) -> int:
    if isinstance(name, str):
        if table.names is None:
            raise InputError(f"it has no header, so there is no column {name!r}; give positions from 0")
        return position(name, table.names)
    if isinstance(name, bool) or not 0 <= name < table.width:
        raise InputError(f"there is no column {name}; they run from 0 to {table.width - 1}")
    return name


def _decoded(column: np.ndarray) -> np.ndarray:
    """In this machine's byte order, with text as str."""
    if column.dtype.kind in "SO" and column.size and isinstance(column.flat[0], bytes):
        return np.char.decode(column.astype(bytes), "utf-8")
    return column.astype(column.dtype.newbyteorder("="), copy=False)


def _refuse_counters(columns: dict[str, np.ndarray]) -> None:
    for label, column in columns.items():
        numeric = column.ndim == 1 and column.dtype.kind in "iuf"
        if numeric and len(column) >= MIN_COUNTER and (np.diff(column) == 1).all():
            raise InputError(f"column {label!r} counts the rows; choose the features with `columns`")


def _numbers(column: np.ndarray, label: str) -> np.ndarray:
    """The column, unless it holds text or dates."""
    if column.dtype.kind in "mM":
        raise InputError(f"column {label!r} holds dates or times; choose numbers with `columns`")
    if column.dtype.kind not in "OU" or all(isinstance(cell, np.ndarray) for cell in column.flat):
        return column
    if all(isinstance(cell, Decimal | bool | None) for cell in column.flat):
        return column.astype(float)
    example = next(filter(is_word, map(str, column.flat)), column.flat[0])
    raise InputError(f"column {label!r} holds text, such as {str(example)!r}; choose numbers with `columns`")


def _repeated(rows: np.ndarray, counts: np.ndarray, row_size: int) -> np.ndarray:
    if not (np.isfinite(counts).all() and ((counts >= 0) & (counts % 1 == 0)).all()):
        raise InputError("counts must be whole numbers of at least 0; for anything else, use `weights`")
    check_size(counts.sum(dtype=float) * (row_size + 1))  # the row numbers take memory too
    return np.repeat(rows, counts.astype(np.intp))
