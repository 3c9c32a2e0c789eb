"""Runs a benchmark seed by seed, saving each as it ends, so that an interrupted one continues."""

import json
import time
from concurrent.futures import as_completed
from pathlib import Path

from loky import get_reusable_executor

RESULTS = Path(__file__).parent / "results"
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def run_seeds(name, seeds, run, jobs=1):
    """One record per seed: what `run(seed)` returned, with its CPU and wall seconds.

    Seeds already in results/<name>.jsonl are not run again; delete that file to start afresh. With several
    `jobs`, the seeds run in that many processes of one thread each.
    """
    path = RESULTS / f"{name}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = path.read_text().splitlines() if path.exists() else []
    records = {record["seed"]: record for record in map(json.loads, lines)}
    for record in _finished(run, [seed for seed in seeds if seed not in records], jobs):
        records[record["seed"]] = record
        with path.open("a") as file:
            print(json.dumps(record), file=file)
    return [records[seed] for seed in seeds]


def _finished(run, seeds, jobs):
    if jobs == 1:
        yield from (_timed(run, seed) for seed in seeds)
        return
    pool = get_reusable_executor(jobs, env=ONE_THREAD)
    futures = [pool.submit(_timed, run, seed) for seed in seeds]
    try:
        yield from (future.result() for future in as_completed(futures))
    except BaseException:
        pool.shutdown(kill_workers=True)  # or the exit would wait for all other seeds
        raise


def _timed(run, seed):
    cpu, wall = time.process_time(), time.perf_counter()
    outcome = run(seed)
    return {"seed": seed, "cpu": time.process_time() - cpu, "wall": time.perf_counter() - wall, **outcome}


def print_table(header, rows):
    """A Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print(
            "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row) + " |"
        )
