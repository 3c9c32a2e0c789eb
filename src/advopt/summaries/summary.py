"""What a fit asks of the observed side, be it events or histograms."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from advopt.data.histograms import Comparison
from advopt.data.samples import Samples
from advopt.emulators.region import Region
from advopt.simulation.source import Block
from advopt.summaries.pool import Pool
from advopt.summaries.score import Score
from advopt.summaries.sums import Sums

MIN_SIGN = 0.05  # a smaller mean sign of the weights cannot be told from zero


@dataclass(frozen=True)
class AtFit:
    """What the emulator knows at the best fit.

    Attributes:
        scores: The combinations (q, free) of the guesses whose means the fit has matched.
        shares: The part that each block of the pool has in a mean there.
        match: The probability of the mismatch that remains, as at a bound.
        fitted: The degrees of freedom that it has used up. A control variate leaves the blocks' noise alone.
    """

    scores: Tensor
    shares: Tensor
    match: float
    fitted: int


@dataclass(frozen=True)
class FitTest:
    """The p-value, and the columns or tables that differ on their own, the most telling first.

    Attributes:
        notes: What else the user should know about the comparison, in plain words.
    """

    p_value: float
    columns: list[str]
    comparison: Comparison | None = None
    notes: Sequence[str] = ()

    @classmethod
    def joined(cls, tests: Sequence["FitTest"]) -> "FitTest":
        """Of independent channels: the smallest p-value, corrected for their number (Šidák)."""
        if len(tests) == 1:
            return tests[0]
        tests = sorted(tests, key=lambda test: test.p_value)
        p_value = -math.expm1(len(tests) * math.log1p(-min(tests[0].p_value, 1 - 1e-16)))
        columns, comparison = [column for test in tests for column in test.columns], None
        if parts := [test.comparison for test in tests if test.comparison]:
            tables = [table for part in parts for table in part.tables]
            worst = min(part.p_value for part in parts) * len(parts)
            totals = sum(part.chi2 for part in parts), sum(part.ndf for part in parts)
            comparison = Comparison(tables, *totals, min(worst, 1))
        return cls(p_value, columns, comparison, [note for test in tests for note in test.notes])


class Summary(ABC):
    """Learns a statistic of one event from simulated blocks, and knows the noise of its observed mean.

    Attributes:
        dimension: How many numbers describe an event.
        beyond: Whether the typical observed event lies outside the range of the simulated ones.
        read: The share of the observed events that the last mean was taken over.
        metrics: Of the network, once one has been trained.
    """

    def __init__(self, dimension: int) -> None:
        self.dimension, self.beyond, self.read = dimension, False, 1.0
        self.metrics: dict[str, float] = {}

    @abstractmethod
    def learn(self, pool: Pool, targets: Tensor, network_seed: int | None, steering: int | None) -> Sums:
        """The sums of a guess of each block's targets (blocks, q), less its observed mean.

        Args:
            network_seed: With one, the network is trained anew.
            steering: While the result only steers the search, how many observed events are enough.
        """

    @abstractmethod
    def cumulants(
        self, directions: Tensor, main: int, sums: Sums, means: Tensor, near: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The observed mean's covariance (k, k) and third cumulants (k, k, k).

        Args:
            directions: Combinations (q, k) of the guesses that were learnt last.
            main: How many of them, the first, guess the parameters themselves.
            sums, means: Of those combinations; the means (blocks, k) as emulated.
            near: How much each block counts as being at the best fit.
        """

    @abstractmethod
    def test(self, near: Sequence[Samples], fit: AtFit | None) -> FitTest:
        """Whether the simulator reproduces the data, given events from close to the best fit."""

    def readout(self, matrix: Tensor, offset: Tensor, names: list[str]) -> Score | None:
        """One event's part in the score of the data, which is `mean of the guesses @ matrix + offset`.

        None if the guesses are no function of events that was learnt.
        """
        return None

    def gather(self, blocks: Sequence[Block], region: Region, recent: Sequence[Block]) -> Pool | None:
        """The blocks to learn from."""
        return Pool.gather(blocks, np.array([self.counted(block) for block in blocks]), region, recent)

    def call_effect(self, directions: Tensor) -> float:
        """How far one call of n events may be off, times n, in combinations (q, k) of the guesses."""
        return 0.0

    @property
    def warnings(self) -> list[str]:
        """What makes the sums that were learnt last unfit to be trusted, in plain words."""
        return []

    def counted(self, block: Block) -> float:
        """How many of a block's events say anything."""
        return float(np.count_nonzero(block.samples.event_weights))

    def table(self, samples: Samples) -> np.ndarray:
        """The numbers that the fit reads from simulated events, one row each."""
        return samples.flat


def third_moments(values: Tensor, weights: Tensor) -> Tensor:
    """The sum (k, k, k) of weights (n,) times the outer cubes of values (n, k)."""
    cubes = values.new_zeros(values.shape[1], values.shape[1], values.shape[1])
    for plane, column in zip(cubes, values.T, strict=True):
        plane += values.T * (weights * column) @ values
    return cubes
