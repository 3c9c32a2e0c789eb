"""Whether a simulator is still the one that made some stored events, judged by repeating a stored call.

Its source cannot tell: it may read files, weights or installed code. A simulator that repeats itself must
give the stored events again. One that does not is compared in distribution, by two-sample Kolmogorov-Smirnov
tests. Those can show a change but never rule one out, so passing them leaves the events unconfirmed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from advopt.data.mixed import Ragged
from advopt.data.samples import Samples
from advopt.errors import StoreError
from advopt.simulation.calling import Fault, Simulator, call
from advopt.simulation.producers import Producer
from advopt.simulation.source import CALL_SIZE, EventSource
from advopt.simulation.store import Request, Store
from advopt.simulation.tables import Tables, content
from advopt.simulation.workers import CrashError
from advopt.space import Space

TRIES = 3  # of a call that fails, since it may do so by chance
DRIFT, LAST_DIGITS = (
    1e-5,
    4,
)  # other CPUs round otherwise: by this share of the spread, or so many last digits
SHARE, FEWEST_EVENTS, MOST_CALLS = 0.05, 256, 32  # of the stored events and calls, compared in distribution
FALSE_ALARM = 1e-6  # the chance of refusing an unchanged simulator that cannot repeat itself
GROSS, FEWEST_BINS = 6.0, 3  # errors by which half of a table's bins may differ, if it has so many
UNCONFIRMED = "Unconfirmed events"
WAIVER = "If you know that it is the same simulator, set `check` to false"


@dataclass(frozen=True)
class Check:
    """What repeating stored calls showed, in words, and whether it confirms the events."""

    text: str
    confirmed: bool


def check_store(
    source: EventSource, store: Store, requests: Sequence[Request] | None = None, owner: int = 0
) -> Check | None:
    """Repeat calls of a store with one of the source's simulators, outside its budget.

    Args:
        requests: Those to choose among; by default all of the owner's, in a store of the source's space.

    Raises:
        StoreError: If the simulator has changed.
    """
    if requests is None:  # JSON has turned a choice's tuples into lists
        requests = [
            replace(r, params=source.params(r.point, owner)) for r in store.simulated() if r.owner == owner
        ]
        if not requests:
            return None
    repeater = _Repeater(source, store, producer := source.producers[owner])
    # More events show more. Of equal calls, the last is nearest to the estimate.
    sizes = [request.size for request in requests]
    limit = max(min(CALL_SIZE, SHARE * sum(sizes)), min(sizes, default=0))
    ordered = sorted(
        requests, key=lambda request: (request.size > limit, abs(request.size - limit), -request.block)
    )
    reason = "none of their calls can be repeated" + (f" with {producer.title}" if producer.label else "")
    for request in (chosen := _covering(ordered, source.space, store)):
        stored = store.events(request.block)
        if stored is not None and not _same(repeater.repeat(request, 1)[0], stored):
            if _same(*repeater.repeat(request, 2)):
                raise repeater.refusal(f"the call at {request.params} now gives other events")
            repeater.compare_distributions(ordered)
            reason = (
                f"{producer.title} does not repeat its events from a seed, so a small change would go unseen"
            )
            break
    else:
        if chosen:
            return Check(f"Checked: {producer.title} still gives its stored events. {repeater.cost}", True)
    return Check(f"{UNCONFIRMED} in {store.path.parent}: {reason}. {repeater.cost} {WAIVER}.", False)


def _covering(requests: Sequence[Request], space: Space, store: Store) -> list[Request]:
    """The first call that has events, and the first for each value of a choice, whose code may differ."""
    choices = [name for name, ordered in zip(space.names, space.ordered, strict=True) if not ordered]
    choices = [name for name in choices if requests and name in requests[0].params]
    chosen: list[Request] = []
    for request in requests:
        new = any(all(request.params[name] != other.params[name] for other in chosen) for name in choices)
        if (new or not chosen) and len(chosen) < MOST_CALLS and store.events(request.block):
            chosen.append(request)
    return chosen or [request for request in requests[:1] if store.events(request.block) is not None]


class _Repeater:
    """Makes stored calls again, and counts what that costs."""

    def __init__(self, source: EventSource, store: Store, producer: Producer) -> None:
        self.source, self.store, self.producer, self.events = source, store, producer, 0

    @property
    def cost(self) -> str:
        return f"Repeating stored calls took {self.events:,} events, outside the budget."

    def refusal(self, evidence: str) -> StoreError:
        whose = f" for {self.producer.label}" if self.producer.label else ""
        return StoreError(
            f"{self.store.path} holds the events of a different simulator{whose}: {evidence}. "
            f"Choose another directory, or restore what changed. {WAIVER}"
        )

    def repeat(self, request: Request, times: int) -> list[Samples]:
        for _ in range(TRIES):
            [outcomes] = self._run([request], times)
            if not (faults := [outcome for outcome in outcomes if isinstance(outcome, Fault)]):
                return outcomes
        raise self.refusal(f"the call at {request.params} now fails ({faults[0].cause})")

    def compare_distributions(self, requests: Sequence[Request]) -> None:
        from scipy.stats import ks_2samp

        sizes = np.cumsum([request.size for request in requests])
        count = min(int(sizes.searchsorted(max(SHARE * sizes[-1], FEWEST_EVENTS))) + 1, MOST_CALLS)
        outputs = [
            (stored, new)
            for request, [new] in zip(requests, self._run(requests[:count], 1), strict=False)
            if isinstance(new, Samples) and new and (stored := self.store.events(request.block))
        ]
        if any(isinstance(output, Tables) for pair in outputs for output in pair):
            if name := next(filter(None, (_changed_table(*pair) for pair in outputs)), None):
                raise self.refusal(f"its table {name!r} has changed by more than its errors allow")
            return
        pairs = [(_features(stored), _features(new)) for stored, new in outputs]
        for name in (names := pairs[0][0] if pairs else {}):
            old, new = (np.concatenate([pair[side].get(name, []) for pair in pairs]) for side in (0, 1))
            if not len(new) or ks_2samp(old, new, method="asymp").pvalue < FALSE_ALARM / len(names):
                raise self.refusal(f"its {name} now has another distribution")

    def _run(self, requests: Sequence[Request], times: int) -> list[list[Any]]:
        source, timeout = self.source, self.source.policy.timeout
        self.events += times * sum(request.size for request in requests)
        calls = [
            (self.producer.caller(self.store.events(r.block)), r.params, r.size, r.seed, times)
            for r in requests
        ]
        done = dict(source.workers.run(_calls, calls, timeout and times * timeout))
        return [[Fault(str(done[i]))] if isinstance(done[i], CrashError) else done[i] for i in sorted(done)]


def _calls(simulator: Simulator, params: dict[str, Any], size: int, seed: int, times: int) -> list[Any]:
    """All in one process: a generator that is seeded on import would repeat itself in two new ones."""
    return [call(simulator, params, size, seed) for _ in range(times)]


def _same(first: Samples, second: Samples) -> bool:
    """Whether the events agree but for rounding and their order, which threads may change."""
    if not first or not second:
        return len(first) == len(second)
    if isinstance(first, Tables) or isinstance(second, Tables):
        a, b = content(first), content(second)
        alike = list(getattr(first, "tables", ())) == list(getattr(second, "tables", ()))
        return alike and a.shape == b.shape and np.allclose(a, b, rtol=DRIFT, atol=0, equal_nan=True)
    if (first.values.shape, first.columns) != (second.values.shape, second.columns):
        return False
    a, b = (np.column_stack([samples.flat, samples.event_weights]) for samples in (first, second))
    epsilon = np.finfo(np.result_type(first.values.dtype, np.float32)).eps
    tolerance = DRIFT * a.std(axis=0) + LAST_DIGITS * epsilon * np.abs(a).max(axis=0)
    return bool(
        (np.abs(a - b) <= tolerance).all()
        or (np.abs(a[np.lexsort(a.T)] - b[np.lexsort(b.T)]) <= tolerance).all()
    )


def _changed_table(stored: Samples, new: Samples) -> str | None:
    """The first that differs grossly. Its bins may be correlated, so they count as one."""
    before, after = (getattr(output, "tables", {}) for output in (stored, new))
    for name in before | after:
        if (
            name not in before
            or name not in after
            or not np.array_equal(before[name].edges, after[name].edges)
        ):
            return name
        errors = np.hypot(before[name].errors, after[name].errors)
        known = (before[name].errors > 0) & (after[name].errors > 0)
        pulls = (before[name].values - after[name].values)[known] / errors[known]
        if len(pulls) >= FEWEST_BINS and np.median(np.abs(pulls)) > GROSS:
            return name
    return None


def _features(samples: Samples) -> Mapping[str, np.ndarray]:
    """One number per event for each name. A list counts by its length and its sum."""
    features = {"weight": samples.event_weights}
    for name, column in samples.observables().items():
        if isinstance(column, Ragged):
            features[f"number of {name}"] = column.sizes
            features[f"sum of {name}"] = np.bincount(column.events, column.entries, len(column))
        else:
            features[f"column {name}"] = column
    return features
