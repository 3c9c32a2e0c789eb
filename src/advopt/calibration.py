"""`calibrate`: checks the input, and wires the event source, the method and the run directory together."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from advopt import seeds
from advopt.data.histograms import Histogram, Histograms
from advopt.data.samples import Samples
from advopt.errors import BudgetError, InputError
from advopt.methods.method import Method
from advopt.methods.nes import NES
from advopt.methods.pooled import Pooled
from advopt.report.dashboard import Dashboard
from advopt.report.page import write_report
from advopt.report.progress import Progress
from advopt.result import Observer, Result, Step
from advopt.simulation.calling import Simulator
from advopt.simulation.fingerprint import fingerprint
from advopt.simulation.program import Files
from advopt.simulation.repeats import UNCONFIRMED, Check, check_store
from advopt.simulation.reuse import Simulated, check_reused, reusable_blocks
from advopt.simulation.runs import RESULT, RunDirectory
from advopt.simulation.source import EventSource, Policy
from advopt.simulation.workers import Workers
from advopt.space import Constraint, Real, Space

MAX_BUDGET = 10**18  # the store counts events in 64 bits
MIN_OBSERVED = 20  # the mean of fewer events is too far from normal for the errors to hold


def calibrate(
    simulator: Simulator,
    observed: Any,
    space: Mapping[str, Any],
    *,
    budget: int | float,
    constraint: Constraint | None = None,
    seed: int = 0,
    method: Method | None = None,
    weights: Any = None,
    workers: int = 1,
    directory: str | Path | None = None,
    reuse: Sequence[str | Path | Simulated] = (),
    check: bool = True,
    retries: int = 1,
    timeout: float | None = None,
    cluster: Workers | None = None,
    jobs: int | None = None,
    rounds: int | None = None,
    progress: bool = False,
    observers: Sequence[Observer] = (),
) -> Result:
    """Fit a simulator's parameters to observed events, or to measured histograms.

    Args:
        simulator: `simulate(params, n, rng)`, returning n events as an array, tensor, data frame or Samples.
        observed: The real events, in any of those forms; or `Histograms`.
        space: Each parameter's range: `(low, high)`, `Real`, `Integer` or `Choice`; or a number, to fix it.
        budget: The number of events to simulate, for everything. It is never exceeded.
        constraint: A function of the parameters that returns whether they are allowed. The simulator is
            never called where it is false.
        seed: With the same seed, the result is the same.
        method: `Pooled()` by default.
        weights: One per observed event.
        workers: Processes that simulate; 1 means this one. The result does not depend on it.
        directory: Where to keep the events, TensorBoard logs and result. The same call continues a run that
            is there. By default, nothing is written.
        reuse: Earlier run directories, and `Simulated` files, whose events are used free of charge.
        check: Before stored events or a stored result are used, repeat one of their calls, outside the
            budget, and refuse them if the simulator has changed. The result's flags report it.
        retries: How often a failed call is repeated. Repeats are charged to the budget.
        timeout: Seconds after which a call is ended and counts as failed. Calls then run in other processes.
        cluster: Where to simulate instead of on this machine, such as `Dask(...)`.
        jobs: Give each round a multiple of this many calls, to fill many workers; by default, the cluster's.
        rounds: At most this many rounds, when each waits in a queue.
        progress: Show a progress bar.
        observers: Functions that are called with each round's `Step`.
    """
    policy = Policy(retries, timeout, (cluster or Workers()).jobs if jobs is None else jobs, rounds)
    parameters, budget, seed, method = check_settings(Space(space, constraint), budget, seed, method, reuse)
    data = _checked_observed(observed, weights, method, parameters)
    earlier = reusable_blocks(reuse, simulator, parameters)
    inherited = fingerprint([(block.point, block.samples.values) for block in earlier])

    with ExitStack() as stack:
        run, watchers = None, list(observers)
        if directory is not None:
            identity = {
                "simulator": fingerprint(simulator),
                "observed sample": fingerprint(data)
                if isinstance(data, Histograms)
                else fingerprint(data.values, data.weights, data.columns),
                "space": repr(parameters),
                "seed": str(seed),
                "method": fingerprint(method),
                "set of reused events": inherited,
            }
            if parameters.constraint is not None:
                identity["constraint"] = fingerprint(parameters.constraint)
            if isinstance(method, NES):
                identity["search strategy"] = fingerprint(vars(method.strategy))
            run = stack.enter_context(closing(RunDirectory(Path(directory), parameters, identity)))
        source = EventSource(
            simulator,
            parameters,
            budget=budget,
            # New events must not repeat the random numbers of reused ones, whose run may have had this seed.
            seed=seeds.derive(seed, inherited) if earlier else seed,
            reference=data,
            workers=cluster or workers,
            policy=policy,
            store=run.store if run else None,
        )
        stack.enter_context(closing(source))
        checks = _checks(source, reuse) if check and type(simulator) is not Files else []
        # A result that was saved with a doubt about its events is worked out again, once the doubt is gone.
        if (
            run
            and (done := run.finished(budget))
            and (any(not c.confirmed for c in checks) or not _doubts(done))
        ):
            run.keep(data)
            if run.lacks_report():
                write_report(run.path)
            return _noted(_doubted(done, checks), checks, run.damage)
        source.adopt(earlier)
        if run:
            run.begin(data)
            watchers += [lambda step: run.record(step, source), stack.enter_context(Dashboard(run.path))]
        if progress and budget:
            bar = stack.enter_context(Progress(budget))
            source.on_progress = bar.advance_to
            watchers.append(bar)

        def tell(step: Step) -> None:
            for watcher in watchers:
                watcher(step)

        ranges = {name: (p.low, p.high) for name, p in parameters.parameters.items() if isinstance(p, Real)}
        result = _doubted(replace(method.run(source, data, seed, tell), ranges=ranges), checks)
        if run:
            result.save(run.path / RESULT)
            write_report(run.path)
        return _noted(result, checks, run.damage if run else [])


def _checks(source: EventSource, reuse: Sequence[str | Path | Simulated]) -> list[Check]:
    own = check_store(source, source.store) if source.store else None
    return [check for check in (own, *check_reused(reuse, source)) if check]


def _doubts(result: Result) -> list[str]:
    return [flag for flag in result.flags if flag.startswith(UNCONFIRMED)]


def _doubted(result: Result, checks: Sequence[Check]) -> Result:
    """The result, marked not valid if it rests on events that may be another simulator's."""
    if not (doubts := [check.text for check in checks if not check.confirmed]):
        return result
    return replace(result, valid=False, flags=[f for f in result.flags if f not in _doubts(result)] + doubts)


