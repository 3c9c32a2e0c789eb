"""Events, with optional weights and column names."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from advopt import lists
from advopt.errors import InputError
from advopt.names import matches, position, suspects


@dataclass(frozen=True, eq=False)
class Samples:
    """Events of any shape. A simulator returns one of these to attach weights or column names.

    Attributes:
        values: Shape (n, ...). One number per event, shape (n,), is kept as (n, 1). Lists of particles
            are packed as `advopt.lists` describes.
        weights: Shape (n,), or None for equal weights. Some may be negative.
        columns: One name per column, for values of shape (n, d), or one per feature of a particle.
    """

    values: np.ndarray
    weights: np.ndarray | None = None
    columns: Sequence[str] | None = None

    def __post_init__(self) -> None:
        values = _numbers(self.values, "events")
        if values.ndim == 0:
            raise InputError(f"events must be an array of shape (n,) or (n, ...), got {self.values!r}")
        object.__setattr__(self, "values", values[:, None] if values.ndim == 1 else values)
        if self.weights is not None:
            weights = _numbers(self.weights, "weights").astype(np.float64, copy=False)
            if weights.shape != (len(self),):
                raise InputError(f"there are {len(self)} events, but the weights have shape {weights.shape}")
            object.__setattr__(self, "weights", weights)
        if self.columns is not None:
            columns = tuple(self.columns)
            if (len(columns),) != ((self.event_shape[-1] - 1,) if self.is_list else self.event_shape):
                raise InputError(f"{len(columns)} column names do not fit events of shape {self.event_shape}")
            if len(set(columns)) < len(columns):
                raise InputError(f"a column name appears twice in {list(columns)}")
            object.__setattr__(self, "columns", columns)

    @classmethod
    def of(cls, data: Any, weights: Any = None) -> "Samples":
        """Read an array, tensor, table, list of (particles, features) arrays or Samples.

        What cannot be fitted is refused.
        """
        if isinstance(data, Samples):
            if weights is not None and data.weights is not None:
                raise InputError("weights were given twice: with the events and as `weights`")
            samples = cls(data.values, data.weights if weights is None else weights, data.columns)
        elif (names := _column_names(data)) is not None:
            samples = cls._of_table(data, names, weights)
        elif _is_ragged(data):
            samples = cls.of_lists(data, weights)
        else:
            samples = cls(data, weights)
        samples._check()
        return samples

    @classmethod
    def of_lists(
        cls, events: Sequence[Any], weights: Any = None, columns: Sequence[str] | None = None
    ) -> "Samples":
        """Events of any lengths, each an array (particles, features) or (particles,) in any order."""
        arrays = [_numbers(event, "particles") for event in events]
        filled = [array[:, None] if array.ndim == 1 else array for array in arrays if array.size]
        if len(shapes := {array.shape[1:] for array in filled}) > 1 or any(a.ndim != 2 for a in filled):
            raise InputError(f"each particle must be one row of the same features, got the shapes {shapes}")
        width = len(columns) if columns else max((a.shape[1] for a in arrays if a.ndim == 2), default=1)
        particles = np.concatenate(filled or [np.zeros((0, width))])
        return cls(lists.pack(particles, np.array([len(array) for array in arrays], int)), weights, columns)

    @classmethod
    def _of_table(cls, table: Any, names: list[Any], weights: Any) -> "Samples":
        if not names:
            raise InputError("the table has no columns")
        if len(set(names)) < len(names):
            raise InputError(f"a column name appears twice in {names}")
        labels = names if all(isinstance(name, str) for name in names) else None
        if ragged := [name for name in names if _holds_lists(table[name])]:
            if len(ragged) < len(names):
                raise InputError(f"the columns {ragged} hold lists, and others do not; choose one kind")
            sizes = [[len(cell) for cell in np.asarray(table[name])] for name in names]
            if any(other != sizes[0] for other in sizes):
                raise InputError(f"the lists in {names} differ in length within an event")
            flat = [_numbers(np.concatenate(np.asarray(table[name])), f"column {name!r}") for name in names]
            return cls(lists.pack(np.column_stack(flat), np.array(sizes[0])), weights, labels)
        columns = [_numbers(table[name], f"column {name!r}") for name in names]
        if len(shapes := {column.shape for column in columns}) > 1 or columns[0].ndim != 1:
            raise InputError(f"each column must hold one number per event, but their shapes are {shapes}")
        return cls(np.column_stack(columns), weights, labels)

    def _check(self) -> None:
        if self.values.size == 0:
            raise InputError(f"the sample is empty (shape {self.values.shape})")
        finite = np.isfinite(self.flat)
        if not finite.all():
            row, column = np.argwhere(~finite)[0]
            raise InputError(
                f"{np.sum(~finite.all(axis=1))} of {len(self)} events hold non-finite values (NaN or "
                f"infinity); the first is event {row}, {self.label(column)}"
            )
        if self.weights is not None and not np.isfinite(self.weights).all():
            raise InputError("some weights are non-finite (NaN or infinity)")

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | np.ndarray) -> "Samples":
        return Samples(self.values[rows], None if self.weights is None else self.weights[rows], self.columns)

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    @property
    def is_list(self) -> bool:
        """Whether each event is a list of particles."""
        return lists.is_list(self.event_shape)

    @property
    def dimension(self) -> int:
        """How many numbers describe an event. For lists, most values are padding or say the same."""
        if self.is_list:
            return 1 + lists.SUMS_PER_FEATURE * (self.event_shape[-1] - 1)
        return math.prod(self.event_shape)

    @property
    def flat(self) -> np.ndarray:
        """The values as a matrix, one row per event."""
        return self.values.reshape(len(self), -1)

    @property
    def event_weights(self) -> np.ndarray:
        """The weights, or ones."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def effective_size(self) -> float:
        """How many unweighted events would give a mean as precise (Kish)."""
        weights = self.event_weights
        return float(weights.sum() ** 2 / (weights**2).sum())

    def label(self, column: int) -> str:
        """How a message refers to a column of `flat`."""
        if self.is_list:
            column = column % self.event_shape[-1] - 1
        return f"column {self.columns[column]!r}" if self.columns else f"column {column}"

    def split(self, rng: np.random.Generator) -> "tuple[Samples, Samples]":
        """Two random halves."""
        order = rng.permutation(len(self))
        return self[order[::2]], self[order[1::2]]

    def matching(self, reference: "Samples") -> "Samples":
        """These events laid out as the reference's: by name if both have names, otherwise by position."""
        if reference.is_list:
            return self._matching_lists(reference)
        if self.is_list:
            raise InputError(
                f"events are lists of particles, but the shape {reference.event_shape} is expected"
            )
        if (order := self._order(reference)) is not None:
            return Samples(self.values[:, order], self.weights, reference.columns)
        if self.event_shape != reference.event_shape:
            raise InputError(f"events have shape {self.event_shape}, but {reference.event_shape} is expected")
        if reference.columns and (identifiers := suspects(reference.columns)) and not self.columns:
            raise InputError(
                f"{identifiers} look like identifiers, and would be matched by position; "
                "leave them out, or name the columns on both sides"
            )
        return self

    def _matching_lists(self, reference: "Samples") -> "Samples":
        if not self.is_list:
            if len(self.event_shape) != 2:
                raise InputError(f"events have shape {self.event_shape}, but lists of particles are expected")
            # A few lists can all have the same length by chance.
            return Samples.of_lists(list(self.values), self.weights)._matching_lists(reference)
        values, columns = self.values, self.columns
        if (order := self._order(reference)) is not None:
            values, columns = lists.select(values, order), reference.columns
        if (features := values.shape[-1] - 1) != (expected := reference.event_shape[-1] - 1):
            raise InputError(f"particles have {features} features, but {expected} are expected")
        return Samples(lists.resize(values, reference.event_shape[2]), self.weights, columns)

    def _order(self, reference: "Samples") -> list[int] | None:
        """Where the reference's columns are among these; None if they go by position."""
        if not (self.columns and reference.columns) or self.columns == reference.columns:
            return None
        if missing := [name for name in reference.columns if not matches(name, self.columns)]:
            raise InputError(f"the columns {missing} are missing from {list(self.columns)}")
        order = [position(name, self.columns) for name in reference.columns]
        if len(set(order)) < len(order):
            raise InputError(f"two of {list(reference.columns)} match one of {list(self.columns)}")
        return order

    @staticmethod
    def concatenate(parts: "Sequence[Samples]") -> "Samples":
        weighted = any(part.weights is not None for part in parts)
        values = [part.values for part in parts]
        if parts[0].is_list:
            slots = max(part.event_shape[2] for part in parts)
            values = [lists.resize(events, slots) for events in values]
        return Samples(
            np.concatenate(values),
            np.concatenate([part.event_weights for part in parts]) if weighted else None,
            parts[0].columns,
        )


