"""Families of pseudo-divergences (Definition 2 of Borisyak, Gaintseva and Ustyuzhanin, 2020).

    D_capacity(P, Q) = log 2 - cross-entropy of a discriminator trained at that capacity        (Eq. 3)
    AD(P, Q)         = D at the least capacity where D >= threshold(capacity) log 2             (Eq. 7)

Training events choose the capacity. Other events measure the value.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from advopt import seeds
from advopt.data.samples import Samples
from advopt.divergence.capacity import LOG_2
from advopt.errors import InputError
from advopt.result import format_value

if TYPE_CHECKING:
    from advopt.divergence.neural.discriminator import Discriminator

MIN_EVENTS = 20  # halves of ten are the least that says anything
MAX_LOGIT = 10.0  # surer than this gains under 1e-4 nats, and lets one event decide the mean loss

Halves = tuple[Samples, Samples]
"""Training and validation events."""

Logits = Callable[[np.ndarray], np.ndarray]
"""A discriminator: from events (n, ...) to the log odds (n,) of belonging to the first sample."""


@dataclass(frozen=True)
class Divergence:
    """An estimate of a divergence.

    Attributes:
        value: log 2 minus the loss on held-out events, in nats; never negative.
        stderr: Its standard error from those events.
        capacity: Of the discriminator that gave it, from 0 to 1.
        gap: The held-out loss minus the training loss. A large gap asks for more events.
        training: log 2 minus the loss on the training events.
    """

    value: float
    stderr: float
    capacity: float
    gap: float
    training: float

    def __str__(self) -> str:
        return (
            f"divergence  {format_value(self.value, self.stderr)} nats, of at most {LOG_2:.3f}\n"
            f"capacity    {self.capacity:.2f}\n"
            f"loss gap    {self.gap:.3f}; the larger it is, the more the value is too low"
        )

    def metrics(self) -> dict[str, float]:
        """For the dashboard."""
        return {"divergence": self.value, "capacity": self.capacity, "loss gap": self.gap}


@dataclass(frozen=True)
class Member:
    """A trained discriminator, and its capacity in its family."""

    logits: Logits
    capacity: float

    def losses(self, samples: Samples, first: bool) -> np.ndarray:
        """Each event's cross-entropy, shape (n,), for events of the first sample or of the second."""
        logits = np.asarray(self.logits(samples.values), dtype=np.float64)
        if logits.shape != (len(samples),) or np.isnan(logits).any():
            raise InputError(
                f"a discriminator must give one number for each of {len(samples)} events, and no NaN; "
                f"got shape {logits.shape}. If a network's training diverged, lower its learning rate"
            )
        return np.logaddexp(0, np.clip(-logits if first else logits, -MAX_LOGIT, MAX_LOGIT))

    def divergence(self, p: Samples, q: Samples) -> tuple[float, float]:
        """log 2 minus the loss on these events, which may be negative, and its variance."""
        value, variance = LOG_2, 0.0
        for samples, first in ((p, True), (q, False)):
            losses, weights = self.losses(samples, first) / 2, shares(samples)
            mean = weights @ losses
            value, variance = value - mean, variance + weights**2 @ (losses - mean) ** 2
        return float(value), float(variance)

    def measure(self, p: Halves, q: Halves) -> Divergence:
        (training, _), (held_out, variance) = map(self.divergence, p, q)
        value = min(max(held_out, 0.0), LOG_2)
        return Divergence(value, variance**0.5, self.capacity, training - held_out, training)


class Family(ABC):
    """Discriminators ordered by capacity. A subclass needs only `train`.

    Attributes:
        tolerance: A sample is large enough once the training and validation losses differ by no more.
        step: Of the capacity, in the grid search.
        model: The family's network, if it has one. The last stage of a calibration uses it too.
    """

    tolerance: float = 0.05
    step: float = 0.05
    model: "Discriminator | None" = None

    @abstractmethod
    def train(self, p: Samples, q: Samples, capacity: float, seed: int) -> Logits:
        """A discriminator of this capacity, from 0 to 1, trained with equal total weights on p and q."""

    def threshold(self, capacity: float) -> float:
        """The tau of Eq. 7: the share of log 2 that this capacity must reach. It falls to 0 at capacity 1."""
        return 1 - capacity

    def suffices(self, divergence: float, capacity: float) -> bool:
        """The stopping rule of Algorithms 1 and 2."""
        return capacity >= 1 or divergence >= self.threshold(capacity) * LOG_2

    def adapt(self, p: Samples, q: Samples, seed: int) -> Member:
        """The weakest member that suffices. This is Algorithm 1; an override finds the same one faster."""
        capacity, steps = 0.0, 0
        while True:
            member = Member(self.train(p, q, capacity, seed), capacity)
            if self.suffices(member.divergence(p, q)[0], capacity):
                return member
            steps += 1
            capacity = min(round(steps * self.step, 12), 1.0)

    def follow(self, previous: Member | None, p: Samples, q: Samples, seed: int) -> Member:
        """As `adapt`, for samples much like the previous ones. An override starts from `previous`."""
        return self.adapt(p, q, seed)

    def estimate(self, p: Halves, q: Halves, seed: int) -> Divergence:
        """Train on the first halves, adapting the capacity, and measure on the second."""
        return self.adapt(p[0], q[0], seed).measure(p, q)


def checked_family(family: Any) -> Family:
    if not isinstance(family, Family):
        raise InputError(f"the family must be an instance such as BoostedTrees() or Neural(), got {family!r}")
    return family


def coin_toss(events: np.ndarray) -> np.ndarray:
    """The discriminator of capacity zero."""
    return np.zeros(len(events))


def shares(samples: Samples) -> np.ndarray:
    """The weights, scaled to add up to one."""
    weights = samples.event_weights
    if not weights.sum() > 0:
        raise InputError("a sample has too few events, or weights that do not add up to a positive number")
    return weights / weights.sum()


def usable(*parts: Samples) -> bool:
    """Whether each has weights that add up to a positive number. A few events with signed weights may not."""
    return all(part.event_weights.sum() > 0 for part in parts)


def split(samples: Samples, rng: np.random.Generator) -> Halves:
    """Random halves in random order, with the negative, zero and positive weights each divided evenly."""
    order = rng.permutation(len(samples))
    order = order[np.argsort(np.sign(samples.event_weights[order]), kind="stable")]
    return samples[rng.permutation(order[::2])], samples[rng.permutation(order[1::2])]


def checked_halves(samples: Samples, rng: np.random.Generator) -> Halves:
    if len(samples) < MIN_EVENTS:
        raise InputError(f"each sample needs at least {MIN_EVENTS} events, got {len(samples)}")
    parts = split(samples, rng)
    if not usable(*parts):
        raise InputError("the weights in each half of a sample must add up to a positive number")
    return parts


def halves(p: Any, q: Any, seed: int) -> tuple[Halves, Halves]:
    """Two samples, checked against each other and each split at random."""
    first, rng = Samples.of(p), seeds.generator(seeds.checked(seed), "halves")
    return checked_halves(first, rng), checked_halves(Samples.of(q).matching(first), rng)
