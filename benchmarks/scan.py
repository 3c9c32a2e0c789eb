"""Refits a Professor scan of Pythia's aLund and bLund through Rivet's ALEPH analysis, with no new events.

    python benchmarks/scan.py DATA left-out    # each run of DATA/scan as the data, fitted with the others
    python benchmarks/scan.py DATA truths      # the files of DATA/scan-truths as the data

The runs are from github.com/AliAlkadhim/Pythia8_SBI_Tune. Each has 50,000 events.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import advopt

SPACE = {"aLund": (0, 2), "bLund": (0.2, 2)}
TABLES = [{"key": f"/ALEPH_1996_S3486095/d{number:02}-x01-y01"} for number in (1, 2, 3, 7, 9, 17, 18)]
TRUTHS = {"506": (1.4533, 1.1139), "515": (1.0917, 1.3156), "518": (0.7459, 0.6301), "524": (0.5318, 0.8462)}


def fit(data, scan, prefix=""):
    observed = advopt.HistogramFile(str(data), [{"key": prefix + table["key"]} for table in TABLES]).read()
    return advopt.calibrate(None, observed, SPACE, budget=0, reuse=[advopt.ProfessorRuns(scan)])


def left_out(folder, step):
    runs = sorted((folder / "scan").iterdir())
    for run in runs[::step]:
        with TemporaryDirectory() as scan:
            for number, other in enumerate(other for other in runs if other != run):
                (Path(scan) / f"{number:04}").symlink_to(other.resolve())
            truth = np.loadtxt(run / "params.dat", usecols=1)
            yield run.name, truth, fit(run / "out.yoda.gz", scan)


def truths(folder, step):
    for name, truth in TRUTHS.items():
        yield name, truth, fit(folder / "scan-truths" / f"{name}.yoda.gz", folder / "scan", "/REF")


def summarize(fits):
    rows = []
    for name, truth, result in fits:
        values, errors = (np.array([part[key] for key in SPACE]) for part in (result.params, result.errors))
        rows.append((values - truth, errors))
        cells = (f"{v:.3f} ± {e:.3f} (true {t:.3f})" for v, e, t in zip(values, errors, truth, strict=True))
        flags = [flag.partition(":")[0] for flag in result.flags]
        print(name, *cells, f"p = {result.p_value:.2g}", "valid" if result.valid else "NOT VALID", flags)
    misses, errors = np.swapaxes(rows, 0, 1)
    for title, numbers in (("RMS miss", misses), ("RMS error", errors), ("pull RMS", misses / errors)):
        print(title, dict(zip(SPACE, np.sqrt(np.mean(numbers**2, 0)).round(3).tolist(), strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("case", choices=["left-out", "truths"])
    parser.add_argument("--step", type=int, default=1, help="Leave out only every so many runs.")
    options = parser.parse_args()
    summarize({"left-out": left_out, "truths": truths}[options.case](options.data, options.step))
