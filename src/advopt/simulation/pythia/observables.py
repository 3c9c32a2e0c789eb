"""Per-event observables for tuning to hadronic Z decays, after Ilten, Williams and Yang (2017)."""

import numpy as np

from advopt.data.samples import Samples
from advopt.simulation.pythia import event_shapes
from advopt.simulation.pythia.particles import Particles

SPECTRUM_BINS, SPECTRUM_STEP = 12, 0.5  # ln(1/x) from 0 to 6 holds nearly every charged particle

# Counted whether or not they decay, with their antiparticles.
SPECIES = {
    "pi+": 211, "pi0": 111, "K+": 321, "K0S": 310, "eta": 221, "eta'": 331, "rho+": 213, "rho0": 113,
    "K*+": 323, "K*0": 313, "omega": 223, "phi": 333,
    "p": 2212, "Lambda": 3122, "Sigma+": 3222, "Sigma-": 3112, "Sigma0": 3212, "Delta++": 2224,
    "Sigma*+": 3224, "Sigma*-": 3114, "Xi-": 3312, "Xi*0": 3324, "Omega": 3334,
    "D+": 411, "D0": 421, "D*+": 413, "D*0": 423, "Ds": 431, "Ds*": 433, "Lambda_c": 4122, "J/psi": 443,
    "B+": 521, "B0": 511, "B*+": 523, "B*0": 513, "Bs": 531, "Bs*": 533, "Lambda_b": 5122,
}  # fmt: skip
WEAK_B_HADRONS = (511, 521, 531, 541, 5122, 5132, 5232, 5332)

_SLOT = np.full(max(SPECIES.values()) + 2, -1)
_SLOT[list(SPECIES.values())] = range(len(SPECIES))


def tune_observables(particles: Particles) -> Samples:
    """Event shapes of the visible particles, a b tag, the charged multiplicity and spectrum, the momentum
    fractions of D* and weakly decaying B hadrons, and hadron counts."""
    visible = particles[particles.final & particles.visible]
    charged = visible[visible.charge != 0]
    code = np.abs(particles.id)
    beam = particles.sum(particles.e * particles.final) / 2

    momenta = visible.padded(visible.momenta)
    thrust, axis = event_shapes.thrust(momenta)
    columns = {"1 - thrust": 1 - thrust}
    columns["C"], columns["D"] = event_shapes.c_and_d(momenta)
    columns["wide broadening"], columns["total broadening"] = event_shapes.broadenings(momenta, axis)
    columns["b tag"] = particles.sum((code == 5) & (particles.status == -23)) > 0
    columns["charged multiplicity"] = charged.sum()

    bins = np.floor(np.log(beam[charged.event] / charged.p) / SPECTRUM_STEP)
    for index, counts in enumerate(charged.histogram(bins, SPECTRUM_BINS).T):
        columns[f"ln(1/x) from {index * SPECTRUM_STEP:g}"] = counts

    for name, mask in (("D*", code == SPECIES["D*+"]), ("B", np.isin(code, WEAK_B_HADRONS))):
        hadrons = particles[mask]
        fraction = hadrons.p / beam[hadrons.event]
        columns[f"sum of x({name})"] = hadrons.sum(fraction)
        columns[f"sum of x({name})^2"] = hadrons.sum(fraction**2)

    counts = particles.histogram(_SLOT[np.minimum(code, len(_SLOT) - 1)], len(SPECIES))
    columns |= {f"n({name})": column for name, column in zip(SPECIES, counts.T, strict=True)}
    return Samples(np.column_stack([*columns.values()]).astype(np.float32), columns=list(columns))
