"""Stand-in observed data from the simulator itself, for closure tests."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from advopt import seeds
from advopt.data.histograms import Histogram, Histograms
from advopt.data.histograms.paths import matching
from advopt.data.readers.binned.files import Table
from advopt.data.samples import Samples
from advopt.errors import InputError, SimulatorError
from advopt.simulation.calling import Simulator
from advopt.simulation.fingerprint import fingerprint
from advopt.simulation.repeats import check_store
from advopt.simulation.source import EventSource, Policy
from advopt.simulation.store import Store
from advopt.simulation.tables import PLAINLY_COUNTS, Tables, entries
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
    tables: Sequence[Table | Mapping[str, Any]] = (),
    theory: float = 0.0,
) -> Samples | Histograms:
    """Events at known parameters, independent of those that a calibration with the same seed simulates.

    They stand for real data, so no budget pays for them. With a `path`, they are stored and made only once.
    With `check`, one stored call is then repeated, as in `calibrate`. The truth may leave out fixed
    parameters.

    A simulator that returns histograms gives `Histograms` with this `theory`. `tables` chooses among them by
    `key`, and may set their `weight`, `range`, `normalization` and `density`.
    """
    try:
        chosen = [table if isinstance(table, Table) else Table(**table) for table in tables]
    except TypeError as error:
        raise InputError(f"`tables` lists dicts of a table's fields: {error}") from None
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
        if isinstance(samples, Tables):
            return _measured(samples, chosen, theory)
        if chosen or theory:
            raise InputError(
                "`tables` and `theory` are for a simulator that returns histograms, and not events"
            )
        return samples


def _measured(output: Tables, chosen: Sequence[Table], theory: float) -> Histograms:
    """As observed data: the chosen tables, or all that hold anything. Bins with no error are left out.

    Plain counts become a shape, since their total says only how many events there were.
    """
    filled = [name for name, own in output.tables.items() if (own.errors > 0).any()]
    tables = []
    for table in chosen or [Table(key=name) for name in filled]:
        if len(found := matching(table.key or "", output.tables)) != 1:
            raise InputError(f"the key {table.key!r} must match one of {list(output.tables)!r:.400}")
        own, (low, high) = output.tables[found[0]], table.range or (-np.inf, np.inf)
        centres, kind = own.edges.mean(axis=1), table.normalization
        known = (centres >= low) & (centres <= high) & np.isfinite(centres) & (own.errors > 0)
        scale = len(output) if kind == "event" and entries(own) else 1
        tables.append(
            Histogram(
                found[0],
                own.edges,
                np.where(known, own.values, np.nan) / scale,
                own.errors / scale,
                normalization="area" if kind == "whole" and entries(own) >= PLAINLY_COUNTS else kind,
                density=table.density if own.density is None else own.density,
                weight=table.weight,
            )
        )
    return Histograms(tables, theory)
