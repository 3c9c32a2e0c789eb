"""The default method's error against the statistical limit, and the honesty of its errors and fit test.

python benchmarks/accuracy.py                                     # the headline problems
python benchmarks/accuracy.py development hard held-out --jobs 2  # the wide benchmark
"""

import argparse
import time

import numpy as np
from harness import print_table, run_seeds
from problems import DEVELOPMENT, HARD, HELD_OUT, PROBLEMS, PROTOCOL

import advopt

GROUPS = {"headline": PROTOCOL, "development": DEVELOPMENT, "hard": HARD, "held-out": HELD_OUT}
FIRST_SEED = 9000  # lower seeds were used while designing
SEEDS = {"xor": 40, "swiss-roll": 40, "alphas": 10, "alignment": 10, "twenty": 3, "million": 5}
SEEDS |= dict.fromkeys(HARD, 20) | {"steady": 100, "after-bayesian": 40, "edges": 40, "g-and-k": 40}
USUAL_SEEDS = 10
FAR = 4  # quoted errors: a valid run should never miss by more


def calibrated(name, seed):
    problem, calibrate = PROBLEMS[name], advopt.calibrate
    truth, observed = problem.draw(seed)
    settings = {"budget": problem.budget, "seed": seed, "method": getattr(advopt, problem.method)()}
    start = time.process_time()
    result = calibrate(problem.simulate, observed, problem.space, **settings)
    seconds = time.process_time() - start
    reals = [key for key, value in truth.items() if isinstance(value, float)]
    limits = problem.limits(truth)
    return {
        "seconds": seconds,
        "misses": [result.params[key] - truth[key] for key in reals],
        "errors": [result.errors[key] for key in reals],
        "limits": limits and [limits[key] for key in reals],
        "wrong_discrete": any(result.params[key] != truth[key] for key in truth if key not in reals),
        "p_value": result.p_value,
        "valid": result.valid,
        "flags": result.flags,
    }


def seeds_of(name, first=None, count=None):
    first = FIRST_SEED if first is None else first
    return range(first, first + (count or SEEDS.get(name, USUAL_SEEDS)))


def measured(name, seeds, jobs=1):
    return run_seeds(f"accuracy-{name}", seeds, lambda seed: calibrated(name, seed), jobs)


def column(records, key):
    return np.array([record[key] for record in records])


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def over_limit(name, records):
    """With a fixed truth, the RMS distance over the limit's; else the RMS of each miss over its limit."""
    if not records[0]["limits"]:
        return None
    misses, limits = column(records, "misses"), column(records, "limits")
    return rms(misses) / rms(limits) if name in PROTOCOL else rms(misses / limits)


def quoted_over_limit(records):
    """The 5% quantile, the median, the 95% quantile and the largest, over all runs and parameters."""
    if not records[0]["limits"]:
        return ""
    ratios = column(records, "errors") / column(records, "limits")
    return " / ".join(f"{ratio:.2f}" for ratio in np.quantile(ratios, [0.05, 0.5, 0.95, 1]))


def valid_yet_wrong(records):
    """How many runs are valid, yet far off or with a wrong discrete value."""
    far = [np.any(np.abs(record["misses"]) > FAR * np.array(record["errors"])) for record in records]
    return int(np.sum(column(records, "valid") & (column(records, "wrong_discrete") | far)))


def row(name, records):
    distances = np.linalg.norm(column(records, "misses"), axis=1)
    return [
        name,
        len(records),
        rms(distances),
        float(np.median(distances)),
        over_limit(name, records) or "",
        rms(column(records, "misses") / column(records, "errors")),
        quoted_over_limit(records),
        f"{column(records, 'valid').mean():.0%}",
        valid_yet_wrong(records),
        float(np.median(column(records, "seconds"))),
    ]


def print_rows(results):
    header = ["problem", "seeds", "RMS error", "median error", "over limit", "pull RMS"]
    header += ["quoted over limit: 5% / median / 95% / largest", "valid", f"valid, over {FAR} off", "CPU s"]
    print_table(header, [row(name, records) for name, records in results.items()])


def honesty(results):
    """Over the problems whose parameters can all be measured. Each run counts once."""
    records = [record for name, part in results.items() if PROBLEMS[name].identifiable for record in part]
    pulls = [np.abs(np.divide(record["misses"], record["errors"])) for record in records]
    ratios = [ratio for name, part in results.items() if (ratio := over_limit(name, part))]
    return [
        ["runs", len(records)],
        ["error over limit: median problem", float(np.median(ratios)) if ratios else ""],
        ["error over limit: worst problem", max(ratios, default="")],
        ["truth within one sigma", f"{np.mean([np.mean(pull < 1) for pull in pulls]):.1%}"],
        ["truth within two sigma", f"{np.mean([np.mean(pull < 2) for pull in pulls]):.1%}"],
        ["valid", f"{column(records, 'valid').mean():.1%}"],
        [f"valid, yet over {FAR} sigma off or with a wrong discrete value", valid_yet_wrong(records)],
        ["fit test p < 0.05", f"{np.mean(column(records, 'p_value') < 0.05):.1%}"],
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=["headline"], help=f"of {[*GROUPS, *PROBLEMS]}")
    parser.add_argument("--seeds", type=int, help="how many, for every problem")
    parser.add_argument("--first", type=int, help="the first seed")
    parser.add_argument("--jobs", type=int, default=1, help="seeds at a time, each on one thread")
    options = parser.parse_args()
    names = [name for entry in options.names for name in GROUPS.get(entry, [entry])]
    results = {
        name: measured(name, seeds_of(name, options.first, options.seeds), options.jobs) for name in names
    }
    print_rows(results)
    print()
    print_table(["all of these", ""], honesty(results))


if __name__ == "__main__":
    main()
