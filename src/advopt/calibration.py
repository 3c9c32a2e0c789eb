"""`calibrate`: checks the input, and wires the event source, the method and the run directory together."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from advopt import seeds
from advopt.dashboard import Dashboard
from advopt.errors import BudgetError, InputError
from advopt.methods.method import Method
from advopt.methods.pooled import Pooled
from advopt.progress import Progress
from advopt.result import Observer, Result, Step
from advopt.samples import Samples
from advopt.simulation.fingerprint import fingerprint
from advopt.simulation.source import EventSource, Simulator
from advopt.simulation.store import Store
from advopt.space import Space

RESULT = "result.json"
MIN_OBSERVED = 20  # the mean of fewer events is too far from normal for the errors to hold


def calibrate(
    simulator: Simulator,
    observed: Any,
    space: Mapping[str, Any],
    *,
    budget: int | float,
    seed: int = 0,
    method: Method | None = None,
    weights: Any = None,
    workers: int = 1,
    directory: str | Path | None = None,
    progress: bool = False,
    observers: Sequence[Observer] = (),
) -> Result:
    """Fit a simulator's parameters to observed events.

    Args:
        simulator: `simulate(params, n, rng)`, returning n events as an array, tensor, data frame or Samples.
        observed: The real events, in any of those forms.
        space: Each parameter's range: `(low, high)`, `Real`, `Integer` or `Choice`.
        budget: The number of events to simulate, for everything. It is never exceeded.
        seed: With the same seed, the result is the same.
        method: `Pooled()` by default.
        weights: One per observed event.
        workers: Processes that simulate; 1 means this one. The result does not depend on it.
        directory: Where to keep the events, TensorBoard logs and result. The same call continues a run that
            is there. By default, nothing is written.
        progress: Show a progress bar.
        observers: Functions that are called with each round's `Step`.
    """
    parameters, budget, seed, method = check_settings(space, budget, seed, method)
    data = _checked_observed(observed, weights)

    with ExitStack() as stack:
        store, watchers = None, list(observers)
        if directory is not None:
            directory = Path(directory)
            store = stack.enter_context(closing(_open(directory, simulator, data, parameters, seed, method)))
            if (directory / RESULT).exists() and (done := Result.load(directory / RESULT)).events == budget:
                return done
        source = EventSource(
            simulator, parameters, budget=budget, seed=seed, reference=data, workers=workers, store=store
        )
        if directory is not None:
            watchers.append(stack.enter_context(Dashboard(directory)))
        if progress:
            bar = stack.enter_context(Progress(budget))
            source.on_progress = bar.advance_to
            watchers.append(bar)

        def tell(step: Step) -> None:
            for watcher in watchers:
                watcher(step)

        result = method.run(source, data, seed, tell)
        if directory is not None:
            result.save(directory / RESULT)
        return result


def check_settings(
    space: Any, budget: Any, seed: int, method: Method | None
) -> tuple[Space, int, int, Method]:
    """The settings in their standard forms, or an error if they cannot work together."""
    space, method = Space(space), Pooled() if method is None else method
    if isinstance(budget, bool) or not isinstance(budget, int | float | np.integer) or budget % 1 != 0:
        raise BudgetError(f"the budget must be a whole number of events, got {budget!r}")
    if not isinstance(method, Method):
        raise InputError(f"the method must be an instance such as Pooled(), got {method!r}")
    if budget < (needed := method.minimum_budget(space)):
        raise BudgetError(
            f"a budget of {budget:,} events is too small to learn anything: "
            f"{type(method).__name__} needs at least {needed:,} for this space"
        )
    return space, int(budget), seeds.checked(seed), method


def _checked_observed(observed: Any, weights: Any) -> Samples:
    try:
        data = Samples.of(observed, weights)
    except InputError as error:
        raise InputError(f"the observed data cannot be used: {error}") from None
    if data.event_weights.sum() <= 0:
        raise InputError("the observed weights must add up to a positive number")
    if data.effective_size < MIN_OBSERVED:
        worth = "" if data.weights is None else f", whose weights make them worth {data.effective_size:.1f}"
        raise InputError(f"at least {MIN_OBSERVED} observed events are needed, got {len(data)}{worth}")
    return data


def _open(
    directory: Path, simulator: Simulator, data: Samples, space: Space, seed: int, method: Method
) -> Store:
    """The run's event store, unless it belongs to another run."""
    try:
        json.dumps([getattr(parameter, "values", None) for parameter in space.parameters.values()])
    except TypeError as error:
        raise InputError(f"to be stored in a directory, choices must be text or numbers: {error}") from None
    store = Store(directory / "events.sqlite")
    try:
        store.claim(
            {
                "simulator": fingerprint(simulator),
                "observed sample": fingerprint(data.values, data.weights, data.columns),
                "space": repr(space),
                "seed": str(seed),
                "method": fingerprint(method),
            }
        )
    except BaseException:
        store.close()
        raise
    return store
