"""Time and memory to read one and four of a file's eight columns, in each format. Needs Linux.

python benchmarks/readers.py [--rows 5000000]
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import uproot
from harness import print_table
from pyarrow import csv, parquet

from advopt import EventFile, Samples

NAMES = list("abcdefgh")


def write(folder, rows):
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(50, 10, rows).round(4) for name in NAMES}
    csv.write_csv(pa.table(columns), folder / "events.csv")
    parquet.write_table(pa.table(columns), folder / "events.parquet")
    np.savez(folder / "events.npz", **columns)
    with h5py.File(folder / "events.h5", "w") as file:
        file.update(columns)
    with uproot.recreate(folder / "events.root", compression=None) as file:
        file.mktree("events", columns)


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(path, columns):
    before, start = megabytes("VmRSS"), time.process_time()
    Samples.of(*EventFile(str(path), NAMES[:columns]).read())
    return f"{time.process_time() - start:.2f} s, {megabytes('VmHWM') - before:.0f} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    rows, context = parser.parse_args().rows, multiprocessing.get_context("spawn")
    # A new process for each reading, since a process remembers only its highest use of memory.
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        write(Path(folder), rows)
        table = [
            [path.suffix, f"{path.stat().st_size / 1e6:.0f} MB"]
            + [pool.submit(measure, path, columns).result() for columns in (1, 4)]
            for path in sorted(Path(folder).iterdir())
        ]
    print_table(["format", "file", "1 column", "4 columns"], table)


if __name__ == "__main__":
    main()
