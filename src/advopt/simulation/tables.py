"""The output of a simulator that fills histograms itself, and how it is matched to measured tables."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np

from advopt.data.histograms import Comparison, Histogram, Histograms
from advopt.data.histograms.paths import matching
from advopt.data.histograms.tabulated import Tabulated
from advopt.data.samples import Samples
from advopt.errors import InputError

SAME_EDGE = 0.02  # of a bin's width: published edges are rounded
ROUNDING = 1e-4  # relative, of numbers in a text file
PLAINLY_COUNTS = 10  # entries; with fewer, a ratio can look like a count by chance
LISTED = 5  # names in a message
_STRETCH = re.compile(r"(.+)#\d+:\d+")  # some of a table's bins, as a weights file picks them


@dataclass(frozen=True, eq=False, kw_only=True)
class Tables(Samples):
    """Events of which nothing is known but the tables that they filled. Their `values` have no columns."""

    tables: Mapping[str, Tabulated]

    @classmethod
    def filled(cls, tables: Mapping[str, Tabulated], events: int) -> "Tables":
        return cls(np.zeros((events, 0)), tables=tables)

    def arrays(self) -> dict[str, np.ndarray]:
        """For the store. A row of `bins` holds two edges, a value and an error."""
        tables = self.tables.values()
        return {
            "values": self.values,
            "names": np.array(list(self.tables)),
            "lengths": np.array([len(table.values) for table in tables]),
            "density": np.array([-1 if table.density is None else int(table.density) for table in tables]),
            "bins": np.vstack(
                [np.column_stack([table.edges, table.values, table.errors]) for table in tables]
            ),
        }

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray]) -> "Tables":
        parts = np.split(arrays["bins"], arrays["lengths"].cumsum()[:-1])
        tables = {
            str(name): Tabulated(bins[:, :2], bins[:, 2], bins[:, 3], None if density < 0 else bool(density))
            for name, bins, density in zip(arrays["names"], parts, arrays["density"], strict=True)
        }
        return cls.filled(tables, len(arrays["values"]))

    def aligned(self, observed: Histograms) -> tuple[np.ndarray, np.ndarray]:
        """The values and errors (k,) in the observed bins and units. NaN where there is no value.

        Raises:
            InputError: With every table that is missing, or has other bins.
        """
        parts, problems = [], []
        for table in observed.tables:
            try:
                own = self.tables[_counterpart(table, list(self.tables))]
                parts.append(_converted(own, table, len(self)))
            except InputError as error:
                problems.append(f"the table {table.name!r} {error}")
        if problems:
            raise InputError(". Also, ".join(problems))
        values, errors = np.hstack(parts)
        return values, errors

    def compared(self, observed: Histograms) -> Comparison:
        """With its own errors, as if the bins were independent. One with no value has an error of 100%."""
        values, errors = self.aligned(observed)
        errors = np.where(np.isnan(values), observed.values, errors)
        return observed.compare(np.nan_to_num(values), np.diag(errors**2))


def tables_in(output: Any) -> Mapping[str, Tabulated] | None:
    """The tables that a simulator has returned, by name. None if it has returned something else."""
    if isinstance(output, Mapping):
        return dict(output) if output and all(isinstance(t, Tabulated) for t in output.values()) else None
    if isinstance(output, Histogram):
        output = [output]
    if isinstance(output, list | tuple) and output and isinstance(output[0], Histogram):
        output = Histograms(output)
    return {table.name: table.given for table in output.tables} if isinstance(output, Histograms) else None


def content(samples: Samples) -> np.ndarray:
    """The numbers that tell one call's output from another's."""
    return samples.arrays()["bins"] if isinstance(samples, Tables) else samples.values


def merged(parts: Sequence[Tables]) -> Tables:
    """Of calls at one point, as one call would have filled them. Counts add up, and all else is averaged."""
    sizes, tables = np.array([len(part) for part in parts])[:, None], {}
    for name, first in parts[0].tables.items():
        own = [part.tables.get(name) for part in parts]
        alike = [table for table in own if table and np.array_equal(table.edges, first.edges)]
        if len(alike) < len(parts):
            raise InputError(f"the table {name!r} is missing from some calls, or has other bins there")
        values, errors = np.array([(table.values, table.errors) for table in alike]).swapaxes(0, 1)
        shares = np.where(np.isnan(values), 0, sizes)
        shares = shares / shares.sum(0).clip(min=1)
        if sum(map(entries, alike)) >= PLAINLY_COUNTS:
            shares = np.ones_like(shares)
        total = np.where(np.isnan(values).all(0), np.nan, np.nansum(shares * values, 0))
        tables[name] = Tabulated(first.edges, total, np.linalg.norm(shares * errors, axis=0), first.density)
    return Tables.filled(tables, int(sizes.sum()))


def sought(table: Histogram) -> list[str]:
    """The names by which an observed table finds its simulated one, the best first."""
    names = [name for name in (table.observable, table.name) if isinstance(name, str)]
    return [*names, *(found[1] for name in names if (found := _STRETCH.fullmatch(name)))]


def _counterpart(table: Histogram, names: list[str]) -> str:
    wanted = sought(table)
    found = next(filter(None, (matching(name, names) for name in wanted)), [])
    if len(found) > 1:
        raise InputError(f"matches {found[:LISTED]}; give its whole path")
    if not found:
        closest = get_close_matches(wanted[0], names, 1, cutoff=0)
        raise InputError(f"is not among the {len(names)} simulated ones; the closest is {closest}")
    return found[0]


def _converted(own: Tabulated, table: Histogram, events: int) -> np.ndarray:
    """Values and errors (2, k) in the bins of the observed table."""
    rows = _rows(own, table)
    bins, widths = np.array([own.values[rows], own.errors[rows]]), np.diff(own.edges[rows])[:, 0]
    if table.normalization == "mean":
        return bins
    density = False if own.density is None and entries(own) else own.density  # ROOT does not say
    if density is not None and table.given.density is not None:
        bins = bins * widths ** (int(density) - int(table.given.density))
    if table.normalization == "area":
        area = bins[0] @ table.divisors
        return bins * (table.area / area if area > 0 else np.nan)
    if table.normalization == "event":
        return bins / events if entries(own) else bins
    if entries(own) >= PLAINLY_COUNTS:
        raise InputError(
            "is simulated as plain counts, which grow with the size of a call; let the simulator divide "
            "them by its events, or give the observed table the normalization 'area' or 'event'"
        )
    return bins


def _rows(own: Tabulated, table: Histogram) -> np.ndarray:
    """Where the observed bins are among the simulated ones, of which there may be more."""
    if len(own.values) == len(table.kept) == 1:  # a counter has no edges
        return np.zeros(1, int)
    if not len(own.values):
        raise InputError("is simulated without any bins")
    with np.errstate(invalid="ignore"):
        offsets = np.nan_to_num(np.abs(own.edges - table.edges[:, None]).max(axis=2), nan=np.inf)
    wrong = offsets.min(axis=1) > SAME_EDGE * np.diff(table.edges)[:, 0]
    if wrong.any():
        (low, high), nearest = table.edges[wrong][0], own.edges[offsets[wrong][0].argmin()]
        raise InputError(
            f"has other bins than the simulated one: it has {low:g} to {high:g}, where that has "
            f"{nearest[0]:g} to {nearest[1]:g}"
        )
    return offsets.argmin(axis=1)


def entries(table: Tabulated) -> int:
    """Its entries, if its sums are whole numbers with their roots as errors; otherwise 0."""
    filled = np.nan_to_num(table.values) != 0
    widths = np.diff(table.edges[filled])[:, 0] if table.density else 1
    sums, errors = table.values[filled] * widths, table.errors[filled] * widths
    return round(sums.sum()) * np.allclose([sums, errors**2], sums.round(), rtol=ROUNDING, atol=0)
