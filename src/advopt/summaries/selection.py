"""Which combinations of a statistic's outputs respond to the parameters: a canonical correlation analysis."""

import torch
from torch import Tensor

from advopt.summaries.pool import standardized
from advopt.summaries.sums import Sums

SIGNIFICANT = 3.0  # standard deviations by which a combination must beat chance
MIN_NOVELTY = 0.002  # the share of its variance that a combination must not have in common with earlier ones
MAX_EXTRA = 6


def responsive(sums: Sums, targets: Tensor, main: int, steering: bool) -> tuple[list[Tensor], float]:
    """Combinations (q, k) of guesses that follow their targets (blocks, q), and the loss from learning them.

    Those of the first `main` targets are one set, and a few of the others a second. Matching a combination
    that was not learnt would add noise, and could pass for information. An extra one must be a standard
    deviation clearer. While only `steering`, a main one may be that much less clear.

    The loss is the share of a typical main combination's variance that is noise from the training events.
    It shows in how much better the guesses are for blocks that they have seen.
    """
    targets, total = standardized(targets, sums.exposures), sums.total_covariance()
    moments = targets.T * sums.exposures @ targets / sums.exposures.sum()
    identity, centre = torch.eye(len(total)).double(), sums.totals.sum(0) / sums.exposures.sum()
    residuals, copies = sums.residuals(centre.expand_as(sums.totals)), sums.copies
    found, losses, explained = identity[:, :0], [], []

    def add(aims: Tensor, hurdle: float, most: int) -> Tensor:
        """Only what is new counts, in the targets and in the guesses."""
        nonlocal found
        variances, axes = torch.linalg.eigh(aims.T @ moments @ aims)
        aims, start = aims @ axes * variances.clamp(min=10 * MIN_NOVELTY).rsqrt(), found.shape[1]
        gains = (sums.totals @ _beyond(aims, found, total)).T @ (targets @ aims)
        for aim in (aims @ torch.linalg.eigh(gains + gains.T)[1].flip(1)).T:
            guess, y = _beyond(aim[:, None], found, total)[:, 0], targets @ aim
            gain, variance = y @ sums.totals @ guess, guess @ total @ guess
            clarity = gain / (copies @ (residuals @ guess * y[sums.blocks]).square()).sqrt()
            # The guesses are in float32, so a tiny difference between them is rounding.
            floor = MIN_NOVELTY * aim @ total @ aim + 1e-8 * guess.square() @ total.diagonal()
            if clarity > hurdle and variance > floor:
                found = torch.column_stack([found, guess / variance.sqrt()])
                losses.append((1 - gain / (y @ sums.seen @ guess)).clamp(4 / clarity**2, gain.new_tensor(1)))
                explained.append((gain / (sums.exposures @ y.square())) ** 2 / variance)
        return found[:, start : start + most]

    sets = [add(identity[:, :main], SIGNIFICANT - steering, main)]
    loss = float(torch.stack(losses).quantile(0.5)) if losses else 1.0
    if not explained or min(explained) < 0.99:  # if one event tells the targets, others only add false roots
        sets.append(add(_beyond(identity[:, main:], identity[:, :main], moments), SIGNIFICANT + 1, MAX_EXTRA))
    return [part for part in sets if part.numel()], loss


def _beyond(span: Tensor, known: Tensor, covariance: Tensor) -> Tensor:
    """The parts of some combinations that are uncorrelated with the known ones."""
    inverse = torch.linalg.pinv(known.T @ covariance @ known, hermitian=True)
    return span - known @ inverse @ (known.T @ covariance @ span)
