"""The default method against answers that are known exactly."""

import numpy as np
import pandas as pd
import pytest
import torch
from chance import HIGHEST, LOWEST, RARE, SIGMAS, assert_found, flagged, generator, never
from scipy import linalg, stats
from torch import nn

from advopt import Choice, Discriminator, Integer, Pooled, Real, Samples, calibrate
from advopt.problems.toys import swiss_roll, xor

pytestmark = pytest.mark.usually

BUDGET = 8000
SPACE = {"mu": (-2, 2), "sigma": Real(0.1, 5, log=True)}
DATA = generator(11).normal(0, 1, 2000)
BOTH = (1 / BUDGET + 1 / len(DATA)) ** 0.5


def normal(params, n, rng):
    return rng.normal(params["mu"], params["sigma"], n)


def assert_standard_normal(result, highest=HIGHEST):
    assert_found(result, {"mu": 0, "sigma": 1}, {"mu": BOTH, "sigma": BOTH / 2**0.5}, highest)


def test_a_normal_sample_is_fitted_near_the_limit_and_every_event_is_counted():
    sizes = []
    result = calibrate(lambda p, n, rng: sizes.append(n) or normal(p, n, rng), DATA, SPACE, budget=BUDGET)
    assert_standard_normal(result)
    assert result.valid and not result.flags
    assert sum(sizes) == result.events == result.history[-1].events == BUDGET
    assert np.sqrt(result.covariance.diagonal()) == pytest.approx([*result.errors.values()])
    assert LOWEST**2 < result.simulation_share / 0.2 < HIGHEST**2


@pytest.mark.parametrize(
    ("simulator", "high", "limit"), [(xor, np.pi / 2, 0.00075), (swiss_roll, np.pi, 0.0030)]
)
def test_rotations(simulator, high, limit):
    observed = simulator({"angle": 0.0}, 65_536, generator(1))
    result = calibrate(simulator, observed, {"angle": (-np.pi / 16, high)}, budget=16_384)
    # Half of the roll's information is in its two ends, which the statistic does not resolve.
    assert_found(result, {"angle": 0}, {"angle": limit}, highest=1.43 * HIGHEST)


def test_the_covariance_of_correlated_parameters():
    def simulate(params, n, rng):
        return rng.normal([params["a"], params["a"] + params["b"]], 1, (n, 2))

    observed = simulate({"a": 0.5, "b": -1}, len(DATA), generator(2))
    result = calibrate(simulate, observed, {"a": (-3, 3), "b": (-3, 3)}, budget=BUDGET)
    ratios = linalg.eigvalsh(result.covariance / BOTH**2, [[1, -1], [-1, 2]]) ** 0.5
    assert LOWEST < ratios.min() <= ratios.max() < HIGHEST


@pytest.mark.parametrize(("unit", "offset"), [(1e-6, 0), (1e6, 0), (1e-3, 1e6)])
def test_units_do_not_matter(unit, offset):
    result = calibrate(
        lambda *call: offset + unit * normal(*call), offset + unit * DATA, SPACE, budget=BUDGET
    )
    assert_standard_normal(result)


def test_one_wild_observed_value():
    assert_standard_normal(calibrate(normal, np.append(DATA, 1e9), SPACE, budget=BUDGET))


def test_a_constant_column():
    def padded(values):
        return np.column_stack([values, np.full(len(values), 3.0)])

    assert_standard_normal(calibrate(lambda *call: padded(normal(*call)), padded(DATA), SPACE, budget=BUDGET))


def test_negative_weights_on_both_sides_widen_the_errors():
    def signed(params, n, rng):
        return Samples(normal(params, n, rng), np.where(rng.random(n) < 0.15, -1.0, 1.0))

    observed = signed({"mu": 0, "sigma": 1}, len(DATA), generator(3))
    result = calibrate(signed, observed.values, SPACE, weights=observed.weights, budget=BUDGET)
    assert_found(result, {"mu": 0, "sigma": 1}, {"mu": BOTH / 0.7, "sigma": BOTH / 0.7 / 2**0.5})
    assert result.valid


def test_observed_weights_shape_the_distribution():
    wide = generator(4).normal(0, 2, 4000)
    result = calibrate(
        normal, wide, SPACE, weights=np.exp(-((wide - 0.5) ** 2) / 2 + wide**2 / 8), budget=BUDGET
    )
    assert_found(result, {"mu": 0.5, "sigma": 1}, {"mu": 0.02, "sigma": 0.013})


def test_a_simulator_whose_parameter_acts_only_through_weights():
    def reweighted(params, n, rng):
        wide = rng.normal(0, 2, n)
        return Samples(wide, np.exp(-((wide - params["mu"]) ** 2) / 2 + wide**2 / 8))

    assert_found(calibrate(reweighted, DATA, {"mu": (-2, 2)}, budget=BUDGET), {"mu": 0}, {"mu": BOTH})


