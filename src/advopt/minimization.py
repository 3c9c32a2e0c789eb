"""`minimize`: checks the input, and wires the loss, the optimizer and the directory together."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from numbers import Real as Number
from pathlib import Path
from typing import Any

import numpy as np

from advopt.errors import BudgetError, InputError, StoreError
from advopt.report.dashboard import Dashboard
from advopt.report.progress import Progress
from advopt.result import Observer
from advopt.search.decoding import Decoder as _Decoder  # noqa: F401 - users' pickled Minimizers name it so
from advopt.search.minimizer import Minimizer, Minimum
from advopt.search.optimizer import SearchMethod
from advopt.simulation.fingerprint import fingerprint
from advopt.simulation.journal import Journal
from advopt.simulation.losses import Batch, Loss, evaluate
from advopt.simulation.runs import LOSSES
from advopt.simulation.workers import Workers, local_workers
from advopt.space import Constraint, Params, Real, Space

STEP_GROWTH, FEWEST_STEPS = 1.1, 100  # observers hear of every 10% more evaluations, or 1% of the budget
COARSEST = 1e-4  # gap between values, relative to the best one or to 1, that still resolves it
NAME_LENGTH = 16  # hexadecimal digits that tell the searches in one directory apart


def minimize(
    loss: Loss,
    space: Mapping[str, Any] | Space,
    *,
    evaluations: int,
    constraint: Constraint | None = None,
    seed: int = 0,
    method: SearchMethod | None = None,
    target: float | None = None,
    vectorized: bool = False,
    workers: int = 1,
    directory: str | Path | None = None,
    check: bool = True,
    progress: bool = False,
    observers: Sequence[Observer] = (),
) -> Minimum:
    """Find the parameters with the lowest loss, without gradients.

    Args:
        loss: Takes a dict of parameters and returns a number. It may be noisy, NaN or infinite.
        space: Each parameter's range: `(low, high)`, `Real`, `Integer` or `Choice`; or a number, to fix it.
        evaluations: Of the loss, at most.
        constraint: A function of the parameters that returns whether they are allowed. The loss is never
            called where it is false.
        seed: With the same seed, and a loss without noise, the result is the same.
        method: `NES()` by default, or `Bayesian()`.
        target: Stop once the loss is this low.
        vectorized: The loss takes a dict of arrays, and returns an array.
        workers: Processes that evaluate; 1 means this one. The result does not depend on it.
        directory: Where to keep every loss, TensorBoard logs and result.json. A search there continues if it
            was interrupted, or gets more evaluations. By default, nothing is written.
        check: Before stored losses are used, evaluate a few of their points again, and start afresh if the
            loss has changed.
        progress: Show a progress bar.
        observers: Functions that are called with a `Step` as the search goes on.
    """
    if not callable(loss):
        raise InputError(f"the loss must be a function of a dict of parameters, got {loss!r}")
    whole = isinstance(evaluations, Number) and not isinstance(evaluations, bool) and evaluations % 1 == 0
    if not whole or evaluations < 1:
        raise BudgetError(f"evaluations must be a positive whole number, got {evaluations!r}")
    if target is not None and not (isinstance(target, Number) and math.isfinite(target)):
        raise InputError(f"the target must be a finite number, got {target!r}")
    pool = local_workers(workers)
    search, budget = Minimizer(space, constraint=constraint, seed=seed, method=method), int(evaluations)

    with ExitStack() as stack:
        stack.enter_context(pool)
        journal, watchers = None, list(observers)
        if directory is not None:
            ranges = search.space
            limits = [repr(ranges), ranges.constraint] if ranges.fixed or ranges.constraint else []
            name = fingerprint(loss, ranges.parameters, seed, method, *limits)[:NAME_LENGTH]
            goal = [budget, None if target is None else float(target)]
            journal, dashboard = _open(Path(directory), name, goal, check, stack)
            if journal.repeats:
                replay = Minimizer(ranges, seed=seed, method=method)
                _check_noisy(journal, replay, loss, vectorized, pool)
            watchers.append(dashboard)
        if progress:
            watchers.append(stack.enter_context(Progress(budget, "evaluations")))
        ask: Callable[[], Any] = search.ask_arrays if vectorized else search.ask
        due, done = 0.0, False
        while not done:
            first = not search.evaluations  # one batch can't show whether a low loss is luck
            left = budget - search.evaluations
            if journal:
                search.tell(journal.evaluate(loss, ask(), search.points()[:left], pool))
            else:
                search.tell(evaluate(loss, ask(), left, pool))
            reached = target is not None and not first and search.optimizer.recommend()[1] <= target
            done = reached or search.evaluations >= budget or search.finished
            if watchers and (done or search.evaluations >= due):
                due = min(STEP_GROWTH * search.evaluations, search.evaluations + budget / FEWEST_STEPS)
                step = search.step()
                for watcher in watchers:
                    watcher(step)
        if journal:
            journal.finish()

    if not math.isfinite((best := search.best).value):
        raise InputError(f"the loss was NaN or infinite at all {best.evaluations:,} points; check the ranges")
    _check_resolution(search.space, best.params)
    if directory is not None:
        best.save(Path(directory) / "result.json")
    return best


def _check_noisy(journal: Journal, replay: Minimizer, loss: Loss, vectorized: bool, pool: Workers) -> None:
    """Evaluate the first stored points twice more. They lie wide apart, where a change shows most."""
    batches: list[tuple[Batch, int]] = []
    stored: list[float] = []
    while len(stored) < journal.repeats and not replay.finished:
        known = journal.stored(replay.evaluations, replay.points())[: journal.repeats - len(stored)]
        if not known:
            break
        batches.append((replay.ask_arrays() if vectorized else replay.ask(), len(known)))
        stored += known
        replay.tell(known)
    if batches:
        again = [np.concatenate([evaluate(loss, *batch, pool) for batch in batches]) for _ in range(2)]
        journal.check_noisy(np.array(stored), np.array(again))


def _check_resolution(space: Space, params: Params) -> None:
    """Points of the unit cube are doubles, so a very wide range has gaps between its values."""
    for name, parameter in space.parameters.items():
        if isinstance(parameter, Real) and not parameter.log:
            gap = (parameter.high - parameter.low) * np.finfo(float).eps
            if gap > COARSEST * max(abs(params[name]), 1):
                raise InputError(
                    f"the range of {name!r} is too wide: the search ended at {params[name]:g}, but can only "
                    f"take steps of about {gap:.0e}. Narrow the range, or make it logarithmic"
                )


def _open(
    directory: Path, name: str, goal: list[Any], check: bool, stack: ExitStack
) -> tuple[Journal, Dashboard]:
    if (directory / "events.sqlite").exists():
        raise StoreError(f"{directory} holds a calibration, whose result would be lost; choose another")
    try:
        journal = stack.enter_context(closing(Journal(directory / LOSSES / f"{name}.jsonl", goal, check)))
        return journal, stack.enter_context(Dashboard(directory))
    except OSError as error:
        raise StoreError(f"cannot keep a run in {directory}: {error}") from None
