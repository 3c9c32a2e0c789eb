"""What a run asks of each channel: to learn a term from the events so far, and to test the fit."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from advopt.data.samples import Samples
from advopt.emulators.region import Region
from advopt.inference.ascent import Density
from advopt.inference.response import Response
from advopt.inference.slopes import Slopes
from advopt.inference.term import Term
from advopt.simulation.source import Block
from advopt.summaries.score import Score
from advopt.summaries.summary import FitTest


@dataclass(frozen=True)
class Lesson:
    """The state of a run.

    Attributes:
        blocks, regions: For each simulator, the blocks that did not fail, and the region to learn in.
        recent: The blocks of the last round.
        outline: Points that fill the regions.
        draws, blurred, distant: The latest draws from the posterior; the same, spread as for a wide round;
            and spread much further.
        train: Whether the network is trained anew.
        steering: While the result only steers the search, how many observed events are enough.
        wide: Whether the last round was. If not, the search has closed in, and the means are smooth.
    """

    blocks: Sequence[Sequence[Block]]
    regions: Sequence[Region]
    recent: Sequence[Block]
    outline: Tensor
    draws: Tensor
    blurred: Tensor
    distant: Tensor
    seed: int
    train: bool
    steering: int | None
    wide: bool


class Fit(ABC):
    """A term, and what went into it.

    Attributes:
        responses: Of the simulators that read parameters, by their position in the run.
        warnings: What makes the term unfit to be trusted, in plain words.
    """

    term: Term
    responses: dict[int, Response]
    warnings: Sequence[str] = ()

    @abstractmethod
    def cautious(self, points: Tensor, caution: float) -> Density:
        """A log likelihood for the search near these points, with `caution` times the variance."""

    @abstractmethod
    def noise(self, point: Tensor) -> list[tuple[int | None, Tensor]]:
        """The covariance (d, d) that each simulator, or None for stored events, adds to the score."""

    @abstractmethod
    def chi_squared(self, point: Tensor) -> tuple[float, int]:
        """Of the term's outputs at a point, and their number."""

    def reconciled(self, points: Tensor) -> "Fit":
        """Made safe for a simulator that cannot match the data near these points."""
        return self


class Learner(ABC):
    """One channel.

    Attributes:
        owners: The simulators that it learns from.
        dimension: How many numbers describe an event.
        iterates: Whether it can learn more from the same events, once the posterior has moved.
        fit: The latest; None if nothing was seen to respond to the parameters.
    """

    owners: list[int]
    dimension: int
    iterates = False
    fit: Fit | None = None

    @abstractmethod
    def learn(self, lesson: Lesson) -> None:
        """Make a new `fit`."""

    @abstractmethod
    def read(self, block: Block) -> Samples:
        """A block's events, as `table` takes them."""

    @abstractmethod
    def table(self, samples: Samples) -> np.ndarray:
        """The numbers that the fit reads from events, one row each."""

    @abstractmethod
    def counted(self, block: Block) -> float:
        """How many of a block's events say anything."""

    @abstractmethod
    def test(self, near: Sequence[Sequence[Block]], point: Tensor, mode: Tensor, fitted: float) -> FitTest:
        """Whether the channel reproduces its data.

        Args:
            near: For each simulator, its blocks at the estimate.
            point, mode: The estimate, and the best fit.
            fitted: How many of the parameters this channel's data have decided.
        """

    @abstractmethod
    def score(self, slopes: Slopes) -> Score | None:
        """The learnt statistic as an event's score at the estimate; None if none was learnt."""

    @property
    def beyond(self) -> bool:
        """Whether the typical observed event lies outside the range of the simulated ones."""
        return False

    @property
    def metrics(self) -> dict[str, float]:
        """Of the network, once one has been trained."""
        return {}
