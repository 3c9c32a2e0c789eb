"""The problems that speed.py times. No default of advopt was chosen on them."""

import numpy as np

SPACE = {"lifetime": [0.5, 4], "resolution": [0.1, 1], "focus": [0.5, 6]}
TRUTH = {"lifetime": 1.5, "resolution": 0.4, "focus": 2.0}
NEARBY = {"lifetime": 1.9, "resolution": 0.5, "focus": 2.6}


def decays(params, n, rng):
    """A smeared decay time, an angle, and an energy that depends on the angle."""
    angle = rng.vonmises(0, params["focus"], n)
    seen = rng.exponential(params["lifetime"], n) + rng.normal(0, params["resolution"], n)
    return np.column_stack([seen, angle, rng.lognormal(np.cos(angle), params["resolution"])])


def ten_features(params, n, rng):
    events = rng.standard_normal((n, 10))
    events[:, :3] = decays(params, n, rng)
    return events


def valley(params):
    """A badly conditioned chain of couplings, with its minimum at 0.7 throughout."""
    x = np.fromiter(params.values(), float) - 0.7
    return float(np.log1p(x @ x + 300 * np.sum((x[1:] - np.sin(x[:-1])) ** 2)))
