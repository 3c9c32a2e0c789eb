"""The exact answers that the benchmarks measure against."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

import advopt

TAILS = stats.norm.cdf([-1, 1])


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return import_module


@pytest.mark.parametrize(
    ("name", "resolutions"),
    [
        ("steady", [1, 0.5**0.5]),
        ("cut", [np.exp(2)]),  # a lifetime of 1, from the e⁻⁴ of the events that pass
        ("thin-tail", [3.05]),  # 3 for the exponent of a Pareto law, and the bins lose a little
    ],
)
def test_limits_are_those_of_the_closed_forms(benchmark, name, resolutions):
    problem = benchmark("hard").HARD[name]
    expected = np.multiply(resolutions, (1 / problem.budget + 1 / problem.observed) ** 0.5)
    assert [*problem.limits(problem.truth).values()] == pytest.approx(expected, rel=0.02)


def test_the_limit_with_weights_is_that_of_the_best_statistic(benchmark):
    """Events at 0 or 1 have one statistic only: the share of ones, whose variance is known."""

    def coin(params, n, rng):
        heads = rng.random(n) < 0.5
        return advopt.Samples(heads.astype(float), 2 * np.where(heads, params["p"], 1 - params["p"]))

    def density(params, events):
        return stats.bernoulli.logpmf(events, params["p"])

    problem = benchmark("problem").Problem(coin, {"p": (0, 1)}, density, budget=1000, observed=5000)
    variance = 0.1 * 0.9 / 5000 + (2 * 0.1 * 0.9) ** 2 / 1000
    assert problem.limits({"p": 0.1})["p"] == pytest.approx(variance**0.5, rel=0.02)


def test_exact_intervals_of_a_normal_mean_are_students(benchmark):
    intervals = benchmark("intervals")
    problem = intervals.CASES["normal-20"]
    events = stats.zscore(np.random.default_rng(0).normal(size=20))
    found = intervals.exact_intervals(problem, events)
    assert found["posterior"]["mu"] == pytest.approx(stats.t.ppf(TAILS, 18) / 18**0.5, abs=1e-3)
    assert found["posterior"]["s"] == pytest.approx((20 / stats.chi2.isf(TAILS, 18)) ** 0.5, abs=1e-3)
    assert found["profile"]["mu"] == pytest.approx(np.array([-1, 1]) * np.expm1(1 / 20) ** 0.5, abs=1e-3)


def test_exact_intervals_of_a_rate_and_at_a_bound(benchmark):
    intervals = benchmark("intervals")
    found = intervals.exact_intervals(intervals.CASES["poisson-20"], np.ones(20))
    assert found["posterior"]["rate"] == pytest.approx(stats.gamma.ppf(TAILS, 21) / 20, abs=1e-4)
    ends = [optimize.brentq(lambda r: 40 * (r - 1 - np.log(r)) - 1, 1, far) for far in (0.1, 3)]
    assert found["profile"]["rate"] == pytest.approx(ends, abs=1e-4)

    found = intervals.exact_intervals(intervals.CASES["mean-at-bound"], np.full(100, -0.1))
    assert found["posterior"]["mu"] == pytest.approx(stats.truncnorm.ppf(TAILS, 1, 21, -0.1, 0.1), abs=1e-4)
    assert found["profile"]["mu"] == pytest.approx([0, 0.02**0.5 - 0.1], abs=1e-4)
