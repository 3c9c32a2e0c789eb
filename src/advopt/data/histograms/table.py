"""One measured table, and how simulated events fill it."""

import copy
import math
from typing import Any, Literal, get_args

import numpy as np

from advopt.data.containers import numbers
from advopt.data.histograms.counts import are_counts
from advopt.data.histograms.covariance import completed, square
from advopt.data.histograms.tabulated import Tabulated
from advopt.data.mixed import Column, Ragged
from advopt.errors import InputError

Normalization = Literal["event", "area", "mean", "absolute", "whole"]
FILLED = [kind for kind in get_args(Normalization) if kind != "whole"]  # by events
MAX_BINS = 3000  # of all tables together: a fit takes time with the cube of this
SEAM = 1e-3  # of a bin's width: a smaller gap or overlap comes from rounded edges
UNIT = 0.02  # a published unit area is this close to 1, given rounding and a little overflow
FAR = 0.2  # and a sum that is off by more than this is not meant to be 1
CERTAIN = 5  # standard deviations


class Histogram:
    """One table of bins. A bin holds the values from its lower edge up to, but not including, its upper edge.

    Whole numbers with no errors, or with their roots as errors, are counts. Bins whose value is missing (NaN)
    are left out. So are empty bins with no error, unless the table holds counts.

    Args:
        name: For reports.
        edges: k + 1 increasing edges, or k rows of (low, high) if there are gaps.
        values: One per bin.
        errors: Each bin's total standard deviation, or k rows of (down, up), which are averaged.
            Counts need none.
        normalization: "event" for entries per event. "area" if only the shape counts. "mean" for a single
            value that is the observable's mean per event, or that of its sum if it is a list. Counts
            are a shape with a free total, or under "event" the entries of one event. A mean is no count.
            "absolute", in a channel with rates, for counts or cross sections: rate times entries per event.
            "whole" for a table that is compared as it is with the simulator's table of the same name.
        density: Whether the values are divided by the bins' widths. It is required where it matters, unless
            the values show it: by adding up to 1 in a table of shapes, or by being counts.
        observable: The simulator's column, by name or position. By default, its only one, or else the one
            that is called like the table.
        covariance: Between the bins. With `errors`, it may hold correlations, or only a part of the errors.
        weight: Multiplies the table's chi-squared in the fit. With 0, the table is only reported.
        precision: Relative, of edges that a file has rounded. A value that may lie on one counts as on it.

    Attributes:
        edges: Shape (k, 2), for the k bins that are kept.
        given: All bins as they were given, the empty and missing ones too.
        kept: Which of the given bins those are.
        poisson: Whether the values are counts, each with the Poisson law around what `predict` gives. Their
            `errors` and `covariance`, from max(count, 1), then serve only for display and checks.
    """

    def __init__(
        self,
        name: str,
        edges: Any,
        values: Any,
        errors: Any = None,
        *,
        normalization: Normalization = "whole",
        density: bool | None = None,
        observable: str | int | None = None,
        covariance: Any = None,
        weight: float = 1.0,
        precision: float = 0.0,
    ) -> None:
        self.name, self.normalization, self.observable = str(name), normalization, observable
        self._precision = precision
        try:
            _check_settings(normalization, density, observable, weight)
            values = np.atleast_1d(numbers(values, "its values")).astype(float)
            if values.ndim != 1 or np.isinf(values).any():
                raise InputError("its values must be one finite number per bin")
            self._given_edges = _bins(edges, len(values))
            errors = None if errors is None else _sides(errors, len(values))
            self.poisson = normalization != "mean" and covariance is None and _counted(values, errors)
            self._published = None if errors is None else np.nan_to_num(errors)
            self._set_bins(values, errors, covariance)
            self.weight, self.density = float(weight), self._settled_density(density)
            spread = np.zeros(len(values))
            spread[self.kept] = np.sqrt(self.values) if self.poisson else self.errors
            known = None if self.whole and density is None else self.density
            self.given = Tabulated(self._given_edges, values, spread, known)
            if normalization == "mean" and len(self) > 1:
                raise InputError(f"a mean is a single value, but there are {len(self)}")
            if normalization == "area" and (len(self) < 2 or self.area <= 0):
                raise InputError("a shape needs at least two bins, and a positive area")
        except InputError as error:
            raise InputError(f"the table {self.name!r} cannot be used: {error}") from None

    def _set_bins(self, values: np.ndarray, sides: np.ndarray | None, covariance: Any) -> None:
        errors = None if sides is None else sides.mean(axis=1)
        if self.poisson:
            errors = np.sqrt(np.maximum(values, 1))
        if errors is None and covariance is None and self.whole:
            errors = np.zeros(len(values))
        if errors is None and covariance is None:
            what = "a mean is no count" if self.normalization == "mean" else "its values are not counts"
            raise InputError(f"it has neither errors nor a covariance, and {what}")
        self.kept = ~np.isnan(values)
        if errors is not None:
            self.kept &= (values != 0) | (errors > 0)
        elif np.shape(covariance) == (len(values), len(values)):
            self.kept &= (values != 0) | (numbers(np.diagonal(covariance), "the covariance") > 0)
        check_size(int(self.kept.sum()), "it has")
        self.edges, self.values = _joined(self._given_edges[self.kept]), values[self.kept]
        errors = None if errors is None else errors[self.kept]
        if errors is not None and (covariance is not None or not self.whole):
            self._check_errors(errors)
        self.correlated = covariance is not None
        if errors is not None and covariance is None:
            self._spread = errors
        else:
            self._spread = completed(square(covariance, self.kept), errors)
        if not self.whole:  # which may be a simulator's
            self._check_errors(self.errors)
            self._thresholds = _thresholds(self.edges, self._precision)

    def check_errors(self) -> None:
        """Refuse what a simulator's table may have, but a measured one may not: no values, or no errors."""
        try:
            self._check_errors(self.errors)
        except InputError as error:
            raise InputError(f"the table {self.name!r} cannot be used: {error}") from None

    def _check_errors(self, errors: np.ndarray) -> None:
        if not len(errors):
            raise InputError("no bin holds a value: each is missing, open or out of range")
        if (bad := np.flatnonzero(~((errors > 0) & np.isfinite(errors)))).size:
            low, high = self.edges[bad[0]]
            raise InputError(
                f"the bin from {low:g} to {high:g} has the error {errors[bad[0]]:g}; give it a positive "
                "error, or leave the bin out"
            )

    def _settled_density(self, density: bool | None) -> bool:
        widths = self.edges[:, 1] - self.edges[:, 0]
        if self.normalization == "mean":
            return False
        if self.whole:
            return bool(density)
        if np.allclose(widths, widths[0] if self.normalization == "area" else 1, rtol=SEAM, atol=0):
            return bool(density)  # it makes no difference
        area, total = self.values @ widths, self.values.sum()
        sums = f"the values add up to {total:.4g}, and times the bins' widths to {area:.4g}"
        shown = None
        if self.poisson:
            shown = False
        elif self.normalization == "area" and min(abs(area - 1), abs(total - 1)) < UNIT:
            shown = True if abs(total - 1) > FAR else False if abs(area - 1) > FAR else None
        elif not (self.values % 1).any() and np.allclose(self.errors**2, self.values, rtol=UNIT):
            shown = False  # counts with a covariance
        if density is None and shown is None:
            raise InputError(f"say with `density` whether its values are divided by the bins' widths; {sums}")
        if density and self.poisson and self._published is None:
            raise InputError("values that are divided by the bins' widths are not counts, and need errors")
        if None not in (density, shown) and density != shown:
            raise InputError(f"`density` is {density}, but {sums}")
        return bool(shown if density is None else density)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"Histogram({self.name!r}, {len(self)} bins, normalization={self.normalization!r})"

    @property
    def whole(self) -> bool:
        return self.normalization == "whole"

    @property
    def errors(self) -> np.ndarray:
        return np.sqrt(self._spread.diagonal()) if self.correlated else self._spread

    @property
    def covariance(self) -> np.ndarray:
        return self._spread if self.correlated else np.diag(self._spread**2)

    @property
    def divisors(self) -> np.ndarray:
        """What each bin's entries are divided by."""
        return self.edges[:, 1] - self.edges[:, 0] if self.density else np.ones(len(self))

    @property
    def area(self) -> float:
        return float(self.values @ self.divisors)

    @property
    def freedom(self) -> int:
        return len(self) - (self.normalization == "area")

    def arguments(self) -> dict[str, Any]:
        """What makes this table again, as JSON can store it."""
        spread: dict[str, Any] = {"covariance" if self.correlated else "errors": self._spread.tolist()}
        if self.poisson:
            spread = {"errors": None if self._published is None else self._published[self.kept].tolist()}
        settings = ("name", "normalization", "density", "observable", "weight")
        bins = {"edges": self.edges.tolist(), "values": self.values.tolist()}
        return {name: getattr(self, name) for name in settings} | bins | spread

    def with_normal_errors(self) -> "Histogram":
        """The table with its errors taken as given. Counts then lose the empty bins that have no error."""
        if not self.poisson:
            return self
        values, errors = np.full(len(self.kept), np.nan), self._published
        values[self.kept] = self.values
        if errors is None or not errors[self.kept].any():
            errors = _sides(np.sqrt(np.maximum(values, 1)), len(values))
        table = copy.copy(self)
        table.poisson = False
        table._set_bins(values, errors, None)
        return table

    def check(self, column: Column) -> None:
        """Refuse a column that cannot give this table at any parameters."""
        if self.normalization == "event" and not isinstance(column, Ragged):
            error = math.sqrt(max(self.divisors @ self.covariance @ self.divisors, 0))
            if self.area > 1 + FAR + CERTAIN * error:
                raise InputError(
                    f"the table {self.name!r} holds {self.area:.4g} entries per event, but its observable is "
                    "one number per event; check its `normalization` and `density`. For counts or cross "
                    "sections, use 'area' to fit their shape, or 'absolute' in a Channel with rates"
                )

    def entries(self, column: Column) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Of the entries that lie in a bin: their positions, their bins, and what they add if not 1."""
        values = column.entries if isinstance(column, Ragged) else column
        if self.normalization == "mean":
            return np.arange(len(values)), np.zeros(len(values), np.intp), values
        # In the values' own precision, so that 0.7 lies on the edge 0.7 in float32 too.
        places = np.searchsorted(self._thresholds.astype(values.dtype), values, side="right")
        inside = np.flatnonzero(places & 1)  # above a lower edge and below the next upper one
        return inside, places[inside] >> 1, None

    def predict(self, counts: np.ndarray) -> np.ndarray:
        """From mean entries per event (..., k) to the table's units."""
        return counts * self._scale(counts) / self.divisors

    def jacobian(self, counts: np.ndarray) -> np.ndarray:
        """Of `predict`, shape (..., k, k)."""
        scale = self._scale(counts)
        shares = counts * scale / self.area if self.normalization == "area" else np.zeros_like(counts)
        return (np.eye(len(self)) - shares[..., None]) * (scale / self.divisors)[..., None]

    def _scale(self, counts: np.ndarray) -> np.ndarray:
        total = counts.sum(axis=-1, keepdims=True)
        if self.normalization != "area":
            return np.ones_like(total)
        return np.divide(self.area, total, out=np.zeros_like(total), where=total > 0)


