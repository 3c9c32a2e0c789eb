"""What pooled calibration asks of the observed side, be it events or histograms."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from advopt.data.samples import Samples
from advopt.inference.goodness import FitTest
from advopt.inference.likelihood import Likelihood
from advopt.inference.pool import Pool
from advopt.search.region import Region


class Learner(ABC):
    """Turns simulated blocks into a likelihood, and tests the fit.

    Attributes:
        dimension: How many numbers describe an event.
        observed_events: How many simulated events would be as precise as the data.
        blind: Whether the statistic has fewer outputs than there are real parameters.
        beyond: Whether the typical observed event lies outside the range of the simulated ones.
        metrics: Of the network, once one has been trained.
    """

    def __init__(self, dimension: int, observed_events: float) -> None:
        self.dimension, self.observed_events = dimension, observed_events
        self.blind, self.beyond = True, False
        self.metrics: dict[str, float] = {}

    @abstractmethod
    def learn(
        self, pool: Pool | None, region: Region, network_seed: int | None, steering: int | None
    ) -> Likelihood:
        """The likelihood in a region; a flat one if there is no pool to learn from.

        Args:
            network_seed: With one, the network is trained anew.
            steering: While the result only steers the search, how many observed events are enough.
        """

    @abstractmethod
    def test(
        self, likelihood: Likelihood, point: np.ndarray, near: Sequence[Samples], match: float
    ) -> FitTest:
        """Whether the simulator reproduces the data at a point.

        Args:
            near: Blocks of events that were simulated close to it.
            match: The probability of the mismatch that remains in the statistic.
        """

    def table(self, samples: Samples) -> np.ndarray:
        """The numbers that the fit reads from simulated events, one row each."""
        return samples.flat
