"""What `calibrate` asks of a method."""

from abc import ABC, abstractmethod
from typing import Any

from advopt.result import Observer, Result
from advopt.simulation.source import EventSource
from advopt.space import Space


class Method(ABC):
    """Settings only: one instance can serve many runs."""

    @abstractmethod
    def minimum_budget(self, space: Space) -> int:
        """A smaller budget is refused before anything is simulated."""

    @abstractmethod
    def run(self, source: EventSource, observed: Any, seed: int, observer: Observer) -> Result:
        """Spend the source's budget, telling the observer about each round. Check settings first.

        Args:
            observed: `Samples`. Only `Pooled` is given `Histograms` too.
        """
