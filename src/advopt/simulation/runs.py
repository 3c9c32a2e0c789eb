"""A run's directory: its store, and the files that the report and the user read."""

import json
import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from advopt import seeds
from advopt.data.histograms import Histograms
from advopt.data.samples import Samples
from advopt.errors import InputError, StoreError
from advopt.result import Result, Step
from advopt.result.result import RESULT
from advopt.result.statistics import beside
from advopt.simulation.source import EventSource
from advopt.simulation.store import EVENTS, UNREADABLE, Store, load_samples, save_samples
from advopt.space import Space

HISTORY, OBSERVED, TABLES = "history.jsonl", "observed.npz", "histograms.json"
REPORT, LOSSES, STATISTIC = "report.html", "losses", beside(Path(RESULT)).name
KEPT_VALUES = 5_000_000  # of the observed sample, for the report's plots


class DamageError(StoreError):
    """A file that the run can make again is unreadable."""


class RunDirectory:
    """Locks the directory, and refuses it if it holds a run with another identity.

    Attributes:
        damage: What was found broken so far, in words.
    """

    def __init__(self, path: Path, space: Space, identity: Mapping[str, str]) -> None:
        try:
            json.dumps([getattr(parameter, "values", None) for parameter in space.parameters.values()])
        except TypeError as error:
            raise InputError(
                f"to be stored in a directory, choices must be text or numbers: {error}"
            ) from None
        if (path / LOSSES).is_dir():
            raise StoreError(f"{path} holds a minimization, whose result would be lost; choose another")
        self.path, self.store = path, Store(path / EVENTS)
        self.damage = self.store.damage
        self._start = time.perf_counter()
        try:
            self.store.claim(identity)
            if self.store.is_empty():  # what is left of a run whose store was deleted is not this run's
                for name in (RESULT, STATISTIC, REPORT):
                    (path / name).unlink(missing_ok=True)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.store.close()

    def finished(self, budget: int, model: Any = None) -> Result | None:
        """The result, if it spent this budget. Not that of channels, whose functions may have been edited."""
        try:
            result = stored_result(self.path, self.store, model)
        except DamageError:
            self.damage.append(f"Damaged result: {self.path / RESULT} was unreadable, and was made again.")
            return None
        return (
            result
            if result and not result.channels and result.events == budget == self.store.charged()
            else None
        )

    def lacks_report(self) -> bool:
        """Whether the report is missing, cut short, or older than the result."""
        report = self.path / REPORT
        return not (
            report.is_file()
            and report.stat().st_mtime_ns > (self.path / RESULT).stat().st_mtime_ns
            and report.read_bytes().rstrip().endswith(b"</html>")
        )

    def begin(self, observed: Samples | Histograms | None) -> None:
        """Without `observed`, it is a run of channels, whose result and report are always made anew."""
        if observed is None:
            for name in (RESULT, STATISTIC, REPORT, OBSERVED, TABLES):
                (self.path / name).unlink(missing_ok=True)
        else:
            self.keep(observed)
        (self.path / HISTORY).write_text("")

    def keep(self, observed: Samples | Histograms) -> None:
        """Write what the report needs of the observed data."""
        if isinstance(observed, Histograms):
            observed.save(self.path / TABLES, continued=self.store.charged() > 0)
        else:
            (self.path / TABLES).unlink(missing_ok=True)  # of a run that never got any events
            kept = max(KEPT_VALUES // observed.values[0].size, 1000)
            rows = np.sort(seeds.generator(0, "kept").permutation(len(observed))[:kept])
            save_samples(self.path / OBSERVED, observed[rows])
        (self.path / HISTORY).touch()

    def record(self, step: Step, source: EventSource) -> None:
        seconds = {"simulator": source.seconds, "total": time.perf_counter() - self._start}
        with (self.path / HISTORY).open("a", encoding="utf-8") as file:
            print(json.dumps(asdict(replace(step, seconds=seconds))), file=file)


def stored_result(directory: Path, store: Store, model: Any = None) -> Result | None:
    """The result in a directory, unless its run has gone on since, or has lost calls."""
    if not (path := directory / RESULT).exists():
        return None
    try:
        json.loads(path.read_bytes())
        result = Result.load(path, model)
    except UNREADABLE as error:
        raise DamageError(f"{path} is damaged: {error}. Repeat its run's command to make it again") from None
    return result if store.charged() <= result.events and not store.waiting() else None


def stored_observed(directory: Path) -> Samples | Histograms:
    """The tables of the run in a directory, or the part of its observed events that it keeps."""
    path = directory / (TABLES if (directory / TABLES).is_file() else OBSERVED)
    if not path.is_file():
        raise StoreError(f"{directory} holds no calibration: there is no {OBSERVED} or {TABLES}")
    try:
        return (
            load_samples(path) if path.name == OBSERVED else Histograms.restore(json.loads(path.read_bytes()))
        )
    except UNREADABLE as error:
        raise DamageError(f"{path} is damaged: {error}. Repeat its run's command to make it again") from None
