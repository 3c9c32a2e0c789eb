"""Cells of CSV files that people open in a spreadsheet."""

from typing import Any

FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")  # a spreadsheet runs text that starts with one


def as_text(value: Any) -> Any:
    """The value, marked as text if it would be taken for a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_SIGNS) else value
