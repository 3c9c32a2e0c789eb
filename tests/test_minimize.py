"""`minimize` and ask/tell, as a user calls them."""

import json
import math
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from advopt import NES, Choice, Integer, Minimizer, Real, SearchDistribution, minimize
from advopt.errors import InputError, StoreError
from advopt.problems.functions import Ellipsoid, Mixed, Rosenbrock

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

MIXED = {"x": (-5, 5), "rate": Real(1e-6, 1, log=True), "n": Integer(-3, 40), "kind": Choice(["a", "b", "c"])}


def mixed(p):
    return (p["x"] - 1) ** 2 + np.log10(p["rate"] / 1e-4) ** 2 + abs(p["n"] - 7) + (p["kind"] != "b")


def cube(size):
    return {f"x{index}": (-5, 5) for index in range(size)}


def sphere(params):
    return sum((value - 1.5) ** 2 for value in params.values())


def unreachable(params):
    raise AssertionError("the loss must not be evaluated")


@pytest.mark.parametrize(
    ("loss", "evaluations"),
    [(Ellipsoid(), 300), (Mixed(), 500), (Rosenbrock(5), 2500)],
    ids=lambda value: type(value).__name__,
)
def test_the_defaults_solve_the_standard_problems(loss, evaluations):
    assert minimize(loss, loss.space, evaluations=evaluations, target=1e-8).value <= 1e-8


def test_paths_alone_learn_an_ill_conditioned_shape():
    loss = Ellipsoid(6)
    assert (
        minimize(loss, loss.space, evaluations=3000, target=1e-8, method=NES(surrogate=False)).value <= 1e-8
    )


def test_every_kind_of_parameter_comes_back_with_its_own_type():
    best = minimize(mixed, MIXED, evaluations=2000, target=1e-10)
    assert list(best.params.values()) == [pytest.approx(1, rel=1e-4), pytest.approx(1e-4, rel=1e-4), 7, "b"]
    assert [type(value) for value in best.params.values()] == [float, float, int, str]
    assert best.value == mixed(best.params)
    assert not best.noisy
    assert "kind       b" in repr(best)


