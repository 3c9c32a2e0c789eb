"""Stand-in observed data from the simulator itself, for closure tests."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from advopt import seeds
from advopt.errors import InputError
from advopt.samples import Samples
from advopt.simulation.fingerprint import fingerprint
from advopt.simulation.source import EventSource, Simulator
from advopt.simulation.store import Store
from advopt.space import Space


def pseudo_data(
    simulator: Simulator,
    space: Mapping[str, Any] | Space,
    truth: Mapping[str, Any],
    events: int,
    *,
    seed: int = 0,
    workers: int = 1,
    path: Path | None = None,
    on_progress: Callable[[int], None] = lambda spent: None,
) -> Samples:
    """Events at known parameters, independent of those that a calibration with the same seed simulates.

    They stand for real data, so no budget pays for them. With a `path`, they are stored and made only once.
    """
    space = Space(space)
    if set(truth) != set(space.names):
        raise InputError(f"the truth names {list(truth)}, but the space has {space.names}")
    if events < 1:
        raise InputError(f"pseudo-data need at least one event, got {events}")
    try:
        point = space.encode(truth)
    except (TypeError, ValueError):
        point = None
    if point is None or not ((point >= 0) & (point <= 1)).all():
        raise InputError(f"the truth {dict(truth)} is not in {space}")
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
            store=store,
            on_progress=on_progress,
        )
        return source.sample(point, events)