def test_a_truth_on_a_bound_that_the_simulator_enforces():
    def strict(params, n, rng):
        assert params["mu"] >= 0
        return normal(params, n, rng)

    result = calibrate(strict, DATA - DATA.mean(), {"mu": (0, 2), "sigma": (0.5, 2)}, budget=BUDGET)
    assert result.params["mu"] < SIGMAS * BOTH and result.valid
    assert ("mu" in flagged(result, "at a bound")) == (result.params["mu"] < 2 * result.errors["mu"])


def test_a_parameter_that_does_nothing_gets_a_large_error():
    result = calibrate(normal, DATA, {**SPACE, "idle": (0, 1)}, budget=BUDGET)
    assert_standard_normal(result, 1.3 * HIGHEST)  # it widens the other errors by a third, typically
    assert result.errors["idle"] > LOWEST / 12**0.5
    assert flagged(result, "unconstrained").endswith("about idle") and not result.valid


def test_a_flat_direction_is_named():
    space = {"a": (-2, 2), "b": (-2, 2)}
    result = calibrate(lambda p, n, rng: rng.normal(p["a"] + p["b"], 1, n), DATA, space, budget=BUDGET)
    assert "a, b" in flagged(result, "degenerate")
    assert min(result.errors.values()) > 0.7
    assert abs(sum(result.params.values())) < SIGMAS * HIGHEST * BOTH


@pytest.mark.parametrize("seed", range(3))
def test_a_curved_flat_valley_never_gets_small_errors(seed):
    space = {"a": (0.2, 5), "b": (0.2, 5)}
    observed = generator(seed).normal(2, 1, 65_536)
    result = calibrate(
        lambda p, n, rng: rng.normal(p["a"] * p["b"], 1, n), observed, space, budget=BUDGET, seed=seed
    )
    never(min(result.errors.values()) < 20 * BOTH, result)  # 1.3 for a uniform prior along a b = 2
    assert (flagged(result, "unconstrained") or flagged(result, "rival")) and not result.valid


@pytest.mark.parametrize("seed", range(3))
def test_mirror_solutions_are_both_reported(seed):
    result = calibrate(
        lambda p, n, rng: rng.normal(p["a"] ** 2, 1, n), DATA + 2, {"a": (-2, 2)}, budget=BUDGET, seed=seed
    )
    assert abs(result.params["a"]) == pytest.approx(2**0.5, abs=SIGMAS * HIGHEST * BOTH / 8**0.5)
    assert flagged(result, "rival solutions") and not result.valid


def test_a_narrow_peak_in_a_wide_range():
    result = calibrate(
        lambda p, n, rng: rng.normal(p["mu"], 1, n), DATA + 31_415, {"mu": (-1e5, 1e5)}, budget=BUDGET
    )
    assert_found(result, {"mu": 31_415}, {"mu": BOTH})


@pytest.mark.parametrize("seed", range(2))
def test_a_narrow_peak_in_a_corner_beyond_all_the_first_points(seed):
    observed = 0.01 * DATA.reshape(-1, 2) + [-99.0, 99.5]
    space = dict.fromkeys("xy", (-100, 100))
    result = calibrate(
        lambda p, n, rng: rng.normal([p["x"], p["y"]], 0.01, (n, 2)),
        observed,
        space,
        budget=BUDGET,
        seed=seed,
    )
    limit = 0.01 * (1 / 1000 + 1 / BUDGET) ** 0.5
    # Several rounds go on finding the corner, so this is about the place, not the last factor in precision.
    assert_found(result, {"x": -99, "y": 99.5}, dict.fromkeys("xy", limit), highest=2 * HIGHEST)


def test_a_float_an_integer_and_a_choice_together():
    def simulate(params, n, rng):
        assert [type(value) for value in params.values()] == [float, int, str]
        return np.column_stack(
            [getattr(rng, params["law"])(params["mu"], 1, n), rng.binomial(params["k"], 0.5, n)]
        )

    space = {"mu": (-2, 2), "k": Integer(1, 20), "law": Choice(["normal", "laplace", "logistic"])}
    observed = simulate({"mu": 0.3, "k": 7, "law": "laplace"}, len(DATA), generator(5))
    result = calibrate(simulate, observed, space, budget=BUDGET)
    assert (result.params["k"], result.params["law"], result.valid) == (7, "laplace", True)
    assert_found(result, {"mu": 0.3}, {"mu": BOTH})


def test_a_choice_alone():
    space = {"law": Choice(["laplace", "normal", "logistic"])}
    result = calibrate(lambda p, n, rng: getattr(rng, p["law"])(0, 1, n), DATA, space, budget=BUDGET)
    assert (result.params, result.errors) == ({"law": "normal"}, {"law": 0})


