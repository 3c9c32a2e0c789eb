"""Families of pseudo-divergences, and the adaptive divergence of two samples (Definition 3 of the paper)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from advopt import seeds
from advopt.divergence.capacity import LOG_2
from advopt.errors import InputError
from advopt.samples import Samples

MIN_EVENTS = 20  # halves of ten are the least that says anything

Halves = tuple[Samples, Samples]
"""Training and validation events."""


@dataclass(frozen=True)
class Divergence:
    """An estimate of a divergence.

    Attributes:
        value: log 2 minus the loss on held-out events, in nats; never negative.
        stderr: Its standard error from those events.
        capacity: Of the discriminator that gave it, from 0 to 1.
        gap: The held-out loss minus the training loss. A large gap asks for more events.
    """

    value: float
    stderr: float
    capacity: float
    gap: float

    @classmethod
    def from_logits(
        cls, p: Halves, q: Halves, logits: list[tuple[np.ndarray, np.ndarray]], capacity: float
    ) -> "Divergence":
        """From a discriminator's logits for (p, q): first on the training halves, then on the others."""
        (training, _), (held_out, variance) = (
            np.add(_half_loss(-logit_p, half_p), _half_loss(logit_q, half_q))
            for half_p, half_q, (logit_p, logit_q) in zip(p, q, logits, strict=True)
        )
        return cls(
            float(np.clip(LOG_2 - held_out, 0, LOG_2)),
            float(variance**0.5),
            capacity,
            float(held_out - training),
        )


def _half_loss(wrongness: np.ndarray, samples: Samples) -> tuple[float, float]:
    """One class's term of the cross-entropy, and that term's variance."""
    losses = np.logaddexp(0, wrongness.astype(np.float64)) / 2
    shares = samples.event_weights / samples.event_weights.sum()
    mean = shares @ losses
    return mean, shares**2 @ (losses - mean) ** 2


class Family(ABC):
    """Discriminators ordered by capacity."""

    @abstractmethod
    def estimate(self, p: Halves, q: Halves, seed: int) -> Divergence:
        """Train on the first halves, adapting the capacity, and measure on the second."""


def halves(p: Any, q: Any, seed: int) -> tuple[Halves, Halves]:
    """Two samples, checked against each other and each split at random."""
    first = Samples.of(p)
    second = Samples.of(q).matching(first)
    if min(len(first), len(second)) < MIN_EVENTS:
        raise InputError(
            f"each sample needs at least {MIN_EVENTS} events, got {len(first)} and {len(second)}"
        )
    rng = seeds.generator(seed, "halves")
    return first.split(rng), second.split(rng)
