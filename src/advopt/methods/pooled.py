"""The default method: the simulated method of moments, on a learnt statistic. docs/method.md explains it."""

from collections.abc import Mapping

import numpy as np

from advopt.analysis.analysis import Analysis
from advopt.data.histograms import Histograms
from advopt.data.samples import Samples
from advopt.divergence.neural.discriminator import Discriminator
from advopt.errors import InputError
from advopt.inference.shapes import ShapeLearner, summary_of
from advopt.methods import rounds
from advopt.methods.channels import ChannelRun
from advopt.methods.method import Method
from advopt.methods.run import PooledRun
from advopt.result import Observer, Result
from advopt.simulation.source import EventSource
from advopt.space import Space

FIRST_TRY = 8  # with a precision to reach, the first attempt spends this many smallest budgets
MIN_GROWTH, MAX_GROWTH = 1.6, 4.0  # and each further attempt multiplies the events by a factor between these


class Pooled(Method):
    """Learns from every simulated event at once, and comes close to the statistical limit.

    Args:
        model: The network that helps learn the statistic and makes the fit test; by default, one that suits
            the events. It is copied, never changed.
        precision: Stop before the budget is spent, once each parameter named here has at most this error.
    """

    def __init__(
        self, model: Discriminator | None = None, precision: Mapping[str, float] | None = None
    ) -> None:
        if precision is not None and not (
            isinstance(precision, Mapping) and all(e > 0 for e in precision.values())
        ):
            raise InputError(f"precision must map parameter names to positive errors, got {precision!r}")
        self.model = Discriminator() if model is None else model
        self.precision = dict(precision or {})

    def identity(self) -> Discriminator:
        """A run can be continued with another precision, as it can with another budget."""
        return self.model

    def minimum_budget(self, space: Space, axes: np.ndarray | None = None) -> int:
        """With several simulators, `axes` (simulators, d) says which parameters each one reads."""
        return rounds.smallest_budget(space, np.ones((1, len(space)), bool) if axes is None else axes)

    def minimum_calls(self, space: Space, axes: np.ndarray | None = None) -> int:
        return 2 * rounds.fewest_points(space, np.ones((1, len(space)), bool) if axes is None else axes)

    def run(
        self, source: EventSource, observed: Samples | Histograms | Analysis, seed: int, observer: Observer
    ) -> Result:
        if unknown := [name for name in self.precision if name not in source.space.names]:
            raise InputError(f"precision names {unknown}, but the space has {source.space.names}")
        run = (
            ChannelRun(source, observed, self.model, seed, observer)
            if isinstance(observed, Analysis)
            else PooledRun(source, [ShapeLearner(summary_of(observed, self.model, seed))], seed, observer)
        )
        if not self.precision:
            return run.finish()
        target = FIRST_TRY * self.minimum_budget(source.space, run.axes)
        while True:
            spare = source.calls_left >= 2 * self.minimum_calls(source.space, run.axes)
            result = run.finish(target if spare and target * MIN_GROWTH < source.budget else None)
            shortfall = max(result.errors[name] / error for name, error in self.precision.items()) ** 2
            if not source.remaining or (shortfall <= 1 and result.valid):
                return result
            target = round(source.spent * np.clip(1.2 * shortfall, MIN_GROWTH, MAX_GROWTH))
