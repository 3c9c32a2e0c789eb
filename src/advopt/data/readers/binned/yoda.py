"""YODA's text format, versions 1 to 3. Its own library is not on PyPI, and those there lack Scatter2D."""

import gzip
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml

from advopt.data.readers.binned.bins import (
    TOTAL,
    Bins,
    Source,
    around,
    between,
    both_ways,
    place,
    refuse_columns,
)
from advopt.data.readers.tables import only
from advopt.errors import InputError

_BEGIN = re.compile(r"^(?:# *)?BEGIN YODA_(\S+?)(?:_V\d+)?[ \t]+(.+?)[ \t]*$", re.MULTILINE)
_END = re.compile(r"^(?:# *)?END YODA_", re.MULTILINE)
_LIST = re.compile(r"^(Edges\(A1\)|ErrorLabels|MaskedBins): *(\[.*\])", re.MULTILINE)
_ROW = re.compile(r"^[ \t]*(?:[-+]?(?:[\d.]|nan\b|inf\b)).*", re.MULTILINE | re.IGNORECASE)
CONTINUOUS = ("ESTIMATE1D", "HISTO1D")  # their first and last rows are the underflow and the overflow
DISCRETE = ("BINNEDESTIMATE<I>", "BINNEDESTIMATE<S>")  # their first row is for all other labels


class Yoda(Source):
    def __init__(self, path: Path) -> None:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            parts = _BEGIN.split(file.read())[1:]
        self.objects = dict(zip(parts[1::3], zip(parts[::3], parts[2::3], strict=True), strict=True))

    def bins(self, key: str | None, columns: Sequence[str | int] | None) -> Bins:
        refuse_columns(columns)
        names = list(self.objects)
        if key not in names and (ending := [name for name in names if name.endswith(f"/{key}")]):
            names, key = ending, None
        kind, text = self.objects[only(names, key, "YODA object")]
        body, *after = _END.split(text)
        if not after:
            raise InputError("it is cut short")
        body = re.split(r"(?m)^---\s*$", body)[-1]  # above are annotations
        rows = np.array([row.replace("---", "0").split() for row in _ROW.findall(body)], float)
        lists = {name: yaml.load(items, yaml.BaseLoader) for name, items in _LIST.findall(body)}
        if kind not in ("SCATTER2D", "ESTIMATE0D", *CONTINUOUS, *DISCRETE):
            raise InputError(
                f"it is a {kind}; a table is a Scatter2D, a Histo1D, or an estimate in one variable"
            )
        if not len(rows):
            raise InputError("it has no bins")
        if kind == "SCATTER2D":
            return Bins(around(*rows.T[:3]), rows[:, 3], {TOTAL: both_ways(rows[:, 4], rows[:, 5])})
        edges, rows = _axis(kind, rows, lists)
        if kind == "HISTO1D":
            return Bins(edges, rows[:, 0], {TOTAL: both_ways(*[np.sqrt(rows[:, 1])] * 2)}, density=False)
        labels = enumerate(lists.get("ErrorLabels", ()))
        return Bins(
            edges, rows[:, 0], {label or TOTAL: rows[:, 2 * i + 1 : 2 * i + 3] for i, label in labels}
        )


def _axis(kind: str, rows: np.ndarray, lists: dict[str, list[str]]) -> tuple[np.ndarray, np.ndarray]:
    """Each bin's edges, and its row from the value on."""
    if kind == "ESTIMATE0D":
        return np.zeros((1, 2)), rows
    if "Edges(A1)" not in lists:  # before version 3, each row starts with its edges
        return rows[:, :2], rows[:, 2:]
    rows[list(map(int, lists.get("MaskedBins", ()))), 0] = np.nan
    points = np.array(list(map(place, lists["Edges(A1)"])))
    return (between(points), rows[1:-1]) if kind in CONTINUOUS else (around(points, 0, 0), rows[1:])
