"""The spherical detector of the alignment problem (Louppe, Hermans and Cranmer, 2017)."""

import numpy as np

from advopt.simulation.pythia.particles import Particles

CELLS = 32
MAX_PSEUDORAPIDITY = 5.0
PHOTON = 22


def spherical_detector(particles: Particles, x: float = 0.0, y: float = 0.0, z: float = 0.0) -> np.ndarray:
    """log(1 + energy) in cells of pseudorapidity and azimuth, shape (events, 32, 32).

    Charged particles and photons fly straight from (x, y, z), and are recorded where they leave the unit
    sphere. From an origin outside the sphere, some miss it.
    """
    seen = particles[particles.final & ((particles.charge != 0) | (particles.id == PHOTON))]
    origin = np.array([x, y, z])
    direction = seen.momenta / seen.p[:, None]
    along = direction @ origin
    discriminant = along**2 + 1 - origin @ origin
    distance = np.sqrt(np.maximum(discriminant, 0)) - along
    hit = origin + distance[:, None] * direction
    pseudorapidity = np.arctanh(np.clip(hit[:, 2], -1 + 1e-12, 1 - 1e-12))
    row = np.floor((pseudorapidity / MAX_PSEUDORAPIDITY + 1) * CELLS / 2)
    column = np.floor((np.arctan2(hit[:, 1], hit[:, 0]) / np.pi + 1) * CELLS / 2) % CELLS
    cell = np.where((discriminant > 0) & (distance > 0), row * CELLS + column, -1)
    energy = seen.histogram(cell, CELLS**2, seen.e).astype(np.float32)
    return np.log1p(energy).reshape(-1, CELLS, CELLS)
