"""All the events that a process has to learn from, be they stored or simulated."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from advopt.analysis.view import View
from advopt.data.samples import Samples
from advopt.summaries.pool import Pool
from advopt.summaries.statistic import FOLDS


@dataclass(frozen=True)
class Generated:
    """n events in b blocks. Events whose law does not depend on a simulator's parameters are one block.

    Attributes:
        blocks, folds: Of each event, shape (n,). A statistic is summed over the fold that it never saw.
        sizes: The events (b,) that each block generated, before any cut.
        pool: The blocks, if they differ in their parameters.
    """

    view: View
    events: Samples
    blocks: Tensor
    folds: np.ndarray
    sizes: Tensor
    pool: Pool | None = None

    @classmethod
    def of(
        cls, view: View, parts: Sequence[Samples], sizes: Sequence[int], pool: Pool | None = None
    ) -> "Generated":
        filled = [part for part in parts if part] or [Samples(np.zeros(0))]
        events = view.channel.named(Samples.concatenate(filled) if len(filled) > 1 else filled[0])
        lengths, generated = torch.tensor([*map(len, parts)]).long(), torch.tensor(sizes, dtype=torch.float64)
        blocks = torch.arange(len(parts)).repeat_interleave(lengths) * bool(pool)
        # Each block has its share of every fold, in whatever order its events come.
        shuffled = np.lexsort((np.random.default_rng(0).random(len(events)), blocks.numpy()))
        return cls(
            view,
            events,
            blocks,
            shuffled.argsort() % FOLDS,
            generated if pool else generated.sum()[None],
            pool,
        )

    @property
    def total(self) -> float:
        return max(float(self.sizes.sum()), 1)

    def chunks(self, size: int) -> Iterator[tuple[Samples, Tensor, np.ndarray]]:
        """Events, and their blocks and folds."""
        for number, events in enumerate(self.events.chunks(size) if self.events else ()):
            rows = slice(number * size, (number + 1) * size)
            yield events, self.blocks[rows], self.folds[rows]

    def at(self, point: Tensor, count: float, rng: np.random.Generator) -> Samples:
        """About `count` of the events that the channel sees at a point, weighted to their expected number."""
        seen, _ = self.view.at(point, self.events)
        weights = seen.event_weights * float(self.view.functions.rates(point[None])) / self.total
        rows, chances = thinning(np.abs(weights), count, rng)
        chosen = seen[rows]
        return Samples(chosen.values, weights[rows] / chances, chosen.columns)


def thinning(priorities: np.ndarray, count: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """About `count` rows, with chances that follow the priorities, and those chances (Poisson sampling)."""
    chances = (count * priorities / max(priorities.sum(), 1e-300)).clip(max=1)
    chances = chances if np.count_nonzero(priorities) > count else 1.0 * (priorities > 0)
    rows = np.flatnonzero(rng.random(len(chances)) < chances)
    return rows, chances[rows]
