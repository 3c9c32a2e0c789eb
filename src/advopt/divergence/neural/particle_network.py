"""The supplied discriminator for lists of particles."""

from typing import Any

from torch import nn

from advopt.data.lists import is_list
from advopt.divergence.neural.discriminator import Discriminator
from advopt.divergence.neural.particles import HIDDEN, WIDTH, DeepSet
from advopt.errors import InputError


class ParticleNetwork(Discriminator):
    """A deep set: the same small network on every particle, a sum, and another network on the sum.

    Args:
        width: Of the layers that act on a particle.
        hidden: Of the layer that acts on the sum.
    """

    def __init__(self, width: int = WIDTH, hidden: int = HIDDEN, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width, self.hidden = width, hidden

    def build(self, event_shape: tuple[int, ...], outputs: int) -> nn.Module:
        if not is_list(event_shape):
            raise InputError(
                f"a ParticleNetwork needs lists of particles, but events have the shape {event_shape}; "
                "make them with Samples.of_lists"
            )
        return DeepSet(event_shape, outputs, self.width, self.hidden)
