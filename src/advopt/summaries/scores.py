"""What the score of a sum of processes is learnt from.

With E the sum over events, weighted to the expected counts, the score t for a parameter θ minimizes

    E[t²] / 2 − ∂E[t] / ∂θ  =  sum of  a t² / 2 − g t.

That is least squares on g / a. An event's g is the change of its weight; for a transform, the event is
entered twice, shifted either way, with opposite signs; for a simulator, it is its block's place.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from advopt.data.samples import Samples
from advopt.summaries.generated import Generated, thinning
from advopt.summaries.pool import standardized

POINTS = 8  # of the posterior, over which the score is averaged
LOCATED = 0.1  # of a range; a wider posterior may have other modes, which only waves tell apart
NEARBY = 0.1  # the scatter of that choice, over a typical distance
SHIFT = (
    0.15  # of the events' scatter. A smaller shift is magnified to this, or the targets would be all noise
)


@dataclass(frozen=True)
class Scores:
    """For n events and q targets, each of them per standard deviation of the posterior.

    Attributes:
        masses, slopes: a (n,) and g (n, q).
        origins: A number per event, which its two shifted copies share.
    """

    events: np.ndarray
    masses: Tensor
    slopes: Tensor
    folds: np.ndarray
    origins: Tensor

    @classmethod
    def of(
        cls,
        parts: Sequence[Generated],
        draws: Tensor,
        widths: Tensor,
        count: int,
        steering: bool,
        rng: np.random.Generator,
    ) -> "Scores | None":
        """From about `count` events around these draws. None if no event passes the cut.

        Args:
            widths: Of the posterior, along each parameter (d,).
            steering: Whether the score is for a search, which must see beyond the draws.
        """
        reads = np.any([part.view.reads[role] for part in parts for role in ("weight", "transform")], axis=0)
        pieces, own = [], [_own_targets(part, draws, steering) for part in parts]
        for number, part in enumerate(parts):
            rate = part.view.functions.rates(draws).mean() / part.total
            spread = own[number][:, 1:].square().mean(1).nan_to_num(0)  # central blocks show no slope
            for seen, rows, masses, signed, slopes in _pieces(
                part, draws, widths, spread, count / len(parts), rng
            ):
                targets = [signed.new_zeros(len(rows), block.shape[1]) for block in own]
                targets[number] = signed[:, None] * own[number][part.blocks[rows]]
                slopes = rate * torch.column_stack([slopes[:, reads], *targets])
                pieces.append((seen, rate * masses, slopes, part.folds[rows], rows * len(parts) + number))
        if not pieces:
            return None
        seen, masses, slopes, folds, origins = zip(*pieces, strict=True)
        mass, slope = torch.cat(masses), torch.cat(slopes)
        kept = mass > 0
        origin = torch.cat(origins)[kept].unique(return_inverse=True)[1]
        events = Samples.concatenate(seen).values[kept.numpy()]
        return cls(events, mass[kept], slope[kept], np.concatenate(folds)[kept.numpy()], origin)


def _own_targets(part: Generated, draws: Tensor, waves: bool) -> Tensor:
    """Shape (blocks, q): how much the process's rate is in doubt, and then its simulator's targets."""
    rates = part.view.functions.rates(draws)
    doubt = (rates.std() / rates.mean().clamp(min=1e-300)).expand(len(part.sizes), 1)
    if not part.pool:
        return doubt
    (targets, main), region = part.pool.targets(), part.pool.region
    waves = waves or bool((region.unroll(draws).std(0)[region.ordered] > LOCATED).any())
    narrower = (
        (region(draws).var(0).sum() / part.pool.coordinates.var(0).sum()).sqrt().nan_to_num(1).clamp(0.1, 1)
    )
    return torch.column_stack(
        [doubt, narrower * standardized(targets[:, : None if waves else main], part.sizes)]
    )


def _pieces(
    part: Generated, draws: Tensor, widths: Tensor, spread: Tensor, count: float, rng: np.random.Generator
) -> Iterator[tuple[Samples, Tensor, Tensor, Tensor, Tensor]]:
    """At each of a few draws: some events as seen, their rows, a, their signed weights, and g (n, d)."""
    view, moving = part.view, np.flatnonzero(part.view.reads["transform"])
    groups = -(-POINTS // max(len(moving), 1)) * max(len(moving), 1)
    points, members = (
        draws[rng.integers(len(draws), size=groups)],
        rng.integers(groups, size=len(part.events)),
    )
    if part.pool:  # a block goes with a draw near it, since a transform may undo what the simulator does
        distances = torch.cdist(part.pool.coordinates, part.pool.region(points))[part.blocks].numpy()
        members = (
            distances / np.maximum(distances.mean(), 1e-9) + NEARBY * rng.gumbel(size=distances.shape)
        ).argmin(1)
    axes = (
        rng.integers(max(len(moving), 1), size=len(members)) if part.pool else members % max(len(moving), 1)
    )
    for group, turn in np.unique(np.column_stack([members, axes]), axis=0).tolist():
        rows = np.flatnonzero((members == group) & (axes == turn))
        point, events = points[group], part.events[rows]
        signs = torch.where(point < 0.5, 1.0, -1.0).double()
        stepped = point + (signs * widths.clamp(max=0.5)).diag()
        changes, pushes = view.changes(point[None], events), torch.zeros(1, len(point), dtype=torch.float64)
        if len(moving):
            axis = moving[turn]
            changes, magnified = _shifted(changes, view.changes(stepped[axis][None], events))
            pushes = pushes.repeat(2, 1)
            pushes[:, axis] = torch.tensor([2.0, -2.0]) * signs[axis] * len(moving) / magnified
        seen, places = view.seen(events, changes)
        copies, sources = places // len(rows), places % len(rows)

        priorities = view.weights(draws[rng.integers(len(draws), size=2)], events).abs().mean(0)
        priorities *= (0.25 + spread[part.blocks[rows]]).sqrt() * (sources.bincount(minlength=len(rows)) > 0)
        chosen, chances = thinning(priorities.numpy(), count * len(rows) / len(members) / len(pushes), rng)
        if not len(chosen):
            continue
        weighing = view.reads["weight"]
        weights = view.weights(torch.cat([point[None], stepped[weighing]]), events[chosen])
        weights = weights / torch.from_numpy(chances) / len(pushes)
        kept = torch.isin(sources, torch.from_numpy(chosen))
        weights = weights[:, torch.searchsorted(torch.from_numpy(chosen), sources[kept])]
        slopes = weights[0][:, None] * pushes[copies[kept]]
        slopes[:, weighing] += (weights[1:] - weights[0]).T * signs[weighing]
        yield (
            seen[kept.numpy()],
            torch.from_numpy(rows)[sources[kept]],
            weights.abs().mean(0),
            weights[0],
            slopes,
        )


def _shifted(here: dict[str, Tensor], there: dict[str, Tensor]) -> tuple[dict[str, Tensor], Tensor]:
    """Columns (2, n) on either side of those at one point, and their distance over that to the other's."""
    sizes = [(there[name] - here[name]).square().mean() / here[name].var(correction=0) for name in here]
    magnified = (SHIFT / torch.stack(sizes).nan_to_num(0).sum().sqrt().clamp(min=1e-9)).clamp(min=1)
    sides = torch.tensor([[0.5], [-0.5]], dtype=torch.float64) * magnified
    return {name: here[name] + sides * (there[name] - here[name]) for name in here}, magnified
