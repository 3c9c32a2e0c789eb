"""Runs a benchmark seed by seed, saving each as it ends, so that an interrupted one continues."""

import json
import time
from pathlib import Path

RESULTS = Path(__file__).parent / "results"


def run_seeds(name, seeds, run):
    """One record per seed: what `run(seed)` returned, with its CPU and wall seconds.

    Seeds already in results/<name>.jsonl are not run again; delete that file to start afresh.
    """
    path = RESULTS / f"{name}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = path.read_text().splitlines() if path.exists() else []
    records = {record["seed"]: record for record in map(json.loads, lines)}
    for seed in seeds:
        if seed not in records:
            cpu, wall = time.process_time(), time.perf_counter()
            outcome = run(seed)
            records[seed] = {
                "seed": seed,
                "cpu": time.process_time() - cpu,
                "wall": time.perf_counter() - wall,
                **outcome,
            }
            with path.open("a") as file:
                print(json.dumps(records[seed]), file=file)
    return [records[seed] for seed in seeds]


def print_table(header, rows):
    """A Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print(
            "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row) + " |"
        )
