"""CSV and its relatives, as people and spreadsheets save them. pandas parses; this finds the layout."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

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
        # A title may hold a number, so the data start at the first row with about the usual count of them.
        counts = {index: sum(map(bool, map(_NUMBER.fullmatch, rows[index]))) for index in numeric}
        usual = Counter(counts.values()).most_common(1)[0][0]
        self.start = next(
            (i for i in numeric if len(rows[i]) >= self.width and 2 * counts[i] > usual), numeric[0]
        )
        above = [row for index, row in rows.items() if index < self.start]
        self.names = above[-1] if above else None
        if self.names and len(self.names) == self.width - 1 and self.separator == " ":
            self.names = ["rownames", *self.names]  # as R writes them
        if self.names and len(self.names) != self.width:
            raise InputError(
                f"line {self.start + 1} has {self.width} fields, but the header above it has {len(self.names)}. "
                "If the commas are decimal commas, set decimal: ','"
            )

    def _split(self, lines: list[str]) -> tuple[str, dict[int, list[str]]]:
        for separator in SEPARATORS:
            if separator == self.decimal:
                continue
            stripped = [" ".join(line.split()) for line in lines] if separator == " " else lines
            rows = {
                index: [
                    field.strip()
                    for field in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                ]
                for index, line in enumerate(stripped)
                if line.strip(f'" \t{separator}') and not line.lstrip().startswith("#")
            }
            if rows and _usual_width(list(rows.values())) > 1:
                return separator, rows
        lone = {
            index: [line.strip('" \t')] for index, line in enumerate(lines) if line.strip()[:1] not in "#"
        }
        return "\t", lone

    def read(self, positions: Sequence[int]) -> list[np.ndarray]:
        """Those columns: numbers where every entry is one, otherwise text."""
        table = self._parse(usecols=sorted(set(positions)))
        if table.isna().all(axis=1).any():  # blank rows, or missing values: the other columns tell which
            table = table[self._parse().notna().any(axis=1)]
        return [self._convert(table[position]) for position in positions]

    def _parse(self, **options: Any) -> pd.DataFrame:
        return pd.read_csv(
            self.path,
            sep=r"\s+" if self.separator == " " else self.separator,
            header=None,
            names=range(self.width),
            index_col=False,
            skiprows=self.start,
            skipinitialspace=True,
            comment="#",
            encoding="utf-8-sig",
            float_precision="round_trip",
            low_memory=False,
            **options,
        )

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


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]
