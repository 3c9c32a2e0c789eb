"""Functions of the parameters, and the choice of the few that the block means need."""

import numpy as np

from advopt.search.stretch import stretch

OFFSETS = np.array([np.inf, 1, 0.3, 0.1, 0.03, 0.01, -1, -0.3, -0.1, -0.03, -0.01])  # of `stretch`
STRETCH_COST = 6.0  # in chi-squared, which a stretch must gain
STRETCH_SWEEPS = 2
CHANCE = 4.0  # a statistic's gain in chi-squared counts from here, or those that do not respond would decide
MAX_LINKS = 64  # statistics whose own linear fits become variables
MIN_LINK = 25.0  # the chi-squared that such a fit must gain, beyond chance
MAX_PAIRED = 32  # parameters whose products are tried; the number of terms grows with the square of this
BLOCKS_PER_TERM = 3
SPARSE, SLAB = 0.1, 16.0  # a real term shows in about this share of the statistics, with this squared size
MIN_NEW = 1e-8  # the share of a term that the chosen ones must not span


class Terms:
    """A constant, each stretched parameter and its square, and the products and powers that the means need.

    Powers are also taken of each statistic's own linear fit. That suits a mean that is a curved function of a
    sum, as a rate is of the logarithms of its factors.

    Args:
        units: The blocks' parameters (blocks, d), in the unit cube.
        means: Shape (blocks, k), uncorrelated.
        precisions: Of the means, shape (blocks,).

    Attributes:
        offsets: How each parameter is stretched.
        basis: The terms at the blocks, times the root of their precisions. The columns are orthonormal, and
            come in the order in which they were chosen: the constant, and then the clearest first.
        scores: The means' components (terms, k) in that basis, which have unit noise.
        misses: What remains of the means (blocks, k), scaled so that noise alone would give unit variance.
    """

    def __init__(self, units: np.ndarray, means: np.ndarray, precisions: np.ndarray) -> None:
        size, root = units.shape[1], np.sqrt(precisions)[:, None]
        values = means * root
        self.offsets = _best_offsets(units, values, root)
        stretched = stretch(units, self.offsets)
        self._centre = np.average(stretched, axis=0, weights=precisions)
        self._scale = np.where(np.ptp(stretched, axis=0) > 0, stretched.std(axis=0), np.inf)
        scaled = (stretched - self._centre) / self._scale
        slopes = np.linalg.lstsq(scaled * root, values)[0]
        gains = np.sum((scaled * root @ slopes) ** 2, axis=0)
        links = slopes[:, np.argsort(-gains)[: min(MAX_LINKS, np.sum(gains > CHANCE * size + MIN_LINK))]]
        self._axes = np.column_stack([np.eye(size), links / (scaled @ links).std(axis=0)])

        self._pairs = _candidates(self._axes.shape[1], np.argsort(-np.linalg.norm(slopes, axis=1)))
        design = self._products(units) * root
        chosen = _select(design, values, essential=np.arange(design.shape[1]) <= 2 * size)
        self._pairs = self._pairs[chosen]
        self.basis, triangle = np.linalg.qr(design[:, chosen])
        self._whitening = np.linalg.inv(triangle)
        self.scores = self.basis.T @ values
        leverage = np.sum(self.basis**2, axis=1, keepdims=True)
        self.misses = (values - self.basis @ self.scores) / np.sqrt(np.maximum(1 - leverage, 0.1))

    def _products(self, units: np.ndarray) -> np.ndarray:
        variables = self._axes.T @ ((stretch(units, self.offsets) - self._centre) / self._scale).T
        factors = np.vstack([np.ones(len(units)), variables, variables**2])
        return (factors[self._pairs[:, 0]] * factors[self._pairs[:, 1]]).T

    def __call__(self, units: np.ndarray) -> np.ndarray:
        """Shape (n, terms). Times `scores`, it gives the fitted means."""
        return self._products(units) @ self._whitening

    def noise(self) -> np.ndarray:
        """The variances of the scores, by the sandwich formula, and never below the blocks' own noise."""
        return np.maximum(self.basis.T**2 @ self.misses**2, 1)


def _candidates(variables: int, parameters: np.ndarray) -> np.ndarray:
    """Pairs of factors: 0 is one, then come the variables, then their squares. Parameters are first in both.

    Args:
        parameters: Their positions, the strongest first.
    """
    plain, paired = 1 + np.arange(variables), 1 + parameters[:MAX_PAIRED]
    squared = plain + variables
    return np.array(
        [(0, a) for a in (0, *plain[: len(parameters)], *squared)]
        + [(a, b) for variable, b in zip(plain, squared, strict=True) for a in (variable, b)]
        + [(a, b) for a in paired for b in paired if a < b]
        + [(a, b + variables) for a in paired for b in paired if a != b]
    )


def _best_offsets(units: np.ndarray, values: np.ndarray, root: np.ndarray) -> np.ndarray:
    """One parameter at a time, the stretch with which a linear fit explains most."""
    offsets, freedom = np.full(units.shape[1], np.inf), max(len(units) - units.shape[1], 1)
    several = [axis for axis, column in enumerate(units.T) if len(np.unique(column)) > 2]
    for axis in several * STRETCH_SWEEPS:
        others = stretch(units, offsets)
        others[:, axis] = 1
        others = np.linalg.qr(root * others)[0]
        tried, left = (
            part - others @ (others.T @ part) for part in (root * stretch(units[:, [axis]], OFFSETS), values)
        )
        gains = (tried.T @ left) ** 2 / (np.sum(tried**2, axis=0)[:, None] + np.finfo(float).tiny)
        noise = np.maximum((np.sum(left**2, axis=0) - gains.max(axis=0)) / freedom, 1)
        totals = np.maximum(gains / noise - CHANCE, 0).sum(axis=1)
        offsets[axis] = OFFSETS[np.argmax(totals - STRETCH_COST * np.isfinite(OFFSETS))]
    return offsets


def _select(design: np.ndarray, values: np.ndarray, essential: np.ndarray) -> list[int]:
    """Forward selection, from the constant, until no column has more evidence than the luckiest would."""
    count, lengths = len(design), np.sum(design**2, axis=0)
    left, products, residual = lengths, design.T @ values, np.sum(values**2, axis=0)
    chosen, basis = [0], np.zeros((count, 0))
    while len(chosen) < count - 2:
        new = design[:, chosen[-1]] - basis @ (basis.T @ design[:, chosen[-1]])
        new /= np.linalg.norm(new)
        basis = np.column_stack([basis, new])
        overlaps, gains = new @ design, new @ values
        left, residual = left - overlaps**2, residual - gains**2
        products -= np.outer(overlaps, gains)

        free = left > MIN_NEW * lengths
        noise = np.maximum(residual / (count - len(chosen)), 1)
        squares = products**2 / noise / np.where(free, left, np.inf)[:, None]
        odds = squares * (SLAB / (1 + SLAB) / 2) + np.log(SPARSE / (1 + SLAB) ** 0.5)
        evidence = np.logaddexp(np.log(1 - SPARSE), odds, dtype=np.float32).sum(axis=1)
        room = len(chosen) + np.sum(free & essential) < count / BLOCKS_PER_TERM
        allowed = free & (essential | room & (evidence > np.log(len(free)) + 1))
        if not allowed.any():
            break
        chosen.append(int(np.argmax(np.where(allowed, evidence, -np.inf))))
    return chosen
