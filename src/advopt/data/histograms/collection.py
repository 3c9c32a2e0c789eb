"""All tables of a fit, as one vector of bins that is a function of means over events."""

import copy
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from advopt.data.histograms.comparison import Comparison, TableComparison, pearson_test, rescaled
from advopt.data.histograms.covariance import chi_squared, square
from advopt.data.histograms.errors import Errors
from advopt.data.histograms.filling import Columns
from advopt.data.histograms.ratios import Ratios
from advopt.data.histograms.systematics import Systematic
from advopt.data.histograms.table import Histogram, check_size
from advopt.data.means import weighted_mean
from advopt.data.samples import Samples
from advopt.errors import InputError, StoreError

CHUNK = 16_384  # events whose counts are in memory at a time
# Of the stored tables. Format 1 has no number, and lacks the empty bins of counts; 2 lacks systematics.
FORMAT_VERSION = 3


class Entries(NamedTuple):
    """In the tables' units: what a simulated entry adds to each bin, and the values whose noise is known."""

    sizes: np.ndarray
    measured: np.ndarray


class Histograms:
    """Measured tables, to pass to `calibrate` as the observed data.

    Args:
        tables: One `Histogram` or several, with different names.
        theory: A relative uncertainty, such as 0.05, that is added to each bin's error in quadrature.
        covariance: Between all bins of all tables, in their order, if the tables have none of their own.
            Counts then have normal errors.

    Attributes:
        values, weights: Shape (k,), for the k bins of all tables.
        errors: Shape (k,), as published but with the theory uncertainty and the tables' `systematics`.
        covariance: Shape (k, k), for the difference between `values` and `predict`. It is always invertible.
            In a table of shapes, what the errors say about the area has no effect on that difference.
            Its relative systematics are taken of the data; a fit needs `covariance_at` a prediction.
        counted: Shape (k,): which bins count entries, and do not hold a mean.
        poisson: Shape (k,): which bins hold observed counts.
        slices: Each table's bins among the k.
        freedom: The degrees of freedom of the tables whose weight is above 0.
    """

    def __init__(
        self, tables: Histogram | Sequence[Histogram], theory: float = 0.0, covariance: Any = None
    ) -> None:
        self.tables: list[Histogram] = _checked_tables(tables)
        if covariance is not None:
            self.tables = [table.with_normal_errors() for table in self.tables]
        check_size(sum(map(len, self.tables)))
        if not (isinstance(theory, int | float | np.floating) and 0 <= theory < 1):
            raise InputError(f"`theory` is a fraction from 0 to below 1, such as 0.05; got {theory!r}")
        self.theory = float(theory)
        ends = np.cumsum([len(table) for table in self.tables]).tolist()
        self.slices = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        self.values = np.concatenate([table.values for table in self.tables])
        self.weights = np.concatenate([np.full(len(table), table.weight) for table in self.tables])
        self.counted = np.concatenate([np.full(len(t), t.counted) for t in self.tables])
        self.poisson = np.concatenate([np.full(len(table), table.poisson) for table in self.tables])
        self.freedom = sum(table.freedom for table in self.tables if table.weight)

        self._uses: dict[str, int] = {}
        self._joint = None
        if covariance is not None:
            if any(table.correlated for table in self.tables):
                raise InputError("a covariance is given both for a table and for all tables; choose one")
            self._joint = square(covariance, np.concatenate([table.kept for table in self.tables]))
        if not any(table.whole for table in self.tables):  # those may be a simulator's
            self.check_errors()

    def check_errors(self) -> None:
        """Refuse errors that no fit can use. Whole tables pass until they are used as data."""
        _ = self._errors

    @cached_property
    def ratios(self) -> Ratios:
        return Ratios(self.tables, self.slices)

    @cached_property
    def _errors(self) -> Errors:
        return Errors(self.tables, self.slices, self.theory, self._joint)

    @property
    def errors(self) -> np.ndarray:
        return self._errors.totals

    @property
    def sources(self) -> list[list[Systematic]]:
        """For each table, those that move its bins together, or may."""
        return self._errors.sources

    def shifts(self, values: np.ndarray) -> np.ndarray:
        """The independent ways (k, s) in which the `sources` move the bins, if these values are true."""
        return self._errors.shifts(values, self._uses)

    @cached_property
    def covariance(self) -> np.ndarray:
        return self._errors.fixed + (shifts := self.shifts(self.values)) @ shifts.T

    def _parts(self) -> Iterator[tuple[Histogram, slice]]:
        return zip(self.tables, self.slices, strict=True)

    def __len__(self) -> int:
        """The number of bins."""
        return len(self.values)

    def __repr__(self) -> str:
        return f"Histograms({self.tables}, theory={self.theory})"

    def _arguments(self, tables: list[Histogram]) -> dict[str, Any]:
        joint = None if self._joint is None else self._joint.tolist()
        return {"tables": [t.arguments() for t in tables], "theory": self.theory, "covariance": joint}

    def identity(self) -> dict[str, Any]:
        """What a run's digest covers. It lacks what older formats lack, which `refuse_changed` compares."""
        self.check_errors()
        arguments = self._arguments([table.with_normal_errors() for table in self.tables])
        for table in arguments["tables"]:
            table.pop("breakdown", None)
        return arguments

    def refuse_changed(self, path: Path) -> None:
        """Refuse tables with this identity that were saved with other empty bins, or other correlations."""
        stored = json.loads(path.read_text(encoding="utf-8")) if path.is_file() else {}
        tables = [table.arguments() for table in self.tables]
        for since, what, read in ((2, "empty bins", itemgetter("edges")), (3, "correlations", _correlations)):
            if stored.get("format_version", 1) >= since and [*map(read, stored["tables"])] != [
                *map(read, tables)
            ]:
                raise StoreError(
                    f"{path.parent} holds a run with a different observed sample: its tables have other "
                    f"{what}. Choose another directory, or restore what changed to continue that run"
                )

    def save(self, path: Path, continued: bool = False) -> None:
        """Write everything about the tables. If a run is `continued`, they must be those that it had."""
        if continued:
            self.refuse_changed(path)
        stored = {"format_version": FORMAT_VERSION} | self._arguments(self.tables)
        path.write_text(json.dumps(stored), encoding="utf-8")

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> "Histograms":
        """From the JSON that `save` wrote."""
        if (version := stored.get("format_version", 1)) > FORMAT_VERSION:
            raise StoreError(f"the tables have format {version}; this advopt reads up to {FORMAT_VERSION}")
        return cls([*map(Histogram.restore, stored["tables"])], stored["theory"], stored["covariance"])

    def check(self, samples: Samples) -> None:
        """Refuse simulated events that cannot fill the tables."""
        columns = Columns(samples)
        for table in self.tables:
            table.check(columns)

    def sums(self, samples: Samples) -> np.ndarray:
        """What each event adds to each sum of `ratios`, shape (n, m), in float32 and unweighted."""
        sums = np.ones((len(samples), self.ratios.width), np.float32)
        if len(samples):
            columns = Columns(samples)
            for (table, bins), extra in zip(self._parts(), self.ratios.extras, strict=True):
                sums[:, bins], sums[:, extra] = table.sums(columns)
        return sums

    def counts(self, samples: Samples) -> np.ndarray:
        """Those of the bins themselves, shape (n, k): for a plain table, each event's entries."""
        return self.sums(samples)[:, : len(self)]

    def _with_events(self, means: np.ndarray) -> np.ndarray:
        means = np.asarray(means, float)
        return np.concatenate([means, np.ones_like(means[..., :1])], axis=-1)

    def predict(self, means: np.ndarray) -> np.ndarray:
        """From the means per event (..., m - 1) of all `sums` but the last to the tables' units (..., k).

        A table of shapes gets the data's area over its bins; if no entry fell in them, it is all zeros.
        """
        return self.ratios(self._with_events(means))

    def scales(self, means: np.ndarray) -> np.ndarray:
        """The factors (k,) by which `predict` multiplies the bins' own means."""
        scales = self.ratios.scales(self._with_events(means))
        return np.where((scales > 0) | self.ratios.profiled, scales, 1 / self.ratios.divisors)

    def jacobian(self, means: np.ndarray) -> np.ndarray:
        """Shape (..., k, m - 1): the derivative of `predict`'s bin i by the mean j."""
        return self.ratios.jacobian(self._with_events(means))[..., :-1]

    def covariance_at(self, expected: np.ndarray, prediction: np.ndarray | None = None) -> np.ndarray:
        """`covariance`, but with the variance that counts have if these values (k,) are expected.

        Args:
            prediction: What relative systematics are taken of, in the tables' units and with no floor. By
                default the data, which pulls a fit down.
        """
        counts = self.poisson * (np.maximum(expected, 0) + (self.theory * expected) ** 2)
        fixed = self._errors.fixed * ~(self.poisson | self.poisson[:, None]) + np.diag(counts)
        shifts = self.shifts(self.values if prediction is None else prediction)
        return fixed + shifts @ shifts.T

    def entry_sizes(self, sums: np.ndarray, squares: np.ndarray, otherwise: np.ndarray | float) -> np.ndarray:
        """What one simulated entry adds to each bin, from the sums (k,) of their sizes and of their squares.

        An empty bin takes after its neighbours. A mean has no entries.
        """
        sizes = self.counted * otherwise * np.ones(len(self))
        for bins in self.slices:
            if len(filled := np.flatnonzero(self.counted[bins] & (sums[bins] > 0))):
                known = squares[bins][filled] / sums[bins][filled]
                sizes[bins] = np.interp(np.arange(len(sums[bins])), filled, known)
        return sizes

    def pooled(self, prediction: np.ndarray, entries: np.ndarray) -> np.ndarray:
        """The likeliest values if data and prediction agree, and a simulated entry adds `entries` (k,)."""
        values = np.maximum(self.values, 0)
        ratio = entries * np.where(self.poisson, 1, values / self.errors**2)  # data's entries per simulated
        return (np.maximum(prediction, 0) + ratio * values) / (1 + ratio)

    def compare(
        self, prediction: np.ndarray, covariance: np.ndarray, fitted: int = 0, entries: Entries | None = None
    ) -> Comparison:
        """Chi-squared per table and overall, for a prediction in the tables' units and its covariance.

        Args:
            fitted: How many parameters were fitted to these tables.
            entries: With them, the prediction's noise is that of the expected entries, not of those it has.
        """
        sizes, measured = entries or (np.zeros(len(self)), prediction)
        expected, filled = self.pooled(prediction, sizes), measured > 0
        gains = np.sqrt(np.divide(expected, measured, out=np.ones(len(self)), where=filled & (sizes > 0)))
        noise = rescaled(covariance, gains) + np.diag(~filled * sizes * expected)
        for table, bins in self._parts():  # what belongs in a shape's empty bins has gone into its others
            if table.normalization == "area" and sizes[bins].any():
                moved = (expected[bins] * ~filled[bins]) @ table.divisors / table.area
                noise[bins, bins] += moved**2 * np.outer(prediction[bins], prediction[bins])
        if (blank := self.ratios.profiled & (noise.diagonal() == 0)).any():  # no entry, so no known mean
            noise += np.diag(blank * (self.values**2 + self.errors**2))
        total, residuals = self.covariance_at(expected, prediction) + noise, self.values - prediction
        # One entry where a small fraction is expected must not decide the test.
        floors = np.maximum(np.maximum(self.poisson, sizes**2) - total.diagonal(), 0)
        total, errors = total + np.diag(floors), np.sqrt(np.maximum(noise.diagonal(), sizes**2))
        tables = [
            TableComparison(
                table.name,
                table.observable,
                table.weight,
                table.edges,
                table.values,
                self.errors[bins],
                prediction[bins],
                errors[bins],
                chi_squared(residuals[bins], total[bins, bins]),
                table.freedom,
            )
            for table, bins in self._parts()
        ]
        used, ndf = self.weights > 0, self.freedom - int(fitted)
        kurtosis, own = (expected * (self.poisson + sizes**power) for power in (3, 1))
        test = pearson_test(
            residuals[used], total[np.ix_(used, used)], floors[used], kurtosis[used], ndf, own[used]
        )
        return Comparison(tables, test[0], ndf, test[1])

    def compare_events(self, events: Any, weights: Any = None, fitted: int = 0) -> Comparison:
        """`compare` for simulated events, in any form that a simulator may return, with their noise."""
        samples = Samples.of(events, weights)
        if (total := samples.event_weights.sum()) <= 0:
            raise InputError("the events' weights must add up to a positive number")
        self.check(samples)
        chunks = ((self.sums(part)[:, :-1], part.event_weights / total) for part in samples.chunks(CHUNK))
        mean, noise = weighted_mean(chunks, samples.effective_size)
        squares = noise.diagonal() + mean**2 / samples.effective_size
        sizes = self.entry_sizes(mean, squares, 1 / samples.effective_size) * self.scales(mean)
        prediction, jacobian = self.predict(mean), self.jacobian(mean)
        return self.compare(prediction, jacobian @ noise @ jacobian.T, fitted, Entries(sizes, prediction))


def _checked_tables(given: Any) -> list[Histogram]:
    tables = list(given) if isinstance(given, list | tuple) else [given]
    if not tables or not all(isinstance(table, Histogram) for table in tables):
        raise InputError(f"the tables must be a list of Histogram objects, got {given!r:.200}")
    names = [table.name for table in tables]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two tables are named {repeated[0]!r}; give each its own `name`")
    if not any(table.weight for table in tables):
        raise InputError("every table has the weight 0, so there is nothing to fit")
    return tables


def _correlations(table: dict[str, Any]) -> list[tuple[str, str]]:
    return [(s["name"], s["correlation"]) for s in table.get("breakdown", {}).get("sources", ())]


def across_channels(channels: Sequence[Histograms]) -> list[Histograms]:
    """For data sets that are fitted as independent: copies in which a source that n share counts n times."""
    uses = Counter(name for own in channels for name in {s.name for sources in own.sources for s in sources})
    copies = [copy.copy(own) for own in channels]
    for own in copies:
        own._uses = uses
        vars(own).pop("covariance", None)
    return copies
