"""A process's events, summed through a summary at each of some nodes of its weight and transform."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from advopt.data.samples import Samples
from advopt.emulators.interpolation import spanning
from advopt.errors import InputError
from advopt.summaries.generated import Generated

Features = Callable[[Samples, np.ndarray], Tensor]
"""From n events and their folds to (n, m) numbers to add up. The last is one."""

IN_MEMORY = 1 << 22  # numbers per array
GRAM_WORK = 2e10  # multiplications; with thousands of bins, their correlations come from part of the events
CANDIDATES = 192  # for probes, from each chunk


@dataclass(frozen=True)
class Integrals:
    """For b blocks, j nodes and m features φ. With w the weights, all but `sums` are at the first node.

    Attributes:
        sums: Of w φ, shape (b, j, m + 1). The last column is the sum of |w|.
        wobble: Shape (j, m): the transform's part in the sums, with a random sign for each event. It is a
            draw of their noise, which is alike at nearby nodes.
        spread, noise: The sums (m, m) of |w| φ φᵀ, and of w² φ φᵀ.
        squares: The sums (b,) of w².
        passing: The number of events that count.
        probes: The rows of events whose weights span the others'.
        controlled: The covariance (m, m) that a control variate leaves one generated event, if there is one.
        inflation: How much more each block (b,) has, for lack of cheap events.
    """

    sums: Tensor
    wobble: Tensor
    spread: Tensor
    noise: Tensor
    squares: Tensor
    passing: int
    probes: np.ndarray
    controlled: Tensor | None = None
    inflation: Tensor | float = 1.0

    @classmethod
    def of(
        cls,
        part: Generated,
        features: Features,
        width: int,
        nodes: Tensor,
        weighed: float,
        turns: int,
        rng: np.random.Generator,
    ) -> "Integrals":
        """The first node has every event. The others differ from it as a part of the events does.

        Args:
            width: m.
            weighed: The share of the events in that part.
            turns: It is dealt out into this many for the transform, which the nodes take in turn.
        """
        view, count, blocks = part.view, max(len(part.events), 1), len(part.sizes)
        sums = torch.zeros(blocks, len(nodes), width + 1, dtype=torch.float64)
        wobble = sums.new_zeros(len(nodes), width)
        grams, diagonals = sums.new_zeros(2, width, width), sums.new_zeros(2, width)
        squares, passing, probes = sums.new_zeros(blocks), 0, _Probes(len(nodes), rng)
        size, start = (
            max(IN_MEMORY // max(width, round(len(nodes) * weighed * bool(view.process.weight) / 4)), 64),
            0,
        )
        for events, owners, folds in part.chunks(size):
            seen, rows = view.seen(events, part.changes(nodes[:1], events, owners))
            w, own = sums.new_zeros(len(events)), sums.new_zeros(len(events), width)
            w[rows], own[rows] = view.weights(nodes[:1], events)[0, rows], features(seen, folds[rows.numpy()])
            sums += _by_block(w[None], own, owners, blocks)
            squares.index_add_(0, owners, w.square())
            passing += int(w.count_nonzero())
            powers, few = torch.stack([w.abs(), w.square()]), rows[:: int(count * width**2 / GRAM_WORK) + 1]
            diagonals += powers @ own.square()
            grams += (own[few].T * powers[:, None, few]) @ own[few]

            if len(nodes) > 1 and len(some := np.flatnonzero(rng.random(len(events)) < weighed)):
                weights, lots = view.weights(nodes, events[some]), rng.integers(turns, size=len(some))
                if view.reads["weight"].any():
                    probes.consider(weights, start + some)
                    change = _by_block(weights, own[some], owners[some], blocks)
                    sums += (change - change[:, :1]) / weighed
                for turn in (
                    np.unique(lots[lots < len(nodes)]).tolist() if view.reads["transform"].any() else ()
                ):
                    dealt, at = some[lots == turn], slice(turn, None, turns)
                    w, signs = (
                        weights[at][:, lots == turn],
                        torch.from_numpy(rng.choice([-1.0, 1.0], len(dealt))),
                    )
                    after, signed = _transformed(
                        part, features, nodes[at], events[dealt], folds[dealt], owners[dealt], w, signs
                    )
                    sums[:, at] += (after - _by_block(w, own[dealt], owners[dealt], blocks)) * turns / weighed
                    wobble[at] += (signed - (w * signs) @ own[dealt]) * turns / weighed
            start += len(events)
        if not sums.isfinite().all():
            raise InputError(
                f"the weight of {view.channel.title(view.process)} is not finite for some events"
            )
        measured = grams.diagonal(dim1=1, dim2=2)
        scales = (diagonals / measured).where(measured > 0, 0).sqrt()
        grams = grams * scales[:, None] * scales[:, :, None]
        grams.diagonal(dim1=1, dim2=2).copy_(diagonals)
        return cls(sums, wobble, grams[0], grams[1], squares, passing, probes.rows)


def _by_block(weights: Tensor, features: Tensor, owners: Tensor, blocks: int) -> Tensor:
    """Shape (blocks, j, m + 1), for weights (j, n) and features (n, m) of events sorted by block."""
    sums = weights.new_zeros(blocks, len(weights), features.shape[1] + 1)
    numbers, counts = owners.unique_consecutive(return_counts=True)
    pieces = zip(numbers, weights.split(counts.tolist(), dim=1), features.split(counts.tolist()), strict=True)
    for number, w, own in pieces:
        sums[number, :, :-1], sums[number, :, -1] = w @ own, w.abs() @ own[:, -1]
    return sums


def _transformed(
    part: Generated,
    features: Features,
    nodes: Tensor,
    events: Samples,
    folds: np.ndarray,
    owners: Tensor,
    weights: Tensor,
    signs: Tensor,
) -> tuple[Tensor, Tensor]:
    """As `_by_block`, with the events transformed at each node; and the sums (j, m) with these signs."""
    found, signed, size = [], [], min(max((IN_MEMORY >> 5) // len(events), 1), 32)
    for batch, own in zip(nodes.split(size), weights.split(size), strict=True):
        seen, places = part.view.seen(events, part.changes(batch, events, owners))
        rows, w = places % len(events), own.flatten()[places]
        terms = features(seen, folds[rows.numpy()]).mul_(w[:, None])
        signed.append((signs[rows] * (places // len(events) == torch.arange(len(batch))[:, None])) @ terms)
        slots = owners[rows] * len(batch) + places // len(events)
        sums = terms.new_zeros(len(part.sizes) * len(batch), terms.shape[1]).index_add_(0, slots, terms)
        sums = torch.column_stack([sums, slots.bincount(w.abs(), len(sums))])
        found.append(sums.view(len(part.sizes), len(batch), -1))
    return torch.cat(found, dim=1), torch.cat(signed)


class _Probes:
    """Keeps the events whose weights span those of all that it has been shown."""

    def __init__(self, nodes: int, rng: np.random.Generator) -> None:
        self.weights, self.rows, self.rng = torch.zeros(nodes, 0).double(), np.zeros(0, int), rng

    def consider(self, weights: Tensor, rows: np.ndarray) -> None:
        """A few random directions outside the span find the events that leave it, however rare they are."""
        sizes = weights.norm(dim=0).clamp(min=1e-300)
        for _ in range(1 + (not len(self.rows))):  # the first look only finds what is common
            basis, directions = (
                torch.linalg.qr(self.weights).Q,
                torch.from_numpy(self.rng.standard_normal((len(weights), 4))),
            )
            outside = ((directions - basis @ (basis.T @ directions)).T @ weights).norm(dim=0)
            farthest = (outside / sizes).argsort(descending=True)
            tried = torch.cat([farthest[:CANDIDATES], farthest[:: -(-len(farthest) // CANDIDATES)]])
            kept = spanning(joined := torch.cat([self.weights, weights[:, tried]], 1))
            self.weights, self.rows = joined[:, kept], np.r_[self.rows, rows[tried.numpy()]][kept.numpy()]
