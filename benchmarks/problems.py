"""Calibration problems, most with an exact likelihood, so that the Cramér-Rao limit is known.

PROTOCOL has fixed truths. DEVELOPMENT draws its truths uniformly in the box.
"""

from functools import cache

import numpy as np
from hard import HARD
from held_out import HELD_OUT
from problem import XOR, Problem, from_scipy, mixture, vector
from scipy import special, stats

import advopt
from advopt import Choice, Integer, Real
from advopt.problems import toys


def g_and_k_density(params, events):
    z = np.linspace(-6, 6, 200_001)
    x = params["A"] + params["B"] * (1 + 0.8 * np.tanh(params["g"] * z / 2)) * (1 + z**2) ** params["k"] * z
    return np.interp(events, x, stats.norm.logpdf(z) - np.log(np.gradient(x, z)))


MIXING = np.random.default_rng(0).normal(size=(5, 5))


def five_dimensions(params, n, rng):
    """After Louppe, Hermans and Cranmer: five latent variables of different laws, mixed linearly."""
    latent = [
        rng.normal(params["alpha"], 1, n),
        rng.normal(params["beta"], 3, n),
        np.where(rng.random(n) < 0.5, rng.normal(-2, 1, n), rng.normal(2, 0.5, n)),
        rng.exponential(1 / 3, n),
        rng.exponential(2, n),
    ]
    return np.column_stack(latent) @ MIXING


def five_dimensions_density(params, events):
    latent = events @ np.linalg.inv(MIXING)
    return stats.norm.logpdf(latent[:, :2], vector(params), [1, 3]).sum(axis=1)


def weinberg(params, n, rng):
    """A muon's angle in e+e- to mu+mu-. Both parameters act through one asymmetry, so a direction is flat."""
    asymmetry = 2 * np.tanh(10 * (2 * params["beam"] - 90) / 90) * params["fermi"]
    cosines = np.linspace(-1, 1, 2001)
    mass = np.cumsum(np.maximum(1 + cosines**2 + asymmetry * cosines, 1e-9))
    return np.interp(rng.random(n) * mass[-1], mass, cosines)


def correlated(x, y, width, height, rho):
    cross = rho * width * height
    return stats.multivariate_normal([x, y], [[width**2, cross], [cross, height**2]])


def blob(x, y, size):
    rows, columns = np.mgrid[:16, :16]
    return stats.poisson(0.1 + 8 / size**2 * np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / (2 * size**2)))


def useless(shift, width):
    means, widths = np.zeros(60), np.ones(60)
    means[7], widths[41] = shift, width
    return stats.norm(means, widths)


def hidden_correlation(params, n, rng):
    events = rng.normal(size=(n, 30))
    events[:, 17] = params["rho"] * events[:, 3] + (1 - params["rho"] ** 2) ** 0.5 * events[:, 17]
    return events


def hidden_correlation_density(params, events):
    return stats.norm.logpdf(events[:, 17], params["rho"] * events[:, 3], (1 - params["rho"] ** 2) ** 0.5)


def switched(mu, dof, shape):
    return {"chi2": stats.chi2(dof, mu), "gamma": stats.gamma(dof, mu), "normal": stats.norm(mu, dof)}[shape]


def autoregressive(memory, noise, level):
    lags = np.abs(np.arange(12)[:, None] - np.arange(12))
    return stats.multivariate_normal(np.full(12, level), noise**2 / (1 - memory**2) * memory**lags)


def logistic(params, n, rng):
    inputs = rng.normal(size=(n, len(params)))
    return np.column_stack([inputs, rng.random(n) < special.expit(inputs @ vector(params))])


def logistic_density(params, events):
    return special.log_expit((2 * events[:, -1] - 1) * (events[:, :-1] @ vector(params)))


def ring(params, n, rng):
    angle = rng.uniform(0, 2 * np.pi, n)
    radius = rng.normal(params["radius"], 0.1, n)
    return np.column_stack([params["x"] + radius * np.cos(angle), params["y"] + radius * np.sin(angle)])


def ring_density(params, events):
    radius = np.hypot(events[:, 0] - params["x"], events[:, 1] - params["y"])
    return stats.norm.logpdf(radius, params["radius"], 0.1) - np.log(radius)


def spectrum(mass, width, share, slope, far, far_share):
    """Two peaks on a falling background."""
    background = stats.truncexpon(100 / slope, 0, slope)
    peaks = [(share, stats.norm(mass, width)), (far_share, stats.norm(far, 3))]
    return [*peaks, (1 - share - far_share, background)]


def yields(strange, baryon, spin, vector, mixing, total):
    """Counts whose rates are ratios of products of the parameters, as those of hadrons are."""
    flavours = np.array([2, strange]) / (2 + strange)
    mesons = np.outer(flavours, [1, vector, mixing * vector]) / (1 + vector + mixing * vector)
    baryons = (
        baryon * np.outer(flavours, [1, 3 * spin, 6 * spin * mixing]) / (1 + 3 * spin + 6 * spin * mixing)
    )
    return stats.poisson(total * np.append(mesons, baryons) / (1 + baryon))


def tilted(turn, x, y, length, width):
    """A thin ellipse anywhere in the plane, at any angle."""
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    return stats.multivariate_normal([x, y], rotation * [length**2, width**2] @ rotation.T)


@cache
def z_decays(features):
    from advopt.problems.z_decays import ZDecays

    return ZDecays(getattr(advopt, features))


