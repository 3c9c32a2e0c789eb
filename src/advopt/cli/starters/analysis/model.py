"""Replace these functions with your model."""

from typing import Any

import numpy as np


def signal(params: dict[str, float], n: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return n events, with the data's columns. Draw every random number from `rng`."""
    return {"m": rng.normal(params["mass"], 2, n)}


def scaled(params: dict[str, Any], events: dict[str, Any]) -> dict[str, Any]:
    """Return the columns that change. Both arguments hold torch tensors, so use torch and not NumPy."""
    return {"m": events["m"] * params["scale"]}
