"""One call of a simulator, and the checks on what it returns."""

import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from advopt.data.detected import Detected
from advopt.data.samples import Samples
from advopt.errors import InputError, SimulatorError
from advopt.simulation.tables import Tables, tables_in
from advopt.space import Params, Space

Simulator = Callable[..., Any]
"""`simulate(params, n, rng)`, returning n events, or the `Histograms` that they fill."""

TAIL = 2000  # characters of standard error, or of a traceback, that are kept
MAX_SEED = 900_000_000  # Pythia's limit, which also fits any program's 32-bit seed


@dataclass(frozen=True)
class Fault:
    """Why a call gave no events.

    Attributes:
        detail: The end of standard error, or of the traceback.
        bad_events: Whether it did give events, but unusable ones.
    """

    cause: str
    detail: str = ""
    bad_events: bool = False


class ProgramError(SimulatorError):
    """A simulator's own account of its failure."""

    def __init__(self, cause: str, detail: str = "", bad_events: bool = False) -> None:
        super().__init__(cause)
        self.detail, self.bad_events = detail, bad_events


class WithCut:
    """Marks a simulator that generates n events and returns only those that pass a selection.

    All n are charged to the budget. It can be used as a decorator.
    """

    cut = True

    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator

    def check_space(self, space: Space) -> None:
        check_simulator(self.simulator, space)

    def __call__(self, params: Params, n: int, rng: np.random.Generator) -> Any:
        return self.simulator(params, n, rng)


def bare(simulator: Any) -> Any:
    """Without a `WithCut` around it."""
    return simulator.simulator if isinstance(simulator, WithCut) else simulator


def check_simulator(simulator: Simulator, space: Space) -> None:
    """Refuse what cannot work, before any event is made. A simulator may add its own `check_space`."""
    if not callable(simulator):
        raise InputError(f"the simulator must be a function of (params, n, rng), got {simulator!r}")
    if hasattr(simulator, "check_space"):
        simulator.check_space(space)


def integer_seed(rng: np.random.Generator) -> int:
    """For a simulator that takes a number. Never 0, which often means the clock."""
    return int(rng.integers(1, MAX_SEED))


def call(simulator: Simulator, params: Params, size: int, seed: int) -> Samples | Fault:
    try:
        output = simulator(dict(params), size, np.random.default_rng(seed))
    except ProgramError as error:
        return Fault(str(error), error.detail[-TAIL:], error.bad_events)
    except (Exception, SystemExit) as error:
        return Fault(f"{type(error).__name__}: {error}", traceback.format_exc()[-TAIL:])
    if isinstance(output, Detected):  # each stage's output has been checked
        return output
    return checked(output, size, getattr(simulator, "cut", False) is True)


def checked(output: Any, size: int, cut: bool) -> Samples | Fault:
    """All of a call's events, or none: dropping the bad ones would bias the fit."""
    if (tables := tables_in(output)) is not None:
        return Tables.filled(tables, size)
    if isinstance(output, Tables):  # it knows its events, of which a generator may lose a few
        wrong = f"it was asked for {size} events, but its tables hold {len(output)}"
        return output if 0 < len(output) <= size else Fault(wrong)
    columns = output.values() if isinstance(output, Mapping) else [output]
    if cut and all(hasattr(column, "__len__") and not len(column) for column in columns):
        return Samples(np.zeros(0))
    try:
        samples = Samples.of(output)
    except InputError as error:
        return Fault(f"its output cannot be used: {error}", bad_events=True)
    if len(samples) > size or (len(samples) < size and not cut):
        hint = "; a simulator with a selection cut must say so" if len(samples) < size else ""
        returned = f"{len(samples)} (shape {samples.values.shape})"
        return Fault(f"it was asked for {size} events, but returned {returned}{hint}")
    return samples[np.arange(len(samples))]  # a copy: a simulator may fill the same buffer on every call
