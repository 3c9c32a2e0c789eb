"""Two ways to use any family without its shortcuts: Algorithm 1, and the Jensen-Shannon baseline."""

from collections.abc import Callable

import numpy as np

from advopt.data.samples import Samples
from advopt.divergence.checks import check_share
from advopt.divergence.family import Family, Logits, Member, checked_family
from advopt.errors import InputError

THRESHOLD_CHECKS = 21  # capacities at which a user's threshold is checked


class _Wrapper(Family):
    """The members of another family."""

    def __init__(self, family: Family) -> None:
        self.family = checked_family(family)
        self.tolerance, self.model = family.tolerance, family.model

    def train(self, p: Samples, q: Samples, capacity: float, seed: int) -> Logits:
        return self.family.train(p, q, capacity, seed)


class GridSearch(_Wrapper):
    """Algorithm 1: train a new discriminator at each capacity in turn, until one reaches the threshold.

    Args:
        family: Whose members are tried.
        step: Of the capacity; the paper's epsilon.
        tau: The threshold of Eq. 7, a function of the capacity that falls from at most 1 to 0. By default,
            the family's own.
    """

    def __init__(
        self, family: Family, step: float = 0.05, tau: Callable[[float], float] | None = None
    ) -> None:
        super().__init__(family)
        check_share("step", step)
        if tau is not None and not (callable(tau) and _falls_to_zero(tau)):
            raise InputError(
                "tau must be a function that falls from at most 1 at capacity 0 to 0 at capacity 1"
            )
        self.step, self.tau = step, tau

    def threshold(self, capacity: float) -> float:
        return (self.tau or self.family.threshold)(capacity)


class JensenShannon(_Wrapper):
    """The baseline: a family's member of full capacity, however far apart the samples are.

    Args:
        family: Whose strongest member is used.
    """

    def adapt(self, p: Samples, q: Samples, seed: int) -> Member:
        return Member(self.train(p, q, 1.0, seed), 1.0)


def _falls_to_zero(tau: Callable[[float], float]) -> bool:
    values = np.array([tau(capacity) for capacity in np.linspace(0, 1, THRESHOLD_CHECKS).tolist()])
    return bool(values[0] <= 1 and (np.diff(values) < 0).all() and np.isclose(values[-1], 0))
