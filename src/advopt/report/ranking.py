"""The pulls and impacts of nuisance parameters. The page draws them in rows, so names wrap as text does."""

import math
from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator

from advopt.result import Result

SHOWN = 30  # parameters
LEAST = 0.05  # of the parameter's error: the axis reaches this far, so that rounding noise fills no row
FILLED = 0.92  # of each half of a row, the longest bar takes at most this


@dataclass(frozen=True)
class Scale:
    """An axis from −reach to reach."""

    reach: float

    def place(self, value: float) -> float:
        """In percent of the width."""
        return round(50 + 50 * min(max(value / self.reach, -1), 1), 2)

    @property
    def ticks(self) -> dict[float, str]:
        marks = MaxNLocator(5, steps=[1, 2, 5, 10], symmetric=True).tick_values(-self.reach, self.reach)
        return {
            self.place(mark): f"{mark:.3g}".replace("-", "−")
            for mark in marks
            if abs(mark) < FILLED * self.reach
        }


@dataclass(frozen=True)
class Row:
    """As in `Result.impacts`. A parameter without a prior has no pull."""

    name: str
    pull: float | None
    constraint: float
    down: float
    up: float


@dataclass(frozen=True)
class Ranking:
    """The rows from the top, and their two axes.

    Attributes:
        name: The parameter of interest; None if there are only pulls to show.
        omitted: How many rows of less impact are left out.
    """

    name: str | None
    rows: list[Row]
    omitted: int
    pulls: Scale
    impacts: Scale


def ranking(result: Result, name: str | None) -> Ranking:
    """By impact on the named parameter, or else by the size of the pull."""
    if name is None:
        table = result.pulls.sort_values("pull", key=np.abs, ascending=False).assign(down=0.0, up=0.0)
    else:
        table = result.impacts(name)
    least = LEAST * result.errors[name] if name is not None else 0
    if least:
        table[["down", "up"]] = table[["down", "up"]].round(2 - math.floor(math.log10(least))) + 0.0
    rows = [
        Row(str(other), None if math.isnan(pull) else pull, constraint, down, up)
        for other, pull, constraint, down, up in table[["pull", "constraint", "down", "up"]][
            :SHOWN
        ].itertuples()
    ]
    pulled = max((abs(row.pull) + row.constraint for row in rows if row.pull is not None), default=0)
    moved = max(max(abs(row.down), abs(row.up), least) for row in rows)
    return Ranking(
        name, rows, len(table) - len(rows), Scale(max(pulled, 2.2) / FILLED), Scale((moved or 1) / FILLED)
    )
