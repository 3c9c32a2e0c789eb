"""A cap on the simulator's calls, and the hint that suggests one."""

from itertools import count

import pytest
from chance import assert_found, generator

from advopt import Bayesian, Channel, Pooled, Process, calibrate
from advopt.errors import BudgetError, InputError

SPACE, TRUTH = {"mean": (-3, 3), "width": (0.3, 3)}, {"mean": 0.5, "width": 1.0}
DATA = generator(0).normal(0.5, 1, 20_000)


class Counted:
    def __init__(self, failing=()):
        self.sizes, self.failing = [], failing

    def identity(self):
        return None

    def __call__(self, params, n, rng):
        self.sizes.append(n)
        if len(self.sizes) in self.failing:
            raise RuntimeError("no licence")
        return rng.normal(params["mean"], params.get("width", 1), n)


@pytest.mark.usually
def test_a_capped_run_spends_its_budget_and_stays_near_the_limit():
    simulate = Counted(failing=(3, 20))
    result = calibrate(simulate, DATA, SPACE, budget=10_000, calls=60)
    assert len(simulate.sizes) <= 60 and sum(simulate.sizes) == result.events == 10_000
    limit = (1 / 10_000 + 1 / len(DATA)) ** 0.5
    assert_found(result, TRUTH, {"mean": limit, "width": limit / 2**0.5})


@pytest.mark.parametrize(
    "options", [{"jobs": 16}, {"rounds": 2}, {"method": Pooled(precision={"mean": 1e-9})}]
)
def test_the_cap_holds_beside_other_options(options):
    simulate = Counted()
    result = calibrate(simulate, DATA[:500], {"mean": (-3, 3)}, budget=8000, calls=37, **options)
    assert len(simulate.sizes) <= 37 and result.events == 8000


def test_simulators_share_the_cap():
    first, second = Counted(), Counted()
    channels = [Channel(str(n), [Process(s)], DATA[n:1000:2]) for n, s in enumerate((first, second))]
    calibrate(channels=channels, space={"mean": (-3, 3)}, budget=2000, calls=40)
    assert len(first.sizes) + len(second.sizes) <= 40 and min(len(first.sizes), len(second.sizes)) >= 10


def test_a_continued_run_counts_its_earlier_calls(tmp_path):
    arguments = {"observed": DATA[:500], "space": {"mean": (-3, 3)}, "directory": tmp_path, "check": False}
    calibrate(simulate := Counted(), budget=1000, calls=30, **arguments)
    with pytest.raises(BudgetError, match="calls are used"):
        calibrate(simulate, budget=2000, calls=len(simulate.sizes), **arguments)
    assert calibrate(simulate, budget=2000, calls=40, **arguments).events == 2000
    assert len(simulate.sizes) <= 40


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calls": 19}, "at least 20"),
        ({"calls": 2.5}, "whole number"),
        ({"calls": 99, "method": Bayesian()}, "Bayesian cannot plan"),
    ],
)
def test_a_cap_that_cannot_work_is_refused_before_simulating(options, message):
    with pytest.raises((InputError, BudgetError), match=message):
        calibrate(simulate := Counted(), DATA, SPACE, budget=100_000, **options)
    assert not simulate.sizes


@pytest.mark.parametrize(("seconds", "calls", "hints"), [(30, None, 1), (30, 20, 0), (0.1, None, 0)])
def test_slow_small_calls_bring_a_hint_in_the_first_round(seconds, calls, hints, monkeypatch, caplog):
    class Stop(Exception):
        pass

    def stop(step):
        raise Stop

    monkeypatch.setattr("advopt.simulation.pace.perf_counter", count(0, seconds).__next__)
    with pytest.raises(Stop):
        calibrate(Counted(), DATA, SPACE, budget=5000, calls=calls, observers=[stop])
    assert caplog.text.count("cap the calls with `calls`") == hints
