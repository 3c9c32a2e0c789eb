"""Pythia's strong coupling from lists of particles and from the tune observables, on the same pseudo-data.

python benchmarks/particles.py [--seeds 4]

A calibration's error is itself noisy, so the last column measures the two on the very same events: how well
the learnt statistic of one held-out event resolves the coupling.
"""

import argparse
from functools import partial

import numpy as np
from harness import print_table, run_seeds

import advopt
from advopt.problems.z_decays import ZDecays
from advopt.summaries.crossfit import CrossFit
from advopt.summaries.examples import Examples
from advopt.summaries.statistic import fit_statistic

NAME, TRUTH, RANGE = "TimeShower:alphaSvalue", 0.1365, (0.06, 0.25)
OBSERVED, BUDGET, FIRST_SEED = 65_536, 131_072, 7101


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


def resolution(features, seed, points=256, spread=0.02):
    """The standard deviation of an unbiased guess of the coupling from one event."""
    simulator, rng = ZDecays(features), np.random.default_rng(seed)
    values = rng.uniform(TRUTH - 3**0.5 * spread, TRUTH + 3**0.5 * spread, points)
    events = advopt.Samples.concatenate(
        [simulator({NAME: v}, OBSERVED // points, rng) for v in values]
    ).values
    groups = np.repeat(np.arange(points), OBSERVED // points)
    targets = ((values - values.mean()) / values.std())[groups, None]
    examples = Examples(events, targets, np.ones(OBSERVED), groups, events[:: OBSERVED // 2048])
    guesses = fit_statistic(examples, CrossFit(advopt.Discriminator(), examples, seed))[1].numpy()
    return {"resolution": values.std() * (np.corrcoef(guesses.T, targets.T)[0, 1] ** -2 - 1) ** 0.5}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=4)
    seeds = range(FIRST_SEED, FIRST_SEED + parser.parse_args().seeds)
    rows = []
    for features in (advopt.particle_lists, advopt.tune_observables):
        records = run_seeds(f"particles/{features.__name__}", seeds, partial(run, features))
        (one,) = run_seeds(f"particles/one-{features.__name__}", seeds[:1], partial(resolution, features))
        rows.append(
            [
                features.__name__,
                ", ".join(f"{r['error'] * 1e5:.1f}" for r in records),
                float(np.mean([r["error"] for r in records]) * 1e5),
                ", ".join(f"{(r['value'] - TRUTH) / r['error']:+.1f}" for r in records),
                f"{sum(r['valid'] for r in records)} of {len(records)}",
                round(np.mean([r["cpu"] for r in records])),
                f"{one['resolution']:.4f}",
            ]
        )
    print_table(["events as", "errors (1e-5)", "mean", "pulls", "valid", "CPU s per run", "one event"], rows)


if __name__ == "__main__":
    main()
