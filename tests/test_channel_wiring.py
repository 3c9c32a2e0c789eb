"""Whole fits of channels, with directories, workers, failures, reuse and absolute tables."""

import sys
import time

import numpy as np
import pytest
from chance import assert_found, flagged, generator

import advopt
from advopt import Channel, Histogram, HistogramFile, Process
from advopt.errors import BudgetError, SimulatorError

SPACE = {"mass": (1, 3), "slope": (1, 4), "mu": (0.2, 3)}
TRUTH = {"mass": 2.0, "slope": 2.0, "mu": 1.0}
BUDGET = 4000
CALLS = []


def peak(params, n, rng):
    CALLS.append(n)
    return {"m": rng.normal(params["mass"], 0.3, n)}


def falling(params, n, rng):
    CALLS.append(n)
    return {"m": rng.exponential(params["slope"], n)}


RNG = generator(0)
OBSERVED = {"m": np.r_[peak(TRUTH, RNG.poisson(200), RNG)["m"], falling(TRUTH, RNG.poisson(600), RNG)["m"]]}


def fit(background=falling, signal=200, observed=OBSERVED, budget=BUDGET, source=peak, **options):
    processes = [
        Process(source, ["mass"], lambda p: signal * p["mu"], name="signal"),
        Process(background, ["slope"], 600, name="background"),
    ]
    return advopt.calibrate(
        channels=[Channel("search", processes, observed)], space=SPACE, budget=budget, **options
    )


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return fit(directory=(directory := tmp_path_factory.mktemp("run"))), directory


@pytest.mark.unshifted
def test_workers_and_an_interruption_change_nothing(finished, tmp_path):
    assert_found(finished[0], TRUTH)
    with pytest.raises(SystemExit):
        fit(directory=tmp_path, workers=2, observers=[lambda step: step.events > BUDGET / 4 and sys.exit()])
    assert fit(directory=tmp_path).params == finished[0].params


@pytest.mark.unshifted
def test_an_edited_rate_is_fitted_again_without_simulating(finished):
    first, directory = finished
    CALLS.clear()
    second = fit(signal=100, directory=directory, check=False)
    assert not CALLS and second.events == BUDGET
    assert_found(second, TRUTH | {"mu": 2.0})
    assert advopt.Result.load(directory / "result.json").params == second.params != first.params


def test_a_run_is_reused_for_a_table_of_absolute_counts(finished, tmp_path):
    counts, edges = np.histogram(OBSERVED["m"], 20, (0, 5))
    np.savetxt(tmp_path / "m.csv", np.c_[edges[:-1], edges[1:], counts], delimiter=",")
    tables = HistogramFile(str(tmp_path / "m.csv"), [{"normalization": "absolute"}]).read()
    assert tables.poisson.all()
    result = fit(observed=tables, budget=0, reuse=[finished[1]])
    assert result.events == 0
    assert_found(result, TRUTH)


def test_a_table_of_cross_sections_is_fitted_with_the_rate_one():
    def weighted(params, n, rng):
        return advopt.Samples(rng.exponential(params["slope"], n), np.full(n, 3e-4 * params["mu"]))

    edges = np.array([0, 0.5, 1, 2, 4, 8])
    values = -3e-4 * np.diff(np.exp(-edges / 2)) / np.diff(edges)
    table = Histogram("m", edges, values, 0.05 * values, normalization="absolute", density=True)
    space = {name: SPACE[name] for name in ("slope", "mu")}
    result = advopt.calibrate(
        channels=[Channel("c", [Process(weighted, rate=1)], table)], space=space, budget=BUDGET
    )
    assert_found(result, {"slope": 2, "mu": 1})
    assert result.errors["mu"] < 0.1


def test_calls_that_fail_or_hang_are_reported_with_their_process():
    def flaky(params, n, rng):
        if (luck := rng.random()) < 0.1:
            time.sleep(60 if luck < 0.02 else 1 / 0)
        return {"m": rng.exponential(params["slope"], n)}

    def source(params, n, rng):  # for `peak`, a worker would import this file, which can outlast the timeout
        return {"m": rng.normal(params["mass"], 0.3, n)}

    result = fit(flaky, source=source, timeout=2, retries=0)
    assert_found(result, TRUTH)
    assert "process 'background' in channel 'search'" in flagged(result, "failures")


def test_a_simulator_that_always_fails_stops_the_fit_early():
    CALLS.clear()
    with pytest.raises(SimulatorError, match="calls of process 'background'"):
        fit(lambda params, n, rng: 1 / 0)
    assert sum(CALLS) < BUDGET / 10


def test_the_smallest_budget_counts_each_simulator():
    with pytest.raises(BudgetError, match="at least 960"):
        fit(budget=900)
