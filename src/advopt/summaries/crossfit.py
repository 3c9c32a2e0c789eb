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
from advopt.summaries.examples import Examples

PASSES = 40  # over the training half, at most; early stopping usually ends it sooner
MIN_STEPS, MAX_STEPS = 100, 600
LOOKS = 12  # at the validation half, in a run of full length
VALIDATED = 32  # batches are read at each look
PLENTY = 1 << 14  # events. With more, noise limits less than the fit does: batches grow, and l2 falls
BATCH_VALUES = 1 << 13  # a batch grows to this many numbers, which cost little more than Lightning's step


class CrossFit:
    """Regresses targets on events. Groups go to the two halves in turn.

    Attributes:
        metrics: The losses, capacity and regularization strength at the end, averaged over the two.
    """

    def __init__(self, model: Discriminator, examples: Examples, seed: int) -> None:
        scaler = Scaler.fit(examples.events)
        targets, weights = (torch.tensor(array).float() for array in (examples.targets, examples.weights))
        data = Batch(in_chunks(scaler, examples.events), targets, weights)
        self.seen = [np.unique(examples.groups)[half::2] for half in (0, 1)]
        halves = [
            data.rows(torch.from_numpy(np.flatnonzero(np.isin(examples.groups, groups))))
            for groups in self.seen
        ]
        steps = int(np.clip(PASSES * len(weights) / 2 / BATCH_SIZE, MIN_STEPS, MAX_STEPS))
        plenty = max(len(weights) / PLENTY, 1)
        batch = max(
            int(min(BATCH_SIZE * plenty**0.75, BATCH_VALUES / max(examples.events[0].size, 4))), BATCH_SIZE
        )
        self.models, self.origins, records = [], [], []
        for half, (training, other) in enumerate((halves, halves[::-1])):
            validation = other.thinned(VALIDATED * batch)
            schedule, best = CapacitySchedule("l2", l2_scale=plenty**-2), KeepBest(validation, steps // LOOKS)
            trained = train(
                model,
                EventData(scaler, training, validation, classify=False, batch_size=batch),
                [schedule, best],
                steps=steps,
                seed=seeds.derive(seed, "half", half),
            )
            self.models.append(trained)
            self.origins.append(predict(trained, examples.reference).mean(0))
            records.append((schedule.average, best.loss, schedule.capacity, schedule.strength))
        names = ("training loss", "validation loss", "capacity", "regularization strength")
        self.metrics = dict(zip(names, np.mean(np.array(records), axis=0).tolist(), strict=True))

    def __call__(self, events: np.ndarray, groups: np.ndarray | int | None = None) -> Tensor:
        """The mean of both networks; for a group that one of them trained on, the other alone."""
        share = np.full(len(events), 0.5, np.float32)
        if groups is not None:
            share += 0.5 * np.isin(groups, self.seen[0]) - 0.5 * np.isin(groups, self.seen[1])
        parts = zip(self.models, self.origins, (1 - share, share), strict=True)
        outputs = [
            (predict(m, events) - origin) * torch.from_numpy(s)[:, None] for m, origin, s in parts if s.any()
        ]
        return torch.stack(outputs).sum(0)
