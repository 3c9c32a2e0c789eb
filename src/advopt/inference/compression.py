"""From many statistics, such as columns or bins, to the few combinations that respond to the parameters.

Each term of the response moves the statistics along one direction. A weak one is mostly noise, unless it is
known to involve few of them. So each direction is shrunk, under a prior that is fitted to it.
"""

from dataclasses import replace

import numpy as np

from advopt.inference.moments import Moments
from advopt.inference.terms import Terms

PRIOR_VARIANCES = np.array([0, 0.5, *(4.0**k for k in range(1, 14))])  # relative to the noise
PRIOR_SWEEPS, PSEUDO_COUNT = 30, 0.5
CLEAR = 9.0  # the squared length over its noise that a new direction must keep after shrinking


def responsive(moments: Moments, units: np.ndarray, most_noise: float = np.inf) -> tuple[Moments, np.ndarray]:
    """The moments with less noise along the response, and orthonormal directions (k, few) that hold it.

    Args:
        units: The blocks' parameters, in the unit cube.
        most_noise: What the terms miss counts as noise up to this variance, and beyond that as response.
    """
    terms = Terms(units, moments.means, 1 / moments.variances)
    directions, means = np.zeros((moments.means.shape[1], 0)), moments.means
    noises = np.minimum(terms.noise(), most_noise)
    for column, scores, noise in zip(terms.basis.T[1:], terms.scores[1:], noises[1:], strict=True):
        new = scores - directions @ (directions.T @ scores)
        likely = _shrunk(new, noise)
        likely -= directions @ (directions.T @ likely)
        if likely @ (likely / noise) > CLEAR:
            directions = np.column_stack([directions, likely / np.linalg.norm(likely)])
            # The direction leans towards these blocks' noise, which would pass for a steeper response.
            means = means - np.outer(column * np.sqrt(moments.variances), new - likely)
    return replace(moments, means=means), directions


def _shrunk(scores: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Posterior means, under a mixture of centred normals whose shares are fitted to these scores."""
    totals = 1 + PRIOR_VARIANCES
    logs = -0.5 * ((scores**2 / noise)[:, None] / totals + np.log(totals))
    chances, shares = np.exp(logs - logs.max(axis=1, keepdims=True)), np.ones(len(totals))
    for _ in range(PRIOR_SWEEPS):
        posterior = chances * shares
        posterior /= posterior.sum(axis=1, keepdims=True)
        shares = posterior.sum(axis=0) + PSEUDO_COUNT
    return scores * (posterior @ (PRIOR_VARIANCES / totals))
