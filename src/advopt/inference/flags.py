"""What a user should know before trusting an estimate, in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import chdtr

from advopt.inference.estimate import RIVAL_SHARE, Estimate
from advopt.inference.learner import Fit
from advopt.inference.noise import total_information
from advopt.inference.prior import Prior
from advopt.inference.response import Response
from advopt.result import format_value
from advopt.simulation.source import Block
from advopt.simulation.store import Failure
from advopt.summaries.summary import FitTest

POOR_FIT = 1e-3  # p-value
TOO_SMALL = 0.5  # chi-squared per degree of freedom; above this, errors that are too large matter little
UNCONSTRAINED = 0.18  # of the range; a parameter that does nothing has 0.29
DEGENERATE = 0.95  # correlation
AT_BOUND = 2.0  # standard deviations
OFTEN = 0.25  # if this share of the calls near the estimate fails, the rest may not be a fair sample
MAX_BLUR = 1.0  # the emulated mean must be known at the estimate to better than one event resolves
MAX_EXTRAPOLATION = 4.0  # and not much worse than where the last events were simulated


@dataclass(frozen=True)
class Flag:
    text: str
    invalidates: bool


def raise_flags(estimate: Estimate, prior: Prior, fits: Sequence[Fit], test: FitTest) -> list[Flag]:
    """Everything that is wrong or notable, the gravest first."""
    space, own = estimate.space, estimate.draws[~estimate.rivals]
    names, spread = np.array(space.names), own.std(axis=0)
    free = space.ordered & (np.maximum(spread, _tangent_spread(estimate, prior, fits)) > UNCONSTRAINED)
    free[prior.owners] = False  # it is known beforehand
    pressed = (
        (space.levels == 0)
        & ~space.periodic
        & ~free
        & (np.minimum(estimate.point, 1 - estimate.point) < AT_BOUND * spread)
    )
    flags = [Flag(text, True) for fit in fits for text in fit.warnings]
    if not all(_converged(estimate, response) for fit in fits for response in fit.responses.values()):
        flags.append(Flag("not converged: the search was still moving when the budget ran out", True))
    if test.p_value < POOR_FIT:
        where = f", most clearly in {', '.join(test.columns)}" if test.columns else ""
        flags.append(Flag(f"poor fit: the fitted simulation differs from the data{where}", True))
    if estimate.rivals.mean() > RIVAL_SHARE:
        others = space.wrap(estimate.draws[estimate.rivals])
        example = space.decode(others[np.linalg.norm(others - np.median(others, axis=0), axis=1).argmin()])
        values = ", ".join(f"{name} = {format_value(value, None)}" for name, value in example.items())
        share = f"{estimate.rivals.mean():.0%} probable"
        flags.append(
            Flag(f"rival solutions: others are {share}, such as {values}; the errors span them", True)
        )
    if free.any():
        flags.append(
            Flag(f"unconstrained: the data say little or nothing about {', '.join(names[free])}", True)
        )
    if len(tied := _tied(own)) > 1:
        flags.append(Flag(f"degenerate: {', '.join(names[tied])} can trade off against each other", False))
    if pressed.any():
        flags.append(
            Flag(f"at a bound: {', '.join(names[pressed])}; the best value may lie outside the range", False)
        )
    if (found := test.comparison) and _too_good(found.chi2, found.ndf, test.p_value):
        text = (
            f"chi-squared is too small: {found.chi2:.3g} for {found.ndf} degrees of freedom. If errors that "
            "count as independent move the bins together, the parameters' errors may be far too small; see "
            "`systematics` and `correlations`"
        )
        flags.append(Flag(text, False))
    return flags + [Flag(note, False) for note in dict.fromkeys(test.notes)]


def _too_good(chi2: float, ndf: int, p_value: float) -> bool:
    """The p-value knows that sparse counts have a small chi-squared."""
    return chi2 < TOO_SMALL * ndf and max(chdtr(ndf, chi2), 1 - p_value) < POOR_FIT


def failure_flags(
    failures: Sequence[Failure], blocks: Sequence[Block], latest: Sequence[Block]
) -> list[Flag]:
    """Calls that failed for good near the estimate can bias it, as a cut that the data do not have would."""
    if not failures:
        return []
    lost = {f.request.block: f for f in failures if not blocks[f.request.block].samples}
    near = [failure for number, failure in lost.items() if blocks[number] in latest]
    first = next(iter(near or lost.values()), failures[0])
    values = ", ".join(
        f"{name} = {format_value(value, None)}" for name, value in first.request.params.items()
    )
    text = (
        f"failures: {len(failures)} calls failed and {len(lost)} blocks were lost, "
        f"for example at {values}: {first.fault.cause}"
    )
    biased = len(near) > OFTEN * len(latest) or any(failure.fault.bad_events for failure in near)
    return [Flag(f"{text}. Those near the estimate may bias it" if biased else text, biased)]


def _tied(draws: np.ndarray) -> np.ndarray:
    """The parameters that the others predict well, which also finds combinations of three or more."""
    varying = np.flatnonzero(np.ptp(draws, axis=0) > 0)
    if len(varying) < 2:
        return varying[:0]
    inflation = np.linalg.inv(np.corrcoef(draws[:, varying].T) + 1e-9 * np.eye(len(varying))).diagonal()
    return varying[1 - 1 / inflation > DEGENERATE**2]


def _tangent_spread(estimate: Estimate, prior: Prior, fits: Sequence[Fit]) -> np.ndarray:
    """The errors if the emulator were linear. They show a flat valley even where the ranges cut it short."""
    space, own = estimate.space, estimate.draws[~estimate.rivals]
    real, spread = space.levels == 0, np.zeros(len(space))
    if not fits or real.sum() > 1:
        few = torch.from_numpy(space.wrap(own[:: -(-len(own) // 15)]))
        information = total_information(fits, prior, few).numpy()
        variances = np.linalg.inv(information[:, real][:, :, real]).diagonal(axis1=1, axis2=2)
        spread[real] = np.sqrt(np.median(variances, axis=0))
    return spread


def _converged(estimate: Estimate, response: Response) -> bool:
    draws, pool = torch.from_numpy(estimate.space.wrap(estimate.draws)), response.pool
    here, there = (
        response.emulator(points)[1][:, 0].median() for points in (draws, pool.points[pool.recent])
    )
    return bool(here < MAX_BLUR**2 and here < MAX_EXTRAPOLATION**2 * there)
