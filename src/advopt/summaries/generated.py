"""All the events that a process has to learn from, be they stored or simulated."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from advopt.analysis.functions import Tensors
from advopt.analysis.view import View
from advopt.data.samples import Samples
from advopt.simulation.source import Block
from advopt.summaries.pool import Pool
from advopt.summaries.staged.control import Control
from advopt.summaries.statistic import FOLDS


@dataclass(frozen=True)
class Generated:
    """n events in b blocks. Events whose law does not depend on a simulator's parameters are one block.

    Attributes:
        blocks, folds: Of each event, shape (n,). A statistic is summed over the fold that it never saw.
        sizes: The events (b,) that each block generated, before any cut.
        pool: The blocks, if they differ in their parameters.
        shear: From a simulator's points (n, d) to what is added to the transform's, where that undoes them.
        scale: From points (n, d) to what the weights of a block there were divided by.
        control: From a simulator's cheap events.
    """

    view: View
    events: Samples
    blocks: Tensor
    folds: np.ndarray
    sizes: Tensor
    pool: Pool | None = None
    shear: Callable[[Tensor], Tensor] | None = None
    scale: Callable[[Tensor], Tensor] | None = None
    control: Control | None = None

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

    @classmethod
    def simulated(cls, view: View, blocks: Sequence[Block], pool: Pool | None = None) -> "Generated":
        """A cross section can span many orders of magnitude, so its trend is moved into the rate."""
        parts, sizes, scale = [b.samples for b in blocks], [b.generated for b in blocks], None
        if pool and any(part.weights is not None and part.weights.any() for part in parts):
            scale = _trend(pool)
            divisors = scale(pool.points).tolist()
            parts = [
                replace(part, weights=part.event_weights / by)
                for part, by in zip(parts, divisors, strict=True)
            ]
        return replace(cls.of(view, parts, sizes, pool), scale=scale, control=Control(blocks))

    def rates(self, points: Tensor) -> Tensor:
        """The expected count (n,) per unit of the events' mean weight."""
        return self.view.functions.rates(points) * (self.scale(points) if self.scale else 1)

    @property
    def total(self) -> float:
        return max(float(self.sizes.sum()), 1)

    def chunks(self, size: int) -> Iterator[tuple[Samples, Tensor, np.ndarray]]:
        """Events, and their blocks and folds."""
        for number, events in enumerate(self.events.chunks(size) if self.events else ()):
            rows = slice(number * size, (number + 1) * size)
            yield events, self.blocks[rows], self.folds[rows]

    def sheared(self, points: Tensor) -> Tensor:
        """The nodes (n, d) that stand for these points."""
        return points - self.shear(points) if self.shear else points

    def changes(self, nodes: Tensor, events: Samples, blocks: Tensor) -> Tensors:
        """As `View.changes`, at the nodes, for events that are sorted by block."""
        if not (self.shear and self.pool):
            return self.view.changes(nodes, events)
        numbers, counts = blocks.unique_consecutive(return_counts=True)
        found = [
            self.view.changes((nodes + shift).clamp(0, 1), events[int(end - count) : int(end)])
            for shift, count, end in zip(
                self.shear(self.pool.points[numbers]), counts, counts.cumsum(0), strict=True
            )
        ]
        return {name: torch.cat([own[name] for own in found], dim=1) for name in found[0]}

    def at(self, point: Tensor, count: float, rng: np.random.Generator) -> Samples:
        """About `count` of the events that the channel sees at a point, weighted to their expected number."""
        seen, _ = self.view.at(point, self.events)
        weights = seen.event_weights * float(self.rates(point[None])) / self.total
        rows, chances = thinning(np.abs(weights), count, rng)
        chosen = seen[rows]
        return Samples(chosen.values, weights[rows] / chances, chosen.columns)


def _trend(pool: Pool) -> Callable[[Tensor], Tensor]:
    """A smooth function that follows the blocks' mean weights. The emulator takes whatever it misses."""

    def design(points: Tensor) -> Tensor:
        coordinates = pool.region(points)
        return torch.cat([torch.ones_like(points[:, :1]), coordinates, coordinates.square()], dim=1)

    means = torch.tensor([np.abs(b.samples.event_weights).sum() for b in pool.blocks]) / pool.sizes.clamp(
        min=1
    )
    logs, roots = means[means > 0].log(), pool.sizes[means > 0].double().sqrt()
    slopes = torch.linalg.pinv(design(pool.points[means > 0]) * roots[:, None], rtol=1e-6) @ (logs * roots)
    return lambda points: (design(points) @ slopes).clamp(logs.min() - 2, logs.max() + 2).exp()


def thinning(priorities: np.ndarray, count: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """About `count` rows, with chances that follow the priorities, and those chances (Poisson sampling)."""
    chances = (count * priorities / max(priorities.sum(), 1e-300)).clip(max=1)
    chances = chances if np.count_nonzero(priorities) > count else 1.0 * (priorities > 0)
    rows = np.flatnonzero(rng.random(len(chances)) < chances)
    return rows, chances[rows]
