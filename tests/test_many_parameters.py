"""The default method with five or more parameters, and its parts, against closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from advopt import Choice, Integer, calibrate
from advopt.inference.compression import responsive
from advopt.inference.expansion import Expansion
from advopt.inference.moments import Moments
from advopt.inference.terms import OFFSETS
from advopt.search.region import Region
from advopt.search.stretch import log_jacobian, stretch, unstretch
from advopt.search.tempering import temper
from advopt.space import Space

BUDGET, OBSERVED = 12_000, 12_000
BOTH = (1 / BUDGET + 1 / OBSERVED) ** 0.5


def fit(means, space, truth, law="normal"):
    def simulate(params, n, rng):
        centres = np.array(means(**params), dtype=float)
        return getattr(rng, law)(centres, size=(n, len(centres)))

    return calibrate(simulate, simulate(truth, OBSERVED, np.random.default_rng(1)), space, budget=BUDGET)


@given(st.sampled_from(OFFSETS.tolist()), st.floats(0, 1))
def test_a_stretch_keeps_the_interval_and_has_its_inverse_and_jacobian(offset, unit):
    offsets, units = np.array([offset]), np.array([[0], [unit], [1]])
    stretched = stretch(units, offsets)
    assert stretched[[0, 2], 0] == pytest.approx([0, 1], abs=1e-12)
    assert unstretch(stretched, offsets) == pytest.approx(units, abs=1e-12)
    slopes = (unstretch(stretched + 1e-7, offsets) - unstretch(stretched - 1e-7, offsets))[:, 0]
    assert np.ptp(np.log(slopes) - log_jacobian(stretched, offsets)) < 1e-4


def test_a_regions_coordinates_lead_back_to_the_parameters_in_either_basin():
    rng = np.random.default_rng(0)
    points = np.where(rng.random((400, 1)) < 0.5, 0.2, 0.8) + rng.normal(0, 0.01, (400, 2))
    region = Region(Space({"a": (0, 1), "b": (0, 1)}), points, offsets=np.array([0.1, np.inf]))
    assert region.basins == [0, 1]
    assert region.units(region.coordinates(points)) == pytest.approx(points)


def test_tempering_in_twenty_dimensions_keeps_free_and_pinned_widths():
    def log_density(points):
        return -0.5 * np.sum(((points[:, :10] - 0.3) / 0.01) ** 2, axis=1)

    rng = np.random.default_rng(0)
    points = temper(log_density, lambda p: np.ones(len(p), bool), rng.random((400, 20)), 400, 8, rng)
    assert points[:, :10].std(axis=0).mean() == pytest.approx(0.01, rel=0.05)
    assert points[:, 10:].std(axis=0).mean() == pytest.approx(12**-0.5, rel=0.05)


def test_an_expansion_finds_a_logarithm_and_a_product_and_knows_its_error():
    def exact(units):
        return np.column_stack([np.log(units[:, 0] + 0.03), 5 * units[:, 1] * units[:, 2], units[:, 3:]])

    rng = np.random.default_rng(0)
    units, probes = rng.random((400, 8)), rng.random((200, 8))
    means = exact(units) + rng.normal(0, 0.02, (400, 7))
    expansion = Expansion(lambda points: points, units, means, np.full(400, 0.02**2))
    predicted, variances = (part.numpy() for part in expansion(probes, with_variances=True))
    assert expansion.terms.offsets[0] == 0.03
    assert np.std(predicted - exact(probes)) < 0.01
    assert 0.5 < np.std((predicted - exact(probes)) / variances**0.5) < 1.3


def test_compression_finds_a_faint_slope_among_many_columns_without_steepening_it():
    rng, slopes = np.random.default_rng(0), []
    for _ in range(20):
        units, means = rng.random((300, 5)), rng.normal(size=(300, 100))
        means[:, :4] += 0.8 * (units[:, :1] - 0.5)  # four standard deviations in each of four columns
        moments, directions = responsive(Moments(means, np.ones(300), *[np.eye(100)] * 3), units)
        measured = np.polyfit(units[:, 0], moments.means @ directions[:, 0], 1)[0]
        slopes.append(np.abs([measured, 0.8 * directions[:4, 0].sum()]))
    measured, true = np.mean(slopes, axis=0)
    assert true > 0.85 * 1.6
    assert measured == pytest.approx(true, rel=0.1)


def test_rates_that_are_products_reach_the_cramer_rao_limit():
    def rates(a, b, c, d, e, f):
        return [20 * a * b, 0.5 * a, 3 * c, 3 * c * d, 5 * e / (1 + f), 5 * e * f / (1 + f), 1, 2]

    truth = {"a": 0.05, "b": 0.8, "c": 0.5, "d": 0.3, "e": 0.6, "f": 0.4}
    result = fit(rates, dict.fromkeys(truth, (0.001, 1)), truth, law="poisson")
    values = np.array([*truth.values()])
    slopes = np.array(
        [np.subtract(rates(*values + 1e-7 * step), rates(*values)) / 1e-7 for step in np.eye(6)]
    )
    limits = BOTH * np.linalg.inv(slopes / rates(*values) @ slopes.T).diagonal() ** 0.5
    errors = np.array([*result.errors.values()])
    assert result.valid
    assert np.all(np.abs([*result.params.values()] - values) < 3.5 * errors)
    assert np.all((0.8 * limits < errors) & (errors < 1.6 * limits))


def test_a_useless_parameter_and_a_flat_valley_get_their_whole_ranges():
    truth = {"a": 4.0, "b": 0.5, "c": 1.0, "d": 2.0, "e": 3.0, "useless": 0.5}
    result = fit(lambda a, b, c, d, e, useless: [a * b, c, d, e], dict.fromkeys(truth, (0.2, 5)), truth)
    assert not result.valid and "useless" in result.flags[0]
    assert result.errors["useless"] == pytest.approx(4.8 / 12**0.5, rel=0.15)
    assert result.errors["a"] > 1 and result.errors["b"] > 1  # 1.3 for a uniform prior along a b = 2
    assert BOTH < 1.1 * result.errors["c"] < 3.3 * BOTH


def test_a_mirror_solution_is_reported():
    truth = {"a": 1.2, "b": 0.5, "c": -1.0, "d": 0.0, "e": 1.0}
    result = fit(lambda a, b, c, d, e: [a**2, b, c, d, e], dict.fromkeys(truth, (-2, 2)), truth)
    assert abs(result.params["a"]) == pytest.approx(1.2, abs=0.03)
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
    assert all(abs(result.params[name] - truth[name]) < 4 * result.errors[name] < 6 * BOTH for name in "abcd")
