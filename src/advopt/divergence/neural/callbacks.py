"""Callbacks that steer a discriminator's training."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, Literal

import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor, nn

from advopt.divergence.capacity import capacity_at, dropout_probability, l2_weight
from advopt.divergence.checks import check_option
from advopt.divergence.neural.data import Batch, EventData
from advopt.errors import InputError

Regularizer = Literal["dropout", "l2", "full"]

READ_INTERVAL = 8  # steps whose losses are fetched from a GPU at once; far fewer than any average spans
WARM_UP = 40  # steps, or one pass if that is fewer; a start at the full rate can cripple a CNN for good
HALVINGS = 3  # three halvings of the learning rate settle the noise of the last steps
FIRST_LOOK, LOOK_GROWTH = 4, 1.3  # in steps: a small sample is learnt by heart within a dozen
MAX_WATCHED = 4096  # training events read at each look
AVERAGE_POWER = 8  # step t weighs about t to this power, so the last fifth of the steps count most
HOPELESS, GRACE = 0.05, 64  # a validation loss this far above its best, after this many steps, stays up


class CapacitySchedule(Callback):
    """Algorithms 3 and 4: the better the discriminator does, the more it is regularized.

    An exponential moving average of the plain batch loss, starting at chance, gives the capacity, and the
    capacity gives the dropout probability or the l2 weight. On a GPU, they are updated every few steps, since
    reading a loss waits for the device.

    Args:
        regularizer: What to schedule. "full" leaves the network at full capacity.
        decay: Of the moving average.
        target: Go to this capacity whatever the loss, for one member of the family. It is approached at the
            moving average's pace, since a network that starts heavily regularized hardly learns.
        l2_scale: Multiplies the l2 weight.
    """

    def __init__(
        self,
        regularizer: Regularizer = "dropout",
        decay: float = 0.99,
        target: float | None = None,
        l2_scale: float = 1.0,
    ) -> None:
        check_option("capacity", regularizer, Regularizer)
        if not 0 <= decay < 1:
            raise InputError(f"decay must be in [0, 1), got {decay}")
        if target is not None and not 0 <= target <= 1:
            raise InputError(f"the target capacity must be from 0 to 1, got {target}")
        self.regularizer, self.decay, self.target, self.l2_scale = regularizer, decay, target, l2_scale
        self.average: float | None = None
        self.capacity, self.strength = 1.0, 0.0
        self.unread: tuple[Tensor, ...] = ()

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.start(module)

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Batch, index: int
    ) -> None:
        self.update(module, batch, outputs["fit"], wait=trainer.global_step == trainer.max_steps)
        if trainer.logger:
            values = {"train/capacity": self.capacity, "train/strength": self.strength}
            # Lightning would copy plain numbers to the device, and wait for that.
            module.log_dict({name: outputs["fit"].new_full((), value) for name, value in values.items()})

    def start(self, module: Any) -> None:
        """Regularize the discriminator as the average so far asks."""
        self.unread = ()
        self._advance(module, [])

    def update(self, module: Any, batch: Batch, fit: Tensor, wait: bool) -> None:
        """After a step on a batch, whose loss without penalties was `fit`. With `wait`, read it at once."""
        if self.target is not None:
            self._advance(module, [self.target * module.chance_loss])
            return
        dropping = self.regularizer == "dropout" and self.strength > 0
        self.unread += (module.plain_loss(batch) if dropping else fit,)
        if wait or module.device.type == "cpu" or len(self.unread) == READ_INTERVAL:
            self._advance(module, torch.stack(self.unread).tolist())
            self.unread = ()

    def _advance(self, module: Any, losses: list[float]) -> None:
        if self.average is None:
            self.average = module.chance_loss
        for loss in losses:
            self.average = self.decay * self.average + (1 - self.decay) * loss
        if self.regularizer == "full":
            return
        self.capacity = capacity_at(self.average, module.chance_loss)
        if self.regularizer == "dropout":
            self.strength = dropout_probability(self.capacity)
            module.set_dropout(self.strength)
        else:
            self.strength = module.l2 = self.l2_scale * l2_weight(self.capacity)

    def state_dict(self) -> dict[str, Any]:
        return {"average": self.average}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.average = state_dict["average"]


class KeepBest(Callback):
    """Early stopping that ends on the weights with the lowest validation loss.

    When the loss stalls, the learning rate is halved; after a few halvings, training stops.

    Args:
        interval: Steps between looks at the validation events.
    """

    def __init__(self, validation: Batch, interval: int) -> None:
        self.validation, self.interval = validation, interval
        self.loss, self.stalls = math.inf, 0
        self.weights: dict[str, Any] = {}

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.validation = self.validation.to(module.device)
        self._look(module)

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Batch, index: int
    ) -> None:
        if trainer.global_step % self.interval == 0 and not self._look(module):
            self.stalls += 1
            trainer.should_stop = self.stalls > HALVINGS
            for group in trainer.optimizers[0].param_groups:
                group["lr"] /= 2

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self._look(module)
        module.network.load_state_dict(self.weights)

    def _look(self, module: Any) -> bool:
        loss = float(module.plain_loss(self.validation))
        if not loss < self.loss:
            return False
        self.loss, self.weights = loss, deepcopy(module.network.state_dict())
        return True


class RunningAverage:
    """A network's weights, averaged over recent steps. That takes out the noise of a high learning rate."""

    def __init__(self, network: nn.Module) -> None:
        self.live = [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
        self.mean, self.steps = [tensor.clone() for tensor in self.live], 0

    def update(self) -> None:
        self.steps += 1
        torch._foreach_lerp_(self.mean, self.live, (AVERAGE_POWER + 1) / (AVERAGE_POWER + self.steps))

    @contextmanager
    def applied(self) -> Iterator[None]:
        """For a while, the network has the average weights."""
        latest = [tensor.clone() for tensor in self.live]
        torch._foreach_copy_(self.live, self.mean)
        yield
        torch._foreach_copy_(self.live, latest)


class StopOverfitting(Callback):
    """Ends on the last running average of the weights that was not overfitted.

    `KeepBest` would undo a capacity schedule, which raises the loss on purpose. Here, weights are passed over
    only if their validation loss rose while their training loss fell.
    """

    def __init__(self, data: EventData, schedule: CapacitySchedule) -> None:
        self.batches = [data.training.thinned(MAX_WATCHED), data.validation]
        self.schedule = schedule
        # Nothing is overfitted before an event has been seen twice.
        self.due = max(FIRST_LOOK, len(data.training.events) // data.batch_size)
        self.training, self.validation, self.capacity = math.inf, math.inf, 1.0
        self.weights: dict[str, Any] = {}

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.batches = [batch.to(module.device) for batch in self.batches]
        self.average = RunningAverage(module.network)

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Batch, index: int
    ) -> None:
        self.average.update()
        if trainer.global_step >= min(self.due, trainer.max_steps):
            self.due = math.ceil(LOOK_GROWTH * self.due)
            with self.average.applied():
                self._look(trainer, module)

    def _look(self, trainer: Trainer, module: Any) -> None:
        training, validation = torch.stack([module.plain_loss(b) for b in self.batches]).tolist()
        if training < self.training and validation > self.validation:
            trainer.should_stop = validation > self.validation + HOPELESS and trainer.global_step >= GRACE
        else:
            self.training, self.validation, self.capacity = training, validation, self.schedule.capacity
            self.weights = deepcopy(module.network.state_dict())

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        if self.weights:  # a user's callback may have ended the fit before the first look
            module.network.load_state_dict(self.weights)
            self.schedule.capacity = self.capacity


class Anneal(Callback):
    """Warms the learning rate up, and lowers it to zero over the second half, which settles the noise."""

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Batch, index: int) -> None:
        step, warm_up = trainer.global_step, min(WARM_UP, trainer.num_training_batches)
        set_pace(trainer.optimizers[0], min((step + 1) / warm_up, 2 * (1 - step / trainer.max_steps), 1))


def set_pace(optimizer: torch.optim.Optimizer, factor: float) -> None:
    """The learning rates become this multiple of the first ones."""
    for group in optimizer.param_groups:
        group["lr"] = factor * group.setdefault("initial_lr", group["lr"])


class CarryOptimizer(Callback):
    """Keeps the optimizer's moments from one short fit to the next. Without them, Adam starts with a jump.

    Args:
        pace: Multiplies the learning rate.
    """

    def __init__(self, pace: float) -> None:
        self.pace = pace
        self.state: dict[str, Any] | None = None

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        if self.state is not None:
            trainer.optimizers[0].load_state_dict(self.state)
            return
        for group in trainer.optimizers[0].param_groups:
            group["lr"] *= self.pace

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self.state = trainer.optimizers[0].state_dict()
