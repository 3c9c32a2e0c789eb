"""A config's `channels`. The keys are the arguments of `Channel` and of `Process`."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from advopt.analysis.channel import Channel
from advopt.analysis.process import Process
from advopt.cli.observed import Measured, read_samples
from advopt.cli.parsing import Section, as_typed
from advopt.data.readers.events import EventFile
from advopt.data.samples import Samples
from advopt.errors import InputError
from advopt.simulation.calling import Simulator
from advopt.simulation.program import Files
from advopt.space import Space


@dataclass(frozen=True)
class Product:
    """A rate such as 300 × mu."""

    constant: float
    names: tuple[str, ...]

    def __call__(self, params: Mapping[str, Any]) -> Any:
        return math.prod((params[name] for name in self.names), start=self.constant)


class ChannelReader:
    """A simulator that is written twice is built once, so that its processes share its events."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self._channels = Section(Channel, processes=as_typed, observed=as_typed, weights=as_typed)
        self._processes = Section(Process, source=as_typed, rate=as_typed)
        self._simulators, self._files = Section(source=Simulator), Section(source=EventFile)
        self._observed, self._rates = Section(observed=Measured), Section(rate=Callable[..., Any])
        self._stored: dict[str, Samples] = {}
        self._offline: dict[tuple[Files, str], Files] = {}

    def read(self, entries: Any) -> list[Channel]:
        return [self._channel(entry, title) for entry, title in _titled(entries, "channels", "channel")]

    def _channel(self, entry: Any, title: str) -> Channel:
        with _inside(title):
            options = self._channels.read(entry, required=("name", "processes", "observed"))
            processes = _titled(options["processes"], "processes", "process")
            options["processes"] = [self._process(*process) for process in processes]
            options["observed"], options["weights"] = self._data(
                options["observed"], options["weights"], options["processes"][0].simulator
            )
        return Channel(**options)

    def _data(self, observed: Any, weights: Any, simulator: Any) -> tuple[Any, Any]:
        """The data, and the weights that they do not carry yet."""
        if observed == []:
            return observed, weights
        if not isinstance(observed, dict):
            raise InputError("name a data file as `observed: {path: FILE}`, or give [] for no events")
        if isinstance(weights, str | int):
            if "weights" in observed:
                raise InputError("`weights` is given twice: in `observed` and beside it")
            observed, weights = observed | {"weights": weights}, None
        file = self._observed.read({"observed": observed})["observed"]
        if file.truth is not None or file.events is not None:
            raise InputError("pseudo-data are for one plain simulator; name a file, and see `advopt toys`")
        if not file.tables and not file.path:
            raise InputError("`observed` needs a `path`")
        return (file.histograms(simulator) or read_samples(file, allow_empty=True)), weights

    def _process(self, entry: Any, title: str) -> Process:
        with _inside(title):
            options = self._processes.read(entry, required=("source",))
            options["source"] = self._source(options["source"], options["name"])
            options["rate"] = self._rate(options["rate"])
        return Process(**options)

    def _source(self, source: Any, name: str | None) -> Any:
        if isinstance(source, str) and os.path.isfile(source):  # noqa: PTH113
            raise InputError(f"name a file of stored events as `source: {{path: {source}}}`")
        if isinstance(source, dict) and not {"class_path", "init_args"} & set(source):
            file = self._files.read({"source": source})["source"]
            if repr(file) not in self._stored:
                self._stored[repr(file)] = read_samples(file)
            return self._stored[repr(file)]
        if not isinstance(source, str | dict):
            raise InputError(f"its source is a simulator, or {{path: FILE}}; got {source!r:.80}")
        simulator = self._simulators.read({"source": source})["source"]
        if type(simulator) is not Files:
            return simulator
        own = Files(simulator.output, simulator.cut)  # only a name tells what will fill its files
        return self._offline.setdefault((simulator, name), own) if name else own

    def _rate(self, rate: Any) -> Any:
        if isinstance(rate, str) and rate in self.space.all_names:
            rate = [rate]
        if isinstance(rate, list):
            numbers = [factor for factor in rate if not isinstance(factor, str)]
            if not rate or any(type(number) not in (int, float) for number in numbers):
                raise InputError(f"a rate's factors are numbers and parameter names, got {rate!r:.80}")
            names = tuple(factor for factor in rate if isinstance(factor, str))
            return Product(math.prod(numbers), names) if names else math.prod(numbers)
        if isinstance(rate, str) and not ("." in rate and all(map(str.isidentifier, rate.split(".")))):
            raise InputError(
                f"its rate cannot be {rate!r}; give a number, a function's import path, or the factors of a "
                f"product as in [300, mu]. The parameters are {self.space.all_names}"
            )
        imported = isinstance(rate, str) or (isinstance(rate, dict) and "class_path" in rate)
        return self._rates.read({"rate": rate})["rate"] if imported else rate


def _titled(entries: Any, key: str, kind: str) -> list[tuple[Any, str]]:
    if not isinstance(entries, list) or not entries:
        raise InputError(f"`{key}` is a list, with a dash before each {kind}; got {entries!r:.80}")
    names = [entry.get("name") if isinstance(entry, dict) else None for entry in entries]
    return [(entry, f"{kind} {names[index] or index + 1!r}") for index, entry in enumerate(entries)]


@contextmanager
def _inside(title: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{title}: {error}") from None
