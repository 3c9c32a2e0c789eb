"""The law of a model's data at one point, from which toys are drawn and by which they are reweighted.

    counts ~ negative binomial(mean, mean + the prediction's variance),    all else ~ normal

The negative binomial is Poisson's law with an uncertain mean. "All else" includes the priors' auxiliary
measurements. Toys drawn from a mixture of laws stand for any one of them with the weights

    w = p(toy) / mean over the mixture of p_j(toy)

which is multiple importance sampling with the balance heuristic (Veach and Guibas 1995).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy import linalg, special, stats
from torch import Tensor

from advopt.errors import InputError
from advopt.inference.fitter import Fitter
from advopt.inference.term import Term
from advopt.inference.terms import MeanTerm
from advopt.inference.yields import TINY, YieldTerm

POISSON = 1e-6  # a prediction's variance over its mean is at least this, which is as good as none


@dataclass(frozen=True, eq=False)
class Law:
    """Of k numbers: each term's data in turn, and the tilts of the priors.

    Attributes:
        means, observed: Shape (k,).
        covariance: Shape (k, k). For a count, it holds the variance of the prediction alone.
        counts: Which (k,) are counts.
        sizes: How many belong to each term, and to the priors.
    """

    means: np.ndarray
    covariance: np.ndarray
    counts: np.ndarray
    observed: np.ndarray
    sizes: list[int]

    @classmethod
    def at(cls, fitter: Fitter, point: Tensor) -> "Law":
        tilts, variances = fitter.model.prior.deviates(point)[0], fitter.model.prior.given.double()
        parts = [_part(term, fitter.wrap(point[None])) for term in fitter.model.channels]
        parts.append((tilts, variances.diag(), 0, torch.zeros_like(tilts)))
        means, covariances, counts, observed = zip(*parts, strict=True)
        sizes = [*map(len, means)]
        return cls(
            torch.cat(means).numpy(),
            torch.block_diag(*covariances).numpy(),
            np.concatenate([np.arange(size) < first for size, first in zip(sizes, counts, strict=True)]),
            torch.cat(observed).numpy(),
            sizes,
        )

    def towards(self, other: "Law", share: float) -> "Law":
        """A share of the way to another law. Backwards, counts fall exponentially, and so stay positive."""
        means = self.means + share * (other.means - self.means)
        covariance = self.covariance + np.clip(share, 0, 1) * (other.covariance - self.covariance)
        if share < 0:
            own, rows = self.means[self.counts], np.flatnonzero(self.counts)
            factors = np.exp(np.minimum(share * np.log(other.means[self.counts] / own), np.log1p(-share)))
            means[rows], covariance[rows, rows] = own * factors, covariance[rows, rows] * factors**2
        return replace(self, means=np.where(self.counts, means.clip(TINY), means), covariance=covariance)

    def log_prob(self, data: np.ndarray) -> np.ndarray:
        """Of data (n, k), up to a constant."""
        rows, factor = self._normal
        pulls = linalg.solve_triangular(factor, (data - self.means)[:, rows].T, lower=True)
        counts = _negative_binomial(data[:, self.counts], *self._dispersed)
        return counts.sum(1) - np.square(pulls).sum(0) / 2 - np.log(factor.diagonal()).sum()

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Data (n, k), from uniform numbers (n, k)."""
        data, (rows, factor) = np.tile(self.means, (len(levels), 1)), self._normal
        data[:, rows] += special.ndtri(levels[:, rows]) @ factor.T
        for row, mean, excess in zip(np.flatnonzero(self.counts), *self._dispersed, strict=True):
            reach = 10 * (np.sqrt(mean * (1 + excess)) + 1 + excess)
            values = np.arange(max(int(mean - reach), 0), mean + reach)
            cumulative = np.exp(_negative_binomial(values, mean, excess)).cumsum()
            data[:, row] = values[cumulative.searchsorted(levels[:, row] * cumulative[-1])]
        return data

    def observed_among(self, data: np.ndarray, statistics: np.ndarray, default: float) -> float:
        """The statistic of the toy that equals the observed data, if one does, so that those two tie."""
        return float(next(iter(statistics[(data == self.observed).all(1)]), default))

    def split(self, data: np.ndarray) -> list[Tensor]:
        """Data (n, k) as a `Fitter` takes them."""
        return list(torch.from_numpy(data).split(self.sizes, dim=1))

    @cached_property
    def _normal(self) -> tuple[np.ndarray, np.ndarray]:
        """Which numbers are normal, and the Cholesky factor of their covariance."""
        rows = np.flatnonzero(~self.counts & (self.covariance.diagonal() > 0))
        return rows, np.linalg.cholesky(self.covariance[np.ix_(rows, rows)])

    @property
    def _dispersed(self) -> tuple[np.ndarray, np.ndarray]:
        """The counts' means, and the excess of their variances over Poisson's, in units of those means."""
        means = self.means[self.counts]
        return means, (self.covariance.diagonal()[self.counts] / means).clip(POISSON)


def importance_sample(
    laws: Sequence[Law], each: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Latin hypercubes of `each` toys from each law: the distinct toys (n, k), and the log (n,) of how often
    each was drawn over the mixture's density. Adding a law's `log_prob` to that gives its log weights."""
    strata = np.tile(np.arange(each)[:, None], len(laws[0].means))
    drawn = [law.quantiles((rng.permuted(strata, axis=0) + rng.random(strata.shape)) / each) for law in laws]
    data, repeats = np.unique(np.concatenate(drawn), axis=0, return_counts=True)
    return data, np.log(repeats) - special.logsumexp([law.log_prob(data) for law in laws], axis=0)


def _part(term: Term, points: Tensor) -> tuple[Tensor, Tensor, int, Tensor]:
    """At one point: a term's means and covariance, how many of its first data are counts, and those data."""
    if isinstance(term, MeanTerm):
        factor = term.factor(points)[0]
        return term.expected(points)[0], factor @ factor.T, 0, term.offset
    if isinstance(term, YieldTerm):
        (means,), parts = term.predict(points)
        variances, b = parts.sum(0)[0], term.readout.counts
        rates, spreads = _positive_part(means[:b].numpy(), variances[:b].sqrt().numpy())
        return torch.cat([rates, means[b:]]), torch.cat([spreads, 1 + variances[b:]]).diag(), b, term.observed
    raise InputError(f"toys cannot be drawn from a {type(term).__name__}; pass calculator='asymptotic'")


def _positive_part(means: np.ndarray, widths: np.ndarray) -> tuple[Tensor, Tensor]:
    """The mean and the variance of max(0, a normal number). A bin with no simulated event is not empty."""
    ratios = (means / (widths + TINY)).clip(-10, 10)
    inside, edge = special.ndtr(ratios), stats.norm.pdf(ratios)
    variances = widths**2 * (inside + ratios * edge + ratios**2 * inside - (ratios * inside + edge) ** 2)
    return torch.from_numpy((means * inside + widths * edge).clip(TINY)), torch.from_numpy(variances.clip(0))


def _negative_binomial(counts: np.ndarray, means: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """The log probability, for the variance means × (1 + excess). Counts need not be whole."""
    shape = means / excess
    ways = -special.betaln(shape, counts + 1) - np.log(shape + counts)
    return ways + counts * np.log(excess) - (shape + counts) * np.log1p(excess)
