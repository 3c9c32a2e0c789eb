"""Simulators that crash, hang, cut or repeat themselves."""

import ctypes
import time
from contextlib import closing

import numpy as np
import pytest
from chance import SIGMAS

from advopt import AVO, NES, Bayesian, Pooled, Samples, WithCut, calibrate
from advopt.errors import SimulatorError
from advopt.inference.repeats import repetition_flags
from advopt.methods.hazard import Hazard
from advopt.simulation.source import EventSource, Policy
from advopt.space import Space

pytestmark = pytest.mark.usually

DATA = np.random.default_rng(0).normal(-0.7, 1, 4000)
SPACE = {"mu": (-2, 2)}


def normal(params, n, rng):
    return rng.normal(params["mu"], 1, n)


def assert_found(result, truth=-0.7):
    assert abs(result.params["mu"] - truth) < SIGMAS * result.errors["mu"]
    assert result.errors["mu"] < 0.086


@pytest.mark.parametrize("method", [Pooled, Bayesian, AVO, NES])
def test_a_crash_in_half_the_range_is_avoided_recorded_and_charged(method):
    calls = []

    def fragile(params, n, rng):
        calls.append((params["mu"], n))
        if params["mu"] > 0:
            raise OverflowError("too hot")
        return normal(params, n, rng)

    result = calibrate(fragile, DATA, SPACE, budget=8000, method=method())
    where, sizes = np.array(calls).T
    assert_found(result)
    assert result.valid and "OverflowError: too hot" in result.flags[-1]
    assert len(result.failures) == (where > 0).sum() and sizes @ (where > 0) < sizes.sum() / 4
    assert sizes.sum() == result.events <= 8000
    assert result.failures[0]["params"]["mu"] > 0 and "raise OverflowError" in result.failures[0]["detail"]


def test_a_segfault_and_a_hang_cost_only_their_own_blocks():
    def wild(params, n, rng):
        if params["mu"] == -2:
            ctypes.string_at(0)
        time.sleep(600 if params["mu"] == 2 else 0)
        return np.zeros(n)

    policy = Policy(retries=0, timeout=5)
    with closing(EventSource(wild, Space(SPACE), budget=100, seed=0, workers=2, policy=policy)) as source:
        blocks = source.simulate(np.array([[0], [0.4], [1], [0.6]]), [5] * 4)
    assert [len(block.samples) for block in blocks] == [0, 5, 0, 5]
    crash, hang = (failure.fault.cause for failure in source.failures)
    assert "SIGSEGV" in crash and "no answer within 5 s" in hang


def test_a_passing_failure_is_retried_with_its_seed():
    draws = []

    def flaky(params, n, rng):
        draws.append(rng.random(n))
        if len(draws) == 1:
            raise OSError("pre-empted")
        return draws[-1]

    source = EventSource(flaky, Space(SPACE), budget=100, seed=0)
    assert np.array_equal(source.sample(np.array([0.5]), 10).values[:, 0], draws[0])
    assert source.spent == 20


def test_bad_events_near_the_estimate_make_the_result_not_valid():
    def spoilt(params, n, rng):
        events = normal(params, n, rng)
        return np.where(events > params["mu"] + 3, np.nan, events)

    result = calibrate(spoilt, DATA, SPACE, budget=8000)
    assert not result.valid and "non-finite" in result.flags[-1] and "may bias" in result.flags[-1]


def test_when_everything_fails_the_run_stops_and_can_be_repeated_once_mended(tmp_path):
    licence, calls = tmp_path / "licence", []

    def licensed(params, n, rng):
        calls.append(n)
        licence.read_text()
        return normal(params, n, rng)

    with pytest.raises(SimulatorError, match=r"(?s)in a row failed.*FileNotFoundError.*licence"):
        calibrate(licensed, DATA, SPACE, budget=2000, directory=tmp_path / "run")
    assert len(calls) == 24
    licence.touch()
    assert not calibrate(licensed, DATA, SPACE, budget=2000, directory=tmp_path / "run").failures


@pytest.mark.parametrize("method", [Pooled, Bayesian, AVO, NES])
def test_a_selection_cut_is_charged_for_what_was_generated(method):
    sizes = []

    @WithCut
    def selected(params, n, rng):
        sizes.append(n)
        events = normal(params, n, rng)
        return events[events > -0.5]

    result = calibrate(selected, DATA[DATA > -0.5], {"mu": (-4, 2)}, budget=16_000, method=method())
    assert abs(result.params["mu"] + 0.7) < SIGMAS * result.errors["mu"]
    assert result.errors["mu"] < 0.11
    assert result.valid and not result.failures and sum(sizes) == result.events == 16_000


def test_a_cut_that_nothing_passes_is_an_error():
    with pytest.raises(SimulatorError, match="survived"):
        calibrate(WithCut(lambda params, n, rng: []), DATA, SPACE, budget=1000)


def test_a_simulator_that_ignores_its_rng_is_not_valid():
    result = calibrate(lambda p, n, rng: normal(p, n, np.random.default_rng(0)), DATA, SPACE, budget=4000)
    assert not result.valid and any(flag.startswith("repeated events") for flag in result.flags)


def test_a_hazard_is_a_region_not_scattered_failures():
    rng = np.random.default_rng(1)
    tried, probes = rng.random((80, 6)), rng.random((1000, 6))
    assert np.mean(Hazard(tried, tried[:, 2] > 0.5).safe(probes) == (probes[:, 2] <= 0.5)) > 0.9
    assert Hazard(tried, rng.random(80) < 0.3).safe(probes).all()


@pytest.mark.parametrize(
    "call",
    [
        lambda rng: np.sort(rng.exponential(size=300)),
        lambda rng: rng.normal(np.arange(300) % 2 * 10),
        lambda rng: np.column_stack([np.random.default_rng(0).random((300, 3)), rng.random(300)]),
    ],
    ids=["sorted", "taking turns", "a fixed design"],
)
def test_calls_with_a_common_pattern_are_not_taken_for_repeats(call):
    rng = np.random.default_rng(2)
    assert not repetition_flags([Samples(call(rng)) for _ in range(10)], lambda part: part.flat)