def check_size(bins: int, what: str = "the tables have") -> None:
    if bins > MAX_BINS:
        raise InputError(f"{what} {bins:,} bins, but at most {MAX_BINS:,} can be fitted; merge some of them")


def _counted(values: np.ndarray, errors: np.ndarray | None) -> bool:
    present = ~np.isnan(values)
    return are_counts(values[present], None if errors is None else errors[present])


def _check_settings(normalization: Any, density: Any, observable: Any, weight: Any) -> None:
    if normalization == "whole" and observable is not None:
        raise InputError(f"with an observable, it needs a `normalization`: one of {FILLED}")
    if normalization not in get_args(Normalization):
        raise InputError(
            f"its normalization is one of {list(get_args(Normalization))}, got {normalization!r}"
        )
    if density not in (None, True, False):
        raise InputError(f"`density` is true or false, got {density!r}")
    if isinstance(observable, bool) or not isinstance(observable, str | int | None):
        raise InputError(f"its observable is a column's name or position, got {observable!r}")
    if not (isinstance(weight, int | float | np.number) and 0 <= float(weight) < math.inf):
        raise InputError(f"its weight must be a number of at least 0, got {weight!r}")


def _bins(edges: Any, count: int) -> np.ndarray:
    edges = numbers(edges, "its edges").astype(float)
    if edges.shape == (count + 1,):
        edges = np.column_stack([edges[:-1], edges[1:]])
    if edges.shape != (count, 2):
        raise InputError(
            f"{count} values need {count + 1} edges, or {count} rows of (low, high); "
            f"the edges have the shape {edges.shape}"
        )
    return edges


