"""One form for whole tables, so that a measured one and a generator's can be compared bin by bin."""

from dataclasses import replace

import numpy as np

from advopt.data.readers.binned.bins import Bins, around, between


def as_drawn(bins: Bins) -> Bins:
    """As Rivet draws it: sums are divided by the bins' widths, and every point or label has a bin."""
    if bins.density is not False:
        return replace(bins, edges=_widened(bins.edges))
    widths = np.diff(bins.edges)
    shifts = {label: source / widths for label, source in bins.shifts.items()}
    return replace(bins, values=bins.values / widths[:, 0], shifts=shifts, density=True)


def _widened(edges: np.ndarray) -> np.ndarray:
    """Points get the width that keeps them apart. Labels that are no distinct numbers are counted from 1."""
    points = edges[:, 0] == edges[:, 1]
    if np.isnan(edges).any() or len(np.unique(edges, axis=0)) < len(edges):
        return between(np.arange(len(edges) + 1) + 0.5)
    if not points.any():
        return edges
    steps = np.diff(np.unique(edges[np.isfinite(edges)]))
    half = steps.min() / 2 if len(steps) else 0.5
    return np.where(points[:, None], around(edges[:, 0], half, half), edges)
