"""A channel's data beside its processes: records that results store and reports draw."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Stack:
    """One column's histogram, or one table, with k bins and p processes.

    Attributes:
        label: Of the axis.
        unit: What the values are, such as "events".
        edges: Shape (k, 2).
        data, errors: Shape (k,).
        before, after: Each process's part (p, k): at the prior's centre, and at the best fit.
        band: The standard deviation (k,) of the total after the fit.
    """

    label: str
    unit: str
    edges: np.ndarray
    data: np.ndarray
    errors: np.ndarray
    before: np.ndarray
    after: np.ndarray
    band: np.ndarray


@dataclass(frozen=True, eq=False)
class Yields:
    """Of one channel.

    Attributes:
        observed: The sum of its events' weights; None for tables.
        expected: Each process's count at the best fit, by name; without rates, its share of the events.
        simulated: The events that each process generated, or has stored.
        p_value: Of its own fit test.
    """

    name: str
    observed: float | None
    expected: dict[str, float]
    simulated: dict[str, int]
    p_value: float
    stacks: list[Stack]

    @classmethod
    def restore(cls, fields: dict[str, Any]) -> "Yields":
        """From its fields, as JSON gives them back."""
        stacks: list[dict[str, Any]] = [
            {name: np.array(value) if isinstance(value, list) else value for name, value in stack.items()}
            for stack in fields["stacks"]
        ]
        restored: dict[str, Any] = fields | {"stacks": [Stack(**stack) for stack in stacks]}
        return cls(**restored)
