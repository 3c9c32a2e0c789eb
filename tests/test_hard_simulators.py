"""Ordinary simulators and tables that break an estimator's usual assumptions. Each has its exact answer."""

import numpy as np
import pytest
from chance import RARE, SIGMAS, assert_found, generator
from scipy import optimize, stats

from advopt import Histogram, Samples, WithCut, calibrate

pytestmark = pytest.mark.usually


def counts(events, edges, **settings):
    return Histogram("x", edges, np.histogram(events, edges)[0], normalization="area", **settings)


def test_a_cut_that_few_events_pass_and_more_at_larger_values():
    simulate = WithCut(lambda p, n, rng: (x := rng.exponential(p["t"], n))[x > 4])
    result = calibrate(simulate, 4 + generator(0).exponential(1, 9000), {"t": (0.3, 3)}, budget=60_000)
    assert_found(result, {"t": 1}, {"t": (1 / 9000 + np.exp(4) / 60_000) ** 0.5}, highest=3)


def test_a_first_event_that_is_off():
    def simulate(params, n, rng):
        return np.append(params["mu"] + 4, rng.normal(params["mu"], 1, n - 1))

    result = calibrate(simulate, generator(1).normal(size=50_000), {"mu": (-2, 2)}, budget=8000)
    assert_found(result, {"mu": 0}, {"mu": (1 / 50_000 + 1 / 8000) ** 0.5}, highest=3)


def test_a_share_that_each_call_rounds_down():
    def simulate(params, n, rng):
        return np.append(rng.normal(8, 0.3, peak := int(params["f"] * n)), rng.exponential(1, n - peak))

    result = calibrate(simulate, simulate({"f": 0.05}, 50_000, generator(2)), {"f": (0, 0.5)}, budget=10_000)
    # Neither sample has the binomial noise that the quoted error allows for, so the miss is all bias.
    assert abs(result.params["f"] - 0.05) < SIGMAS * result.errors["f"]
    assert result.errors["f"] < 0.005


def test_an_oversampled_tail_that_weights_undo():
    def simulate(params, n, rng):
        x = rng.exponential(4, n)
        return Samples(x, stats.expon.pdf(x, 0, params["t"]) / stats.expon.pdf(x, 0, 4))

    result = calibrate(simulate, generator(3).exponential(1, 5000), {"t": (0.3, 3)}, budget=20_000)
    assert_found(result, {"t": 1}, {"t": (1 / 5000 + 1 / 20_000) ** 0.5})
    assert result.valid


def test_a_call_that_returns_its_signal_first():
    def simulate(params, n, rng):
        return np.append(
            rng.normal(7, 0.3, peak := rng.binomial(n, params["f"])), rng.uniform(0, 5, n - peak)
        )

    table = counts(simulate({"f": 0.6}, 10**6, generator(4)), np.linspace(0, 10, 21))
    result = calibrate(simulate, table, {"f": (0.05, 0.95)}, budget=400_000)
    assert_found(result, {"f": 0.6}, {"f": (0.24 / 10**6 + 0.24 / 400_000) ** 0.5})
    assert result.valid


def test_bins_that_few_simulated_events_reach_do_not_fail_the_fit_test():
    def simulate(params, n, rng):
        return 1 + rng.pareto(params["a"], n)

    table = counts(simulate({"a": 3}, 10**6, generator(5)), np.geomspace(1, 50, 21))
    result = calibrate(simulate, table, {"a": (1, 5)}, budget=10_000)
    assert_found(result, {"a": 3}, {"a": 3 / 10_000**0.5})
    assert result.p_value > RARE


@pytest.mark.parametrize("roots", [False, True])
def test_sparse_counts_give_the_poisson_fit(roots):
    edges, times = np.linspace(0, 12, 201), generator(6).exponential(1.5, 200)
    observed = np.histogram(times, edges)[0]
    table = counts(times, edges, errors=np.sqrt(observed) if roots else None)
    result = calibrate(lambda p, n, rng: rng.exponential(p["t"], n), table, {"t": (0.5, 4)}, budget=100_000)

    def deviance(t):
        shares = np.diff(stats.expon.cdf(edges, scale=t))
        return -observed @ np.log(shares / shares.sum())

    best = optimize.minimize_scalar(deviance, bounds=(0.5, 4)).x
    # The learnt statistic has up to 5% of noise in its variance. Weights from the counts would bias it.
    assert abs(result.mode["t"] - best) < SIGMAS * 0.05**0.5 * result.errors["t"]
    assert_found(result, {"t": 1.5}, {"t": best / 200**0.5})
    assert result.valid


def test_a_range_that_mostly_misses_the_table():
    table = counts(generator(7).normal(13, 1, 20_000), np.linspace(9, 17, 25))
    result = calibrate(lambda p, n, rng: rng.normal(p["mu"], 1, n), table, {"mu": (-50, 50)}, budget=20_000)
    assert_found(result, {"mu": 13}, {"mu": (2 / 20_000) ** 0.5})


def test_a_hard_edge():
    result = calibrate(
        lambda p, n, rng: rng.uniform(0, p["end"], n),
        generator(8).uniform(0, 2, 5000),
        {"end": (0.5, 4)},
        budget=8000,
    )
    assert_found(result, {"end": 2})
    assert result.errors["end"] < 2 / 3**0.5 * (1 / 5000 + 1 / 8000) ** 0.5  # that of the mean
    assert result.valid
