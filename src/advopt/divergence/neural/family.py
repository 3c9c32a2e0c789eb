"""The family of regularized networks (Eqs. 4 and 12), with Algorithms 3 and 4."""

from copy import copy
from dataclasses import dataclass

import numpy as np

from advopt import seeds
from advopt.data.samples import Samples
from advopt.divergence.family import Family, Logits, Member, usable
from advopt.divergence.neural.callbacks import (
    Anneal,
    CapacitySchedule,
    CarryOptimizer,
    Regularizer,
    StopOverfitting,
)
from advopt.divergence.neural.data import BATCH_SIZE, EventData, TwoSamples, labelled
from advopt.divergence.neural.discriminator import Discriminator, checked_model
from advopt.divergence.neural.training import predict, train
from advopt.divergence.scaling import Scaler

PASSES = 30  # over the training events, within these limits on steps:
MIN_STEPS, MAX_STEPS = 300, 1500
MEMORIES = 10  # a run lasts this many times the moving average's memory, so that the capacity settles
MONITOR_EVERY, MAX_MONITORED = 5, 4096  # one training event in five watches for overfitting, up to this many
FIRST_STEPS, FOLLOW_STEPS = 32, 8  # of a network that follows changing samples: about a pass each time
FOLLOW_BATCH = 128  # those samples are small, so more and smaller steps learn more from them
FOLLOW_PACE = 0.5  # its share of the learning rate, which is never annealed


@dataclass(frozen=True)
class Network(Member):
    """A trained network, with what is needed to train it further."""

    model: Discriminator
    scaler: Scaler  # on the CPU, wherever the model is
    schedule: CapacitySchedule
    carry: CarryOptimizer


class Neural(Family):
    """A network whose regularization follows its loss.

    Args:
        model: A Discriminator; by default, one that suits the events. It is copied, never changed.
        capacity: "dropout" (Algorithm 3), "l2" (Algorithm 4), or "full" for the Jensen-Shannon divergence.
    """

    model: Discriminator

    def __init__(self, model: Discriminator | None = None, capacity: Regularizer = "dropout") -> None:
        self.model = Discriminator() if model is None else checked_model(model)
        self.capacity = CapacitySchedule(capacity).regularizer

    def train(self, p: Samples, q: Samples, capacity: float, seed: int) -> Logits:
        return self._converge(p, q, capacity, seed).logits

    def adapt(self, p: Samples, q: Samples, seed: int) -> Member:
        return self._converge(p, q, None, seed)

    def follow(self, previous: Member | None, p: Samples, q: Samples, seed: int) -> Member:
        if isinstance(previous, Network):
            model, schedule, carry = previous.model, copy(previous.schedule), copy(previous.carry)
            scaler, steps, device = previous.scaler, FOLLOW_STEPS, model.device.type
        else:
            model, schedule, carry = self.model, CapacitySchedule(self.capacity), CarryOptimizer(FOLLOW_PACE)
            scaler, steps, device = Scaler.fit(np.concatenate([p.values, q.values])), FIRST_STEPS, None
        batch = labelled(scaler, p, q)
        data = EventData(scaler, batch, batch, classify=True, batch_size=FOLLOW_BATCH)
        model = train(
            model, data, [schedule, carry], steps=steps, seed=seeds.derive(seed, "network"), device=device
        )
        return Network(_logits(model), schedule.capacity, model, scaler, schedule, carry)

    def _converge(self, p: Samples, q: Samples, capacity: float | None, seed: int) -> Member:
        data = TwoSamples(_set_aside(p), _set_aside(q))
        steps = int(np.clip(PASSES * len(data.training.events) / BATCH_SIZE, MIN_STEPS, MAX_STEPS))
        schedule = CapacitySchedule(self.capacity, 1 - MEMORIES / steps, capacity)
        stopper = StopOverfitting(data, schedule)
        model = train(
            self.model, data, [schedule, Anneal(), stopper], steps=steps, seed=seeds.derive(seed, "network")
        )
        return Member(_logits(model), schedule.capacity)


def _logits(model: Discriminator) -> Logits:
    return lambda events: predict(model, events)[:, 0].numpy()


def _set_aside(samples: Samples) -> tuple[Samples, Samples]:
    """Events to train on, and others to watch. Those that measure the divergence take no part."""
    rows = np.arange(len(samples))
    aside = rows % max(MONITOR_EVERY, len(samples) // MAX_MONITORED) == 1
    parts = samples[~aside], samples[aside]
    return parts if usable(*parts) else (samples, samples)
