"""A model of the loss near a descent's best points, and the point that it proposes.

The model is quadratic in the reals and integers, plus one constant for each value of a choice. Its minimum
is evaluated along with the next generation, and moves the search only if it beats every draw. So a wrong
model costs one evaluation, and a right one saves many generations.
"""

import math
from dataclasses import dataclass

import numpy as np

from advopt.search.distributions import Gaussian, array
from advopt.search.quadratic import Quadratic, pairs, regress
from advopt.space import Space

MOST_TERMS = 400  # a fit then takes a few ms; it allows cross terms for up to 26 parameters
POINTS_PER_TERM = 1.5  # more would reach too far from the best point
SPARE_POINTS = 4  # beyond one for each term, so that a perfect fit means something
TRUSTED = 0.1  # a model that leaves more of the variance unexplained proposes nothing
CLEAR_EFFECT = 0.3  # a choice changes when that gains this many times the misfit
BOUND_PASSES = 4  # pinning some coordinates to a bound can push others out


@dataclass(frozen=True)
class Proposal:
    """A point, the fall in loss expected from its reals, and how far off it is, in the Gaussian's widths."""

    point: np.ndarray
    gain: float
    distance: float
    model: Quadratic


class Surrogate:
    """Keeps the best points of one descent."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.ordered, self.choices = np.flatnonzero(space.ordered), np.flatnonzero(~space.ordered)
        self.integers = space.levels[self.ordered] > 0
        n, levels = len(self.ordered), space.levels[self.choices].tolist()
        self.owners = np.repeat(self.choices, levels)
        self.values = np.array([(value + 0.5) / count for count in levels for value in range(count)])
        self.crossed = n * (n + 3) // 2 < MOST_TERMS
        self.terms = 1 + n + (n * (n + 1) // 2 if self.crossed else n)
        self.capacity = _plenty(min(self.terms + sum(levels) - len(levels), MOST_TERMS))
        self.points, self.losses = np.empty((0, len(space))), np.empty(0)

    def add(self, points: np.ndarray, losses: np.ndarray) -> None:
        losses = np.concatenate([self.losses, losses])
        keep = losses.argsort()[: self.capacity]
        self.points, self.losses = np.concatenate([self.points, points]).take(keep, 0), losses[keep]

    @property
    def ready(self) -> bool:
        """Whether there are points enough for the simplest model."""
        needed = _enough(1 + 2 * len(self.ordered))
        return len(self.losses) >= needed and self.losses[needed - 1] < math.inf

    def propose(self, gaussian: Gaussian, radius: float) -> Proposal | None:
        """The model's minimum within `radius` widths of the best point, unless the model fits badly."""
        points, losses, rivals = self._neighbours()
        best, span, n = points[0], losses[-1] - losses[0], len(self.ordered)
        offsets = (points - best).take(self.ordered, 1)
        white, scale = gaussian.bleach(offsets), array(gaussian.scale)
        crossed = self.crossed and len(losses) >= _enough(self.terms + len(rivals))
        squares = white.take(pairs(n)[0], 1) * white.take(pairs(n)[1], 1) if crossed else offsets**2
        terms = [white, squares]
        if len(rivals):
            terms.append(points.take(self.owners[rivals], 1) == self.values[rivals])
        if not 0 < span < math.inf or len(losses) < _enough(1 + n + squares.shape[1] + len(rivals)):
            return None
        fit, unexplained = regress(np.concatenate(terms, 1), (losses - losses[0]) / span)
        if not 0 <= unexplained < TRUSTED:
            return None

        second, effects = fit[n : n + squares.shape[1]], fit[n + squares.shape[1] :]
        half = np.zeros((n, n))
        if crossed:
            half[pairs(n)] = second
        else:
            half = (scale.T * second) @ scale
        model, misfit = Quadratic.of(fit[:n], half + half.T), math.sqrt(unexplained)
        point, step = self._minimum(model, model.stiffened(radius, misfit), scale @ model.axes, best)
        for rival in sorted(np.flatnonzero(effects < -CLEAR_EFFECT * misfit), key=lambda at: -effects[at]):
            point[self.owners[rivals[rival]]] = self.values[rivals[rival]]
        return Proposal(point, -span * model(step), math.sqrt(step @ step), model)

    def _neighbours(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The points to fit, best first, with their losses and the values that rival the best one's choices.

        A choice may change how the reals act, so points with the best one's own choices are preferred.
        """
        finite = self.losses.searchsorted(math.inf)
        points, losses, nobody = self.points[:finite], self.losses[:finite], self.choices[:0]
        if not len(self.choices):
            return points, losses, nobody
        chosen = points.take(self.choices, 1)
        alike = (chosen == chosen[0]).all(1).nonzero()[0][: _plenty(self.terms)]
        if len(alike) >= _enough(self.terms):
            return points.take(alike, 0), losses[alike], nobody
        taken = points.take(self.owners, 1) == self.values
        return points, losses, (taken.any(0) & ~taken[0]).nonzero()[0]

    def _minimum(
        self, model: Quadratic, curvatures: np.ndarray, frame: np.ndarray, best: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The minimum as a point and as a step. Integers and bounds pin a coordinate; the rest adjust."""
        point, step, pinned = best.copy(), -model.slopes / curvatures, self.integers
        start = best[self.ordered]
        for attempt in range(BOUND_PASSES):
            point[self.ordered] = free = start + frame @ step
            outside = np.abs(free - 0.5) > 0.5 + 1e-15
            if not np.count_nonzero(outside if attempt else outside | pinned):
                break
            pinned, softness = pinned | outside, curvatures**-0.5
            miss = (self.space.snap(point.clip(0, 1)) - point)[self.ordered][pinned]
            step = step + softness * np.linalg.lstsq(frame[pinned] * softness, miss)[0]
        return self.space.snap(point.clip(0, 1)) if np.count_nonzero(pinned) else point, step


def _enough(terms: int) -> int:
    return terms + terms // 10 + SPARE_POINTS


def _plenty(terms: int) -> int:
    return int(POINTS_PER_TERM * terms) + SPARE_POINTS
