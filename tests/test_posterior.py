"""What a result answers; and priors, fixed and periodic parameters and constraints in a fit."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from chance import SIGMAS, assert_found, flagged, generator
from scipy import optimize, stats

from advopt import Choice, Real, Result, calibrate
from advopt.errors import InputError, StoreError

pytestmark = pytest.mark.usually

DATA = generator(0).normal(size=(100, 2))
DATA = DATA - DATA.mean(axis=0)
BUDGET = 20_000
SHIFT = SIGMAS * (2 * len(DATA) / BUDGET) ** 0.5  # in errors: how far the simulation's noise can move a fit
WIDTH = 0.35  # relative: an error's own noise is 8%, from the slopes and from the covariance of 100 events


def sums(params, n, rng):
    return rng.normal([params["a"], params["a"] + params["b"] + params["c"]], 1, (n, 2))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """With a = 0 ± 0.1 and b = -1 ± 0.14."""
    directory = tmp_path_factory.mktemp("run")
    return directory, calibrate(
        sums, DATA, {"a": (-2, 2), "c": 1.0, "b": (-3, 1)}, budget=BUDGET, directory=directory
    )


def assert_interval(ends, low, high):
    assert np.mean(ends) == pytest.approx((low + high) / 2, abs=SHIFT * (high - low) / 2)
    assert np.ptp(ends) == pytest.approx(high - low, rel=WIDTH)


def test_intervals_of_correlated_parameters():
    """In an unlucky run, the emulator has a small dip at the best fit, which shortens a profile interval."""
    result = calibrate(sums, DATA, {"a": (-2, 2), "c": 1.0, "b": (-3, 1)}, budget=BUDGET)
    for kind in ("posterior", "profile"):
        assert_interval(result.interval("a", kind=kind), -0.1, 0.1)
        assert_interval(result.interval("b", 0.9545, kind), -1 - 0.2 * 2**0.5, -1 + 0.2 * 2**0.5)


def test_draws_agree_with_the_estimate_and_a_fixed_parameter_stays(stored):
    result = stored[1]
    draws = result.sample(4000)
    assert list(draws) == ["a", "c", "b"] and set(draws.c) == {1.0}
    assert (result.params["c"], result.errors["c"], result.mode["c"]) == (1.0, 0, 1.0)
    assert draws.mean().to_dict() == pytest.approx(result.params, abs=0.005)
    assert draws.cov().to_numpy() == pytest.approx(result.covariance, rel=0.05)
    assert result.sample(5, seed=1).equals(result.sample(5, seed=1)) and "(fixed)" in str(result)


def test_the_mode_is_the_top_of_log_prob_and_of_each_profile(stored):
    result = stored[1]
    params = {
        name: torch.tensor(value, dtype=float, requires_grad=True) for name, value in result.mode.items()
    }
    result.log_prob(params).backward()
    assert abs(params["a"].grad) * result.errors["a"] < 0.05
    values, rises = result.profile("b").to_numpy().T
    assert rises.min() < 1e-3 and values[rises.argmin()] == pytest.approx(result.mode["b"], abs=0.005)
    best = optimize.minimize_scalar(
        lambda a: -float(result.log_prob({"a": a, "b": values[8]})), bounds=(-0.5, 0.5)
    )
    assert 2 * (best.fun + float(result.log_prob(result.mode))) == pytest.approx(rises[8], abs=0.01)
    assert result.log_prob({"a": 3, "b": 0}) == -math.inf


def test_all_of_it_survives_in_result_json(stored):
    directory, result = stored
    loaded = Result.load(directory / "result.json")
    assert loaded.sample(10).equals(result.sample(10)) and loaded.profile("a").equals(result.profile("a"))
    assert (loaded.mode, loaded.interval("b")) == (result.mode, result.interval("b"))
    assert loaded.log_prob(result.params) == result.log_prob(result.params)


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda result: result.interval("c"), "is fixed"),
        (lambda result: result.profile("d"), "is unknown"),
        (lambda result: result.interval("a", 95), "probability"),
        (lambda result: result.interval("a", kind="minos"), "'posterior' or 'profile'"),
        (lambda result: result.sample(1.5), "whole number"),
        (lambda result: result.log_prob({"a": 0}), "the space has"),
        (lambda result: result.log_prob({"a": 0, "b": [0, 1]}), "not one value"),
    ],
)
def test_bad_questions_get_their_cause(stored, ask, cause):
    with pytest.raises(InputError, match=cause):
        ask(stored[1])


def test_a_result_without_a_posterior_names_the_remedy():
    with pytest.raises(StoreError, match="budget=0"):
        Result.load(Path(__file__).parent / "fixtures" / "run-format-2" / "result.json").interval("rate")


def test_twenty_lifetimes_get_their_skewed_interval():
    times = stats.expon.ppf((np.arange(20) + 0.5) / 20)
    result = calibrate(
        lambda p, n, rng: rng.exponential(p["tau"], n), times, {"tau": (0.2, 5)}, budget=BUDGET
    )
    exact = stats.invgamma(19, scale=times.sum())
    assert_interval(result.interval("tau"), *exact.interval(0.683))
    low, high = result.interval("tau", 0.95, "profile")
    assert (high - result.mode["tau"]) / (result.mode["tau"] - low) > 1.3  # exactly, 1.8


def test_a_profile_interval_ends_at_a_bound():
    result = calibrate(lambda p, n, rng: rng.normal(p["mu"], 1, n), DATA[:, 0], {"mu": (0, 2)}, budget=BUDGET)
    assert result.interval("mu", kind="profile") == (0, pytest.approx(0.1, abs=0.1 * SHIFT))
    assert_interval(result.interval("mu"), *stats.halfnorm(0, 0.1).interval(0.683))


def test_a_prior_is_multiplied_in_and_closes_a_flat_valley():
    space = {"a": (-2, 2), "b": (-3, 1), "c": Real(0, 2, prior=torch.distributions.Normal(1, 0.1))}
    result = calibrate(sums, DATA, space, budget=BUDGET)
    assert_interval(result.interval("c"), 0.9, 1.1)
    assert_interval(result.interval("b", kind="profile"), -1 - 0.1 * 3**0.5, -1 + 0.1 * 3**0.5)
    assert result.valid


def test_a_phase_at_the_ends_of_its_range_is_one_solution():
    def simulate(params, n, rng):
        return rng.normal([np.cos(params["phase"]), np.sin(params["phase"])], 1, (n, 2))

    space = {"phase": Real(0, 2 * math.pi, periodic=True)}
    result = calibrate(simulate, DATA + np.array([1, 0]), space, budget=BUDGET)
    turn = 2 * math.pi * (result.params["phase"] > math.pi)
    for kind in ("posterior", "profile"):
        assert_interval(result.interval("phase", kind=kind), turn - 0.1, turn + 0.1)
    assert result.errors["phase"] == pytest.approx(0.1, rel=WIDTH) and not result.flags
    assert result.sample(1000).phase.between(0, 2 * math.pi).all()


def test_a_constraint_through_the_best_fit_is_never_broken_and_cuts_the_posterior():
    def simulate(params, n, rng):
        assert params["x"] < params["y"]
        return rng.normal([params["x"], params["y"]], 1, (n, 2))

    space = dict.fromkeys("xy", (-2, 2))
    result = calibrate(simulate, DATA, space, budget=BUDGET, constraint=lambda p: p["x"] < p["y"])
    gaps = result.sample(4000).eval("y - x")
    assert not result.failures and gaps.min() > 0
    assert_interval(gaps.quantile([0.1585, 0.8415]), *stats.halfnorm(0, 0.1 * 2**0.5).interval(0.683))
    assert_interval(result.interval("x", kind="profile"), -0.1, 0.1 / 2**0.5)
    assert result.log_prob({"x": 0.1, "y": 0}) == -math.inf


def test_draws_of_a_choice_are_its_values():
    def simulate(params, n, rng):
        return rng.normal(params["mu"], {"narrow": 1, "wide": 3}[params["law"]], n)

    result = calibrate(simulate, DATA[:, 0], {"law": Choice(["wide", "narrow"]), "mu": (-2, 2)}, budget=4000)
    assert set(result.sample(100).law) == {result.mode["law"]} == {"narrow"}
    assert_found(result, {"mu": 0})
    assert not flagged(result, "rival")
