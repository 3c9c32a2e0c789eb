"""Pythia's strong coupling from lists of particles and from the tune observables, on the same pseudo-data.

python benchmarks/particles.py [--seeds 4]
"""

import argparse
from functools import partial

import numpy as np
from harness import print_table, run_seeds

import advopt
from advopt.problems.z_decays import ZDecays

NAME, TRUTH, RANGE = "TimeShower:alphaSvalue", 0.1365, (0.06, 0.25)
OBSERVED, BUDGET, FIRST_SEED = 65_536, 131_072, 7001


def run(features, seed):
    simulator, space = ZDecays(features), {NAME: RANGE}
    observed = advopt.pseudo_data(simulator, space, {NAME: TRUTH}, OBSERVED, seed=seed)
    result = advopt.calibrate(simulator, observed, space, budget=BUDGET, seed=seed)
    return {
        "value": result.params[NAME],
        "error": result.errors[NAME],
        "p": result.p_value,
        "valid": result.valid,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=4)
    seeds = range(FIRST_SEED, FIRST_SEED + parser.parse_args().seeds)
    rows = []
    for features in (advopt.particle_lists, advopt.tune_observables):
        records = run_seeds(f"particles/{features.__name__}", seeds, partial(run, features))
        rows.append(
            [
                features.__name__,
                ", ".join(f"{r['error'] * 1e5:.1f}" for r in records),
                float(np.mean([r["error"] for r in records]) * 1e5),
                ", ".join(f"{(r['value'] - TRUTH) / r['error']:+.1f}" for r in records),
                f"{sum(r['valid'] for r in records)} of {len(records)}",
                round(np.mean([r["cpu"] for r in records])),
            ]
        )
    print_table(["events as", "errors (1e-5)", "mean", "pulls", "valid", "CPU s per run"], rows)


if __name__ == "__main__":
    main()
