"""CSV and its relatives, as people and spreadsheets save them. pandas parses; this finds the layout."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from advopt.errors import InputError

HEAD_LINES = 200  # the layout is judged from these
SEPARATORS = ("\t", ";", ",", "|", " ")  # a later one can occur inside the fields of an earlier one
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


class Delimited:
    """A text table. Title rows, comment lines and blank rows are passed over.

    Attributes:
        names: From the header, or None if there is none.
    """

    def __init__(self, path: Path, decimal: str | None = None) -> None:
        self.path, self.decimal = path, decimal
        with path.open(encoding="utf-8-sig") as file:
            lines = [line.rstrip("\n") for line in islice(file, HEAD_LINES)]
        self.separator, rows = self._split(lines)
        numeric = [index for index, row in rows.items() if any(map(_NUMBER.fullmatch, row))]
        if not numeric:
            raise InputError("it holds no numbers")
        self.width = _usual_width([rows[index] for index in numeric])
        # A title may hold a number too, so the data start at the first row shaped like the usual one.
        shapes = {index: tuple(bool(_NUMBER.fullmatch(field)) for field in rows[index]) for index in numeric}
        usual = Counter(reversed(shapes.values())).most_common(1)[0][0]
        self.start = next(index for index in numeric if shapes[index] == usual)
        headers = [index for index in rows if index < self.start and index not in shapes]
        if headers:  # whatever follows the header is data, whatever its shape
            self.start = next(index for index in rows if index > headers[-1])
        else:
            self.start = numeric[0]
        self.names = rows[headers[-1]] if headers else self._commented_header(lines)
        if self.names and len(self.names) == self.width - 1 and self.separator == " ":
            self.names = ["rownames", *self.names]  # as R writes them
        if self.names and len(self.names) != self.width:
            raise InputError(
                f"line {self.start + 1} has {self.width} fields, but the header above it has "
                f"{len(self.names)}. If the commas are decimal commas, set decimal: ','"
            )

    def _commented_header(self, lines: list[str]) -> list[str] | None:
        """As numpy.savetxt writes one."""
        fields = _fields(lines[self.start - 1].lstrip("# "), self.separator) if self.start else []
        return fields if len(fields) == self.width else None

    def _split(self, lines: list[str]) -> tuple[str, dict[int, list[str]]]:
        for separator in SEPARATORS:
            if separator == self.decimal:
                continue
            rows = {
                index: _fields(line, separator)
                for index, line in enumerate(lines)
                if line.strip(f'" \t{separator}') and not _is_comment(line)
            }
            if rows and _usual_width(list(rows.values())) > 1:
                return separator, rows
        return "\t", {
            i: _fields(line, "\t")
            for i, line in enumerate(lines)
            if line.strip('" \t') and not _is_comment(line)
        }

    def read(self, positions: Sequence[int]) -> list[np.ndarray]:
        """Those columns: numbers where every entry is one, otherwise text."""
        table = pd.read_csv(
            self.path,
            sep=r"\s+" if self.separator == " " else self.separator,
            header=None,
            names=range(self.width),
            usecols=positions,
            skiprows=self._other_lines(),
            skipinitialspace=True,
            encoding="utf-8-sig",
        )
        return [self._convert(table[position]) for position in positions]

    def _other_lines(self) -> set[int]:
        """The lines that are not data. pandas would take a row with a field too many without a word."""
        others, filler = set(range(self.start)), f'" \t\n{self.separator}'
        with self.path.open(encoding="utf-8-sig") as file:
            for index, line in islice(enumerate(file), self.start, None):
                if not line.lstrip(filler) or _is_comment(line):
                    others.add(index)
                elif line.count(self.separator) != self.width - 1:
                    fields = _fields(line, self.separator)
                    if len(fields) < self.width or any(fields[self.width :]):
                        raise InputError(f"line {index + 1} has {len(fields)} fields, not {self.width}")
        return others

    def _convert(self, column: pd.Series) -> np.ndarray:
        if pd.api.types.is_numeric_dtype(column):
            if self.decimal == "," and (column.dropna() % 1).any():
                raise InputError("decimal is ',', but numbers hold points; remove thousands separators")
            return column.to_numpy()
        text = column.astype("string").str.strip()
        commas = text[text.str.contains(",", regex=False, na=False)]
        if self.decimal is None and len(commas) and commas.str.fullmatch(_THOUSANDS).all():
            raise InputError(
                f"{commas.iloc[0]!r} may have a decimal or a thousands comma; set decimal: ',' or '.'"
            )
        numbers = text.str.replace(",", "" if self.decimal == "." else ".")
        try:
            return numbers.to_numpy(object, na_value=np.nan).astype(float)
        except ValueError:
            return text.to_numpy(object, na_value="")


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _fields(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    return [
        field.strip() for field in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    ]


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]
