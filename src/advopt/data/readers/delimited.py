"""CSV and its relatives, as people and spreadsheets save them. pandas parses the rows that this picks."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from advopt.data.readers import numerals
from advopt.data.readers.layout import Layout, fields
from advopt.data.readers.tables import Table, check_size
from advopt.errors import InputError

MAX_BYTES = 4_000_000_000  # text is parsed at about 100 MB a second; larger tables belong in a binary format
CHUNK = 1 << 22  # characters parsed at a time, which bounds the memory; also the longest line
HEAD_LINES = 200  # the layout is judged from these
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)


class Delimited(Table):
    """A text table in UTF-8."""

    def __init__(self, path: Path, decimal: str | None = None, header: bool | None = None) -> None:
        self.path, self.decimal, self.bytes = path, decimal, path.stat().st_size
        if self.bytes > MAX_BYTES:
            raise InputError(f"it has {self.bytes:,} bytes; the limit for text is {MAX_BYTES:,}. Use Parquet")
        lines = next(self._chunks(), [])
        self.layout = Layout(lines[:HEAD_LINES], decimal, header)
        self.names, self.width = self.layout.names, self.layout.width
        self._bytes_per_line = sum(map(len, lines)) / len(lines) + 1

    def size(self, positions: Sequence[int]) -> int:
        return round(self.bytes / self._bytes_per_line) * len(positions)

    def read(self, positions: Sequence[int]) -> list[np.ndarray]:
        """Those columns: numbers where every entry is one, otherwise text."""
        columns = []
        for position, parts in zip(positions, self._parse(positions), strict=True):
            if len({part.dtype == object for part in parts}) > 1:  # the first word came after many numbers
                (parts,) = self._parse([position], as_text=True)
            columns.append(np.concatenate(parts))
            parts.clear()
        return columns

    def _parse(self, positions: Sequence[int], as_text: bool = False) -> list[list[np.ndarray]]:
        """Each column, chunk by chunk."""
        mark, separator = self.mark(positions), self.layout.separator
        columns: list[list[np.ndarray]] = [[] for _ in positions]
        count = 0
        for rows in self._rows():
            check_size((count := count + len(rows)) * len(positions))
            table = pd.read_csv(
                io.BytesIO("\n".join(rows).encode()),
                sep=r"\s+" if separator == " " else separator,
                header=None,
                usecols=positions,
                decimal=mark or ".",
                dtype=object if as_text else None,
                keep_default_na=False,
                na_values=[""],
                skipinitialspace=True,
                low_memory=False,
            )
            if len(table) != len(rows):
                raise InputError("a quotation mark is not closed on its line, or a field holds a line break")
            for parts, position in zip(columns, positions, strict=True):
                parts.append(numerals.convert(table[position], mark, as_text))
        if not count:
            raise InputError("it has no rows")
        return columns

    def mark(self, positions: Sequence[int]) -> str | None:
        """The decimal mark: as given, or as the chosen columns show it, or as the others do."""
        rows = self.layout.rows
        chosen = [row[i] for row in rows for i in positions if i < len(row)]
        mark = (
            self.decimal or numerals.decimal_mark(chosen) or numerals.decimal_mark(f for r in rows for f in r)
        )
        # Semicolons come from countries where a point may group thousands.
        doubtful = next(filter(numerals.is_ambiguous, chosen), None) if mark is None else None
        if doubtful and self.layout.separator == ";":
            raise numerals.ambiguity(doubtful)
        return mark

    def _chunks(self) -> Iterator[list[str]]:
        with self.path.open(encoding="utf-8-sig") as file:
            while text := file.read(CHUNK):
                if len(rest := file.readline(CHUNK)) == CHUNK:
                    raise InputError(f"a line is longer than {CHUNK:,} characters")
                if "\0" in text:
                    raise InputError("it is not UTF-8 text; save it as CSV UTF-8")
                yield (text + rest).removesuffix("\n").split("\n")

    def _rows(self) -> Iterator[list[str]]:
        """The lines that hold data. pandas would take one with a field too many or too few without a word."""
        layout, before, last = self.layout, 0, ""
        for lines in self._chunks():
            skipped = max(layout.start - before, 0)
            rows = [line for line in lines[skipped:] if line[:1].isalnum() or layout.is_row(line)]
            for index in np.flatnonzero(self._widths(rows) != self.width):
                row = fields(rows[index], layout.separator)
                if len(row) < self.width or any(row[self.width :]):
                    number = before + lines.index(rows[index], skipped) + 1
                    raise InputError(
                        f"line {number} has {len(row)} fields, not {self.width}: {rows[index]:.80}"
                    )
            before += len(lines)
            if rows:
                last = rows[-1]
                yield rows
        self._refuse_summary(fields(last, layout.separator))

    def _widths(self, rows: list[str]) -> np.ndarray:
        separator = self.layout.separator
        if any('"' in row for row in rows):
            return np.array([len(fields(row, separator)) for row in rows])
        if separator == " ":
            return np.array([len(row.split()) for row in rows])
        return np.array([row.count(separator) for row in rows]) + 1

    def _refuse_summary(self, last: list[str]) -> None:
        for index, field in enumerate(last):
            if _SUMMARY.fullmatch(field) and all(
                field not in row[index:][:1] for row in self.layout.rows[:-1]
            ):
                raise InputError(f"the last row is labelled {field!r}, so it is not an event; delete it")
