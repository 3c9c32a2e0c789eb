"""CSV files that people open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")  # a spreadsheet runs text that starts with one


def write_table(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    """Lines end in a line feed alone, for shell scripts."""
    with path.open("w", newline="", encoding="utf-8") as file:
        for row in rows:
            # With its default line ending, the writer quotes a carriage return as well as a line feed.
            csv.writer(line := io.StringIO()).writerow(map(as_text, row))
            file.write(line.getvalue().removesuffix("\r\n") + "\n")


def as_text(value: Any) -> Any:
    """The value, marked as text if it would be taken for a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_SIGNS) else value
