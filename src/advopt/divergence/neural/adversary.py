"""A discriminator that learns from one batch at a time, inside someone else's training loop."""

from collections import defaultdict
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from advopt.divergence.neural.callbacks import WARM_UP, CapacitySchedule, Regularizer, set_pace
from advopt.divergence.neural.data import Batch
from advopt.divergence.neural.discriminator import Discriminator
from advopt.divergence.scaling import Scaler
from advopt.errors import InputError

BETAS = 0.0, 0.99  # Adam's; with momentum, a generator circles a discriminator that lags behind it
R1 = 0.01  # the default on inputs, as a stream has no size to set it by; it shrinks a weak logit by 7%


class Adversary:
    """A copy of a model with its optimizer and capacity schedule. It does for them what a Trainer would."""

    def __init__(self, model: Discriminator, capacity: Regularizer, scaler: Scaler) -> None:
        self.model, self.schedule, self.steps = deepcopy(model), CapacitySchedule(capacity), 0
        self.model.adopt(scaler, outputs=1, classify=True)
        self.model.float().eval().betas = BETAS
        if model.r1 is None and model.r1_on == "inputs":
            self.model.r1_strength = R1
        self.optimizer = self.model.configure_optimizers()
        if not isinstance(self.optimizer, torch.optim.Optimizer):
            raise InputError(
                f"in a loss, {type(model).__name__}.configure_optimizers must return one optimizer"
            )
        self.schedule.start(self.model)

    def step(self, batch: Batch) -> None:
        """One turn of Algorithm 3 or 4."""
        set_pace(self.optimizer, min((self.steps + 1) / WARM_UP, 1))
        loss, fit = self.model.train().penalized_loss(batch, self.steps)
        self.optimizer.zero_grad()  # the user may have differentiated the model
        loss.backward()
        self.optimizer.step()
        self.schedule.update(self.model.eval(), batch, fit, wait=True)
        self.steps += 1

    @torch.inference_mode(False)
    def move(self, device: torch.device) -> None:
        if device != self.model.device:
            self.model.to(device)
            self.optimizer.load_state_dict(self.optimizer.state_dict())  # which puts it beside the weights

    def state_dict(self) -> dict[str, Tensor]:
        """Tensors only, as whatever copies, averages or stores a module's state expects."""
        moments = self.optimizer.state_dict()["state"]
        return {
            "event_shape": torch.tensor(self.model.scaler.event_shape),
            "steps": torch.tensor(self.steps),
            "average": torch.tensor(self.schedule.average, dtype=torch.float64),
            **self.model.state_dict(prefix="model."),
            **{f"optimizer.{i}.{name}": value for i in moments for name, value in moments[i].items()},
        }

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self.model.load_state_dict(section(state, "model."))
        moments: dict[int, dict[str, Any]] = defaultdict(dict)
        for key, value in deepcopy(section(state, "optimizer.")).items():  # or two optimizers share them
            index, name = key.split(".", 1)
            moments[int(index)][name] = value
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        self.steps, self.schedule.average = int(state["steps"]), float(state["average"])
        self.schedule.start(self.model)


def section(state: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}
