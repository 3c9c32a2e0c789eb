"""A control variate for a process's sums. It is learnt for a few combinations, which correct them all."""

from dataclasses import replace

import torch
from torch import Tensor

from advopt.summaries.generated import Generated
from advopt.summaries.integrals import Features, Integrals


def controlled_integrals(
    part: Generated, integrals: Integrals, features: Features, smooth: Tensor, node: Tensor
) -> Integrals:
    """`smooth` are the combinations (m, r) of the features. All nodes' sums move as the first one's do."""
    if not (control := part.control):
        return integrals
    seen, rows = part.view.at(node, part.events)
    terms = torch.zeros(len(part.events), len(integrals.noise), dtype=torch.float64)
    terms[rows] = features(seen, part.folds[rows.numpy()]) * torch.tensor(seen.event_weights)[:, None]
    y, blocks = control.by_parent(terms), control.blocks
    if not y.any():
        return integrals
    aims = torch.column_stack([y @ smooth, y[:, -1].abs()])
    scales, coordinates = torch.ones(len(control.paired)).double(), torch.zeros(len(control.paired), 0)
    if part.pool:
        scales, coordinates = part.scale(part.pool.points) if part.scale else scales, part.pool.coordinates
    shifts = (control(aims, scales, coordinates) - aims)[:, :-1] / aims[:, :-1].norm(dim=0).clamp(min=1e-300)

    def within(values: Tensor) -> Tensor:
        means = values.new_zeros(len(scales), values.shape[1]).index_add_(0, blocks, values)
        return values - (means / blocks.bincount(minlength=len(scales)).clamp(min=1)[:, None])[blocks]

    slopes = torch.linalg.pinv(within(shifts), rtol=1e-6) @ within(y)
    plain, left = within(y), within(y - shifts @ slopes)
    freedom = control.events * (1 - (len(control.stages) + shifts.shape[1]) / len(y))
    before, after = (values.T @ values / freedom for values in (plain, left))
    sums, owners = integrals.sums.clone(), blocks * bool(part.pool)
    sums[..., :-1] -= y.new_zeros(len(sums), y.shape[1]).index_add_(0, owners, shifts @ slopes)[:, None]
    if not part.pool:
        return replace(integrals, sums=sums, controlled=before.lerp(after, control.events / part.total))
    # Blocks without cheap events count as if they were smaller, by as much as the control gains at best.
    gain = ((plain @ slopes.T).square().sum(0) / (left @ slopes.T).square().sum(0)).nan_to_num(1).max()
    return replace(
        integrals, sums=sums, controlled=after, inflation=gain.clamp(min=1).where(~control.paired, 1)
    )
