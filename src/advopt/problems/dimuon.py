"""The Z peak in the dimuon mass spectrum."""

import numpy as np

from advopt.space import Params

Z_WIDTH = 2.4952  # GeV, full width
LOW, HIGH = 80.0, 100.0  # GeV, the mass window


def dimuon_mass(params: Params, n: int, rng: np.random.Generator) -> np.ndarray:
    """Masses between 80 and 100 GeV.

    The signal is a Breit-Wigner at `peak`, smeared by a normal `resolution`. A share `background` of the
    events in the window follows a density that falls linearly to zero at its upper edge.
    """
    masses = rng.triangular(LOW, LOW, HIGH, n)
    pending = np.flatnonzero(rng.random(n) >= params["background"])
    while len(pending):
        signal = params["peak"] + Z_WIDTH / 2 * rng.standard_cauchy(len(pending))
        masses[pending] = signal + rng.normal(0, params["resolution"], len(pending))
        pending = pending[(masses[pending] <= LOW) | (masses[pending] >= HIGH)]
    return masses
