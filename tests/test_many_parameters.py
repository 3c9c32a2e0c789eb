"""The default method with five or more parameters, against closed forms."""

import numpy as np
import pytest
from chance import HIGHEST, LOWEST, SIGMAS, assert_found, flagged, generator

from advopt import Choice, Integer, calibrate

pytestmark = pytest.mark.usually

BUDGET, OBSERVED = 12_000, 12_000
BOTH = (1 / BUDGET + 1 / OBSERVED) ** 0.5
MANY = 1.3 * HIGHEST  # with this many parameters and so few events, errors are typically 1.5 times the limit


def fit(means, space, truth, law="normal"):
    def simulate(params, n, rng):
        centres = np.array(means(**params), dtype=float)
        return getattr(rng, law)(centres, size=(n, len(centres)))

    return calibrate(simulate, simulate(truth, OBSERVED, generator(1)), space, budget=BUDGET)


def test_rates_that_are_products_come_near_the_cramer_rao_limit():
    def rates(a, b, c, d, e, f):
        return [20 * a * b, 0.5 * a, 3 * c, 3 * c * d, 5 * e / (1 + f), 5 * e * f / (1 + f), 1, 2]

    truth = {"a": 0.05, "b": 0.8, "c": 0.5, "d": 0.3, "e": 0.6, "f": 0.4}
    result = fit(rates, dict.fromkeys(truth, (0.001, 1)), truth, law="poisson")
    values = np.array([*truth.values()])
    slopes = np.array(
        [np.subtract(rates(*values + 1e-7 * step), rates(*values)) / 1e-7 for step in np.eye(6)]
    )
    limits = BOTH * np.linalg.inv(slopes / rates(*values) @ slopes.T).diagonal() ** 0.5
    assert result.valid
    assert_found(result, truth, dict(zip(truth, limits, strict=True)), highest=MANY)


def test_a_useless_parameter_and_a_flat_valley_get_wide_errors():
    truth = {"a": 4.0, "b": 0.5, "c": 1.0, "d": 2.0, "e": 3.0, "useless": 0.5}
    result = fit(lambda a, b, c, d, e, useless: [a * b, c, d, e], dict.fromkeys(truth, (0.2, 5)), truth)
    assert not result.valid and "useless" in flagged(result, "unconstrained")
    assert result.errors["useless"] > LOWEST * 4.8 / 12**0.5
    # A uniform prior along a b = 2 gives 1.3. The emulator's noise tilts the valley, so over 15 runs the
    # logarithm of the smaller error had a mean of 0 and a width of 0.22.
    assert np.log(min(result.errors["a"], result.errors["b"])) > -SIGMAS * 0.22
    assert_found(result, {"a": 4, "b": 0.5})
    assert_found(result, {"c": 1}, {"c": BOTH}, highest=MANY)


def test_a_mirror_solution_is_reported():
    truth = {"a": 1.2, "b": 0.5, "c": -1.0, "d": 0.0, "e": 1.0}
    result = fit(lambda a, b, c, d, e: [a**2, b, c, d, e], dict.fromkeys(truth, (-2, 2)), truth)
    assert abs(result.params["a"]) == pytest.approx(1.2, abs=SIGMAS * MANY * BOTH / 2.4)
    assert not result.valid and result.flags[0].startswith("rival solutions")


def test_many_reals_with_an_integer_and_a_choice():
    def means(a, b, c, d, steps, sign):
        return [a, b, c, d, 0.3 * steps, {"up": 1, "level": 0, "down": -1}[sign]]

    truth = {"a": 1.2, "b": 0.5, "c": -1.0, "d": 0.0, "steps": 7, "sign": "down"}
    space = dict.fromkeys("abcd", (-2, 2)) | {
        "steps": Integer(1, 12),
        "sign": Choice(["up", "level", "down"]),
    }
    result = fit(means, space, truth)
    assert (result.params["steps"], result.params["sign"], result.valid) == (7, "down", True)
    assert_found(result, {name: truth[name] for name in "abcd"}, dict.fromkeys("abcd", BOTH), highest=MANY)
