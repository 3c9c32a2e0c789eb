"""One of a run's simulators: which parameters it is told, and how its events must be laid out."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from advopt.data.detected import Detected
from advopt.data.histograms import Histograms
from advopt.data.samples import Samples
from advopt.errors import InputError
from advopt.simulation.calling import Fault, Simulator, bare, check_simulator
from advopt.simulation.fingerprint import fingerprint
from advopt.simulation.program import PARENT, Files
from advopt.simulation.staged import Staged
from advopt.simulation.tables import Tables
from advopt.space import Params, Space


@dataclass(eq=False)
class Producer:
    """Only its simulator is sent to workers.

    Args:
        reference: Events whose layout it must match, or tables whose observables it must give; by default,
            its own first block.
        names: The parameters that it is told; by default, all.
        label: What messages call it, in a run of channels.
        whole: Keep lists of particles as they come, and do not pack them as the reference's are.
        inspect: Sees its first events, once they are stored, and may raise.
        processes: The names of those that it serves, which no other producer has.
        staged: Whether a `Staged` simulator makes its cheap events too.
        measured: The tables that it is compared with; by default, its reference's.
    """

    simulator: Simulator
    reference: Samples | Histograms | None = None
    names: Sequence[str] | None = None
    label: str = ""
    whole: bool = False
    inspect: Callable[[Samples], None] | None = None
    processes: Sequence[str] = ()
    staged: bool = False
    measured: Histograms | None = None
    _singly: bool = field(default=False, init=False)
    _tabulated: bool | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if isinstance(self.reference, Histograms):
            self.measured = self.reference

    @property
    def cheap(self) -> int:
        """How many cheap events it makes for each that the budget counts."""
        return own.cheap if self.staged and isinstance(own := bare(self.simulator), Staged) else 0

    def caller(self, like: Samples | None = None) -> Simulator:
        """What to call for new events, or to repeat the call that gave these."""
        staged = self.staged if like is None else isinstance(like, Detected)
        if not (staged and isinstance(own := bare(self.simulator), Staged)):
            return self.simulator
        return partial(own.both, singly=like.singly if isinstance(like, Detected) else self._singly)

    def note(self, events: Detected) -> None:
        """After a round. A detector that does not tell which events it keeps then gets them one by one."""
        if events.parents is None and not self._singly and bare(self.simulator).singly is None:
            self._singly = True
            logging.getLogger("advopt").warning(
                "`detect` leaves out events, so it now gets one at a time. To avoid that, let it return a "
                "column `%s` with the positions of those that it keeps.",
                PARENT,
            )

    @property
    def is_offline(self) -> bool:
        """Whether it cannot be called from here."""
        return type(self.simulator) is Files

    @property
    def returns_tables(self) -> bool:
        """Whether it is known to fill histograms itself: it says so, has done so, or the data need that."""
        tables = self.measured.tables if self.measured else []
        declared = getattr(self.simulator, "returns_tables", False) is True
        return declared or bool(self._tabulated) or any(table.normalization == "whole" for table in tables)

    @property
    def title(self) -> str:
        return f"the simulator of {self.label}" if self.label else "the simulator"

    @property
    def nothing(self) -> Samples:
        """No events, in its layout."""
        return self.reference[:0] if isinstance(self.reference, Samples) else Samples(np.zeros(0))

    def own(self, params: Params) -> Params:
        return {name: value for name, value in params.items() if self.names is None or name in self.names}

    def check(self, space: Space) -> None:
        try:
            check_simulator(self.simulator, space if self.names is None else space.part(self.names))
        except InputError as error:
            raise InputError(f"{self.label}: {error}") if self.label else error from None

    def digest(self) -> str:
        """What ties a store to it: the simulator's fingerprint, then a colon and that of any `names`."""
        told = "" if self.names is None else f":{fingerprint(sorted(self.names))}"
        return fingerprint(self.simulator) + told

    def signed(self, fault: Fault) -> Fault:
        """The fault, saying whose it is."""
        return Fault(f"{self.label}: {fault.cause}", fault.detail, fault.bad_events) if self.label else fault

    def conform(self, samples: Samples) -> Samples:
        if self._tabulated not in (None, tabulated := isinstance(samples, Tables)):
            raise InputError("some of its calls return events, and others histograms")
        self._tabulated = tabulated
        if tabulated and (self.whole or self.reference is None):  # `inspect` matches them to the channels'
            return samples
        if self.reference is None:
            if samples.is_mixed and not self.whole:  # it has no fixed layout
                return samples
            self.reference = samples
        if self.whole and isinstance(self.reference, Samples):
            return _alike(samples, self.reference)
        return conformed(samples, self.reference)

    def accept(self, samples: Samples) -> None:
        if samples and self.inspect:
            self.inspect(samples)
            self.inspect = None


def producers_of(
    simulator: Simulator | list[Producer], reference: Samples | Histograms | None = None
) -> list[Producer]:
    several = isinstance(simulator, list) and all(isinstance(one, Producer) for one in simulator)
    return simulator if several else [Producer(simulator, reference)]  # type: ignore[return-value, arg-type]


def conformed(samples: Samples, observed: Samples | Histograms) -> Samples:
    """Simulated events as a method needs them: laid out as the observed ones, or whole to fill tables."""
    if isinstance(samples, Tables):
        if isinstance(observed, Samples):
            raise InputError("it holds histograms, so the observed data must be `Histograms` too")
        samples.aligned(observed)
        return samples
    if isinstance(observed, Samples):
        return samples.matching(observed)
    observed.check(samples)
    return samples


def _alike(samples: Samples, first: Samples) -> Samples:
    if not any(events.is_mixed or events.is_list for events in (samples, first)):
        return samples.matching(first)
    if (own := list(samples.observables())) != (expected := list(first.observables())):
        raise InputError(f"the columns are {own}, but {expected} are expected")
    return samples
