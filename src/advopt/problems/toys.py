"""Small simulators from the literature. docs/benchmarks.md gives their ranges and truths."""

import numpy as np

from advopt.space import Params


def _rotate(events: np.ndarray, angle: float) -> np.ndarray:
    cos, sin = np.cos(angle), np.sin(angle)
    return events @ np.array([[cos, sin], [-sin, cos]])


def xor(params: Params, n: int, rng: np.random.Generator) -> np.ndarray:
    """Two correlated normal clouds at ±(2, 2), rotated by `angle`."""
    clouds = rng.standard_normal((n, 2)) @ np.array([[0.25, 0.5], [0.5, 0.25]])
    return _rotate(clouds + rng.choice([-2.0, 2.0], (n, 1)), params["angle"])


def swiss_roll(params: Params, n: int, rng: np.random.Generator) -> np.ndarray:
    """A noisy spiral of one and a half turns, rotated by `angle`."""
    t = 1.5 * np.pi * (1 + 2 * rng.random(n))
    spiral = np.column_stack([t * np.cos(t), t * np.sin(t)]) / 10
    return _rotate(spiral + rng.normal(0, 0.05, (n, 2)), params["angle"])


def g_and_k(params: Params, n: int, rng: np.random.Generator) -> np.ndarray:
    """The g-and-k distribution: location `A`, scale `B`, skewness `g` and kurtosis `k`."""
    z = rng.standard_normal(n)
    skew = 1 + 0.8 * np.tanh(params["g"] * z / 2)
    return params["A"] + params["B"] * skew * (1 + z**2) ** params["k"] * z
