"""Each starter's data files, made with the values that its config states."""

from collections.abc import Callable

import numpy as np

STORED_EVENTS = 10_000  # several times the data, so that their noise adds little


def _normal() -> dict[str, str]:
    values = np.random.default_rng(1).normal(0.5, 1.5, 2000)
    return {"data.csv": "event,x\n" + "".join(f"{row},{value:.5f}\n" for row, value in enumerate(values))}


def _search() -> dict[str, str]:
    rng = np.random.default_rng(1)

    def background(n: int) -> np.ndarray:
        return 90 + rng.exponential(30, n)

    masses = {
        "search.csv": rng.permutation(
            np.r_[background(rng.poisson(1000)), rng.normal(125, 2, rng.poisson(50))]
        ),
        "control.csv": background(rng.poisson(2000)),
        "background.csv": background(STORED_EVENTS),
        "control_background.csv": background(STORED_EVENTS),
    }
    return {name: "m\n" + "".join(f"{m:.4f}\n" for m in values) for name, values in masses.items()}


EXAMPLES: dict[str, Callable[[], dict[str, str]]] = {
    "python": _normal,
    "program": _normal,
    "pythia": dict,  # its config makes pseudo-data
    "analysis": _search,
}
