"""What a run's directory holds, read without importing or unpickling anything from it."""

import json
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from advopt.data.histograms import Histograms
from advopt.data.samples import Samples
from advopt.errors import StoreError
from advopt.result import Result, Step
from advopt.simulation.producers import conformed
from advopt.simulation.runs import HISTORY, LOSSES, OBSERVED, RESULT, TABLES, stored_observed, stored_result
from advopt.simulation.store import EVENTS, REUSED, UNREADABLE, Request, Store
from advopt.simulation.tables import Tables, merged

MAX_VALUES = 10_000_000  # of simulated events per histogram, which bounds the time and memory
MAX_EVENTS = 200_000  # more change nothing that the eye can see
MIN_EVENTS = 1000  # an unfinished run's small rounds are joined up to this many
NEAR = 1.5  # errors: reused calls within this distance stand for the fit


@dataclass(frozen=True)
class Record:
    """A run, finished or not.

    Attributes:
        result: None until the run has finished.
        failures: As in a result.
        observed: None in a run of channels, whose result holds all that is drawn.
        latest, first: Events of the last and the first round, if any, laid out as the observed ones.
    """

    name: str
    result: Result | None
    steps: list[Step]
    failures: list[dict[str, Any]]
    observed: Samples | Histograms | None = None
    latest: Samples | None = None
    first: Samples | None = None

    @classmethod
    def read(cls, directory: Path) -> "Record":
        try:
            others = any((directory / name).exists() for name in (OBSERVED, TABLES, LOSSES))
            if not others and (directory / HISTORY).is_file():
                run = cls._of_channels(directory)
                if not run.result or run.result.channels:
                    return run
            observed = stored_observed(directory)
            with closing(Store(directory / EVENTS, read_only=True)) as store:
                return cls._of_store(directory, store, observed)
        except UNREADABLE as error:
            raise StoreError(f"cannot read the run in {directory}: {type(error).__name__}: {error}") from None

    @classmethod
    def _of_channels(cls, directory: Path) -> "Record":
        """A finished one needs no store, which may have been deleted or left behind."""
        if (directory / RESULT).is_file() and not (directory / EVENTS).is_file():
            result = Result.load(directory / RESULT)
            return cls(directory.resolve().name, result, _steps(directory), result.failures)
        with closing(Store(directory / EVENTS, read_only=True)) as store:
            return cls._of_store(directory, store, None)

    @classmethod
    def _of_store(cls, directory: Path, store: Store, observed: Samples | Histograms | None) -> "Record":
        steps, result = _steps(directory), stored_result(directory, store)
        run = cls(directory.resolve().name, result, steps, [failure.record() for failure in store.failures()])
        if observed is None:
            return run
        own = list(takewhile(bool, map(store.round, count())))
        rounds = own or [store.round(REUSED)]
        if result:
            calls = _with_choices(rounds[-1], result.params)
            latest = _events(store, [calls if own else _nearest(calls, result)], observed)
        else:
            latest = _events(store, reversed(rounds), observed)
        return replace(run, observed=observed, latest=latest, first=_events(store, rounds[:1], observed))

    @property
    def events(self) -> int:
        """Simulated so far."""
        return self.result.events if self.result else self.steps[-1].events if self.steps else 0


def _steps(directory: Path) -> list[Step]:
    # A last line with no end is still being written.
    lines = (directory / HISTORY).read_text(encoding="utf-8").split("\n")[:-1]
    return [Step(**json.loads(line)) for line in lines]


def _nearest(requests: list[Request], result: Result) -> list[Request]:
    """The calls near the fit, and at least the nearest few. Reused ones may lie anywhere in the ranges."""
    names = [
        name for name, value in result.params.items() if isinstance(value, float) and result.errors[name]
    ]
    if not requests or not names:
        return requests
    offsets = [
        [(r.params[name] - result.params[name]) / result.errors[name] for name in names] for r in requests
    ]
    distances = np.sqrt(np.mean(np.square(offsets), axis=1))
    return [requests[index] for index in distances.argsort()[: max(np.sum(distances < NEAR), 3)]]


def _with_choices(requests: list[Request], params: dict[str, Any]) -> list[Request]:
    """The calls that made the fitted discrete choices; all of them if none did."""
    discrete = {name: value for name, value in params.items() if not isinstance(value, float)}
    return [
        r for r in requests if all(r.params[name] == value for name, value in discrete.items())
    ] or requests


def _events(store: Store, rounds: Iterable[list[Request]], observed: Samples | Histograms) -> Samples | None:
    parts: list[Samples] = []
    tables: list[Tables] = []
    width = observed.values[0].size if isinstance(observed, Samples) else len(observed)
    most = min(MAX_EVENTS, max(MAX_VALUES // width, MIN_EVENTS))
    for requests in rounds:
        for request in requests:
            if sum(map(len, parts)) < most and (samples := store.events(request.block)):
                if isinstance(samples, Tables):
                    tables.append(samples)
                else:
                    parts.append(conformed(samples[:most], observed))
        if tables:
            return merged(tables)
        if sum(map(len, parts)) >= MIN_EVENTS:
            break
    return Samples.concatenate(parts) if parts else None
