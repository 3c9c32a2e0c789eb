"""Test functions for `minimize`. Each is a loss, has a `space`, and has its minimum at 0."""

from itertools import pairwise

import numpy as np

from advopt.space import Choice, Params, Real, Space

RANGE = Real(-5, 5)


def _reals(count: int) -> dict[str, Real]:
    return {f"x{index}": RANGE for index in range(count)}


class Ellipsoid:
    """A quadratic with a random rotation and a random minimum in [-4, 4]."""

    def __init__(self, dimension: int = 10, condition: float = 1e6, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        rotation = np.linalg.qr(rng.standard_normal((dimension, dimension)))[0]
        self.transform = rotation * condition ** np.linspace(0, 0.5, dimension)
        self.minimum = rng.uniform(-4, 4, dimension)
        self.space = Space(_reals(dimension))

    def __call__(self, params: Params) -> float:
        z = (np.array([params[name] for name in self.space.names]) - self.minimum) @ self.transform
        return float(z @ z)


class Rosenbrock:
    """A curved valley that ends where every parameter is 1."""

    def __init__(self, dimension: int = 10) -> None:
        self.space = Space(_reals(dimension))

    def __call__(self, params: Params) -> float:
        values = [params[name] for name in self.space.names]
        return sum(100 * (b - a**2) ** 2 + (1 - a) ** 2 for a, b in pairwise(values))


class Mixed:
    """The squared distance of the reals from 1, plus the number of wrong choices."""

    def __init__(self, reals: int = 10, choices: int = 10, levels: int = 5, seed: int = 0) -> None:
        right = np.random.default_rng(seed).integers(levels, size=choices).tolist()
        self.reals, self.right = _reals(reals), {f"c{index}": value for index, value in enumerate(right)}
        self.space = Space(self.reals | dict.fromkeys(self.right, Choice(range(levels))))

    def __call__(self, params: Params) -> float:
        distance = sum((params[name] - 1) ** 2 for name in self.reals)
        return distance + sum(params[name] != value for name, value in self.right.items())
