"""The time and memory of each feature, through Python and the command line, and the speed targets.

python benchmarks/speed.py [PATTERN ...] [--again]

A pattern is a case's name, with wildcards: 'calibrate-*', '*-cli', pythia, start-up, sbi. Needs Linux.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"  # before any library reads it

import argparse
import contextlib
import gc
import io
import json
import multiprocessing
import pkgutil
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import speed_cases as cases
import speed_problems
from harness import RESULTS, print_table, run_seeds
from meter import PARTS, measure

import advopt
import advopt.cli
from advopt.problems.z_decays import ZDecays

SCALES = 1, 10
FARMED = 131_072  # Pythia events for one worker and for two
GROWING = {
    "calibrations": ("calibrate", "large"),
    "divergences and `fit`": ("divergence", "fit"),
    "files": ("read", "store", "resume", "report"),
}


def metered(case, scale):
    return measure(case(scale))


def pythia(scale):
    """Microseconds per event. The loops take turns, so that a busy spell slows all alike."""
    simulator, rng, seconds = ZDecays(), np.random.default_rng(0), {}

    def bare():
        generator = simulator._start({}, seed=1)
        for _ in range(3000):
            generator.next()

    loops = {
        "bare": bare,
        "calls of 3,000": lambda: simulator({}, 3000, rng),
        "calls of 100": lambda: [simulator({}, 100, rng) for _ in range(30)],
    }
    for name, loop in [*loops.items()] * 5:
        start = time.process_time()
        loop()
        seconds.setdefault(name, []).append((time.process_time() - start) / 3000)
    for workers in (1, 2):
        start = time.perf_counter()
        advopt.pseudo_data(
            simulator, {"StringZ:aLund": (0, 2)}, {"StringZ:aLund": 0.68}, FARMED, workers=workers
        )
        seconds[f"workers={workers}"] = (time.perf_counter() - start) / FARMED
    return {"times": {name: 1e6 * float(np.median(values)) for name, values in seconds.items()}}


def start_up(scale):
    """Wall seconds of whole commands, each in a new interpreter, and whether they import torch."""
    config = cases.finished(scale)
    Path("run.yaml").write_text(json.dumps(config))
    Path("mistyped.yaml").write_text(json.dumps({**config, "sead": 1}))
    codes = {"import advopt": ("import advopt", [], 0)}
    for line in (
        "--help",
        "init --help",
        "calibrate --help",
        "calibrate --config mistyped.yaml",
        "calibrate --config run.yaml",
        f"report {config['directory']}",
    ):
        codes[f"advopt {line}"] = "from advopt.cli import main; main()", line.split(), int("mistyped" in line)
    watch = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules)); "
    shutil.copy(speed_problems.__file__, ".")
    commands = {}
    for name, (code, arguments, status) in codes.items():
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", watch + code, *arguments], capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        commands[name] = time.perf_counter() - start, done.stdout.endswith("True\n")
    return {"commands": commands}


def quietly(job, scale, folder):
    with (
        contextlib.chdir(folder),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        return job(scale)


def in_own_process(job, folder, scale):
    """A fork of this one, which has imported everything and computed nothing."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(quietly, job, scale, folder).result()


def import_everything():
    """Imports are timed once, by `start_up`, and not again in every case."""
    for module in pkgutil.walk_packages(advopt.__path__, "advopt."):
        if "__main__" not in module.name:
            import_module(module.name)
    for name in ("botorch", "lightgbm", "sbi.inference"):
        import_module(name)
    gc.freeze()


def print_cases(records):
    rows = [
        [name, f"{run['seed']}×", *(f"{run[key]:.2f}" for key in ("cpu", *PARTS)), round(run["memory"])]
        for name in cases.CASES
        for run in records.get(name, [])
    ]
    print_table(["case", "size", "CPU s", *PARTS, "peak MB"], rows)


def targets(records):
    """Rows of what is asked, what was measured, and whether that meets it."""
    if {"calibrate-pooled", "sbi"} <= set(records):
        ours, theirs = records["calibrate-pooled"][0], records["sbi"][0]["cpu"]
        ours = ours["cpu"] - ours["simulator"]
        yield (
            "default calibration: a third of sbi's CPU time",
            f"{ours:.1f} s, sbi {theirs:.0f} s",
            ours <= theirs / 3,
        )
    for times in (run["times"] for run in records.get("pythia", [])):
        share, gain = times["bare"] / times["calls of 3,000"], times["workers=1"] / times["workers=2"]
        yield "Pythia with the tune observables: 70% of a bare loop's rate", f"{share:.0%}", share >= 0.7
        yield "Pythia: two workers 1.7 times one", f"{gain:.2f}", gain >= 1.7
    growth = {name: runs[1]["cpu"] / runs[0]["cpu"] for name, runs in records.items() if len(runs) > 1}
    for kind, prefixes in GROWING.items():
        if names := [name for name in growth if name.startswith(prefixes)]:
            worst = max(names, key=growth.get)
            measured = f"{growth[worst]:.1f} at worst (`{worst}`)"
            yield f"{kind}: ten times the events in under ten times the time", measured, growth[worst] < 10
    for run in records.get("large-observed", [])[1:]:
        yield (
            "10,000,000 events of 10 features: 2 GB more",
            f"{run['memory'] / 1000:.2f} GB",
            run["memory"] <= 2000,
        )
    for run in records.get("start-up", []):
        for name in ("import advopt", "advopt --help"):
            seconds, torch = run["commands"][name]
            yield f"`{name}`: half a second, no torch", f"{seconds:.2f} s", seconds < 0.5 and not torch
    if resumed := [*records.get("resume", []), *records.get("resume-cli", [])]:
        work = sum(run["simulator"] + run["training"] for run in resumed)  # a fit would take seconds
        yield "resuming a finished run: no training, no simulation", f"{work:.2f} s", work < 0.1


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--again", action="store_true", help="discard these cases' saved results")
    options = parser.parse_args()
    jobs = {name: (partial(metered, case), SCALES) for name, case in cases.CASES.items()}
    once = {"sbi": partial(metered, cases.sbi), "pythia": pythia, "start-up": start_up}
    jobs |= {name: (job, SCALES[:1]) for name, job in once.items()}
    if unknown := [p for p in options.patterns if not any(fnmatch(name, p) for name in jobs)]:
        parser.error(f"no case matches {unknown}; there are {', '.join(jobs)}")

    import_everything()
    records = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, (job, scales) in jobs.items():
            if any(fnmatch(name, pattern) for pattern in options.patterns):
                print(name, file=sys.stderr)
                if options.again:
                    (RESULTS / f"speed/{name}.jsonl").unlink(missing_ok=True)
                records[name] = run_seeds(f"speed/{name}", scales, partial(in_own_process, job, folder))

    print_table(
        ["target", "measured", "met"], [[*row, "yes" if met else "**no**"] for *row, met in targets(records)]
    )
    print()
    print_cases(records)
    for run in records.get("pythia", []):
        print()
        print_table(["Pythia", "µs per event"], run["times"].items())
    for run in records.get("start-up", []):
        print()
        print_table(
            ["command", "wall s", "imports torch"],
            [
                [f"`{name}`", f"{s:.2f}", "yes" if torch else "no"]
                for name, (s, torch) in run["commands"].items()
            ],
        )


if __name__ == "__main__":
    main()
