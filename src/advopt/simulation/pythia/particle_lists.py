"""Events as lists of particles, with no observables computed."""

import numpy as np

from advopt.data import lists
from advopt.data.samples import Samples
from advopt.simulation.pythia.event_shapes import thrust
from advopt.simulation.pythia.particles import Particles

SOFTENING = 0.1  # GeV, added under logarithms: smaller momenta say more about decays than about showers


def as_lists(particles: Particles, **features: np.ndarray) -> Samples:
    """These particles as one list per event, with the named features, each one value per particle."""
    table = np.column_stack([*features.values()]).astype(np.float32)
    return Samples(lists.pack(table, particles.sum()), columns=list(features))


def particle_lists(particles: Particles) -> Samples:
    """The visible final particles of e+e- collisions: momentum in the event's own frame, charge and mass.

    The frame's axes are the thrust axis, the major axis across it, and the normal to the plane of the two.
    """
    seen = particles[particles.final & particles.visible]
    momenta = seen.momenta
    axis = thrust(seen.padded(momenta))[1]
    along = np.einsum("pi,pi->p", momenta, axis[seen.event])
    across = momenta - along[:, None] * axis[seen.event]
    normal = np.cross(axis, thrust(seen.padded(across))[1])
    transverse = np.linalg.norm(across, axis=1)
    out_of_plane = np.abs(np.einsum("pi,pi->p", momenta, normal[seen.event]))
    features = {
        "ln p": np.log(seen.p + SOFTENING),
        "ln pT": np.log(transverse + SOFTENING),
        "ln p out of plane": np.log(out_of_plane + SOFTENING),
        "angle to axis": np.arctan2(transverse, np.abs(along)),
        "|charge|": np.abs(seen.charge),
        "mass": seen.m,
    }
    return as_lists(seen, **features)
