"""Every neural path on a GPU. Without one, these are skipped."""

import warnings

import numpy as np
import pytest
import torch
from chance import SIGMAS
from lightning.pytorch import Callback, Trainer
from test_discriminator import Normalized
from test_lightning import labelled, loader
from test_loss import QUIET, Shift, noise
from torch import nn

import advopt
from advopt import CNN, MLP, CapacitySchedule, Discriminator, Neural, Samples, adaptive_divergence
from advopt.cli import main
from advopt.divergence.family import halves
from advopt.divergence.neural.callbacks import READ_INTERVAL, Anneal, KeepBest, StopOverfitting
from advopt.divergence.neural.data import TwoSamples
from advopt.divergence.neural.devices import exact
from advopt.divergence.neural.particles import pool, unpack
from advopt.divergence.neural.training import predict, train

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.filterwarnings("ignore:::lightning"),
]

EXACT = 0.111  # the Jensen-Shannon divergence of unit normals that are one apart
KINDS = ["table", "image", "lists"]


@pytest.fixture(autouse=True)
def on_cuda(monkeypatch):
    monkeypatch.setenv("ADVOPT_DEVICE", "cuda")


def events(kind, shift, n, rng):
    """Normal values, whose sum lies `shift` standard deviations from zero."""
    shape = {"table": (4,), "image": (9, 9), "lists": (4, 1)}[kind]
    values = rng.normal(shift / np.prod(shape) ** 0.5, 1, (n, *shape))
    if kind != "lists":
        return Samples(values)
    # Particles of a second sort, which say nothing, make the lengths differ.
    return Samples.of_lists(
        [np.vstack([np.c_[v, np.ones(4)], np.zeros((rng.integers(4), 2))]) for v in values]
    )


def samples(kind, shift=1.0, n=4000):
    rng = np.random.default_rng(0)
    return events(kind, 0, n, rng), events(kind, shift, n, rng)


class Waits(Callback):
    """Notes, for each step, whether the host has waited for the device since the step before."""

    def __init__(self):
        self.steps, self.devices = [], set()

    def on_train_start(self, trainer, module):
        self.catcher = warnings.catch_warnings(record=True)
        self.caught = self.catcher.__enter__()
        torch.cuda.set_sync_debug_mode("warn")
        warnings.simplefilter("always")

    def on_train_batch_start(self, trainer, module, batch, index):
        self.steps.append(any("synchronizing" in str(warning.message) for warning in self.caught))
        self.devices |= {tensor.device.type for tensor in (*trainer.train_dataloader.data, *batch)}
        self.caught.clear()

    def on_train_end(self, trainer, module):
        torch.cuda.set_sync_debug_mode("default")
        self.catcher.__exit__(None, None, None)

    def after(self):
        return [step for step, waited in enumerate(self.steps) if waited and step]


class Sequential(Discriminator):
    """Recurrence and attention, whose fastest kernels have no second derivative."""

    class Network(nn.Module):
        def __init__(self, outputs):
            super().__init__()
            self.memory, self.head = nn.GRU(1, 16, batch_first=True), nn.Linear(16, outputs)
            self.attention = nn.TransformerEncoderLayer(16, 2, 16, dropout=0.0, batch_first=True)

        def forward(self, events):
            return self.head(self.attention(self.memory(events[..., None])[0]).mean(1))

    def build(self, event_shape, outputs):
        return self.Network(outputs)


class Summed(Discriminator):
    class Network(nn.Linear):
        def forward(self, events):
            event, counts, particles = unpack(events)
            return pool(super().forward(particles), event, counts, len(events))

    def build(self, event_shape, outputs):
        return self.Network(event_shape[-1] - 1, outputs)


