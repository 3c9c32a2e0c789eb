"""One measured table, and how simulated events fill it."""

import copy
import math
from typing import Any, Literal, get_args

import numpy as np

from advopt.data.containers import numbers
from advopt.data.histograms.counts import are_counts
from advopt.data.histograms.covariance import completed, lacking, square
from advopt.data.histograms.edges import SEAM, joined, paired, thresholds
from advopt.data.histograms.filling import Columns, Filling, Fills, check_name
from advopt.data.histograms.systematics import Breakdown, Systematic, stated
from advopt.data.histograms.tabulated import Tabulated
from advopt.errors import InputError

Normalization = Literal["event", "area", "mean", "profile", "absolute", "whole"]
FILLED = [kind for kind in get_args(Normalization) if kind != "whole"]  # by events
MAX_BINS = 3000  # of all tables together: a fit takes time with the cube of this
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
            "profile" for the mean of `averaged` over each bin's entries.
            "whole" for a table that is compared as it is with the simulator's table of the same name.
        density: Whether the values are divided by the bins' widths. It is required where it matters, unless
            the values show it: by adding up to 1 in a table of shapes, or by being counts.
        observable: The simulator's column, by name or position. By default, its only one, or else the one
            that is called like the table.
        covariance: Between the bins. With `errors`, it may hold correlations, or only a part of the errors.
        weight: Multiplies the table's chi-squared in the fit. With 0, the table is only reported.
        averaged: Of a profile, the column whose mean it holds.
        entry_weight: A column that weighs each entry, and not the number of events that they are divided by.
        where: A cut such as "nch >= 2 and pt > 0.5". Conditions on lists drop entries, and others events.
        systematics: Further sources of error that move all bins together, with those of other tables that
            have their name. Each is a fraction, as in {"lumi": 0.05}, or a signed shift per bin.
        breakdown: From a file, the sources that `errors` include.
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
        averaged: str | int | None = None,
        entry_weight: str | int | None = None,
        where: str | None = None,
        systematics: Any = None,
        breakdown: Breakdown | None = None,
        precision: float = 0.0,
    ) -> None:
        self.name, self.normalization, self.observable = str(name), normalization, observable
        self._precision = precision
        try:
            _check_settings(normalization, density, observable, weight)
            self.filling = Filling(averaged, entry_weight, where)
            _check_filling(normalization, self.filling)
            values = np.atleast_1d(numbers(values, "its values")).astype(float)
            if values.ndim != 1 or np.isinf(values).any():
                raise InputError("its values must be one finite number per bin")
            self._given_edges = paired(edges, len(values))
            errors = None if errors is None else _sides(errors, len(values))
            self._means = normalization in ("mean", "profile")
            plain = not self._means and entry_weight is None and covariance is None
            self.poisson = plain and _counted(values, errors)
            self._systematics = stated({} if systematics is None else systematics, values)
            self._breakdown = None if self.poisson else breakdown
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
            what = "a mean is no count" if self._means else "its values are not counts"
            raise InputError(f"it has neither errors nor a covariance, and {what}")
        self.kept = ~np.isnan(values)
        if errors is not None:
            self.kept &= (values != 0) | (errors > 0)
        elif np.shape(covariance) == (len(values), len(values)):
            self.kept &= (values != 0) | (numbers(np.diagonal(covariance), "the covariance") > 0)
        check_size(int(self.kept.sum()), "it has")
        self.edges, self.values = joined(self._given_edges[self.kept]), values[self.kept]
        errors = None if errors is None else errors[self.kept]
        if errors is not None and (covariance is not None or not self.whole):
            self._check_errors(errors)
        self.correlated = covariance is not None
        if errors is not None and covariance is None:
            self._spread = errors
        else:
            self._spread = completed(matrix := square(covariance, self.kept), errors)
            if self._breakdown and errors is not None:
                room = np.zeros(len(values))
                room[self.kept] = lacking(matrix, errors)
                self._breakdown = self._breakdown.within(room, np.where(self.kept, values, 0))
        if not self.whole:  # which may be a simulator's
            self._check_errors(self.errors)
            self._thresholds = thresholds(self.edges, self._precision)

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
        if self._means:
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
    def systematics(self) -> list[Systematic]:
        """Those that `errors` and `covariance` lack."""
        return [source[self.kept] for source in self._systematics]

    @property
    def breakdown(self) -> Breakdown:
        """Those that they include, as if each bin had its own."""
        return self._breakdown[self.kept] if self._breakdown else Breakdown([], np.zeros(len(self)))

    @property
    def counted(self) -> bool:
        """Whether each entry adds something positive to its bin."""
        return not self._means and (self.filling.entry_weight is None or bool((self.values >= 0).all()))

    @property
    def denominators(self) -> int:
        """How many sums it needs besides its bins': a profile's entries, or the events that pass its cut."""
        if self.normalization == "profile":
            return len(self)
        return int(self.filling.where is not None and self.normalization in ("event", "mean"))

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
        sources = {
            "systematics": [source.arguments() for source in self.systematics],
            "breakdown": self.breakdown.sources and self.breakdown.arguments(),
        }
        optional = self.filling.arguments() | {name: value for name, value in sources.items() if value}
        return {name: getattr(self, name) for name in settings} | bins | spread | optional

    @classmethod
    def restore(cls, fields: dict[str, Any]) -> "Histogram":
        """From its `arguments`."""
        sources: dict[str, Any] = {
            "systematics": [*map(Systematic.restore, fields.get("systematics", ()))],
            "breakdown": Breakdown.restore(fields["breakdown"]) if "breakdown" in fields else None,
        }
        return cls(**fields | sources)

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

    def _fills(self, columns: Columns) -> Fills:
        if self.whole:
            raise InputError(
                f"to be filled with events, the table {self.name!r} needs a `normalization`: one of {FILLED}"
            )
        default = 0 if len(columns.names) == 1 else self.name
        try:
            return self.filling(default if self.observable is None else self.observable, columns)
        except InputError as error:
            raise InputError(f"the table {self.name!r} {error}") from None

    def check(self, columns: Columns) -> None:
        """Refuse columns that cannot give this table at any parameters."""
        single = not self._fills(columns).listed and self.filling.entry_weight is None
        if self.normalization == "event" and single:
            error = math.sqrt(max(self.divisors @ self.covariance @ self.divisors, 0))
            if self.area > 1 + FAR + CERTAIN * error:
                raise InputError(
                    f"the table {self.name!r} holds {self.area:.4g} entries per event, but its observable is "
                    "one number per event; check its `normalization` and `density`. For counts or cross "
                    "sections, use 'area' to fit their shape, or 'absolute' in a Channel with rates"
                )

    def sums(self, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
        """What each event adds to the bins (n, k), and to the table's own `denominators`."""
        fills = self._fills(columns)
        values, cut = fills.observable, fills.passing[:, None][:, : self.denominators]
        if self.normalization == "mean":
            return np.bincount(fills.events, fills.weights * values, columns.events)[:, None], cut
        # In the values' own precision, so that 0.7 lies on the edge 0.7 in float32 too.
        places = np.searchsorted(self._thresholds.astype(values.dtype), values, side="right")
        inside = np.flatnonzero(places & 1)  # above a lower edge and below the next upper one
        bins, weights = places[inside] >> 1, fills.weights[inside]

        def summed(terms: np.ndarray) -> np.ndarray:
            cells = fills.events[inside] * len(self) + bins
            return np.bincount(cells, terms, columns.events * len(self)).reshape(-1, len(self))

        if fills.averaged is None:
            return summed(weights), cut
        return summed(weights * (fills.averaged[inside] - self.values[bins])), summed(weights)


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
    check_name(observable, "its observable")
    if not (isinstance(weight, int | float | np.number) and 0 <= float(weight) < math.inf):
        raise InputError(f"its weight must be a number of at least 0, got {weight!r}")


def _check_filling(normalization: Normalization, filling: Filling) -> None:
    if (normalization == "profile") != (filling.averaged is not None):
        raise InputError(
            "the normalization 'profile' and `averaged`, the column whose mean it holds, go together"
        )
    if normalization == "whole" and (given := list(filling.arguments())):
        raise InputError(f"with `{given[0]}`, it needs a `normalization`: one of {FILLED}")


def _sides(errors: Any, count: int) -> np.ndarray:
    """Shape (count, 2): down and up."""
    errors = np.atleast_1d(numbers(errors, "its errors")).astype(float)
    if errors.shape == (count, 2):
        return np.abs(errors)
    if errors.shape != (count,):
        raise InputError(f"there are {count} values, but the errors have the shape {errors.shape}")
    return np.column_stack([errors, errors])
