"""YODA's text format, versions 1 to 3. Its own library is not on PyPI, and those there lack Scatter2D."""

import gzip
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml

from advopt.data.histograms.paths import WORKING_COPY, matching
from advopt.data.readers.binned.bins import Bins, Source, around, between, profile, refuse_columns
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

_BEGIN = re.compile(r"BEGIN YODA_(\S+?)(?:_V\d+)?[ \t]+(.+?)[ \t]*$", re.MULTILINE)
_END = re.compile(r"^(?:# *)?END YODA_", re.MULTILINE)
_TABLE = re.compile(r"SCATTER[12]D|COUNTER|ESTIMATE0D|(HISTO|PROFILE|ESTIMATE)1D|BINNED[A-Z]+<[DIS]>")
_LIST = re.compile(r"^(Edges\(A1\)|ErrorLabels|MaskedBins): *(\[.*\])", re.MULTILINE)
_ROW = re.compile(r"^[ \t]*(?:[-+]?(?:[\d.]|nan\b|inf\b)).*", re.MULTILINE | re.IGNORECASE)
_BREAKDOWN = re.compile(r"^ErrorBreakdown[:=](.*(?:\n[ \t].*)*)", re.MULTILINE)
PRECISION = 1e-6  # YODA writes seven digits
SAME = 1e-3  # relative: two errors that are this close are one error, rounded twice
EVENT_COUNTS = "/RAW/_EVTCOUNT", "/_EVTCOUNT"


class Yoda(Source):
    def __init__(self, path: Path) -> None:
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:  # old titles are Latin-1
            parts = _BEGIN.split(file.read())[1:]
        self.objects = dict(zip(parts[1::3], zip(parts[::3], parts[2::3], strict=True), strict=True))

    def keys(self) -> list[str]:
        if not self.objects or not _END.search(list(self.objects.values())[-1][1]):
            raise InputError("it is cut short" if self.objects else "it holds no YODA object")
        tables = [name for name, (kind, _) in self.objects.items() if _TABLE.fullmatch(kind)]
        return [name for name in tables if not WORKING_COPY.search(name)]

    def events(self) -> int | None:
        counters = [name for name in EVENT_COUNTS if self.objects.get(name, [""])[0] == "COUNTER"]
        return round(_parsed(self.objects[counters[0]][1])[0][0, 2]) if counters else None

    def bins(self, key: str | None, columns: Sequence[str | int] | None) -> Bins:
        refuse_columns(columns)
        if key is None or key not in self.objects:
            names = [name for name in self.objects if not WORKING_COPY.search(name)]
            found = (matching(key, names) or matching(key, self.objects)) if key else []
            key = only(found or names, None if found else key, "YODA object")
        return replace(_bins(*self.objects[key]), precision=PRECISION, path=key)


def _parsed(text: str) -> tuple[np.ndarray, dict[str, list[str]]]:
    """An object's rows of numbers, and its lists of edges and labels."""
    body, *after = _END.split(text)
    if not after:
        raise InputError("it is cut short")
    body = re.split(r"(?m)^---\s*$", body)[-1]  # above are annotations
    rows = np.array([row.replace("---", "0").split() for row in _ROW.findall(body)], float)
    return rows, {name: yaml.load(items, yaml.CBaseLoader) for name, items in _LIST.findall(body)}


def _bins(kind: str, text: str) -> Bins:
    if not _TABLE.fullmatch(kind):
        raise InputError(f"it is a {kind}; a table is a counter, or has one axis")
    rows, lists = _parsed(text)
    if not len(rows):
        return Bins(np.zeros((0, 2)), np.zeros(0), {})
    if kind.startswith("SCATTER"):
        edges = around(*rows.T[:3]) if kind == "SCATTER2D" else np.zeros((len(rows), 2))
        values, down, up = rows.T[3:6] if kind == "SCATTER2D" else rows.T[:3]
        return Bins(edges, values, _scatter_shifts(both_ways(down, up), _breakdown(text, len(rows))))
    edges, rows = _axis(kind, rows, lists)
    if "ESTIMATE" in kind:
        labels = enumerate(lists.get("ErrorLabels", ()))
        return Bins(
            edges, rows[:, 0], {label or TOTAL: rows[:, 2 * i + 1 : 2 * i + 3] for i, label in labels}
        )
    if "PROFILE" in kind:
        return profile(edges, *rows.T[[0, 1, 4, 5]])
    errors = np.sqrt(rows[:, 1])
    return Bins(edges, rows[:, 0], {TOTAL: both_ways(errors, errors)}, False if _has_widths(kind) else None)


def _has_widths(kind: str) -> bool:
    return kind.endswith(("1D", "<D>"))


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
    if kind in ("ESTIMATE0D", "COUNTER"):
        return np.zeros((1, 2)), rows
    if "Edges(A1)" not in lists:  # before version 3, each row starts with its edges
        return rows[:, :2], rows[:, 2:]
    rows[list(map(int, lists.get("MaskedBins", ()))), 0] = np.nan
    if _has_widths(kind):  # the first and last rows are the underflow and the overflow
        return between(np.array(lists["Edges(A1)"], float)), rows[1:-1]
    return spans(lists["Edges(A1)"]), rows[1:]  # the first row is for all other labels
