"""Z decays through a detector with an acceptance, a tracking efficiency and smearing."""

import numpy as np

from advopt import Staged
from advopt.data.mixed import Ragged
from advopt.problems.z_decays import ZDecays
from advopt.simulation.pythia import event_shapes

SPACE, TRUTH = {"TimeShower:alphaSvalue": (0.06, 0.25)}, {"TimeShower:alphaSvalue": 0.1365}
EFFICIENCY, FEWEST_TRACKS = 0.95, 5


def reconstructed(sizes, momenta, charged):
    """Observables of the particles inside the acceptance, whose momenta (particles, 3) may be zero."""
    event, p = np.repeat(np.arange(len(sizes)), sizes), np.linalg.norm(momenta, axis=1)
    seen = (np.abs(momenta[:, 2]) < 0.95 * p) & (np.hypot(*momenta[:, :2].T) > np.where(charged, 0.2, 0.4))
    event, momenta, p, charged = event[seen], momenta[seen], p[seen], charged[seen]
    counts = np.bincount(event, minlength=len(sizes))
    table = np.zeros((len(sizes), max(counts.max(), 2), 3))
    table[event, np.arange(len(event)) - (counts.cumsum() - counts)[event]] = momenta
    thrust, axis = event_shapes.thrust(table)
    columns = {"1 - thrust": 1 - thrust, "neutrals": np.bincount(event, ~charged, len(sizes))}
    columns["C"], columns["D"] = event_shapes.c_and_d(table)
    columns["wide broadening"], columns["total broadening"] = event_shapes.broadenings(table, axis)
    columns["tracks"] = np.bincount(event, charged, len(sizes))
    return columns | {"sum of root p": np.bincount(event, charged * p**0.5, len(sizes))}


def generated(particles):
    """The visible particles, and as a fast simulation, the observables with the acceptance alone."""
    seen = particles[particles.final & particles.visible]
    sizes, charged = seen.sum(), seen.charge != 0
    lists = {"px": seen.px, "py": seen.py, "pz": seen.pz, "charged": charged}
    columns = reconstructed(sizes, seen.momenta, charged)
    return {name: values.astype(np.float32) for name, values in columns.items()} | {
        name: Ragged(sizes, values.astype(np.float32)) for name, values in lists.items()
    }


def detect(params, events, rng):
    import awkward

    *components, charged = (awkward.flatten(events[n]).to_numpy() for n in ("px", "py", "pz", "charged"))
    momenta, charged = np.column_stack(components).astype(float), charged > 0
    p = np.linalg.norm(momenta, axis=1)
    resolution = np.where(charged, np.hypot(0.005, 0.001 * p), np.hypot(0.01, 0.18 / p**0.5))
    found = ~charged | (rng.random(len(p)) < EFFICIENCY)
    momenta *= (found * (1 + resolution * rng.normal(size=len(p))).clip(0))[:, None]
    columns = reconstructed(awkward.num(events["px"]).to_numpy(), momenta, charged)
    passing = columns["tracks"] >= FEWEST_TRACKS
    return {name: values[passing] for name, values in columns.items()} | {"parent": np.flatnonzero(passing)}


def simulator():
    return Staged(ZDecays(generated), detect)
