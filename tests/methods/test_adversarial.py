"""Bayesian optimization and AVO: their own searches, and whole calibrations."""

import numpy as np
import pytest
from chance import SIGMAS
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from advopt import (
    AVO,
    CNN,
    NES,
    Bayesian,
    BoostedTrees,
    Choice,
    Discriminator,
    Integer,
    Neural,
    Samples,
    calibrate,
)
from advopt.errors import BudgetError, InputError
from advopt.methods.handover import Guess
from advopt.problems.toys import xor
from advopt.simulation.calling import WithCut
from advopt.simulation.source import EventSource
from advopt.space import Space

pytestmark = pytest.mark.usually

SPACE = {"mu": (-2, 2)}
OBSERVED = np.random.default_rng(0).normal(0.7, 1, 4000)


class Small(Discriminator):
    def build(self, event_shape, outputs):
        return nn.Sequential(nn.Linear(*event_shape, 16), nn.Tanh(), nn.Linear(16, outputs))


class Normal:
    """Counts its events, and can be interrupted."""

    def __init__(self):
        self.events, self.limit = 0, np.inf

    def identity(self):
        return "normal"

    def __call__(self, params, n, rng):
        if self.events + n > self.limit:
            raise KeyboardInterrupt
        self.events += n
        return rng.normal(params["mu"], 1, n)


def recommendation(method, simulator, observed, space, budget):
    source = EventSource(simulator, Space(space), budget=2 * budget, seed=0)
    guesses = list(method.search(source, Samples.of(observed), 0, budget))
    assert 0.95 * budget < source.spent == sum(sum(guess.costs) for guess in guesses) <= budget
    return source.space.decode(guesses[-1].point)


@pytest.mark.parametrize(
    ("method", "budget", "tolerance"),
    [
        (Bayesian(), 65_536, 0.005),
        (Bayesian(BoostedTrees("linear"), sizing="bisection"), 32_768, 0.02),
        (AVO(), 16_384, 0.03),
    ],
)
def test_the_search_alone_finds_the_xor_angle(method, budget, tolerance):
    observed = xor({"angle": 0.0}, 30_000, np.random.default_rng(0))
    found = recommendation(method, xor, observed, {"angle": (-np.pi / 16, np.pi / 2)}, budget)
    assert abs(found["angle"]) < tolerance


@pytest.mark.parametrize("method", [Bayesian(), AVO(Neural(Small(), "l2"))], ids=["Bayesian", "AVO"])
class TestSearch:
    def test_a_mixed_space(self, method):
        def simulate(params, n, rng):
            return rng.normal([params["mu"], params["k"], 2.0 * (params["kind"] == "b")], 1, (n, 3))

        observed = simulate({"mu": 0.5, "k": 4, "kind": "b"}, 8000, np.random.default_rng(0))
        space = SPACE | {"k": Integer(1, 5), "kind": Choice([*"abc"])}
        found = recommendation(method, simulate, observed, space, 20_000)
        assert found == {"mu": pytest.approx(0.5, abs=0.35), "k": 4, "kind": "b"}

    def test_weights_on_both_sides(self, method):
        def simulate(params, n, rng):
            """Weights, some of them negative, move the mean up by 1."""
            noise = rng.normal(size=n)
            return Samples(params["mu"] + noise, np.exp(noise) * rng.choice([1, -1], n, p=[0.9, 0.1]))

        observed = Samples(OBSERVED, np.exp(-0.5 * OBSERVED))  # a mean of 0.2
        found = recommendation(method, simulate, observed, SPACE, 16_000)
        assert found["mu"] == pytest.approx(-0.8, abs=0.25)


def test_avo_starts_where_it_is_told_and_takes_trees():
    source = EventSource(Normal(), Space(SPACE), budget=20_000, seed=0)
    guesses = list(AVO(BoostedTrees(), start={"mu": -1.6}).search(source, Samples(OBSERVED), 0, 20_000))
    assert guesses[0].point[0] == pytest.approx(0.1, abs=0.03)
    assert guesses[-1].point[0] > 0.3


