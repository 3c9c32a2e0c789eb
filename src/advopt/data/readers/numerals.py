"""Numbers as text: which mark is the decimal one, and what a column's entries are worth."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from advopt.errors import InputError

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none"}
_NUMERAL = re.compile(r"[-+]?((\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_OTHER = {".": ",", ",": "."}
_FORMS = {
    mark: re.compile(
        rf"[-+]?((\d*|[1-9]\d{{0,2}}([{other}]\d{{3}})+)([{mark}]\d*)?(e[-+]?\d+)?|inf)", re.IGNORECASE
    )
    for mark, other in _OTHER.items()
}


def is_numeral(field: str) -> bool:
    return bool(_NUMERAL.fullmatch(field))


def is_word(field: str) -> bool:
    return field.casefold() not in MISSING and not is_numeral(field)


def is_ambiguous(field: str) -> bool:
    """Whether it is a different number with each decimal mark, as 1.234 and 1,234 are."""
    return len(_marks(field)) == 2 and ("." in field or "," in field)


def decimal_mark(fields: Iterable[str]) -> str | None:
    """The mark that these fields show to be the decimal one, if they agree on one."""
    shown = {marks[0] for marks in map(_marks, fields) if len(marks) == 1}
    return shown.pop() if len(shown) == 1 else None


def _marks(field: str) -> list[str]:
    """The decimal marks with which it is a number."""
    return [mark for mark, form in _FORMS.items() if form.fullmatch(field)] if is_numeral(field) else []


def ambiguity(field: str) -> InputError:
    return InputError(f"{field!r} may have a decimal or a thousands mark; set decimal: ',' or '.'")


def convert(column: pd.Series, mark: str | None, as_text: bool = False) -> np.ndarray:
    """Numbers if every entry is one or is missing, otherwise the text without stray spaces."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy()
    codes, distinct = pd.factorize(column.fillna(""))
    entries = [str(entry).strip().replace("−", "-") for entry in distinct.tolist()]
    if as_text or any(map(is_word, entries)):
        return np.array(entries, object)[codes]
    return np.array([_value(entry, mark) for entry in entries])[codes]


def _value(entry: str, mark: str | None) -> float:
    if entry.casefold() in MISSING or entry.casefold().endswith("nan"):
        return np.nan
    if mark is None and "," in entry:
        raise ambiguity(entry)
    mark = mark or "."
    if mark not in _marks(entry):
        raise InputError(f"{entry!r} is not a number with the decimal mark {mark!r}")
    return float(entry.replace(_OTHER[mark], "").replace(mark, "."))
