"""A run's directory: its store, and the files that the report and the user read."""

import json
import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

from advopt import seeds
from advopt.errors import InputError
from advopt.result import Result, Step
from advopt.samples import Samples
from advopt.simulation.source import EventSource
from advopt.simulation.store import EVENTS, Store, save_samples
from advopt.space import Space

RESULT, HISTORY, OBSERVED = "result.json", "history.jsonl", "observed.npz"
KEPT_VALUES = 5_000_000  # of the observed sample, for the report's plots


class RunDirectory:
    """Locks the directory, and refuses it if it holds a run with another identity."""

    def __init__(self, path: Path, space: Space, identity: Mapping[str, str]) -> None:
        try:
            json.dumps([getattr(parameter, "values", None) for parameter in space.parameters.values()])
        except TypeError as error:
            raise InputError(
                f"to be stored in a directory, choices must be text or numbers: {error}"
            ) from None
        self.path, self.store = path, Store(path / EVENTS)
        self._start = time.perf_counter()
        try:
            self.store.claim(identity)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.store.close()

    def finished(self, budget: int) -> Result | None:
        """The result, if it spent this budget."""
        result = Result.load(self.path / RESULT) if (self.path / RESULT).exists() else None
        return result if result and result.events == budget == self.store.charged() else None

    def begin(self, observed: Samples) -> None:
        rows = seeds.generator(0, "kept").permutation(len(observed))[
            : max(KEPT_VALUES // observed.values[0].size, 1000)
        ]
        rows.sort()
        save_samples(self.path / OBSERVED, observed[rows])
        (self.path / HISTORY).write_text("")

    def record(self, step: Step, source: EventSource) -> None:
        seconds = {"simulator": source.seconds, "total": time.perf_counter() - self._start}
        with (self.path / HISTORY).open("a", encoding="utf-8") as file:
            print(json.dumps(asdict(replace(step, seconds=seconds))), file=file)
