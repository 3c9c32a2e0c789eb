"""Program sketches: functions whose default arguments are holes for a search to fill.

    def program(x, test=Comparison(), limit=Constant(), op=Operator(), scale=Constant()):
        return op(scale, x) if test(x, limit) else x

Any `Real`, `Integer` or `Choice` is a hole too. The function is called as it is; no text is evaluated.
"""

import ast
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from advopt.errors import InputError
from advopt.space import Choice, Parameter, Params, Real, Space

Meaning = tuple[Callable[[Any, Any], Any], ast.cmpop | ast.operator]


class Symbol(Choice):
    """A hole that is called with two operands. Its values are symbols, such as "<" or "+"."""

    MEANINGS: ClassVar[dict[str, Meaning]]

    def __init__(self, *symbols: str) -> None:
        if unknown := [symbol for symbol in symbols if symbol not in list(self.MEANINGS)]:
            raise InputError(f"{type(self).__name__} knows {' '.join(self.MEANINGS)}, but not {unknown[0]!r}")
        super().__init__(symbols)


class Comparison(Symbol):
    """One of the given comparisons; by default, any of the six."""

    MEANINGS: ClassVar[dict[str, Meaning]] = {
        "<": (operator.lt, ast.Lt()),
        "<=": (operator.le, ast.LtE()),
        ">": (operator.gt, ast.Gt()),
        ">=": (operator.ge, ast.GtE()),
        "==": (operator.eq, ast.Eq()),
        "!=": (operator.ne, ast.NotEq()),
    }

    def __init__(self, *symbols: str) -> None:
        super().__init__(*symbols or self.MEANINGS)


class Operator(Symbol):
    """One of the given operators; by default, any of + - * /."""

    MEANINGS: ClassVar[dict[str, Meaning]] = {
        "+": (operator.add, ast.Add()),
        "-": (operator.sub, ast.Sub()),
        "*": (operator.mul, ast.Mult()),
        "/": (operator.truediv, ast.Div()),
        "//": (operator.floordiv, ast.FloorDiv()),
        "%": (operator.mod, ast.Mod()),
        "**": (operator.pow, ast.Pow()),
    }

    def __init__(self, *symbols: str) -> None:
        super().__init__(*symbols or "+-*/")


class Constant(Real):
    """A real number."""

    def __init__(self, low: float = -10, high: float = 10, log: bool = False) -> None:
        super().__init__(low, high, log)


class Flag(Choice):
    """True or False."""

    def __init__(self) -> None:
        super().__init__((False, True))


class Sketch:
    """A program with holes, and the examples that it should reproduce. It is the loss of a filling.

    Args:
        program: A function. Its arguments with a hole as their default are searched; the others are inputs.
        inputs: For each example, the input; or a list of them, if the program takes several.
        outputs: For each example, the number or list of numbers that the program should return.
    """

    def __init__(self, program: Callable[..., Any], inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        if not callable(program):
            raise InputError(f"the program must be a function, got {program!r}")
        signature = inspect.signature(program)
        defaults = {name: argument.default for name, argument in signature.parameters.items()}
        holes = {name: default for name, default in defaults.items() if isinstance(default, Parameter)}
        if not holes:
            raise InputError("the program has no holes; give it arguments such as a=Constant()")
        self.program, self.space = program, Space(holes)
        self.symbols = {name: hole.MEANINGS for name, hole in holes.items() if isinstance(hole, Symbol)}
        try:
            self.outputs = np.array(outputs, dtype=float)
            # Python's own numbers raise on division by zero, where NumPy's would warn on every evaluation.
            rows = [row.item() if isinstance(row, np.generic) else row for row in inputs]
        except (TypeError, ValueError):
            raise InputError("inputs must be a list, and outputs a list of numbers of one shape") from None
        if not rows or self.outputs.shape[:1] != (len(rows),) or not np.isfinite(self.outputs).all():
            raise InputError(f"each of the {len(rows)} inputs needs a finite output, and there must be some")
        single = len(signature.parameters) - len(holes) == 1
        self.inputs = [(row,) if single else _unpacked(row) for row in rows]
        for row in self.inputs:
            try:
                signature.bind(*row, **holes)
            except TypeError as error:
                message = f"the input {row} does not fit the arguments before the holes: {error}"
                raise InputError(message) from None

    def arguments(self, holes: Params) -> Params:
        """What the program receives for these values: a symbol becomes its function."""
        return holes | {name: meanings[holes[name]][0] for name, meanings in self.symbols.items()}

    def __call__(self, holes: Params) -> float:
        """The mean squared error; infinite if the program divides by zero or leaves a domain."""
        arguments = self.arguments(holes)
        with np.errstate(all="ignore"):
            try:
                returned = [self.program(*row, **arguments) for row in self.inputs]
            except (ArithmeticError, ValueError):
                return math.inf
            values = np.array(returned)
            if values.shape != self.outputs.shape or any(value is None for value in returned):
                raise InputError(
                    f"the program returned {returned[0]!r} where the output is {self.outputs[0]}"
                )
            if values.dtype.kind not in "fiub":  # a complex power, or an integer beyond 64 bits
                return math.inf
            errors = (values - self.outputs).ravel()
            return float(errors @ errors / len(errors))


def _unpacked(row: Any) -> tuple[Any, ...]:
    row = row.tolist() if isinstance(row, np.ndarray) else row
    return tuple(row) if isinstance(row, list | tuple) else (row,)
