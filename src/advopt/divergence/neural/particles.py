"""Networks on lists of particles: f(sum over particles of g(particle)), which no order can change.

The form is that of Deep Sets (Zaheer et al., 2017). `advopt.data.lists` describes how events are packed.
"""

from torch import Tensor, nn
from torch.nn import functional

WIDTH, HIDDEN = 32, 64  # the layers on a particle run dozens of times per event, so they are the narrow ones
COUNT_SCALE = 0.25  # brings the multiplicity to about the size of the learnt sums


def unpack(events: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each filled slot: its event (k,), how many particles it stands for (k,), its features (k, f)."""
    slots = events.reshape(-1, events.shape[-1])
    filled = slots[:, 0].nonzero()[:, 0]
    rows = slots.index_select(0, filled)
    return filled // events.shape[-2], rows[:, 0].detach(), rows[:, 1:]


def pool(values: Tensor, event: Tensor, counts: Tensor, events: int) -> Tensor:
    """Values per slot (k, d), summed over each event's particles: (events, d)."""
    return values.new_zeros(events, values.shape[1]).index_add(0, event, values * counts[:, None])


class DeepSet(nn.Module):
    """From packed lists (batch, *event_shape) to (batch, outputs)."""

    def __init__(
        self, event_shape: tuple[int, ...], outputs: int, width: int = WIDTH, hidden: int = HIDDEN
    ) -> None:
        super().__init__()
        slots, features = event_shape[-2], event_shape[-1] - 1
        self.particle = nn.Sequential(nn.Linear(features, width), nn.ReLU(), nn.Linear(width, width))
        self.event = nn.Sequential(nn.Linear(width + 1, hidden), nn.SiLU(), nn.Linear(hidden, outputs))
        self.scale = slots**-0.5  # a sum over particles scatters as the root of their number

    def forward(self, events: Tensor) -> Tensor:
        if events.is_cuda:
            return self.on_all_slots(events)
        event, counts, particles = unpack(events)
        return self.event(pool(self._terms(particles), event, counts * self.scale, len(events)))

    def on_all_slots(self, events: Tensor) -> Tensor:
        """The same outputs, for a GPU. There, `unpack` waits for the device and `pool` adds in any order."""
        slots = events.flatten(1, 3)
        return self.event((self._terms(slots[..., 1:]) * (slots[..., :1].detach() * self.scale)).sum(1))

    def _terms(self, particles: Tensor) -> Tensor:
        return functional.pad(self.particle(particles), (0, 1), value=COUNT_SCALE)
