"""The tunes of docs/tuning.md through real Rivet, and fresh events from each beside Monash's.

python benchmarks/rivet_tunes.py lep minimum_bias

Every step is saved as it ends, so a second start continues. With --figures, the pictures are drawn anew.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from harness import RESULTS, print_table, run_seeds

import advopt
from advopt.cli.config import load
from advopt.data.histograms import Comparison
from advopt.problems.z_decays import ZDecays
from advopt.result import format_value
from advopt.simulation.calling import Fault, call
from advopt.simulation.pythia.settings import configured
from advopt.simulation.store import load_samples, save_samples

ROOT = Path(__file__).parents[1]
FOLDER = RESULTS / "rivet-tunes"
SEED = 7100
LEFT_OUT, LEFT_OUT_TABLES = "DELPHI_1996_I424112", range(1, 36)  # its event shapes and charged particles
FRESH_EVENTS = {"lep": 120_000, "minimum_bias": 15_000}
SHOWN = [
    *(f"ALEPH_1996_I428072/d{number:02}-x01-y01" for number in (3, 12, 26, 32)),
    "ALEPH_2001_I558327/d01-x01-y01",
    f"{LEFT_OUT}/d01-x01-y01",
]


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


def tuned(name):
    def run(seed):
        before = os.times()
        result = calibrated(name, FOLDER / f"{name}-{seed}", seed)
        fields = {field: getattr(result, field) for field in ("params", "errors", "valid", "flags", "events")}
        return fields | {"cpu": sum(os.times()[:4]) - sum(before[:4])}

    (record,) = run_seeds(f"rivet-tunes/{name}", [SEED], run)
    print(f"\n{name}: {record['events']:,} events, {record['cpu'] / 60:.0f} CPU minutes")
    print("valid" if record["valid"] else "NOT VALID", *record["flags"], sep="\n")
    monash = configured([])  # Pythia's default tune
    rows = [
        [n, str(monash.parm(n)), format_value(value, record["errors"][n])]
        for n, value in record["params"].items()
    ]
    print_table(["parameter", "Monash", "tune"], rows)
    return record["params"]


def fresh(name, simulator, params, events):
    """Tables from events that the fit has not seen, at Monash and at the tune."""
    found = {}
    for index, (label, values) in enumerate({"Monash": {}, "tune": params}.items()):
        if not (path := FOLDER / f"fresh-{name}-{label}.npz").exists():
            save_samples(path, simulated(simulator, values, events, SEED + 1 + index))
        found[label] = load_samples(path)
    return found


def measured(observed, keep=""):
    """A config's tables, or those in the files whose names have this part."""
    tables = [
        table | {"path": str(ROOT / table.get("path", observed["path"]))} for table in observed["tables"]
    ]
    tables = [table for table in tables if keep in Path(table["path"]).name]
    return advopt.HistogramFile(tables=tables, theory=observed["theory"]).read()


def compared(events, tables):
    return {label: output.compared(tables) for label, output in events.items()}


def print_chi2(parts):
    rows = []
    for label, comparisons in parts.items():
        monash, tune = (comparison.chi2 for comparison in comparisons.values())
        rows.append(
            [label, comparisons["tune"].ndf, f"{monash:.0f}", f"{tune:.0f}", f"{tune / monash - 1:+.0%}"]
        )
    print_table(["tables", "bins", "Monash", "tune", "change"], rows)


def config_of(name):
    return load((ROOT / f"configs/rivet_{name}.yaml").read_text())


def lep():
    config, params = config_of("lep"), tuned("lep")
    analyses, observed = config["simulator"]["init_args"]["analyses"], config["observed"]
    simulator = advopt.Rivet(ZDecays(), [*analyses, LEFT_OUT])
    events = fresh("lep", simulator, params, FRESH_EVENTS["lep"])
    parts = {analysis: measured(observed, analysis) for analysis in analyses} | {
        "all fitted": measured(observed)
    }
    keys = [f"{LEFT_OUT}/d{number:02}-x01-y01" for number in LEFT_OUT_TABLES]
    parts[f"left out: {LEFT_OUT}"] = simulator.reference(keys, theory=observed["theory"])
    print_chi2({label: compared(events, tables) for label, tables in parts.items()})
    return advopt.comparison_figure(compared(events, simulator.reference(SHOWN, theory=observed["theory"])))


def minimum_bias():
    params, parts, shown = tuned("minimum_bias"), {}, {"Monash": [], "tune": []}
    for channel in config_of("minimum_bias")["channels"]:
        source = channel["processes"][0]["source"]["init_args"]
        simulator = advopt.Rivet(advopt.Pythia(**source["generator"]["init_args"]), source["analyses"])
        events = fresh(channel["name"], simulator, params, FRESH_EVENTS["minimum_bias"])
        parts[channel["name"]] = compared(events, measured(channel["observed"]))
        for label, comparison in parts[channel["name"]].items():
            shown[label] += comparison.tables
    print_chi2(parts)
    return advopt.comparison_figure(
        {label: Comparison(tables, 0, 0, 1) for label, tables in shown.items()}, columns=4
    )


def main():
    tunes = {"lep": lep, "minimum_bias": minimum_bias}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="+", choices=tunes)
    parser.add_argument("--figures", action="store_true")
    options = parser.parse_args()
    for name in options.names:
        figure = tunes[name]()
        if options.figures:
            figure.savefig(ROOT / f"docs/images/tune-{name.replace('_', '-')}.png", dpi=90)


if __name__ == "__main__":
    main()
