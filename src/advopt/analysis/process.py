"""One source of events, and how the parameters act on it."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

from advopt.data.samples import Samples
from advopt.errors import InputError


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
        self.source, self.name, self.weight, self.transform = source, name, weight, transform
        self.simulator = source if callable(source) else None
        try:
            if not isinstance(name, str | None):
                raise InputError("its name must be text")
            self.stored = None if callable(source) else _stored(source)
            self.params = None if params is None else self._names(params)
            self.rate = rate if rate is None or callable(rate) else _number(rate)
            if isinstance(self.rate, float) and not 0 <= self.rate < math.inf:
                raise InputError(
                    "its rate must be one finite number that is not negative, or a function of the "
                    f"parameters; got {rate!r:.80}"
                )
            self.cost = _number(cost)
            if not 0 < self.cost < math.inf:
                raise InputError(f"its cost must be a positive number, got {cost!r:.80}")
            for role, function in (("weight", weight), ("transform", transform)):
                if function is not None and not callable(function):
                    hint = "; give fixed weights as Samples(values, weights)" if role == "weight" else ""
                    raise InputError(
                        f"its {role} must be a function of (params, events), got {function!r:.80}{hint}"
                    )
        except InputError as error:
            who = "a process" if name is None else f"the process {name!r}"
            raise InputError(f"{who} cannot be used: {error}") from None

    @property
    def is_plain(self) -> bool:
        """Whether it is a simulator and nothing else."""
        settings = self.stored, self.params, self.rate, self.weight, self.transform
        return all(setting is None for setting in settings)

    def _names(self, params: Any) -> list[str]:
        if self.simulator is None:
            raise InputError(
                "`params` says what a simulator reads, but these events are stored; "
                "parameters act on them through `rate`, `weight` and `transform`"
            )
        names: list[Any] = (
            list(params) if hasattr(params, "__iter__") and not isinstance(params, str) else [None]
        )
        if not all(isinstance(name, str) for name in names):
            raise InputError(f"`params` must be a list of names, such as ['mass']; got {params!r}")
        return names


def _stored(source: Any) -> Samples:
    try:
        return Samples.of(source)
    except InputError as error:
        raise InputError(f"its source is neither a simulator nor usable events: {error}") from None


def _number(value: Any) -> float:
    """NaN for anything but one real number."""
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    return float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
