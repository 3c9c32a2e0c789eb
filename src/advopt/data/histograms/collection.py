"""All tables of a fit, as one vector of bins that is a function of means over events."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from advopt.data import lists
from advopt.data.histograms.comparison import Comparison, TableComparison, pearson_test, rescaled
from advopt.data.histograms.covariance import chi_squared, completed, is_positive_definite, of_shapes, square
from advopt.data.histograms.table import FILLED, Histogram, check_size
from advopt.data.means import weighted_mean
from advopt.data.mixed import Column, Ragged
from advopt.data.names import position
from advopt.data.samples import Samples
from advopt.errors import InputError, StoreError

CHUNK = 16_384  # events whose counts are in memory at a time
FORMAT_VERSION = 2  # of the stored tables; format 1 has no number, and lacks the empty bins of counts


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
        errors: Shape (k,), as published but with the theory uncertainty.
        covariance: Shape (k, k), for the difference between `values` and `predict`. It is always invertible.
            In a table of shapes, what the errors say about the area has no effect on that difference.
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
        self.counted = np.concatenate([np.full(len(t), t.normalization != "mean") for t in self.tables])
        self.poisson = np.concatenate([np.full(len(table), table.poisson) for table in self.tables])
        self.freedom = sum(table.freedom for table in self.tables if table.weight)

        self._joint = None
        if covariance is not None:
            if any(table.correlated for table in self.tables):
                raise InputError("a covariance is given both for a table and for all tables; choose one")
            self._joint = square(covariance, np.concatenate([table.kept for table in self.tables]))
        if not any(table.whole for table in self.tables):  # those may be a simulator's
            self.check_errors()

    def check_errors(self) -> None:
        """Refuse errors that no fit can use. Whole tables pass until they are used as data."""
        _ = self.covariance

    @cached_property
    def _total(self) -> np.ndarray:
        measured = self._block_diagonal([table.covariance for table in self.tables])
        if self._joint is not None:
            measured = completed(self._joint, np.sqrt(measured.diagonal()))
        return measured + np.diag((self.theory * self.values) ** 2)

    @cached_property
    def errors(self) -> np.ndarray:
        return np.sqrt(self._total.diagonal())

    @cached_property
    def covariance(self) -> np.ndarray:
        for table in self.tables:
            table.check_errors()
        covariance = of_shapes(self._total, self.values, list(self._areas()))
        self._check_covariance(covariance)
        return covariance

    def _parts(self) -> Iterator[tuple[Histogram, slice]]:
        return zip(self.tables, self.slices, strict=True)

    def _areas(self) -> Iterator[np.ndarray]:
        for table, bins in self._parts():
            if table.normalization == "area":
                area = np.zeros(len(self))
                area[bins] = table.divisors
                yield area

    def _block_diagonal(self, blocks: list[np.ndarray]) -> np.ndarray:
        matrix = np.zeros((*blocks[0].shape[:-2], len(self), len(self)))
        for block, bins in zip(blocks, self.slices, strict=True):
            matrix[..., bins, bins] = block
        return matrix

    def _check_covariance(self, covariance: np.ndarray) -> None:
        parts = [(f"the table {table.name!r}", bins) for table, bins in self._parts()]
        for what, bins in [*parts, ("all tables", slice(None))]:
            if not is_positive_definite(covariance[bins, bins]):
                raise InputError(
                    f"the covariance of {what} is not positive definite. If that comes from normalizing to "
                    "unit area, use the normalization 'area'; if from rounding, add a small `theory`"
                )

    def __len__(self) -> int:
        """The number of bins."""
        return len(self.values)

    def __repr__(self) -> str:
        return f"Histograms({self.tables}, theory={self.theory})"

    def _arguments(self, tables: list[Histogram]) -> dict[str, Any]:
        joint = None if self._joint is None else self._joint.tolist()
        return {"tables": [t.arguments() for t in tables], "theory": self.theory, "covariance": joint}

    def identity(self) -> dict[str, Any]:
        """What a run's digest covers. It lacks the empty bins of counts, which `refuse_changed` compares."""
        self.check_errors()
        return self._arguments([table.with_normal_errors() for table in self.tables])

    def refuse_changed(self, path: Path) -> None:
        """Refuse tables with this identity that were saved with other empty bins. Format 1 cannot tell."""
        stored = json.loads(path.read_text(encoding="utf-8")) if path.is_file() else {}
        edges = [table.edges.tolist() for table in self.tables]
        if "format_version" in stored and [table["edges"] for table in stored["tables"]] != edges:
            raise StoreError(
                f"{path.parent} holds a run with a different observed sample: its tables have other empty "
                "bins. Choose another directory, or restore what changed to continue that run"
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
        return cls([Histogram(**table) for table in stored["tables"]], stored["theory"], stored["covariance"])

    def check(self, samples: Samples) -> None:
        """Refuse simulated events that cannot fill the tables."""
        for table, column in zip(self.tables, self._columns(samples), strict=True):
            table.check(column)

    def _columns(self, samples: Samples) -> list[Column]:
        observables = samples.observables()
        names, columns = list(observables), list(observables.values())
        return [columns[_find(table, names, bool(samples.columns))] for table in self.tables]

    def counts(self, samples: Samples) -> np.ndarray:
        """The entries of each event in each bin, shape (n, k), in float32. Event weights are not applied."""
        counts = np.zeros((len(samples), len(self)), np.float32)
        if not len(samples):
            return counts
        # In a very long list of particles, each one that is kept stands for several.
        copies = lists.unpack(samples.values)[1] if samples.is_list else None
        for (table, bins), column in zip(self._parts(), self._columns(samples), strict=True):
            inside, places, terms = table.entries(column)
            if copies is not None:
                terms = copies[inside] * (1 if terms is None else terms)
            events = column.events[inside] if isinstance(column, Ragged) else inside
            sums = np.bincount(events * len(table) + places, terms, len(samples) * len(table))
            counts[:, bins] = sums.reshape(len(samples), -1)
        return counts

    def predict(self, mean_counts: np.ndarray) -> np.ndarray:
        """From mean entries per event (..., k) to the tables' units.

        A table of shapes gets the data's area over its bins; if no entry fell in them, it is all zeros.
        """
        counts = np.asarray(mean_counts, float)
        return np.concatenate([table.predict(counts[..., bins]) for table, bins in self._parts()], axis=-1)

    def scales(self, mean_counts: np.ndarray) -> np.ndarray:
        """The factors (k,) by which `predict` multiplies these mean entries."""
        shapes = [t.normalization == "area" and mean_counts[bins].sum() > 0 for t, bins in self._parts()]
        return np.concatenate(
            [
                (table.area / mean_counts[bins].sum() if shape else 1) / table.divisors
                for (table, bins), shape in zip(self._parts(), shapes, strict=True)
            ]
        )

    def jacobian(self, mean_counts: np.ndarray) -> np.ndarray:
        """Shape (..., k, k): the derivative of `predict`'s bin i by the mean count j."""
        counts = np.asarray(mean_counts, float)
        return self._block_diagonal([table.jacobian(counts[..., bins]) for table, bins in self._parts()])

    def covariance_at(self, expected: np.ndarray) -> np.ndarray:
        """`covariance`, but with the variance that counts have if these values (k,) are expected."""
        counts = self.poisson * (np.maximum(expected, 0) + (self.theory * expected) ** 2)
        return self.covariance * ~(self.poisson | self.poisson[:, None]) + np.diag(counts)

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
        total, residuals = self.covariance_at(expected) + noise, self.values - prediction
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
        chunks = ((self.counts(part), part.event_weights / total) for part in samples.chunks(CHUNK))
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


def _find(table: Histogram, names: list[str], named: bool) -> int:
    if table.whole:
        raise InputError(
            f"to be filled with events, the table {table.name!r} needs a `normalization`: one of {FILLED}"
        )
    wanted = table.observable
    if wanted is None:
        wanted = 0 if len(names) == 1 else table.name
    try:
        if isinstance(wanted, str) and named:
            return position(wanted, names)
        if isinstance(wanted, str):
            raise InputError("the simulator's columns have no names; name them, or give a position from 0")
        if not 0 <= wanted < len(names):
            raise InputError(f"the simulator's columns run from 0 to {len(names) - 1}")
        return wanted
    except InputError as error:
        raise InputError(f"the table {table.name!r} needs the observable {wanted!r}, but {error}") from None
