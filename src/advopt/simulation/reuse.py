"""Events that were simulated before: by an earlier run, or by any program."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from advopt.data.readers.events import EventFile
from advopt.data.samples import Samples
from advopt.errors import InputError
from advopt.simulation.calling import Simulator
from advopt.simulation.fingerprint import fingerprint
from advopt.simulation.producers import Producer, producers_of
from advopt.simulation.professor.runs import ProfessorRuns
from advopt.simulation.repeats import Check, check_store
from advopt.simulation.source import Block, EventSource
from advopt.simulation.store import EVENTS, REUSED, Request, Store
from advopt.simulation.tables import content
from advopt.space import Params, Space

OTHER_VALUES = 64  # tried for the parameters that a simulator is not told, until the constraint allows one


@dataclass
class Simulated(EventFile):
    """A file of events that the same simulator made elsewhere.

    Args:
        params: The parameter values that made them.
        process: The name of the process whose simulator made them, unless `params` show it.
        generated: How many events the simulator was asked for, if it has a cut. Rates need that.
    """

    params: dict[str, Any] = field(default_factory=dict)
    process: str | None = None
    generated: int | None = None


Sources = Sequence[str | Path | Simulated | ProfessorRuns]
Found = tuple[int, Request, Samples]
"""Whose events they are in the new run, the call that made them, and the events."""


def reusable_blocks(
    sources: Sources,
    simulator: Simulator | list[Producer],
    space: Space,
    note: Callable[[str], None] = lambda text: None,
) -> list[Block]:
    """The blocks that lie in the space, each one once. `note` is told which runs of a scan were skipped."""
    blocks, producers = {}, producers_of(simulator)
    for source in _listed(sources):
        found: Iterable[Found]
        if isinstance(source, ProfessorRuns):
            found = _scan(source, producers, space, note)
        elif isinstance(source, Simulated):
            found = [_file(source, producers, space)]
        else:
            found = _run(source, producers, space)
        for owner, request, samples in found:
            if (point := _located(request.params, space)) is not None:
                numbers = content(samples) if samples else request.seed
                blocks[owner, fingerprint(point, numbers)] = Block(point, samples, request.size, owner)
    if sources and not blocks:
        raise InputError("none of the events to reuse were simulated inside this space")
    return list(blocks.values())


def check_reused(sources: Sources, events: EventSource) -> Iterator[Check | None]:
    """Repeat a call of each simulator of each earlier run, at a point of the new space."""
    for directory in dict.fromkeys(Path(s) for s in _listed(sources) if isinstance(s, str | Path)):
        with closing(Store(directory / EVENTS, read_only=True)) as store:
            for old, new in _owners(store, events.producers, events.space).items():
                inside, inherited = (
                    [r for r in requests if r.owner == old and _located(r.params, events.space) is not None]
                    for requests in (store.simulated(), store.round(REUSED))
                )
                if (inside or inherited) and not events.producers[new].is_offline:
                    yield check_store(events, store, inside, new)


def _listed(sources: Any) -> Sources:
    return [sources] if isinstance(sources, str | Path | Simulated | ProfessorRuns) else sources


def _located(params: Params, space: Space) -> np.ndarray | None:
    """An allowed point with these values. The parameters that they leave out make no difference."""
    others = [np.full(len(space), 0.5)]
    if space.constraint is not None and not set(space.names) <= set(params):
        others += list(space.interior[:OTHER_VALUES])
    points = (space.locate(space.decode(other) | params) for other in others)
    return next((point for point in points if point is not None), None)


def _file(file: Simulated, producers: list[Producer], space: Space) -> Found:
    _refuse_scan(Path(file.path))
    parts = {
        owner: space.part(producer.own(dict.fromkeys(space.all_names)))
        for owner, producer in enumerate(producers)
        if file.process is None or file.process in producer.processes
    }
    if len(parts) > 1:
        parts = {
            o: part for o, part in parts.items() if set(part.names) <= set(file.params) <= set(part.all_names)
        }
    if len(parts) != 1:
        raise InputError(
            f"it is not plain which simulator made {file.path}: give the `params` that it was told, and as "
            f"`process` one of {[name for producer in producers for name in producer.processes]}"
        )
    [(owner, part)], samples = parts.items(), Samples.of(*file.read())
    part.check_names(file.params, "events to reuse have the parameters")
    if (
        file.generated is None
        and producers[owner].whole
        and getattr(producers[owner].simulator, "cut", False) is True
    ):
        raise InputError(
            f"{producers[owner].title} has a cut, so say how many events were `generated` for {file.path}"
        )
    if (size := len(samples) if file.generated is None else file.generated) < len(samples):
        raise InputError(f"{file.path} holds {len(samples):,} events, but `generated` is {size:,}")
    return owner, Request(0, np.zeros(0), file.params, size, 0), samples


def _refuse_scan(path: Path) -> None:
    if not (path / EVENTS).exists() and any(path.glob("*/params.dat")):
        raise InputError(f"{path} is a scan; reuse it as the class `advopt.ProfessorRuns`")


def _scan(
    runs: ProfessorRuns, producers: list[Producer], space: Space, note: Callable[[str], None]
) -> Iterator[Found]:
    owners = [o for o, p in enumerate(producers) if runs.process is None or runs.process in p.processes]
    if len(owners) != 1:
        names = [name for producer in producers for name in producer.processes]
        raise InputError(f"say which `process` made the scan in {runs.path}: one of {names}")
    producer = producers[owners[0]]
    if producer.measured is None:
        raise InputError(
            f"the scan in {runs.path} holds histograms, so the observed data must be `Histograms`"
        )
    scan = runs.read(space.part(producer.own(dict.fromkeys(space.all_names))), producer.measured)
    for text in scan.notes:
        logging.getLogger("advopt").warning(text)
        note(text)
    for params, tables in scan.runs:
        yield owners[0], Request(0, np.zeros(0), params, len(tables), 0), tables


def _run(directory: str | Path, producers: list[Producer], space: Space) -> Iterator[Found]:
    _refuse_scan(Path(directory))
    with closing(Store(Path(directory) / EVENTS, read_only=True)) as store:
        owners = _owners(store, producers, space)
        # A call whose events were all cut still tells of a yield.
        for request, samples in store.blocks(empty=any(producer.whole for producer in producers)):
            if request.owner in owners:
                yield owners[request.owner], request, samples
        for note in store.damage:
            logging.getLogger("advopt").warning(note)


def _owners(store: Store, producers: list[Producer], space: Space) -> dict[int, int]:
    """For the simulators of an earlier run, their positions in the new one."""
    told = {request.owner: list(request.params) for request in (*store.round(REUSED), *store.simulated())}
    digests = [fingerprint(producer.simulator) for producer in producers]
    names = [list(producer.own(dict.fromkeys(space.all_names))) for producer in producers]
    same = [
        (old, new)
        for old, stored in enumerate(store.identity().get("simulator", "").split())
        for new, digest in enumerate(digests)
        if stored.partition(":")[0] == digest
    ]
    if not same:
        raise InputError(
            f"the events in {store.path.parent} come from a different simulator, and cannot be reused"
        )
    owners: dict[int, int] = {}
    for old, new in same:
        # For a parameter that it was not told, a simulator had its own value.
        if (
            set(told.get(old, names[new])) == set(names[new])
            and old not in owners
            and new not in owners.values()
        ):
            owners[old] = new
    if not owners:
        old, new = same[0]
        reader = f"{producers[new].title} is told" if producers[new].label else "the space has"
        raise InputError(f"events to reuse have the parameters {told[old]}, but {reader} {names[new]}")
    return owners
