"""The adaptive divergence as a loss (Borisyak, Gaintseva and Ustyuzhanin, 2020).

    value    = log 2 + (mean log D(real) + mean log(1 - D(generated))) / 2
    gradient = that of -(mean log(1 - D(real)) + mean log D(generated)) / 2, with D held fixed

Each call trains the discriminator D by one step of Algorithm 3 or 4. The gradient is the non-saturating one
(Goodfellow et al., 2014). The value's own vanishes for the events that are most surely wrong.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.func import functional_call

from advopt.data.samples import Samples
from advopt.divergence.checks import check_option
from advopt.divergence.neural.adversary import Adversary, section
from advopt.divergence.neural.callbacks import Regularizer
from advopt.divergence.neural.data import Batch
from advopt.divergence.neural.discriminator import Discriminator, checked_model
from advopt.divergence.neural.pairs import Events, checked_pair, joined
from advopt.divergence.neural.regularizers import twice_differentiable
from advopt.divergence.scaling import Scaler
from advopt.errors import InputError


class AdaptiveDivergenceLoss(nn.Module):
    """`loss(real, generated)` trains a discriminator a little, and gives the divergence that it sees.

    The discriminator has its own optimizer, so its weights are in `state_dict()` but not in `parameters()`.
    It is built at the first call that trains. In evaluation mode, or without gradients, nothing is trained.

    Args:
        model: A Discriminator; by default, one that suits the events. It is copied, never changed.
        capacity: "dropout" (Algorithm 3), "l2" (Algorithm 4), or "full" for the Jensen-Shannon divergence.
    """

    def __init__(self, model: Discriminator | None = None, capacity: Regularizer = "dropout") -> None:
        super().__init__()
        check_option("capacity", capacity, Regularizer)
        self._build = partial(Adversary, Discriminator() if model is None else checked_model(model), capacity)
        # Not a submodule: the user's optimizer would hold its weights after a restart, but not before.
        self._adversary: Adversary | None = None

    @property
    def discriminator(self) -> Discriminator | None:
        """From events in their own units to the log odds that they are real. None before any training."""
        return self._adversary.model if self._adversary else None

    @property
    def capacity(self) -> float:
        """The discriminator's, from 0 to 1. It rises as the samples come to agree."""
        return self._adversary.schedule.capacity if self._adversary else 1.0

    @torch.compiler.disable
    def forward(self, real: Events, generated: Events) -> Tensor:
        """A scalar in nats, at most log 2, for batches (n, ...) and (m, ...). It is 0 before any training."""
        p, q = checked_pair(real, generated)
        learning, dtype = (
            self.training and torch.is_grad_enabled(),
            torch.promote_types(q.dtype, torch.float32),
        )
        with torch.autocast(q.device.type, enabled=False):  # nothing would scale the inner step's gradients
            if learning and not self._adversary:
                self._adversary = self._build(_scaler_of(p))
            if not self._adversary:
                return (0 * q).sum(dtype=dtype)
            self._adversary.move(q.device)
            model = self._adversary.model
            batch = joined(model.scaled(p), model.scaled(q))
            if learning:
                self._adversary.step(batch._replace(events=batch.events.detach()))
            return _divergence(model, batch).to(dtype)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """The discriminator follows the module to a device, and stays in float32."""
        if self._adversary:
            self._adversary.move(fn(torch.empty(0, device=self._adversary.model.device)).device)
        return super()._apply(fn, recurse)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        if self._adversary:
            destination.update({prefix + key: value for key, value in self._adversary.state_dict().items()})

    @torch.inference_mode(False)
    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
        self._adversary = None
        if state := section(state_dict, prefix):
            with torch.random.fork_rng(devices=[]):  # loading must not shift a seeded run
                self._adversary = self._build(Scaler(tuple(state["event_shape"].tolist())))
            self._adversary.load_state_dict(state)


def _scaler_of(real: Tensor) -> Scaler:
    """The generated events have no say: they may start far off, and should end like the real ones."""
    if len(real) < 2:
        raise InputError("the first batch sets the scale of the events, so it needs at least 2 real ones")
    return Scaler.fit(Samples(real.detach().cpu().double().numpy()).values).unclipped()


def _divergence(model: Discriminator, batch: Batch) -> Tensor:
    network = model.network
    # A copy, since another call may change the weights before this one's backward pass.
    weights = {
        name: t.detach().clone() for name, t in (*network.named_parameters(), *network.named_buffers())
    }
    with twice_differentiable(network):  # nor has cuDNN's recurrence a first derivative in evaluation mode
        logits = functional_call(network, weights, batch.events)
    value = model.chance_loss - model.event_losses(logits.detach(), batch).mean()
    swapped = model.event_losses(logits, batch._replace(targets=1 - batch.targets)).mean()
    return value + (swapped - swapped.detach())
