"""Stand-in observed data from the simulator itself, for closure tests."""

import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from advopt import seeds
from advopt.data.samples import Samples
from advopt.errors import InputError, SimulatorError
from advopt.simulation.calling import Simulator
from advopt.simulation.fingerprint import fingerprint
from advopt.simulation.repeats import check_store
from advopt.simulation.source import EventSource, Policy
from advopt.simulation.store import Store
from advopt.space import Constraint, Space


def pseudo_data(
    simulator: Simulator,
    space: Mapping[str, Any] | Space,
    truth: Mapping[str, Any],
    events: int,
    *,
    constraint: Constraint | None = None,
    seed: int = 0,
    workers: int = 1,
    path: Path | None = None,
    check: bool = True,
    on_progress: Callable[[int], None] = lambda spent: None,
) -> Samples:
    """Events at known parameters, independent of those that a calibration with the same seed simulates.

    They stand for real data, so no budget pays for them. With a `path`, they are stored and made only once.
    With `check`, one stored call is then repeated, as in `calibrate`. The truth may leave out fixed
    parameters.
    """
    space = Space(space, constraint)
    space.check_names(truth, "the truth names")
    if events < 1:
        raise InputError(f"pseudo-data need at least one event, got {events}")
    if (point := space.locate(truth)) is None:
        broken = "" if space.constraint is None else ", or breaks the constraint"
        raise InputError(f"the truth {dict(truth)} is not in {space}{broken}")
    with ExitStack() as stack:
        store = stack.enter_context(closing(Store(path))) if path else None
        if store:
            recipe = repr((space, point.tolist(), events, seed))
            store.claim({"simulator": fingerprint(simulator), "pseudo-data": recipe})
        source = EventSource(
            simulator,
            space,
            budget=events,
            seed=seeds.derive(seed, "pseudo-data"),
            workers=workers,
            policy=Policy(retries=0),
            store=store,
            on_progress=on_progress,
        )
        stack.enter_context(closing(source))
        checked = check_store(source, store) if store and check else None
        if store:
            store.forget_failures(store.unfinished())
        samples = source.sample(point, events)
        for note in [*(store.damage if store else []), *([checked.text] if checked else [])]:
            logging.getLogger("advopt").warning("Pseudo-data. %s", note)
        if source.failures:
            raise SimulatorError(f"the pseudo-data are incomplete. {source.failures[0]}")
        return samples
