"""Sketches: their loss, the search, and the listing."""

# ruff: noqa: B008 - a hole is a default argument, and immutable

import functools
import math

import pytest

from advopt import Choice, Comparison, Constant, Flag, Integer, Operator, Sketch, fill
from advopt.errors import InputError
from advopt.problems.sketches import SKETCH_1, SKETCH_2
from advopt.sketch.listing import listing


def clipped(x, op=Operator(), a=Constant(), *, clip=Flag(), power=Integer(1, 4)):
    """A docstring."""
    y = op(a, x**power)
    if clip:
        y = max(y, 0)
    return y


def awkward(xs, op=Operator(), a=Constant(), b=Constant(), f=Choice([math.sin, math.cos]), on=Flag()):
    b += 1
    return f(functools.reduce(op, xs)) + (a**2 if on else b)


def test_the_loss_is_the_mean_squared_error():
    holes = {"test": "<", "limit": -1.5677981, "a": 1.1321394, "first": "*", "b": 3.9859228, "second": "*"}
    assert SKETCH_1(holes) == pytest.approx(4.92, abs=0.005)  # the program that the paper found
    assert SKETCH_1(holes | {"b": 0.0, "second": "/"}) == math.inf


def test_the_first_sketch_of_the_paper():
    filled = fill(SKETCH_1)
    assert filled.solved
    assert [filled(x) for x in (0.5, 10)] == pytest.approx([1.05, 42], rel=1e-4)


def test_the_second_sketch_of_the_paper():
    filled = fill(SKETCH_2, evaluations=60_000)
    assert filled.solved
    assert "return 2.0 * x + y" in filled.source
    assert "return 2.0 / y - x" in filled.source


def test_flags_and_integers_are_filled_and_constants_rounded():
    filled = fill(Sketch(clipped, [-2, -1, 1, 2, 3], [20, 2.5, 0, 0, 0]))
    assert filled.holes == {"op": "*", "a": -2.5, "clip": True, "power": 3}
    assert filled.source == "def clipped(x):\n    y = -2.5 * x ** 3\n    y = max(y, 0)\n    return y"


def test_an_impossible_sketch_says_so():
    filled = fill(Sketch(lambda x, a=Constant(): a, [0, 1], [1, 3]), evaluations=200)
    assert (filled.solved, filled.holes, filled.error) == (False, {"a": 2}, 1)
    assert repr(filled).startswith("<lambda>(..., a=2.0)\n\n# NOT SOLVED")


def test_a_program_may_return_several_numbers():
    filled = fill(
        Sketch(lambda x, y, a=Constant(), b=Constant(): (a * x, b + y), [(1, 2), (3, 4)], [(2, 5), (6, 7)])
    )
    assert filled.holes == {"a": 2, "b": 3}


@pytest.mark.parametrize(
    ("sketch", "holes"),
    [
        (Sketch(clipped, [2], [0]), {"op": "-", "a": -1.0, "clip": False, "power": 2}),
        (Sketch(awkward, [[1, 2, 4]], [0]), {"op": "/", "a": -3.0, "b": -2.0, "f": math.cos, "on": True}),
        (Sketch(awkward, [[1, 2, 4]], [0]), {"op": "+", "a": -3.0, "b": -2.0, "f": math.sin, "on": False}),
        (
            SKETCH_2,
            {"test": ">", "a": -2.0, "first": "-", "second": "/", "b": 1.0, "third": "+", "fourth": "*"},
        ),
    ],
)
def test_the_listing_computes_what_the_sketch_does(sketch, holes):
    names = {"functools": functools, "sin": math.sin, "cos": math.cos}
    exec(listing(sketch, holes), names)
    for row in sketch.inputs:
        assert names[sketch.program.__name__](*row) == sketch.program(*row, **sketch.arguments(holes))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Sketch("x + 1", [1], [2]), "must be a function"),
        (lambda: Sketch(lambda x: x, [1], [2]), "no holes"),
        (lambda: Sketch(clipped, [1, 2], [2]), "needs a finite output"),
        (lambda: Sketch(clipped, [1], [math.nan]), "needs a finite output"),
        (lambda: Sketch(clipped, [1], ["two"]), "numbers"),
        (lambda: Sketch(SKETCH_2.program, [1], [2]), "does not fit"),
        (lambda: Comparison("<", "=<"), "not '=<'"),
        (lambda: fill(clipped), "takes Sketch"),
        (lambda: fill(SKETCH_1, tolerance=-1), "tolerance"),
        (lambda: fill(Sketch(lambda x, a=Constant(): None, [1], [2])), "returned None"),
    ],
)
def test_bad_sketches_are_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()
