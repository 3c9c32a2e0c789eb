"""Fits of channels against exact likelihoods, exact CLs and pyhf, on the same data.

python benchmarks/analyses.py inferno inferno-black-box peak --jobs 2
python benchmarks/analyses.py pyhf --only histosys staterror --seeds 2
python benchmarks/analyses.py coverage --whole-fits --stored 50000

A run that raises counts as not valid, and as infinitely far off.
"""

import argparse
import resource
import time
import traceback
from functools import partial

import numpy as np
from analysis_binned import MODELS, binned
from analysis_counting import BACKGROUNDS, COUNTS, FORMS, counting
from analysis_inferno import BENCHMARKS, PUBLISHED, STORED, black_box, inferno
from analysis_large import large
from analysis_peak import peak
from harness import RESULTS, print_table, run_seeds

import advopt

FIRST_SEED = 7000  # lower seeds were used while designing
TOYS = 300
CALCULATORS = ("auto", "asymptotic")


def fitted(problem, compare, seed):
    """One seed's record: the verdict, and what `compare(result, reference)` returns."""
    try:
        arguments, reference = problem(seed)
        start = time.perf_counter()
        result = advopt.calibrate(**arguments)
        seconds = time.perf_counter() - start
        record = {key: getattr(result, key) for key in ("valid", "flags", "p_value", "events")}
        return record | {"seconds": seconds} | compare(result, reference)
    except Exception as error:
        traceback.print_exc()
        return {"valid": False, "flags": [], "p_value": np.nan, "events": np.nan, "failure": repr(error)}


def measured(name, cases, compare, count, options):
    """The records of each case that was asked for. `cases` holds a problem by label."""
    seeds, found = range(options.first, options.first + (options.seeds or count)), {}
    for label, problem in cases.items():
        if not options.only or str(label) in options.only:
            file = f"analyses-{name}-{label}"
            if options.afresh:
                (RESULTS / f"{file}.jsonl").unlink(missing_ok=True)
            found[label] = run_seeds(file, seeds, partial(fitted, problem, compare), options.jobs)
    return found


def column(records, key):
    """All values of all runs, in one array."""
    values = np.concatenate([np.ravel(record.get(key, np.inf)) for record in records]).astype(float)
    return np.where(np.isnan(values), np.inf, values)


def median(records, key, digits=3):
    return f"{np.median(column(records, key)):.{digits}f}"


def rms(records, key):
    return float(np.sqrt(np.mean(column(records, key) ** 2)))


def largest(records, key):
    return float(np.abs(column(records, key)).max())


def percents(records, key):
    sizes = np.abs(column(records, key))
    return f"{np.median(sizes):.1%} / {sizes.max():.1%}"


def show(name, results, cells):
    """A row for each case: the named cells of `cells(label, records)`, and then the verdicts."""
    rows = [
        {name: label, "seeds": len(records)}
        | cells(label, records)
        | {
            "valid": f"{column(records, 'valid').mean():.0%}",
            "raised": sum("failure" in record for record in records),
            "p < 0.05": f"{np.mean(column(records, 'p_value') < 0.05):.0%}",
            "events": median(records, "events", 0),
            "wall s": median(records, "seconds", 1),
        }
        for label, records in results.items()
    ]
    if rows:
        print_table(list(rows[0]), [row.values() for row in rows])
        print()


def against_exact(names, result, exact):
    """Shifts are in units of the exact error."""
    record = {}
    for name in names:
        half = np.ptp(result.interval(name, kind="profile")) / 2
        exact_half, exact_error = np.ptp(exact.interval(name)) / 2, exact.errors[name]
        figures = {
            "error": result.errors[name],
            "exact error": exact_error,
            "error ratio": result.errors[name] / exact_error,
            "profile": half,
            "exact profile": exact_half,
            "profile ratio": half / exact_half,
            "shift": (result.params[name] - exact.params[name]) / exact_error,
            "mode shift": (result.mode[name] - exact.mode[name]) / exact_half,
            "pull": (result.params[name] - exact.truth[name]) / result.errors[name],
        }
        record |= {f"{name} {key}": float(value) for key, value in figures.items()}
    return record


def exact_cells(name, records):
    return {
        "error over exact: median": median(records, f"{name} error ratio"),
        "largest": largest(records, f"{name} error ratio"),
        "profile over exact": median(records, f"{name} profile ratio"),
        "shift in errors: RMS": rms(records, f"{name} shift"),
        "largest shift": largest(records, f"{name} shift"),
        "pull RMS": rms(records, f"{name} pull"),
    }


def inferno_table(name, problem, options):
    def cells(benchmark, records):
        keys = ("error", "exact error", "profile", "exact profile")
        medians = {key: median(records, f"s {key}", 2) for key in keys}
        return {"published": str(PUBLISHED[benchmark])} | medians | exact_cells("s", records)

    cases = {benchmark: partial(problem, benchmark=benchmark) for benchmark in BENCHMARKS}
    show(name, measured(name, cases, partial(against_exact, ["s"]), 20, options), cells)


def run_inferno(options):
    problem = partial(inferno, lam_by=options.lam_by, stored=options.stored)
    inferno_table(f"inferno-{options.lam_by}-{options.stored}", problem, options)


def run_black_box(options):
    inferno_table("inferno-black-box", black_box, options)


def toys(result, exact):
    start = time.perf_counter()
    return {"toys": str(result.toys(TOYS)), "toy seconds": time.perf_counter() - start}


def covered(result, exact):
    intervals = {kind: result.interval("s", kind=kind) for kind in ("posterior", "profile")}
    intervals["exact profile"] = exact.interval("s")
    truth = exact.truth["s"]
    record = {kind: bool(low <= truth <= high) for kind, (low, high) in intervals.items()}
    return record | {"pull": (result.params["s"] - truth) / result.errors["s"]}


