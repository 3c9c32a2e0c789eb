"""All tables that a generator wrote to one YODA or ROOT file."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from advopt.data.histograms.paths import matching
from advopt.data.histograms.tabulated import Tabulated
from advopt.data.readers.binned.bins import Bins
from advopt.data.readers.binned.files import open_source, reading
from advopt.data.readers.binned.uncertainties import combined
from advopt.data.readers.binned.whole import as_drawn


def read_output(
    path: str | Path, names: Iterable[str] | None = None
) -> tuple[dict[str, Tabulated], int | None]:
    """The tables by their paths, and the number of events if the file records it.

    Values and edges are in the form that `HistogramFile` gives a whole table. Rivet's /RAW copies, its
    temporary objects and its weight variations are left out, as is anything with two or more axes.

    Args:
        names: Read only the tables that are `matching` these. One that the file lacks is passed over.
    """
    with reading(str(path), None):
        source = open_source(str(path))
        keys = source.keys()
        if names is not None:
            keys = list(dict.fromkeys(key for name in names for key in matching(name, keys)))
        return {key: _tabulated(bins) for key, bins in source.several(keys)}, source.events()


def _tabulated(bins: Bins) -> Tabulated:
    bins = as_drawn(bins)
    sides, order = combined(bins.shifts), np.argsort(bins.edges[:, 0], kind="stable")
    errors = np.zeros(len(order)) if sides is None else np.nan_to_num(sides.mean(axis=1), posinf=0)
    values = np.where(np.isfinite(bins.values), bins.values, np.nan)
    return Tabulated(bins.edges[order], values[order], errors[order], bins.density)
