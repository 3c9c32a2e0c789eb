"""Simulators in two stages. DEVELOPMENT was used to design the estimator, and HELD_OUT was not."""

import numpy as np
import pandas as pd
from problem import Problem
from scipy.special import expit

from advopt import Staged

SIZES = {"budget": 4096, "observed": 1_000_000}
CHEAP = 100


def staged(generate, detect, space, truth, about):
    return Problem(Staged(generate, detect, CHEAP), space, truth=truth, about=about, **SIZES)


def kept(passing, **columns):
    return {name: values[passing] for name, values in columns.items()} | {"parent": np.flatnonzero(passing)}


def normal(sigma):
    return staged(
        lambda p, n, rng: rng.normal(p["theta"], 2, n),
        lambda p, z, rng: rng.normal(z, sigma),
        {"theta": (-5, 5)},
        {"theta": 1.0},
        f"z ~ N(θ, 2²) and x ~ N(z, {sigma}²)",
    )


def two_stage_limit(sigma):
    detected, observed = SIZES.values()
    return (sigma**2 / detected + 4 / (CHEAP * detected) + (4 + sigma**2) / observed) ** 0.5


def resonance(p, n, rng):
    signal = p["mass"] + p["width"] / 2 * np.tan(1.5 * rng.uniform(-1, 1, n))
    return np.where(rng.random(n) < p["share"], signal, 60 + rng.exponential(30, n)).clip(1)


def calorimeter(p, mass, rng):
    measured = mass * (1 - 0.05 * np.log(mass / 90)) + 0.1 * mass**0.5 * rng.normal(size=len(mass))
    return kept((measured > 70) & (measured < 130), m=measured)


def tracks(p, n, rng):
    return np.column_stack([rng.gamma(p["shape"], 1, n), rng.normal(0, p["spread"], n)])


def tracker(p, events, rng):
    """It reads a parameter, and does not say which events it keeps."""
    pt, eta = events.T
    measured = pt * np.exp(0.03 * np.cosh(eta / 2) * rng.normal(size=len(pt)))
    passing = (np.abs(eta) < 2.5) & (rng.random(len(pt)) < expit((pt - 1) / 0.1))
    return np.column_stack([measured, eta + p["shift"] + 0.02 * rng.normal(size=len(pt))])[passing]


def fast_simulation(p, n, rng):
    z = rng.normal(p["theta"], 2, n)
    return pd.DataFrame({"z": z, "fast": 3 - np.exp(z / 3) + rng.normal(size=n)})


def decays(p, n, rng):
    lifetimes = np.where(rng.random(n) < 0.3, 0.3, p["lifetime"])
    return {"time": rng.exponential(lifetimes), "boost": rng.lognormal(p["boost"], 0.4, n)}


def vertex_detector(p, events, rng):
    flight = events["time"] * events["boost"]
    length = flight + 0.05 * (1 + flight) ** 0.5 * rng.normal(size=len(flight))
    momentum = events["boost"] / (1 + 0.02 * events["boost"] * rng.normal(size=len(flight)))
    return kept((length > 0.2) & (flight < 20), length=length, momentum=momentum)


def galaxies(p, n, rng):
    distance = rng.weibull(p["depth"], n)
    colour = rng.normal(p["colour"] + 0.4 * distance, 0.3)
    return np.column_stack([distance, rng.normal(p["brightness"], p["scatter"], n), colour])


def telescope(p, events, rng):
    distance, brightness, colour = events.T
    flux = np.exp(brightness) / (0.3 + distance) ** 2
    counts = rng.poisson(400 * flux * [[1], [0]] + 400 * flux * np.exp(-colour) * [[0], [1]]) + 1.0
    redshift = distance + 0.03 * (1 + distance) * rng.normal(size=len(flux))
    return kept(counts[0] > 120, flux=np.log(counts[0]), colour=np.log(counts[0] / counts[1]), z=redshift)


def jets(p, n, rng):
    first = rng.lognormal(p["energy"], p["spread"], n)
    balance = rng.beta(p["a"], p["b"], n)
    return np.column_stack([first, first * balance, rng.normal(p["shift"] + p["lean"] * balance, 1)])


def saturating(p, events, rng):
    energies = 200 * np.tanh(events[:, :2] / 200)
    first, second = (energies + 0.25 * energies**0.5 * rng.normal(size=energies.shape)).T
    angle = np.arctan(np.sinh(events[:, 2])) + 0.01 * rng.normal(size=len(events))
    return kept((first > 25) & (np.abs(angle) < 1.45), first=first, second=second, angle=angle)


SIGMAS = {"normal-1": 1.0, "normal-0.3": 0.3}
NORMAL = {name: normal(sigma) for name, sigma in SIGMAS.items()}
DEVELOPMENT = {
    "resonance": staged(
        resonance,
        calorimeter,
        {"mass": (80, 100), "width": (1, 10), "share": (0.2, 0.9)},
        {"mass": 91.0, "width": 5.0, "share": 0.6},
        "a peak on a slope; a non-linear calorimeter and a window",
    ),
    "tracks": staged(
        tracks,
        tracker,
        {"shape": (1, 5), "spread": (0.5, 3), "shift": (-1, 1)},
        {"shape": 2.5, "spread": 1.5, "shift": 0.1},
        "a turn-on curve, and a shift that only the detector reads",
    ),
    "unrelated": staged(
        lambda p, n, rng: rng.normal(-p["theta"], 1, (n, 3)),
        lambda p, z, rng: rng.normal(p["theta"], 2, len(z)),
        {"theta": (-5, 5)},
        {"theta": 1.0},
        "the detector ignores its events",
    ),
    "wrong-fast": staged(
        fast_simulation,
        lambda p, events, rng: rng.normal(events["z"], 0.3),
        {"theta": (-5, 5)},
        {"theta": 1.0},
        "a column from a wrong fast simulation",
    ),
}
HELD_OUT = {
    "decays": staged(
        decays,
        vertex_detector,
        {"lifetime": (0.5, 4), "boost": (0, 2)},
        {"lifetime": 1.5, "boost": 0.8},
        "flight lengths; a vertex detector with a dead zone",
    ),
    "galaxies": staged(
        galaxies,
        telescope,
        {"depth": (1, 4), "brightness": (-1, 1), "scatter": (0.2, 1.2), "colour": (-1, 1)},
        {"depth": 2.0, "brightness": 0.1, "scatter": 0.6, "colour": 0.2},
        "photon counts in two bands, above a threshold",
    ),
    "jets": staged(
        jets,
        saturating,
        {"energy": (3, 5), "spread": (0.2, 0.9), "a": (1, 6), "b": (1, 6), "shift": (-1, 1), "lean": (-2, 2)},
        {"energy": 4.0, "spread": 0.5, "a": 3.0, "b": 2.0, "shift": 0.2, "lean": 0.5},
        "two jets; a calorimeter that saturates, a trigger and an acceptance",
    ),
}
