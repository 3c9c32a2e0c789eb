"""Fits of two-stage simulators, beside fits of the same chains as one black box.

python benchmarks/staged.py normal held-out development   # ten minutes each
python benchmarks/staged.py pythia --seeds 8              # half an hour

Each has 4,096 detected events and 1,000,000 observed ones, before the cuts. "Saving" is how many times fewer
detected events give the same variance, for the parameter that gains least, from the RMS misses and from the
median quoted errors. It leaves the data's noise in, so it is a lower bound.
"""

import argparse
import logging
from functools import cache

import numpy as np
from accuracy import column, rms, seeds_of
from harness import RESULTS, print_table, run_seeds
from problem import Problem
from staged_problems import DEVELOPMENT, HELD_OUT, NORMAL, SIGMAS, SIZES, two_stage_limit

import advopt

GROUPS = {"normal": NORMAL, "development": DEVELOPMENT, "held-out": HELD_OUT}
SEEDS = dict.fromkeys([*NORMAL, "unrelated"], 40)
USUAL_SEEDS = 12


@cache
def pythia():
    """All seeds share one observed sample, which takes longer than a fit."""
    from staged_pythia import SPACE, TRUTH, simulator

    problem = Problem(simulator(), SPACE, truth=TRUTH, **SIZES)
    path = RESULTS / "staged" / "pythia.sqlite"
    return problem, advopt.pseudo_data(problem.simulate, SPACE, TRUTH, problem.observed, path=path)


def calibrated(name, seed, stages):
    if name == "pythia":
        problem, observed = pythia()
    else:
        problem = (NORMAL | DEVELOPMENT | HELD_OUT)[name]
        observed = problem.draw(seed)[1]
    simulate = problem.simulate if stages == 2 else advopt.WithCut(problem.simulate.__call__)
    result = advopt.calibrate(simulate, observed, problem.space, budget=problem.budget, seed=seed)
    return {
        "misses": [result.params[key] - value for key, value in problem.truth.items()],
        "errors": [result.errors[key] for key in problem.truth],
        "cheap": result.cheap_events,
        "valid": result.valid,
        "p_value": result.p_value,
    }


def row(name, seeds):
    two, one = (run_seeds(f"staged/{name}-{n}", seeds, lambda s, n=n: calibrated(name, s, n)) for n in (2, 1))
    misses, plain = (np.sqrt(np.square(column(records, "misses")).mean(0)) for records in (two, one))
    quoted, whole = (np.median(column(records, "errors"), axis=0) for records in (two, one))
    return [
        *(name, len(seeds), f"{column(two, 'cheap').max():,}"),
        *(", ".join(f"{value:.2g}" for value in values) for values in (misses, plain)),
        float(misses[0] / two_stage_limit(SIGMAS[name])) if name in SIGMAS else "",
        *(float(np.min(ratio) ** 2) for ratio in (plain / misses, whole / quoted)),
        rms(column(two, "misses") / column(two, "errors")),
        f"{column(two, 'valid').mean():.0%}",
        float(np.median(column(two, "cpu"))),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "names", nargs="+", help=f"of {[*GROUPS, 'pythia', *NORMAL, *DEVELOPMENT, *HELD_OUT]}"
    )
    parser.add_argument("--seeds", type=int, help="how many, for every problem")
    parser.add_argument("--first", type=int, help="the first seed")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    names = [name for entry in options.names for name in GROUPS.get(entry, [entry])]
    rows = [row(n, seeds_of(n, options.first, options.seeds or SEEDS.get(n, USUAL_SEEDS))) for n in names]
    header = ["problem", "seeds", "cheap events", "RMS miss", "in one stage", "over the two-stage limit"]
    print_table([*header, "saving", "quoted saving", "pull RMS", "valid", "CPU s"], rows)


if __name__ == "__main__":
    main()
