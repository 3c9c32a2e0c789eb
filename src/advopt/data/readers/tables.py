"""What every format provides, and how much of it may be read."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from advopt.errors import InputError

MAX_VALUES = 250_000_000  # rows times the columns that are read: 2 GB, which a calibration copies a few times


class Table(ABC):
    """Columns that are read on demand.

    Attributes:
        names: Of the columns, or None if they have none.
        width: The number of columns.
    """

    names: list[str] | None
    width: int

    @abstractmethod
    def size(self, positions: Sequence[int]) -> int:
        """About how many values those columns hold, without reading them."""

    @abstractmethod
    def read(self, positions: Sequence[int]) -> list[np.ndarray]:
        """Those columns. Text, and a list per event, come as arrays of objects."""


def check_size(values: float) -> None:
    if values > MAX_VALUES:
        raise InputError(
            f"that is about {values:,.0f} values, and the limit is {MAX_VALUES:,}; use fewer columns or rows"
        )


def only(keys: Sequence[str], key: str | None, kind: str) -> Any:
    """The part of a file that `key` names; with no key, the only one."""
    if key is None and len(keys) == 1:
        return keys[0]
    if key in keys:
        return key
    if not keys:
        raise InputError(f"it holds no {kind}")
    raise InputError(f"{f'it has no {kind} {key!r}; ' if key else ''}choose one of {list(keys)} with `key`")
