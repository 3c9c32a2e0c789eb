"""The share of COCO's targets that each optimizer reaches, on bbob and bbob-mixint in 5 and 10 dimensions.

python benchmarks/coco.py [--instances 3] [--picture docs/images/coco.png]

The targets are the usual 51, from 100 down to 1e-8 above the minimum. The budget is 1,000 evaluations per
dimension. Each of the 24 functions counts the same.
"""

import argparse
import contextlib
import re
import tempfile
from pathlib import Path

import cocoex
import numpy as np
from harness import print_table, run_seeds
from matplotlib.figure import Figure
from nes_peers import OPTIMIZERS, race

from advopt.space import Integer, Real, Space

CASES = [(suite, dimension) for suite in ("bbob", "bbob-mixint") for dimension in (5, 10)]
CONTESTANTS = ("advopt", "cmaes", "pycma")
BUDGET_PER_DIMENSION = 1000
TARGETS = np.logspace(2, -8, 51)
GROUPS = {"separable": (1, 5), "moderate": (6, 9), "ill-conditioned": (10, 14), "multimodal": (15, 24)}


def minimum(suite, address):
    """COCO tells the minimum only to its logs, so log one evaluation and read it there."""
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        problem = suite.get_problem_by_function_dimension_instance(*address, cocoex.Observer("bbob", ""))
        problem(problem.initial_solution)
        problem.free()
        return float(re.search(r"Fopt \((.*?)\)", next(Path().rglob("*.dat")).read_text())[1])


def run(suite, dimension, seed):
    """Seed 100 i + f is instance i of function f. Gives the evaluation at which each target was reached."""
    address, outcomes = (seed % 100, dimension, seed // 100), {}
    lowest = minimum(suite, address)
    problem = suite.get_problem_by_function_dimension_instance(*address)
    bounds = zip(problem.lower_bounds.tolist(), problem.upper_bounds.tolist(), strict=True)
    kinds = [Integer if index < problem.number_of_integer_variables else Real for index in range(dimension)]
    space = Space({f"x{index}": kinds[index](*pair) for index, pair in enumerate(bounds)})

    def loss(params):
        """As COCO gives it: no optimizer is told where zero is."""
        return float(problem([params[name] for name in space.names]))

    for name in CONTESTANTS:
        budget = BUDGET_PER_DIMENSION * dimension
        outcome = race(
            OPTIMIZERS[name], loss, space, seed, budget, lambda value: value - lowest <= TARGETS[-1]
        )
        outcomes[name] = [
            next((at for at, value in outcome["records"] if value - lowest <= target), None)
            for target in TARGETS
        ]
    problem.free()
    return {"reached": outcomes}


def costs(records, name, functions=(1, 24)):
    chosen = [record for record in records if functions[0] <= record["seed"] % 100 <= functions[1]]
    return np.array([at or np.inf for record in chosen for at in record["reached"][name]])


def draw(results, path):
    figure = Figure(figsize=(11, 3), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True)
    for axes, ((suite, dimension), records) in zip(panels, results.items(), strict=True):
        budgets = np.geomspace(3, BUDGET_PER_DIMENSION, 100)
        for name in CONTESTANTS:
            reached = costs(records, name)[:, None] <= budgets * dimension
            axes.semilogx(budgets, reached.mean(0), label=name)
        axes.set(title=f"{suite}, {dimension} dimensions", xlabel="evaluations per dimension")
        axes.grid(alpha=0.3)
    panels[0].set(ylabel="share of targets reached", ylim=(0, 1))
    panels[0].legend()
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, default=3)
    parser.add_argument("--picture", type=Path)
    options = parser.parse_args()
    cocoex.log_level("warning")
    seeds = [100 * instance + f for instance in range(1, options.instances + 1) for f in range(1, 25)]
    results, rows = {}, []
    for suite, dimension in CASES:
        problems = cocoex.Suite(suite, f"instances: 1-{options.instances}", f"dimensions: {dimension}")
        records = run_seeds(
            f"coco-{suite}-{dimension}", seeds, lambda s, p=problems, d=dimension: run(p, d, s)
        )
        results[suite, dimension] = records
        for name in CONTESTANTS:
            early = np.mean(costs(records, name) <= BUDGET_PER_DIMENSION * dimension / 10)
            late = [np.isfinite(costs(records, name, group)).mean() for group in ((1, 24), *GROUPS.values())]
            rows.append([suite, dimension, name, *(f"{share:.0%}" for share in (early, *late))])
    print_table(["suite", "dimensions", "optimizer", "tenth of the budget", "whole budget", *GROUPS], rows)
    if options.picture:
        draw(results, options.picture)


if __name__ == "__main__":
    main()
