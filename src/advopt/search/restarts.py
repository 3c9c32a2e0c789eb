"""Where the next descent starts. Several kinds of start take turns, each up to its share of the evaluations.

wide     twice the last population: sees the overall shape of a rugged loss
narrow   anywhere, at any width: guesses the scale that the user didn't give
swap     the record with a discrete value changed and held, while the reals adapt to it
refine   under noise only: the recommendation with twice the population, to average more
"""

import math
from typing import Literal

import numpy as np

from advopt.search.descent import Start
from advopt.space import Space

Kind = Literal["wide", "narrow", "swap", "refine"]

NARROW_WIDTHS = 0.01, 0.3  # drawn evenly in the logarithm
SWAP_WIDTHS = 0.02, 0.2  # the reals may need a small correction or a new value
EXTRA_SWAPS = 0.5  # parameters redrawn in a swap, on average, beyond the first
MOST_DOUBLINGS = 8  # a few thousand draws in a generation
REFINE_WIDTH = 0.5  # of the first width; a narrow search under noise only wanders
HASTY = 0.8  # a draw's progress falls with the dimension n, so a start's hope is this over n²
PATIENT = 0.01  # likewise, for the first start and the wide ones, which must sit out plateaus
PATIENT_WITH_CHOICES = 0.2  # there a plateau is usually a wrong choice, which a swap mends sooner
NOISY_SHARES: dict[Kind, float] = {"refine": 3, "wide": 1}  # noise takes most evaluations to see through


class Restarts:
    def __init__(
        self, space: Space, population: int, width: float, rng: np.random.Generator, swaps: bool
    ) -> None:
        self.space, self.population, self.width, self.rng = space, population, width, rng
        self.choices = np.flatnonzero(~space.ordered)
        levels = space.levels[self.choices]
        self.used = np.arange(levels.max(initial=0)) < levels[:, None]
        self.dimension = max(int(space.ordered.sum()), 2)
        # Large populations pay with reals and integers, swaps with discrete values.
        real = float(space.ordered.mean())
        self.shares: dict[Kind, float] = {
            "narrow": 1,
            "swap": 1.5 if space.levels.any() else 0.5,
            "wide": 0.1 + 2 * real**3,
        }
        if not swaps:
            del self.shares["swap"]
        self.spent: dict[Kind, int] = {"narrow": 0, "swap": 0, "wide": 0, "refine": 0}
        self.kind: Kind = "wide"
        self.doublings = 0

    def charge(self, evaluations: int) -> None:
        self.spent[self.kind] += evaluations

    def first(self) -> Start:
        return self._even(np.full(len(self.space), 0.5), self.population)

    def polish(self, point: np.ndarray) -> Start:
        """A narrow start at a point that is already good."""
        return Start(point, SWAP_WIDTHS[0], self.population, None, HASTY / self.dimension**2)

    def next(self, best: np.ndarray, noisy: bool) -> Start:
        """The start whose turn it is, given the best point so far."""
        shares = NOISY_SHARES if noisy else self.shares
        self.kind = min(shares, key=lambda kind: self.spent[kind] / shares[kind])
        rng, hope = self.rng, HASTY / self.dimension**2
        anywhere = 0.5 + rng.uniform(-0.5, 0.5, len(best)) * rng.random()
        if self.kind == "narrow":
            odds = rng.exponential(size=self.used.shape) * self.used
            odds /= odds.sum(1, keepdims=True)
            return Start(anywhere, self._width(NARROW_WIDTHS), self.population, odds, hope)
        if self.kind == "swap":
            return self._swap(best, hope)
        self.doublings = min(self.doublings + 1, MOST_DOUBLINGS)
        population = self.population * 2**self.doublings
        if self.kind == "wide":
            return self._even(anywhere, population)
        return Start(best, self.width * REFINE_WIDTH, population, None, 0)

    def _even(self, centre: np.ndarray, population: int) -> Start:
        odds = self.used / self.used.sum(1, keepdims=True)
        hope = PATIENT_WITH_CHOICES if len(self.choices) else PATIENT
        return Start(centre, self.width, population, odds, hope / self.dimension**2)

    def _width(self, limits: tuple[float, float]) -> float:
        return math.exp(self.rng.uniform(math.log(limits[0]), math.log(limits[1])))

    def _swap(self, best: np.ndarray, hope: float) -> Start:
        rng, size, ordered = self.rng, len(best), self.space.ordered
        discrete, levels = self.space.levels > 0, np.maximum(self.space.levels, 2)
        changed = rng.random(size) < EXTRA_SWAPS / size
        candidates = np.flatnonzero(discrete | (not discrete.any()))
        changed[candidates[rng.integers(len(candidates))]] = True
        # A choice takes any other value. An integer goes up or down, mostly by one step, but possibly far.
        chance = rng.random(size)
        steps = np.floor(np.where(ordered, levels ** (chance**2), 1 + chance * (levels - 1))) / levels
        steps = np.where(rng.random(size) < 0.5, steps, -steps)
        steps = np.where(ordered & (np.abs(best + steps - 0.5) > 0.5), -steps, steps)
        centre = np.where(changed, np.where(discrete, (best + steps) % 1, chance), best)
        free = np.flatnonzero(ordered & ~(changed & discrete))
        held = 0 < len(free) < size
        return Start(centre, self._width(SWAP_WIDTHS), self.population, None, hope, free if held else None)