def _column_names(data: Any) -> list[Any] | None:
    """Of a dict of columns, an Arrow table, a data frame or a structured array; None for anything else."""
    if isinstance(data, Mapping):
        return list(data)
    if isinstance(data, np.ndarray):
        return list(data.dtype.names) if data.dtype.names else None
    names = getattr(data, "column_names" if hasattr(type(data), "column_names") else "columns", None)
    return None if names is None else list(names)


def _is_ragged(data: Any) -> bool:
    """Whether these are tables of different lengths. Ragged rows of numbers are more likely a mistake."""
    return (
        (
            isinstance(data, list | tuple)
            or (isinstance(data, np.ndarray) and data.dtype == object and data.ndim == 1)
        )
        and all(getattr(event, "ndim", 0) == 2 for event in data)
        and len({len(event) for event in data}) > 1
    )


def _holds_lists(column: Any) -> bool:
    if hasattr(column, "detach") or isinstance(column, list):
        return False
    cells = np.asarray(column)
    return (
        cells.dtype == object and cells.size > 0 and all(isinstance(c, list | np.ndarray) for c in cells.flat)
    )


def _numbers(data: Any, what: str) -> np.ndarray:
    if hasattr(data, "detach"):  # a tensor, without importing torch
        data = data.detach().cpu()
    if np.ma.is_masked(data):
        raise InputError(f"{what}: some values are masked; remove or fill them")
    try:
        array = np.asarray(data)
        if array.dtype.kind in "cmMV":
            raise TypeError(f"the type is {array.dtype}")
        if array.dtype.kind in "OSU" and (
            word := next((v for v in array.flat if isinstance(v, str | bytes)), None)
        ):
            raise TypeError(f"there is text, such as {str(word)!r}")
        return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be real numbers in a rectangular array: {error}") from None
