"""The LightningModule, its regularizers and its callbacks."""

import math

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback, Trainer
from torch import nn

import advopt
from advopt import CNN, MLP, CapacitySchedule, Discriminator, Neural, Samples, adaptive_divergence
from advopt.divergence.capacity import LOG_2, dropout_probability, l2_weight
from advopt.divergence.family import halves
from advopt.divergence.neural.callbacks import AVERAGE_POWER, Anneal, RunningAverage, StopOverfitting
from advopt.divergence.neural.data import TwoSamples
from advopt.divergence.neural.devices import VALUE_COST, choose_device, step_work
from advopt.divergence.neural.particles import DeepSet
from advopt.divergence.neural.regularizers import l2_penalty, r1_penalty
from advopt.divergence.neural.training import check_model, predict, train
from advopt.divergence.scaling import Scaler
from advopt.errors import InputError
from advopt.simulation.fingerprint import fingerprint

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


class Logistic(Discriminator):
    def build(self, event_shape, outputs):
        return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(event_shape), outputs))


class Normalized(Discriminator):
    def build(self, event_shape, outputs):
        hidden = nn.Linear(event_shape[0], 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.1)
        return nn.Sequential(*hidden, nn.Linear(16, outputs))


class Recurrent(Discriminator):
    class Network(nn.Module):
        def __init__(self, outputs):
            super().__init__()
            self.memory, self.head = nn.GRU(1, 8, batch_first=True), nn.Linear(8, outputs)

        def forward(self, events):
            return self.head(self.memory(events[..., None])[1][0])

    def build(self, event_shape, outputs):
        return self.Network(outputs)


class Attentive(Discriminator):
    def build(self, event_shape, outputs):
        attention = nn.TransformerEncoderLayer(8, 2, 8, dropout=0.0, batch_first=True)
        tokens = nn.Linear(event_shape[0], 16), nn.Unflatten(1, (2, 8))
        return nn.Sequential(*tokens, attention, nn.Flatten(), nn.Linear(16, outputs))


def normals(shift, n=2000, shape=(1,)):
    rng = np.random.default_rng(0)
    return rng.normal(0, 1, (n, *shape)), rng.normal(shift, 1, (n, *shape))


def data(shift, **options):
    return TwoSamples(*halves(*normals(shift, **options), seed=0))


def slope(model):
    return float(predict(model, np.array([[0.0], [1.0]])).diff(dim=0))


def test_a_linear_discriminator_learns_the_exact_log_odds():
    model = train(Logistic(0.05), data(1, n=20_000), [Anneal()], steps=300, seed=0)
    assert predict(model, np.array([[0.0], [1.0]]))[:, 0].tolist() == pytest.approx([0.5, -0.5], abs=0.05)


@pytest.mark.parametrize(
    ("model", "capacity"),
    [(Logistic(), "dropout"), (Normalized(), "dropout"), (Recurrent(), "l2"), (Attentive(), "l2")],
)
def test_a_subclass_needs_only_build_and_is_not_changed(model, capacity):
    state = torch.get_rng_state()
    divergence = adaptive_divergence(*normals(1), family=Neural(model, capacity))
    assert 0.07 < divergence.value < 0.14  # the Jensen-Shannon divergence is 0.111
    assert not list(model.parameters())
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("shape", "convolves"), [((5,), False), ((3, 4), False), ((9, 12), True), ((2, 8, 8), True)]
)
def test_the_default_network_suits_the_events(shape, convolves):
    model = Discriminator()
    model.prepare(Scaler(shape), outputs=2, classify=False)
    assert any(isinstance(module, nn.Conv2d) for module in model.modules()) == convolves