def _joined(edges: np.ndarray) -> np.ndarray:
    if not np.isfinite(edges).all():
        raise InputError("its edges must be finite numbers; close an open bin, or leave it out")
    widths = edges[:, 1] - edges[:, 0]
    seams = np.abs(edges[1:, 0] - edges[:-1, 1]) < SEAM * np.minimum(widths[1:], widths[:-1])
    edges[:-1, 1][seams] = edges[1:, 0][seams]
    if (bad := np.flatnonzero((widths <= 0) | (edges[:, 0] < np.r_[-np.inf, edges[:-1, 1]]))).size:
        low, high = edges[bad[0]]
        raise InputError(
            f"bins must have a width, increase and not overlap; that from {low:g} to {high:g} fails"
        )
    return edges


def _thresholds(edges: np.ndarray, precision: float) -> np.ndarray:
    """The edges in a row, each lowered to the short decimal that it stands for, or by its uncertainty."""
    distinct, places = np.unique(edges.ravel(), return_inverse=True)
    gaps = np.diff(distinct)
    before, after = np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]]
    sizes = np.abs(distinct) + np.maximum(before, after)
    slack = np.minimum(precision * sizes, SEAM * np.minimum(before, after))
    decimals = np.floor(-np.log10(np.maximum(10 * slack, 1e-300))).astype(int)
    short = np.array([round(edge, n) for edge, n in zip(distinct.tolist(), decimals.tolist(), strict=True)])
    return np.where(np.abs(short - distinct) <= slack, np.minimum(short, distinct), distinct - slack)[places]


def _sides(errors: Any, count: int) -> np.ndarray:
    """Shape (count, 2): down and up."""
    errors = np.atleast_1d(numbers(errors, "its errors")).astype(float)
    if errors.shape == (count, 2):
        return np.abs(errors)
    if errors.shape != (count,):
        raise InputError(f"there are {count} values, but the errors have the shape {errors.shape}")
    return np.column_stack([errors, errors])
