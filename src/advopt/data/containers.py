"""Numbers out of the containers that users hold them in, without importing the containers' libraries."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from advopt.data.mixed import Column, Ragged
from advopt.errors import InputError


def column_names(data: Any) -> list[Any] | None:
    """Of a dict of columns, a data frame, an Arrow table, or NumPy's or Awkward's records; otherwise None."""
    if isinstance(data, Mapping):
        return list(data)
    if isinstance(data, np.ndarray):
        return list(data.dtype.names) if data.dtype.names else None
    if _is_awkward(data):
        return data.fields or None
    names = getattr(data, "column_names" if hasattr(type(data), "column_names") else "columns", None)
    return None if names is None else list(names)


def is_ragged(data: Any) -> bool:
    """Whether these are tables of different lengths. Ragged rows of numbers are more likely a mistake."""
    return (
        (
            isinstance(data, list | tuple)
            or (isinstance(data, np.ndarray) and data.dtype == object and data.ndim == 1)
        )
        and all(getattr(event, "ndim", 0) == 2 for event in data)
        and len({len(event) for event in data}) > 1
    )


def column(data: Any, what: str) -> Column:
    """A table's column: one number per event, or one list."""
    if (lists := _lists(data, what)) is None:
        values = numbers(data, what)
        if values.ndim != 1:
            raise InputError(
                f"{what} must hold one number per event, or one list; its shape is {values.shape}"
            )
        return values
    sizes, entries = numbers(lists.sizes, what), numbers(lists.entries, what)
    if (
        sizes.ndim != 1
        or (sizes < 0).any()
        or (sizes % 1).any()
        or entries.shape != (sizes.sum(dtype=float),)
    ):
        raise InputError(f"{what}: its lists must be flat, with sizes that add up to the number of entries")
    lists = Ragged(sizes.astype(np.intp), entries)
    if not (finite := np.isfinite(entries)).all():
        first = lists.events[~finite][0]
        raise InputError(f"{what} holds non-finite values (NaN or infinity); the first is in event {first}")
    return lists


def numbers(data: Any, what: str) -> np.ndarray:
    if hasattr(data, "detach"):  # a tensor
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


def _is_awkward(data: Any) -> bool:
    return type(data).__module__.startswith("awkward.")


def _lists(data: Any, what: str) -> Ragged | None:
    if isinstance(data, Ragged):
        return data
    if _is_awkward(data):
        import awkward  # loaded already, as it made the data

        return Ragged(awkward.num(data), awkward.flatten(data)) if data.ndim > 1 else None
    if hasattr(data, "detach"):
        return None
    cells = data if isinstance(data, list | tuple) else np.asarray(data)
    if isinstance(cells, np.ndarray) and (cells.dtype != object or cells.ndim != 1):
        return None
    if not len(cells) or not all(isinstance(cell, list) or getattr(cell, "ndim", 0) for cell in cells):
        return None
    arrays = [numbers(cell, what) for cell in cells]
    if any(array.ndim != 1 for array in arrays):
        raise InputError(f"{what} must hold one number per event, or one flat list")
    return Ragged(np.array([len(array) for array in arrays]), np.concatenate(arrays))
