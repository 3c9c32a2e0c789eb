"""Observables of ALEPH's study of hadronic Z decays, Phys. Rept. 294 (1998) 1, from charged particles.

The definitions are those of the Rivet analysis ALEPH_1996_I428072. Its tables include the decay products of
K0S and strange baryons, which Pythia decays by default.
"""

import numpy as np

from advopt.data.mixed import Ragged
from advopt.data.samples import Samples
from advopt.simulation.pythia import event_shapes
from advopt.simulation.pythia.particles import Particles

MIN_CHARGED = 2  # an event with fewer charged particles gets the weight 0
TINY = 1e-30  # keeps such an event's ratios finite


def aleph_observables(particles: Particles) -> Samples:
    """Event shapes and the multiplicity per event; x, ln(1/x), rapidity and pT as lists per event."""
    charged = particles[particles.final & (particles.charge != 0)]
    sizes, event, size = charged.sum(), charged.event, charged.p
    momenta = charged.padded(flat := charged.momenta)

    def along(axes: np.ndarray) -> np.ndarray:
        return np.einsum("pi,pi->p", flat, axes[event])

    thrust, axis = event_shapes.thrust(momenta)
    longitudinal = along(axis)
    major_axis = event_shapes.thrust(charged.padded(flat - longitudinal[:, None] * axis[event]))[1]
    total = np.maximum(charged.sum(size), TINY)
    major, minor = (charged.sum(np.abs(along(a))) / total for a in (major_axis, np.cross(axis, major_axis)))
    shapes = {"1 - thrust": 1 - thrust, "thrust minor": minor, "oblateness": major - minor}
    shapes["sphericity"], shapes["aplanarity"] = event_shapes.sphericity(momenta)
    shapes["C"] = event_shapes.c_and_d(momenta)[0]
    shapes["heavy jet mass"] = _heavy_jet_mass(charged, longitudinal > 0)
    shapes["charged multiplicity"] = sizes

    beam = particles.sum(particles.e * particles.final) / 2
    sphericity_axes = np.linalg.eigh(momenta.transpose(0, 2, 1) @ momenta)[1]  # the smallest comes first
    spectra = {
        "x": size / beam[event],
        "ln(1/x)": np.log(beam[event] / size),
        "rapidity": np.arctanh(np.abs(longitudinal) / charged.e),
        "pT in": np.abs(along(sphericity_axes[..., 1])),
        "pT out": np.abs(along(sphericity_axes[..., 0])),
    }
    columns = {name: column.astype(np.float32) for name, column in shapes.items()}
    lists = {name: Ragged(sizes, column.astype(np.float32)) for name, column in spectra.items()}
    return Samples.of(columns | lists, sizes >= MIN_CHARGED)


def _heavy_jet_mass(particles: Particles, forward: np.ndarray) -> np.ndarray:
    """The larger squared mass of the two hemispheres, over the squared energy of both."""
    components = particles.e, particles.px, particles.py, particles.pz
    energy, *momentum = (particles.histogram(forward, 2, values) for values in components)
    masses = energy**2 - sum(component**2 for component in momentum)
    return masses.max(axis=1) / np.maximum(energy.sum(axis=1) ** 2, TINY)
