"""What `calibrate` asks of a method."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from advopt.errors import InputError
from advopt.result import Observer, Result
from advopt.simulation.source import EventSource
from advopt.space import Space


class Method(ABC):
    """Settings only: one instance can serve many runs."""

    @abstractmethod
    def minimum_budget(self, space: Space) -> int:
        """A smaller budget is refused before anything is simulated."""

    def minimum_calls(self, space: Space, axes: np.ndarray | None = None) -> int:
        """A smaller cap on the calls is refused. With several simulators, `axes` says what each one reads."""
        raise InputError(f"{type(self).__name__} cannot plan for a cap on `calls`; Pooled() can")

    @abstractmethod
    def run(self, source: EventSource, observed: Any, seed: int, observer: Observer) -> Result:
        """Spend the source's budget, telling the observer about each round. Check settings first.

        Args:
            observed: `Samples`. Only `Pooled` is given `Histograms` too.
        """
