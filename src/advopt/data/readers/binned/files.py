"""Which tables of which files to fit, and what they measure. A config's `observed` has the same fields."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

import numpy as np

from advopt.data.histograms import Histogram, Histograms
from advopt.data.histograms.edges import SEAM
from advopt.data.histograms.systematics import Correlation, source_name
from advopt.data.histograms.table import Normalization, check_size
from advopt.data.readers.binned.bins import Bins, Source, around
from advopt.data.readers.binned.correlations import breakdown, names
from advopt.data.readers.binned.hepdata import YAML, HepData, HepDataCsv
from advopt.data.readers.binned.hepdata_csv import is_export
from advopt.data.readers.binned.root import RootObjects
from advopt.data.readers.binned.text import text_table
from advopt.data.readers.binned.uncertainties import combined
from advopt.data.readers.binned.whole import as_drawn
from advopt.data.readers.binned.yoda import Yoda
from advopt.errors import InputError, MissingExtraError

YODA = (".yoda", ".yoda.gz", ".yoda1", ".yoda1.gz")
HEPDATA = (*YAML, ".zip", ".tar", ".tar.gz", ".tgz")

T = TypeVar("T")
Sizes = dict[str, float | str | list[float]]


@dataclass
class Matrix:
    """A covariance or correlation matrix: a HEPData table, a ROOT TH2, or a square text table.

    Args:
        path: By default, the file of the table that it belongs to.
        key: Its name in a file that holds several things.
    """

    path: str | None = None
    key: str | None = None


@dataclass
class Table:
    """One table in a file. `Histogram` describes the fields that are not listed here.

    Args:
        key: Its name in a file that holds several. In a YODA file, the end of its path is enough.
        name: By default, the key or else the file's name. A whole table is named by its path in the file.
        path: Its own file, if the tables are in several.
        columns: Of a text table: the lower edge, upper edge, value and errors. Of HEPData's: the variable.
        errors: The sources of error to add in quadrature. By default all, or the total if one is listed.
        range: Use only the bins whose centres lie between these two numbers.
        width: Of each bin, if the file gives only points. By default their spacing, if that is even.
        systematics, correlations: As for the whole file, whose entries they replace.
    """

    normalization: Normalization = "whole"
    observable: str | int | None = None
    key: str | None = None
    density: bool | None = None
    weight: float = 1.0
    name: str | None = None
    path: str | None = None
    columns: list[str | int] | None = None
    errors: list[str] | None = None
    covariance: Matrix | None = None
    range: tuple[float, float] | None = None
    width: float | None = None
    averaged: str | int | None = None
    entry_weight: str | int | None = None
    where: str | None = None
    systematics: Sizes | None = None
    correlations: dict[str, Correlation] | None = None


@dataclass
class HistogramFile:
    """Measured tables in YODA, HEPData, ROOT or text files.

    Args:
        path: The file of the tables that name none of their own. The suffix gives the format.
        tables: Which tables to use, and the simulator's observable for each. Dicts of their fields will do.
        theory: A relative uncertainty, such as 0.05, that is added to each bin's error in quadrature.
        covariance: Between all bins of all tables, in their order.
        decimal: The decimal mark of a text table, needed only where it is ambiguous.
        systematics: Further sources of error that move the bins of all tables together, such as {lumi: 5%}.
        correlations: For the file's own sources, by label: whether one moves all tables together (full), the
            bins of each (table), each bin alone (none), or that is not known (open).
    """

    path: str = ""
    tables: list[Table] = field(default_factory=list)
    theory: float = 0.0
    covariance: Matrix | None = None
    decimal: Literal[".", ","] | None = None
    systematics: Sizes | None = None
    correlations: dict[str, Correlation] | None = None

    def read(self) -> Histograms:
        if not self.tables or not isinstance(self.tables, list | tuple):
            raise InputError("`tables` must list the tables to use")
        source = cache(partial(open_source, decimal=self.decimal))
        wanted = [_built(Table, table) for table in self.tables]
        found = [self._bins(table, source) for table in wanted]
        if self.covariance or any(table.covariance for table in wanted):  # before any matrix is read
            check_size(sum(int((np.abs(bins.values) > 0).sum()) for bins in found))
        _check_correlations(self.correlations, found)
        tables = [self._histogram(table, bins, source) for table, bins in zip(wanted, found, strict=True)]
        measured = Histograms(tables, self.theory, _matrix(self.covariance, self.path, source))
        measured.check_errors()
        return measured

    def _bins(self, table: Table, source: Callable[[str], Source]) -> Bins:
        """With NaN for the values of open bins, and of those outside the table's range."""
        with reading(path := table.path or self.path, table.key):
            bins = source(path).bins(table.key, table.columns)
            if not len(bins.values):
                raise InputError("it has no bins")
            if table.normalization == "whole" and table.width is None:
                bins = as_drawn(bins)
            if None not in (table.density, bins.density) and table.density != bins.density:
                raise InputError("this format stores sums per bin; leave `density` out")
            edges = _edges(bins, table)
            centres, (low, high) = _centres(edges), table.range or (-np.inf, np.inf)
            values = np.where((centres < low) | (centres > high) | np.isinf(centres), np.nan, bins.values)
        return replace(bins, edges=edges, values=values)

    def _histogram(self, table: Table, bins: Bins, source: Callable[[str], Source]) -> Histogram:
        with reading(path := table.path or self.path, table.key):
            edges, values, errors = bins.edges, bins.values, combined(bins.shifts, table.errors)
            _check_correlations(table.correlations, [bins])
            settings = _by_name(self.correlations) | _by_name(table.correlations)
            record = f"{Path(path).expanduser().resolve()}{(bins.path or '').rpartition('/')[0]}"
            sources = breakdown(bins.shifts, table.errors, values, record, settings)
            systematics = _by_name(self.systematics) | _by_name(table.systematics)
        centres, whole = _centres(edges), table.normalization == "whole"
        # With a matrix, whose order is its own, bins that are out of order are refused instead.
        order: Any = (
            slice(None) if table.covariance or self.covariance else np.argsort(centres, kind="stable")
        )
        return Histogram(
            table.name or (bins.path if whole else None) or table.key or Path(path).stem,
            edges[order],
            values[order],
            None if errors is None else errors[order],
            normalization=table.normalization,
            density=table.density if bins.density is None else bins.density,
            observable=table.observable,
            covariance=_matrix(table.covariance, path, source),
            weight=table.weight,
            averaged=table.averaged,
            entry_weight=table.entry_weight,
            where=table.where,
            systematics=systematics,
            precision=bins.precision,
            breakdown=sources and sources[order],
        )