def test_bad_networks_and_settings_are_refused():
    class OneOutput(Discriminator):
        def build(self, event_shape, outputs):
            return nn.Linear(2, 1)

    for call, message in [
        (lambda: check_model(OneOutput(), (2,)), "OneOutput.build maps"),
        (lambda: check_model(OneOutput(), (3,)), "OneOutput.build fails"),
        (lambda: check_model(CNN(), (3,)), "a CNN needs"),
        (lambda: MLP(r1=-1), "r1 >= 0"),
        (lambda: CapacitySchedule(decay=1), "decay"),
        (lambda: CapacitySchedule(target=2), "target"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_the_penalties_of_a_linear_network():
    network, events = nn.Linear(2, 1), torch.tensor([[1.0, 0.0], [3.0, 2.0]], requires_grad=True)
    network.weight.data = torch.tensor([[3.0, 4.0]])
    assert l2_penalty(network).item() == 25
    assert r1_penalty(network(events), [events], per_event=True).item() == 25
    assert r1_penalty(network(events), [network.weight], per_event=False).item() == 2**2 + 1**2


def test_r1_shrinks_a_linear_discriminator_as_a_ridge_would():
    """For a small shift s, the loss is log 2 + w s / 4 + w² / 8 + r1 w², least at w = -s / (1 + 8 r1)."""
    samples = data(0.3, n=40_000)
    free, held = (slope(train(Logistic(r1=r1), samples, [Anneal()], steps=600, seed=0)) for r1 in (0, 0.25))
    assert held / free == pytest.approx(1 / 3, abs=0.06)


def test_r1_on_weights_trains_another_network():
    samples = data(1)
    free, held = (train(MLP([8], r1=r1, r1_on="weights"), samples, [], steps=100, seed=0) for r1 in (0, 1))
    assert abs(slope(held)) < 0.8 * abs(slope(free))


def test_the_default_r1_is_stronger_for_few_wide_events():
    wide, long = (train(MLP([4]), d, [], steps=1, seed=0) for d in (data(0, n=100, shape=(50,)), data(0)))
    assert wide.r1_strength > 1000 * long.r1_strength > 0


@pytest.mark.parametrize(("regularizer", "formula"), [("dropout", dropout_probability), ("l2", l2_weight)])
def test_the_schedule_regularizes_more_as_the_samples_part(regularizer, formula):
    near, far = CapacitySchedule(regularizer, decay=0.9), CapacitySchedule(regularizer, decay=0.9)
    train(MLP([16]), data(0), [near], steps=100, seed=0)
    model = train(MLP([16]), data(3), [far], steps=100, seed=0)
    assert near.capacity > 0.98
    assert far.capacity == pytest.approx(far.average / LOG_2)
    assert near.strength < far.strength / 10
    assert (
        (model.dropout.p if regularizer == "dropout" else model.l2) == far.strength == formula(far.capacity)
    )


def test_the_schedule_reads_the_loss_without_dropout():
    schedule, samples = CapacitySchedule("dropout", decay=0.9), data(3)
    model = train(MLP([16]), samples, [schedule, Anneal()], steps=200, seed=0)
    assert schedule.strength == 0.9
    assert schedule.average == pytest.approx(model.cpu().plain_loss(samples.training).item(), abs=0.02)


def test_overfitted_weights_are_not_kept():
    samples, schedule = data(0, n=100, shape=(20,)), CapacitySchedule("full")
    losses = [
        train(MLP(r1=0), samples, callbacks, steps=100, seed=0).cpu().plain_loss(samples.validation)
        for callbacks in ([], [schedule, StopOverfitting(samples, schedule)])
    ]
    assert losses[1] < 1 < losses[0]


def test_a_network_that_follows_goes_on_learning():
    family, member, (p, q) = Neural(MLP([8], learning_rate=1e-3)), None, map(Samples, normals(2))
    values = []
    for seed in range(8):
        member = family.follow(member, p, q, seed)
        values.append(member.divergence(p, q)[0])
    assert (np.diff(values) > 0).all()


def test_a_plain_trainer_fits_saves_and_restores(tmp_path):
    model, schedule = MLP([8]), CapacitySchedule("l2")
    trainer = Trainer(
        accelerator="cpu",
        max_epochs=2,
        callbacks=[schedule],
        default_root_dir=tmp_path,
        enable_progress_bar=False,
    )
    trainer.fit(model, datamodule=data(2))
    restored = MLP.load_from_checkpoint(trainer.checkpoint_callback.best_model_path, map_location="cpu")
    assert slope(restored.eval()) == slope(model.eval())
    assert "validation/divergence" in trainer.callback_metrics


def test_the_learning_rate_rises_over_a_pass_and_falls_over_the_second_half():
    rates = []

    class Note(Callback):
        def on_train_batch_start(self, trainer, *_):
            rates.append(trainer.optimizers[0].param_groups[0]["lr"])

    train(Logistic(1.0), data(1, n=1024), [Anneal(), Note()], steps=10, seed=0)
    assert rates == pytest.approx([0.25, 0.5, 0.75, 1, 1, 1, 0.8, 0.6, 0.4, 0.2])


def test_a_deep_set_gives_the_same_outputs_and_gradients_on_all_slots():
    rng = np.random.default_rng(0)
    lists = Samples.of_lists([rng.normal(size=(size, 3)) for size in (0, 1, 7, 600)]).values
    events, network = (
        torch.tensor(lists, dtype=torch.float32, requires_grad=True),
        DeepSet(lists.shape[1:], 2),
    )
    sparse, dense = network(events), network.on_all_slots(events)
    torch.testing.assert_close(dense, sparse)
    torch.testing.assert_close(*(torch.autograd.grad(outputs.sum(), events) for outputs in (dense, sparse)))


def test_the_work_of_a_step_is_counted():
    model, samples = Logistic(), data(0, shape=(10,))
    model.prepare_for(samples)
    assert step_work(model, samples) == samples.batch_size * (2 * 10 + VALUE_COST * 10)
    assert model.network.training


@pytest.mark.parametrize(
    ("width", "gpu", "asked", "device"),
    [
        (64, True, "", "cpu"),
        (4096, True, "", "cuda"),
        (4096, False, "auto", "cpu"),
        (4096, True, "cpu", "cpu"),
        (64, True, "cuda", "cuda"),
    ],
)
def test_only_a_heavy_network_gets_a_gpu_unless_the_user_chooses(width, gpu, asked, device, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpu)
    monkeypatch.setenv("ADVOPT_DEVICE", asked)
    model, samples = MLP([width, width]), data(0)
    model.prepare_for(samples)
    assert choose_device(model, samples) == device


@pytest.mark.parametrize(("asked", "message"), [("cuda", "finds no CUDA device"), ("gpu", "must be one of")])
def test_a_missing_device_is_refused_before_anything_is_simulated(asked, message, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("ADVOPT_DEVICE", asked)
    calls = []
    with pytest.raises(InputError, match=f"ADVOPT_DEVICE.*{message}"):
        advopt.calibrate(lambda *call: calls.append(call), normals(0)[0], {"mu": (0, 1)}, budget=2000)
    assert not calls


def test_a_subclass_keeps_the_fingerprint_that_stored_runs_have():
    """Each plain attribute that `Discriminator.__init__` sets is part of it."""

    class Own(Discriminator):
        def __init__(self, width=3):
            super().__init__()
            self.width = width

    assert fingerprint(Own()).startswith("4328014b299a06a9")


def test_the_running_average_favours_late_steps_and_leaves_the_weights_alone():
    network = nn.Sequential(nn.Linear(1, 1), nn.BatchNorm1d(1))
    average, tensors = RunningAverage(network), (network[0].weight.data, network[1].running_mean)
    for step in range(1, 101):
        for tensor in tensors:
            tensor.fill_(step)
        average.update()
    with average.applied():
        mean = 1 + 99 * (AVERAGE_POWER + 1) / (AVERAGE_POWER + 2)
        assert [tensor.item() for tensor in tensors] == pytest.approx([mean, mean], rel=1e-4)
    assert [tensor.item() for tensor in tensors] == [100, 100]


def test_empty_slots_do_not_raise_the_default_r1():
    rng = np.random.default_rng(0)
    short = [rng.normal(size=(size, 2)) for size in rng.poisson(3, 100)]
    strengths = [
        train(Discriminator(), TwoSamples(*halves(lists, lists, seed=0)), [], steps=1, seed=0).r1_strength
        for lists in (Samples.of_lists([*short, np.ones((size, 2))]) for size in (1, 200))
    ]
    assert strengths[0] == strengths[1] > 0
