"""Matching the column names that a user types to those in a file."""

from collections.abc import Sequence

from advopt.errors import InputError


def plain(name: str) -> str:
    return " ".join(name.split()).casefold()


def position(name: str, names: Sequence[str]) -> int:
    """Where a name is. Case and stray spaces matter only if they tell two columns apart."""
    found = [i for i, other in enumerate(names) if other.strip() == name.strip()]
    found = found or [i for i, other in enumerate(names) if plain(other) == plain(name)]
    if len(found) > 1:
        raise InputError(f"{len(found)} columns are named {name!r}")
    if not found:
        raise InputError(f"there is no column {name!r}; the columns are {list(names)}")
    return found[0]
