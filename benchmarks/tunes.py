"""The shipped Pythia tunes, through the command line: closure tests, and a Professor-style fit.

python benchmarks/tunes.py shower fragmentation flavour monash20
python benchmarks/tunes.py professor

With --figures, the twenty parameters' picture in docs/tuning.md is drawn anew.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import yaml
from harness import RESULTS, print_table, run_seeds
from matplotlib.figure import Figure
from peers import professor
from problems import Problem

import advopt
from advopt.problems.z_decays import ZDecays
from advopt.space import Space

ROOT = Path(__file__).parents[1]
FIRST_SEED = 6000
SEEDS = {"shower": 3, "fragmentation": 3, "flavour": 2, "monash20": 1}
CLOSE = 0.025  # of a parameter's range
PROFESSOR = [  # the best two of ten set-ups, which were tried on an emulator of these observables
    {"passes": 5, "shrink": 0.5, "degree": 2, "bins": None},
    {"passes": 8, "shrink": 0.7, "degree": 1, "bins": None},
]


def config_of(name):
    return yaml.safe_load((ROOT / f"configs/pythia_{name}.yaml").read_text())


def directory_of(name, seed):
    return RESULTS / "tunes" / f"{name}-{seed}"


def command(name, seed, directory, *options):
    """Runs a shipped config. Gives the peak memory in GB of its largest process."""
    arguments = ["calibrate", "--config", ROOT / f"configs/pythia_{name}.yaml", "--directory", directory]
    arguments += ["--seed", seed, "--progress", "false", *options]
    process = subprocess.Popen([sys.executable, "-m", "advopt", *map(str, arguments)], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{name} failed with seed {seed}")
    return usage.ru_maxrss / 1e6


def closure(name, seed):
    memory = command(name, seed, directory_of(name, seed))
    result = advopt.Result.load(directory_of(name, seed) / "result.json")
    fields = ("params", "errors", "p_value", "valid", "flags")
    return {"memory": memory} | {field: getattr(result, field) for field in fields}


def closures(name):
    return run_seeds(f"tunes/{name}", range(FIRST_SEED, FIRST_SEED + SEEDS[name]), lambda s: closure(name, s))


def in_ranges(name, records, key):
    """Misses or errors (seeds, parameters), as shares of the ranges."""
    config = config_of(name)
    truth, space = config["observed"]["truth"], config["space"]
    values = np.array([[record[key][parameter] for parameter in space] for record in records])
    origin = [truth[parameter] for parameter in space] if key == "params" else 0
    return (values - origin) / np.ptp([*space.values()], axis=1)


def print_closures(names):
    rows = []
    for name in names:
        for record in closures(name):
            misses, errors = (np.abs(in_ranges(name, [record], key)[0]) for key in ("params", "errors"))
            close = f"{np.sum(misses < CLOSE)} of {len(misses)}"
            flags = ", ".join(flag.split(":")[0] for flag in record["flags"])
            numbers = [float(np.max(misses / errors)), record["p_value"], record["wall"], record["memory"]]
            rows.append([name, record["seed"], close, f"{np.median(misses):.2%}", *numbers, flags])
    header = ["config", "seed", "within 2.5% of the range", "median miss", "largest pull", "fit test p"]
    print_table([*header, "seconds", "GB", "flags"], rows)


def print_professor():
    config = config_of("flavour")
    problem = Problem(ZDecays(), config["space"], budget=config["budget"])
    fits = {"advopt": closures("flavour")}

    def fitted(seed, setup):
        observed = advopt.pseudo_data(
            problem.simulate,
            problem.space,
            config["observed"]["truth"],
            config["observed"]["events"],
            seed=seed,
            path=directory_of("flavour", seed) / "pseudo-data.sqlite",
        )
        point = professor(problem, observed, np.random.default_rng(seed), **setup)
        return {"params": Space(problem.space).decode(point)}

    for setup in PROFESSOR:
        seeds = [record["seed"] for record in fits["advopt"]]
        records = run_seeds(
            f"tunes/professor-{setup['passes']}", seeds, lambda s, setup=setup: fitted(s, setup)
        )
        fits[f"Professor-style, {setup['passes']} passes"] = records
    rows = []
    for label, records in fits.items():
        misses = np.abs(in_ranges("flavour", records, "params"))
        rows.append([label, f"{np.median(misses):.2%}", f"{np.median(np.linalg.norm(misses, axis=1)):.1%}"])
    print_table(["method", "median miss of a parameter", "median distance"], rows)


def closure_figure(name):
    records, names = closures(name), list(config_of(name)["space"])
    figure = Figure(figsize=(7, 0.3 * len(names) + 1), layout="constrained")
    axes = figure.subplots()
    axes.axvspan(-100 * CLOSE, 100 * CLOSE, color="0.9")
    axes.axvline(0, color="0.4", linewidth=0.8)
    misses, errors = (100 * in_ranges(name, records, key) for key in ("params", "errors"))
    for index, record in enumerate(records):
        rows = np.arange(len(names)) + 0.25 * (index - (len(records) - 1) / 2)
        axes.errorbar(misses[index], rows, xerr=errors[index], fmt="o", ms=3, label=f"seed {record['seed']}")
    axes.set_xscale("symlog", linthresh=100 * CLOSE, linscale=1.5)
    ticks = [-50, -10, -2.5, -1, 0, 1, 2.5, 10, 50]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="fit minus Monash, in % of the range", ylim=(len(names) - 0.5, -0.5), xlim=(-80, 80))
    axes.legend(loc="lower right")
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="+", choices=[*SEEDS, "professor"])
    parser.add_argument("--figures", action="store_true")
    options, figures = parser.parse_args(), {}
    if names := [name for name in options.names if name in SEEDS]:
        print_closures(names)
    if "monash20" in names:
        figures["monash20"] = closure_figure("monash20")
    if "professor" in options.names:
        print_professor()
    for name, figure in figures.items() if options.figures else ():
        figure.savefig(ROOT / f"docs/images/tune-{name}.png", dpi=90)


if __name__ == "__main__":
    main()
