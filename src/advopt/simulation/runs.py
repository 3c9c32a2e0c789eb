"""A run's directory: its store, and the files that the report and the user read."""

import json
import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from advopt import seeds
from advopt.data.histograms import Histograms
from advopt.data.samples import Samples
from advopt.errors import InputError, StoreError
from advopt.result import Result, Step
from advopt.simulation.source import EventSource
from advopt.simulation.store import EVENTS, Store, load_samples, save_samples
from advopt.space import Space

RESULT, HISTORY, OBSERVED, TABLES = "result.json", "history.jsonl", "observed.npz", "histograms.json"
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

    def begin(self, observed: Samples | Histograms) -> None:
        if isinstance(observed, Histograms):
            observed.save(self.path / TABLES, continued=self.store.charged() > 0)
        else:
            (self.path / TABLES).unlink(missing_ok=True)  # of a run that never got any events
            kept = max(KEPT_VALUES // observed.values[0].size, 1000)
            rows = np.sort(seeds.generator(0, "kept").permutation(len(observed))[:kept])
            save_samples(self.path / OBSERVED, observed[rows])
        (self.path / HISTORY).write_text("")

    def record(self, step: Step, source: EventSource) -> None:
        seconds = {"simulator": source.seconds, "total": time.perf_counter() - self._start}
        with (self.path / HISTORY).open("a", encoding="utf-8") as file:
            print(json.dumps(asdict(replace(step, seconds=seconds))), file=file)


def stored_observed(directory: Path) -> Samples | Histograms:
    """The tables of the run in a directory, or the part of its observed events that it keeps."""
    if (directory / TABLES).is_file():
        return Histograms.restore(json.loads((directory / TABLES).read_text(encoding="utf-8")))
    if not (directory / OBSERVED).is_file():
        raise StoreError(f"{directory} holds no calibration: there is no {OBSERVED} or {TABLES}")
    return load_samples(directory / OBSERVED)
