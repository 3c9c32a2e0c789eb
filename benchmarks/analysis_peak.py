"""A narrow peak of unknown mass on a falling background, with an energy scale and a control region.

The control region has twice the background, and a wider peak of known mass that constrains the scale.
"""

import numpy as np
import pandas as pd
from analysis_exact import Exact, Free, normal, space_of
from scipy.special import ndtr

import advopt

FREE = {
    "mu": Free(0, 3, 1),
    "mass": Free(110, 150, 125),
    "slope": Free(20, 45, 30),  # the mass over which the background falls by e
    "norm": Free(0.5, 1.5, 1),
    "scale": Free(0.95, 1.05, 1, 0.01),
}
LOW, HIGH = 100, 160
START = 90  # of the background: below the cut at every scale
RESOLUTION = 1.5
KNOWN_MASS, KNOWN_WIDTH = 112, 3
SIGNAL, KNOWN = 150, 200  # events before the cut
BACKGROUND = {"search": 3000, "control": 6000}
STORED = 50_000  # of the known peak


def signal(params, n, rng):
    return pd.DataFrame({"m": rng.normal(params["mass"], RESOLUTION, n)})


def background(params, n, rng):
    return pd.DataFrame({"m": START + rng.exponential(params["slope"], n)})


def known(params, n, rng):
    return pd.DataFrame({"m": rng.normal(KNOWN_MASS, KNOWN_WIDTH, n)})


def scaled(params, events):
    return {"m": events["m"] * params["scale"]}


def peak(seed, times=10):
    """The budget is `times` the observed events that pass the cut. The mass and the scale vary by seed."""
    rng = np.random.default_rng(seed)
    truth = {name: parameter.draw(rng) for name, parameter in FREE.items()} | {"mass": rng.uniform(115, 140)}
    peaks = {
        "search": advopt.Process(
            signal, ["mass"], lambda p: SIGNAL * p["mu"], transform=scaled, name="signal"
        ),
        "control": advopt.Process(known({}, STORED, rng), rate=KNOWN, transform=scaled, name="known peak"),
    }
    channels, masses = [], {}
    for name, simulate, count in (("search", signal, SIGNAL), ("control", known, KNOWN)):
        parts = (
            simulate(truth, rng.poisson(count), rng),
            background(truth, rng.poisson(BACKGROUND[name]), rng),
        )
        m = rng.permutation(pd.concat(parts)["m"].to_numpy()) * truth["scale"]
        masses[name] = m[(m > LOW) & (m < HIGH)]
        processes = [peaks[name], _falling(BACKGROUND[name])]
        channels.append(advopt.Channel(name, processes, pd.DataFrame({"m": m}), where=f"{LOW} < m < {HIGH}"))

    def log_likelihood(p):
        search = _extended(masses["search"], p, BACKGROUND["search"], SIGNAL * p["mu"], p["mass"], RESOLUTION)
        return search + _extended(masses["control"], p, BACKGROUND["control"], KNOWN, KNOWN_MASS, KNOWN_WIDTH)

    budget = times * sum(map(len, masses.values()))
    arguments = {"channels": channels, "space": space_of(FREE), "budget": budget, "seed": seed}
    return arguments, Exact(log_likelihood, FREE, truth)


def _falling(count):
    return advopt.Process(
        background, ["slope"], lambda p: count * p["norm"], transform=scaled, name="background"
    )


def _extended(m, p, falling, peaking, mass, width):
    """One channel's log likelihood, from its two counts before the cut."""
    x, ends = m / p["scale"], np.array([LOW, HIGH]) / p["scale"]
    falling = falling * p["norm"]
    density = falling * np.exp((START - x) / p["slope"]) / p["slope"] + peaking * normal(x, mass, width)
    below = peaking * ndtr((ends - mass) / width) - falling * np.exp((START - ends) / p["slope"])
    return np.log(density / p["scale"]).sum() - (below[1] - below[0])
