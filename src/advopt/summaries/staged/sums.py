"""A statistic's sums with the noise that a control variate leaves, and the best guesses from those."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from advopt.summaries.linear import ridge
from advopt.summaries.pool import Pool, standardized
from advopt.summaries.staged.control import Control
from advopt.summaries.statistic import FOLDS
from advopt.summaries.sums import Sums

LEAST_EXPOSURE = 0.25  # of what a block itself has seen; a controlled count can come out negative


def controlled(sums: Sums, pool: Pool, control: Control) -> Sums:
    """Its sample is of the events that the detector was given. That of `sums` must hold all detected ones.

    Blocks without cheap events count as if they were smaller, by as much as the control gains at best.
    """
    paired, blocks = control.paired, control.blocks
    terms = torch.column_stack([sums.weights[:, None] * sums.values, sums.shares])
    terms = control.by_parent(terms, sums.blocks)
    units, ones = control(terms, pool.scales, pool.coordinates), torch.ones_like(terms[:, 0])
    plain = replace(sums, values=terms[:, :-1], weights=ones, shares=terms[:, -1], blocks=blocks)
    changes = plain.by_block(units - terms)
    exposures = sums.exposures + changes[:, -1]
    lacking = (LEAST_EXPOSURE * sums.exposures - exposures).clamp(min=0)
    found = replace(
        plain, values=units[:, :-1], shares=units[:, -1] + (lacking / plain.by_block(ones))[blocks]
    )
    ratios = found.covariance(paired).diagonal() / plain.covariance(paired).diagonal()
    kept = ratios.nan_to_num(1).min().clamp(max=1).where(~paired, 1)
    return replace(
        found,
        totals=kept[:, None] * (sums.totals + changes[:, :-1]),
        seen=kept[:, None] * (sums.seen + changes[:, :-1]),
        exposures=kept * (exposures + lacking),
    )


def recombined(sums: Sums, pool: Pool, targets: Tensor, data: Tensor) -> tuple[Sums, Tensor]:
    """Better guesses of the blocks' targets (b, q) than the first q of k, and the matrix (k, q) to them.

    A control takes more noise out of some combinations than out of others, and shows weak responses that
    single events did not. So what each guess misses is regressed on all, for each fold from the others.

    Args:
        data: The covariance of the observed mean, which no control lowers.
    """
    x = sums.residuals((sums.totals.sum(0) / sums.exposures.sum()).expand_as(sums.totals))
    y, units = standardized(targets, sums.exposures)[sums.blocks], 1 / x.std(0).clamp(min=1e-30)
    folds = torch.from_numpy(np.unique(pool.groups, return_inverse=True)[1] % FOLDS)
    x, own, noise = x * units, folds[sums.blocks], data * units.outer(units) * sums.exposures.sum()
    rows = [own == fold for fold in range(FOLDS)]
    grams = torch.stack([x[r].T @ x[r] + sums.shares[r].sum().clamp(min=0) * noise for r in rows])
    moments, squares = (
        torch.stack([x[r].T @ y[r] for r in rows]),
        torch.stack([y[r].square().sum(0) for r in rows]),
    )
    gram, first = grams.sum(0).diagonal()[: y.shape[1]], torch.eye(x.shape[1], y.shape[1])
    first = first * (moments.sum(0).diagonal() / gram.clamp(min=1e-300)).clamp(min=0)
    squares = squares + (first * (grams @ first - 2 * moments)).sum(1)
    matrices = units[:, None] * (first + ridge(grams, moments - grams @ first, squares, len(x)))
    totals, values = (
        (part @ matrices)[fold, torch.arange(len(fold))]
        for part, fold in ((sums.totals, folds), (sums.values, own))
    )
    return replace(sums, totals=totals, seen=sums.seen @ matrices.mean(0), values=values), matrices.mean(0)
