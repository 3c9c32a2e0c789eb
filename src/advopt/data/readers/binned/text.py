"""A text table with a row per bin: its edges, its value and its errors."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from advopt.data.names import plain, position
from advopt.data.readers.binned.bins import TOTAL, Bins, Source, both_ways
from advopt.data.readers.delimited import Delimited
from advopt.data.readers.numerals import is_word
from advopt.errors import InputError

_EDGE = "((x|bin|edge)[ _]?)?({})([ _]?edge)?"
_ROLES = (
    _EDGE.format("lo|low|lower|min|left|from"),
    _EDGE.format("hi|high|upper|max|right|to"),
    "values?|y(val)?|counts?|entries|events|n|observed|data|content",
)
_ERROR = re.compile(r"err|unc|stat|sys|sigma|^tot|^[de]y")
_SIDE = re.compile(r"(.*?)(?:[ _]?(-|minus)|[ _]?(\+|plus)|[ _](down|dn|low)|[ _](up|high))")


class TextTable(Source):
    def __init__(self, path: Path, decimal: str | None) -> None:
        self.table = Delimited(path, decimal)
        self.names = self.table.names or [str(index) for index in range(self.table.width)]

    def bins(self, key: str | None, columns: Sequence[str | int] | None) -> Bins:
        """`key` is ignored, as there is one table."""
        chosen = self._recognized() if columns is None else list(map(self._position, columns))
        if len(set(chosen)) < max(len(chosen), 3):
            raise InputError(f"`columns` lists the lower edge, upper edge, value and errors; got {columns}")
        low, high, values, *errors = self._read(chosen)
        sides: dict[str, list[list[np.ndarray]]] = {}
        for index, error in zip(chosen[3:], errors, strict=True):
            side = _SIDE.fullmatch(name := plain(self.names[index]))
            downs, ups = sides.setdefault(side[1] or TOTAL if side else name, [[], []])
            downs += [error] if not side or side[2] or side[4] else []
            ups += [error] if not side or side[3] or side[5] else []
        if odd := [label for label, (downs, ups) in sides.items() if len(downs) != 1 or len(ups) != 1]:
            raise InputError(f"the error {odd[0]!r} needs one column, or one for each of + and -")
        shifts = {label: both_ways(downs[0], ups[0]) for label, (downs, ups) in sides.items()}
        return Bins(np.column_stack([low, high]), values, shifts)

    def matrix(self, key: str | None) -> np.ndarray:
        return np.column_stack(self._read(list(range(self.table.width))))

    def _position(self, column: str | int) -> int:
        if isinstance(column, int) and not 0 <= column < len(self.names):
            raise InputError(f"there is no column {column}; they run from 0 to {len(self.names) - 1}")
        return column if isinstance(column, int) else position(column, self.names)

    def _recognized(self) -> list[int]:
        """The columns, if the header leaves no doubt about any of them."""
        if self.table.names is None and self.table.width in (3, 4):
            return list(range(self.table.width))
        names = list(map(plain, self.names))
        roles = [[i for i, name in enumerate(names) if re.fullmatch(role, name)] for role in _ROLES]
        errors = [
            i for i, name in enumerate(names) if _ERROR.search(name) and not re.search("^x|%|rel", name)
        ]
        if any(len(found) != 1 for found in roles) or len(errors) != sum(map(bool, names)) - 3:
            raise InputError(
                f"choose the two edges, the value and its absolute errors from {self.names} with `columns`"
            )
        return [found[0] for found in roles] + errors

    def _read(self, positions: list[int]) -> list[np.ndarray]:
        columns = self.table.read(positions)
        for index, column in zip(positions, columns, strict=True):
            if column.dtype == object:
                raise InputError(
                    f"column {self.names[index]!r} holds text, such as {next(filter(is_word, column))!r}"
                )
        return [column.astype(float) for column in columns]
