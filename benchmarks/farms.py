"""What matters on a batch farm: kills, crashes, busy workers, few rounds and reuse.

python benchmarks/farms.py [kills crashes busy rounds reuse]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from accuracy import FIRST_SEED, column, rms
from harness import print_table, run_seeds
from problems import PROBLEMS

import advopt

METHODS = ["Pooled", "Bayesian", "AVO", "NES"]
KILLED = """
import sys, time, advopt, numpy
def simulate(params, n, rng):
    time.sleep(0.004)
    with open("calls", "a") as log:
        print(n, file=log)
    return rng.normal(params["mu"], 1, n)
observed = numpy.random.default_rng(0).normal(0.5, 1, 2000)
method, calibrate = getattr(advopt, sys.argv[1])(), advopt.calibrate
print("ready", flush=True)
calibrate(simulate, observed, {"mu": (-2, 2)}, budget=4000, method=method, directory="run")
"""


def seeds(count):
    return range(FIRST_SEED, FIRST_SEED + count)


def normal(params, n, rng):
    return rng.normal(params["mu"], 1, n)


def kills():
    """Each run is killed at random moments until it has been killed eight times, or ends first."""

    def attempt(folder, method, lifetime):
        with subprocess.Popen(
            [sys.executable, "run.py", method], cwd=folder, stdout=subprocess.PIPE
        ) as process:
            process.stdout.readline()
            start = time.perf_counter()
            try:
                process.wait(lifetime)
            except subprocess.TimeoutExpired:
                process.kill()
        return process.returncode, time.perf_counter() - start

    def run(method, rng, duration):
        with tempfile.TemporaryDirectory() as name:
            folder, killed = Path(name), 0
            (folder / "run.py").write_text(KILLED)
            # A resumed run replays what it has, so sorted moments land ever later in the run.
            for lifetime in np.sort(rng.uniform(0, 0.7 * duration, 8)) if duration else ():
                killed += attempt(folder, method, lifetime)[0] != 0
            status, seconds = attempt(folder, method, None)
            result = json.loads((folder / "run/result.json").read_text())
            return killed, len((folder / "calls").read_text().split()), status or result, seconds

    def compare(method, seed):
        _, calls, whole, seconds = run(method, None, 0)
        killed, more, resumed, _ = run(method, np.random.default_rng(seed), seconds)
        return {"kills": killed, "repeated": more - calls, "identical": whole == resumed}

    records = {m: run_seeds(f"kills-{m}", seeds(2), lambda seed, m=m: compare(m, seed)) for m in METHODS}
    rows = [
        [m, column(r, "kills").sum(), column(r, "repeated").sum(), column(r, "identical").all()]
        for m, r in records.items()
    ]
    print_table(["method", "kills", "calls repeated", "identical result.json"], rows)


def crashes():
    """XOR, with a simulator that crashes in the half of the range that does not hold the truth."""
    problem = PROBLEMS["xor"]

    def run(method, seed):
        crashed = []

        def simulate(params, n, rng):
            crashed.append(params["angle"] > np.mean(problem.space["angle"]))
            if crashed[-1]:
                raise RuntimeError("out of range")
            return problem.simulate(params, n, rng)

        options = {"budget": problem.budget, "seed": seed, "method": getattr(advopt, method)()}
        result = advopt.calibrate(simulate, problem.draw(seed)[1], problem.space, **options)
        return {"miss": result.params["angle"], "crashed": np.mean(crashed)}

    records = {m: run_seeds(f"crashes-{m}", seeds(4), lambda seed, m=m: run(m, seed)) for m in METHODS}
    rows = [[m, rms(column(r, "miss")), f"{column(r, 'crashed').max():.0%}"] for m, r in records.items()]
    print_table(["method", "RMS error", "calls that crashed, at most"], rows)


def busy(workers=64, budget=32_768, seconds_per_event=0.5):
    def simulate(params, n, rng):
        time.sleep(n * seconds_per_event)
        return normal(params, n, rng)

    def run(seed):
        observed = normal({"mu": 0.5}, 65_536, np.random.default_rng(seed))
        advopt.calibrate(
            simulate, observed, {"mu": (-2, 2)}, budget=budget, seed=seed, workers=workers, jobs=workers
        )
        return {}

    advopt.calibrate  # noqa: B018 - imports are not timed
    (record,) = run_seeds("busy", seeds(1), run)
    share = budget * seconds_per_event / workers / record["wall"]
    print_table(["workers", "wall s", "busy"], [[workers, record["wall"], f"{share:.0%}"]])


def alpha_s(seed, observed, **options):
    problem = PROBLEMS["alphas"]
    result = advopt.calibrate(
        problem.simulate, observed, problem.space, seed=seed, **{"budget": problem.budget, **options}
    )
    ((name, truth),) = problem.truth.items()
    return [result.params[name] - truth, result.errors[name]]


def print_alpha_s(first, labels, records):
    fits = column(records, "fits")
    rows = [[label, len(fits), rms(fits[:, i, 0]), rms(fits[:, i, 1])] for i, label in enumerate(labels)]
    print_table([first, "seeds", "RMS error", "quoted error"], rows)


def rounds(caps=(3, 6, 12)):
    def run(seed):
        observed = PROBLEMS["alphas"].draw(seed)[1]
        return {"fits": [alpha_s(seed, observed, rounds=cap) for cap in caps]}

    print_alpha_s("rounds, at most", caps, run_seeds("rounds", seeds(6), run))


def reuse():
    def run(seed):
        first, second = (PROBLEMS["alphas"].draw(seed + offset)[1] for offset in (0, 500))
        with tempfile.TemporaryDirectory() as directory:
            fits = [alpha_s(seed, first, directory=directory)]
            return {"fits": fits + [alpha_s(seed, second, reuse=[directory], budget=b) for b in (4096, 0)]}

    labels = ["first run: 16,384", "new data: 4,096", "new data: none"]
    print_alpha_s("new events", labels, run_seeds("reuse", seeds(5), run))


if __name__ == "__main__":
    for benchmark in (kills, crashes, busy, rounds, reuse):
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            benchmark()
            print()
