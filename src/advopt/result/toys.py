"""Fits to toy data whose truth is known: their bias, and how often their intervals cover."""

import math
from dataclasses import dataclass
from html import escape
from statistics import NormalDist
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame

LEVELS = {"68%": 1.0, "95%": NormalDist().inv_cdf(0.975)}  # an interval covers if the pull is at most this


@dataclass(frozen=True, eq=False, repr=False)
class Toys:
    """Printing it gives a table with a row per parameter.

    Attributes:
        fits: A row for each toy and real parameter: `toy`, `parameter`, `truth`, the best `fit`, its `error`
            from Fisher's information, and the `pull`. That is the signed root of −2 Δ log L at the truth,
            which for a parabola is (fit − truth) / error.
    """

    fits: "DataFrame"

    @property
    def summary(self) -> "DataFrame":
        """By parameter: the median `error`, the `bias` in that unit, the `pull rms`, and the coverage of the
        `68%` and `95%` profile intervals. The last four have standard errors, such as `bias error`."""
        from pandas import DataFrame

        rows = {}
        for name, own in self.fits.groupby("parameter", sort=False):
            error, root, rms = own.error.median(), math.sqrt(len(own)), math.sqrt((own.pull**2).mean())
            misses = (own.fit - own.truth) / error
            row = {"error": error, "bias": misses.mean(), "bias error": misses.std() / root}
            row |= {"pull rms": rms, "pull rms error": (own.pull**2).std() / (2 * rms * root) if rms else 0.0}
            for label, height in LEVELS.items():
                share = (own.pull.abs() <= height).mean()
                row |= {label: share, f"{label} error": math.sqrt(share * (1 - share)) / root}
            rows[name] = row
        return DataFrame.from_dict(rows, "index").rename_axis("parameter")

    def __repr__(self) -> str:
        rows = [["parameter", "error", "bias / error", "pull rms", *(f"{label} covers" for label in LEVELS)]]
        for name, row in self.summary.iterrows():
            bias, rms = f"{row.bias:+.2f} ± {row['bias error']:.2f}", f"{row['pull rms']:.2f}"
            shares = [f"{row[label]:.1%} ± {row[f'{label} error']:.1%}" for label in LEVELS]
            rows.append([name, f"{row.error:.3g}", bias, f"{rms} ± {row['pull rms error']:.2f}", *shares])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, "", f"{self.fits.toy.nunique():,} toys; the intervals are the profile's"])

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"
