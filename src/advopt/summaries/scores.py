"""What the score of a sum of processes is learnt from.

With E the sum over events, weighted to the expected counts, the score t for a parameter θ minimizes

    E[t²] / 2 − ∂E[t] / ∂θ  =  sum of  a t² / 2 − g t.

That is least squares on g / a. An event's g is the change of its weight; for a transform, the event is
entered twice, shifted either way, with opposite signs; for a simulator, it is its block's place.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from advopt.data.samples import Samples
from advopt.emulators.basins import spread_out
from advopt.emulators.region import Region
from advopt.summaries.generated import Generated, thinning
from advopt.summaries.pool import standardized, waves

POINTS = 48  # of the posterior, over which the score is averaged
LOCATED = 0.1  # of a range; a wider posterior may have other modes, which only waves tell apart
NEARBY = 0.1  # the scatter in the choice of a block's point, over a typical distance
STEP = 0.1  # of the posterior's width, over which a weight's slope is taken
SHIFTS = 0.15, 0.5  # of the events' scatter: a smaller shift would be all noise, and a larger one blurred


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
        region: Region,
        count: int,
        steering: bool,
        rng: np.random.Generator,
    ) -> "Scores | None":
        """From about `count` events around these draws. None if no event passes the cut.

        Args:
            steering: Whether the score is for a search, which must see beyond the draws.
        """
        widths, centre = torch.std_mean(region.unroll(draws), 0)
        widths = widths.maximum((region.levels > 0) / region.levels.clamp(min=1)).clamp(1e-12, 0.5)
        searched = (widths > LOCATED) | steering
        weighing, moving = (
            torch.from_numpy(sum(p.view.reads[role] for p in parts) > 0) for role in ("weight", "transform")
        )
        pieces, own = [], [_own_targets(part, draws, searched) for part in parts]
        for number, part in enumerate(parts):
            rate = part.rates(draws).mean() / part.total
            spread = own[number][:, 1:].square().mean(1).nan_to_num(0)  # central blocks show no slope
            for point, rows, axis in _groups(part, draws, rng):
                share = count / len(parts) * len(rows) / len(part.events)
                if not (piece := _Piece.of(part, point, rows, axis, widths, spread, share, rng)):
                    continue
                targets = [torch.zeros(len(piece.rows), block.shape[1]) for block in own]
                targets[number] = own[number][part.blocks[piece.rows]]
                # A transform may move events further than any slope can follow.
                place = ((region.unroll(point[None])[0] - centre) / widths)[moving & searched]
                places = torch.column_stack([place, waves(place[:, None])[..., 0]]).T
                moved = (places * torch.from_numpy(part.view.reads["transform"])[moving & searched]).flatten()
                others = piece.signed[:, None] * torch.column_stack(
                    [*targets, moved.expand(len(piece.rows), -1)]
                )
                # Each process's shifts are learnt apart: a peak's would hide those of a smooth background.
                apart = [piece.slopes[:, p.view.reads["transform"]] * (p is part) for p in parts]
                slopes = rate * torch.column_stack([piece.slopes[:, weighing], *apart, others])
                pieces.append(
                    (
                        piece.seen,
                        rate * piece.masses,
                        slopes,
                        part.folds[piece.rows.numpy()],
                        piece.rows * len(parts) + number,
                    )
                )
        if not pieces:
            return None
        seen, masses, slopes, folds, origins = zip(*pieces, strict=True)
        origin = torch.cat(origins).unique(return_inverse=True)[1]
        return cls(
            Samples.concatenate(seen).values,
            torch.cat(masses),
            torch.cat(slopes),
            np.concatenate(folds),
            origin,
        )


def _own_targets(part: Generated, draws: Tensor, searched: Tensor) -> Tensor:
    """Shape (blocks, q): how much the process's rate is in doubt, and then its simulator's targets."""
    rates = part.rates(draws)
    doubt = (rates.std() / rates.mean().clamp(min=1e-300)).expand(len(part.sizes), 1)
    if not part.pool:
        return doubt
    (targets, main), region = part.pool.targets(), part.pool.region
    targets = standardized(targets[:, : None if searched[region.ordered].any() else main], part.sizes)
    narrower = (region(draws).var(0).sum() / part.pool.coordinates.var(0).sum()).sqrt()
    return torch.column_stack([doubt, narrower.nan_to_num(1).clamp(0.1, 1) * targets])


def _groups(
    part: Generated, draws: Tensor, rng: np.random.Generator
) -> Iterator[tuple[Tensor, np.ndarray, int]]:
    """The events, divided between some draws, each with a parameter of the transform to shift them by."""
    moving, reads = np.flatnonzero(part.view.reads["transform"]), part.view.reads["weight"].any()
    count = max(POINTS, 2 * len(moving)) if reads or len(moving) else 1
    points = torch.from_numpy(
        spread_out(draws.numpy(), count, rng, part.view.reads["transform"] | part.view.reads["weight"])
    )
    members = rng.integers(count, size=len(part.events))
    if (
        part.pool and count > 1
    ):  # a block goes with draws near it: a transform may undo what the simulator does
        distances = torch.cdist(part.pool.coordinates, part.pool.region(points))
        chances = (-distances / (NEARBY * distances.mean() + 1e-9)).softmax(1).cumsum(1)[part.blocks]
        members = (
            (chances < torch.from_numpy(rng.random((len(members), 1)))).sum(1).clamp(max=count - 1).numpy()
        )
    for group in np.unique(members).tolist():
        yield (
            points[group],
            np.flatnonzero(members == group),
            moving[group % len(moving)] if len(moving) else -1,
        )


class _Piece(NamedTuple):
    """Events as the channel sees them, and their rows, a, signed weights and g (n, d), at a unit rate."""

    seen: Samples
    rows: Tensor
    masses: Tensor
    signed: Tensor
    slopes: Tensor

    @classmethod
    def of(
        cls,
        part: Generated,
        point: Tensor,
        rows: np.ndarray,
        axis: int,
        widths: Tensor,
        spread: Tensor,
        count: float,
        rng: np.random.Generator,
    ) -> "_Piece | None":
        """About `count` of some rows, at a point. `spread` says how much each block teaches."""
        view, events = part.view, part.events[rows]
        steps = torch.where(point < 0.5, widths, -widths)
        changes, pushes = view.changes(point[None], events), torch.zeros(1, len(point), dtype=torch.float64)
        if axis >= 0:
            changes, magnified = _shifted(changes, view.changes((point + steps.diag()[axis])[None], events))
            pushes = pushes.repeat(2, 1)
            worth = (
                steps[axis].sign() * view.reads["transform"].sum() * magnified.clamp(max=1) ** 2 / magnified
            )
            pushes[:, axis] = torch.tensor([2.0, -2.0]) * worth
        seen, places = view.seen(events, changes)
        copies, sources = places // len(rows), places % len(rows)

        sizes = view.weights(point[None], events)[0].abs() * (sources.bincount(minlength=len(rows)) > 0)
        chosen, chances = thinning(
            (sizes * (0.25 + spread[part.blocks[rows]]).sqrt()).numpy(), count / len(pushes), rng
        )
        if not len(chosen):
            return None
        # Where the weights are wild, the events teach next to nothing.
        evenness = (
            sizes.sum() ** 2 / sizes.square().sum() / sizes.count_nonzero()
            if view.reads["weight"].any()
            else 1
        )
        weighing, fractions = (
            view.reads["weight"],
            torch.where(torch.from_numpy(view.functions.space.levels > 0), 1, STEP),
        )
        stepped = torch.cat([point[None], point + (fractions * steps).diag()[weighing]])
        weights = view.weights(stepped, events[chosen]) * evenness / torch.from_numpy(chances) / len(pushes)
        kept = torch.isin(sources, torch.from_numpy(chosen))
        weights = weights[:, torch.searchsorted(torch.from_numpy(chosen), sources[kept])]
        slopes = weights[0][:, None] * pushes[copies[kept]]
        slopes[:, weighing] += (weights[1:] - weights[0]).T * (steps.sign() / fractions)[weighing]
        return cls(
            seen[kept.numpy()],
            torch.from_numpy(rows)[sources[kept]],
            weights.abs().mean(0),
            weights[0],
            slopes,
        )


def _shifted(here: dict[str, Tensor], there: dict[str, Tensor]) -> tuple[dict[str, Tensor], Tensor]:
    """Columns (2, n) on either side of those at one point, and their distance over that to the other's."""
    sizes = [(there[name] - here[name]).square().mean() / here[name].var(correction=0) for name in here]
    size = torch.stack(sizes).nan_to_num(0, 0).sum().sqrt().clamp(min=1e-9)
    sides = torch.tensor([[0.5], [-0.5]], dtype=torch.float64) * (magnified := size.clamp(*SHIFTS) / size)
    return {name: here[name] + sides * (there[name] - here[name]) for name in here}, magnified
