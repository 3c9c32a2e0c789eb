"""Events in which some columns hold a number and others a list, packed into one matrix without padding.

Each column of the events has one named column in the matrix. That of a list holds its length, and its name
ends in `[]`. The entries of the lists fill further, unnamed columns, like text in lines: first all entries of
the first list, event after event, then those of the next. So a row does not hold its own event's entries, and
only this module may cut or join such matrices.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from advopt.errors import InputError

MARK = "[]"


@dataclass(frozen=True, eq=False)
class Ragged:
    """A column that holds a list of numbers per event.

    Attributes:
        sizes: The length of each event's list.
        entries: All lists, one after another.
    """

    sizes: np.ndarray
    entries: np.ndarray

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: slice | np.ndarray) -> "Ragged":
        starts, sizes = (np.cumsum(self.sizes) - self.sizes)[rows], self.sizes[rows]
        shifts = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
        return Ragged(sizes, self.entries[shifts + np.arange(len(shifts))])

    @property
    def events(self) -> np.ndarray:
        """The event of each entry."""
        return np.repeat(np.arange(len(self)), self.sizes)


Column = np.ndarray | Ragged


def is_mixed(event_shape: tuple[int, ...], names: Sequence[str] | None) -> bool:
    marked = names is not None and any(str(name).endswith(MARK) for name in names)
    return marked and len(event_shape) == 1 and event_shape[0] > len(names or ())


def pack(columns: Mapping[str, Column]) -> tuple[np.ndarray, list[str]]:
    """The matrix, and the names of its first columns."""
    lists = [column.entries for column in columns.values() if isinstance(column, Ragged)]
    plain = {name: column for name, column in columns.items() if not isinstance(column, Ragged)}
    if marked := [name for name in plain if name.endswith(MARK)]:
        raise InputError(f"only the name of a column of lists may end in {MARK}; rename {marked}")
    heads = [column.sizes if isinstance(column, Ragged) else column for column in columns.values()]
    dtype, events, total = np.result_type(*lists, *plain.values()), len(heads[0]), sum(map(len, lists))
    width = total // max(events, 1) + 1
    tail = np.concatenate([*lists, np.zeros(events * width - total, dtype)]).reshape(events, width)
    values = np.concatenate([np.column_stack(heads), tail], axis=1, dtype=dtype)
    return values, [name if name in plain else name + MARK for name in columns]


def unpack(values: np.ndarray, names: Sequence[str]) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    tail, start = values[:, len(names) :].ravel(), 0
    for name, head in zip(names, values.T, strict=False):
        if name.endswith(MARK):
            sizes = head.astype(np.intp)
            columns[name.removesuffix(MARK)] = Ragged(sizes, tail[start : (start := start + sizes.sum())])
        else:
            columns[name] = head
    return columns


def join(parts: Sequence[Column]) -> Column:
    """One column from several samples, as one."""
    lists = [part for part in parts if isinstance(part, Ragged)]
    if not lists:
        return np.concatenate([np.asarray(part) for part in parts])
    if len(lists) < len(parts):
        raise InputError("a column holds lists in some events and numbers in others")
    return Ragged(np.concatenate([p.sizes for p in lists]), np.concatenate([p.entries for p in lists]))
