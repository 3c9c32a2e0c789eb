"""A calibration problem: its simulator, its observed data, and the limit to what any method can resolve."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

import advopt
from advopt.problems import toys
from advopt.space import Real, Space

FISHER_VALUES = 200_000  # simulated for a limit, which is then good to about 1%
FISHER_EVENTS = 4096  # at least


@dataclass(frozen=True)
class Table:
    """Observed events as a histogram of counts. Its errors are their roots, or are not given."""

    edges: np.ndarray
    errors: bool = True

    def of(self, events):
        counts = np.histogram(events.values, self.edges)[0]
        errors = np.sqrt(counts) if self.errors else None
        table = advopt.Histogram("x", self.edges, counts, errors, normalization="area", density=False)
        return advopt.Histograms(table)

    def merge(self, events, mass, *quantities):
        """The mass of each bin that has some, and the mean in it of each quantity (..., events)."""
        total = np.histogram(events, self.edges, weights=mass)[0]

        def mean(values):
            return np.histogram(events, self.edges, weights=mass * values)[0][total > 0] / total[total > 0]

        return total[total > 0], *(np.apply_along_axis(mean, -1, values) for values in quantities)


@dataclass(frozen=True)
class Problem:
    """What `calibrate` is given, and what is known of the answer.

    Attributes:
        density: `density(params, events)` is each event's log likelihood.
        resolution: One event's, where it is constant.
        truth: By default, it is drawn uniformly in the box.
        budget, observed: Numbers of events, before any cut.
        nature: Makes the observed events, where the simulator has weights or a defect that they lack.
        table: Bins them.
        method: The name of a method in advopt.
        about: One line, for the manual.
    """

    simulate: Callable
    space: dict
    density: Callable | None = None
    resolution: float | None = None
    truth: dict | None = None
    budget: int = 16_384
    observed: int = 65_536
    identifiable: bool = True
    nature: Callable | None = None
    table: Table | None = None
    method: str = "Pooled"
    about: str = ""

    def draw(self, seed):
        """A truth, and the observed data at it."""
        space = Space(self.space)
        truth = self.truth or space.decode(np.random.default_rng([seed, 1]).random(len(space)))
        events = advopt.pseudo_data(self.nature or self.simulate, space, truth, self.observed, seed=seed)
        return truth, self.table.of(events) if self.table else events

    def limits(self, truth):
        """The smallest standard deviation of each real parameter, with the whole budget at the truth."""
        if self.resolution:
            return dict.fromkeys(self._reals, self.resolution * (1 / self.budget + 1 / self.observed) ** 0.5)
        if not self.density:
            return None
        variances = np.linalg.inv(self._information(truth)).diagonal()
        return dict(zip(self._reals, np.sqrt(variances).tolist(), strict=True))

    @cached_property
    def _reals(self):
        return {name: p for name, p in Space(self.space).parameters.items() if isinstance(p, Real)}

    def _information(self, truth):
        """Fisher's, in the comparison of both samples: the sum of mass × size × (score − its mean)².

        Where the simulator's weight is w, the effective size is 1 / (1/observed + w/budget). Events that
        fail a cut or miss the table take their mass with them. A bin has the mean score of its events.
        """
        rng = np.random.default_rng(0)
        pilot = advopt.Samples.of(self.simulate(truth, FISHER_EVENTS, rng))
        generated = max(FISHER_VALUES * FISHER_EVENTS // pilot.values.size, FISHER_EVENTS)
        sample = advopt.Samples.of(self.simulate(truth, generated, rng))
        events = sample.values[:, 0] if sample.event_shape == (1,) else sample.values
        weights = sample.event_weights / sample.event_weights.mean()
        mass, scores = weights / generated, self._scores(truth, events)
        if self.table:
            mass, weights, scores = self.table.merge(events, mass, weights, scores)
        sizes = mass / (1 / self.observed + weights / self.budget)
        return sizes.sum() * np.atleast_2d(np.cov(scores, aweights=sizes, bias=True))

    def _scores(self, truth, events):
        """Shape (parameters, events)."""
        centre, scores = self.density(truth, events), []
        for name, parameter in self._reals.items():
            step = 1e-8 * (truth[name] if parameter.log else parameter.high - parameter.low)
            scores.append((self.density({**truth, name: truth[name] + step}, events) - centre) / step)
        return np.array(scores)


def from_scipy(law, space, **settings):
    """A problem whose events follow `law(**params)`, a frozen SciPy distribution."""

    def density(params, events):
        frozen = law(**params)
        logs = frozen.logpmf(events) if hasattr(frozen, "logpmf") else frozen.logpdf(events)
        return logs.reshape(len(events), -1).sum(axis=1)

    def simulate(params, n, rng):
        frozen = law(**params)
        shape = np.broadcast(*frozen.args).shape if hasattr(frozen, "args") else ()
        return frozen.rvs(size=(n, *shape), random_state=rng)

    return Problem(simulate, space, density, **settings)


def mixture(components, space, **settings):
    """A problem whose events mix the (share, frozen law) pairs of `components(**params)`."""

    def simulate(params, n, rng):
        shares, laws = zip(*components(**params), strict=True)
        draws = np.array([law.rvs(size=n, random_state=rng) for law in laws])
        return draws[rng.choice(len(laws), n, p=shares), np.arange(n)]

    def density(params, events):
        return np.log(sum(share * law.pdf(events) for share, law in components(**params)))

    return Problem(simulate, space, density, **settings)


def vector(params):
    return np.array([*params.values()])


XOR = Problem(toys.xor, {"angle": (-np.pi / 16, np.pi / 2)}, resolution=0.0860, truth={"angle": 0.0})
