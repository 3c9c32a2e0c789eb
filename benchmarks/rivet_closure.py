"""A closure test through real Rivet, beside real Professor: configs/rivet_aleph.yaml on pseudo-data.

micromamba create --prefix ./.professor --channel conda-forge professor
python benchmarks/rivet_closure.py --professor .professor

Each seed has its own truth and pseudo-data. Every step is saved as it ends, so a second start continues.
"""

import argparse
import os
import subprocess
from pathlib import Path

import numpy as np
import yaml
from harness import RESULTS, print_table, run_seeds
from rivet_tunes import ROOT, calibrated, simulated
from scipy.stats import qmc

import advopt
from advopt.data.histograms.paths import matching
from advopt.problems.z_decays import ZDecays

CONFIG = yaml.safe_load((ROOT / "configs/rivet_aleph.yaml").read_text())
FOLDER = RESULTS / "rivet-closure"
SEEDS = range(7000, 7003)
NAMES, BUDGET = list(CONFIG["space"]), CONFIG["budget"]
SHORT = [name.partition(":")[2] for name in NAMES]  # Professor refuses a colon
LOW, HIGH = np.transpose(list(CONFIG["space"].values()))
RUNS = 250  # of one scan, or of two together: twice the coefficients of a quartic
NARROWED = 0.4  # the second scan's share of each range
ERRORS = "none", "median"  # how Professor models the runs' errors


def truth(seed):
    """As shares of the ranges, like all points here."""
    return np.random.default_rng(seed).uniform(0.2, 0.8, len(NAMES))


def write_run(path, point, events, seed, prefix=""):
    """Rivet's tables in the format of YODA 1, which is what conda-forge's Professor reads."""
    if path.exists():
        return
    simulator = advopt.Rivet(ZDecays(), CONFIG["simulator"]["init_args"]["analyses"])
    values = (LOW + point * (HIGH - LOW)).tolist()
    tables = simulated(simulator, dict(zip(NAMES, values, strict=True)), events, seed).tables
    lines = []
    for (name,) in (matching(table["key"], tables) for table in CONFIG["observed"]["tables"]):
        table = tables[name]
        half = np.diff(table.edges)[:, 0] / 2
        rows = np.column_stack([table.edges.mean(1), half, half, table.values, table.errors, table.errors])
        lines += [
            f"BEGIN YODA_SCATTER2D_V2 {prefix}{name}",
            f"Path: {prefix}{name}",
            "Type: Scatter2D",
            "---",
        ]
        lines += [*(" ".join(f"{number:.8e}" for number in row) for row in rows), "END YODA_SCATTER2D_V2", ""]
    path.parent.mkdir(parents=True, exist_ok=True)
    if not prefix:
        (path.parent / "params.dat").write_text("".join(map("{} {}\n".format, SHORT, values)))
    path.write_text("\n".join(lines))


def pseudo_data(seed):
    write_run(path := FOLDER / f"data-{seed}/data.yoda", truth(seed), BUDGET, [seed, 0], "/REF")
    return path


