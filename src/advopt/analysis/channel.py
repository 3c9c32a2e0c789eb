"""One data set, and the processes that add up to it."""

from collections.abc import Sequence
from typing import Any

from advopt.analysis.process import Process
from advopt.data.histograms import Histograms
from advopt.data.readers.selection import Selection
from advopt.data.samples import Samples


class Channel:
    """Channels share parameters by name, and must not share observed events.

    Args:
        observed: Events or histograms. With rates, there may be any number of events, and even none.
        where: A cut such as "100 < m < 160", on the data and on the transformed events alike.
        weights: One per observed event.

    Attributes:
        observed: The tables, or the events that pass the cut.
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
        self.name, self.processes = name, list(processes)
        self.selection = None if where is None else Selection(where)
        self.observed = observed if isinstance(observed, Histograms) else Samples.of(observed, weights)
        if self.selection and isinstance(self.observed, Samples):
            self.observed = self.observed[self.selection(self.observed.observables())]  # type: ignore[arg-type]

    @property
    def has_rates(self) -> bool:
        return self.processes[0].rate is not None

    @property
    def labels(self) -> list[str]:
        """A name for each process."""
        return [process.name or f"process {number}" for number, process in enumerate(self.processes, 1)]