PROTOCOL = {
    "xor": XOR,
    "swiss-roll": Problem(
        toys.swiss_roll, {"angle": (-np.pi / 16, np.pi)}, resolution=0.349, truth={"angle": 0.0}
    ),
    "g-and-k": Problem(
        toys.g_and_k,
        {"A": (0, 10), "B": (0.1, 10), "g": (0, 5), "k": (0, 2)},
        g_and_k_density,
        truth={"A": 3.0, "B": 1.0, "g": 2.0, "k": 0.5},
    ),
    "alphas": Problem(
        lambda *call: z_decays("tune_observables")(*call),
        {"TimeShower:alphaSvalue": (0.06, 0.25)},
        truth={"TimeShower:alphaSvalue": 0.1365},
    ),
    "alignment": Problem(
        lambda *call: z_decays("spherical_detector")(*call),
        dict.fromkeys("xyz", (-1, 1)),
        truth=dict.fromkeys("xyz", 0.0),
    ),
}

DEVELOPMENT = {
    "poisson": from_scipy(
        lambda rate: stats.poisson(rate), {"rate": Real(0.1, 100, log=True)}, budget=2000, observed=200
    ),
    "five-dimensions": Problem(five_dimensions, {"alpha": (-3, 3), "beta": (-3, 3)}, five_dimensions_density),
    "weinberg": Problem(weinberg, {"beam": (41, 44), "fermi": (0.5, 1.4)}, identifiable=False),
    "cauchy": from_scipy(
        lambda centre, width: stats.cauchy(centre, width),
        {"centre": (-5e6, 5e6), "width": Real(1e4, 1e7, log=True)},
        budget=8000,
        observed=2000,
    ),
    "correlated": from_scipy(
        correlated, {"x": (-3, 3), "y": (-3, 3), "width": (0.3, 3), "height": (0.3, 3), "rho": (-0.9, 0.9)}
    ),
    "needle": from_scipy(lambda x, y: stats.norm([x, y], 0.01), dict.fromkeys("xy", (-100, 100))),
    "bump": mixture(
        lambda mass, share: [(share, stats.norm(mass, 0.7)), (1 - share, stats.uniform(0, 100))],
        {"mass": (5, 95), "share": (0.1, 0.4)},
    ),
    "basins": from_scipy(
        lambda turn: stats.norm([3 * np.sin(turn), 3 * np.cos(turn), 0.05 * turn], 1), {"turn": (0, 25)}
    ),
    "edges": Problem(
        lambda params, n, rng: params["start"] + params["length"] * rng.random(n),
        {"start": (-2, 2), "length": (0.5, 4)},
        observed=5000,
    ),
    "useless": from_scipy(useless, {"shift": (-2, 2), "width": (0.5, 3)}),
    "hidden-correlation": Problem(hidden_correlation, {"rho": (-0.9, 0.9)}, hidden_correlation_density),
    "image": from_scipy(blob, {"x": (4, 12), "y": (4, 12), "size": (1, 3)}, observed=16_384),
    "twenty": from_scipy(
        lambda **p: stats.norm(vector(p)[:10], vector(p)[10:]),
        {f"mean{i}": (-2, 2) for i in range(10)} | {f"width{i}": (0.5, 2) for i in range(10)},
        budget=65_536,
    ),
    "spectrum": mixture(
        spectrum,
        {"mass": (20, 50), "width": (1, 4), "share": (0.1, 0.4), "slope": (15, 80)}
        | {"far": (60, 90), "far_share": (0.1, 0.4)},
        budget=65_536,
    ),
    "yields": from_scipy(
        yields,
        dict.fromkeys(("strange", "baryon", "spin", "mixing"), (0.01, 1))
        | {"vector": (0.01, 3), "total": (2, 20)},
        budget=65_536,
    ),
    "tilted": from_scipy(
        tilted, {"turn": (0, 3), "x": (-20, 20), "y": (-20, 20), "length": (1, 3), "width": (0.1, 0.5)}
    ),
    "switched": Problem(
        lambda params, n, rng: switched(**params).rvs(n, random_state=rng),
        {"mu": (-2, 2), "dof": Integer(2, 8), "shape": Choice(["chi2", "gamma", "normal"])},
    ),
    "gamma": from_scipy(
        lambda shape, scale: stats.gamma(shape, 0, scale),
        {"shape": (0.5, 8), "scale": (1e-6, 1e-5)},
        budget=4000,
        observed=1000,
    ),
    "student": from_scipy(
        lambda dof, centre, width: stats.t(dof, centre, width),
        {"dof": (1, 6), "centre": (-10, 10), "width": (0.2, 5)},
    ),
    "overdispersed": from_scipy(
        lambda mean, shape: stats.nbinom(shape, shape / (shape + mean)),
        {"mean": (1, 50), "shape": Real(0.3, 10, log=True)},
        budget=10_000,
        observed=500,
    ),
    "two-peaks": mixture(
        lambda left, right, share: [(share, stats.norm(left, 0.5)), (1 - share, stats.norm(right, 1.5))],
        {"left": (-5, 5), "right": (-5, 5), "share": (0.2, 0.8)},
    ),
    "series": from_scipy(autoregressive, {"memory": (-0.9, 0.9), "noise": (0.2, 2), "level": (-3, 3)}),
    "logistic": Problem(logistic, {f"slope{i}": (-1, 1) for i in range(8)}, logistic_density, budget=65_536),
    "ring": Problem(ring, {"x": (-2, 2), "y": (-2, 2), "radius": (0.8, 2)}, ring_density),
    "million": from_scipy(
        lambda shape, scale: stats.weibull_min(shape, 0, scale),
        {"shape": (0.7, 4), "scale": Real(1e3, 1e6, log=True)},
        budget=1_000_000,
        observed=1_000_000,
    ),
}

PROBLEMS = PROTOCOL | DEVELOPMENT | HARD | HELD_OUT
