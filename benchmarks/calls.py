"""What a cap on the calls costs: two-parameter problems with `calls=60`, and without.

python benchmarks/calls.py
"""

import argparse

import numpy as np
from accuracy import column, rms, seeds_of
from harness import print_table, run_seeds
from problems import PROBLEMS

import advopt

NAMES = ["steady", "five-dimensions", "cauchy", "gamma", "decisions"]
CAP = 60


def calibrated(name, seed, calls):
    problem, made = PROBLEMS[name], []
    truth, observed = problem.draw(seed)

    def simulate(params, n, rng):
        made.append(n)
        return problem.simulate(params, n, rng)

    result = advopt.calibrate(
        simulate, observed, problem.space, budget=problem.budget, seed=seed, calls=calls
    )
    limits = problem.limits(truth)
    return {
        "misses": [(result.params[key] - truth[key]) / limit for key, limit in limits.items()],
        "errors": [result.errors[key] / limit for key, limit in limits.items()],
        "calls": len(made),
        "valid": result.valid,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--seeds", type=int, default=16)
    parser.add_argument("--first", type=int, help="the first seed")
    options, rows = parser.parse_args(), []
    for name, calls in ((name, calls) for name in options.names for calls in (None, CAP)):
        seeds = seeds_of(name, options.first, options.seeds)
        records = run_seeds(f"calls/{name}-{calls}", seeds, lambda s, a=name, b=calls: calibrated(a, s, b))
        misses, errors = column(records, "misses"), column(records, "errors")
        figures = rms(misses), float(np.median(errors)), rms(misses / errors), column(records, "valid").mean()
        rows.append([name, int(column(records, "calls").max()), *figures])
    print_table(["problem", "calls", "miss over limit", "quoted over limit", "pull RMS", "valid"], rows)


if __name__ == "__main__":
    main()
