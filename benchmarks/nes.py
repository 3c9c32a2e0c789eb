"""`minimize` against cmaes and pycma: evaluations to solve five problems, and CPU time per evaluation.

python benchmarks/nes.py [--seeds 20] [--first-seed 2000]
"""

import argparse

import numpy as np
from harness import print_table, run_seeds
from nes_peers import OPTIMIZERS, race

from advopt.problems.functions import Ellipsoid, Mixed, Rosenbrock
from advopt.problems.sketches import SKETCH_1, SKETCH_2

BUDGET = 20_000
TIMED = 1_500  # a second run of this length, solved or not, times every optimizer on equal work
PROBLEMS = {  # a loss for each seed, and the value below which it is solved
    "sketch 1": (lambda seed: SKETCH_1, 1e-4),
    "sketch 2": (lambda seed: SKETCH_2, 1e-4),
    "mixed": (lambda seed: Mixed(seed=seed), 1e-6),
    "ellipsoid": (lambda seed: Ellipsoid(seed=seed), 1e-8),
    "Rosenbrock": (lambda seed: Rosenbrock(), 1e-8),
}


def run(problem, seed, budget=BUDGET):
    """Every optimizer in turn, so that all are timed under the same load."""
    build, target = PROBLEMS[problem]
    loss, outcomes = build(seed), {}
    for name, optimizer in OPTIMIZERS.items():
        if name == "pycma" and not loss.space.ordered.all():  # it has no unordered choices
            continue
        outcome = race(optimizer, loss, loss.space, seed, budget, lambda value: value < target)
        timed = race(optimizer, loss, loss.space, seed, TIMED, lambda value: False)
        at, value = outcome.pop("records")[-1]
        outcomes[name] = outcome | {"solved_at": at if value < target else None, "timed": timed["own"]}
    return {"optimizers": outcomes}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=2000)
    options = parser.parse_args()
    seeds, rows = range(options.first_seed, options.first_seed + options.seeds), []
    for problem in PROBLEMS:
        run(problem, 0, budget=200)  # libraries set themselves up on first use
        name = f"nes-{problem.lower().replace(' ', '')}"
        records = run_seeds(name, seeds, lambda seed, problem=problem: run(problem, seed))
        for optimizer in records[0]["optimizers"]:
            outcomes = [record["optimizers"][optimizer] for record in records]
            costs = np.array([outcome["solved_at"] or np.inf for outcome in outcomes])
            median = f"{np.median(costs):,.0f}".replace("inf", f"over {BUDGET:,}")
            cpu = sum(each["own"] for each in outcomes) / sum(each["evaluations"] for each in outcomes)
            timed = np.mean([each["timed"] for each in outcomes]) / TIMED
            solved = f"{np.isfinite(costs).sum()}/{len(costs)}"
            rows.append([problem, optimizer, solved, median, f"{1e6 * cpu:.1f}", f"{1e6 * timed:.1f}"])
    times = ["µs each, until solved", f"µs each, over {TIMED:,}"]
    print_table(["problem", "optimizer", "solved", "median evaluations", *times], rows)


if __name__ == "__main__":
    main()