@pytest.mark.parametrize("capacity", ["dropout", "l2", "full"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_divergence_agrees_with_the_cpus(kind, capacity, monkeypatch):
    p, q = samples(kind)
    on_gpu = adaptive_divergence(p, q, family=Neural(capacity=capacity))
    monkeypatch.setenv("ADVOPT_DEVICE", "cpu")
    on_cpu = adaptive_divergence(p, q, family=Neural(capacity=capacity))
    assert on_gpu.value == pytest.approx(on_cpu.value, abs=0.015)
    assert on_gpu.value == pytest.approx(EXACT, abs=0.035)


@pytest.mark.parametrize(
    ("model", "kind"),
    [(Normalized(), "table"), (Sequential(), "table"), (Summed(), "lists"), (MLP(r1_on="weights"), "table")],
    ids=["batch-norm", "recurrence-and-attention", "unpack-and-pool", "r1-on-weights"],
)
def test_a_users_network_needs_no_change_for_a_gpu(model, kind):
    value = adaptive_divergence(*samples(kind), family=Neural(model, "l2")).value
    assert value == pytest.approx(EXACT, abs=0.035)


@pytest.mark.parametrize("regularizer", ["dropout", "l2"])
@pytest.mark.parametrize("n", [200, 2000], ids=["one-step-passes", "long-passes"])
@pytest.mark.parametrize("kind", KINDS)
def test_only_reading_losses_waits_for_the_device(kind, n, regularizer):
    data, waits = TwoSamples(*halves(*samples(kind, 3, n), seed=0)), Waits()
    schedule = CapacitySchedule(regularizer, decay=0.9)
    callbacks = [schedule, Anneal(), KeepBest(data.validation, 20), waits]
    train(Discriminator(), data, callbacks, steps=40, seed=0)
    assert waits.after() == sorted([20, *range(READ_INTERVAL, 40, READ_INTERVAL)])
    assert waits.devices == {"cuda"}
    assert schedule.strength > 0


def test_the_watch_for_overfitting_waits_ever_more_rarely():
    data, waits = TwoSamples(*halves(*samples("table"), seed=0)), Waits()
    schedule = CapacitySchedule("dropout", target=0.9)
    train(MLP(), data, [schedule, StopOverfitting(data, schedule), waits], steps=100, seed=0)
    assert waits.after() == [15, 20, 26, 34, 45, 59, 77]  # a pass takes 15 steps


@pytest.mark.parametrize(
    ("model", "kind"),
    [(MLP(), "table"), (CNN(64), "image"), (advopt.ParticleNetwork(), "lists")],
    ids=KINDS,
)
def test_a_seed_repeats_a_fit_exactly_and_leaves_torch_as_it_was(model, kind):
    p, q = samples(kind, 2)
    data, before = TwoSamples(*halves(p, q, seed=0)), (torch.get_rng_state(), torch.cuda.get_rng_state())
    first, again, other = (
        predict(train(model, data, [CapacitySchedule(decay=0.9)], steps=60, seed=seed), p.values)
        for seed in (0, 0, 1)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert all(map(torch.equal, before, (torch.get_rng_state(), torch.cuda.get_rng_state())))
    assert not torch.backends.cudnn.deterministic


@pytest.mark.parametrize("kind", KINDS)
def test_a_trained_network_gives_the_same_outputs_on_the_cpu(kind):
    p, q = samples(kind)
    model = train(Discriminator(), TwoSamples(*halves(p, q, seed=0)), [], steps=30, seed=0)
    assert model.device.type == "cuda"
    torch.testing.assert_close(predict(model, p.values), predict(model.cpu(), p.values), atol=1e-4, rtol=0)


def test_only_a_heavy_network_goes_to_the_gpu_by_itself(monkeypatch):
    monkeypatch.delenv("ADVOPT_DEVICE")
    p, q = samples("table")
    for model, device in [(MLP(), "cpu"), (MLP([2048] * 3, learning_rate=1e-3), "cuda")]:
        family = Neural(model)
        assert family.follow(family.follow(None, p, q, 0), p, q, 1).model.device.type == device


@pytest.mark.parametrize(
    ("method", "kind"),
    [
        *((advopt.Pooled(), kind) for kind in KINDS),
        (advopt.AVO(Neural()), "image"),
        (advopt.Bayesian(Neural(capacity="l2")), "table"),
        (advopt.NES(Neural()), "table"),
    ],
    ids=[*(f"pooled-{kind}" for kind in KINDS), "avo", "bayesian", "nes"],
)
def test_a_calibration_finds_the_truth(method, kind, monkeypatch):
    monkeypatch.setattr("advopt.divergence.neural.family.MAX_STEPS", 40)  # a search makes dozens of fits

    def simulate(params, n, rng):
        return events(kind, params["shift"], n, rng)

    def run():
        return advopt.calibrate(simulate, observed, {"shift": (-3, 3)}, budget=5000, method=method, seed=0)

    observed, allocations = events(kind, 0.5, 2000, np.random.default_rng(1)), "allocation.all.allocated"
    before = torch.cuda.memory_stats().get(allocations, 0)
    result = run()
    assert torch.cuda.memory_stats()[allocations] > before
    assert abs(result.params["shift"] - 0.5) < SIGMAS * result.errors["shift"]
    assert result.errors["shift"] < 0.1
    assert result.valid
    if isinstance(method, advopt.Pooled):
        again = run()
        assert (again.params, again.errors, again.p_value) == (result.params, result.errors, result.p_value)


def test_the_fit_command_trains_on_the_gpu_and_its_checkpoint_opens_on_the_cpu(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    p, q = samples("table", n=8000)
    np.save("p.npy", p.values)
    np.save("q.npy", q.values)
    waits = Waits()
    monkeypatch.setattr(Discriminator, "configure_callbacks", lambda self: [waits])
    main(["fit", "--data.observed.path=p.npy", "--data.simulated.path=q.npy", "--trainer.max_epochs=4"])
    printed = capsys.readouterr().out.rsplit("validation/divergence", 1)[1]
    assert float(printed.split()[0]) == pytest.approx(EXACT, abs=0.025)
    assert waits.devices == {"cuda"}
    assert len(waits.after()) < 0.3 * len(waits.steps)  # for the schedule, the logger and validation
    (checkpoint,) = tmp_path.glob("lightning_logs/*/checkpoints/*.ckpt")
    model = Discriminator.load_from_checkpoint(checkpoint, map_location="cpu").eval()
    assert predict(model, p.values).mean() > 0 > predict(model, q.values).mean()
    monkeypatch.setattr(Discriminator, "configure_callbacks", lambda self: [])
    main(["fit", "predict", f"--ckpt_path={checkpoint}", "--data.observed.path=p.npy"])
    log_odds = np.loadtxt("predictions.csv", delimiter=",", skiprows=1, usecols=1)
    assert log_odds == pytest.approx(predict(model, p.values)[:, 0].numpy(), abs=1e-3)


@pytest.mark.parametrize("precision", ["32-true", "16-mixed"])
def test_a_plain_loader_trains_on_the_gpu(precision):
    events, labels = labelled(2000, 2000)
    options = QUIET | {"accelerator": "cuda", "devices": 1, "precision": precision, "gradient_clip_val": 1}
    Trainer(max_epochs=2, **options).fit(model := MLP(), loader(events, labels))
    assert model.eval()(events[:2000]).mean() > 0 > model(events[2000:]).mean()


@pytest.mark.parametrize(
    ("model", "kind"),
    [*((None, kind) for kind in KINDS), (Sequential(), "table"), (Normalized(), "table")],
    ids=[*KINDS, "recurrence-and-attention", "batch-norm"],
)
def test_the_loss_gives_the_cpus_value_and_gradient_and_trains_on_after_a_move(model, kind):
    p, q = (torch.tensor(sample.values) for sample in samples(kind, n=256))
    loss, outcomes = advopt.AdaptiveDivergenceLoss(model), []
    for device in ("cuda", "cpu", "cuda"):
        loss.to(device).train()(p, q.to(device))  # the real events may stay on the CPU
    for device in ("cpu", "cuda"):
        assert loss.to(device).discriminator.device.type == device
        generated = q.to(device).requires_grad_()
        with exact(device):
            value = loss.eval()(p, generated)
            outcomes.append((value.cpu(), len(q) * torch.autograd.grad(value, generated)[0].cpu()))
        assert value.device.type == device
    torch.testing.assert_close(*outcomes, atol=1e-3, rtol=0)


@pytest.mark.parametrize("precision", ["32-true", "16-mixed", "bf16-mixed"])
def test_the_loss_trains_a_generator_on_the_gpu_and_its_checkpoint_goes_on_on_the_cpu(precision, tmp_path):
    torch.manual_seed(0)
    options, batches = QUIET | {"accelerator": "cuda", "devices": 1, "precision": precision}, noise(300)
    (trainer := Trainer(max_epochs=1, **options)).fit(model := Shift(), batches)
    assert model.mean.item() == pytest.approx(3, abs=SIGMAS * 0.2)  # its scatter over seeds
    trainer.save_checkpoint(path := tmp_path / "a.ckpt")
    Trainer(max_epochs=2, **QUIET).fit(resumed := Shift(), batches, ckpt_path=path, weights_only=True)
    assert resumed.loss.state_dict()["steps"] == 600
