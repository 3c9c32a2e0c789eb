"""Cheap events teach the statistic of the expensive ones.

With s(z) the best guess of the parameters θ from a generated event, the best guess from a detected one is

    E[θ | x] = E[s(z) | x] + E[θ − s(z) | x].

The first target has little noise, as in regression on the joint score (Brehmer and others 2020). The second
is as noisy as θ, but its mean is zero unless the detector reads the parameters, so its fit shrinks away.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from advopt.summaries.examples import REFERENCE_EVENTS, Examples
from advopt.summaries.pool import Pool
from advopt.summaries.staged.control import Control
from advopt.summaries.statistic import fit_statistic

MAX_CHEAP = 1 << 16  # events from which s is learnt


def split_targets(
    pool: Pool, targets: Tensor, weights: Tensor, taught: Sequence[np.ndarray]
) -> tuple[Tensor, Tensor, Tensor]:
    """Both parts of the targets (n, q) of some rows of each block, and the rows' weights (n,).

    A matrix follows, from guesses of the parts to their sums, and then to the first parts alone. Rows without
    cheap events lose their weights. If there is no control, the targets stay whole instead.
    """
    control, counts = Control(pool.blocks), torch.tensor([len(rows) for rows in taught])
    paired, identity = control.paired, torch.eye(targets.shape[1], dtype=torch.float64)
    if not control:
        return targets, weights, identity
    # The companions of the taught events are spread over the parameters as those are.
    parents, events, masses, others = [], [], [], slice(1, 1 - (-MAX_CHEAP // int(counts.sum())))
    for stages, own in zip(control.stages, compress(taught, paired), strict=True):
        assert stages.parents is not None
        rows = stages.parents[own]
        parents.append(stages.cheap[rows, 0])
        events.append(stages.cheap[rows, others].reshape(-1, *stages.cheap.shape[2:]))
        masses.append(stages.companion_weights[rows, others].ravel())
    sizes, cheap = torch.tensor([*map(len, events)]), np.concatenate(events)
    w = torch.from_numpy(np.concatenate(masses)) / pool.scales[paired].repeat_interleave(sizes)
    aims = targets[(counts.cumsum(0) - counts)[paired]].repeat_interleave(sizes, dim=0)
    groups, reference = (
        np.repeat(pool.groups[paired.numpy()], sizes),
        cheap[:: -(-len(cheap) // REFERENCE_EVENTS)],
    )
    examples, unit = Examples.weighted(cheap, aims, w, groups, reference)

    known, guesses = paired.repeat_interleave(counts), torch.zeros_like(targets)
    guesses[known] = unit * fit_statistic(examples, None)[0](np.concatenate(parents))
    parts, weights = torch.cat([guesses, targets - guesses], dim=1), weights * known
    parts -= weights.abs() @ parts / weights.abs().sum()
    spreads = parts[known].std(0).clamp(min=1e-3)
    return parts / spreads, weights, spreads[:, None] * torch.kron(torch.tensor([[1, 1], [1, 0]]), identity)
