"""Measured tables beside a prediction: a record that results store and reports draw."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc

from advopt.data.histograms.paths import matching


@dataclass(frozen=True, eq=False)
class TableComparison:
    """One table, in its own units.

    Attributes:
        edges: Shape (k, 2).
        errors: Of the data, with the theory uncertainty.
        prediction_errors: From the simulation's noise.
        chi2: With both errors and their correlations, and without the weight.
        ndf: The bins, less one if only the shape counts.
    """

    name: str
    observable: str | int | None
    weight: float
    edges: np.ndarray
    data: np.ndarray
    errors: np.ndarray
    prediction: np.ndarray
    prediction_errors: np.ndarray
    chi2: float
    ndf: int

    @property
    def title(self) -> str:
        """The name, with the observable if that says more."""
        named = isinstance(self.observable, str) and self.observable != self.name
        return f"{self.observable} ({self.name})" if named else self.name


@dataclass(frozen=True, eq=False)
class Comparison:
    """How well a prediction describes the tables. `comparison[name]` is one of them.

    Attributes:
        chi2: Over the tables whose weight is above 0, without the weights.
        ndf: Their degrees of freedom, less the fitted parameters.
        p_value: The probability of a larger chi2; 1 if no degree of freedom is left.
    """

    tables: list[TableComparison]
    chi2: float
    ndf: int
    p_value: float

    def __getitem__(self, name: str) -> TableComparison:
        tables = {table.name: table for table in self.tables}
        return tables[found[0] if len(found := matching(name, tables)) == 1 else name]

    def rows(self) -> list[tuple[str, str, str, str, str]]:
        """The text of a table: a header, each table, and the total."""
        rows = [("table", "weight", "chi2", "ndf", "chi2/ndf")]
        entries = [
            (t.title, f"{t.weight:g}" if t.weight else "not fitted", t.chi2, t.ndf) for t in self.tables
        ]
        for name, weight, chi2, ndf in [*entries, ("all fitted tables", "", self.chi2, self.ndf)]:
            rows.append((name, weight, f"{chi2:.1f}", str(ndf), f"{chi2 / ndf:.2f}" if ndf > 0 else ""))
        return rows

    def __repr__(self) -> str:
        rows = self.rows()
        first, *widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows]
        rule = "  ".join("-" * width for width in (first, *widths))
        return "\n".join([lines[0], rule, *lines[1:-1], f"{lines[-1]}  p = {self.p_value:.2g}"])

    @classmethod
    def restore(cls, fields: dict[str, Any]) -> "Comparison":
        """From its fields, as JSON gives them back."""
        tables: list[dict[str, Any]] = [
            {name: np.array(value) if isinstance(value, list) else value for name, value in table.items()}
            for table in fields["tables"]
        ]
        restored: dict[str, Any] = fields | {"tables": [TableComparison(**table) for table in tables]}
        return cls(**restored)


def rescaled(covariance: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """With each bin's error about `gains` times as large.

    Combinations that hardly vary, such as a shape's total, stay what they are. Plain scaling would turn them
    a little, and the residuals along the turned ones would look impossible.
    """
    if (gains == 1).all():
        return covariance
    errors = np.sqrt(covariance.diagonal().clip(min=0))
    units = np.divide(1, errors, out=np.zeros_like(errors), where=errors > 0)
    values, axes = np.linalg.eigh(covariance * units * units[:, None])
    narrow, wide = (axes * np.sqrt(part) @ axes.T for part in (values.clip(0, 1), values.clip(min=1)))
    root = errors[:, None] * narrow * gains @ wide
    return root @ root.T


def pearson_test(
    residuals: np.ndarray,
    covariance: np.ndarray,
    floors: np.ndarray,
    kurtosis: np.ndarray,
    ndf: int,
    own: np.ndarray | float = 0.0,
) -> tuple[float, float]:
    """Chi-squared, and the probability of a larger one.

    With few entries per bin it does not follow the chi-squared law. So that law is scaled to have its mean
    and variance (Satterthwaite 1946).

    Args:
        floors: The part (k,) of the covariance's diagonal that was added to the true one.
        kurtosis: The residuals' fourth cumulants (k,).
        own: The variances (k,) of their entries. An exact total makes no single entry count for more.
    """
    errors = np.sqrt(covariance.diagonal())  # bins can differ by many orders of magnitude
    inverse, pulls = np.linalg.inv(covariance / errors / errors[:, None]), residuals / errors
    chi2, lost = float(pulls @ inverse @ pulls), inverse * (floors / errors**2)
    mean = ndf - lost.trace()
    alone = np.maximum(errors**2 / inverse.diagonal(), own)
    variance = 2 * (mean - lost.trace() + (lost * lost.T).sum()) + (kurtosis / alone / alone).sum()
    if min(mean, variance) <= 0:
        return chi2, float(chdtrc(ndf, chi2)) if ndf > 0 else 1.0
    return chi2, float(chdtrc(2 * mean**2 / variance, chi2 * 2 * mean / variance))
