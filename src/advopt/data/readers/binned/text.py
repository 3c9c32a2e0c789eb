"""A text table with a row per bin: its edges, its value and its errors."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from advopt.data.names import plain, position
from advopt.data.readers import numerals
from advopt.data.readers.binned import labels
from advopt.data.readers.binned.bins import Bins, Source
from advopt.data.readers.binned.uncertainties import TOTAL, Shifts, both_ways, is_total
from advopt.data.readers.delimited import Delimited
from advopt.errors import InputError

PRECISION = 4 * float(np.finfo(float).eps)  # pandas may miss the last bits of a number with many digits
_EDGE = r"((x|bin|edge)[ _]?)?({})([ _]?edge)?"
_LOW, _HIGH = _EDGE.format("lo|low|lower|min|left|from"), _EDGE.format("hi|high|upper|max|right|to")
_VALUE = "values?|y(val)?", "counts?|entries|events|n|observed|data|content"  # the first that a table has
_ERROR = re.compile(r"err|unc|stat|sys|sigma|^tot|^[de]y")
_SIDE = re.compile(r"(.*?)(?:[ _]?(-|minus)|[ _]?(\+|plus)|[ _](down|dn|low)|[ _](up|high))")
_POSITION = re.compile(r"|x.*|dx|bin.*|.*(cent(er|re)|mid|width).*|i|id|idx|index|no|nr|row.*")
_WORDS = dict.fromkeys([*labels.MISSING, ".nan"], "nan") | {"underflow": "-inf", "overflow": "inf"}


class Columns(Source):
    """Named columns, each of numbers or of text."""

    def __init__(self, names: list[str], columns: list[np.ndarray], named: bool = True) -> None:
        self.names, self.columns, self.named = names, columns, named

    def bins(self, key: str | None, columns: Sequence[str | int] | None) -> Bins:
        """`key` is ignored, as there is one table."""
        chosen = self._recognized() if columns is None else list(map(self._position, columns))
        start = 1 if chosen and self._holds_ranges(chosen[0]) else 2
        if len(set(chosen)) < max(len(chosen), start + 1):
            raise InputError(f"`columns` lists the lower edge, upper edge, value and errors; got {columns}")
        if start == 1:
            edges = labels.spans(self.columns[chosen[0]].tolist())
        else:
            edges = np.column_stack([self._numbers(index) for index in chosen[:2]])
            edges[[0, -1], [0, 1]] = np.where(np.isnan(ends := edges[[0, -1], [0, 1]]), np.inf, ends)
        return Bins(
            edges, self._numbers(chosen[start]), self._shifts(chosen[start + 1 :]), precision=PRECISION
        )

    def matrix(self, key: str | None) -> np.ndarray:
        return np.column_stack([self._numbers(index) for index in self._filled()])

    def _shifts(self, positions: list[int]) -> Shifts:
        sides: dict[str, list[list[np.ndarray]]] = {}
        for index in positions:
            side, error = _SIDE.fullmatch(name := plain(self.names[index])), self._numbers(index)
            downs, ups = sides.setdefault(side[1] or TOTAL if side else name, [[], []])
            downs += [error] if not side or side[2] or side[4] else []
            ups += [error] if not side or side[3] or side[5] else []
        if odd := [label for label, (downs, ups) in sides.items() if len(downs) != 1 or len(ups) != 1]:
            raise InputError(f"the error {odd[0]!r} needs one column, or one for each of + and -")
        return {label: both_ways(downs[0], ups[0]) for label, (downs, ups) in sides.items()}

    def _position(self, column: str | int) -> int:
        if isinstance(column, int) and not 0 <= column < len(self.names):
            raise InputError(f"there is no column {column}; they run from 0 to {len(self.names) - 1}")
        return column if isinstance(column, int) else position(column, self.names)

    def _filled(self) -> list[int]:
        return [index for index, column in enumerate(self.columns) if not pd.isna(column).all()]

    def _is_remark(self, index: int) -> bool:
        column = self.columns[index]
        return column.dtype == object and not any(re.match(r"\W*\d", cell) for cell in column)

    def _holds_ranges(self, index: int) -> bool:
        column = self.columns[index]
        return column.dtype == object and not np.isnan([labels.span(cell) for cell in column]).any()

    def _recognized(self) -> list[int]:
        """The columns, if the header leaves no doubt about any that may matter."""
        names = {i: plain(self.names[i]) for i in self._filled() if not self._is_remark(i)}
        ranges = [index for index in names if self._holds_ranges(index)]
        if not self.named and len(names) + len(ranges) in (3, 4):
            return list(names)

        def called(pattern: str) -> list[int]:
            return [index for index, name in names.items() if re.fullmatch(pattern, name)]

        edges = [called(_LOW), called(_HIGH)] if called(_LOW) else [ranges]
        roles = [*edges, called(_VALUE[0]) or called(_VALUE[1])]
        if any(len(found) != 1 for found in roles):
            raise InputError(
                f"choose the two edges, the value and its absolute errors from {self.names} with `columns`"
            )
        chosen = [found[0] for found in roles]
        rest = {i: name for i, name in names.items() if i not in chosen and not _POSITION.fullmatch(name)}
        errors = [i for i, name in rest.items() if _ERROR.search(name) and not re.search("%|rel", name)]
        spare = [self.names[index] for index in rest if index not in errors]
        if spare and not any(is_total(label) or _is_plain(label) for label in self._shifts(errors)):
            raise InputError(
                f"the column {spare[0]!r} may be a source of error; choose the two edges, the value and its "
                f"absolute errors from {self.names} with `columns`"
            )
        return chosen + errors

    def _numbers(self, index: int) -> np.ndarray:
        if (column := self.columns[index]).dtype == object:
            word = next(filter(numerals.is_word, column))
            raise InputError(f"column {self.names[index]!r} holds text, such as {word!r}")
        return column.astype(float)


def _is_plain(label: str) -> bool:
    """Whether it is called the error, and not one kind of error."""
    return bool(re.fullmatch(r"(y|value)?[ _]?(err(ors?)?|unc(ertainty)?|sigma)|[de]y", label))


def text_table(path: Path, decimal: str | None) -> Columns:
    table = Delimited(path, decimal)
    positions = list(range(table.width))
    mark = table.mark(positions)
    columns = [converted(column, mark) for column in table.read(positions)]
    return Columns(table.names or list(map(str, positions)), columns, table.names is not None)


def converted(column: np.ndarray, mark: str | None) -> np.ndarray:
    """Numbers, if the only words are those for a missing value or an open bin."""
    if column.dtype != object:
        return column
    cells = [_WORDS.get(cell.casefold(), re.sub(r"(?i)\.?inf(inity)?$|∞$", "inf", cell)) for cell in column]
    numbers = numerals.convert(pd.Series(cells, dtype=object), mark)
    return column if numbers.dtype == object else numbers
