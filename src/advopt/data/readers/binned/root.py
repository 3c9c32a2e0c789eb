"""Histograms and graphs in ROOT files, through uproot."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from advopt.data.histograms.paths import WORKING_COPY, matching
from advopt.data.readers.binned.bins import Bins, Source, around, between, refuse_columns
from advopt.data.readers.binned.uncertainties import TOTAL, Shifts, both_ways
from advopt.data.readers.tables import only
from advopt.errors import import_extra

PRECISION = 4 * float(np.finfo(np.float32).eps)  # ROOT stores doubles, but is often given floats
TABLES = "TH1[CSILFD]|TProfile|TGraph(Asymm)?Errors"
_HEPDATA_ERROR = re.compile(r"(.*Hist\dD_y\d+)_e(\d+)(plus|minus)?")


class RootObjects(Source):
    def __init__(self, path: Path) -> None:
        self.path = path

    def _open(self) -> Any:
        return import_extra("uproot", "root").open(self.path)

    def bins(self, key: str | None, columns: Sequence[str | int] | None) -> Bins:
        refuse_columns(columns)
        with self._open() as file:
            return _bins(file, _chosen(file, key, TABLES, "TH1, TProfile or graph with errors"))

    def keys(self) -> list[str]:
        with self._open() as file:
            return [key for key in _keys(file, TABLES) if not WORKING_COPY.search(f"/{key}")]

    def several(self, keys: Sequence[str]) -> Iterator[tuple[str, Bins]]:
        with self._open() as file:
            yield from ((key, _bins(file, key)) for key in keys)

    def matrix(self, key: str | None) -> np.ndarray:
        with self._open() as file:
            return file[_chosen(file, key, "TH2[CSILFD]", "TH2")].values()


def _keys(file: Any, classes: str) -> list[str]:
    keys = [name for name, found in file.classnames(cycle=False).items() if re.fullmatch(classes, found)]
    return [name for name in keys if not _HEPDATA_ERROR.fullmatch(name)]


def _chosen(file: Any, key: str | None, classes: str, kind: str) -> str:
    keys = _keys(file, classes)
    found = matching(key, [name for name in keys if not WORKING_COPY.search(f"/{name}")]) if key else []
    return only(keys, key, kind) if key in keys or not found else only(found, None, kind)


def _bins(file: Any, key: str) -> Bins:
    table = file[key]
    if table.classname == "TProfile":
        errors, values = table.errors(), np.where(table.counts() != 0, table.values(), np.nan)
        bins = Bins(between(table.axis().edges()), values, {TOTAL: both_ways(errors, errors)})
    else:
        bins = _histogram_bins(file, key) if table.classname[:3] == "TH1" else graph_bins(table)
    return replace(bins, precision=PRECISION, path=key)


def _histogram_bins(file: Any, key: str) -> Bins:
    edges, values, errors = file[key].axis().edges(), np.array(file[key].values(), float), file[key].errors()
    shifts = _hepdata_shifts(file, key)
    # Filling each bin once, with its value as the weight, leaves errors of 100% that mean nothing.
    if not shifts and (np.isin(values, (0, 1)).all() or not np.allclose(errors, np.abs(values), atol=0)):
        shifts = {TOTAL: both_ways(errors, errors)}
    if (graph := re.sub(r"Hist(?=1D_y\d+$)", "Graph", key)) != key and graph in file:
        # HEPData fills the gaps between bins with zeros. Its graph has points only in the real bins.
        centres = graph_bins(file[graph]).edges.mean(axis=1)
        values[np.histogram(centres, edges)[0] == 0] = np.nan
    return Bins(between(edges), values, shifts)


def _hepdata_shifts(file: Any, key: str) -> Shifts:
    """HEPData writes each source of error as a histogram beside the values, or as one for each side."""
    sources: dict[str, dict[str | None, Any]] = {}
    for found in map(_HEPDATA_ERROR.fullmatch, file.keys(cycle=False)):
        if found and found[1] == key:
            sources.setdefault(found[2], {})[found[3]] = file[found[0]]
    shifts: dict[str, np.ndarray] = {}
    for number, sides in sources.items():
        down, up = (sides.get(None) or sides[side] for side in ("minus", "plus"))
        label = up.member("fYaxis").member("fTitle").removesuffix("_plus")
        label = label if label and label not in shifts else f"e{number}"
        values = np.array([down.values(), up.values()], float)
        shifts[label] = both_ways(*values) if None in sides else values.T
    return shifts


def graph_bins(graph: Any) -> Bins:
    """A graph's errors along x are its bins."""
    sides = ("low", "high") if "Asymm" in graph.classname else ("", "")
    x, y, left, right, down, up = (
        np.array(graph.member(name), float)
        for name in ("fX", "fY", *(f"fE{axis}{side}" for axis in "XY" for side in sides))
    )
    return Bins(around(x, left, right), y, {TOTAL: both_ways(down, up)})
