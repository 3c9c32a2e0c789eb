"""The experiments of Borisyak, Gaintseva and Ustyuzhanin (2020), with their Figures 2, 3, 5 and 6.

    python benchmarks/paper.py [xor] [alphas] [alignment] [time]

The error is that of the optimizer's own recommendation, with the whole budget and no pooled stage. Every
simulated event counts. The defaults were tuned on other seeds.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from harness import print_table, run_seeds
from matplotlib.figure import Figure
from problems import PROTOCOL
from scipy.stats import wilcoxon

import advopt
from advopt import AVO, Bayesian, BoostedTrees, Neural
from advopt.methods.objective import Objective
from advopt.simulation.source import EventSource
from advopt.space import Space

IMAGES = Path(__file__).parents[1] / "docs" / "images"
FIRST_SEED, SHORT = 1000, 16_384
BASELINE = "Jensen-Shannon"
TREES = {BASELINE: "full", "linear": "linear", "logarithmic": "log"}
NETWORKS = {BASELINE: "full", "dropout": "dropout", "l2": "l2"}


class Uncapped(Bayesian):
    """As in the paper: a point gets as many events as it takes for the losses to agree."""

    def search(self, source, observed, seed, budget):
        objective = Objective(source, observed, self.family, seed, budget=budget, fewest=1, crowd=budget)
        return objective.descend(self.optimizer(source.space, seed))


@dataclass(frozen=True)
class Experiment:
    """`methods` are drawn in the figures. `extras` add rows to the table, as (title, budget, methods)."""

    title: str
    figure: int
    seeds: int
    budget: int
    methods: dict
    published: list
    extras: list


BAYESIAN = {label: Bayesian(BoostedTrees(capacity)) for label, capacity in TREES.items()}
UNCAPPED = {label: Uncapped(BoostedTrees(capacity)) for label, capacity in TREES.items()}
CATBOOST = {"logarithmic": Bayesian(BoostedTrees("log", library="catboost"))}
VARIATIONAL = {label: AVO(Neural(None, c), dict.fromkeys("xyz", 0.75)) for label, c in NETWORKS.items()}

# The published medians are recomputed from the result files that the authors released.
EXPERIMENTS = {
    "xor": Experiment(
        "XOR, Bayesian optimization",
        figure=2,
        seeds=20,
        budget=131_072,
        methods=BAYESIAN,
        published=[0.069, 0.0070, 0.0058],
        extras=[("short", SHORT, BAYESIAN), ("uncapped", 131_072, UNCAPPED)],
    ),
    "alphas": Experiment(
        "alphaS, Bayesian optimization",
        figure=3,
        seeds=10,
        budget=65_536,
        methods=BAYESIAN,
        published=[0.014, 0.0026, 0.0015],
        extras=[("short", SHORT, BAYESIAN), ("catboost", 65_536, CATBOOST)],
    ),
    "alignment": Experiment(
        "Alignment, AVO",
        figure=5,
        seeds=5,
        budget=65_536,
        methods=VARIATIONAL,
        published=[0.92, 0.23, 0.21],
        extras=[],
    ),
}


def search(problem, observed, method, budget, seed):
    space = Space(problem.space)
    source = EventSource(problem.simulate, space, budget=budget, seed=seed, reference=observed)
    record = {"events": [], "steps": [], "errors": [], "costs": []}
    for guess in method.search(source, observed, seed, budget):
        record["costs"] += guess.costs
        record["events"].append(source.spent)
        record["steps"].append(len(record["costs"]))
        record["errors"].append(float(np.linalg.norm(space.numbers(guess.point) - [*problem.truth.values()])))
    return record


def run(name):
    """Records by (setting, method). The methods of one seed share its observed sample."""
    experiment, problem, records = EXPERIMENTS[name], PROTOCOL[name], {}
    for seed in range(FIRST_SEED, FIRST_SEED + experiment.seeds):
        observed = []
        for setting, budget, methods in [
            ("default", experiment.budget, experiment.methods),
            *experiment.extras,
        ]:
            for label, method in methods.items():

                def once(seed, observed=observed, method=method, budget=budget):
                    if not observed:
                        observed.append(problem.draw(seed)[1])
                    return search(problem, observed[0], method, budget, seed)

                record = run_seeds(f"paper/{name}-{setting}-{label}", [seed], once)
                records.setdefault((setting, label), []).extend(record)
    return records


def tabulate(name, records):
    rows = []
    for (setting, label), runs in records.items():
        errors = np.array([run["errors"][-1] for run in runs])
        baseline, versus = records.get((setting, BASELINE)), ""
        if baseline and label != BASELINE:
            others = np.array([run["errors"][-1] for run in baseline])
            versus = f"{(errors < others).sum()} of {len(runs)}, p = {wilcoxon(errors, others).pvalue:.2g}"
        low, median, high, worst = np.quantile(errors, [0.25, 0.5, 0.75, 1])
        reached = np.median([events_to_reach(run, min(EXPERIMENTS[name].published)) for run in runs])
        events = max(run["events"][-1] for run in runs)
        steps = np.median([run["steps"][-1] for run in runs])
        quartiles = f"{low:.2g} to {high:.2g}"
        rows.append([setting, label, events, median, quartiles, worst, f"{reached:,.0f}", steps, versus])
    print(f"\n{EXPERIMENTS[name].title}, {EXPERIMENTS[name].seeds} seeds")
    errors = ["median error", "quartiles", "worst", "events to the published best"]
    print_table(["setting", "divergence", "events", *errors, "steps", "beats the baseline"], rows)


def events_to_reach(run, error):
    """From when on a run's error stayed within this one."""
    staying = np.maximum.accumulate(run["errors"][::-1])[::-1] <= error
    return run["events"][staying.argmax()] if staying.any() else np.inf


