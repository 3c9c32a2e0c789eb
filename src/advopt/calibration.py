"""`calibrate`: checks the input, and wires the event source, the method and the run directory together."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from advopt import seeds
from advopt.analysis.analysis import Analysis, listed
from advopt.analysis.channel import Channel
from advopt.data import observed as observed_data
from advopt.data.histograms import Histograms
from advopt.data.samples import Samples
from advopt.divergence.neural.options import TrainerOptions
from advopt.divergence.neural.training import training_with
from advopt.errors import BudgetError, InputError
from advopt.inference.statistics import NETWORKS
from advopt.methods.method import Method
from advopt.methods.nes import NES
from advopt.methods.pooled import Pooled
from advopt.report.dashboard import Dashboard
from advopt.report.logger import RunLogger
from advopt.report.page import showing, write_report
from advopt.report.progress import Progress
from advopt.result import Observer, Result, Step
from advopt.simulation.calling import Simulator
from advopt.simulation.fingerprint import fingerprint
from advopt.simulation.producers import Producer
from advopt.simulation.professor.runs import ProfessorRuns
from advopt.simulation.program import Files
from advopt.simulation.repeats import UNCONFIRMED, Check, check_store
from advopt.simulation.reuse import Simulated, Sources, check_reused, reusable_blocks
from advopt.simulation.runs import RESULT, RunDirectory
from advopt.simulation.source import EventSource, Policy
from advopt.simulation.tables import content
from advopt.simulation.workers import Workers
from advopt.space import Constraint, Real, Space

MAX_BUDGET = 10**18  # the store counts events in 64 bits


def calibrate(
    simulator: Simulator | None = None,
    observed: Any = None,
    space: Mapping[str, Any] | None = None,
    *,
    channels: Sequence[Channel] | None = None,
    budget: int | float | None = None,
    constraint: Constraint | None = None,
    seed: int = 0,
    method: Method | None = None,
    weights: Any = None,
    workers: int = 1,
    directory: str | Path | None = None,
    reuse: Sequence[str | Simulated | ProfessorRuns | Path] = (),  # Path last, or configs save all as text
    check: bool = True,
    retries: int = 1,
    timeout: float | None = None,
    cluster: Workers | None = None,
    jobs: int | None = None,
    rounds: int | None = None,
    calls: int | None = None,
    trainer: Mapping[str, Any] | None = None,
    progress: bool = False,
    observers: Sequence[Observer] = (),
) -> Result:
    """Fit a simulator's parameters to observed events, or to measured histograms.

    Args:
        simulator: `simulate(params, n, rng)`, returning n events as an array, tensor, data frame or Samples,
            or the `Histograms` that they fill. With `reuse` and a budget of 0, there need be none.
        observed: The real events, in any of those forms; or `Histograms`.
        space: Each parameter's range: `(low, high)`, `Real`, `Integer` or `Choice`; or a number, to fix it.
        channels: Instead of `simulator` and `observed`: data sets, each with the processes that add up to it.
        budget: The number of events to simulate, for everything. It is never exceeded. If all processes
            are stored events, it is 0.
        constraint: A function of the parameters that returns whether they are allowed. The simulator is
            never called where it is false.
        seed: With the same seed, the result is the same.
        method: `Pooled()` by default.
        weights: One per observed event.
        workers: Processes that simulate; 1 means this one. The result does not depend on it.
        directory: Where to keep the events, TensorBoard logs and result. The same call continues a run that
            is there. By default, nothing is written.
        reuse: Earlier run directories, `Simulated` files and `ProfessorRuns`, which are used free of charge.
        check: Before stored events or a stored result are used, repeat one of their calls, outside the
            budget, and refuse them if the simulator has changed. The result's flags report it.
        retries: How often a failed call is repeated. Repeats are charged to the budget.
        timeout: Seconds after which a call is ended and counts as failed. Calls then run in other processes.
        cluster: Where to simulate instead of on this machine, such as `Dask(...)`.
        jobs: Give each round a multiple of this many calls, to fill many workers; by default, the cluster's.
        rounds: At most this many rounds, when each waits in a queue.
        calls: At most this many calls of the simulators, with retries, when each is slow to start.
        trainer: Arguments of Lightning's `Trainer`, such as `callbacks`, for every network that is trained.
        progress: Show a progress bar.
        observers: Functions that are called with each round's `Step`.
    """
    policy = Policy(retries, timeout, (cluster or Workers()).jobs if jobs is None else jobs, rounds, calls)
    parameters = Space(space or {}, constraint)
    if simulator is None and channels is None and reuse:
        simulator, budget = refitting(reuse, budget), 0
    data, producers = declared(parameters, simulator, observed, weights, channels)
    analysis = data if isinstance(data, Analysis) else None
    _, budget, seed, method = check_settings(parameters, budget, seed, method, reuse, analysis)
    _check_method(method, data, parameters)
    if (
        calls
        and budget
        and calls < (fewest := method.minimum_calls(parameters, analysis.axes if analysis else None))
    ):
        raise BudgetError(f"{calls} calls are too few to learn anything: this space needs at least {fewest}")
    model = getattr(getattr(method, "family", method), "model", None)
    # Logging each step would add a tenth to the time of a run in which nobody asked for it.
    watched = bool(trainer) or (model is not None and type(model) not in NETWORKS.values())
    options = TrainerOptions(trainer, logged=directory is not None and watched)
    for producer in producers:
        producer.staged = isinstance(method, Pooled)  # other methods have no use for cheap events
    skipped: list[str] = []
    earlier = reusable_blocks(reuse, producers, parameters, skipped.append)
    inherited = fingerprint([(block.point, content(block.samples)) for block in earlier])
    shown = None if isinstance(data, Analysis) else data

    with ExitStack() as stack:
        run, watchers = None, list(observers)
        if directory is not None:
            identity = {
                "simulator": " ".join(producer.digest() for producer in producers),
                "observed sample": _digest(data),
                "space": repr(parameters),
                "seed": str(seed),
                "method": fingerprint(method, *options.identity()),  # older stores have no "trainer"
                "trainer": fingerprint(options.identity()),
                "set of reused events": inherited,
            }
            if parameters.constraint is not None:
                identity["constraint"] = fingerprint(parameters.constraint)
            if isinstance(method, NES):
                identity["search strategy"] = fingerprint(vars(method.strategy))
            run = stack.enter_context(closing(RunDirectory(Path(directory), parameters, identity)))
        source = EventSource(
            producers,
            parameters,
            budget=budget,
            # New events must not repeat the random numbers of reused ones, whose run may have had this seed.
            seed=seeds.derive(seed, inherited) if earlier else seed,
            workers=cluster or workers,
            policy=policy,
            store=run.store if run else None,
        )
        stack.enter_context(closing(source))
        checks = _checks(source, reuse) if check else []
        # A result that was saved with a doubt about its events is worked out again, once the doubt is gone.
        if (
            run
            and shown is not None
            and (done := run.finished(budget, model))
            and (any(not c.confirmed for c in checks) or not _doubts(done))
        ):
            run.keep(shown)
            if run.lacks_report():
                write_report(run.path)
            return _noted(_doubted(done, checks), checks, run.damage)
        source.adopt(earlier)
        if run:
            run.begin(shown)
            dashboard = stack.enter_context(Dashboard(run.path))
            watchers += [lambda step: run.record(step, source), dashboard]
            options.log_to(RunLogger(dashboard.writer))
        stack.enter_context(training_with(options))
        if progress and budget:
            bar = stack.enter_context(Progress(budget))
            source.on_progress = bar.advance_to
            watchers.append(bar)

        def tell(step: Step) -> None:
            for watcher in watchers:
                watcher(step)

        ranges = {name: (p.low, p.high) for name, p in parameters.parameters.items() if isinstance(p, Real)}
        result = method.run(source, data, seed, tell)
        result = _doubted(replace(result, ranges=ranges, flags=[*result.flags, *skipped]), checks)
        if run:
            result.save(run.path / RESULT)
            dashboard.conclude(result)
            with showing(dashboard.show):
                write_report(run.path)
        return _noted(result, checks, run.damage if run else [])


def refitting(reuse: Sources, budget: Any) -> Simulator:
    """What stands for the simulator in a fit to files alone."""
    if budget:
        raise BudgetError(
            f"there is no `simulator` to spend a budget of {budget} on; give one, or a budget of 0"
        )
    if any(
        isinstance(source, str | Path) for source in (reuse if isinstance(reuse, list | tuple) else [reuse])
    ):
        raise InputError(
            "to reuse a run's directory, give its `simulator`; a scan is given as `ProfessorRuns`"
        )
    return Files()


def declared(
    space: Space, simulator: Any = None, observed: Any = None, weights: Any = None, channels: Any = None
) -> tuple[Samples | Histograms | Analysis, list[Producer]]:
    """What the method is given, and the simulators. One plain simulator alone is the short form."""
    short = {"simulator": simulator, "observed": observed, "weights": weights}
    given = [name for name, value in short.items() if value is not None]
    if channels is None:
        if missing := [name for name in ("simulator", "observed") if name not in given]:
            raise InputError(
                f"give `simulator` and `observed`, or else `channels`; there is no `{missing[0]}`"
            )
        data = observed_data.read(observed, weights)
        observed_data.check(data, has_rates=False)
        return data, [Producer(simulator, data)]
    if given:
        raise InputError(f"give either `channels` or {given}: a channel holds its own processes and data")
    first, *others = listed(channels)
    if not others and first.selection is None and (process := first.processes[0]).is_plain:
        return first.observed, [Producer(process.source, first.observed)]
    analysis = Analysis(channels, space)
    return analysis, analysis.producers()


def _digest(data: Samples | Histograms | Analysis) -> str:
    if isinstance(data, Analysis):
        return " ".join(_digest(channel.uncut) for channel in data.channels)
    return (
        fingerprint(data)
        if isinstance(data, Histograms)
        else fingerprint(data.values, data.weights, data.columns)
    )


def _checks(source: EventSource, reuse: Sources) -> list[Check]:
    owners = [owner for owner, producer in enumerate(source.producers) if not producer.is_offline]
    own = [check_store(source, source.store, owner=owner) for owner in owners] if source.store else []
    return [check for check in (*own, *check_reused(reuse, source)) if check]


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
    space: Any,
    budget: Any,
    seed: int,
    method: Method | None,
    reuse: Sequence[Any],
    analysis: Analysis | None = None,
) -> tuple[Space, int, int, Method]:
    """The settings in their standard forms, or an error if they cannot work together."""
    space, method = Space(space), Pooled() if method is None else method
    stored = analysis is not None and not analysis.simulated
    if budget is None and not stored:
        raise BudgetError("give a `budget`: the number of events to simulate")
    budget = 0 if budget is None else budget
    if isinstance(budget, bool) or not isinstance(budget, int | float | np.integer) or budget % 1 != 0:
        raise BudgetError(f"the budget must be a whole number of events, got {budget!r}")
    if budget > MAX_BUDGET:
        raise BudgetError(f"a budget of {budget:.3g} events could never be spent; at most {MAX_BUDGET:.0e}")
    if not isinstance(method, Method):
        raise InputError(f"the method must be an instance such as Pooled(), got {method!r}")
    if stored and budget:
        raise BudgetError(f"all processes are stored events, so the budget must be 0; got {budget:,}")
    if analysis is None:
        needed = method.minimum_budget(space)
    elif isinstance(method, Pooled):
        needed = method.minimum_budget(space, analysis.axes)
    else:
        raise InputError(
            f"{type(method).__name__} fits one plain simulator; fit these channels with Pooled()"
        )
    if budget < needed and not (reuse and budget == 0 and isinstance(method, Pooled)):
        raise BudgetError(
            f"a budget of {budget:,} events is too small to learn anything: "
            f"{type(method).__name__} needs at least {needed:,} for this space"
        )
    return space, int(budget), seeds.checked(seed), method


def _check_method(method: Method, data: Samples | Histograms | Analysis, space: Space) -> None:
    if not isinstance(data, Histograms):
        return
    if not isinstance(method, Pooled):
        raise InputError(f"{type(method).__name__} needs observed events; fit histograms with Pooled()")
    if data.freedom < len(space):
        raise InputError(
            f"{len(space)} parameters need at least as many degrees of freedom, "
            f"but the tables with a weight above 0 have {data.freedom}"
        )
