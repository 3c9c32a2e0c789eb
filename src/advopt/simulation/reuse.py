"""Events that were simulated before: by an earlier run, or by any program."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from advopt.data.readers.events import EventFile
from advopt.data.samples import Samples
from advopt.errors import InputError
from advopt.simulation.calling import Simulator
from advopt.simulation.fingerprint import fingerprint
from advopt.simulation.repeats import Check, check_store
from advopt.simulation.source import Block, EventSource
from advopt.simulation.store import EVENTS, REUSED, Store
from advopt.space import Params, Space


@dataclass
class Simulated(EventFile):
    """A file of events that the same simulator made elsewhere.

    Args:
        params: The parameter values that made them.
    """

    params: dict[str, Any] = field(default_factory=dict)


def reusable_blocks(
    sources: Sequence[str | Path | Simulated], simulator: Simulator, space: Space
) -> list[Block]:
    """The blocks that lie in the space, each one once."""
    blocks = {}
    for source in _listed(sources):
        for params, samples, size in _read(source, simulator, space):
            space.check_names(params, "events to reuse have the parameters")
            if (point := space.locate(params)) is not None:
                blocks[fingerprint(point, samples.values)] = Block(point, samples, size)
    if sources and not blocks:
        raise InputError("none of the events to reuse were simulated inside this space")
    return list(blocks.values())


def check_reused(sources: Sequence[str | Path | Simulated], events: EventSource) -> Iterator[Check | None]:
    """Repeat a call of each earlier run, at a point of the new space."""
    for directory in dict.fromkeys(Path(s) for s in _listed(sources) if not isinstance(s, Simulated)):
        with closing(Store(directory / EVENTS, read_only=True)) as store:
            inside = [r for r in store.simulated() if events.space.locate(r.params) is not None]
            if inside or any(events.space.locate(r.params) is not None for r in store.round(REUSED)):
                yield check_store(events, store, inside)


def _listed(sources: Any) -> Sequence[str | Path | Simulated]:
    return [sources] if isinstance(sources, str | Path | Simulated) else sources


def _read(
    source: str | Path | Simulated, simulator: Simulator, space: Space
) -> Iterator[tuple[Params, Samples, int]]:
    if isinstance(source, Simulated):
        yield source.params, Samples.of(*source.read()), 0
        return
    with closing(Store(Path(source) / EVENTS, read_only=True)) as store:
        if store.identity().get("simulator") != fingerprint(simulator):
            raise InputError(f"the events in {source} come from a different simulator, and cannot be reused")
        for request, samples in store.blocks():
            if set(request.params) != set(space.all_names):  # the simulator had its own value for the rest
                raise InputError(
                    f"events to reuse have the parameters {list(request.params)}, "
                    f"but the space has {space.all_names}"
                )
            yield request.params, samples, request.size
        for note in store.damage:
            logging.getLogger("advopt").warning(note)