PARAMETERS = st.sampled_from(
    [
        (-1, 3),
        Real(1e-3, 10, log=True),
        Integer(0, 1),
        Integer(-9, 10**9),
        Choice([True, None]),
        Choice([(1, 2), "a", 3]),
    ]
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    parameters=st.lists(PARAMETERS, min_size=1, max_size=4),
    losses=st.lists(st.floats(), min_size=1, max_size=5),
    evaluations=st.integers(1, 400),
    method=st.sampled_from([NES(), NES(covariance="separable"), NES(ranks=False), NES(population=4)]),
)
def test_any_losses_keep_the_budget_and_the_bounds(parameters, losses, evaluations, method):
    space, seen = {f"p{index}": parameter for index, parameter in enumerate(parameters)}, []

    def loss(params):
        seen.append(params)
        return losses[len(seen) ** 2 // 7 % len(losses)] if len(seen) > 1 else 0.0

    assert (
        minimize(loss, space, evaluations=evaluations, method=method).evaluations == len(seen) == evaluations
    )
    for name, parameter in Minimizer(space).space.parameters.items():
        for value in (params[name] for params in seen):
            assert (
                value in parameter.values
                if isinstance(parameter, Choice)
                else parameter.low <= value <= parameter.high
            )


def test_one_dimension():
    best = minimize(lambda p: abs(p["x"] - 1.234), {"x": (-5, 5)}, evaluations=300)
    assert best.params["x"] == pytest.approx(1.234, abs=1e-6)


def test_a_minimum_in_a_corner():
    best = minimize(lambda p: sum((value - 7) ** 2 for value in p.values()), cube(6), evaluations=300)
    assert list(best.params.values()) == pytest.approx([5] * 6)


def test_choices_alone():
    right = np.random.default_rng(0).integers(3, size=30)
    space = {f"c{index}": Choice([0, 1, 2]) for index in range(30)}
    assert minimize(lambda p: np.sum(right != list(p.values())), space, evaluations=2000, target=0).value == 0


def test_an_integer_that_can_only_move_with_the_reals():
    space = cube(3) | {"x3": Integer(-5, 5)}
    assert minimize(Rosenbrock(4), space, evaluations=15_000, target=1e-8).params["x3"] == 1


def test_hundreds_of_parameters():
    assert minimize(sphere, cube(150), evaluations=8000).value < 0.01


@pytest.mark.usually
def test_restarts_leave_local_minima():
    def rugged(params):
        x = np.array(list(params.values())) - 2.2
        return float(np.sum(x**2 + 10 * (1 - np.cos(2 * np.pi * x))))

    once = minimize(rugged, cube(4), evaluations=20_000, method=NES(restarts=False))
    assert once.evaluations < 3000
    assert once.value > 0.9
    assert minimize(rugged, cube(4), evaluations=20_000, target=1e-6).value <= 1e-6


@pytest.mark.parametrize("failure", [math.nan, math.inf, -math.inf])
def test_failures_rank_last(failure):
    best = minimize(lambda p: sphere(p) if min(p.values()) > 1 else failure, cube(3), evaluations=1500)
    assert 0 <= best.value < 1e-10


def test_a_loss_that_always_fails_is_an_error():
    with pytest.raises(InputError, match="NaN or infinite at all 500"):
        minimize(lambda p: math.nan, MIXED, evaluations=500)


def test_under_noise_the_recommendation_beats_the_luckiest_draw():
    errors, lucky, biases = [], [], []
    for seed in range(5):
        rng, draws = np.random.default_rng(seed), []

        def loss(params, rng=rng, draws=draws):
            draws.append((sphere(params) + rng.normal(), sphere(params)))
            return draws[-1][0]

        best = minimize(loss, cube(4), evaluations=4000, seed=seed)
        assert best.noisy
        errors.append(sphere(best.params))
        biases.append(best.value - errors[-1])
        lucky.append(min(draws)[1])
    assert np.mean(errors) < min(0.1, np.mean(lucky) / 2)
    assert abs(np.mean(biases)) < 0.25  # the luckiest draw is off by about -3.5


def test_a_lucky_draw_does_not_reach_the_target():
    rng = np.random.default_rng(0)
    best = minimize(lambda p: sphere(p) + rng.normal(), cube(2), evaluations=1500, target=-1)
    assert best.evaluations == 1500


def test_batches_workers_and_ask_tell_give_the_same_result():
    def loss(p):
        return (p["x"] - 1) * (p["x"] - 1) + abs(p["n"] - 7) + (p["kind"] != "b")

    expected = minimize(loss, MIXED, evaluations=250, seed=3)
    assert minimize(loss, MIXED, evaluations=250, seed=4) != expected
    for options in ({"vectorized": True}, {"workers": 2}, {"vectorized": True, "workers": 2}):
        assert minimize(loss, MIXED, evaluations=250, seed=3, **options) == expected
    minimizer = Minimizer(MIXED, seed=3)
    while left := 250 - minimizer.evaluations:
        batch = minimizer.ask()
        assert minimizer.ask() == batch
        minimizer = pickle.loads(pickle.dumps(minimizer))
        minimizer.tell([loss(params) for params in batch[:left]])
    assert minimizer.best == expected


def test_a_loss_may_return_a_tensor():
    weight = torch.ones(1, requires_grad=True)
    assert minimize(lambda p: weight * sphere(p), cube(2), evaluations=100).value < 1e-6


@pytest.mark.parametrize("rule", ["natural", "search", "variational", "equation7"])
def test_every_rule_learns_the_discrete_values(rule):
    space = {"x": (-5, 5), "n": Integer(0, 9), "on": Choice([False, True]), "kind": Choice(["a", "b", "c"])}
    minimizer = Minimizer(
        space, method=NES(rule=rule, learning_rate=0.05 if rule == "search" else 0.3, restarts=False)
    )

    def loss(p):
        return abs(p["x"] - 1) + abs(p["n"] - 7) + (not p["on"]) + (p["kind"] != "b")

    for _ in range(300):
        minimizer.tell([loss(params) for params in minimizer.ask()])
    centre = minimizer.space.decode(minimizer.optimizer.descent.centre())
    assert (centre["on"], centre["kind"]) == (True, "b")
    assert minimizer.best.params["n"] == 7


class Laplace(SearchDistribution):
    def __init__(self, space):
        super().__init__()
        self.mean = torch.nn.Parameter(torch.full((len(space),), 0.5, dtype=torch.float64))
        self.log_width = torch.nn.Parameter(torch.full_like(self.mean, -2))

    def forward(self):
        return torch.distributions.Independent(
            torch.distributions.Laplace(self.mean, self.log_width.exp()), 1
        )


def test_a_distribution_of_the_users_own():
    assert (
        minimize(sphere, cube(2), evaluations=600, method=NES(distribution=Laplace, learning_rate=1)).value
        < 1e-4
    )


def test_a_directory_gets_the_result_and_the_curves(tmp_path, capsys):
    steps = []
    best = minimize(
        mixed, MIXED, evaluations=400, directory=tmp_path, progress=True, observers=[steps.append]
    )
    assert json.loads((tmp_path / "result.json").read_text())["params"] == best.params == steps[-1].params
    assert best == minimize(mixed, MIXED, evaluations=400)
    curve = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("training/loss")
    assert [point.step for point in curve] == [step.events for step in steps]
    assert curve[-1].value < curve[0].value
    assert "400/400 evaluations" in capsys.readouterr().err


def test_a_calibration_is_not_overwritten(tmp_path):
    (tmp_path / "events.sqlite").touch()
    with pytest.raises(StoreError, match="holds a calibration"):
        minimize(unreachable, MIXED, evaluations=10, directory=tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"evaluations": 0}, "positive whole number"),
        ({"evaluations": 2.5}, "positive whole number"),
        ({"evaluations": math.inf}, "positive whole number"),
        ({"seed": -1}, "seed"),
        ({"workers": 0}, "workers"),
        ({"target": math.nan}, "target"),
        ({"method": NES}, "an instance"),
        ({"method": "nes"}, "an instance"),
        ({"method": NES(rule="search")}, "has neither"),
        ({"method": NES(distribution=lambda space: Laplace("abc"))}, "shape"),
    ],
)
def test_bad_options_are_refused_before_any_evaluation(options, message):
    with pytest.raises(InputError, match=message):
        minimize(unreachable, cube(2), **{"evaluations": 10} | options)


@pytest.mark.parametrize(
    "options",
    [
        {"population": 3},
        {"width": 0},
        {"covariance": "big"},
        {"rule": "vo"},
        {"learning_rate": -1},
        {"distribution": 3},
    ],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options)).replace("_", " ")):
        NES(**options)


@pytest.mark.parametrize(
    ("returned", "vectorized"), [(None, False), ("1", False), (np.ones(2), False), (1.0, True)]
)
def test_a_loss_must_return_numbers(returned, vectorized):
    with pytest.raises(InputError, match="must return"):
        minimize(lambda p: returned, cube(2), evaluations=10, vectorized=vectorized)


def test_tell_needs_a_batch_and_no_more_losses_than_points():
    minimizer = Minimizer(cube(2))
    with pytest.raises(InputError, match="call ask"):
        minimizer.tell([1.0])
    with pytest.raises(InputError, match="expected a list of"):
        minimizer.tell([1.0] * (len(minimizer.ask()) + 1))
