"""Ordinary simulators and data that break an estimator's usual assumptions, one assumption each.

The limits of `rounding` and `warm-up` are those of independent events, such as their observed samples have.
"""

from dataclasses import replace

import numpy as np
from problem import XOR, Problem, Table, from_scipy, mixture
from scipy import special, stats

import advopt

THRESHOLD = 4  # of the cut, which 2% of the events pass at the truth
SPAN = np.log(50)  # of the oversampled spectrum
UNITS = np.array([0.01, *[1e4] * 7])  # of the matrix's columns


def normal(space, **settings):
    return from_scipy(lambda mu, s: stats.norm(mu, s), space, **settings)


def with_defect(problem, simulate):
    """The same observed data and limit, but another simulator."""
    return replace(problem, simulate=simulate, nature=problem.simulate)


def late_decays(params, n, rng):
    times = rng.exponential(params["lifetime"], n)
    return times[times > THRESHOLD]


def late_decays_density(params, events):
    return stats.expon.logpdf(events, THRESHOLD, params["lifetime"])


def rounded_shares(params, n, rng):
    peak = int(params["share"] * n)
    return np.append(rng.normal(6, 0.3, peak), rng.exponential(1, n - peak))


def cold_start(params, n, rng):
    events = rng.normal(params["mu"], params["s"], n)
    events[0] = params["mu"] + 3
    return events


def signal_first(params, n, rng):
    peak = rng.binomial(n, params["share"])
    return np.append(rng.normal(2, 0.3, peak), rng.exponential(params["slope"], n - peak))


def momenta(params, n, rng):
    """A power law x^-index from 20 to 1,000."""
    rate = params["index"] - 1 or 1e-12
    return 20 * np.exp(-np.log1p(rng.random(n) * np.expm1(-rate * SPAN)) / rate)


def momenta_density(params, events):
    area = 20 * SPAN * special.exprel((1 - params["index"]) * SPAN)
    return -params["index"] * np.log(events / 20) - np.log(area)


def oversampled(params, n, rng):
    events = momenta({"index": params["index"] - 4}, n, rng)
    return advopt.Samples(events, (20 / events) ** 4)


def thin_tail(**settings):
    """A power law x^-index from 1 up, of which the data see far more than the simulation does."""
    return from_scipy(
        lambda index: stats.pareto(index - 1),
        {"index": (2, 6)},
        truth={"index": 4.0},
        budget=10_000,
        **settings,
    )


def reweighted_tail(params, n, rng):
    """Importance sampling: the events follow the index 3, whatever the parameter is."""
    events = 1 + rng.pareto(2, n)
    return advopt.Samples(events, (params["index"] - 1) / 2 * events ** (3 - params["index"]))


def matrix(params, n, rng):
    events = rng.normal(size=(n, 8, 8))
    events[:, :, 0] += params["mu"]
    return events * UNITS


TAIL_BINS = Table(np.geomspace(1, 20, 21))

HARD = {
    "steady": normal(
        {"mu": (-2, 2), "s": (0.2, 5)},
        truth={"mu": 0.3, "s": 1.0},
        budget=4000,
        observed=20_000,
        about="a normal mean and width, on a small budget",
    ),
    "cut": Problem(
        advopt.WithCut(late_decays),
        {"lifetime": (0.3, 3)},
        late_decays_density,
        truth={"lifetime": 1.0},
        budget=8000,
        observed=500_000,
        about="a cut that few events pass, and more at larger values",
    ),
    "rounding": with_defect(
        mixture(
            lambda share: [(share, stats.norm(6, 0.3)), (1 - share, stats.expon())],
            {"share": (0, 0.5)},
            truth={"share": 0.05},
            budget=10_000,
            observed=50_000,
            about="a mixture made with `int(share * n)`",
        ),
        rounded_shares,
    ),
    "warm-up": with_defect(
        normal(
            {"mu": (-2, 2), "s": (0.3, 3)},
            truth={"mu": 0.5, "s": 1.2},
            budget=8000,
            observed=10_000,
            about="the first event of each call is off",
        ),
        cold_start,
    ),
    "counts": mixture(
        lambda share: [(share, stats.norm(5, 0.3)), (1 - share, stats.uniform(0, 10))],
        {"share": (0.1, 0.9)},
        truth={"share": 0.5},
        budget=100_000,
        observed=12_000,
        table=Table(np.linspace(0, 10, 401)),
        about="400 bins, most with about 15 counts",
    ),
    "sparse-counts": from_scipy(
        lambda lifetime: stats.expon(0, lifetime),
        {"lifetime": (0.5, 3)},
        budget=20_000,
        observed=150,
        table=Table(np.linspace(0, 15, 101), errors=False),
        about="150 counts in 100 bins, with no errors given",
    ),
    "narrow-peak-bins": mixture(
        lambda mass, width, share: [(share, stats.norm(mass, width)), (1 - share, stats.uniform(0, 100))],
        {"mass": (5, 95), "width": (0.4, 1.5), "share": (0.1, 0.4)},
        budget=50_000,
        observed=50_000,
        table=Table(np.linspace(0, 100, 201)),
        about="a binned peak that is 1/100 of its range wide",
    ),
    "missing-range-bins": normal(
        {"mu": (-50, 50), "s": (0.3, 2)},
        truth={"mu": 13.0, "s": 1.0},
        budget=20_000,
        observed=20_000,
        table=Table(np.linspace(10, 16, 25)),
        about="most of the range puts no event in the table",
    ),
    "oversampled": Problem(
        oversampled,
        {"index": (3, 7)},
        momenta_density,
        truth={"index": 4.4},
        budget=20_000,
        observed=20_000,
        nature=momenta,
        about="a tail that is oversampled by x⁴, and weighted back",
    ),
    "ordered": with_defect(
        mixture(
            lambda share, slope: [(share, stats.norm(2, 0.3)), (1 - share, stats.expon(0, slope))],
            {"share": (0.05, 0.95), "slope": (0.3, 3)},
            truth={"share": 0.6, "slope": 1.0},
            budget=500_000,
            observed=5_000_000,
            table=Table(np.linspace(0, 5, 21)),
            about="each call returns its signal first",
        ),
        signal_first,
    ),
    "thin-tail": thin_tail(
        observed=3_000_000, table=TAIL_BINS, about="precise bins that few simulated events reach"
    ),
    "thin-tail-weighted": with_defect(
        thin_tail(observed=3_000_000, table=TAIL_BINS, about="the same bins, with importance weights"),
        reweighted_tail,
    ),
    "thin-tail-events": with_defect(
        thin_tail(observed=300_000, about="the same weights, fitted to events"), reweighted_tail
    ),
    "matrix-units": Problem(
        matrix,
        {"mu": (-2, 2)},
        resolution=8**-0.5,
        budget=6000,
        observed=4000,
        about="an 8 × 8 matrix whose columns have different units",
    ),
    "after-bayesian": replace(
        XOR,
        budget=32_768,
        method="Bayesian",
        about="XOR, with the errors that follow `Bayesian`",
    ),
}
