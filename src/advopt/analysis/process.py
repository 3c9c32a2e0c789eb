"""One source of events, and how the parameters act on it."""

from collections.abc import Callable, Sequence
from typing import Any

from advopt.data.samples import Samples


class Process:
    """Its expected count in a channel is `rate` times the mean weight per generated event, after cuts.

    Args:
        source: A simulator, or stored events in any form that `observed` takes.
        params: The names that the simulator reads; by default, all.
        rate: A number, or a torch function of the parameters. Without one, only shapes are fitted.
        weight: A torch function of `(params, events)` that gives a factor per event.
        transform: A torch function of `(params, events)` that gives the observed columns that it changes.
        cost: Of one simulated event, relative to other processes.
        name: For reports.

    Attributes:
        simulator, stored: The source; the other one is None.
    """

    def __init__(
        self,
        source: Any,
        params: Sequence[str] | None = None,
        rate: float | Callable[..., Any] | None = None,
        weight: Callable[..., Any] | None = None,
        transform: Callable[..., Any] | None = None,
        cost: float = 1.0,
        name: str | None = None,
    ) -> None:
        self.source, self.params, self.cost, self.name = source, params, cost, name
        self.rate, self.weight, self.transform = rate, weight, transform
        self.simulator = source if callable(source) else None
        self.stored = None if callable(source) else Samples.of(source)
