"""Histograms and graphs in ROOT files, through uproot."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from advopt.data.readers.binned.bins import Bins, Source, around, between, refuse_columns
from advopt.data.readers.binned.uncertainties import TOTAL, Shifts, both_ways
from advopt.data.readers.tables import only
from advopt.errors import import_extra

PRECISION = 4 * float(np.finfo(np.float32).eps)  # ROOT stores doubles, but is often given floats
_HEPDATA_ERROR = re.compile(r"(.*Hist\dD_y\d+)_e(\d+)(plus|minus)?")


class RootObjects(Source):
    def __init__(self, path: Path) -> None:
        self.path = path

    def _open(self) -> Any:
        return import_extra("uproot", "root").open(self.path)

    def bins(self, key: str | None, columns: Sequence[str | int] | None) -> Bins:
        refuse_columns(columns)
        with self._open() as file:
            key = _chosen(file, key, "TH1[CSILFD]|TGraph(Asymm)?Errors", "TH1 or graph with errors")
            return _histogram_bins(file, key) if file[key].classname[:3] == "TH1" else graph_bins(file[key])

    def matrix(self, key: str | None) -> np.ndarray:
        with self._open() as file:
            return file[_chosen(file, key, "TH2[CSILFD]", "TH2")].values()


def _chosen(file: Any, key: str | None, classes: str, kind: str) -> str:
    keys = [name for name, found in file.classnames(cycle=False).items() if re.fullmatch(classes, found)]
    return only([name for name in keys if not _HEPDATA_ERROR.fullmatch(name)], key, kind)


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
    return Bins(between(edges), values, shifts, precision=PRECISION)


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
    return Bins(around(x, left, right), y, {TOTAL: both_ways(down, up)}, precision=PRECISION)
