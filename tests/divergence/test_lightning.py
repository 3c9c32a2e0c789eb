"""A discriminator under a user's own Trainer, and `advopt fit` with Lightning's options."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from chance import SEED, SIGMAS, assert_found, generator
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import EarlyStopping, WeightAveraging
from lightning.pytorch.tuner import Tuner
from test_discriminator import Logistic, data, normals
from test_loss import EXACT, QUIET
from torch.utils.data import DataLoader, TensorDataset

import advopt
from advopt import MLP, CapacitySchedule
from advopt.cli import main
from advopt.divergence.family import halves
from advopt.divergence.neural.data import TwoSamples
from advopt.divergence.neural.training import train
from advopt.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")

FILES = ["--data.observed.path=a.csv", "--data.simulated.path=b.csv"]
BRIEF = [*FILES, "--trainer.max_epochs=3", "--trainer.enable_progress_bar=false"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """In b.csv, x is one higher."""
    monkeypatch.chdir(tmp_path)
    x, y, other_x, other_y = np.random.default_rng(0).normal(size=(4, 4000))
    pd.DataFrame({"x": x, "y": y}).to_csv("a.csv", index=False)
    pd.DataFrame({"x": other_x + 1, "y": other_y}).to_csv("b.csv", index=False)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(SEED)
        yield


def labelled(observed=100, simulated=100):
    """In large units, and sorted by label."""
    labels = (torch.arange(observed + simulated) < observed).long()
    return 1e9 + 1e3 * (torch.randn(len(labels), 1).double() + 1 - labels[:, None]), labels


def loader(*tensors, shuffle=True, size=50):
    rows = (torch.randperm if shuffle else torch.arange)(len(tensors[0]))
    return DataLoader([[tensor[some] for tensor in tensors] for some in rows.split(size)], batch_size=None)


def printed(capsys):
    return float(capsys.readouterr().out.rsplit("validation/divergence", 1)[1].split()[0])


def test_a_loader_of_unequal_samples_gives_the_log_odds_and_the_divergence():
    trainer, model = Trainer(max_epochs=10, callbacks=[CapacitySchedule("full")], **QUIET), Logistic(0.03)
    trainer.fit(model, loader(*labelled(10_000, 40_000), size=4096))
    probes = 1e9 + torch.tensor([0, 1e3]).double()
    (log_odds,) = trainer.predict(model, DataLoader(TensorDataset(probes), 2))
    assert log_odds[:, 0].tolist() == pytest.approx([0.5, -0.5], abs=SIGMAS * 0.02)
    (metrics,) = trainer.test(model, loader(*labelled(60_000, 20_000), shuffle=False, size=8192))
    assert metrics["test/divergence"] == pytest.approx(EXACT, abs=0.01)
    events, labels = labelled(40_000, 40_000)
    undone = torch.where(labels == 1, 1, (0.5 - (events[:, 0] - 1e9) / 1e3).exp())
    (metrics,) = trainer.validate(model, loader(events, labels, undone, size=8192))
    assert metrics["validation/divergence"] < 0  # with these weights, the samples are the same


@pytest.mark.parametrize("precision", ["32-true", "64-true", "bf16-mixed", "bf16-true"])
def test_a_plain_loader_trains_restarts_and_restores(precision):
    events, labels = labelled()
    batches = DataLoader(TensorDataset((events - 1e9).float(), labels), 64, shuffle=True)
    options = QUIET | {"precision": precision, "gradient_clip_val": 1}
    callbacks = [CapacitySchedule(), EarlyStopping("validation/loss")]
    Trainer(max_epochs=1, callbacks=callbacks, **options).fit(model := MLP([8]), batches, [batches])
    model.trainer.save_checkpoint("a.ckpt")
    restored = MLP.load_from_checkpoint("a.ckpt", weights_only=True).to(model.dtype)
    torch.testing.assert_close(restored.eval()(events - 1e9), model.eval()(events - 1e9))
    assert model.scaler.spread.dtype == torch.float64
    (trainer := Trainer(max_epochs=2, **options)).fit(MLP([8]), batches, ckpt_path="a.ckpt")
    assert trainer.global_step == 8


def test_lightning_averages_the_weights():
    events, labels = labelled()
    Trainer(max_epochs=2, callbacks=[WeightAveraging()], **QUIET).fit(
        model := MLP([8]), loader(events, labels)
    )
    assert model(events).isfinite().all()


def test_the_tuner_finds_a_learning_rate():
    model = MLP([8], learning_rate=2)
    Tuner(Trainer(**QUIET)).lr_find(model, loader(*labelled()), num_training=20, early_stop_threshold=None)
    assert model.learning_rate <= 1


def test_bad_loaders_are_refused():
    events, labels = labelled()
    for batches, message in [
        (DataLoader(events), r"must be the tensors \(events, labels\)"),
        (loader(events, 2 * labels - 1), "a label must be 1 .* got -1"),
        (loader(events[:100], labels[:100]), "both labels"),
        (loader(events, torch.zeros(200, 2)), "one label"),
        (loader(events * torch.inf, labels), "non-finite"),
        (iter(loader(events, labels)), "iterator"),
    ]:
        with pytest.raises(InputError, match=message):
            Trainer(max_steps=1, **QUIET).fit(MLP(), batches)
    with pytest.raises(InputError, match="no network yet"):
        Trainer(**QUIET).validate(MLP(), loader(events, labels))


@pytest.mark.parametrize(
    "options",
    [
        [
            "--optimizer=AdamW",
            "--optimizer.lr=0.01",
            "--lr_scheduler=ExponentialLR",
            "--lr_scheduler.gamma=0.5",
        ],
        ["--trainer.precision=bf16-mixed", "--trainer.gradient_clip_val=1"],
    ],
    ids=["optimizer", "mixed-and-clipped"],
)
def test_fit_takes_lightnings_options(options, capsys):
    main(["fit", *BRIEF, *options])
    assert printed(capsys) == pytest.approx(EXACT, abs=0.025)


def test_a_checkpoint_validates_and_predicts_with_its_own_scaling_and_columns(capsys):
    main(
        [
            "fit",
            *BRIEF,
            "--model=advopt.MLP",
            "--model.hidden=[16]",
            "--optimizer=Adam",
            "--optimizer.lr=0.02",
        ]
    )
    value, (path,) = printed(capsys), Path().glob("lightning_logs/*/checkpoints/*.ckpt")
    checkpoint, config = f"--ckpt_path={path}", f"--config={path.parents[1] / 'config.yaml'}"
    a, b = (pd.read_csv(name) for name in ("a.csv", "b.csv"))
    a[["y", "x"]].to_csv("a.csv", index=False)
    main(["fit", "validate", config, checkpoint])
    assert printed(capsys) == value

    main(["fit", "predict", config, checkpoint])
    table, model = pd.read_csv("predictions.csv"), MLP.load_from_checkpoint(path).eval()
    assert table["sample"].tolist() == ["observed"] * 4000 + ["simulated"] * 4000
    expected = model(torch.tensor(pd.concat([a, b]).values))[:, 0].tolist()
    assert table.log_odds.tolist() == pytest.approx(expected, abs=1e-4)
    b[:3].to_csv("new.csv", index=False)
    main(["fit", "predict", checkpoint, "--data.observed.path=new.csv", "--output=out.csv"])
    assert pd.read_csv("out.csv").log_odds.tolist() == pytest.approx(expected[4000:4003], abs=1e-4)

    b.assign(x=b.x + 100).to_csv("b.csv", index=False)
    main(["fit", "validate", config, checkpoint])
    assert printed(capsys) > value + 0.1  # with the files' own scaling, a.csv would look like neither
    a[["x"]].to_csv("new.csv", index=False)
    for options, message in [
        (["validate", *FILES], "--ckpt_path"),
        ([*FILES, "--ckpt_path=nowhere.ckpt"], "no checkpoint nowhere.ckpt"),
        ([*FILES, "--ckpt_path=a.csv"], "a.csv is not a checkpoint"),
        (["predict", checkpoint, "--data.observed.path=new.csv"], "['y'] are missing"),
    ]:
        with pytest.raises(SystemExit, match="1"):
            main(["fit", *options])
        assert message in capsys.readouterr().err


@pytest.fixture
def loaded():
    (trainer := Trainer(max_epochs=1, **QUIET)).fit(MLP([8]), datamodule=data(1))
    trainer.save_checkpoint("a.ckpt")
    return MLP.load_from_checkpoint("a.ckpt", weights_only=True)


def test_the_command_takes_a_checkpoint_from_python(loaded):
    np.save("new.npy", events := np.arange(3.0))
    main(["fit", "predict", "--model=advopt.MLP", "--ckpt_path=a.ckpt", "--data.observed.path=new.npy"])
    expected = loaded.eval()(torch.tensor(events))[:, 0].tolist()
    assert pd.read_csv("predictions.csv").log_odds.tolist() == pytest.approx(expected, abs=1e-4)


@pytest.mark.usually
def test_a_loaded_checkpoint_calibrates(loaded):
    def simulate(params, n, rng):
        return rng.normal(params["mu"], params["width"], n)

    truth, space = {"mu": 100.0, "width": 10.0}, {"mu": (90, 110), "width": (5, 20)}
    observed = simulate(truth, 2000, generator(0))
    assert_found(
        advopt.calibrate(simulate, observed, space, budget=4000, method=advopt.Pooled(loaded)), truth
    )
    assert loaded.layout == ((1,), 1, True)


def test_a_trained_network_goes_on_with_the_scaling_of_its_new_events(loaded):
    moved = TwoSamples(*halves(*(1e3 + sample for sample in normals(1)), seed=0))
    model = train(loaded, moved, [], steps=1, seed=0, device="cpu")
    probes = torch.tensor([0.0, 1.0])
    torch.testing.assert_close(model(1e3 + probes), loaded.eval()(probes), atol=0.15, rtol=0)
