"""`fill`: search for the holes of a program sketch."""

import math
from dataclasses import dataclass, field
from numbers import Real as Number
from typing import Any

import numpy as np

from advopt.errors import InputError
from advopt.minimization import minimize
from advopt.sketch.holes import Sketch
from advopt.sketch.listing import listing
from advopt.space import Params, Real

RELATIVE_TOLERANCE = 1e-10  # of the outputs' mean square: they then agree to five digits
MOST_DIGITS = 8  # a constant that needs more is left as it is


@dataclass(frozen=True)
class Filled:
    """A sketch with its holes filled. Call it like the program, with the inputs alone.

    Attributes:
        holes: The value of each hole; for a comparison or an operator, its symbol.
        source: The program, with those values written in.
        error: The mean squared error on the examples.
        solved: Whether that is within the tolerance.
        evaluations: Fillings that the search tried.
    """

    holes: Params
    source: str
    error: float
    solved: bool
    evaluations: int
    sketch: Sketch = field(compare=False)

    def __call__(self, *inputs: Any) -> Any:
        return self.sketch.program(*inputs, **self.sketch.arguments(self.holes))

    def __repr__(self) -> str:
        verdict = "solved" if self.solved else "NOT SOLVED"
        cost = f"{self.evaluations:,} evaluations"
        return f"{self.source}\n\n# {verdict}: mean squared error {self.error:.3g}, {cost}"


def fill(
    sketch: Sketch, *, evaluations: int = 20_000, tolerance: float | None = None, **options: Any
) -> Filled:
    """Fill a sketch's holes so that it reproduces its examples, and round the constants as far as they allow.

    Args:
        sketch: The program and its examples.
        evaluations: Fillings to try, at most. Rounding then tries a few more for each constant.
        tolerance: The mean squared error that counts as solved. By default, five digits must agree.
        options: `seed`, `method`, `workers`, `directory`, `progress` and `observers`, as in `minimize`.
    """
    if not isinstance(sketch, Sketch):
        raise InputError(f"fill takes Sketch(program, inputs, outputs), got {sketch!r}")
    if tolerance is None:
        tolerance = RELATIVE_TOLERANCE * (float(np.mean(sketch.outputs**2)) or 1)
    if not (isinstance(tolerance, Number) and 0 <= tolerance < math.inf):
        raise InputError(f"the tolerance must be a number of at least 0, got {tolerance!r}")
    best = minimize(sketch, sketch.space, evaluations=evaluations, target=tolerance, **options)
    holes = _rounded(sketch, best.params, max(tolerance, best.value))
    error = sketch(holes)
    return Filled(holes, listing(sketch, holes), error, error <= tolerance, best.evaluations, sketch)


def _rounded(sketch: Sketch, holes: Params, tolerance: float) -> Params:
    """Give each constant the fewest digits that keep the error within the tolerance."""
    for name, hole in sketch.space.parameters.items():
        if isinstance(hole, Real):
            for value in (0.0, *(float(f"{holes[name]:.{digits}e}") for digits in range(MOST_DIGITS))):
                if hole.low <= value <= hole.high and sketch(holes | {name: value}) <= tolerance:
                    holes = holes | {name: value}
                    break
    return holes
