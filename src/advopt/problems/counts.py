"""Models of counts, for the classic data sets in docs/data.md."""

import numpy as np

from advopt.space import Params

CHILDREN = 12  # in each of the Saxon families


def poisson(params: Params, n: int, rng: np.random.Generator) -> np.ndarray:
    """Counts with the mean `rate`."""
    return rng.poisson(params["rate"], n)


def boys(params: Params, n: int, rng: np.random.Generator) -> np.ndarray:
    """Boys among twelve children, with the mean chance `p` and a `correlation` between siblings."""
    concentration = 1 / params["correlation"] - 1
    return rng.binomial(CHILDREN, rng.beta(params["p"] * concentration, (1 - params["p"]) * concentration, n))
