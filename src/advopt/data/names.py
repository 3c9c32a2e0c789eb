"""Matching column names as people type them."""

import re
from collections.abc import Sequence

from advopt.errors import InputError

# Names of row numbers and keys, in lower case with single spaces between words.
_IDENTIFIER = re.compile(
    r"|id|idx|index|no|nr|rownames|unnamed \d+|index level \d+|.* id|luminosityblock"
    r"|(row|run|event|evt|entry|lumi) ?(id|no|nr|num|number|index)?"
)


def plain(name: str) -> str:
    return " ".join(name.split()).casefold()


def suspects(names: Sequence[str]) -> list[str]:
    """The names that suggest an identifier and not a measurement."""
    return [name for name in names if _IDENTIFIER.fullmatch(plain(re.sub(r"[\W_]", " ", name)))]


def matches(name: str, names: Sequence[str]) -> list[int]:
    """Where a name is. Case and stray spaces matter only if they tell two columns apart."""
    found = [i for i, other in enumerate(names) if other.strip() == name.strip()]
    return found or [i for i, other in enumerate(names) if plain(other) == plain(name)]


def position(name: str, names: Sequence[str]) -> int:
    """The one match."""
    found = matches(name, names)
    if len(found) > 1:
        raise InputError(f"{len(found)} columns are named {name!r}")
    if not found:
        raise InputError(f"there is no column {name!r}; the columns are {list(names)}")
    return found[0]
