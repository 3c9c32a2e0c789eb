"""What is measured in each event. Replace these columns with those of your data."""

import numpy as np

from advopt import Particles


def features(particles: Particles) -> dict[str, np.ndarray]:
    """One value per event in each column. `particles` holds a batch of events as flat arrays."""
    charged = particles[particles.final & (particles.charge != 0)]
    return {
        "charged multiplicity": charged.sum(),
        "sum of ln p": charged.sum(np.log(charged.p)),
        "sum of p squared": charged.sum(charged.p**2),
    }
