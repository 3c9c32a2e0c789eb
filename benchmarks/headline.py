"""The README's table: accuracy on the published problems, the CMS dimuon fit, and wall times.

python benchmarks/headline.py [Zmumu_Run2011A_masses.csv]

Run it on an idle machine: the times use every core.
"""

import contextlib
import io
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml
from accuracy import column, measured, print_rows, seeds_of
from harness import print_table, run_seeds
from problems import PROTOCOL

import advopt
import advopt.cli.calibrate
from advopt.problems.dimuon import dimuon_mass

CONFIGS = Path(__file__).parents[1] / "configs"
EXACT = {"peak": (90.857, 0.030), "resolution": (1.242, 0.041), "background": (0.095, 0.007)}


def dimuon(path):
    config = yaml.safe_load((CONFIGS / "cms_dimuon.yaml").read_text())
    observed, _ = advopt.EventFile(**config["observed"] | {"path": path}).read()

    def run(seed):
        result = advopt.calibrate(dimuon_mass, observed, config["space"], budget=config["budget"], seed=seed)
        return {
            "shifts": [(result.params[name] - value) / error for name, (value, error) in EXACT.items()],
            "ratios": [result.errors[name] / error for name, (_, error) in EXACT.items()],
        }

    records = run_seeds("dimuon", seeds_of("dimuon", count=10), run)
    shifts, ratios = np.abs(column(records, "shifts")).T, column(records, "ratios").T
    print_table(
        ["CMS dimuon, 10 seeds", "median shift / exact error", "largest", "error / exact error"],
        [
            [name, float(np.median(shift)), shift.max(), f"{ratio.min():.2f} to {ratio.max():.2f}"]
            for name, shift, ratio in zip(EXACT, shifts, ratios, strict=True)
        ],
    )


def wall_seconds(config):
    """Of a shipped config through the command line, after imports, with its pseudo-data and report."""
    with tempfile.TemporaryDirectory() as directory, contextlib.redirect_stdout(io.StringIO()):
        start = time.perf_counter()
        advopt.cli.calibrate.main(
            ["-c", str(CONFIGS / config), "--directory", directory, "--progress", "false"]
        )
        return time.perf_counter() - start


if __name__ == "__main__":
    print_rows({name: measured(name, seeds_of(name)) for name in PROTOCOL})
    for path in sys.argv[1:]:
        print()
        dimuon(path)
    print()
    print_table(
        ["config", "wall s"], [[name, wall_seconds(name)] for name in ("xor.yaml", "pythia_alphas.yaml")]
    )
