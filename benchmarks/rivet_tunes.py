"""The tunes of docs/tuning.md through real Rivet, and fresh events from each beside Monash's.

python benchmarks/rivet_tunes.py lep minimum_bias

Every step is saved as it ends, so a second start continues. With --figures, the pictures are drawn anew.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
import yaml
from harness import RESULTS, print_table, run_seeds

import advopt
from advopt.simulation.calling import Fault, call
from advopt.simulation.store import load_samples, save_samples

ROOT = Path(__file__).parents[1]
FOLDER = RESULTS / "rivet-tunes"
SEED = 7100
LEFT_OUT = "DELPHI_1996_I424112", ["d[0-2]?-x01-y01", "d3[0-5]-x01-y01"]  # its shapes and charged spectra
FRESH_EVENTS = {"lep": 250_000, "minimum_bias": 30_000}
SHOWN = {
    "lep": ["d03-x01-y01", "d12-x01-y01", "d17-x01-y01", "d26-x01-y01", "d32-x01-y01", "d33-x01-y01"],
    "900 GeV": ["d06-x01-y01", "d20-x01-y01", "d22-x01-y01"],
    "7 TeV": ["d07-x01-y01", "d21-x01-y01", "d23-x01-y01"],
}


def calibrated(name, directory, seed, *options):
    """Runs a shipped config with one worker."""
    arguments = ["calibrate", "--config", f"configs/rivet_{name}.yaml", "--directory", directory]
    arguments += ["--seed", seed, "--workers", 1, "--progress", "false", *options]
    command = [sys.executable, "-m", "advopt", *map(str, arguments)]
    subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)
    return advopt.Result.load(directory / "result.json")


def simulated(simulator, params, events, seed):
    if isinstance(tables := call(simulator, params, events, seed), Fault):
        raise SystemExit(f"{tables.cause}\n{tables.detail}")
    return tables
