"""Trainer options, callbacks and logging in a calibration."""

import sqlite3
import sys
from contextlib import closing

import numpy as np
import pytest
import torch
import yaml
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping, GradientAccumulationScheduler, LearningRateMonitor
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from advopt import AVO, MLP, Channel, Pooled, Process, calibrate
from advopt.cli import main
from advopt.errors import InputError, StoreError
from advopt.simulation.fingerprint import fingerprint

DATA, SPACE = np.random.default_rng(0).normal(0.5, 1, 500), {"mu": (-2, 2)}


def simulate(params, n, rng):
    return rng.normal(params["mu"], 1, n)


def run(simulator=simulate, budget=600, **options):
    return calibrate(simulator, DATA, SPACE, budget=budget, **options)


@pytest.fixture
def unreported(monkeypatch):
    """Drawing the report would take most of a test's time."""
    monkeypatch.setattr("advopt.calibration.write_report", lambda *_: None)


class Watcher(Callback):
    def __init__(self):
        self.fits = []

    def on_train_end(self, trainer, module):
        self.fits.append((module.classify, trainer.global_step, trainer.gradient_clip_val, trainer.logger))


class Talkative(MLP):
    def training_step(self, batch, batch_idx):
        self.log("mine/step", float(self.global_step))
        return super().training_step(batch, batch_idx)

    def validation_step(self, batch, batch_idx):
        self.log("mine/validated", 1.0, batch_size=1)


def test_options_reach_a_searchs_networks_and_the_last_stages_and_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    watcher = Watcher()
    run(budget=2000, method=AVO(), trainer={"callbacks": watcher, "max_steps": 3, "gradient_clip_val": 2})
    assert set(watcher.fits) == {(True, 3, 2, None), (False, 3, 2, None)}
    assert not list(tmp_path.iterdir())


def test_options_reach_channels():
    watcher, stored = Watcher(), np.random.default_rng(1).normal(0, 1, 2000)
    process = Process(stored, rate=500, transform=lambda p, events: {"0": events["0"] + p["mu"]})
    trainer = {"callbacks": [watcher], "max_steps": 2, "precision": "bf16-mixed", "gradient_clip_val": 1}
    calibrate(channels=[Channel("only", [process], DATA)], space=SPACE, trainer=trainer)
    assert [steps for _, steps, *_ in watcher.fits] == [2] * 4  # two for the statistic, and two for the test


def test_a_callback_starts_each_fit_afresh():
    watcher, stopper = Watcher(), EarlyStopping("validation/loss", min_delta=100, patience=3)
    run(trainer={"callbacks": [watcher, stopper], "limit_train_batches": 1})
    assert {steps for _, steps, *_ in watcher.fits} == {4}


@pytest.mark.parametrize(
    ("trainer", "cause"),
    [
        ({"max_step": 5}, "did you mean 'max_steps'"),
        ({"max_steps": 0}, "at least 1"),
        ({"devices": 2}, "one device"),
        ({"strategy": "ddp"}, "one device"),
        ({"accelerator": "tpu"}, "'cpu' or 'cuda'"),
        ({"precision": "64-true"}, "float32"),
        ({"max_time": "00:00:01:00"}, "repeatable"),
        ({"callbacks": [EarlyStopping]}, "instances"),
        ({"callbacks": [GradientAccumulationScheduler({0: 2})]}, "one step per batch"),
        ({"callbacks": [LearningRateMonitor()]}, "needs a `logger`"),
        ({"callbacks": [EarlyStopping("val_loss")]}, "monitors 'val_loss'.*validation/loss"),
        ({"gradient_clip_val": 1, "gradient_clip_algorithm": "size"}, "trial step.*size"),
        (Trainer, "as a dict"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_simulated(trainer, cause):
    with pytest.raises(InputError, match=cause):
        run(lambda *_: pytest.fail("it simulated"), trainer=trainer)


def test_a_users_logs_the_chi_squared_and_the_figures_reach_one_tensorboard_run(tmp_path):
    watcher = Watcher()
    trainer = {"max_steps": 6, "log_every_n_steps": 4, "callbacks": [watcher, LearningRateMonitor()]}
    result = run(method=Pooled(Talkative()), trainer=trainer, directory=tmp_path)
    (file,) = (tmp_path / "tensorboard").iterdir()
    board = EventAccumulator(str(file)).Reload()
    steps = range(3, 6 * len(watcher.fits), 4)
    assert [(s.step, s.value) for s in board.Scalars("mine/step")] == [(step, step % 6) for step in steps]
    assert {"mine/validated", "train/loss", "lr-Adam", "fit/p-value"} <= set(board.Tags()["scalars"])
    logged = {scalar.step: scalar.value for scalar in board.Scalars("fit/chi-squared")}
    rounds = {s.events: s.metrics["fit/chi-squared"] for s in result.history if "fit/outputs" in s.metrics}
    assert logged == pytest.approx(rounds, rel=1e-5) and len(rounds) > 1
    assert {"convergence/mu", "profile/mu", "posterior/mu"} < set(board.Tags()["images"])


def test_a_run_is_tied_to_the_options_that_change_what_is_learnt(tmp_path, unreported):
    result = run(trainer={"max_steps": 2}, directory=tmp_path)
    shown = {"callbacks": [Watcher()], "accelerator": "cpu", "precision": 32, "enable_progress_bar": True}
    assert run(trainer={"max_steps": 2} | shown, directory=tmp_path).params == result.params
    with pytest.raises(StoreError, match="different method and trainer"):
        run(directory=tmp_path)
    with closing(sqlite3.connect(tmp_path / "events.sqlite")) as store, store:  # as before there were options
        store.execute("DELETE FROM identity WHERE name = 'trainer'")
        store.execute("UPDATE identity SET value = ? WHERE name = 'method'", [fingerprint(Pooled())])
    with pytest.raises(StoreError, match="different method"):
        run(trainer={"max_steps": 2}, directory=tmp_path)
    assert run(directory=tmp_path).params == result.params


def test_a_config_and_the_command_line_give_options_as_in_lightnings_own(tmp_path, monkeypatch, unreported):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    np.save("data.npy", DATA)
    config = {"simulator": f"{__name__}.simulate", "observed": {"path": "data.npy"}, "space": {"mu": [-2, 2]}}
    config |= {"budget": 600, "trainer": {"callbacks": [{"class_path": "LearningRateMonitor"}]}}
    (tmp_path / "run.yaml").write_text(yaml.safe_dump(config))
    more = ["--trainer.callbacks+=ModelCheckpoint", "--trainer.callbacks.dirpath=kept"]
    main(["calibrate", "--config", "run.yaml", "--directory", "run", "--trainer.max_steps", "2", *more])
    saved = yaml.safe_load((tmp_path / "run" / "config.yaml").read_text())["trainer"]
    assert set(saved) == {"callbacks", "max_steps"} and len(saved["callbacks"]) == 2
    assert torch.load(next((tmp_path / "kept").iterdir()), weights_only=True)["global_step"] <= 2
    main(["calibrate", "--config", "run/config.yaml"])
