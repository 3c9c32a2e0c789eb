"""A simulator in two stages: a cheap generator, and then an expensive detector."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from advopt.data import lists
from advopt.data.detected import Detected, described
from advopt.data.mixed import Ragged
from advopt.data.samples import Samples
from advopt.errors import InputError, import_extra
from advopt.simulation.calling import Fault, ProgramError, Simulator, bare, check_simulator, checked
from advopt.simulation.program import PARENT, Program
from advopt.simulation.pythia.adapter import Pythia
from advopt.simulation.tables import Tables
from advopt.space import Params, Space

MAX_CHEAP = 1 << 26  # values that one call keeps; the store takes a gigabyte in one piece


class Staged:
    """The budget counts the events that `detect` is given. Many more cheap ones take out most of their noise.

    Called as a plain simulator, it generates only the events that it detects.

    Args:
        generate: A simulator, `generate(params, n, rng)`. Its columns can include a fast simulation's.
        detect: `detect(params, events, rng)`, or a `Program` that reads `{input}`. It returns the events in
            their order. If it leaves some out, a column `parent` can give the others' positions.
        cheap: `generate` makes this many times the budget.
        singly: Whether `detect` gets one event at a time. By default it does where nothing else would tell
            which events it has kept.
    """

    cut = True
    generate: Simulator
    detect: Any
    cheap: int
    singly: bool | None

    def __init__(
        self, generate: Simulator, detect: Callable[..., Any], cheap: float = 100, singly: bool | None = None
    ) -> None:
        for name, stage, arguments in ("generate", generate, "n"), ("detect", detect, "events"):
            if not callable(stage):
                raise InputError(f"`{name}` must be a function of (params, {arguments}, rng), got {stage!r}")
        if isinstance(bare(detect), Pythia | Staged) or isinstance(bare(generate), Staged):
            raise InputError("the stages are functions or Programs, and the first may be Pythia")
        if isinstance(cheap, bool) or not isinstance(cheap, Real) or not 1 <= cheap < np.inf:
            raise InputError(f"`cheap` must be a number of at least 1, got {cheap!r}")
        self.generate, self.detect, self.cheap, self.singly = generate, bare(detect), int(cheap), singly

    def identity(self) -> Any:
        return self.generate, self.detect, self.cheap, self.singly

    def check_space(self, space: Space) -> None:
        first, second = ([n for n in space.all_names if _reads(s, n)] for s in (self.generate, self.detect))
        if unread := [name for name in space.all_names if name not in (*first, *second)]:
            raise InputError(f"neither stage is told the parameters {unread}")
        check_simulator(self.generate, space.part(first))
        if isinstance(self.detect, Program):
            self.detect.check_detector(space)

    def __call__(self, params: Params, n: int, rng: np.random.Generator) -> Samples:
        events = self.both(params, n, rng, cheap=1)
        return Samples(events.values, events.weights, events.columns)

    def both(
        self, params: Params, n: int, rng: np.random.Generator, singly: bool = False, cheap: int | None = None
    ) -> Detected:
        """Detect n events, chosen at random among the cheap ones."""
        asked, told = n * (cheap or self.cheap), {k: v for k, v in params.items() if _reads(self.generate, k)}
        output = self.generate(told, asked, rng)
        generated = _accepted("generate", output, asked, getattr(self.generate, "cut", False) is True)
        if not generated:
            none = np.zeros((0, 1), int)
            return Detected(generated.values, cheap=none, positions=none, parents=none[:, 0])
        given, numbers = min(n, len(generated)), described(generated)
        each = max(min(len(generated) // given, MAX_CHEAP // (given * numbers[0].size)), 1)
        rows = rng.permutation(len(generated))[: given * each].reshape(given, each)
        # After the generator's own cut, each event stands for its share of all that were asked for.
        weights = generated.event_weights[rows] * (len(generated) * n / (asked * given))
        uneven, program = bool(np.ptp(weights)), isinstance(self.detect, Program)
        if self.singly is None:
            singly = singly or (uneven and getattr(self.detect, "cut", True))
        else:
            singly = self.singly

        if program:
            output = generated
        elif isinstance(bare(self.generate), Pythia | Program):
            output = _opened(generated)
        events, parents = self._detected(params, _chosen(output, rows[:, 0]), given, singly, rng)
        if parents is None and uneven:
            raise ProgramError(
                f"`detect` leaves out some weighted events; let a column `{PARENT}` tell which it keeps"
            )
        own = events.event_weights * (weights[0, 0] if parents is None else weights[parents, 0])
        return Detected(
            events.values,
            None if (own == 1).all() else own,
            events.columns,
            cheap=numbers[rows],
            cheap_weights=None if (weights == 1).all() else weights,
            positions=rows.astype(np.min_scalar_type(len(generated))),
            parents=parents,
            singly=singly,
        )

    def _detected(
        self, params: Params, events: Any, count: int, singly: bool, rng: np.random.Generator
    ) -> tuple[Samples, np.ndarray | None]:
        """The detector's output, and the position of each one's parent if that is known."""
        detect = self.detect.detect if isinstance(self.detect, Program) else self.detect
        cut = getattr(self.detect, "cut", True)
        if not singly:
            return _traced(_accepted("detect", detect(dict(params), events, rng), count, cut), count)
        outputs = [detect(dict(params), _chosen(events, np.array([row])), rng) for row in range(count)]
        parts = [_traced(_accepted("detect", output, 1, cut), 1)[0] for output in outputs]
        if len({part.event_shape for part in parts if part}) > 1:  # a list on its own looks like a matrix
            parts = [Samples.of_lists(list(p.values), p.weights) if p.values.ndim == 3 else p for p in parts]
        return Samples.concatenate([*filter(None, parts)] or parts[:1]), np.flatnonzero([*map(len, parts)])


def _reads(stage: Any, name: str) -> bool:
    return not isinstance(own := bare(stage), Pythia | Program) or own.reads(name)


def _accepted(stage: str, output: Any, size: int, cut: bool) -> Samples:
    if isinstance(outcome := checked(output, size, cut), Fault):
        raise ProgramError(f"in `{stage}`, {outcome.cause}", bad_events=outcome.bad_events)
    if isinstance(outcome, Tables):
        raise ProgramError(f"`{stage}` must return events, and not histograms")
    return outcome


def _opened(samples: Samples) -> Any:
    """In a usual container: an array, a data frame, or with lists Awkward's records."""
    import pandas as pd

    if not (samples.is_list or samples.is_mixed):
        return pd.DataFrame(samples.values, columns=samples.columns) if samples.columns else samples.values
    if samples.is_list and lists.multiplicities(samples.values).max() > lists.MAX_SLOTS:
        raise ProgramError(
            f"a plain list keeps only {lists.MAX_SLOTS} of an event's particles; "
            "let `generate` also return a column with one number per event"
        )
    awkward = import_extra("awkward", "pythia")
    columns = samples.observables().items()
    return awkward.Array(
        {k: awkward.unflatten(c.entries, c.sizes) if isinstance(c, Ragged) else c for k, c in columns}
    )


def _chosen(events: Any, rows: np.ndarray) -> Any:
    """A copy of some events, in the same container. Their weights are applied afterwards."""
    if isinstance(events, Samples):
        return replace(events[rows], weights=None)
    if isinstance(events, Mapping):
        return {name: _chosen(column, rows) for name, column in events.items()}
    if isinstance(events, Sequence):
        return [events[row] for row in rows]
    if hasattr(events, "iloc"):
        return events.iloc[rows].reset_index(drop=True)
    return events.take(rows) if hasattr(events, "num_rows") else events[rows]


def _traced(events: Samples, given: int) -> tuple[Samples, np.ndarray | None]:
    """Without their column of parents, and that column."""
    if PARENT not in (events.columns or ()) or events.is_list:
        return events, np.arange(len(events)) if len(events) in (0, given) else None
    columns = events.observables()
    parents = np.asarray(columns.pop(PARENT))
    if not np.isin(parents, np.arange(given)).all() or len(np.unique(parents)) < len(parents):
        raise ProgramError(
            f"the column `{PARENT}` must hold distinct positions, from 0, among the {given} events "
            "that `detect` was given"
        )
    return Samples.of(columns, events.weights), parents.astype(int)
