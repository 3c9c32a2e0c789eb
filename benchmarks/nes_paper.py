"""The two experiments of "Discrete Natural Evolution Strategies", with plain NES and no restarts.

python benchmarks/nes_paper.py [--seeds 5] [--iterations 1000] [--picture docs/images/sketch-rules.png]

The curves compare update rules on the first sketch at a learning rate of 0.1; the ablation varies the rate
on the second. Each is run on raw losses, as in the paper, and on ranks. The paper runs 10,000 iterations,
and gives neither its population nor its start: here there are 50 draws, and constants start as N(0, 1).
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
from harness import print_table, run_seeds
from matplotlib.figure import Figure

import advopt
from advopt.problems.sketches import SKETCH_1, SKETCH_2

RULES = ("natural", "equation7", "search", "variational")
RATES = (0.1, 0.05, 0.01, 0.005, 0.001)
FITNESS = {"raw losses": False, "ranks": True}
POPULATION, WIDTH, POINTS = 50, 1 / 20, 60
SOLVED = 1e-4


def checkpoints(iterations):
    return np.unique(np.geomspace(1, iterations, POINTS).round().astype(int))


def run(sketch, rule, rate, ranks, iterations, seed):
    """The loss of the distribution's most likely program, at each checkpoint."""
    method = advopt.NES(
        population=POPULATION, width=WIDTH, rule=rule, learning_rate=rate, ranks=ranks, restarts=False
    )
    minimizer, curve = advopt.Minimizer(sketch.space, seed=seed, method=method), []
    for gap in np.diff(checkpoints(iterations), prepend=0):
        for _ in range(gap):
            if not minimizer.optimizer.finished:
                minimizer.tell([sketch(params) for params in minimizer.ask()])
        curve.append(sketch(sketch.space.decode(minimizer.optimizer.descent.centre())))
    return {"curve": curve}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--iterations", type=int, default=1000)
    parser.add_argument("--picture", type=Path)
    options = parser.parse_args()

    def curves(number, rule, rate, ranks):
        sketch, name = (SKETCH_1, SKETCH_2)[number - 1], f"nes-paper-{number}-{rule}-{rate}-{ranks}"
        seeds = range(1000, 1000 + options.seeds)
        records = run_seeds(
            f"{name}-{options.iterations}",
            seeds,
            lambda s: run(sketch, rule, rate, ranks, options.iterations, s),
        )
        return np.array([record["curve"] for record in records])

    def summary(losses):
        return f"{np.median(losses[:, -1]):.3g} ({np.sum(losses[:, -1] < SOLVED)})"

    figure, rows = Figure(figsize=(9, 3.4), layout="constrained"), []
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (fitness, ranks) in zip(panels, FITNESS.items(), strict=True):
        results = {rule: curves(1, rule, RATES[0], ranks) for rule in RULES}
        rows.append([fitness, *map(summary, results.values())])
        for rule, losses in results.items():
            low, middle, high = np.quantile(losses, [0.25, 0.5, 0.75], axis=0, method="nearest")
            axes.loglog(checkpoints(options.iterations), middle, label=rule)
            axes.fill_between(checkpoints(options.iterations), low, high, alpha=0.15)
        axes.set(title=f"sketch 1, {fitness}", xlabel="iteration", ylim=(0.1, 3e3))
    panels[0].set(ylabel="mean squared error")
    panels[1].legend()
    print("Sketch 1: median final error (runs solved)")
    print_table(["fitness", *RULES], rows)
    if options.picture:
        figure.savefig(options.picture, dpi=100)

    print("\nSketch 2: median final error (runs solved)")
    rows = [
        [fitness, rate, *(summary(curves(2, rule, rate, FITNESS[fitness])) for rule in RULES[:3])]
        for fitness, rate in itertools.product(FITNESS, RATES)
    ]
    print_table(["fitness", "learning rate", *RULES[:3]], rows)


if __name__ == "__main__":
    main()
