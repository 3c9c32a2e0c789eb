"""Bounds for statistical tests. The suite makes a few hundred, so each may fail by chance once in 100,000."""

import os

import numpy as np
from scipy import stats

SEED = int(os.environ.get("ADVOPT_TEST_SEED", 0))  # shifts the random numbers of fits and of their data
RARE = 1e-5
SIGMAS = stats.norm.isf(RARE / 2)  # 4.4
LOWEST, HIGHEST = 0.6, 2.2
"""Of a quoted error over the Cramér-Rao limit. On regular problems with a parameter or two, its logarithm
has a mean of 0.15 and a width of 0.14 (benchmarks/accuracy.py), and these lie SIGMAS from that."""
TRIES = 3
"""An unlucky search leaves wide errors, or a flag, in up to 5% of the runs on a hard problem. No useful bound
holds in every run, so tests of such things are marked `usually`, and fail if this many seeds do."""


class WrongAnswerError(AssertionError):
    """What no run may do."""


def never(condition, message):
    if condition:
        raise WrongAnswerError(message)


def generator(number):
    return np.random.default_rng([number, SEED])


def assert_found(result, truth, limits=None, highest=HIGHEST):
    """Within the quoted errors of the truth, and those errors near their limits."""
    for name, value in truth.items():
        found = abs(result.params[name] - value) < SIGMAS * result.errors[name]
        never(result.valid and not found, f"{name} is {value}, but:\n{result}")
        assert found
        assert limits is None or LOWEST * limits[name] < result.errors[name] < highest * limits[name]


def assert_standard(pulls):
    """Independent values have the mean and the width of the standard normal law."""
    pulls = np.ravel(pulls)
    never(not abs(pulls.mean()) < SIGMAS / len(pulls) ** 0.5, f"the pulls are biased: {pulls}")
    never(not RARE / 2 < stats.chi2.cdf(pulls @ pulls, len(pulls)) < 1 - RARE / 2, f"the pulls are {pulls}")


def flagged(result, word):
    return next((flag for flag in result.flags if flag.startswith(word)), "")
