"""`calibrate` at the door, and its run directory."""

import json

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from advopt import AdvoptError, Choice, Discriminator, Pooled, Result, calibrate
from advopt.errors import BudgetError, StoreError
from advopt.result import format_value

DATA = np.random.default_rng(0).normal(0.5, 1, 1000)


def normal(params, n, rng):
    return rng.normal(params["mu"], 1, n)


def run(simulator=normal, observed=DATA, space=None, **options):
    return calibrate(simulator, observed, space or {"mu": (-2, 2)}, **{"budget": 1500, **options})


class Counting:
    def __init__(self):
        self.events = 0

    def __call__(self, params, n, rng):
        self.events += n
        return normal(params, n, rng)


class WrongOutputs(Discriminator):
    def build(self, event_shape, outputs):
        return nn.Linear(1, 1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"observed": []}, "empty"),
        ({"observed": np.append(DATA, np.nan)}, "non-finite"),
        ({"observed": DATA[:5]}, "at least 20 observed"),
        ({"weights": -np.ones(len(DATA))}, "positive"),
        ({"space": {"mu": (2, -2)}}, "reversed"),
        ({"budget": 50}, "too small.*at least 480"),
        ({"budget": 1000.5}, "whole number"),
        ({"seed": -1}, "seed"),
        ({"workers": 0}, "workers"),
        ({"method": "pooled"}, "instance"),
        ({"method": Pooled(WrongOutputs())}, "WrongOutputs.build"),
        ({"method": Pooled(precision={"nu": 0.1})}, "precision names"),
    ],
)
def test_bad_input_is_refused_before_anything_is_simulated(options, cause):
    simulator = Counting()
    with pytest.raises(AdvoptError, match=cause):
        run(simulator, **options)
    assert simulator.events == 0


@pytest.mark.parametrize(
    ("simulator", "cause"),
    [
        (lambda params, n, rng: np.zeros((n, 3)), r"shape \(3,\), but \(1,\)"),
        (lambda params, n, rng: np.zeros(n - 1), "asked for 6 events.*returned 5"),
        (lambda params, n, rng: np.full(n, np.nan), "non-finite"),
        (lambda params, n, rng: None, "array"),
        (lambda params, n, rng: params["nu"], "KeyError: 'nu'"),
    ],
)
def test_a_bad_simulator_is_named_with_its_cause(simulator, cause):
    with pytest.raises(AdvoptError, match=f"(?s)simulator.*{cause}"):
        run(simulator)


def test_without_a_directory_nothing_is_written_or_printed(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_NTASKS", "4")  # which alone makes a stock Trainer raise
    run()
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


def test_the_result_does_not_depend_on_workers_or_the_directory(tmp_path):
    assert repr(run(workers=2, directory=tmp_path)) == repr(run())


def test_the_directory_holds_the_result_and_one_tensorboard_run(tmp_path):
    result = run(directory=tmp_path)
    stored = json.loads((tmp_path / "result.json").read_text())
    assert (stored["params"], stored["errors"], stored["valid"]) == (
        result.params,
        result.errors,
        result.valid,
    )
    assert Result.load(tmp_path / "result.json").history == result.history
    board = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [scalar.step for scalar in board.Scalars("parameter/mu")] == [
        step.events for step in result.history
    ]
    training = ["training loss", "validation loss", "capacity", "regularization strength"]
    assert {"error/mu", "width/mu", *(f"training/{name}" for name in training)} <= set(
        board.Tags()["scalars"]
    )


def test_an_interrupted_run_continues_to_the_same_result_and_repeats_no_event(tmp_path):
    def interrupt(step):
        if step.events > 400:
            raise KeyboardInterrupt

    simulator = Counting()
    with pytest.raises(KeyboardInterrupt):
        run(simulator, directory=tmp_path, observers=[interrupt])
    assert run(simulator, directory=tmp_path, check=False).params == run().params
    assert run(simulator, directory=tmp_path, check=False).events == simulator.events == 1500


def test_a_larger_budget_extends_a_run(tmp_path):
    simulator = Counting()
    before = run(simulator, directory=tmp_path)
    after = run(simulator, directory=tmp_path, budget=6000, check=False)
    assert simulator.events == after.events == 6000
    assert after.errors["mu"] < before.errors["mu"]
    with pytest.raises(BudgetError, match="has spent 6,000"):
        run(simulator, directory=tmp_path)


def test_another_run_is_never_mixed_into_a_directory(tmp_path):
    run(directory=tmp_path)
    changes = {
        "simulator": {"simulator": lambda params, n, rng: rng.normal(params["mu"], 2, n)},
        "observed sample": {"observed": DATA[1:]},
        "space": {"space": {"mu": (-3, 3)}},
        "seed": {"seed": 1},
    }
    for name, options in changes.items():
        with pytest.raises(StoreError, match=f"different {name}"):
            run(directory=tmp_path, **options)


def test_choices_that_cannot_be_stored_are_refused_at_once(tmp_path):
    with pytest.raises(AdvoptError, match="text or numbers"):
        run(space={"f": Choice([np.sin, np.cos])}, directory=tmp_path)


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (0.136512, 0.00043, "0.13651 ± 0.00043"),
        (1234.5, 25.0, "1234 ± 25"),
        (3.14159e-9, 2e-11, "3.142e-09 ± 2.0e-11"),
        (7, 0.0, "7"),
    ],
)
def test_values_print_to_the_precision_of_their_errors(value, error, text):
    assert format_value(value, error) == text
