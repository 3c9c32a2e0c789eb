"""Intervals from few events, and at a bound, against those of the exact likelihood.

python benchmarks/intervals.py [case ...]

Both have a uniform prior in the box. A shift is the larger miss of an interval's two ends, as a share of the
exact interval's width. The budget is so large that the simulation's noise adds little.
"""

import argparse
from dataclasses import replace

import numpy as np
from accuracy import column, seeds_of
from harness import print_table, run_seeds
from problem import from_scipy, mixture
from scipy import integrate, special, stats

import advopt

KINDS = ("posterior", "profile")
LEVEL = special.erf(0.5**0.5)  # one standard deviation
GRID_POINTS = {1: 4001, 2: 601}  # along each axis, by the number of parameters
GOAL = 0.1


def normal(space, truth):
    return from_scipy(lambda mu, s=1: stats.norm(mu, s), space, truth=truth)


FEW = {
    "normal": normal({"mu": (-3, 3), "s": (0.2, 4)}, {"mu": 0.3, "s": 1.0}),
    "exponential": from_scipy(lambda mean: stats.expon(0, mean), {"mean": (0.2, 6)}, truth={"mean": 1.5}),
    "poisson": from_scipy(lambda rate: stats.poisson(rate), {"rate": (0.05, 6)}, truth={"rate": 1.0}),
}
CASES = {f"{name}-{n}": replace(problem, observed=n) for name, problem in FEW.items() for n in (20, 50)} | {
    "mean-at-bound": replace(normal({"mu": (0, 2)}, {"mu": 0.0}), observed=50),
    "share-at-bound": mixture(
        lambda share: [(share, stats.norm(3, 0.5)), (1 - share, stats.expon(0, 2))],
        {"share": (0, 0.5)},
        truth={"share": 0.0},
        observed=500,
        budget=100_000,
    ),
}


def log_likelihood(problem, events):
    """Each parameter's grid, and the log likelihood on their product, less its maximum."""
    axes = {name: np.linspace(*ends, GRID_POINTS[len(problem.space)]) for name, ends in problem.space.items()}
    grids = np.meshgrid(*axes.values(), indexing="ij")
    params = {name: grid.ravel() for name, grid in zip(axes, grids, strict=True)}
    logs = sum(problem.density(params, np.full(grids[0].size, event)) for event in events)
    return axes, (logs - logs.max()).reshape(grids[0].shape)


def central(axis, logs):
    """The posterior's central interval. `logs` has one row per value on the axis."""
    mass = integrate.cumulative_trapezoid(np.exp(logs).sum(axis=1), axis, initial=0)
    return np.interp([(1 - LEVEL) / 2, (1 + LEVEL) / 2], mass / mass[-1], axis).tolist()


def profile(axis, logs):
    """Where the profile's −2 Δ log L reaches 1 on each side of the best fit, or else the bound."""
    rise = -2 * logs.max(axis=1)
    best = rise.argmin()
    return [float(np.interp(1, rise[best::way], axis[best::way])) for way in (-1, 1)]


def exact_intervals(problem, events):
    """(low, high), by kind and then by parameter."""
    axes, logs = log_likelihood(problem, events)
    rows = {name: np.moveaxis(logs, i, 0).reshape(len(logs), -1) for i, name in enumerate(axes)}
    return {
        kind: {name: ends(axes[name], rows[name]) for name in axes}
        for kind, ends in zip(KINDS, (central, profile), strict=True)
    }


def compared(name, seed):
    problem = CASES[name]
    observed = problem.draw(seed)[1]
    result = advopt.calibrate(problem.simulate, observed, problem.space, budget=problem.budget, seed=seed)
    exact = exact_intervals(problem, observed.values[:, 0])
    shifts = {
        kind: [
            (np.subtract(result.interval(key, kind=kind), ends) / np.ptp(ends)).tolist()
            for key, ends in exact[kind].items()
        ]
        for kind in KINDS
    }
    return {"valid": result.valid, **shifts}


def rows(name, records):
    for kind in KINDS:
        for key, ends in zip(CASES[name].space, column(records, kind).swapaxes(0, 1), strict=True):
            shifts = np.abs(ends).max(axis=1)
            yield [
                *(name, key, kind, len(records)),
                "{:+.3f}, {:+.3f}".format(*ends.mean(axis=0)),
                *(float(np.median(shifts)), shifts.max()),
                *(f"{np.mean(shifts < GOAL):.0%}", f"{column(records, 'valid').mean():.0%}"),
            ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=[*CASES], help=f"of {[*CASES]}")
    parser.add_argument("--seeds", type=int, default=10, help="how many, for every case")
    parser.add_argument("--first", type=int, help="the first seed")
    parser.add_argument("--jobs", type=int, default=1, help="seeds at a time, each on one thread")
    options = parser.parse_args()
    table = []
    for name in options.names:
        seeds = seeds_of(name, options.first, options.seeds)
        records = run_seeds(f"intervals/{name}", seeds, lambda s, name=name: compared(name, s), options.jobs)
        table += rows(name, records)
    header = ["case", "parameter", "interval", "seeds", "mean miss of each end", "median shift", "largest"]
    print_table([*header, f"under {GOAL:.0%}", "valid"], table)


if __name__ == "__main__":
    main()