def open_source(name: str, decimal: str | None = None) -> Source:
    path = Path(name).expanduser()
    if path.is_dir() or path.name.lower().endswith(HEPDATA):
        return HepData(path)
    if path.name.lower().endswith(YODA):
        return Yoda(path)
    if path.suffix.lower() == ".root":
        return RootObjects(path)
    with path.open(encoding="utf-8-sig") as file:
        return HepDataCsv(path) if is_export(file.read(20)) else text_table(path, decimal)


def _by_name(given: Mapping[str, T] | None) -> dict[str, T]:
    if not isinstance(given, Mapping | None):
        raise InputError(f"`systematics` and `correlations` are dicts by the sources' names, got {given!r}")
    named = {source_name(str(label)): value for label, value in (given or {}).items()}
    if given and len(named) < len(given):
        raise InputError(f"two of {list(given)} are spellings of one source; rename one")
    return named


def _check_correlations(given: Mapping[str, Correlation] | None, found: list[Bins]) -> None:
    known = set().union(*(names(bins.shifts) for bins in found))
    for name, kind in _by_name(given).items():
        if name not in known:
            labels = list(dict.fromkeys(label for bins in found for label in bins.shifts))
            raise InputError(f"`correlations` names {name!r}, but the sources of error are {labels}")
        if kind not in get_args(Correlation):
            raise InputError(f"a correlation is one of {list(get_args(Correlation))}, got {kind!r}")


def _centres(edges: np.ndarray) -> np.ndarray:
    """Infinite for an open bin."""
    return np.where(np.isinf(edges).any(axis=1), np.inf, np.where(np.isinf(edges), 0, edges).mean(axis=1))


def _edges(bins: Bins, table: Table) -> np.ndarray:
    centres, points = _centres(bins.edges), ~(bins.edges[:, 0] != bins.edges[:, 1])
    if table.normalization == "mean":  # its edges serve only to draw it
        drawn = around(np.nan_to_num(centres, posinf=0), 0.5, 0.5)
        return np.where((points | ~np.isfinite(centres))[:, None], drawn, bins.edges)
    if np.isnan(centres[~np.isnan(bins.values)]).any():
        raise InputError("its bins need two edges each, or labels that are numbers or ranges such as 0 - 0.5")
    width, points = table.width, points & np.isfinite(centres)
    if width is None and not np.isnan(bins.values[points]).all():
        steps = np.diff(np.sort(centres[points]))
        if len(steps) < 2 or not steps[0] or not np.allclose(steps, steps[0], rtol=SEAM, atol=0):
            raise InputError("it gives points and not bins; give their `width`")
        width = steps.mean()
    if width is None:
        return bins.edges
    return np.where(points[:, None], around(centres, width / 2, width / 2), bins.edges)


def _matrix(given: Matrix | None, path: str, source: Callable[[str], Source]) -> np.ndarray | None:
    if given is None:
        return None
    matrix = _built(Matrix, given)
    with reading(path := matrix.path or path, matrix.key):
        return source(path).matrix(matrix.key)


def _built(kind: type[T], given: Any) -> T:
    if isinstance(given, kind):
        return given
    if not isinstance(given, Mapping):
        raise InputError(f"a {kind.__name__.lower()} is described by a dict of its fields, got {given!r}")
    try:
        return kind(**given)
    except TypeError as error:
        raise InputError(f"{dict(given)} cannot be used: {error}") from None


@contextmanager
def reading(path: str, key: str | None) -> Iterator[None]:
    if not path:
        raise InputError("give the `path` of the file that holds the tables")
    try:
        yield
    except MissingExtraError:
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        cause = getattr(error, "strerror", None) or error
        if type(error) in (KeyError, IndexError, TypeError, AttributeError):
            cause = f"it is not laid out as its format requires ({error!r})"
        if isinstance(error, UnicodeDecodeError):
            cause = "it is not UTF-8 text; save it as UTF-8"
        raise InputError(f"cannot read {f'{key!r} in ' if key else ''}{path}: {cause}") from error