def scan(name, low, high, seed):
    """A Latin hypercube with half of the budget."""
    points = qmc.scale(qmc.LatinHypercube(len(NAMES), rng=seed).random(RUNS // 2), low, high)
    for index, point in enumerate(points):
        write_run(FOLDER / name / f"{name}-{index:03}/out.yoda", point, BUDGET // RUNS, [seed, 1, index])
    return FOLDER / name


def wide_scans():
    """Half of the budget over the whole ranges, and all of it. No data enter, so the seeds share them."""
    halves = [scan(f"wide-{half}", *np.repeat([[0], [1]], len(NAMES), 1), half) for half in (1, 2)]
    (whole := FOLDER / "wide").mkdir(exist_ok=True)
    for run in (run for half in halves for run in half.iterdir() if not (whole / run.name).exists()):
        (whole / run.name).symlink_to(Path("..", run.parent.name, run.name))
    return halves[0], whole


def professor(prefix, runs, seed, order, errors):
    """Its estimate. It may raise after it has written that."""
    variables = {"PATH": f"{prefix.absolute()}/bin{os.pathsep}{os.environ['PATH']}", "OMP_NUM_THREADS": "1"}
    setup = f"{runs.name}-{order}-{errors}"
    polynomials, tune = FOLDER / f"ipol-{setup}.dat", FOLDER / f"tune-{setup}-{seed}/tune.dat"
    if not polynomials.exists():
        command = ["prof2-ipol", runs, polynomials, "--order", str(order), "--ierr", errors, "--quiet"]
        subprocess.run(command, env=variables, check=True, capture_output=True)
    if not tune.exists():
        command = ["prof2-tune", polynomials, "-d", pseudo_data(seed).parent, "-o", tune.parent, "--filter"]
        command += ["--scan-num", "200"]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, cwd=FOLDER)
        if not tune.exists():
            raise SystemExit(done.stdout + done.stderr)
    values = dict(line.split() for line in tune.read_text().splitlines())
    return (np.array([float(values[name]) for name in SHORT]) - LOW) / (HIGH - LOW)


def professors(prefix, seed):
    """Each set-up's estimate. All spend the whole budget."""
    half, whole = wide_scans()
    centre = np.clip(professor(prefix, half, seed, 3, "median"), NARROWED / 2, 1 - NARROWED / 2)
    narrow = scan(f"narrow-{seed}", centre - NARROWED / 2, centre + NARROWED / 2, seed)
    setups = [("one scan", whole, order) for order in (2, 3, 4)] + [
        ("two scans", narrow, order) for order in (2, 3)
    ]
    return {
        f"Professor, {label}, order {order}, errors {errors}": professor(
            prefix, runs, seed, order, errors
        ).tolist()
        for label, runs, order in setups
        for errors in ERRORS
    }


def fitted(seed):
    result = calibrated(
        "aleph", FOLDER / f"advopt-{seed}", seed, "--observed.path", pseudo_data(seed), "--observed.theory", 0
    )
    params, errors = (np.array([values[name] for name in NAMES]) for values in (result.params, result.errors))
    shares = {"point": ((params - LOW) / (HIGH - LOW)).tolist(), "errors": (errors / (HIGH - LOW)).tolist()}
    return shares | {"valid": result.valid, "p_value": result.p_value, "flags": result.flags}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--professor", type=Path, help="Its environment. Without it, Professor is left out.")
    parser.add_argument("--only-professor", action="store_true")
    options, points = parser.parse_args(), {}
    truths = np.array([truth(seed) for seed in SEEDS])
    if options.professor:
        records = run_seeds(
            "rivet-closure/professor", SEEDS, lambda s: {"points": professors(options.professor, s)}
        )
        points = {label: [record["points"][label] for record in records] for label in records[0]["points"]}
    if not options.only_professor:
        records = run_seeds("rivet-closure/advopt", SEEDS, fitted)
        points["advopt"] = [record["point"] for record in records]
        modes = (advopt.Result.load(FOLDER / f"advopt-{seed}/result.json").mode for seed in SEEDS)
        points["advopt's mode"] = [([mode[name] for name in NAMES] - LOW) / (HIGH - LOW) for mode in modes]
        pulls = (points["advopt"] - truths) / [record["errors"] for record in records]
        print(f"advopt's pulls have the RMS {np.sqrt(np.mean(pulls**2)):.2f}:\n{pulls.round(1)}")
        for record in records:
            print(record["seed"], "valid" if record["valid"] else "NOT VALID", *record["flags"], sep="; ")
    rows = []
    for label, found in points.items():
        misses = np.abs(found - truths)
        measures = np.median(misses), *np.median(misses, axis=1), np.sqrt(np.mean(misses**2)), misses.max()
        rows.append([label, *(f"{miss:.1%}" for miss in measures)])
    print_table(["method", "median miss", *(f"seed {seed}" for seed in SEEDS), "RMS", "largest"], rows)


if __name__ == "__main__":
    main()
