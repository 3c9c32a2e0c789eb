"""AdaptiveDivergenceLoss, as a user of torch and Lightning calls it."""

import io
import runpy
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch
from chance import SEED, SIGMAS
from lightning.pytorch import LightningModule, Trainer
from test_discriminator import Attentive, Logistic, Normalized, Recurrent
from torch import nn

from advopt import MLP, AdaptiveDivergenceLoss, Samples
from advopt.divergence.capacity import dropout_probability, l2_weight
from advopt.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")

EXACT = 0.111  # the Jensen-Shannon divergence of unit normals that are one apart
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "accelerator": "cpu"}


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(SEED)
        yield


def trained(loss, shift=1.0, steps=5, sizes=(64, 64)):
    for _ in range(steps):
        loss(torch.randn(sizes[0], 1), shift + torch.randn(sizes[1], 1))
    return loss


def lists(shift, n=16):
    return [shift + torch.randn(size, 2) for size in torch.randint(6, (n,))]


class Shift(LightningModule):
    """Its noise is in the batch, so that a restart can repeat a run exactly."""

    def __init__(self):
        super().__init__()
        self.mean, self.loss = nn.Parameter(torch.zeros(())), AdaptiveDivergenceLoss(MLP([8]), "l2")

    def training_step(self, batch, batch_idx):
        return self.loss(3 + batch[0], self.mean + batch[1])

    def validation_step(self, batch, batch_idx):
        self.log("divergence", self.training_step(batch, batch_idx))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.05)


def noise(batches):
    return torch.utils.data.DataLoader(torch.randn(batches, 2, 64), batch_size=None)


@pytest.mark.parametrize("sizes", [(512, 512), (256, 2048)])
def test_the_value_is_the_divergence_and_r1_a_ridge_whatever_the_batch_sizes(sizes):
    """The log odds have the slope -1. For a small shift, R1 divides that by 1 + 8 r1."""
    free = trained(AdaptiveDivergenceLoss(Logistic(0.03, r1=0), "full"), 1, 120, sizes).eval()
    assert free(torch.randn(50_000), 1 + torch.randn(100_000)).item() == pytest.approx(
        EXACT, abs=SIGMAS * 0.003
    )
    held, slopes = trained(AdaptiveDivergenceLoss(Logistic(0.03, r1=0.25), "full"), 0.5, 240, sizes), []
    for _ in range(40):
        model = trained(held, 0.5, 1, sizes).discriminator
        slopes.append(model.network[1].weight.item())
    assert np.mean(slopes) == pytest.approx(-0.5 / 3, abs=0.06)


def test_the_gradient_is_the_non_saturating_one():
    loss, generated = trained(AdaptiveDivergenceLoss()).eval(), torch.linspace(-30, 30, 7, requires_grad=True)
    reference = -nn.functional.logsigmoid(loss.discriminator(generated)).mean() / 2
    found, expected = (
        torch.autograd.grad(y, generated)[0] for y in (loss(torch.randn(9), generated), reference)
    )
    torch.testing.assert_close(found, expected)
    assert found[1:-1].all()  # far beyond the range of the first batch


@pytest.mark.parametrize(("capacity", "unit", "offset"), [("dropout", 1e6, 1e14), ("l2", 1e-6, 0)])
def test_a_simulator_is_fitted_from_far_off_in_any_units(capacity, unit, offset):
    loss, params = AdaptiveDivergenceLoss(capacity=capacity), torch.zeros(2).double().requires_grad_()
    adam, path = torch.optim.Adam([params], 0.1, (0.5, 0.9)), []
    for _ in range(250):
        real, noise = torch.randn(2, 256, dtype=torch.float64)
        adam.zero_grad()
        loss(
            offset + unit * (10 + 2 * real), offset + unit * (params[0] + params[1].exp() * noise)
        ).backward()
        adam.step()
        path.append(params.tolist())
    assert np.mean(path[-80:], axis=0) == pytest.approx([10, np.log(2)], abs=0.15)


def test_the_example_learns_its_law():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "train_generator.py"))
    events = example["train"](SEED, **QUIET)(100_000).detach()
    found = [*events.mean(0), *events.std(0), events.T.corrcoef()[0, 1]]
    scatter = [0.015, 0.01, 0.01, 0.007, 0.02]  # over seeds
    assert (np.abs(np.subtract(found, [5, -3, 1, 0.5, 0.8])) < SIGMAS * np.array(scatter)).all()


def test_the_capacity_follows_the_loss():
    near = trained(AdaptiveDivergenceLoss(), 0, 60)
    dropout, l2, full = (
        trained(AdaptiveDivergenceLoss(capacity=c), 9, 60) for c in ("dropout", "l2", "full")
    )
    assert max(dropout.capacity, l2.capacity) < 0.9 < near.capacity <= full.capacity == 1
    assert dropout.discriminator.dropout.p == dropout_probability(dropout.capacity)
    assert l2.discriminator.l2 == l2_weight(l2.capacity)


def test_nothing_trains_in_evaluation_or_without_gradients():
    model, (real, generated) = MLP([8]), torch.randn(2, 32, 1)
    loss = AdaptiveDivergenceLoss(model)
    with torch.inference_mode():
        assert loss(real, generated) == 0
    assert loss.discriminator is None
    before = deepcopy(trained(loss).state_dict())
    with torch.no_grad():
        value = loss(real, generated)
    with torch.inference_mode():
        assert loss(real, generated) == value
    assert loss.eval()(real, generated) == value
    torch.testing.assert_close(loss.state_dict(), before, atol=0, rtol=0)
    assert not [*model.parameters(), *loss.parameters()]


