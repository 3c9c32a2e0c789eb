"""The covariance of all tables' bins: a fixed part, and systematic shifts that grow with the prediction."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.linalg import block_diag

from advopt.data.histograms.covariance import completed, is_positive_definite, lacking, of_shapes
from advopt.data.histograms.systematics import factors, variance
from advopt.data.histograms.table import Histogram
from advopt.errors import InputError


class Errors:
    """For k bins. Errors that no fit can use are refused.

    Args:
        joint: A matrix (k, k) across the tables, as `completed` takes it.

    Attributes:
        totals: Shape (k,): as published, with the theory uncertainty and the tables' `systematics`.
        sources: For each table, those that move its bins together, or may.
        fixed: The covariance (k, k) without their `shifts`.
    """

    def __init__(
        self, tables: Sequence[Histogram], slices: Sequence[slice], theory: float, joint: np.ndarray | None
    ) -> None:
        for table in tables:
            table.check_errors()
        parts, values = list(zip(tables, slices, strict=True)), np.concatenate([t.values for t in tables])
        total, breakdowns = block_diag(*(t.covariance for t in tables)), [t.breakdown for t in tables]
        if joint is not None:
            room = lacking(joint, errors := np.sqrt(total.diagonal()))
            breakdowns = [table.breakdown.within(room[bins], table.values) for table, bins in parts]
            total = completed(joint, errors)
        total = total + np.diag((theory * values) ** 2)
        added = np.concatenate([variance(table.systematics, table.values) for table in tables])
        self.totals = np.sqrt(total.diagonal() + added)
        self.sources = [t.systematics + own.sources for t, own in zip(tables, breakdowns, strict=True)]
        self._slices = slices
        self._areas = [
            np.pad(table.divisors, (bins.start, len(values) - bins.stop))
            for table, bins in parts
            if table.normalization == "area"
        ]
        replaced = np.concatenate([own.replaced for own in breakdowns])
        self.fixed = of_shapes(total - np.diag(replaced), values, self._areas)
        for what, bins in [
            *((f"the table {t.name!r}", bins) for t, bins in parts),
            ("all tables", slice(None)),
        ]:
            if not is_positive_definite(self.fixed[bins, bins]):
                raise InputError(
                    f"the covariance of {what} is not positive definite. If that comes from normalizing to "
                    "unit area, use the normalization 'area'; if from rounding, add a small `theory`"
                )

    def shifts(self, values: np.ndarray, uses: Mapping[str, int]) -> np.ndarray:
        """The `factors` at these values, as they show in the tables."""
        columns = factors(list(zip(self._slices, self.sources, strict=True)), values, uses)
        for area in self._areas:  # a shape is divided by its own area, after any shift
            if (total := area @ values) > 0:
                columns -= np.outer(values * (area != 0), area @ columns / total)
        return columns
