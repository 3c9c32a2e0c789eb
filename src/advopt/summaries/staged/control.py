"""Control variates from a `Staged` simulator's cheap events.

Let y be what an event that the detector was given adds to a sum: zero if it was cut. Learn g, the mean of y
given the generated event z. Each such event has c − 1 cheap companions, and then counts as

    y − g(z) + the mean of g over all c.

That has the mean of y however poor g is, since g never saw the event. Its variance is that of y − g, plus
that of g over c.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from advopt.data.detected import Detected
from advopt.simulation.source import Block
from advopt.summaries.examples import REFERENCE_EVENTS, Examples
from advopt.summaries.statistic import FOLDS, fit_statistic

FEWEST_PARENTS = 48  # from which g is learnt
PASSES = 2  # each fits what the earlier ones have left, as in boosting


class Control:
    """The n events that the detector was given, in those of b blocks that have cheap events.

    It is false if those are too few to learn from, or fewer than the others.

    Attributes:
        paired, stages: Which blocks (b,) those are, and their events.
        blocks: Of the n events.
        events: What those blocks were charged.
    """

    def __init__(self, blocks: Sequence[Block]) -> None:
        usable = [
            (number, own, own.parents)
            for number, block in enumerate(blocks)
            if (own := block.stages) is not None and own.parents is not None and own.cheap.shape[1] > 1
        ]
        self.stages: list[Detected] = [own for _, own, _ in usable]
        numbers, counts = torch.tensor([(b, len(own.cheap)) for b, own, _ in usable]).long().view(-1, 2).T
        self.paired = torch.zeros(len(blocks), dtype=torch.bool).index_fill(0, numbers, True)
        self.blocks, self._folds = numbers.repeat_interleave(counts), np.arange(len(numbers)) % FOLDS
        self._counts, starts = counts, (counts.cumsum(0) - counts).tolist()
        rows = [parents + start for (_, _, parents), start in zip(usable, starts, strict=True)]
        self._parents = torch.from_numpy(np.concatenate([np.zeros(0, int), *rows]))
        self._sizes = torch.tensor([len(block.samples) for block in blocks]).long()
        self.events = sum(blocks[number].generated for number in numbers.tolist())
        self._others = sum(block.generated for block in blocks) - self.events

    def __bool__(self) -> bool:
        return len(self.stages) >= FOLDS and len(self.blocks) >= FEWEST_PARENTS and self.events > self._others

    @property
    def generated(self) -> np.ndarray:
        """The n events, as the generator made them."""
        return np.concatenate([own.cheap[:, 0] for own in self.stages])

    def by_parent(self, terms: Tensor, blocks: Tensor | None = None) -> Tensor:
        """From the terms of the detected events, y (n, k). Given their blocks, other blocks may lack some."""
        kept = self.paired.repeat_interleave(self._sizes) if blocks is None else self.paired[blocks]
        y = terms.new_zeros(len(self.blocks), terms.shape[1])
        return y.index_copy_(0, self._parents, terms[kept])

    def __call__(self, terms: Tensor, scales: Tensor, coordinates: Tensor) -> Tensor:
        """What each event counts as, shape (n, k).

        Args:
            terms: Their y. The last column is an exposure, which goes with the absolute value of a weight.
            scales: What each block's weights (b,) were divided by.
            coordinates: Of the blocks. A detector that reads parameters moves y with them, but not z.
        """
        pairs = zip(self.stages, scales[self.paired], strict=True)
        weights = [torch.from_numpy(own.companion_weights) / scale for own, scale in pairs]
        z, w = self.generated, torch.cat([v[:, 0] for v in weights])
        folds, axes = np.repeat(self._folds, self._counts), coordinates[self.blocks]
        trend = torch.column_stack([torch.ones_like(w), axes, axes.square()]) * w[:, None]
        size, spreads = (part.square().mean(0).sqrt().clamp(min=1e-300) for part in (w, terms))
        left, changes = terms / spreads, torch.zeros_like(terms)
        left[:, -1] *= w.sign()
        for step in range(PASSES):
            aims = left - trend @ (torch.linalg.pinv(trend, rtol=1e-6) @ left) if step else left
            reference = z[:: -(-len(z) // REFERENCE_EVENTS)]
            g, held_out, _ = fit_statistic(
                Examples(z, aims.numpy(), (w / size).numpy(), folds, reference), None
            )
            left = left - held_out * w[:, None] / size
            level = w @ left / (w @ w)
            left = left - level * w[:, None]
            for fold in range(FOLDS):
                own = weights[fold::FOLDS]
                cheap = np.concatenate(
                    [part.cheap.reshape(-1, *z.shape[1:]) for part in self.stages[fold::FOLDS]]
                )
                values = (g(cheap, fold) / size + level).split([v.numel() for v in own])
                changes[folds == fold] += torch.cat([*map(_correction, values, own)])
        return terms + changes * spreads


def _correction(g: Tensor, weights: Tensor) -> Tensor:
    """The mean of weighted g (n × c, k) over each event and its companions (n, c), less the event's own."""
    g = g.view(*weights.shape, -1) * weights[..., None]
    g[..., -1] *= weights.sign()
    return g.mean(1) - g[:, 0]
