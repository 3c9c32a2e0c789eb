"""A Gaussian's natural-gradient step, accelerated by evolution paths.

Plain NES learns from one generation at a time. Two running sums of the mean's steps add what only
several generations show: a long sum widens the search and a short one narrows it, and the direction of
the sum stretches the covariance. The rates, and their names, are those of CMA-ES.
"""

import math

import numpy as np
import torch

from advopt.search.distributions import BaseGaussian, Gaussian, array, mirror
from advopt.search.ranking import rank_weights
from advopt.search.rules import natural

WIDEST = 0.6  # in the unit cube; mirrored draws are then uniform, and wider ones carry no signal
NARROWEST = 1e-16  # doubles in the unit cube resolve no less
INTEGER_WIDTH = 0.2  # in integers; about one draw in a hundred still tries a neighbouring value
PLATEAU_GROWTH = 1.3  # where every loss is the same, look further
SHAPE_BOOST = 1.5  # over CMA-ES's rate; steps in the Cholesky factor can't make the covariance indefinite
SEPARABLE_MEMORY = 3  # times the root of n; with CMA-ES's n, a thousand widths stay too large for too long
FASTEST_SHAPE = 0.5  # beyond this a step is no longer small, whatever the population


class Paths:
    """Steps a Gaussian over coordinates with `levels` values each (0 for a real one)."""

    def __init__(self, gaussian: BaseGaussian, levels: np.ndarray, population: int) -> None:
        self.gaussian, self.widths = gaussian, gaussian.widths()
        n = len(levels)
        mu = 1 / np.sum(np.maximum(rank_weights(population), 0) ** 2).item()
        speed = SHAPE_BOOST if isinstance(gaussian, Gaussian) else (n + 2) / 3  # n numbers to learn, not n²/2
        memory = n if isinstance(gaussian, Gaussian) else min(n, SEPARABLE_MEMORY * math.sqrt(n))
        self.c_sigma = (mu + 2) / (memory + mu + 5)
        self.d_sigma = 1 + self.c_sigma + 2 * max(0, math.sqrt((mu - 1) / (n + 1)) - 1)
        self.c_c = (4 + mu / n) / (n + 4 + 2 * mu / n)
        self.c_mu = min(FASTEST_SHAPE, speed * 2 * (mu - 1.75 + 1 / mu) / ((n + 2) ** 2 + mu))
        self.c_1 = min(FASTEST_SHAPE / 2, speed * 2 / ((n + 1.3) ** 2 + mu))
        self.expected_length = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n**2))
        self.p_sigma, self.p_c = np.zeros(n), np.zeros(n)
        self.narrowest = np.where(levels > 0, INTEGER_WIDTH / np.maximum(levels, 1), NARROWEST)

    def step(self, draws: np.ndarray, utilities: np.ndarray) -> None:
        """Learn from one generation's draws (population, n)."""
        gaussian, n = self.gaussian, len(self.p_c)
        good = np.maximum(utilities, 0)
        if (power := good @ good) < 1e-20:
            self.widen(PLATEAU_GROWTH)
            return
        mean = array(gaussian.mean)
        offsets = draws - mean
        white = gaussian.bleach(offsets)
        self.p_sigma = _accumulate(self.p_sigma, good @ white, self.c_sigma, power)
        length = math.sqrt(self.p_sigma @ self.p_sigma) / self.expected_length
        racing = length > 1.4 + 2 / (n + 1)  # the width is about to grow; the covariance need not
        self.p_c = _accumulate(self.p_c, np.zeros(n) if racing else good @ offsets, self.c_c, power)

        # Bad draws and the path should shape the covariance without moving the mean, so each is scored
        # together with its mirror image. Bad draws get a standard length, which bounds the shrinking.
        bad = offsets * np.sqrt(n / (np.vecdot(white, white) + 1e-300))[:, None]
        path, share = self.p_c[None], self.c_1 / self.c_mu
        halves = (utilities - good) * (min(1 + share, 2) / 2)
        scored = mean + np.concatenate([offsets, bad, -bad, path, -path])
        weights = np.concatenate([good, halves, halves, [share / 2, share / 2]])
        of_mean, of_scale = natural(gaussian, torch.from_numpy(scored), torch.from_numpy(weights))
        of_scale.numpy()[:] *= self.c_mu
        gaussian.move([of_mean, of_scale])
        self._reflect(mean)
        self.widen(math.exp(min(1, self.c_sigma / self.d_sigma * (length - 1))))

    def widen(self, factor: float) -> None:
        """Scale the search, keeping it inside the cube and wide enough to change an integer."""
        widths = self.gaussian.widths()
        self.widths = np.minimum(np.maximum(widths * factor, self.narrowest), WIDEST)
        self.gaussian.widen(self.widths / widths)

    def _reflect(self, mean: np.ndarray) -> None:
        """Replace a Gaussian whose mean left the cube by its mirror image, which gives the same points."""
        cubes = np.floor(mean)
        if np.count_nonzero(cubes):
            signs = np.where(cubes % 2, -1, 1)
            mean[:] = mirror(mean)
            self.p_sigma *= signs
            self.p_c *= signs
            if isinstance(self.gaussian, Gaussian):
                array(self.gaussian.scale)[:] *= np.outer(signs, signs)


def _accumulate(path: np.ndarray, step: np.ndarray, rate: float, power: float) -> np.ndarray:
    """Under random ranks the path stays distributed like one draw."""
    return (1 - rate) * path + math.sqrt(rate * (2 - rate) / power) * step
