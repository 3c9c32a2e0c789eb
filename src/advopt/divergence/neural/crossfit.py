"""Two networks, each trained on half of the events, so that every event has an output that never saw it."""

import numpy as np
import torch
from torch import Tensor

from advopt import seeds
from advopt.divergence.neural.callbacks import CapacitySchedule, KeepBest
from advopt.divergence.neural.data import BATCH_SIZE, Batch, EventData
from advopt.divergence.neural.discriminator import Discriminator
from advopt.divergence.neural.training import predict, train
from advopt.divergence.scaling import Scaler, in_chunks

PASSES = 40  # over the training half, at most; early stopping usually ends it sooner
MIN_STEPS, MAX_STEPS = 100, 600
LOOKS = 12  # at the validation half, in a run of full length
MAX_VALIDATION = 8192  # events read at each look


class CrossFit:
    """Regresses targets on events. Event number i belongs to half i % 2.

    Args:
        numbers: The events' numbers, by which they are recognized later.
    """

    def __init__(
        self,
        model: Discriminator,
        events: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        numbers: np.ndarray,
        seed: int,
    ) -> None:
        scaler = Scaler.fit(events)
        data = Batch(in_chunks(scaler, events), torch.tensor(targets).float(), torch.tensor(weights).float())
        halves = [data.rows(torch.from_numpy(np.flatnonzero(numbers % 2 == half))) for half in (0, 1)]
        steps = int(np.clip(PASSES * len(events) / 2 / BATCH_SIZE, MIN_STEPS, MAX_STEPS))
        self.numbers = numbers
        self.models, self.offsets, records = [], [], []
        for half, (training, other) in enumerate((halves, halves[::-1])):
            validation = other.rows(
                torch.arange(0, len(other.events), -(-len(other.events) // MAX_VALIDATION))
            )
            schedule, best = CapacitySchedule("dropout"), KeepBest(validation, steps // LOOKS)
            schedule = CapacitySchedule("full")
            trained = train(
                model,
                EventData(scaler, training, validation, classify=False),
                [schedule, best],
                steps=steps,
                seed=seeds.derive(seed, "half", half),
            )
            self.models.append(trained)
            self.offsets.append(in_chunks(trained.network, best.validation.events).mean(0).cpu())
            records.append((schedule.average, best.loss, schedule.capacity, schedule.strength))
        names = ("training loss", "validation loss", "capacity", "regularization strength")
        self.metrics = dict(zip(names, np.mean(np.array(records), axis=0).tolist(), strict=True))

    def __call__(self, events: np.ndarray, numbers: np.ndarray | None = None) -> Tensor:
        """The mean of both networks; for an event that one of them trained on, the other alone.

        Averaged over a block of events, the two cases have the same expectation.
        """
        first, second = (
            predict(m, events) - offset for m, offset in zip(self.models, self.offsets, strict=True)
        )
        share = np.full(len(events), 0.5)
        if numbers is not None:
            share = np.where(np.isin(numbers, self.numbers), numbers % 2, share)
        return torch.lerp(second, first, torch.from_numpy(share).float()[:, None])
