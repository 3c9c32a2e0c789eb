"""Where a transform can undo a simulator's parameter, as an energy scale does a mass.

The posterior is then a ridge, along which the sums are constant, though they change fast in either parameter
alone. An emulator's noise would break the tie. So each block is transformed back onto the ridge before it is
summed. All blocks then measure the same sums, and little is left to emulate.
"""

from dataclasses import replace
from itertools import compress

import torch
from torch import Tensor

from advopt.inference.response import SLOPE_POINTS, Response
from advopt.summaries.generated import Generated
from advopt.summaries.pool import MIN_GROUPS, Pool

TIED = 0.5  # the share of a transform's variance that the simulator's parameters must explain
CURVED = 0.02  # a posterior that is narrower, in variances of what one event resolves, needs only slopes


def along_ridge(part: Generated, response: Response, centre: Tensor, draws: Tensor) -> Generated:
    """The part with a shear, and without the blocks that it would move out of range; or else as it is."""
    pool, reads = response.pool, part.view.reads
    plain = (pool.region.levels == 0) & ~pool.region.periodic
    simulated = pool.region.axes & plain
    moving = torch.from_numpy(reads["transform"] & ~reads["weight"]) & ~pool.region.axes & plain
    offsets = draws - draws.mean(0)
    slopes = torch.linalg.pinv(offsets * simulated) @ offsets * simulated[:, None]
    slopes *= moving & ((offsets @ slopes).var(0) > TIED * offsets.var(0))
    information = response.information(draws[:: -(-len(draws) // SLOPE_POINTS)]).mean(0)
    if not slopes.any() or (offsets @ information * offsets).sum(1).mean() < CURVED:
        return part

    def shear(points: Tensor) -> Tensor:
        return (points - centre) @ slopes

    moved = centre + shear(pool.points)
    if (kept := ((moved >= 0) & (moved <= 1)).all(1).numpy()).sum() < max(MIN_GROUPS, len(moved) / 2):
        return part
    pool = Pool(list(compress(pool.blocks, kept)), pool.region, pool.recent.numpy()[kept], pool.groups[kept])
    return replace(Generated.simulated(part.view, pool.blocks, pool), shear=shear)
