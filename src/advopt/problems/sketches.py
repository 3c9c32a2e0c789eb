"""The two sketches of "Discrete Natural Evolution Strategies", with their examples."""

# ruff: noqa: B008 - a hole is a default argument, and immutable

from typing import Any

from advopt.sketch.holes import Comparison, Constant, Operator, Sketch


def piecewise(
    x: float,
    test: Any = Comparison(),
    limit: Any = Constant(),
    a: Any = Constant(),
    first: Any = Operator(),
    b: Any = Constant(),
    second: Any = Operator(),
) -> float:
    if test(x, limit):
        return first(a, x)
    return second(x, b)


def two_inputs(
    x: float,
    y: float,
    test: Any = Comparison(),
    a: Any = Constant(),
    first: Any = Operator(),
    second: Any = Operator(),
    b: Any = Constant(),
    third: Any = Operator(),
    fourth: Any = Operator(),
) -> float:
    if test(x, y):
        return second(first(a, x), y)
    return fourth(third(b, y), x)


SKETCH_1 = Sketch(piecewise, [1.0, 2.0, 4.0, 5.0], [2.1, 4.2, 16.8, 21.0])
SKETCH_2 = Sketch(
    two_inputs, [(5.8, 2.5), (5.0, 6.2), (7.4, 6.1), (5.5, 9.4)], [14.1, -4.677419, 20.9, -5.287234]
)
