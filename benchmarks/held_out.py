"""Textbook models that play no part in the design of the default method.

They show how it does on problems that it has not seen. Once one has guided a change, it belongs with the
development problems.
"""

import numpy as np
from problem import Problem, from_scipy, vector
from scipy import special, stats

from advopt import Real

HOURS = np.array([0.25, 0.5, 1, 2, 4, 8, 12, 24])
VISITS, QUARTERS, QUESTIONS = 5, 6, 9
ABILITIES, ABILITY_WEIGHTS = special.roots_hermitenorm(31)


def dihybrid_cross(recombination):
    """The four phenotypes among 12 offspring of two double heterozygotes, in coupling."""
    parental = (1 - recombination) ** 2
    return stats.multinomial(12, np.array([2 + parental, 1 - parental, 1 - parental, parental]) / 4)


def first_passage(drift, threshold):
    """When a random walk with unit noise first reaches the threshold."""
    return stats.invgauss(1 / (drift * threshold), 0, threshold**2)


def surveys(params, n, rng):
    """A site's habitat, and whether the species was seen on each visit."""
    habitat = rng.normal(size=n)
    present = rng.random(n) < special.expit(params["baseline"] + params["preference"] * habitat)
    return np.column_stack([habitat, present[:, None] & (rng.random((n, VISITS)) < params["detection"])])


def surveys_density(params, events):
    present = special.expit(params["baseline"] + params["preference"] * events[:, 0])
    seen, detection = events[:, 1:].sum(axis=1), params["detection"]
    return np.log(
        present * detection**seen * (1 - detection) ** (VISITS - seen) + (1 - present) * (seen == 0)
    )


def concentrations(absorption, elimination, volume, assay):
    """Bateman's curve after an oral dose of 100 mg."""
    curve = (np.exp(-elimination * HOURS) - np.exp(-absorption * HOURS)) / (1 - elimination / absorption)
    return stats.lognorm(assay, 0, 100 / volume * curve)


def _wind_scale(params, direction):
    return params["speed"] * np.exp(params["gust"] * np.cos(direction - params["prevailing"]))


def winds(params, n, rng):
    direction = rng.vonmises(params["prevailing"], params["steadiness"], n)
    return np.column_stack([direction, _wind_scale(params, direction) * rng.weibull(params["shape"], n)])


def winds_density(params, events):
    direction, speed = events.T
    turn = stats.vonmises.logpdf(direction, params["steadiness"], params["prevailing"])
    return turn + stats.weibull_min.logpdf(speed, params["shape"], 0, _wind_scale(params, direction))


def _dynamics(params):
    """The transition matrix, and the covariance of the shocks."""
    transition, sizes, correlation = np.split(vector(params), [4, 6])
    return transition.reshape(2, 2), np.outer(sizes, sizes) * np.where(np.eye(2), 1, correlation)


def economy(params, n, rng):
    """Output and inflation, from rest."""
    transition, covariance = _dynamics(params)
    path = rng.multivariate_normal([0, 0], covariance, (n, QUARTERS), method="cholesky")
    for quarter in range(1, QUARTERS):
        path[:, quarter] += path[:, quarter - 1] @ transition.T
    return path


def economy_density(params, events):
    transition, covariance = _dynamics(params)
    shocks = events.copy()
    shocks[:, 1:] -= events[:, :-1] @ transition.T
    return stats.multivariate_normal([0, 0], covariance).logpdf(shocks).sum(axis=1)


def _log_odds(params, abilities):
    return params["spread"] * abilities[:, None] - vector(params)[:QUESTIONS]


def exam(params, n, rng):
    return (rng.random((n, QUESTIONS)) < special.expit(_log_odds(params, rng.normal(size=n)))).astype(float)


def exam_density(params, events):
    odds = _log_odds(params, ABILITIES)
    given_ability = np.exp(events @ odds.T + special.log_expit(-odds).sum(axis=1))
    return np.log(given_ability @ ABILITY_WEIGHTS / ABILITY_WEIGHTS.sum())


HELD_OUT = {
    "linkage": from_scipy(
        dihybrid_cross,
        {"recombination": (0.02, 0.48)},
        budget=2000,
        observed=300,
        about="genetics: a recombination fraction, from four counts per family",
    ),
    "decisions": from_scipy(
        first_passage,
        {"drift": (0.8, 5), "threshold": (0.5, 3)},
        budget=6000,
        observed=800,
        about="psychology: drift and threshold, from reaction times",
    ),
    "floods": from_scipy(
        lambda level, spread, tail: stats.genextreme(-tail, level, spread),
        {"level": (500, 3000), "spread": (50, 600), "tail": (-0.2, 0.4)},
        budget=12_000,
        observed=4000,
        about="hydrology: three parameters of the law of yearly maxima",
    ),
    "occupancy": Problem(
        surveys,
        {"baseline": (-1.5, 1.5), "preference": (-2, 2), "detection": (0.2, 0.8)},
        surveys_density,
        observed=10_000,
        about="ecology: three parameters of presence and detection, from a covariate and five visits",
    ),
    "doses": from_scipy(
        concentrations,
        {"absorption": (0.8, 4), "elimination": (0.03, 0.3)}
        | {"volume": Real(5, 200, log=True), "assay": (0.1, 0.5)},
        budget=20_000,
        observed=1500,
        about="pharmacology: four parameters of a drug's course, from eight blood samples",
    ),
    "winds": Problem(
        winds,
        {"prevailing": (-2.5, 2.5), "steadiness": (0.5, 4), "speed": (3, 12)}
        | {"gust": (0, 0.6), "shape": (1.4, 3)},
        winds_density,
        budget=30_000,
        observed=100_000,
        about="meteorology: five parameters of direction and speed",
    ),
    "economy": Problem(
        economy,
        dict.fromkeys(("output_output", "output_prices", "prices_output", "prices_prices"), (-0.45, 0.45))
        | {"demand": (0.5, 2), "supply": (0.5, 2), "correlation": (-0.7, 0.7)},
        economy_density,
        budget=40_000,
        observed=20_000,
        about="economics: a vector autoregression with seven parameters, from 6 × 2 values",
    ),
    "exam": Problem(
        exam,
        {f"difficulty{i}": (-2, 2) for i in range(QUESTIONS)} | {"spread": (0.5, 2)},
        exam_density,
        budget=50_000,
        observed=30_000,
        about="education: a Rasch model with ten parameters, from nine right or wrong answers",
    ),
}
