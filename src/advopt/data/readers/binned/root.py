"""Histograms and graphs in ROOT files, through uproot."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from advopt.data.readers.binned.bins import TOTAL, Bins, Source, around, between, both_ways, refuse_columns
from advopt.data.readers.tables import only
from advopt.errors import import_extra


class RootObjects(Source):
    def __init__(self, path: Path) -> None:
        self.path = path

    def _get(self, key: str | None, classes: str, kind: str) -> Any:
        with import_extra("uproot", "root").open(self.path) as file:
            keys = [name for name, c in file.classnames(cycle=False).items() if re.fullmatch(classes, c)]
            return file[only(keys, key, kind)]

    def bins(self, key: str | None, columns: Sequence[str | int] | None) -> Bins:
        refuse_columns(columns)
        table = self._get(key, "TH1[CSILFD]|TGraph(Asymm)?Errors", "TH1 or graph with errors")
        if table.classname.startswith("TH1"):
            errors = both_ways(table.errors(), table.errors())
            return Bins(between(table.axis().edges()), np.array(table.values(), float), {TOTAL: errors})
        return graph_bins(table)

    def matrix(self, key: str | None) -> np.ndarray:
        return self._get(key, "TH2[CSILFD]", "TH2").values()


def graph_bins(graph: Any) -> Bins:
    """A graph's errors along x are its bins."""
    sides = ("low", "high") if "Asymm" in graph.classname else ("", "")
    x, y, left, right, down, up = (
        np.array(graph.member(name), float)
        for name in ("fX", "fY", *(f"fE{axis}{side}" for axis in "XY" for side in sides))
    )
    return Bins(around(x, left, right), y, {TOTAL: both_ways(down, up)})