def test_one_correlation_among_many_useless_columns():
    def simulate(params, n, rng):
        events = rng.normal(size=(n, 30))
        events[:, 17] = params["rho"] * events[:, 3] + (1 - params["rho"] ** 2) ** 0.5 * events[:, 17]
        return events

    observed = simulate({"rho": 0.0}, len(DATA), generator(6))
    assert_found(
        calibrate(simulate, observed, {"rho": (-0.9, 0.9)}, budget=BUDGET), {"rho": 0}, {"rho": BOTH}
    )


def test_images():
    def simulate(params, n, rng):
        return rng.normal(params["tilt"] * np.linspace(-1, 1, 8), 1, (n, 8, 8))

    observed = simulate({"tilt": 0.2}, len(DATA), generator(7))
    limit = BOTH / np.sqrt(8 * np.sum(np.linspace(-1, 1, 8) ** 2))
    assert_found(
        calibrate(simulate, observed, {"tilt": (-1, 1)}, budget=BUDGET), {"tilt": 0.2}, {"tilt": limit}
    )


def test_a_users_network_finds_what_no_fixed_basis_can():
    class Triple(nn.Module):
        def forward(self, events):
            return events[:, :3].prod(dim=1, keepdim=True).sign()

    class Mine(Discriminator):
        def build(self, event_shape, outputs):
            return nn.Sequential(Triple(), nn.Linear(1, outputs))

    def simulate(params, n, rng):
        events = rng.choice([-1.0, 1.0], (n, 20)) * rng.uniform(0.5, 1.5, (n, 20))
        events[:, 2] = np.abs(events[:, 2]) * np.sign(events[:, 0] * events[:, 1])
        events[:, 2] *= np.where(rng.random(n) < params["even"], 1, -1)
        return events

    observed = simulate({"even": 0.7}, len(DATA), generator(8))
    result = calibrate(simulate, observed, {"even": (0, 1)}, budget=BUDGET, method=Pooled(Mine()))
    assert_found(result, {"even": 0.7}, {"even": 0.21**0.5 * BOTH})


def test_a_wrong_model_is_not_valid_and_the_column_is_named():
    rng = generator(9)
    observed = pd.DataFrame({"fine": DATA, "peaked": rng.laplace(0, 0.7, len(DATA))})
    result = calibrate(
        lambda p, n, rng: rng.normal(p["mu"], 1, (n, 2)), observed, {"mu": (-2, 2)}, budget=BUDGET
    )
    assert result.p_value < RARE and not result.valid
    assert flagged(result, "poor fit").endswith("column 'peaked'")


def test_data_far_outside_the_range_are_not_valid():
    assert not calibrate(normal, DATA + 100, SPACE, budget=BUDGET).valid


def test_stopping_at_a_precision():
    observed = generator(10).normal(0, 1, 100_000)
    result = calibrate(normal, observed, SPACE, budget=10**6, method=Pooled(precision={"mu": 0.01}))
    assert abs(result.params["mu"]) / SIGMAS < result.errors["mu"] <= 0.01
    assert result.events < 40_000


def test_the_callers_random_state_and_gradient_mode_do_not_matter():
    first = calibrate(normal, DATA, SPACE, budget=1000)
    state = torch.manual_seed(5).get_state()
    with torch.no_grad():
        assert calibrate(normal, DATA, SPACE, budget=1000).params == first.params
    assert torch.equal(torch.get_rng_state(), state)


def saxony(real_data):
    table = pd.read_csv(real_data / "Saxony.csv")
    return np.repeat(table.nMales, table.Freq)


def test_saxony_rejects_the_binomial(real_data):
    result = calibrate(
        lambda p, n, rng: rng.binomial(12, p["p"], n), saxony(real_data), {"p": (0, 1)}, budget=50_000
    )
    assert stats.norm.isf(result.p_value) > 5.5 - SIGMAS  # the tested half differs by 5.5 ± 1 sigma
    assert result.params["p"] == pytest.approx(0.5192, abs=SIGMAS * 0.45 * 0.0018)  # the simulation's noise
    assert LOWEST < result.errors["p"] / 0.002 < HIGHEST


def test_saxony_accepts_the_beta_binomial(real_data):
    def simulate(params, n, rng):
        size = 1 / params["rho"] - 1
        return rng.binomial(12, rng.beta(params["p"] * size, (1 - params["p"]) * size, n))

    result = calibrate(simulate, saxony(real_data), {"p": (0.1, 0.9), "rho": (0.001, 0.2)}, budget=50_000)
    assert result.valid
    assert result.params["rho"] == pytest.approx(0.0150, abs=SIGMAS * 0.45 * 0.0018)


def test_horse_kicks(real_data):
    deaths = pd.read_csv(real_data / "VonBort.csv").deaths
    result = calibrate(
        lambda p, n, rng: rng.poisson(p["rate"], n), deaths, {"rate": (0.01, 5)}, budget=20_000
    )
    assert result.params["rate"] == pytest.approx(0.70, abs=SIGMAS * 0.2 * 0.05)
    assert LOWEST < result.errors["rate"] / 0.05 < HIGHEST
