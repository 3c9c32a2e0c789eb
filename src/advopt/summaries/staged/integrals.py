"""A control variate for a process's sums. It is learnt for a few combinations, which correct them all."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from advopt.divergence.scaling import Scaler, in_chunks
from advopt.summaries.bases import bases
from advopt.summaries.generated import Generated
from advopt.summaries.integrals import Features, Integrals

COMBINATIONS = 12  # of the features
LOOSENESS = 1e-3  # of a feature's variance. Combinations that vary less are not sought


def controlled_integrals(
    part: Generated, integrals: Integrals, features: Features, node: Tensor
) -> Integrals:
    """The other nodes' sums move as those of the first one do."""
    if not (control := part.control):
        return integrals
    seen, rows = part.view.at(node, part.events)
    terms = torch.zeros(len(part.events), len(integrals.noise), dtype=torch.float64)
    terms[rows] = features(seen, part.folds[rows.numpy()]) * torch.tensor(seen.event_weights)[:, None]
    y, blocks = control.by_parent(terms), control.blocks
    if not y.any():
        return integrals
    aims = torch.column_stack([y @ _predictable(y, control.generated), y[:, -1].abs()])
    scales, coordinates = torch.ones(len(control.paired)).double(), torch.zeros(len(control.paired), 0)
    if part.pool:
        scales, coordinates = part.scale(part.pool.points) if part.scale else scales, part.pool.coordinates
    shifts = (control(aims, scales, coordinates) - aims)[:, :-1]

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


def _predictable(y: Tensor, generated: np.ndarray) -> Tensor:
    """The combinations (m, r) of y (n, m) that the generated events tell best: canonical correlations."""
    scaled = in_chunks(Scaler.fit(generated), generated)
    known = bases(scaled, y[:, :1].float(), torch.ones(len(y)))[:2]
    first, second = torch.cat([in_chunks(basis, scaled) for basis in known], dim=1).double(), y
    first, second = (values - values.mean(0) for values in (first, second))
    whitenings = [*map(_whitening, (first, second))]
    turn = torch.linalg.svd((first @ whitenings[0]).T @ (second @ whitenings[1]), full_matrices=False).Vh
    return whitenings[1] @ turn[:COMBINATIONS].T


def _whitening(values: Tensor) -> Tensor:
    """With few rows, it leans towards that of uncorrelated columns."""
    sizes = values.norm(dim=0)
    units = (1 / sizes).where(sizes > 1e-9 * sizes.max(), 0)
    gram = (values * units).T @ (values * units)
    floor = (LOOSENESS + len(gram) / len(values)) * torch.eye(len(gram))
    return units[:, None] * torch.linalg.cholesky(gram + floor).inverse().T
