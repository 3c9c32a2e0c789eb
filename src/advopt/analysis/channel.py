"""One data set, and the processes that add up to it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from advopt.analysis.process import Process
from advopt.data import observed as checks
from advopt.data.readers.selection import Selection
from advopt.data.samples import Samples
from advopt.errors import InputError

ROWS = "needs events that are table rows, with one number in each column"


class Channel:
    """Channels share parameters by name, and must not share observed events.

    Args:
        observed: Events or histograms. With rates, there may be any number of events, and even none.
        where: A cut such as "100 < m < 160", on the data and on the transformed events alike.
        weights: One per observed event.

    Attributes:
        observed: The tables, or the events that pass the cut. Events without column names take those of a
            stored source of the same width.
        uncut: The tables or events as they were given.
        selection: The cut, if there is one.
    """

    def __init__(
        self,
        name: str,
        processes: Sequence[Process],
        observed: Any,
        where: str | None = None,
        weights: Any = None,
    ) -> None:
        if not isinstance(name, str) or not name:
            raise InputError(f"a channel's first argument is its name, as text; got {name!r:.80}")
        self.name = name
        try:
            self.processes = _listed(processes)
            self._check_processes()
            if not isinstance(where, str | None):
                raise InputError(f"`where` is text such as '100 < m < 160', got {where!r:.80}")
            self.selection = None if where is None else Selection(where)
            self.uncut = checks.read(observed, weights, allow_empty=self.has_rates)
            self.observed = self._cut(self.uncut) if isinstance(self.uncut, Samples) else self.uncut
            checks.check(self.observed, self.has_rates)
        except InputError as error:
            raise InputError(f"channel {name!r}: {error}") from None

    @property
    def has_rates(self) -> bool:
        return self.processes[0].rate is not None

    @property
    def labels(self) -> list[str]:
        """A name for each process."""
        return [process.name or f"process {number}" for number, process in enumerate(self.processes, 1)]

    def title(self, process: Process) -> str:
        """What messages call one of its processes."""
        name = f"process {process.name!r}" if process.name else self.labels[self.processes.index(process)]
        return f"{name} in channel {self.name!r}"

    def named(self, samples: Samples) -> Samples:
        """A source's events, under the names by which its functions, the cut and the data know the columns.

        If only one of the source and the data has names, and their widths agree, the data's count.
        """
        observed = self.observed
        if isinstance(observed, Samples) and _by_position(samples, observed):
            return Samples(samples.values, samples.weights, observed.columns)
        return samples

    def passes(self, columns: Mapping[str, Any], whose: str) -> np.ndarray:
        """Which events with these columns pass the cut, which must exist."""
        assert self.selection
        if missing := [name for name in self.selection.names if name not in columns]:
            raise InputError(f"`where` reads {missing}, but the columns of {whose} are {list(columns)}")
        if lists := [name for name in self.selection.names if not isinstance(columns[name], np.ndarray)]:
            raise InputError(f"`where` {ROWS}, but {lists} of {whose} hold lists")
        return self.selection({name: columns[name] for name in self.selection.names})

    def _check_processes(self) -> None:
        labels = self.labels
        if repeated := [label for label in labels if labels.count(label) > 1]:
            raise InputError(f"two processes are named {repeated[0]!r}; give each its own `name`")
        lacking = [label for label, p in zip(labels, self.processes, strict=True) if p.rate is None]
        if lacking and len(labels) > 1:
            raise InputError(f"to be added up, each process needs a `rate`, but {lacking} have none")

    def _cut(self, events: Samples) -> Samples:
        stored = [process.stored for process in self.processes if process.stored is not None]
        if not len(events) and events.event_shape == (1,) and not events.columns:
            events = self._blank(stored)
        for source in stored:
            if not events.columns and _by_position(source, events):
                events = Samples(events.values, events.weights, source.columns)
        if self.selection is None:
            return events
        if not events.is_rows:
            raise InputError(f"`where` {ROWS}, but the observed ones are {events.kind}")
        return events[self.passes(events.observables(), "the observed events")]

    def _blank(self, stored: list[Samples]) -> Samples:
        """`[]` does not show its columns. They are the stored events' common ones, or else the cut's."""
        if stored and not (stored[0].is_rows and stored[0].columns):
            return Samples(stored[0].values[:0], None, stored[0].columns)
        names = list(stored[0].columns or ()) if stored else self.selection.names if self.selection else []
        names = [n for n in dict.fromkeys(names) if all(n in (s.columns or [n]) for s in stored)]
        return Samples(np.zeros((0, len(names) or 1)), None, names or None)


def _listed(processes: Any) -> list[Process]:
    listed = list(processes) if isinstance(processes, list | tuple) else [processes]
    if not listed or not all(isinstance(process, Process) for process in listed):
        raise InputError(f"its processes must be a list of Process objects, got {processes!r:.200}")
    return listed


def _by_position(first: Samples, second: Samples) -> bool:
    alike = first.is_rows and first.event_shape == second.event_shape
    return alike and bool(first.columns) != bool(second.columns)
