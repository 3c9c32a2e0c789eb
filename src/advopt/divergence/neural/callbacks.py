"""Callbacks that steer a discriminator's training."""

import math
from copy import deepcopy
from typing import Any, Literal, get_args

from lightning.pytorch import Callback, Trainer

from advopt.divergence.capacity import capacity_at, dropout_probability, l2_weight
from advopt.divergence.neural.data import Batch
from advopt.errors import InputError

Regularizer = Literal["dropout", "l2", "full"]

HALVINGS = 3  # three halvings of the learning rate settle the noise of the last steps


class CapacitySchedule(Callback):
    """Algorithms 3 and 4: the better the discriminator does, the more it is regularized.

    An exponential moving average of the plain batch loss, starting at chance, gives the capacity, and the
    capacity gives the dropout probability or the l2 weight.

    Args:
        regularizer: What to schedule. "full" leaves the network at full capacity.
        decay: Of the moving average.
    """

    def __init__(self, regularizer: Regularizer = "dropout", decay: float = 0.99) -> None:
        if regularizer not in get_args(Regularizer):
            raise InputError(f"capacity must be one of {get_args(Regularizer)}, got {regularizer!r}")
        if not 0 <= decay < 1:
            raise InputError(f"decay must be in [0, 1), got {decay}")
        self.regularizer, self.decay = regularizer, decay
        self.average: float | None = None
        self.capacity, self.strength = 1.0, 0.0

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        if self.average is None:
            self.average = module.chance_loss
        self._regularize(module, self.average)

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Batch, index: int
    ) -> None:
        assert self.average is not None
        dropping = self.regularizer == "dropout" and self.strength > 0
        loss = float(module.plain_loss(batch) if dropping else outputs["fit"])
        self.average = self.decay * self.average + (1 - self.decay) * loss
        self._regularize(module, self.average)
        if trainer.logger:
            module.log_dict({"train/capacity": self.capacity, "train/strength": self.strength})

    def _regularize(self, module: Any, average: float) -> None:
        if self.regularizer == "full":
            return
        self.capacity = capacity_at(average, module.chance_loss)
        if self.regularizer == "dropout":
            self.strength = dropout_probability(self.capacity)
            module.set_dropout(self.strength)
        else:
            self.strength = module.l2 = l2_weight(self.capacity)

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
