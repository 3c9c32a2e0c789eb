"""Eigen-variations, and their cards."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from advopt import Result, eigen_variations, variation_cards
from advopt.errors import InputError
from advopt.simulation.pythia.commands import parse

NAMES = ["StringZ:aLund", "StringZ:bLund", "offset"]
CENTRE = np.array([0.7, 1.0, -3.0])
COVARIANCE = np.array([[0.04, 0.05, 0.01], [0.05, 0.09, 0], [0.01, 0, 4]])


def fit(centre=CENTRE, covariance=COVARIANCE):
    params = {"mode": 2} | dict(zip(NAMES, centre.tolist(), strict=True))
    covariance = np.pad(covariance, (1, 0)) + np.diag([0.3, 0, 0, 0])
    errors = dict(zip(params, np.sqrt(covariance.diagonal()), strict=True))
    return Result(params, errors, covariance, 0.5, 1000, True, [], [], 0.1)


def steps(result, sigmas=1.0):
    variations = eigen_variations(result, sigmas)
    return np.array([[v.params[name] - result.params[name] for name in NAMES] for v in variations])


def test_the_steps_are_opposite_pairs_that_add_up_to_the_covariance():
    both = steps(fit(), 2)
    assert both[::2] == pytest.approx(-both[1::2])
    assert both.T @ both / 8 == pytest.approx(COVARIANCE)
    assert {variation.params["mode"] for variation in eigen_variations(fit())} == {2}


@given(st.lists(st.floats(1e-6, 1e6), min_size=3, max_size=3))
def test_units_do_not_matter(units):
    scaled = fit(CENTRE * units, COVARIANCE * np.outer(units, units))
    assert steps(scaled) / units == pytest.approx(steps(fit()))


def test_a_step_is_shortened_along_its_axis_and_its_card_says_so():
    bounded = replace(fit(), ranges=dict.fromkeys(NAMES, (-9, 9)) | {"StringZ:aLund": (0.6, 2)})
    up, down = eigen_variations(bounded)[:2]
    assert (up.sigmas, up.clipped, down.clipped) == (1, None, "StringZ:aLund")
    assert steps(bounded)[1] == pytest.approx(down.sigmas * steps(bounded)[0])
    cards = variation_cards(bounded)
    assert float(dict(parse(cards["eigen1-down"].splitlines()))["StringZ:aLund"]) == pytest.approx(0.6)
    assert "range of StringZ:aLund" in cards["eigen1-down"]
    assert "Shortened" not in cards["eigen1-up"]
    assert "does not record its ranges" in variation_cards(fit())["eigen1-up"]


def test_a_choice_among_numbers_is_not_varied():
    result = replace(fit(), params=fit().params | {"mode": 0.5}, ranges=dict.fromkeys(NAMES, (-9, 9)))
    assert [variation.params["mode"] for variation in eigen_variations(result)] == [0.5] * 6


def test_a_fit_with_no_real_errors_has_no_variations():
    with pytest.raises(InputError, match="no real parameter"):
        eigen_variations(fit(covariance=np.zeros((3, 3))))
