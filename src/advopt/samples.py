"""Events, with optional weights and column names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from advopt.errors import InputError


@dataclass(frozen=True, eq=False)
class Samples:
    """Events of any shape. A simulator returns one of these to attach weights or column names.

    Attributes:
        values: Shape (n, ...). One number per event, shape (n,), is kept as (n, 1).
        weights: Shape (n,), or None for equal weights. Some may be negative.
        columns: One name per column, for values of shape (n, d).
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
            if self.event_shape != (len(columns),):
                raise InputError(f"{len(columns)} column names do not fit events of shape {self.event_shape}")
            if len(set(columns)) < len(columns):
                raise InputError(f"a column name appears twice in {list(columns)}")
            object.__setattr__(self, "columns", columns)

    @classmethod
    def of(cls, data: Any, weights: Any = None) -> "Samples":
        """Read an array, tensor, data frame or Samples, and refuse what cannot be fitted."""
        if isinstance(data, Samples):
            if weights is not None and data.weights is not None:
                raise InputError("weights were given twice: with the events and as `weights`")
            samples = cls(data.values, data.weights if weights is None else weights, data.columns)
        elif hasattr(data, "columns"):
            columns = {name: _numbers(data[name], f"column {name!r}") for name in data.columns}
            if not columns:
                raise InputError("the table has no columns")
            named = all(isinstance(name, str) for name in columns)
            samples = cls(np.column_stack([*columns.values()]), weights, [*columns] if named else None)
        else:
            samples = cls(data, weights)
        samples._check()
        return samples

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
        return f"column {self.columns[column]!r}" if self.columns else f"column {column}"

    def split(self, rng: np.random.Generator) -> "tuple[Samples, Samples]":
        """Two random halves."""
        order = rng.permutation(len(self))
        return self[order[::2]], self[order[1::2]]

    def matching(self, reference: "Samples") -> "Samples":
        """These events laid out as the reference's: by name if both have names, otherwise by position."""
        if self.columns and reference.columns and self.columns != reference.columns:
            if missing := [name for name in reference.columns if name not in self.columns]:
                raise InputError(f"the columns {missing} are missing from {list(self.columns)}")
            order = [self.columns.index(name) for name in reference.columns]
            return Samples(self.values[:, order], self.weights, reference.columns)
        if self.event_shape != reference.event_shape:
            raise InputError(f"events have shape {self.event_shape}, but {reference.event_shape} is expected")
        return self

    @staticmethod
    def concatenate(parts: "Sequence[Samples]") -> "Samples":
        weighted = any(part.weights is not None for part in parts)
        return Samples(
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.event_weights for part in parts]) if weighted else None,
            parts[0].columns,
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
        return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be real numbers in a rectangular array: {error}") from None
