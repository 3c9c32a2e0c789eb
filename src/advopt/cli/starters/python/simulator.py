"""Replace the body of `simulate` with your model."""

import numpy as np


def simulate(params: dict[str, float], n: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return n events at these parameters. Draw every random number from `rng`, so that runs can be repeated.

    Named columns, as here or in a data frame, are matched to the data's by name. An array of shape (n,) or
    (n, ...) is matched by position.
    """
    return {"x": rng.normal(params["mu"], params["sigma"], n)}
