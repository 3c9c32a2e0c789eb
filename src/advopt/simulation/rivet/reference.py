"""The measurements that come with Rivet's analyses, chosen by their paths."""

import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from advopt.data.histograms.paths import bare
from advopt.data.readers.binned.files import Table
from advopt.data.readers.binned.yoda import Yoda
from advopt.errors import InputError

Wanted = str | Mapping[str, Any] | Table
NAMED = 5  # tables in a message


def chosen(
    files: Sequence[Path], wanted: Sequence[Wanted], filled: Callable[[], Collection[str] | None]
) -> list[dict[str, Any]]:
    """The fields of each `Table` that is meant. Of two entries for one table, the later counts.

    Args:
        filled: Gives the paths that the simulation fills, if they can be known. A pattern takes only those.
    """
    homes = {bare(key): str(file) for file in files for key in Yoda(file).keys()}  # noqa: SIM118
    tables: dict[str, dict[str, Any]] = {}
    empty: list[str] = []
    for fields in map(_fields, wanted):
        key = bare(str(fields.get("key") or ""))
        if fields.get("path"):  # measurements of the user's own
            tables[f"{fields['path']}:{key}"] = fields
            continue
        found = [path for path in homes if _matches(path, key)]
        if not found:
            raise InputError(f"the analyses' reference data have no table {key!r}; they have {_some(homes)}")
        if not _is_pattern(key, found) and len(found) > 1:
            raise InputError(f"several analyses have a table {key!r}; choose among {_some(found)}")
        if _is_pattern(key, found) and (possible := filled()) is not None:
            empty += [path for path in found if path not in possible]
            found = [path for path in found if path in possible]
        tables |= {path: {"path": homes[path]} | fields | {"key": path} for path in found}
    if not tables:
        raise InputError(f"a short trial run filled none of the tables {_some(empty)}; check the beams")
    if empty := [path for path in dict.fromkeys(empty) if path not in tables]:
        warnings.warn(
            f"left out, as a short trial run did not fill them: {_some(empty)}. They are for other beams, or "
            "rare, or not computed by the analysis. To use one, name it in full",
            stacklevel=3,
        )
    return list(tables.values())


def _fields(entry: Wanted) -> dict[str, Any]:
    if isinstance(entry, Table):
        return {name: value for name, value in asdict(entry).items() if value is not None}
    if not isinstance(entry, str | Mapping):
        raise InputError(f"a table is a path, or a dict with a `key`; got {entry!r:.80}")
    return {"key": entry} if isinstance(entry, str) else dict(entry)


def _matches(path: str, key: str) -> bool:
    """A key is the end of a path, or an analysis."""
    return any(fnmatchcase(path, pattern) for pattern in (f"*/{key.strip('/')}", f"/{key.strip('/')}/*"))


def _is_pattern(key: str, found: list[str]) -> bool:
    return not found[0].endswith(f"/{key.strip('/')}")


def _some(paths: Collection[str]) -> str:
    more = f" and {len(paths) - NAMED} more" if len(paths) > NAMED else ""
    return ", ".join(list(paths)[:NAMED]) + more