def _noted(result: Result, checks: Sequence[Check], damage: Sequence[str]) -> Result:
    """The result, with what concerns only this call of `calibrate`, and so is not saved."""
    return replace(result, flags=[*result.flags, *damage, *(c.text for c in checks if c.confirmed)])


def check_settings(
    space: Any, budget: Any, seed: int, method: Method | None, reuse: Sequence[Any]
) -> tuple[Space, int, int, Method]:
    """The settings in their standard forms, or an error if they cannot work together."""
    space, method = Space(space), Pooled() if method is None else method
    if isinstance(budget, bool) or not isinstance(budget, int | float | np.integer) or budget % 1 != 0:
        raise BudgetError(f"the budget must be a whole number of events, got {budget!r}")
    if budget > MAX_BUDGET:
        raise BudgetError(f"a budget of {budget:.3g} events could never be spent; at most {MAX_BUDGET:.0e}")
    if not isinstance(method, Method):
        raise InputError(f"the method must be an instance such as Pooled(), got {method!r}")
    refit = reuse and budget == 0 and isinstance(method, Pooled)
    if budget < (needed := method.minimum_budget(space)) and not refit:
        raise BudgetError(
            f"a budget of {budget:,} events is too small to learn anything: "
            f"{type(method).__name__} needs at least {needed:,} for this space"
        )
    return space, int(budget), seeds.checked(seed), method


def _checked_observed(observed: Any, weights: Any, method: Method, space: Space) -> Samples | Histograms:
    first = observed[0] if isinstance(observed, list | tuple) and observed else observed
    if isinstance(first, Histogram):
        observed = Histograms(observed)
    if not isinstance(observed, Histograms):
        return _checked_events(observed, weights)
    if weights is not None:
        raise InputError("`weights` are for observed events; give a table its own `weight` instead")
    if not isinstance(method, Pooled):
        raise InputError(f"{type(method).__name__} needs observed events; fit histograms with Pooled()")
    if observed.freedom < len(space):
        raise InputError(
            f"{len(space)} parameters need at least as many degrees of freedom, "
            f"but the tables with a weight above 0 have {observed.freedom}"
        )
    return observed


def _checked_events(observed: Any, weights: Any) -> Samples:
    try:
        data = Samples.of(observed, weights)
        data.refuse_mixed()
    except InputError as error:
        raise InputError(f"the observed data cannot be used: {error}") from None
    if data.event_weights.sum() <= 0:
        raise InputError("the observed weights must add up to a positive number")
    if data.effective_size < MIN_OBSERVED:
        worth = "" if data.weights is None else f", whose weights make them worth {data.effective_size:.1f}"
        raise InputError(f"at least {MIN_OBSERVED} observed events are needed, got {len(data)}{worth}")
    return data
