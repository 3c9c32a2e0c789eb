"""YODA's text format, versions 1 to 3. Its own library is not on PyPI, and those there lack Scatter2D."""

import gzip
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml

from advopt.data.readers.binned.bins import Bins, Source, around, between, refuse_columns
from advopt.data.readers.binned.labels import number, spans
from advopt.data.readers.binned.uncertainties import (
    TOTAL,
    Shifts,
    both_ways,
    combined,
    is_total,
    quadrature,
    signed,
)
from advopt.data.readers.tables import only
from advopt.errors import InputError

_BEGIN = re.compile(r"^(?:# *)?BEGIN YODA_(\S+?)(?:_V\d+)?[ \t]+(.+?)[ \t]*$", re.MULTILINE)
_END = re.compile(r"^(?:# *)?END YODA_", re.MULTILINE)
_LIST = re.compile(r"^(Edges\(A1\)|ErrorLabels|MaskedBins): *(\[.*\])", re.MULTILINE)
_ROW = re.compile(r"^[ \t]*(?:[-+]?(?:[\d.]|nan\b|inf\b)).*", re.MULTILINE | re.IGNORECASE)
_BREAKDOWN = re.compile(r"^ErrorBreakdown[:=](.*(?:\n[ \t].*)*)", re.MULTILINE)
PRECISION = 1e-6  # YODA writes seven digits
SAME = 1e-3  # relative: two errors that are this close are one error, rounded twice
CONTINUOUS = ("ESTIMATE1D", "HISTO1D")  # their first and last rows are the underflow and the overflow
DISCRETE = ("BINNEDESTIMATE<I>", "BINNEDESTIMATE<S>")  # their first row is for all other labels


class Yoda(Source):
    def __init__(self, path: Path) -> None:
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:  # old titles are Latin-1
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
            shifts = _scatter_shifts(both_ways(rows[:, 4], rows[:, 5]), _breakdown(text, len(rows)))
            return Bins(around(*rows.T[:3]), rows[:, 3], shifts, precision=PRECISION)
        edges, rows = _axis(kind, rows, lists)
        if kind == "HISTO1D":
            return Bins(edges, rows[:, 0], {TOTAL: both_ways(*[np.sqrt(rows[:, 1])] * 2)}, False, PRECISION)
        labels = enumerate(lists.get("ErrorLabels", ()))
        shifts = {label or TOTAL: rows[:, 2 * i + 1 : 2 * i + 3] for i, label in labels}
        return Bins(edges, rows[:, 0], shifts, precision=PRECISION)


def _breakdown(text: str, count: int) -> Shifts:
    """YODA 1 keeps a scatter's sources of error in an annotation, by the number of the point."""
    found = _BREAKDOWN.search(text)
    points = yaml.load(found[1], yaml.CBaseLoader) if found else None
    points = yaml.load(points, yaml.CBaseLoader) if isinstance(points, str) else points
    if not isinstance(points, dict) or any(int(point) >= count for point in points):
        return {}  # points were removed since it was written, so the numbers no longer match
    shifts: dict[str, np.ndarray] = {}
    for point, sources in points.items():
        for label, sides in (sources or {}).items():
            shift = number(sides["dn"]), number(sides["up"])
            shifts.setdefault(label or TOTAL, np.zeros((count, 2)))[int(point)] = shift
    return signed(shifts)


def _scatter_shifts(own: np.ndarray, sources: Shifts) -> Shifts:
    """A point's own error is its total, unless it is 0, is one source, or adds a subtotal to its parts."""
    if (total := combined(sources)) is None:
        return {TOTAL: own}

    def equals(errors: np.ndarray) -> np.ndarray:
        return np.isclose(np.abs(own).sum(axis=1), errors.sum(axis=1), rtol=SAME, atol=0)

    partial = [equals(quadrature([source])) for source in sources.values()]
    wrong = np.any([~own.any(axis=1), equals(quadrature(sources.values())), *partial], axis=0) & ~equals(
        total
    )
    parts = {label: source for label, source in sources.items() if not is_total(label)}
    return {TOTAL: np.where(wrong[:, None], both_ways(*total.T), own)} | parts


def _axis(kind: str, rows: np.ndarray, lists: dict[str, list[str]]) -> tuple[np.ndarray, np.ndarray]:
    """Each bin's edges, and its row from the value on."""
    if kind == "ESTIMATE0D":
        return np.zeros((1, 2)), rows
    if "Edges(A1)" not in lists:  # before version 3, each row starts with its edges
        return rows[:, :2], rows[:, 2:]
    rows[list(map(int, lists.get("MaskedBins", ()))), 0] = np.nan
    if kind in CONTINUOUS:
        return between(np.array(lists["Edges(A1)"], float)), rows[1:-1]
    return spans(lists["Edges(A1)"]), rows[1:]
