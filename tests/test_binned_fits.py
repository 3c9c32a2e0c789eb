"""Fits to histograms, against the exact chi-squared fit."""

import numpy as np
import pytest
from chance import HIGHEST, LOWEST, SIGMAS, assert_found, assert_standard, generator
from scipy import optimize, stats

from advopt import Histogram, Histograms, Pooled, Samples, calibrate

pytestmark = pytest.mark.usually

BUDGET, SPACE = 40_000, {"mu": (-2, 2), "sigma": (0.3, 3)}
SIMULATED = (3 / BUDGET) ** 0.5  # about half of the budget measures, and bins in the tails weigh most
EDGES = np.linspace(-2.5, 3, 12)


def normal(params, n, rng):
    return rng.normal(params["mu"], params["sigma"], n)


def shares(mu, sigma):
    return np.diff(stats.norm.cdf(EDGES, mu, sigma))


def table(values, name="x", error=0.03, **settings):
    settings = {"normalization": "event", "density": False} | settings
    return Histogram(name, EDGES, values, error * values, **settings)


def exact_fit(values, covariance, weights=None):
    """The minimum of the weighted chi-squared, and its standard deviations by the sandwich formula."""
    copies = len(values) // (len(EDGES) - 1)
    root = np.linalg.inv(np.linalg.cholesky(covariance)) * np.sqrt(1 if weights is None else weights)
    fit = optimize.least_squares(lambda p: root @ (np.tile(shares(*p), copies) - values), [0, 1])
    influence = np.linalg.pinv(fit.jac) @ root
    return fit.x, np.sqrt(np.diag(influence @ covariance @ influence.T))


def assert_like(result, values, errors):
    """The simulation's noise, and that of the learnt slopes, move a fit away from the exact one."""
    found, quoted = (np.array([*field.values()]) for field in (result.params, result.errors))
    assert np.all(np.abs(found - values) < SIGMAS * np.hypot(SIMULATED, 0.25 * errors))
    assert np.all((LOWEST * errors < quoted) & (quoted < HIGHEST * np.hypot(errors, SIMULATED)))


def test_correlated_errors_give_the_exact_fit_and_its_chi_squared():
    truth, tilt = shares(0.3, 1), np.linspace(-0.1, 0.1, 11)
    covariance = np.diag((0.08 * truth) ** 2) + np.outer(tilt * truth, tilt * truth)
    values = generator(0).multivariate_normal(truth, covariance)
    measured = Histogram("x", EDGES, values, covariance=covariance, normalization="event", density=False)
    result = calibrate(normal, Histograms([measured]), SPACE, budget=BUDGET)
    best, errors = exact_fit(values, covariance)
    assert_like(result, best, errors)
    residuals = shares(*best) - values
    assert result.comparison.chi2 == pytest.approx(residuals @ np.linalg.solve(covariance, residuals), abs=8)
    assert (result.valid, result.comparison.ndf, result.p_value) == (True, 9, result.comparison.p_value)


def test_weights_move_the_minimum_but_do_not_shrink_the_errors():
    first, second = shares(0.2, 1), shares(0.6, 1)
    tables = Histograms([table(first, "a", 0.15, weight=50), table(second, "b", 0.15)])
    result = calibrate(normal, tables, SPACE, budget=BUDGET)
    assert_like(result, *exact_fit(tables.values, tables.covariance, tables.weights))


def test_a_table_with_no_weight_is_reported_and_changes_nothing():
    fitted, other = table(shares(0.3, 1)), table(shares(1, 1), "other", weight=0)
    result = calibrate(normal, Histograms([fitted, other]), SPACE, budget=BUDGET)
    assert_like(result, *exact_fit(fitted.values, fitted.covariance))
    assert result.valid and result.comparison["other"].chi2 > 1000


def test_a_wrong_model_finds_the_minimum_and_fails_the_test():
    values = np.diff(stats.laplace.cdf(EDGES, 0.3, 0.8))
    tables = Histograms([table(values, "peaked", 0.05)])
    result = calibrate(normal, tables, SPACE, budget=BUDGET)
    assert [*result.params.values()] == pytest.approx(exact_fit(values, tables.covariance)[0], abs=0.05)
    assert not result.valid and result.flags[0].startswith("poor fit") and "peaked" in result.flags[0]


def test_weighted_events_with_negative_weights_fill_the_bins():
    def weighted(params, n, rng):
        x = rng.normal(0, 2, n)
        ratio = stats.norm.pdf(x, params["mu"], params["sigma"]) / stats.norm.pdf(x, 0, 2)
        return Samples(x, ratio * np.where(rng.random(n) < 0.15, -1, 1))

    tables = Histograms([table(shares(0.3, 1), normalization="area")])
    result = calibrate(weighted, tables, {"mu": (-1, 1), "sigma": (0.5, 1.5)}, budget=BUDGET)
    limits = np.hypot(exact_fit(tables.values, tables.covariance)[1], SIMULATED / 2**0.5)
    assert_found(result, {"mu": 0.3, "sigma": 1}, dict(zip(SPACE, limits, strict=True)))


def test_many_sparse_bins_do_not_bias_a_small_budget():
    edges = np.linspace(0, 5, 201)
    values = np.diff(stats.expon.cdf(edges, scale=1))
    tables = Histograms([Histogram("t", edges, values, 0.001 * values, normalization="event", density=False)])
    results = [
        calibrate(
            lambda p, n, rng: rng.exponential(p["tau"], n), tables, {"tau": (0.3, 3)}, budget=3000, seed=seed
        )
        for seed in range(8)
    ]
    pulls = np.array([(result.params["tau"] - 1) / result.errors["tau"] for result in results])
    assert_standard(pulls)
    assert np.median([result.errors["tau"] for result in results]) < HIGHEST / 3000**0.5


def test_a_parameter_that_no_table_sees_is_unconstrained_and_a_precision_stops_early():
    tables = Histograms([table(shares(0.3, 1))])
    blind = calibrate(lambda p, n, rng: rng.normal(0.3, 1, n), tables, {"x": (0, 1)}, budget=2000)
    assert not blind.valid and blind.flags[0].startswith("unconstrained")
    early = calibrate(normal, tables, SPACE, budget=10**6, method=Pooled(precision={"mu": 0.02}))
    assert early.errors["mu"] <= 0.02 and early.events < 10**5


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_one_measured_mean_is_fitted_in_any_unit(unit):
    def lifetimes(params, n, rng):
        return unit * rng.exponential(params["tau"], n)

    mean = Histogram("mean", [0, 1], [2 * unit], [0.03 * unit], normalization="mean")
    result = calibrate(lifetimes, Histograms([mean]), {"tau": (0.5, 5)}, budget=10_000)
    assert_found(result, {"tau": 2}, {"tau": np.hypot(0.03, 2 / 10_000**0.5)})
    assert result.valid
