"""The adaptive divergence as a function of the parameters, and the loop that gives it to an optimizer."""

import math
from collections.abc import Iterator

import numpy as np

from advopt import seeds
from advopt.data.samples import Samples
from advopt.divergence.family import Family, split
from advopt.divergence.sample_size import SMALLEST, Sized, Sizing, sized_divergence
from advopt.methods.handover import Guess
from advopt.search.optimizer import Optimizer
from advopt.simulation.source import EventSource

UNNOTICED = 4.0  # a divergence of this over the number of events can escape any discriminator
CROWDING = 2  # past this many times the fewest evaluations, samples start larger: less noise, a smaller model


class Objective:
    """The divergence between the observed events and the simulator at a point, on a sample that grows.

    Args:
        budget: It stops simulating when the source has spent this many events.
        fewest: No point gets more than the budget divided by this, so there are at least as many evaluations.
        crowd: No point gets less than what was spent before it divided by this; by default, twice `fewest`.
            Past that many evaluations, their number then grows only as the logarithm of the budget.
    """

    def __init__(
        self,
        source: EventSource,
        observed: Samples,
        family: Family,
        seed: int,
        *,
        budget: int,
        fewest: int,
        crowd: int | None = None,
        sizing: Sizing = "growth",
    ) -> None:
        self.source, self.family, self.seed, self.sizing = source, family, seed, sizing
        self.budget, self.most = budget, max(budget // fewest, SMALLEST)
        self.crowd = crowd or CROWDING * fewest
        self.observed = split(observed, seeds.generator(seed, "observed halves"))

    @property
    def exhausted(self) -> bool:
        return self.budget - self.source.spent < SMALLEST

    def __call__(self, point: np.ndarray) -> Sized:
        source = self.source
        return sized_divergence(
            self.family,
            self.observed,
            lambda size: source.sample(point, size),
            smallest=max(source.spent // self.crowd, SMALLEST),
            most=min(self.most, self.budget - source.spent),
            sizing=self.sizing,
            seed=seeds.derive(self.seed, "evaluation", source.rounds),
        )

    def descend(self, optimizer: Optimizer) -> Iterator[Guess]:
        """Evaluate what the optimizer asks for until the budget ends, with a guess after each batch."""
        while not (self.exhausted or optimizer.finished):
            batch = [self(point) for point in optimizer.ask() if not self.exhausted]
            losses, errors = np.array([loss_and_error(sized) for sized in batch]).T
            optimizer.tell(losses, errors)
            point, lowest = optimizer.recommend()
            rows = [sized.divergence.metrics() | {"sample size": sized.size} for sized in batch]
            metrics = {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
            metrics["losses agreed"] = float(np.mean([sized.status == "agreed" for sized in batch]))
            metrics |= {"lowest divergence": lowest, **optimizer.metrics()}
            yield Guess(
                self.source.space.repair(point[None])[0],
                optimizer.widths(),
                metrics,
                [sized.events for sized in batch],
            )


def loss_and_error(sized: Sized) -> tuple[float, float]:
    """What an optimizer should minimize, and how far to trust it.

    The training divergence is too high by about as much as the held-out one is too low. Their mean uses every
    event, and is not cut off at zero, where the optimum lies. A point that gave no events is a failure.
    """
    if not sized.size:
        return math.nan, sized.divergence.stderr
    divergence = sized.divergence
    bias = divergence.gap / 4  # the two cancel only roughly
    error = math.hypot(divergence.stderr / 2**0.5, bias, UNNOTICED / sized.size)
    return divergence.training - divergence.gap / 2, error