@pytest.mark.parametrize("model", [None, Normalized(), Recurrent(), Attentive(), MLP(r1_on="weights")])
def test_two_calls_may_share_a_backward_pass_which_leaves_the_discriminator_alone(model):
    loss, mean = AdaptiveDivergenceLoss(model), torch.ones(3, requires_grad=True)
    total = sum(loss(torch.randn(16, 3), mean + torch.randn(16, 3)) for _ in range(2))
    loss.discriminator.zero_grad()
    total.backward()
    assert mean.grad.all()
    assert all(weight.grad is None for weight in loss.discriminator.parameters())


@pytest.mark.parametrize(
    ("real", "generate"),
    [
        (lambda: np.arange(16), lambda shift: shift + torch.randn(1)),
        (
            lambda: torch.randint(256, (8, 9, 9), dtype=torch.uint8),
            lambda shift: shift + torch.randn(4, 9, 9),
        ),
        (lambda: lists(0), lists),
        (lambda: Samples.of_lists([np.ones((9, 2)), np.zeros((2, 2))]).values, lists),
    ],
    ids=["numbers", "images", "lists", "packed"],
)
def test_every_kind_of_event_gives_a_gradient(real, generate):
    loss, shift = AdaptiveDivergenceLoss(), torch.ones((), requires_grad=True)
    for _ in range(3):
        (gradient,) = torch.autograd.grad(loss(real(), generate(shift)), shift)
        assert 0 < gradient.abs() < torch.inf


def test_no_precision_changes_the_discriminator():
    loss, (real, generated) = trained(AdaptiveDivergenceLoss()), torch.randn(2, 32, 1).bfloat16()
    twins = [deepcopy(loss).to(dtype) for dtype in (torch.bfloat16, torch.float64)]
    values = []
    for twin, dtype in zip([loss, *twins], (torch.float32, torch.bfloat16, torch.float64), strict=True):
        torch.manual_seed(0)
        with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
            values.append(twin(real.to(dtype), generated.to(dtype)))
    assert [value.dtype for value in values] == [torch.float32, torch.float32, torch.float64]
    assert [value.item() for value in values] == pytest.approx([values[0].item()] * 3, abs=1e-6)


def test_a_state_dict_of_plain_tensors_goes_on_exactly():
    loss, restored, alias, file = (
        trained(AdaptiveDivergenceLoss(), 5),
        *(AdaptiveDivergenceLoss() for _ in "ab"),
        io.BytesIO(),
    )
    torch.save({key: value.clone() for key, value in loss.state_dict().items()}, file)
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    alias.load_state_dict(loss.state_dict())
    alias.discriminator(torch.randn(4)).sum().backward()  # which its next step must ignore
    for each in (loss, restored, alias):
        torch.manual_seed(0)
        torch.testing.assert_close(trained(each).state_dict(), loss.state_dict(), atol=0, rtol=0)
    loss.load_state_dict(AdaptiveDivergenceLoss().state_dict())
    assert loss.discriminator is None
    with pytest.raises(RuntimeError, match="state_dict"):
        AdaptiveDivergenceLoss(MLP([3])).load_state_dict(restored.state_dict())


def test_a_trainer_restarts_exactly_and_validates_a_checkpoint(tmp_path):
    loader, whole, path = noise(5), Shift(), tmp_path / "half.ckpt"
    for model, epochs in ((whole, 2), (Shift(), 1)):
        torch.manual_seed(0)
        (trainer := Trainer(max_epochs=epochs, **QUIET)).fit(model, loader, loader)
    trainer.save_checkpoint(path)
    (metrics,) = Trainer(**QUIET).validate(resumed := Shift(), loader, path, weights_only=True)
    assert metrics["divergence"] == trainer.callback_metrics["divergence"] != 0
    for model in (resumed, Shift(), Shift.load_from_checkpoint(path, weights_only=True)):
        Trainer(max_epochs=2, **QUIET).fit(model, loader, ckpt_path=path, weights_only=True)
        torch.testing.assert_close(model.state_dict(), whole.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("precision", ["bf16-mixed", "bf16-true", "64-true"])
def test_a_trainers_options_apply_to_the_generator(precision):
    options = {"precision": precision, "gradient_clip_val": 1, "accumulate_grad_batches": 2}
    Trainer(max_epochs=1, **options, **QUIET).fit(model := Shift(), noise(4))
    assert 0 < model.mean.abs() < 1
    assert {weight.dtype for weight in model.loss.discriminator.parameters()} == {torch.float32}


def test_bad_input_is_refused_and_trains_nothing():
    class Scheduled(MLP):
        def configure_optimizers(self):
            return {"optimizer": super().configure_optimizers()}

    loss, good = trained(AdaptiveDivergenceLoss()), torch.randn(4, 1)
    for call, message in [
        (lambda: AdaptiveDivergenceLoss(nn.Linear(1, 1)), "Discriminator subclass"),
        (lambda: AdaptiveDivergenceLoss(capacity="log"), "capacity must be one of"),
        (lambda: AdaptiveDivergenceLoss()(good[:1], good), "at least 2 real"),
        (lambda: AdaptiveDivergenceLoss(Scheduled())(good, good), "one optimizer"),
        (lambda: loss(good, torch.zeros(4, 2)), r"shape \(1,\), but generated ones \(2,\)"),
        (lambda: loss(*torch.zeros(2, 4, 2)), r"built for \(1,\)"),
        (lambda: loss(good, torch.tensor([0, torch.nan])), "1 of 2 generated events hold non-finite"),
        (lambda: loss(good[:0], good), "real must hold events"),
        (lambda: loss(good, good.sum()), "generated must hold events"),
        (lambda: loss({"x": good}, good), "real must be a tensor"),
        (lambda: loss([good], good), r"pass batch\[0\]"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    assert loss.state_dict()["steps"] == 5
