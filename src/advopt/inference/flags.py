"""What a user should know before trusting an estimate, in plain words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from advopt.data.samples import Samples
from advopt.inference.estimate import Estimate
from advopt.inference.goodness import FitTest
from advopt.inference.likelihood import Likelihood
from advopt.result import format_value
from advopt.simulation.source import Block
from advopt.simulation.store import Failure

POOR_FIT = 1e-3  # p-value
UNCONSTRAINED = 0.18  # of the range; a parameter that does nothing has 0.29
DEGENERATE = 0.95  # correlation
AT_BOUND = 2.0  # standard deviations
RIVAL_SHARE = 0.02  # of the posterior
MIN_SCATTER, SCATTER_BLOCKS = 0.05, 12  # chance gives less scatter in this many blocks once in 100,000 runs
SCATTER_COLUMNS, SCATTER_EVENTS = 256, 512
OFTEN = 0.25  # if this share of the calls near the estimate fails, the rest may not be a fair sample
MAX_BLUR = 1.0  # the response must be known at the estimate to better than one event resolves
MAX_EXTRAPOLATION = 4.0  # and not much worse than where the last events were simulated


@dataclass(frozen=True)
class Flag:
    text: str
    invalidates: bool


def raise_flags(estimate: Estimate, likelihood: Likelihood, latest: np.ndarray, test: FitTest) -> list[Flag]:
    """Everything that is wrong or notable, the gravest first.

    Args:
        latest: The points of the last round.
    """
    space, own = estimate.space, estimate.draws[~estimate.rivals]
    names, spread = np.array(space.names), own.std(axis=0)
    free = space.ordered & (spread > UNCONSTRAINED) | estimate.adrift
    pressed = (
        (space.levels == 0) & ~free & (np.minimum(estimate.point, 1 - estimate.point) < AT_BOUND * spread)
    )
    flags = []
    if not _converged(estimate, likelihood, latest):
        flags.append(Flag("not converged: the search was still moving when the budget ran out", True))
    if test.p_value < POOR_FIT:
        where = f", most clearly in {', '.join(test.columns)}" if test.columns else ""
        flags.append(Flag(f"poor fit: the fitted simulation differs from the data{where}", True))
    if estimate.rivals.mean() > RIVAL_SHARE:
        others = estimate.draws[estimate.rivals]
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
    return flags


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


def repetition_flags(parts: Sequence[Samples], table: Callable[[Samples], np.ndarray]) -> list[Flag]:
    """Blocks that share their random numbers have means that differ far less than their events suggest."""
    if len(parts) < SCATTER_BLOCKS:
        return []
    rows = [table(part[:SCATTER_EVENTS])[:, :SCATTER_COLUMNS] for part in parts]
    sizes, events = np.array([len(part) for part in rows]), np.concatenate(rows, dtype=float)
    events = events.clip(*np.quantile(events, [0.05, 0.95], axis=0))  # or a few outliers would decide
    events = (events - events.mean(axis=0))[:, np.ptp(events, axis=0) > 0]
    sums = np.add.reduceat(events / events.std(axis=0), np.cumsum(sizes) - sizes)
    if not sums.size or np.mean(sums**2 / sizes[:, None]) > MIN_SCATTER:
        return []
    return [Flag("repeated events: calls differ far less than chance allows; is the rng or seed used?", True)]


def _tied(draws: np.ndarray) -> np.ndarray:
    """The parameters that the others predict well, which also finds combinations of three or more."""
    varying = np.flatnonzero(np.ptp(draws, axis=0) > 0)
    if len(varying) < 2:
        return varying[:0]
    inflation = np.linalg.inv(np.corrcoef(draws[:, varying].T) + 1e-9 * np.eye(len(varying))).diagonal()
    return varying[1 - 1 / inflation > DEGENERATE**2]


def _converged(estimate: Estimate, likelihood: Likelihood, latest: np.ndarray) -> bool:
    if not len(likelihood.covariance):
        return True
    here, there = (likelihood.predict(points)[1].mean(1).median() for points in (estimate.draws, latest))
    on_edge = np.mean(likelihood.region.distance(estimate.draws) > 0.95 * likelihood.region.radius) > 0.2
    return bool(here < MAX_BLUR**2 and here < MAX_EXTRAPOLATION**2 * there and not on_edge)
