"""The discriminator, as a LightningModule."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, Literal

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch.nn import functional

from advopt.data.images import is_image
from advopt.data.lists import is_list
from advopt.data.samples import Samples
from advopt.divergence.capacity import LOG_2
from advopt.divergence.neural import loaders, networks
from advopt.divergence.neural.data import Batch, EventData
from advopt.divergence.neural.particles import DeepSet
from advopt.divergence.neural.regularizers import (
    DROPOUTS,
    InputDropout,
    l2_penalty,
    r1_coefficient,
    r1_penalty,
    twice_differentiable,
)
from advopt.divergence.scaling import Scaler
from advopt.errors import InputError

R1_INTERVAL = 4  # R1 costs up to five steps, so it is applied on one in this many, that much stronger
R1_EVENTS = 64  # and, on inputs, to this many of the batch's events
LOSS_CHUNK = 1024  # events that `plain_loss` takes at once, so that it needs no more memory than a few steps
R1_ON_WEIGHTS = 1e-4  # its default there, where it acts on thousands of gradients at once


class Discriminator(LightningModule):
    """Tells observed events from simulated ones, or tells which parameters made an event.

    Subclass it and override `build`. As it is, it uses a CNN for images, a deep set for lists of particles
    and an MLP for anything else.

    Args:
        learning_rate: Adam's.
        r1: The coefficient of the R1 penalty, which applies when telling observed from simulated. By
            default, on inputs, it grows with the values in an event and falls with the number of events.
        r1_on: Whether R1 penalizes the gradient with respect to the scaled inputs or to the weights.

    Attributes:
        columns: The names of the columns that it was trained on, in order, if they had any.
        betas: Adam's.
    """

    betas = 0.9, 0.999
    columns: Sequence[str] | None = None

    def __init__(
        self,
        learning_rate: float = 1e-2,
        r1: float | None = None,
        r1_on: Literal["inputs", "weights"] = "inputs",
    ) -> None:
        super().__init__()
        if not (learning_rate > 0 and (r1 is None or r1 >= 0) and r1_on in ("inputs", "weights")):
            raise InputError(
                "a discriminator needs learning_rate > 0, r1 >= 0 and r1_on 'inputs' or 'weights', "
                f"got {learning_rate}, {r1} and {r1_on!r}"
            )
        self.save_hyperparameters(logger=False)
        self.learning_rate, self.r1, self.r1_on = learning_rate, r1, r1_on
        self.l2, self.r1_strength = 0.0, R1_ON_WEIGHTS if r1 is None else r1
        self.outputs = 0  # until `prepare` has built the network

    def build(self, event_shape: tuple[int, ...], outputs: int) -> nn.Module:
        """A new network from (batch, *event_shape) to (batch, outputs), with no final activation.

        Its inputs are float32, already centred and scaled.
        """
        if is_list(event_shape):
            return DeepSet(event_shape, outputs)
        return (networks.cnn if is_image(event_shape) else networks.mlp)(event_shape, outputs)

    def prepare(self, scaler: Scaler, outputs: int, classify: bool) -> None:
        """Build a new network, and check that it fits the events."""
        self.scaler = deepcopy(scaler)  # this copy follows the model to its device
        self.outputs, self.classify, self.l2 = outputs, classify, 0.0
        name, shape = f"{type(self).__name__}.build", (2, *scaler.event_shape)
        self.network = self.build(scaler.event_shape, outputs)
        try:
            with torch.no_grad():
                returned = tuple(self.network.eval()(torch.zeros(shape)).shape)
        except (RuntimeError, AttributeError) as error:
            raise InputError(f"the network from {name} fails on a batch of shape {shape}: {error}") from error
        if returned != (2, outputs):
            raise InputError(f"the network from {name} maps {shape} to {returned}, not to {(2, outputs)}")
        if not any(isinstance(module, DROPOUTS) for module in self.network.modules()):
            self.dropout = InputDropout(self.network)
        self.to(self.device, torch.get_default_dtype()).train()

    @property
    def layout(self) -> tuple[tuple[int, ...], int, bool] | None:
        """What the network was built for: the events' shape, the outputs, and whether it classifies."""
        return (self.scaler.event_shape, self.outputs, self.classify) if self.outputs else None

    def adopt(self, scaler: Scaler, outputs: int, classify: bool) -> None:
        """Get ready to train on events with this scaling. A network that was built for the task is kept."""
        if self.layout == (scaler.event_shape, outputs, classify):
            self.scaler = deepcopy(scaler).to(self.device)
        else:
            self.prepare(scaler, outputs, classify)

    def prepare_for(self, data: EventData) -> None:
        self.adopt(data.scaler, data.training.targets.shape[1], data.classify)
        self.columns = data.columns

    def matching(self, samples: Samples) -> Samples:
        """The events laid out as those that it was trained on: by name, if both have names."""
        return samples.matching(Samples(np.empty((0, *self.scaler.event_shape)), columns=self.columns))

    @property
    def chance_loss(self) -> float:
        """The loss of a network that has learnt nothing."""
        return LOG_2 if self.classify else 1.0

    def set_dropout(self, probability: float) -> None:
        for module in self.modules():
            if isinstance(module, DROPOUTS):
                module.p = probability

    def forward(self, events: Tensor) -> Tensor:
        """Outputs for events in their own units; when classifying, the logit of being observed."""
        return self.network(self.scaled(events))

    def scaled(self, events: Tensor) -> Tensor:
        """The network's inputs for events in their own units."""
        if not self.outputs:
            raise InputError(f"this {type(self).__name__} has no network yet: fit it, or load a checkpoint")
        return self.scaler(self.scaler.checked(events)).to(self.dtype)

    def event_losses(self, outputs: Tensor, batch: Batch) -> Tensor:
        """Each event's loss, shape (n,), without penalties."""
        if self.classify:
            losses = functional.binary_cross_entropy_with_logits(outputs, batch.targets, reduction="none")
            return batch.weights * losses[:, 0]
        # The weight multiplies the output, so that the output's weighted mean follows the target.
        return (batch.weights[:, None] * outputs - batch.targets).square().mean(dim=1)

    @torch.no_grad()
    def plain_loss(self, batch: Batch) -> Tensor:
        """The mean loss with dropout off."""
        training = self.training
        outputs = torch.cat(list(map(self.eval().network, batch.events.split(LOSS_CHUNK))))
        self.train(training)
        return self.event_losses(outputs, batch).mean()

    def penalized_loss(self, batch: Batch, step: int) -> tuple[Tensor, Tensor]:
        """What a training step descends, and its part without the l2 and R1 penalties, detached."""
        loss = fit = self.event_losses(self.network(batch.events), batch).mean()
        if self.l2:
            loss = loss + self.l2 * l2_penalty(self.network)
        if self.classify and self.r1_strength > 0 and step % R1_INTERVAL == 0:
            loss = loss + R1_INTERVAL * self.r1_strength * self._r1_penalty(batch)
        return loss, fit.detach()

    def training_step(self, batch: Batch, batch_idx: int) -> dict[str, Tensor]:
        loss, fit = self.penalized_loss(batch, self.global_step)
        if self.logger:
            self.log("train/loss", fit)  # not on the progress bar, which would wait for a GPU at each step
        return {"loss": loss, "fit": fit}

    def _r1_penalty(self, batch: Batch) -> Tensor:
        on_inputs = self.r1_on == "inputs"
        events, observed, _ = (tensor[:R1_EVENTS] for tensor in batch) if on_inputs else batch
        events = events.detach().requires_grad_(on_inputs)
        with twice_differentiable(self.network):
            logits = 2**0.5 * observed * self.network(events)  # the observed events carry half the weight
        arguments = [events] if on_inputs else [w for w in self.network.parameters() if w.requires_grad]
        return r1_penalty(logits, arguments, per_event=on_inputs)

    def validation_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> None:
        self._measure("validation", batch)

    def test_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> None:
        self._measure("test", batch)

    def _measure(self, stage: str, batch: Batch) -> None:
        loss = self.plain_loss(batch).float()
        metrics = {f"{stage}/loss": loss, f"{stage}/divergence": self.chance_loss - loss}
        self.log_dict(metrics, batch_size=len(batch.events), prog_bar=True, sync_dist=True)

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        return self(batch if isinstance(batch, Tensor) else batch[0])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # In mixed precision, Lightning refuses to clip the gradients of a fused optimizer.
        clipped = self._trainer is not None and self._trainer.gradient_clip_val
        return torch.optim.Adam(self.parameters(), self.learning_rate, self.betas, fused=not clipped)

    def configure_model(self) -> None:
        """Build the network for a Trainer's events. Without a Trainer, a checkpoint is being loaded."""
        if self._trainer is None:
            return
        data, stage = self.trainer.datamodule, self.trainer.state.fn  # type: ignore[attr-defined]
        if isinstance(data, EventData):
            self.prepare_for(data)
            self._choose_r1(data.training.weights)
        elif stage != "predict":
            survey = loaders.survey(loaders.loader_of(self.trainer, stage))
            self.balance = survey.balance
            if stage == "fit":
                self.adopt(survey.scaler, outputs=1, classify=True)
                self._choose_r1(survey.weights)

    def _choose_r1(self, weights: Tensor) -> None:
        if self.r1 is None and self.r1_on == "inputs" and self.classify:
            values = Samples(np.empty((0, *self.scaler.event_shape))).dimension
            self.r1_strength = r1_coefficient(values, weights)

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        """A user's loader gives events in their own units, with labels."""
        if isinstance(batch, Batch) or self.trainer.predicting:
            return batch
        events, labels, weights = loaders.parts(batch)
        events, weights = self.scaled(events), loaders.balanced(labels, weights, self.balance)
        return Batch(events, labels[:, None].to(events.dtype), weights.to(events.dtype))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["layout"] = self.layout
        checkpoint["columns"] = self.columns and [str(name) for name in self.columns]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        event_shape, outputs, classify = checkpoint["layout"]
        if self._trainer and self._trainer.state.fn == "fit" and event_shape != self.scaler.event_shape:
            raise InputError(
                f"events have the shape {self.scaler.event_shape}, but the checkpoint's had {event_shape}"
            )
        self.adopt(Scaler(event_shape), outputs, classify)
        self.columns = checkpoint.get("columns")


def checked_model(model: Any) -> Discriminator:
    if not isinstance(model, Discriminator):
        raise InputError(f"the model must be an instance of a Discriminator subclass, got {model!r}")
    return model


class MLP(Discriminator):
    """A fully connected network on the flattened event.

    Args:
        hidden: The width of each hidden layer.
    """

    def __init__(self, hidden: Sequence[int] = (64, 64), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hidden = tuple(hidden)

    def build(self, event_shape: tuple[int, ...], outputs: int) -> nn.Module:
        return networks.mlp(event_shape, outputs, self.hidden)


class CNN(Discriminator):
    """A small convolutional network, for (height, width) or (channels, height, width) events.

    Args:
        channels: Of each convolution.
        hidden: The width of the layer after the convolutions.
    """

    def __init__(self, channels: int = 8, hidden: int = 32, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.channels, self.hidden = channels, hidden

    def build(self, event_shape: tuple[int, ...], outputs: int) -> nn.Module:
        return networks.cnn(event_shape, outputs, self.channels, self.hidden)
