"""The layout of a text table, judged from its first lines: the separator, the header and the first row."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from typing import TypeVar

from advopt.data.readers.numerals import is_numeral, is_word
from advopt.errors import InputError

SEPARATORS = ("\t", ";", ",", "|", " ")  # a later one can occur inside the fields of an earlier one
_COMMENT = re.compile(r"\s*#(?!N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?|###+\s*[,;])")  # not a spreadsheet's error

T = TypeVar("T")


class Layout:
    """Title rows, comment lines and blank rows are passed over.

    Attributes:
        names: From the header, or None if there is none.
        width: Fields in a row.
        start: The index of the line from which on every row is data.
        rows: The fields of the data rows among the lines.
    """

    def __init__(self, lines: list[str], decimal: str | None, header: bool | None) -> None:
        self.separator, rows = _split(lines, decimal)
        shapes = {i: tuple(map(is_numeral, row)) for i, row in rows.items() if any(map(is_numeral, row))}
        if not shapes:
            raise InputError(f"it holds no numbers{' in its first lines' if lines else ''}")
        # A title may hold a number too, so the data start no later than the first row of the usual shape.
        self.width = _usual(len(shape) for shape in shapes.values())
        self._shape = _usual(shape for shape in shapes.values() if len(shape) == self.width)
        usual = next(index for index in shapes if shapes[index] == self._shape)
        above = None if header is False else self._header({i: rows[i] for i in rows if i < usual})
        first = min(index for index in rows if index in shapes or len(rows[index]) == self.width)
        if above is None and header:
            above = first
        self.start = first if above is None else above + 1
        if above is not None and self.start in rows and self.start < usual and _is_words(rows[self.start]):
            self.start += 1  # a row of units
        self.rows = [row for index, row in rows.items() if index >= self.start]
        self.names = None if above is None else self._names(rows[above])
        if above is None and header is None:
            self._refuse_numbered_header()
            self.names = self._commented_header(lines)

    def is_row(self, line: str) -> bool:
        """Whether a line below the header holds data."""
        if _COMMENT.match(line):  # unless the first column is text, which may start with a hash
            row = fields(line, self.separator)
            return not self._shape[0] and tuple(map(is_numeral, row)) == self._shape
        return not _is_blank(line, self.separator)

    def _header(self, rows: dict[int, list[str]]) -> int | None:
        """The last row of different words; failing that, the last with a word over a column of numbers."""
        plain = [i for i, row in rows.items() if _is_words(row)]
        mixed = [
            i
            for i, row in rows.items()
            if len(row) == self.width and any(n and is_word(f) for n, f in zip(self._shape, row, strict=True))
        ]
        filled = [i for i in plain if sum(map(bool, rows[i])) > self.width / 2]
        distinct = [i for i in filled if len(set(rows[i])) == len(rows[i])]  # unlike a row of units
        return max(distinct or filled or mixed or plain, default=None)

    def _names(self, names: list[str]) -> list[str]:
        while len(names) < self.width and not any(any(row[self.width - 1 :]) for row in self.rows):
            self.width -= 1  # rows that end in a separator
        if len(names) == self.width - 1 and self.separator == " ":
            return ["rownames", *names]  # as R writes them
        if len(names) < self.width or any(names[self.width :]):
            raise InputError(
                f"line {self.start + 1} has {self.width} fields, but the header above it has "
                f"{len(names)}. If the commas are decimal commas, set decimal: ','"
            )
        return names[: self.width]

    def _refuse_numbered_header(self) -> None:
        """pandas writes 0, 1, 2 above columns that have no names."""
        first, *others = self.rows
        numbered = first[1:] if not first[0] else first
        counting = numbered == [str(index) for index in range(len(numbered))]
        if counting and others and (not first[0] or not any(row[-1].isdigit() for row in others)):
            raise InputError(f"line {self.start + 1} may be a header or an event; set header: true or false")

    def _commented_header(self, lines: list[str]) -> list[str] | None:
        """As numpy.savetxt writes one."""
        names = fields(lines[self.start - 1].lstrip("# "), self.separator) if self.start else []
        return names if len(names) == self.width and all(map(is_word, names)) else None


def fields(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [field.strip() for field in row]


def _is_words(row: list[str]) -> bool:
    return any(map(is_word, row)) and not any(map(is_numeral, row))


def _is_blank(line: str, separator: str) -> bool:
    return not line.lstrip(f'" \t\n{separator}')


def _split(lines: list[str], decimal: str | None) -> tuple[str, dict[int, list[str]]]:
    """The separator, and the fields of each line that is neither blank nor a comment."""

    def rows(separator: str) -> dict[int, list[str]]:
        return {
            index: fields(line, separator)
            for index, line in enumerate(lines)
            if not (_is_blank(line, separator) or _COMMENT.match(line))
        }

    for separator in SEPARATORS:
        # Where the decimal mark is a comma, commas separate only fields that are quoted.
        possible = separator != decimal or any('",' in line or ',"' in line for line in lines)
        if possible and (found := rows(separator)) and _usual(map(len, found.values())) > 1:
            return separator, found
    return "\t", rows("\t")


def _usual(values: Iterable[T]) -> T:
    """The commonest; of equally common ones, the last."""
    return Counter(reversed(list(values))).most_common(1)[0][0]
