"""Pythia's event record as HepMC's graph, by the rules of Pythia's own HepMC3 interface."""

from typing import Any

import numpy as np

from advopt.errors import InputError, SimulatorError, import_extra
from advopt.simulation.pythia.hepmc import Graphs

SYSTEM, BEAM = 11, 12  # Pythia's status codes, without their sign
FRAGMENTS = [*range(81, 90), *range(101, 107)]  # their mothers are a range of partons, and not two
DECAY_PRODUCTS = range(91, 95)
MUON, TAU = 13, 15
FINAL, DECAYED, INCOMING = 1, 2, 4  # HepMC's status codes
PARTONS = ("id1", "id2", "x1", "x2", "Q2Fac", "pdf1", "pdf2")


def graphs(batch: Any, particle_data: Any) -> Graphs:
    """Read what `Pythia.nextBatch` returns."""
    awkward = import_extra("awkward", "pythia")
    sizes = awkward.num(batch.prt).to_numpy()
    if not sizes.all():
        raise InputError("Pythia's events are empty; leave PartonLevel:all on, and switch off its parts")
    flat = awkward.flatten(batch.prt)
    event = np.repeat(np.arange(len(sizes)), sizes)
    start = (np.cumsum(sizes) - sizes)[event]
    code, status, first, last, daughter = (
        flat[name].to_numpy() for name in ("id", "status", "mother1", "mother2", "daughter1")
    )
    children, mothers = _links(status, first, last, start)

    # A vertex is known by its children's first mother. Their other mothers end there too.
    leading = np.diff(children, prepend=-1).astype(bool)
    origin, end = np.zeros((2, len(event)), np.intp)
    origin[children[leading]] = mothers[leading]
    end[mothers] = origin[children]
    end[mothers[leading]] = mothers[leading]
    is_vertex = np.bincount(mothers[leading], minlength=len(event)) > 0
    passed = np.cumsum(is_vertex)
    numbers = (passed - passed[start]) * is_vertex

    vertices = flat["vProd"]
    produced = np.column_stack([vertices[name].to_numpy().filled(0) for name in ("px", "py", "pz", "e")])
    positions = np.zeros((passed[-1], 4))
    placed = np.flatnonzero(produced.any(axis=1) & (origin > 0))[::-1]  # so that the first child decides
    positions[passed[origin[placed]] - 1] = produced[placed]

    momenta = np.column_stack(
        [*(flat["p"][name].to_numpy() for name in ("px", "py", "pz", "e")), flat["m"].to_numpy()]
    )
    if not (np.isfinite(momenta).all() and np.isfinite(positions).all()):
        raise SimulatorError("Pythia gave a particle whose momentum or position is not a number")
    partons = np.column_stack([batch.info[name].to_numpy() for name in PARTONS])
    partons[:, PARTONS.index("Q2Fac")] **= 0.5
    kept = np.arange(len(event)) > start  # each record opens with an entry for the event as a whole
    return Graphs(
        weights=batch.info.weights[:, 0].to_numpy(),
        partons=partons,
        event=event[kept],
        id=code[kept],
        status=_statuses(code, status, start + daughter, particle_data)[kept],
        momenta=momenta[kept],
        origin=numbers[origin][kept],
        end=numbers[end][kept],
        positions=positions,
    )


def _links(
    status: np.ndarray, first: np.ndarray, last: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of a child and its mother, as rows of the batch, in order. See `Particle::motherList`."""
    high = np.maximum(first, last)
    low = np.where(np.minimum(first, last) > 0, np.minimum(first, last), high)
    steps = np.where(np.isin(np.abs(status), FRAGMENTS), 1, np.maximum(high - low, 1))
    counts = ((high - low) // steps + 1) * ((high > 0) & ~np.isin(np.abs(status), (SYSTEM, BEAM)))
    children = np.repeat(np.arange(len(status)), counts)
    ranks = np.arange(len(children)) - (np.cumsum(counts) - counts)[children]
    return children, (start + low)[children] + ranks * steps[children]


def _statuses(code: np.ndarray, status: np.ndarray, daughter: np.ndarray, particle_data: Any) -> np.ndarray:
    """See `Particle::statusHepMC`. A hadron that is only copied has not decayed."""
    kinds, kind = np.unique(code, return_inverse=True)
    decays = np.array([abs(one) in (MUON, TAU) or particle_data.isHadron(one) for one in kinds.tolist()])[
        kind
    ]
    decayed = decays & (code[daughter] != code) & np.isin(np.abs(status[daughter]), DECAY_PRODUCTS)
    return np.select([status > 0, status == -BEAM, decayed], [FINAL, INCOMING, DECAYED], -status)
