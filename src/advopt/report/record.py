"""What a run's directory holds, read without importing or unpickling anything from it."""

import json
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from advopt.data.histograms import Histograms
from advopt.data.samples import Samples
from advopt.errors import StoreError
from advopt.result import Result, Step
from advopt.simulation.runs import HISTORY, stored_observed, stored_result
from advopt.simulation.source import conformed
from advopt.simulation.store import EVENTS, REUSED, UNREADABLE, Failure, Request, Store

MAX_VALUES = 10_000_000  # of simulated events per histogram, which bounds the time and memory
MAX_EVENTS = 200_000  # more change nothing that the eye can see
MIN_EVENTS = 1000  # an unfinished run's small rounds are joined up to this many


@dataclass(frozen=True)
class Record:
    """A run, finished or not.

    Attributes:
        result: None until the run has finished.
        latest, first: Events of the last and the first round, if any, laid out as the observed ones.
    """

    name: str
    result: Result | None
    steps: list[Step]
    failures: list[Failure]
    observed: Samples | Histograms
    latest: Samples | None
    first: Samples | None

    @classmethod
    def read(cls, directory: Path) -> "Record":
        try:
            observed = stored_observed(directory)
            with closing(Store(directory / EVENTS, read_only=True)) as store:
                return cls._read(directory, store, observed)
        except UNREADABLE as error:
            raise StoreError(f"cannot read the run in {directory}: {type(error).__name__}: {error}") from None

    @classmethod
    def _read(cls, directory: Path, store: Store, observed: Samples | Histograms) -> "Record":
        # A last line with no end is still being written.
        lines = (directory / HISTORY).read_text(encoding="utf-8").split("\n")[:-1]
        steps = [Step(**json.loads(line)) for line in lines]
        result = stored_result(directory, store)
        rounds = list(takewhile(bool, map(store.round, count()))) or [store.round(REUSED)]
        if result:
            latest = _events(store, [_with_choices(rounds[-1], result.params)], observed)
        else:
            latest = _events(store, reversed(rounds), observed)
        first = _events(store, rounds[:1], observed)
        return cls(directory.resolve().name, result, steps, store.failures(), observed, latest, first)


def _with_choices(requests: list[Request], params: dict[str, Any]) -> list[Request]:
    """The calls that made the fitted discrete choices; all of them if none did."""
    discrete = {name: value for name, value in params.items() if not isinstance(value, float)}
    return [
        r for r in requests if all(r.params[name] == value for name, value in discrete.items())
    ] or requests


def _events(store: Store, rounds: Iterable[list[Request]], observed: Samples | Histograms) -> Samples | None:
    parts: list[Samples] = []
    width = observed.values[0].size if isinstance(observed, Samples) else len(observed)
    most = min(MAX_EVENTS, max(MAX_VALUES // width, MIN_EVENTS))
    for requests in rounds:
        for request in requests:
            if sum(map(len, parts)) < most and (samples := store.events(request.block)):
                parts.append(conformed(samples[:most], observed))
        if sum(map(len, parts)) >= MIN_EVENTS:
            break
    return Samples.concatenate(parts) if parts else None
