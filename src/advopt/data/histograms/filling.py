"""Which entries of simulated events go into a table, and what each one adds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from advopt.data import lists
from advopt.data.mixed import Column, Ragged
from advopt.data.names import position
from advopt.data.readers.selection import Selection
from advopt.data.samples import Samples
from advopt.errors import InputError

Name = str | int


class Columns:
    """The observables of some events, by name or position.

    Attributes:
        copies: In a very long list of particles, each one that is kept stands for this many.
    """

    def __init__(self, samples: Samples) -> None:
        observables = samples.observables()
        self.names, self._columns = list(observables), list(observables.values())
        self._named, self.events = bool(samples.columns), len(samples)
        self.copies = lists.unpack(samples.values)[1] if samples.is_list else None

    def __getitem__(self, wanted: Name) -> Column:
        try:
            if isinstance(wanted, str) and self._named:
                return self._columns[position(wanted, self.names)]
            if isinstance(wanted, str):
                raise InputError(
                    "the simulator's columns have no names; name them, or give a position from 0"
                )
            if not 0 <= wanted < len(self.names):
                raise InputError(f"the simulator's columns run from 0 to {len(self.names) - 1}")
            return self._columns[wanted]
        except InputError as error:
            raise InputError(f"needs the observable {wanted!r}, but {error}") from None


class Fills(NamedTuple):
    """For e entries of n events.

    Attributes:
        events, observable, weights, averaged: Shape (e,).
        passing: Shape (n,): which events pass the cut.
        listed: Whether an event can have several entries.
    """

    events: np.ndarray
    observable: np.ndarray
    weights: np.ndarray
    averaged: np.ndarray | None
    passing: np.ndarray
    listed: bool


@dataclass(frozen=True)
class Filling:
    """`Histogram` describes the fields. A number counts for each entry of the lists beside it."""

    averaged: Name | None = None
    entry_weight: Name | None = None
    where: str | None = None

    def __post_init__(self) -> None:
        for field in ("averaged", "entry_weight"):
            check_name(getattr(self, field), f"`{field}`")
        if not isinstance(self.where, str | None):
            raise InputError(f"`where` is text such as 'nch >= 2', got {self.where!r:.80}")
        if not all(condition.names for condition in self._conditions()):
            raise InputError(f"the selection {self.where!r} is not a condition on columns")

    def _conditions(self) -> list[Selection]:
        return [] if self.where is None else Selection(self.where).conditions()

    def arguments(self) -> dict[str, Name]:
        return {name: value for name, value in vars(self).items() if value is not None}

    @property
    def names(self) -> list[Name]:
        """Of the columns that it reads."""
        own = [name for name in (self.averaged, self.entry_weight) if name is not None]
        return [*own, *(name for condition in self._conditions() for name in condition.names)]

    def __call__(self, observable: Name, columns: Columns) -> Fills:
        """A condition on numbers cuts events, and one that reads a list cuts entries."""
        filled = [name for name in (observable, self.averaged, self.entry_weight) if name is not None]
        events, listed = _entries(filled, self.names, columns)

        def per_entry(name: Name) -> np.ndarray:
            return column.entries if isinstance(column := columns[name], Ragged) else column[events]

        passing, kept = np.ones(columns.events, bool), np.ones(len(events), bool)
        for condition in self._conditions():
            if any(isinstance(columns[name], Ragged) for name in condition.names):
                kept &= _passes(condition, per_entry)
            else:
                passing &= _passes(condition, lambda name: np.asarray(columns[name]))
        weights = np.ones(len(events)) if columns.copies is None else columns.copies
        if self.entry_weight is not None:
            weights = weights * per_entry(self.entry_weight)
        rows = slice(None) if self.where is None else kept & passing[events]
        averaged = None if self.averaged is None else per_entry(self.averaged)[rows]
        return Fills(events[rows], per_entry(observable)[rows], weights[rows], averaged, passing, listed)


def check_name(name: object, what: str) -> None:
    if isinstance(name, bool) or not isinstance(name, str | int | None):
        raise InputError(f"{what} is a column's name or position, got {name!r:.80}")


def _entries(filled: list[Name], read: list[Name], columns: Columns) -> tuple[np.ndarray, bool]:
    """The event of each entry, and whether they come from lists."""
    ragged = {name: column for name in (*filled, *read) if isinstance(column := columns[name], Ragged)}
    if not ragged:
        return np.arange(columns.events), False
    first, *others = ragged.values()
    if not ragged.keys() & set(filled):
        raise InputError(f"has one entry per event, so its `where` cannot read the lists {list(ragged)}")
    if not all(np.array_equal(first.sizes, other.sizes) for other in others):
        raise InputError(
            f"pairs the entries of the lists {list(ragged)}, but their lengths differ in an event"
        )
    return first.events, True


def _passes(condition: Selection, read: Callable[[Name], np.ndarray]) -> np.ndarray:
    try:
        return condition({name: read(name) for name in condition.names})
    except InputError as error:
        raise InputError(f"cannot be cut: {error}") from None
