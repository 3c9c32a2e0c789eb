"""The LightningModule, its regularizers and its callbacks."""

import math

import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer
from torch import nn

from advopt import CNN, MLP, CapacitySchedule, Discriminator, Neural, Samples, adaptive_divergence
from advopt.divergence.capacity import LOG_2, dropout_probability, l2_weight
from advopt.divergence.family import halves
from advopt.divergence.neural.callbacks import Anneal, StopOverfitting
from advopt.divergence.neural.data import TwoSamples
from advopt.divergence.neural.regularizers import l2_penalty, r1_penalty
from advopt.divergence.neural.training import check_model, predict, train
from advopt.divergence.scaling import Scaler
from advopt.errors import InputError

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
    ("model", "capacity"), [(Logistic(), "dropout"), (Normalized(), "dropout"), (Recurrent(), "l2")]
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


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("shape", [(1,), (8, 8)])
def test_networks_train_on_cuda(shape):
    p, q = normals(1 / math.prod(shape) ** 0.5, shape=shape)
    family = Neural()
    assert 0.04 < adaptive_divergence(p, q, family=family).value < 0.14
    member = family.follow(family.follow(None, Samples(p), Samples(q), 0), Samples(p), Samples(q), 1)
    assert member.model.device.type == "cuda"
    assert member.logits(p).shape == (len(p),)