def coverage_cells(benchmark, records):
    kinds = ("posterior", "profile", "exact profile")
    shares = {f"{kind} covers": f"{np.mean(column(records, kind) == 1):.1%}" for kind in kinds}
    return shares | {"mean pull": float(column(records, "pull").mean()), "pull RMS": rms(records, "pull")}


def run_coverage(options):
    problem = partial(inferno, lam_by=options.lam_by, stored=options.stored, drawn=options.whole_fits)
    name = f"coverage-{'fits' if options.whole_fits else 'toys'}-{options.lam_by}-{options.stored}"
    if options.whole_fits:
        show(name, measured(name, {5: problem}, covered, TOYS, options), coverage_cells)
        return
    results = measured(name, {5: problem}, toys, 1, options)
    show(name, results, lambda _, records: {"wall s of the toys": median(records, "toy seconds", 1)})
    for record in results.get(5, []):
        print(f"seed {record['seed']}\n{record.get('toys') or record['failure']}\n")


def relative(found, reference):
    return (np.divide(found, reference) - 1).tolist()


def against_pyhf(result, reference):
    """Estimates and interval ends of all named parameters, in units of the width of pyhf's interval."""
    record = {"estimates": [], "interval ends": []}
    for name in reference.names:
        low, high = reference.interval(name)
        record["estimates"].append((result.mode[name] - reference.mode[name]) / (high - low))
        ends = np.subtract(result.interval(name, kind="profile"), (low, high)) / (high - low)
        record["interval ends"] += ends.tolist()
    for calculator in CALCULATORS:
        limit = result.upper_limit("mu", calculator=calculator)
        expected = result.expected_limits("mu", calculator=calculator)
        record[f"limit, {calculator}"] = relative(limit, reference.upper_limit())
        record[f"expected, {calculator}"] = relative(expected, reference.expected_limits())
    return record


def run_pyhf(options):
    keys = ["estimates", "interval ends", *(f"{k}, {c}" for c in CALCULATORS for k in ("limit", "expected"))]
    results = measured(
        "pyhf", {name: partial(binned, model=name) for name in MODELS}, against_pyhf, 10, options
    )
    show("from pyhf: median / largest", results, lambda _, runs: {key: percents(runs, key) for key in keys})


def against_cls(result, exact):
    return {
        "limit": relative(result.upper_limit("s"), exact.upper_limit()),
        "expected": relative(result.expected_limits("s"), exact.expected_limits()),
    }


def counting_cells(label, records):
    by_count = sorted(records[:COUNTS], key=lambda record: record["seed"] % COUNTS)
    cells = {f"n = {record['seed'] % COUNTS}": f"{record.get('limit', np.inf):+.1%}" for record in by_count}
    return cells | {f"{key}: median / largest": percents(records, key) for key in ("limit", "expected")}


def run_counting(options):
    cases = {f"{form}-{b}": partial(counting, background=b, form=form) for form in FORMS for b in BACKGROUNDS}
    show("from exact CLs", measured("counting", cases, against_cls, COUNTS, options), counting_cells)


def run_peak(options):
    names = ["mu", "mass"]
    for records in measured("peak", {10: peak}, partial(against_exact, names), 20, options).values():
        show("peak", dict.fromkeys(names, records), exact_cells)


def at_scale(result, exact):
    """The memory is the whole process's peak so far. The exact errors are from the curvature."""
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    found, errors, truth, mode, hesse = (
        np.array([values[name] for name in exact.free])
        for values in (result.params, result.errors, exact.truth, exact.mode, exact.hesse)
    )
    figures = {"pull": (found - truth) / errors, "shift": (found - mode) / hesse, "ratio": errors / hesse}
    record = {"GB": memory} | {f"mu {key}": float(values[0]) for key, values in figures.items()}
    return record | {key: values.tolist() for key, values in figures.items()}


def large_cells(label, records):
    return {
        "longest wall s": f"{largest(records, 'seconds'):.0f}",
        "peak GB": largest(records, "GB"),
        "mu: error over exact": median(records, "mu ratio"),
        "mu: shift RMS": rms(records, "mu shift"),
        "all: error over exact": median(records, "ratio"),
        "largest": largest(records, "ratio"),
        "shift RMS": rms(records, "shift"),
        "pull RMS": rms(records, "pull"),
    }


def run_large(options):
    show("large", measured("large", {"million": large}, at_scale, 3, options), large_cells)


RUNS = {
    "inferno": run_inferno,
    "inferno-black-box": run_black_box,
    "coverage": run_coverage,
    "pyhf": run_pyhf,
    "counting": run_counting,
    "peak": run_peak,
    "large": run_large,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="+", choices=RUNS)
    parser.add_argument("--seeds", type=int, help="how many, for every case")
    parser.add_argument("--first", type=int, default=FIRST_SEED, help="the first seed")
    parser.add_argument("--jobs", type=int, default=1, help="seeds at a time, each on one thread")
    parser.add_argument("--only", nargs="+", help="rows, by label: such as 5, histosys or table-3")
    parser.add_argument("--afresh", action="store_true", help="forget the saved seeds of these rows")
    parser.add_argument("--lam-by", choices=["weight", "transform"], default="weight", help="in INFERNO")
    parser.add_argument("--stored", type=int, default=STORED, help="events per process, in INFERNO")
    parser.add_argument("--whole-fits", action="store_true", help="coverage from a new fit of each data set")
    options = parser.parse_args()
    for name in options.names:
        RUNS[name](options)


if __name__ == "__main__":
    main()
