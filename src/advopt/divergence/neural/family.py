"""The family of regularized networks (Algorithms 3 and 4)."""

from advopt import seeds
from advopt.divergence.family import Divergence, Family, Halves
from advopt.divergence.neural.callbacks import CapacitySchedule, KeepBest, Regularizer
from advopt.divergence.neural.data import TwoSamples
from advopt.divergence.neural.discriminator import Discriminator
from advopt.divergence.neural.training import predict, train

STEPS = 600  # six times the memory of the moving average, so that the capacity settles


class Neural(Family):
    """A network whose regularization follows its loss.

    Args:
        model: A Discriminator; by default, one that suits the events. It is copied, never changed.
        capacity: "dropout" (Algorithm 3), "l2" (Algorithm 4), or "full" for the Jensen-Shannon divergence.
    """

    def __init__(self, model: Discriminator | None = None, capacity: Regularizer = "dropout") -> None:
        self.model = Discriminator() if model is None else model
        self.capacity = CapacitySchedule(capacity).regularizer

    def estimate(self, p: Halves, q: Halves, seed: int) -> Divergence:
        data, schedule = TwoSamples(p, q), CapacitySchedule(self.capacity)
        callbacks = [KeepBest(data.validation, interval=40) if self.capacity == "full" else schedule]
        model = train(self.model, data, callbacks, steps=STEPS, seed=seeds.derive(seed, "network"))
        logits = [
            (predict(model, a.values)[:, 0].numpy(), predict(model, b.values)[:, 0].numpy())
            for a, b in zip(p, q, strict=True)
        ]
        return Divergence.from_logits(p, q, logits, schedule.capacity)
