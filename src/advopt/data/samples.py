"""Events, with optional weights and column names."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from advopt.data import containers, lists, mixed
from advopt.data.containers import numbers
from advopt.data.mixed import Column, Ragged
from advopt.data.names import matches, position, suspects
from advopt.errors import InputError


@dataclass(frozen=True, eq=False)
class Samples:
    """Events of any shape. A simulator returns one of these to attach weights or column names.

    Attributes:
        values: Shape (n, ...). One number per event, shape (n,), is kept as (n, 1). Lists of particles
            are packed as `lists.py` describes, and a mixture of numbers and lists as `mixed.py` does.
        weights: Shape (n,), or None for equal weights. Some may be negative.
        columns: One name per column, for values of shape (n, d), or one per feature of a particle.
    """

    values: np.ndarray
    weights: np.ndarray | None = None
    columns: Sequence[str] | None = None

    def __post_init__(self) -> None:
        values = numbers(self.values, "events")
        if values.ndim == 0:
            raise InputError(f"events must be an array of shape (n,) or (n, ...), got {self.values!r}")
        object.__setattr__(self, "values", values[:, None] if values.ndim == 1 else values)
        if self.weights is not None:
            weights = numbers(self.weights, "weights").astype(np.float64, copy=False)
            if weights.shape != (len(self),):
                raise InputError(f"there are {len(self)} events, but the weights have shape {weights.shape}")
            object.__setattr__(self, "weights", weights)
        if self.columns is not None:
            columns = tuple(self.columns)
            expected = (self.event_shape[-1] - 1,) if self.is_list else self.event_shape
            if (len(columns),) != expected and not self.is_mixed:
                raise InputError(f"{len(columns)} column names do not fit events of shape {self.event_shape}")
            if len(set(columns)) < len(columns):
                raise InputError(f"a column name appears twice in {list(columns)}")
            object.__setattr__(self, "columns", columns)

    @classmethod
    def of(cls, data: Any, weights: Any = None, allow_empty: bool = False) -> "Samples":
        """Read an array, tensor, table, list of (particles, features) arrays or Samples.

        What cannot be fitted is refused.
        """
        if isinstance(data, Samples):
            if weights is not None and data.weights is not None:
                raise InputError("weights were given twice: with the events and as `weights`")
            samples = cls(data.values, data.weights if weights is None else weights, data.columns)
        elif (names := containers.column_names(data)) is not None:
            samples = cls._of_table(data, names, weights)
        elif containers.is_ragged(data):
            samples = cls.of_lists(data, weights)
        else:
            samples = cls(data, weights)
        if len(samples) or not allow_empty or not math.prod(samples.event_shape):
            samples._check()
        return samples

    @classmethod
    def of_lists(
        cls, events: Sequence[Any], weights: Any = None, columns: Sequence[str] | None = None
    ) -> "Samples":
        """Events of any lengths, each an array (particles, features) or (particles,) in any order."""
        arrays = [numbers(event, "particles") for event in events]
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
        columns = [containers.column(table[name], f"column {name!r}") for name in names]
        if len(lengths := set(map(len, columns))) > 1:
            raise InputError(f"each column must hold one number per event, but their lengths are {lengths}")
        ragged = [column for column in columns if isinstance(column, Ragged)]
        if not ragged:
            return cls(np.column_stack([np.asarray(column) for column in columns]), weights, labels)
        if len(ragged) == len(names) and all(np.array_equal(c.sizes, ragged[0].sizes) for c in ragged):
            particles = np.column_stack([column.entries for column in ragged])
            return cls(lists.pack(particles, ragged[0].sizes), weights, labels)
        return cls._of_mixture(dict(zip(map(str, names), columns, strict=True)), weights)

    @classmethod
    def _of_mixture(cls, columns: dict[str, Column], weights: Any) -> "Samples":
        values, names = mixed.pack(columns)
        return cls(values, weights, names)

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
        weights = None if self.weights is None else self.weights[rows]
        if self.is_mixed:
            return self._of_mixture({name: c[rows] for name, c in self.observables().items()}, weights)
        return Samples(self.values[rows], weights, self.columns)

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    @property
    def is_list(self) -> bool:
        """Whether each event is a list of particles."""
        return lists.is_list(self.event_shape)

    @property
    def is_mixed(self) -> bool:
        """Whether each event has both numbers and lists, or lists of different lengths."""
        return mixed.is_mixed(self.event_shape, self.columns)

    @property
    def is_rows(self) -> bool:
        """Whether the events are a table, with one number in each column."""
        return len(self.event_shape) == 1 and not self.is_mixed

    @property
    def kind(self) -> str:
        """How a message describes the events."""
        if self.is_list or self.is_mixed:
            return "lists of particles" if self.is_list else "a mixture of numbers and lists"
        return f"arrays of shape {self.event_shape}"

    def observables(self) -> dict[str, Column]:
        """Each column, or each feature of the particles, by its name or else its position."""
        if self.is_mixed:
            return mixed.unpack(self.values, self.columns or ())
        columns: list[Column] = list(self.values.reshape(len(self), math.prod(self.event_shape)).T)
        if self.is_list:
            event, _, particles = lists.unpack(self.values)
            sizes = np.bincount(event, minlength=len(self))
            columns = [Ragged(sizes, feature) for feature in particles.T]
        return dict(zip(self.columns or map(str, range(len(columns))), columns, strict=False))

    def refuse_mixed(self) -> None:
        """Discriminators take numbers, or one list of particles."""
        if self.is_mixed:
            ragged = [name for name, column in self.observables().items() if isinstance(column, Ragged)]
            cause = "differ in length within an event"
            if len(ragged) < len(self.columns or ()):
                cause = "hold lists, and others do not"
            raise InputError(
                f"the columns {ragged} {cause}. Such events can be fitted to histograms only; "
                "to compare them with events, choose one kind of column"
            )

    @property
    def dimension(self) -> int:
        """How many numbers describe an event. For lists, most values are padding or say the same."""
        if self.is_list:
            return 1 + lists.SUMS_PER_FEATURE * (self.event_shape[-1] - 1)
        return math.prod(self.event_shape)

    @property
    def flat(self) -> np.ndarray:
        """The values as a matrix, one row per event."""
        return self.values.reshape(len(self), math.prod(self.event_shape))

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

    def chunks(self, size: int) -> "Iterator[Samples]":
        """These events, at most `size` at a time."""
        columns = self.observables() if self.is_mixed else {}  # unpacked only once
        for rows in (slice(start, start + size) for start in range(0, len(self), size)):
            weights = None if self.weights is None else self.weights[rows]
            yield (
                self._of_mixture({n: c[rows] for n, c in columns.items()}, weights) if columns else self[rows]
            )

    def split(self, rng: np.random.Generator) -> "tuple[Samples, Samples]":
        """Two random halves."""
        order = rng.permutation(len(self))
        return self[order[::2]], self[order[1::2]]

    def matching(self, reference: "Samples") -> "Samples":
        """These events laid out as the reference's: by name if both have names, otherwise by position."""
        self.refuse_mixed()
        reference.refuse_mixed()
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
        weights = np.concatenate([part.event_weights for part in parts]) if weighted else None
        if any(part.is_mixed for part in parts):
            tables = [part.observables() for part in parts]
            columns = {name: mixed.join([table[name] for table in tables]) for name in tables[0]}
            return Samples._of_mixture(columns, weights)
        values = [part.values for part in parts]
        if parts[0].is_list:
            slots = max(part.event_shape[2] for part in parts)
            values = [lists.resize(events, slots) for events in values]
        return Samples(np.concatenate(values), weights, parts[0].columns)
