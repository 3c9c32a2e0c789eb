"""Whether a process can give what its channel observes."""

from typing import Any

import numpy as np
import torch

from advopt import seeds
from advopt.analysis.channel import ROWS, Channel
from advopt.analysis.functions import Functions, Tensors, tensors
from advopt.analysis.process import Process
from advopt.analysis.trials import INSIDE, Inconclusive, Trial
from advopt.data.histograms import Histograms
from advopt.data.names import matches
from advopt.data.samples import Samples
from advopt.errors import InputError
from advopt.simulation.tables import Tables
from advopt.space import Space

TRIED_EVENTS = 256  # of a source, with the extremes of each column
TRIED_POINTS, TRIED_CORNERS = 8, 16  # for a weight or a transform
CLOSELY = 3  # points at which slopes are tested; a kink may spoil one


class ProcessCheck:
    """Each method raises an InputError that names the channel and the process.

    Args:
        points: From `survey`.

    Attributes:
        read: The parameters that the rate, the weight and the transform have been seen to read.
    """

    def __init__(self, channel: Channel, process: Process, space: Space, points: np.ndarray) -> None:
        self.channel, self.process, self.space, self.points = channel, process, space, points
        self.label, self.name = channel.title(process), channel.labels[channel.processes.index(process)]
        self.read: dict[str, set[str]] = {"rate": set(), "weight": set(), "transform": set()}

    def before_simulating(self) -> None:
        process = self.process
        try:
            if unknown := [name for name in process.params or () if name not in self.space.all_names]:
                raise InputError(f"its `params` name {unknown}, but the space has {self.space.all_names}")
            if getattr(process.simulator, "returns_tables", False) is True:
                self._try_tables(None)
            if callable(process.rate):
                trial = Trial("rate", process.rate, self.space)
                trial.run(self.points, CLOSELY)
                self.read["rate"] |= trial.read
            if process.stored is None:
                self._try_stand_in()
            else:
                self._try_stored(self.channel.named(process.stored))
        except InputError as error:
            raise InputError(f"{self.label}: {error}") from error.__cause__

    def on_simulated(self, samples: Samples) -> None:
        try:
            if isinstance(samples, Tables):
                self._try_tables(samples)
            else:
                self._try_source(self.channel.named(samples))
        except InputError as error:
            raise InputError(f"{self.label}: {error}") from error.__cause__

    def _try_tables(self, tables: Tables | None) -> None:
        """Histograms that a simulator fills itself can only be compared as they are."""
        process, channel = self.process, self.channel
        settings = {name: getattr(process, name) for name in ("rate", "weight", "transform")}
        if given := [
            name for name, value in (settings | {"where": channel.selection}).items() if value is not None
        ]:
            raise InputError(f"its simulator returns histograms, and `{given[0]}` needs events")
        if not isinstance(channel.observed, Histograms):
            raise InputError(
                "its simulator returns histograms, so the observed data must be `Histograms` too"
            )
        if tables is not None:
            tables.aligned(channel.observed)

    def _trials(self, events: Tensors, stand_in: bool) -> list[Trial]:
        functions = {"weight": self.process.weight, "transform": self.process.transform}
        return [
            Trial(role, f, self.space, events, stand_in) for role, f in functions.items() if f is not None
        ]

    def _run(self, trial: Trial) -> list[str]:
        """The columns that it returns, if it is a transform."""
        corners = self.points[INSIDE:]
        chosen = np.unique(np.linspace(0, len(corners) - 1, TRIED_CORNERS).astype(int))
        output = trial.run(np.vstack([self.points[:TRIED_POINTS], corners[chosen]]), CLOSELY)
        self.read[trial.role] |= trial.read
        return list(output) if trial.role == "transform" else []

    def _try_stand_in(self) -> None:
        """A simulator's columns are unknown, so the observed ones stand for them."""
        observed, asked, returned = self.channel.observed, set(), []
        self._check_rows(None)
        for trial in self._trials(tensors(_stand_in(self.channel)), stand_in=True):
            try:
                returned += self._run(trial)
            except Inconclusive:
                self.read[trial.role] |= set(self.space.names)
                return
            asked |= set(trial.made_up)
        if isinstance(observed, Histograms):
            return
        names = list(observed.observables()) if observed.is_rows else []
        words = sorted(name for name in asked if not str(name).isdigit())
        if words and not observed.columns and not set(names) <= set(returned):
            raise InputError(
                f"its functions read the columns {words}, but the observed events have no names to match "
                "them; give the observed events as a data frame or a dict"
            )
        self._check_returned(returned, [*names, *asked], "the observed columns and those that it reads")

    def _try_stored(self, stored: Samples) -> None:
        if stored.event_weights.sum() <= 0:
            raise InputError("its events' weights must add up to a positive number")
        self._try_source(stored)
        if self.channel.selection and len(self.channel.processes) == 1:
            functions, columns = Functions(self.process, self.space), stored.observables()
            for point in torch.tensor(
                self.points[:TRIED_POINTS] if self.process.transform else self.points[:1]
            ):
                moved = functions.transformed(point[None], tensors(columns))
                if self.channel.passes(columns | {n: c[0].numpy() for n, c in moved.items()}, "it").any():
                    return
            raise InputError(
                f"none of its {len(stored):,} events pass the cut {self.channel.selection.text!r}"
            )

    def _try_source(self, samples: Samples) -> None:
        self._check_rows(samples)
        observed, process = self.channel.observed, self.process
        if process.weight is None and process.transform is None and self.channel.selection is None:
            self._check_match(samples[:TRIED_EVENTS])
            return
        few = samples[_telling(samples)]
        columns, returned = few.observables(), []
        for trial in self._trials(tensors(columns), stand_in=False):
            returned += self._run(trial)
        wanted = list(observed.observables()) if isinstance(observed, Samples) else _observables(observed)
        if isinstance(observed, Histograms):
            wanted += [str(name) for table in observed.tables for name in table.filling.names]
        wanted += self.channel.selection.names if self.channel.selection else []
        self._check_returned(returned, [*wanted, *columns], "the observed columns and the source's")
        columns |= {name: np.zeros(len(few)) for name in returned}
        if self.channel.selection:
            self.channel.passes(columns, "its events")
        if isinstance(observed, Histograms):
            self._check_match(Samples.of(columns) if returned and few.columns else few)
        elif not observed.columns and not set(observed.observables()) <= set(returned):
            self._check_match(few)  # by position, so the widths must agree
        elif missing := [name for name in observed.observables() if not matches(name, list(columns))]:
            raise InputError(f"its events lack the observed columns {missing}; they have {list(columns)}")

    def _check_match(self, samples: Samples) -> None:
        observed = self.channel.observed
        try:
            observed.check(samples) if isinstance(observed, Histograms) else samples.matching(observed)
        except InputError as error:
            hint = (
                "" if len(observed) else "; give no events as an empty frame or array with the right columns"
            )
            raise InputError(f"its events do not match the observed data: {error}{hint}") from None

    def _check_rows(self, source: Samples | None) -> None:
        users = {"weight": self.process.weight, "transform": self.process.transform}
        used = [
            name for name, user in (users | {"where": self.channel.selection}).items() if user is not None
        ]
        binned = isinstance(self.channel.observed, Histograms)
        for whose, events in (("the observed", self.channel.observed), ("its", source)):
            if used and isinstance(events, Samples) and not (events.is_rows or (binned and events.is_mixed)):
                raise InputError(f"`{used[0]}` {ROWS}, but {whose} events are {events.kind}")

    @staticmethod
    def _check_returned(returned: list[str], known: list[str], what: str) -> None:
        if unknown := [name for name in returned if name not in known]:
            raise InputError(
                f"its transform returns the unknown columns {unknown}; "
                f"{what} are {list(dict.fromkeys(known))}"
            )


def _observables(tables: Histograms) -> list[str]:
    return [table.name if table.observable is None else str(table.observable) for table in tables.tables]


def _telling(samples: Samples) -> np.ndarray:
    """Rows to try a function on: some from all over, and those where a column is extreme."""
    plain = [column for column in samples.observables().values() if isinstance(column, np.ndarray)]
    extremes = [pick(column) for column in plain for pick in (np.argmin, np.argmax)]
    return np.unique(np.r_[np.linspace(0, len(samples) - 1, TRIED_EVENTS), extremes].astype(int))


def _stand_in(channel: Channel) -> dict[str, Any]:
    """The observed columns, or else values that such columns may have."""
    observed, rng = channel.observed, seeds.generator(0, "stand-in")
    if isinstance(observed, Histograms):
        ranges = [(table.edges[0, 0], table.edges[-1, 1]) for table in observed.tables]
        return {
            n: rng.uniform(*ends, TRIED_EVENTS)
            for n, ends in zip(_observables(observed), ranges, strict=True)
        }
    if not observed.is_rows:
        return {}
    if observed:
        return observed[np.resize(_telling(observed), TRIED_EVENTS)].observables()
    return {name: rng.uniform(0.1, 0.9, TRIED_EVENTS) for name in observed.observables()}