@pytest.mark.parametrize("method", [Bayesian(), AVO(Neural(Small()))], ids=["Bayesian", "AVO"])
class TestCalibration:
    def test_it_ends_with_errors_inside_the_budget_and_resumes_to_the_same_result(self, method, tmp_path):
        simulator, steps = Normal(), []
        whole = calibrate(simulator, OBSERVED, SPACE, budget=5000, method=method, observers=[steps.append])
        assert whole.valid
        assert simulator.events == whole.events == 5000
        assert abs(whole.params["mu"] - 0.7) < SIGMAS * whole.errors["mu"]
        assert whole.errors["mu"] < 0.071
        assert steps == whole.history
        assert "capacity" in steps[0].metrics
        assert (np.diff([step.events for step in steps]) > 0).all()

        simulator.events, simulator.limit = 0, 2500
        with pytest.raises(KeyboardInterrupt):
            calibrate(simulator, OBSERVED, SPACE, budget=5000, method=method, directory=tmp_path)
        simulator.limit = np.inf
        resumed = calibrate(
            simulator, OBSERVED, SPACE, budget=5000, method=method, directory=tmp_path, check=False
        )
        assert (resumed.params, simulator.events) == (whole.params, 5000)
        tags = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Tags()["scalars"]
        assert {"parameter/mu", "training/divergence", "training/sample size"} <= set(tags)

    def test_the_least_budget_can_be_raised_without_simulating_anything_twice(self, method, tmp_path):
        simulator, least = Normal(), method.minimum_budget(Space(SPACE))
        with pytest.raises(BudgetError):
            calibrate(simulator, OBSERVED, SPACE, budget=least - 1, method=method)
        for budget in (least, 4000):
            result = calibrate(
                simulator, OBSERVED, SPACE, budget=budget, method=method, directory=tmp_path, check=False
            )
            assert simulator.events == result.events == budget
            assert not result.valid or abs(result.params["mu"] - 0.7) < SIGMAS * result.errors["mu"]


@pytest.mark.parametrize("method", [Bayesian(), AVO(Neural(Small()))], ids=["Bayesian", "AVO"])
def test_a_search_avoids_where_the_simulator_fails_and_bears_a_cut(method):
    def simulate(params, n, rng):
        if params["mu"] < -0.5:
            raise RuntimeError("out of its domain")
        events = rng.normal(params["mu"], 1, n)
        return events[events > 0]

    source = EventSource(WithCut(simulate), Space(SPACE), budget=20_000, seed=0)
    *_, guess = method.search(source, Samples(OBSERVED[OBSERVED > 0]), 0, 12_000)
    assert source.failures
    assert source.space.decode(guess.point)["mu"] == pytest.approx(0.7, abs=0.3)


def test_the_last_stage_gets_its_share_of_limited_rounds():
    result = calibrate(Normal(), OBSERVED, SPACE, budget=4000, method=Bayesian(), rounds=8)
    assert result.events == 4000
    assert abs(result.params["mu"] - 0.7) < SIGMAS * result.errors["mu"]
    assert result.errors["mu"] < 0.075


def test_an_outline_is_generous_even_if_the_search_collapsed():
    space = Space({"x": (0, 1), "k": Integer(1, 9), "kind": Choice([*"abc"])})
    outline = Guess(np.array([1.0, 0.5, 0.5]), np.zeros(3)).outline(space, np.random.default_rng(0))
    x, k, kind = space.numbers(outline).T
    assert ((outline >= 0) & (outline <= 1)).all()
    assert x.min() < 0.98
    assert set(k) >= {4, 5, 6}
    assert set(kind) == {0, 1, 2}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Bayesian("log"), "family"),
        (lambda: Bayesian(initial_points=1), "initial_points"),
        (lambda: Bayesian(sizing="guess"), "sizing"),
        (lambda: Bayesian(reserve=1), "reserve"),
        (lambda: Bayesian(Neural(CNN())), "a CNN needs"),
        (lambda: AVO(width=0), "width"),
        (lambda: AVO(start=[0]), "start"),
        (lambda: AVO(start={"nu": 0}), "no parameter 'nu'"),
        (lambda: AVO(start={"mu": 3}), "outside the range"),
        (lambda: AVO(start={"kind": "a"}), "equally likely"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_simulated(make, message):
    simulator = Normal()
    with pytest.raises(InputError, match=message):
        calibrate(simulator, OBSERVED, SPACE | {"kind": Choice([*"ab"])}, budget=9000, method=make())
    assert simulator.events == 0


def spray(params, n, rng):
    """Lists of particles, some of them empty."""
    sizes = rng.poisson(params["rate"], n)
    return Samples.of_lists([rng.normal([params["shift"], 0], 1, (size, 2)) for size in sizes])


@pytest.mark.parametrize("method", [AVO(), Bayesian(), NES()], ids=["AVO", "Bayesian", "NES"])
def test_lists_of_particles(method):
    truth, space = {"rate": 3.0, "shift": 0.6}, {"rate": (1, 8), "shift": (-1, 1)}
    result = calibrate(spray, spray(truth, 1500, np.random.default_rng(0)), space, budget=8000, method=method)
    searched = [step.params for step in result.history if "sample size" in step.metrics][-1]
    assert searched == {"rate": pytest.approx(3, abs=1), "shift": pytest.approx(0.6, abs=0.35)}
    assert result.valid
    for name, value in truth.items():
        assert abs(result.params[name] - value) < SIGMAS * result.errors[name]
        assert result.errors[name] < 0.086
