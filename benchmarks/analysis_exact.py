"""Fits of a likelihood that is known in closed form, with the ranges and priors that advopt is given."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from iminuit import Minuit
from scipy import stats

import advopt

DRAWS = 4096  # quasi-random, which gives a posterior's standard deviation to about 0.3%
TAILS = 8  # degrees of freedom of the proposal, whose tails must be heavier than the posterior's


class Free(NamedTuple):
    """A parameter in [low, high]. With a `width`, its prior is normal around `centre`; else it is flat."""

    low: float
    high: float
    centre: float
    width: float | None = None

    def real(self):
        prior = self.width and stats.norm(self.centre, self.width)
        return advopt.Real(self.low, self.high, prior=prior)

    def log_prior(self, value):
        return -0.5 * ((value - self.centre) / self.width) ** 2 if self.width else 0.0

    def draw(self, rng):
        """A true value: from the normal prior cut to the range, or without one the centre."""
        if not self.width:
            return self.centre
        ends = (np.array([self.low, self.high]) - self.centre) / self.width
        return float(stats.truncnorm.rvs(*ends, self.centre, self.width, random_state=rng))


def space_of(free):
    return {name: parameter.real() for name, parameter in free.items()}


def normal(x, mean, width):
    return np.exp(-0.5 * ((x - mean) / width) ** 2) / (width * np.sqrt(2 * np.pi))


class Exact:
    """It answers under the names that a `Result` has, and fits only once it is asked.

    Args:
        log_likelihood: A function of a dict of all parameters.
        free: A `Free` by name.
        truth: Where the fit starts, and the values of the parameters that are not free.
    """

    def __init__(self, log_likelihood, free, truth):
        self.log_likelihood, self.free, self.truth = log_likelihood, free, truth

    def log_prob(self, values):
        params = self.truth | dict(zip(self.free, values, strict=True))
        priors = sum(parameter.log_prior(params[name]) for name, parameter in self.free.items())
        return self.log_likelihood(params) + priors

    @cached_property
    def minuit(self):
        start = np.array([self.truth[name] for name in self.free], float)
        fit = Minuit(lambda values: -2 * self.log_prob(values), start, name=list(self.free))
        fit.limits = [(parameter.low, parameter.high) for parameter in self.free.values()]
        fit.errors = [(parameter.high - parameter.low) / 100 for parameter in self.free.values()]
        fit.tol = 1e-3  # the default leaves the minimum up to 1.4% of an error away
        if not fit.migrad().hesse().valid:
            raise RuntimeError(f"the exact fit did not converge:\n{fit.fmin}")
        return fit

    @property
    def mode(self):
        return self.minuit.values.to_dict()

    @property
    def hesse(self):
        """Errors from the curvature at the mode."""
        return self.minuit.errors.to_dict()

    def interval(self, name):
        """MINOS's, which ends at a bound if it meets one."""
        ends = self.minuit.minos(name).merrors[name]
        return self.mode[name] + ends.lower, self.mode[name] + ends.upper

    @property
    def params(self):
        """The posterior's means."""
        return dict(zip(self.free, self._moments[0].tolist(), strict=True))

    @property
    def errors(self):
        """The posterior's standard deviations."""
        return dict(zip(self.free, self._moments[1].tolist(), strict=True))

    @cached_property
    def _moments(self):
        """By importance sampling around the mode, which suits a few parameters only."""
        steps = stats.t.ppf(stats.qmc.Sobol(len(self.free), rng=0).random(DRAWS), TAILS)
        points = np.array(self.minuit.values) + steps @ np.linalg.cholesky(self.minuit.covariance).T
        low, high = np.transpose([parameter[:2] for parameter in self.free.values()])
        inside = np.all((low < points) & (points < high), axis=1)
        points, steps = points[inside], steps[inside]
        logs = np.array([self.log_prob(point) for point in points]) - stats.t.logpdf(steps, TAILS).sum(axis=1)
        weights = np.exp(logs - logs.max())
        mean = np.average(points, axis=0, weights=weights)
        return mean, np.sqrt(np.average((points - mean) ** 2, axis=0, weights=weights))
