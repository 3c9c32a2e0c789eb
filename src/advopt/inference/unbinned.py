"""The likelihood of observed events, through a statistic that is learnt from the simulated ones."""

from collections.abc import Callable, Sequence

import numpy as np

from advopt import seeds
from advopt.data.samples import Samples
from advopt.divergence.examples import REFERENCE_EVENTS, Examples
from advopt.divergence.neural.crossfit import CrossFit
from advopt.divergence.neural.discriminator import Discriminator
from advopt.divergence.neural.training import check_model
from advopt.divergence.scaling import Scaler, in_chunks
from advopt.divergence.statistic import fit_statistic
from advopt.inference.compression import responsive
from advopt.inference.goodness import FitTest, fit_test
from advopt.inference.learner import Learner
from advopt.inference.likelihood import Likelihood
from advopt.inference.moments import Mean, block_moments
from advopt.inference.pool import MAX_TRAINING, Pool
from advopt.inference.response import has_many
from advopt.inference.selection import learnt_directions
from advopt.search.region import Region

# With many parameters, up to this many columns are statistics themselves. But not more than the root of the
# number of events: their covariance, measured on the same events as their means, would bias those.
MAX_COLUMNS = 256
PER_REFERENCE = 8  # simulated events. With fewer reference events, the folds' offsets would add noise

Part = tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]
"""Some outputs of the statistic, and their held-out values on the examples."""


class Unbinned(Learner):
    """Learns the statistic, and how its mean depends on the parameters."""

    def __init__(self, observed: Samples, model: Discriminator, seed: int) -> None:
        check_model(model, observed.event_shape)
        super().__init__(observed.dimension, observed.effective_size)
        self.observed, self.model, self.seed = observed, model, seed
        rng, count = (
            seeds.generator(seed, "observed order"),
            min(MAX_TRAINING // PER_REFERENCE, len(observed)),
        )
        if observed.weights is None:
            self.reference_rows = rng.choice(len(observed), count, replace=False)
        else:  # the reference must look like the weighted sample
            chances = observed.weights.clip(min=0)
            self.reference_rows = rng.choice(len(observed), count, p=chances / chances.sum())
        self.network: CrossFit | None = None
        self.outputs: list[Callable[[np.ndarray], np.ndarray]] = []
        self.beats_columns = True

    def statistic(self, events: np.ndarray) -> np.ndarray:
        """The latest one, from events (n, ...) to (n, k)."""
        return np.hstack([np.zeros((len(events), 0)), *(output(events) for output in self.outputs)])

    def learn(
        self, pool: Pool | None, region: Region, network_seed: int | None, steering: int | None
    ) -> Likelihood:
        self.outputs = []
        if pool is None:
            return Likelihood.flat(region)
        coordinates, targets = region.coordinates(pool.points), region.functions(pool.points)
        varying = np.ptp(targets, axis=0) > 0
        if not varying.any():
            return Likelihood.flat(region)
        rows = self.reference_rows[: max(REFERENCE_EVENTS, pool.sizes.sum() // PER_REFERENCE)]
        examples = pool.examples(targets[:, varying], self.observed.values[rows])
        typical, events = np.median(examples.reference[:REFERENCE_EVENTS], axis=0), examples.events
        self.beyond = bool(np.any((typical < events.min(axis=0)) | (typical > events.max(axis=0))))
        if network_seed is not None:
            self.network = CrossFit(self.model, examples, network_seed)
            self.metrics, self.beats_columns = self.network.metrics, True

        main, many = varying[: coordinates.shape[1]].sum(), has_many(region)
        direct = many and events.ndim == 2 and events.shape[1] <= min(MAX_COLUMNS, len(events) ** 0.5)
        parts = self._with_columns(examples, main) if direct else [self._learnt(examples, main)]
        self.outputs = [output for output, _ in parts]
        simulated = pool.values(np.hstack([values for _, values in parts]), self.statistic)
        count = steering if steering and self.observed.weights is None else len(self.observed)
        observed = Mean.of(self.statistic, self.observed, count)
        moments = block_moments(
            pool, coordinates, simulated, observed, not steering, direct * events.shape[1]
        )
        if direct and moments.means.size:
            moments, directions = responsive(moments, region.units(coordinates))
            moments = moments.combined(directions)
        self.blind = moments.means.shape[1] < np.sum(region.space.levels == 0)
        return Likelihood.fit(region, pool.points, moments, final=not steering)

    def _learnt(self, examples: Examples, main: int, columns: np.ndarray | None = None) -> Part:
        statistic, values = fit_statistic(examples, self.network)
        directions = learnt_directions(examples, values, main, columns)
        return lambda events: statistic(events) @ directions, values @ directions

    def _with_columns(self, examples: Examples, main: int) -> list[Part]:
        """A weak parameter shows in the means of columns long before it can be guessed from one event.

        Once the learnt statistic adds nothing to them, it is not tried again until there is a new network.
        """
        scaler = Scaler.fit(examples.events)

        def columns(events: np.ndarray) -> np.ndarray:
            return in_chunks(scaler, events).numpy()

        parts: list[Part] = [(columns, columns(examples.events))]
        if self.beats_columns:
            parts.append(self._learnt(examples, main, parts[0][1]))
            self.beats_columns = parts[1][1].size > 0
        return parts[: 1 + self.beats_columns]

    def test(
        self, likelihood: Likelihood, point: np.ndarray, near: Sequence[Samples], match: float
    ) -> FitTest:
        scores = likelihood.scores(point)
        return fit_test(
            self.observed, near, self.model, lambda x: self.statistic(x) @ scores, match, self.seed
        )
