"""From simulated blocks and the observed events to a likelihood."""

from collections.abc import Callable

import numpy as np

from advopt import seeds
from advopt.divergence.examples import REFERENCE_EVENTS, Examples
from advopt.divergence.neural.crossfit import CrossFit
from advopt.divergence.neural.discriminator import Discriminator
from advopt.divergence.statistic import fit_statistic
from advopt.inference.likelihood import Likelihood
from advopt.inference.moments import block_moments
from advopt.inference.pool import Pool
from advopt.inference.selection import learnt_directions
from advopt.samples import Samples
from advopt.search.region import Region


class Learner:
    """Learns the statistic, and how its mean depends on the parameters.

    Attributes:
        statistic: The latest one, from events (n, ...) to (n, k).
        blind: Whether it has fewer outputs than there are real parameters.
        beyond: Whether the typical observed event lies outside the range of the simulated ones.
    """

    def __init__(self, observed: Samples, model: Discriminator, seed: int) -> None:
        self.observed, self.model = observed, model
        rng = seeds.generator(seed, "observed order")
        self.order = rng.permutation(len(observed))
        rows = self.order[:REFERENCE_EVENTS]
        if observed.weights is not None:  # the reference must look like the weighted sample
            chances = observed.weights.clip(min=0)
            rows = rng.choice(len(observed), len(rows), p=chances / chances.sum())
        self.reference = observed.values[rows]
        self.network: CrossFit | None = None
        self.statistic: Callable[[np.ndarray], np.ndarray] = _nothing
        self.blind, self.beyond = True, False

    def learn(
        self, pool: Pool | None, region: Region, network_seed: int | None, steering: int | None
    ) -> Likelihood:
        """The likelihood in a region; a flat one if there is no pool to learn from.

        Args:
            network_seed: With one, the network is trained anew.
            steering: While the result only steers the search, how many observed events are enough.
        """
        if pool is None:
            self.statistic = _nothing
            return Likelihood.flat(region)
        coordinates = region.coordinates(pool.points)
        targets = pool.per_event(region.functions(pool.points))
        varying = np.ptp(targets, axis=0) > 0
        if not varying.any():
            return self.learn(None, region, network_seed, steering)
        targets = (targets - targets.mean(axis=0))[:, varying] / targets.std(axis=0)[varying]
        typical = np.median(self.reference, axis=0)
        self.beyond = bool(np.any((typical < pool.events.min(axis=0)) | (typical > pool.events.max(axis=0))))
        examples = Examples(pool.events, targets, pool.weights, pool.groups, self.reference)
        if network_seed is not None:
            self.network = CrossFit(self.model, examples, network_seed)
        statistic, values = fit_statistic(examples, self.network)
        directions = learnt_directions(examples, values, varying[: coordinates.shape[1]].sum())
        self.statistic = lambda events: statistic(events) @ directions
        self.blind = directions.shape[1] < np.sum(region.space.levels == 0)

        observed = self.observed
        if steering and len(observed) > steering and observed.weights is None:
            observed = observed[self.order[:steering]]
        seen = Samples(self.statistic(observed.values), observed.weights)
        moments = block_moments(pool, coordinates, values @ directions, seen, settled=not steering)
        return Likelihood.fit(region, pool.points, moments, final=not steering)


def _nothing(events: np.ndarray) -> np.ndarray:
    return np.zeros((len(events), 0))