def curves(runs, axis, grid):
    """Each run's latest error at each place of the grid, shape (runs, places); infinite before its first."""
    return np.array([np.r_[np.inf, run["errors"]][np.searchsorted(run[axis], grid, "right")] for run in runs])


def draw_convergence(axes, experiment, records, axis):
    for index, label in enumerate(experiment.methods):
        runs = records["default", label]
        end = experiment.budget if axis == "events" else np.median([run["steps"][-1] for run in runs])
        grid = np.linspace(0, end, 400)
        with np.errstate(invalid="ignore"):  # a curve starts once half of the runs have a recommendation
            low, median, high = np.quantile(curves(runs, axis, grid), [0.25, 0.5, 0.75], axis=0)
        axes.plot(grid, median, color=f"C{index}", label=label)
        axes.fill_between(grid, low, high, color=f"C{index}", alpha=0.2, linewidth=0)
    axes.set(yscale="log", ylabel="distance to the truth", title=experiment.title, xlim=(0, None))
    axes.set(xlabel="simulated events, all counted" if axis == "events" else "optimization step")


def draw_experiment(experiment, records):
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    draw_convergence(left, experiment, records, "events")
    for index, published in enumerate(experiment.published):
        label = None if index else "published medians"
        left.plot(experiment.budget, published, "*", color=f"C{index}", ms=12, label=label, clip_on=False)
    left.legend(loc="upper center", fontsize="small")
    powers = np.arange(6, 15)
    for index, label in enumerate(experiment.methods):
        costs = np.concatenate([run["costs"] for run in records["default", label]])
        shares = (np.rint(np.log2(costs))[:, None] == powers).mean(axis=0)
        right.bar(powers + 0.27 * (index - 1), shares, 0.27, label=label)
    right.set_xticks(powers, 2**powers, fontsize="small")
    right.set(
        xlabel="events in one step, to the nearest power of two", ylabel="share of the steps", title="Cost"
    )
    right.legend()
    figure.savefig(IMAGES / f"paper-figure-{experiment.figure}.png", dpi=90)


def draw_steps(results):
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    for axes, (name, records) in zip(figure.subplots(1, len(results)), results.items(), strict=True):
        draw_convergence(axes, EXPERIMENTS[name], records, "steps")
        axes.legend()
    figure.savefig(IMAGES / "paper-figure-6.png", dpi=80)


def time_xor():
    """Whole calibrations, with the errors and the fit test."""
    problem = PROTOCOL["xor"]

    def once(seed):
        observed = problem.draw(seed)[1]
        result = advopt.calibrate(
            problem.simulate, observed, problem.space, budget=131_072, seed=seed, method=Bayesian()
        )
        return {"angle": result.params["angle"], "error": result.errors["angle"], "valid": result.valid}

    runs = run_seeds("paper/xor-whole", range(FIRST_SEED, FIRST_SEED + 10), once)
    seconds, angles, errors, valid = (
        np.array([run[k] for run in runs]) for k in ("cpu", "angle", "error", "valid")
    )
    pull = np.sqrt(np.mean((angles / errors) ** 2))
    print(f"\nXOR through calibrate, {len(runs)} seeds")
    print_table(
        ["median CPU s", "most CPU s", "median error", "pull RMS", "valid"],
        [[np.median(seconds), seconds.max(), np.median(np.abs(angles)), pull, valid.sum()]],
    )


def main(names):
    IMAGES.mkdir(parents=True, exist_ok=True)
    results = {}
    for name in (name for name in EXPERIMENTS if name in names):
        results[name] = run(name)
        tabulate(name, results[name])
        draw_experiment(EXPERIMENTS[name], results[name])
    if len(results) == len(EXPERIMENTS):
        draw_steps(results)
    if "time" in names:
        time_xor()


if __name__ == "__main__":
    known = [*EXPERIMENTS, "time"]
    if set(sys.argv[1:]) - set(known):
        sys.exit(f"choose from {known}")
    main(sys.argv[1:] or known)
