"""Simulators that return histograms, against the errors of an unbinned fit."""

import csv
import shutil
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from chance import SEED, SIGMAS, assert_found, flagged, generator
from tabulating import EDGES, SPACE, TRUTH, filled, limits, yoda

import advopt
from advopt import Channel, Histogram, Histograms, Process
from advopt.cli import main
from advopt.errors import InputError, SimulatorError, StoreError
from advopt.simulation.calling import Fault, call
from advopt.simulation.store import Store
from advopt.simulation.tables import Tables

OBSERVED, BUDGET = 20_000, 200_000
QUICK = {"budget": BUDGET, "seed": SEED, "calls": 60, "rounds": 3}


def data(copies=1, prefix="/REF/TOY/"):
    return filled(TRUTH, OBSERVED, generator(0), copies, prefix)


def output(*tables, events=100):
    return call(lambda params, n, rng: Histograms(tables), {}, events, 0)


def test_tables_of_the_same_events_do_not_shrink_the_errors():
    result = advopt.calibrate(partial(filled, copies=9), data(copies=9), SPACE, budget=BUDGET, seed=SEED)
    assert_found(result, TRUTH, limits(OBSERVED, BUDGET))


def test_a_bin_that_calls_leave_without_a_value_is_left_out_and_named():
    def with_profile(params, n, rng, filling=0.3):
        error = params["sigma"] / n**0.5
        means = [rng.normal(params["mu"], error), 0.5 if rng.random() < filling else np.nan]
        return Histograms(
            [*filled(params, n, rng).tables, Histogram("means", [0, 1, 2], means, [error, 0.1])]
        )

    result = advopt.calibrate(with_profile, with_profile(TRUTH, OBSERVED, generator(0), 1), SPACE, **QUICK)
    assert_found(result, TRUTH)
    assert "1 of means" in flagged(result, "bins left out")


def test_ratios_of_few_entries_are_not_trusted():
    def ratios(params, n, rng):
        above, below = rng.poisson(n * 3e-4 * np.array([[params["r"]], [1]]), (2, 40))
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.where(below > 0, above / below, np.nan)
            return Histogram("r", np.arange(41), values, np.sqrt(values * (1 + values) / below))

    observed = ratios({"r": 1}, 10**7, generator(0))
    result = advopt.calibrate(ratios, observed, {"r": (0.5, 2)}, **QUICK | {"budget": 600_000})
    assert flagged(result, "small calls") and not result.valid


def test_calls_that_share_their_random_numbers_are_not_valid():
    def stuck(params, n, rng):
        smooth = filled(params, 10**15, rng).tables[0].given
        errors = smooth.errors * (10**15 / n) ** 0.5
        return Histogram("d01", EDGES, smooth.values + errors * generator(1).normal(size=16), errors)

    result = advopt.calibrate(stuck, data(), SPACE, **QUICK)
    assert flagged(result, "repeated events") and not result.valid


def test_two_energies_share_a_parameter(tmp_path):
    def at(energy, params, n, rng):
        return filled({"mu": params["mu"] * energy, "sigma": TRUTH["sigma"]}, n, rng, prefix=f"/E{energy}/")

    simulators = [partial(at, energy) for energy in (1, 2)]
    channels = [
        Channel(f"beam {i}", [Process(simulator)], simulator(TRUTH, OBSERVED, generator(i)))
        for i, simulator in enumerate(simulators)
    ]
    result = advopt.calibrate(channels=channels, space={"mu": (-1, 1)}, directory=tmp_path, **QUICK)
    assert_found(result, {"mu": TRUTH["mu"]}, {"mu": limits(OBSERVED, BUDGET / 2)["mu"] / 5**0.5})
    assert {table.name for table in result.comparison.tables} == {"/E1/d01", "/E2/d01"}
    assert "/E2/d01" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("processes", "observed", "cause"),
    [
        ([Process(filled, rate=5)], data(), "`rate` needs events"),
        ([Process(filled, params=["mu", "sigma"])], np.zeros(30), "must be `Histograms`"),
    ],
)
def test_a_channel_refuses_what_needs_events(processes, observed, cause):
    with pytest.raises(InputError, match=cause):
        advopt.calibrate(channels=[Channel("a", processes, observed)], space=SPACE, **QUICK)


def test_a_run_resumes_and_is_reused_unless_its_simulator_has_changed(tmp_path):
    class Simulator:
        def __init__(self):
            self.calls, self.shift, self.most = 0, 0, 25

        def identity(self):
            return "unseen edits"

        def __call__(self, params, n, rng):
            if (calls := self.calls + 1) > self.most:
                raise KeyboardInterrupt
            self.calls = calls
            return filled(params | {"mu": params["mu"] + self.shift}, n, rng)

    simulator = Simulator()
    fit = partial(advopt.calibrate, simulator, data(), SPACE, seed=SEED, budget=BUDGET, calls=40, rounds=2)
    with pytest.raises(KeyboardInterrupt):
        fit(directory=tmp_path)
    assert "/REF/TOY/d01" in advopt.write_report(tmp_path).read_text()
    simulator.most = np.inf
    result = fit(directory=tmp_path)
    assert flagged(result, "Checked") and simulator.calls <= 41
    assert fit().params == result.params
    assert_found(fit(reuse=[tmp_path], budget=0), TRUTH)
    simulator.shift = 0.01
    with pytest.raises(StoreError, match="a different simulator"):
        fit(directory=tmp_path)


def test_a_store_of_format_2_opens(tmp_path):
    path = Path(shutil.copy(Path(__file__).parent / "fixtures" / "tables-format-2.sqlite", tmp_path))
    with closing(Store(path, read_only=True)) as store:
        [(request, tables)] = store.blocks()
    assert (request.params, len(tables), list(tables.tables)) == ({"mu": 0.5}, 100, ["/A/counts", "/A/means"])
    np.testing.assert_array_equal(tables.tables["/A/means"].values, [1.5, np.nan])
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)


def test_pseudo_data_have_the_errors_of_all_their_events(tmp_path):
    make = partial(advopt.pseudo_data, partial(filled, copies=2), SPACE, TRUTH, OBSERVED, seed=SEED)
    (table,) = make(tables=[{"key": "d02", "range": (-2, 2)}], path=tmp_path / "p.sqlite").tables
    exact = filled(TRUTH, 10**15, generator(0)).values[4:12]
    assert table.name == "/TOY/d02" and np.abs((table.values - exact) / table.errors).max() < SIGMAS
    np.testing.assert_allclose(table.errors, (table.values / OBSERVED / 0.5) ** 0.5)


@pytest.mark.parametrize(
    ("simulated", "cause"),
    [
        ([Histogram("/TOY/d10", [0, 1], [0.5], [0.1])], r"'/REF/TOY/d01' is not among.*'/TOY/d10'"),
        (
            [Histogram("/TOY/d01", EDGES[::2], [0.5] * 8, [0.1] * 8)],
            "'/REF/TOY/d01' has other bins.*-4 to -3",
        ),
        ([Histogram("/TOY/d01", EDGES, [7] * 16)], "plain counts"),
    ],
)
def test_tables_that_do_not_match_are_named_at_the_first_call(simulated, cause):
    with pytest.raises(SimulatorError, match=cause):
        advopt.calibrate(lambda params, n, rng: Histograms(simulated), data(), SPACE, **QUICK)


def test_a_name_that_fits_two_tables_is_refused():
    both = output(*(Histogram(f"/{analysis}/d01", [0, 1], [0.5], [0.1]) for analysis in "AB"))
    with pytest.raises(InputError, match=r"\['/A/d01', '/B/d01'\]; give its whole path"):
        both.aligned(Histograms(Histogram("d01", [0, 1], [0.5], [0.1])))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({"normalization": "event"}, [0.2, 0.3]), ({"normalization": "area"}, [0.1, 0.15])],
)
def test_counts_take_the_units_of_the_observed_table(settings, expected):
    observed = Histogram("x", [0, 1, 3], [0.2, 0.1], [0.01, 0.01], density=True, **settings)
    counts = Histogram("x", [-1, 0, 1, 3], [5, 20, 60], density=False)
    np.testing.assert_allclose(output(counts).aligned(Histograms(observed))[0], expected)


@pytest.mark.parametrize("name", ["out.yoda", "out.root"])
def test_a_programs_file_of_histograms_is_read(name, tmp_path):
    tables, path = data(prefix="/TOY/"), tmp_path / f"made-{name}"
    if name.endswith("root"):
        with pytest.importorskip("uproot").recreate(path) as file:
            file["TOY/d01"] = np.round(tables.tables[0].given.values * OBSERVED / 2), EDGES
        table = tables.tables[0]
        tables = Histograms(
            Histogram("d01", table.edges, table.values, table.errors, normalization="event", density=True)
        )
    else:
        path.write_text(yoda(tables, OBSERVED))
    program = advopt.Program(["cp", str(path), "{output}"], output=name)
    np.testing.assert_allclose(
        call(program, {}, OBSERVED, 0).aligned(tables), [tables.values, tables.errors], 1e-5
    )
    assert isinstance(call(program, {}, 10, 0), Tables if name.endswith("root") else Fault)


def test_a_farm_is_asked_for_yoda_files_and_tells_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("data.yoda").write_text(yoda(data()))
    Path("run.yaml").write_text(
        "simulator: {class_path: advopt.Files, init_args: {output: out.yoda}}\n"
        "observed: {path: data.yoda, tables: [{key: d01}]}\n"
        f"space: {{mu: [-1, 1], sigma: [0.5, 2]}}\nbudget: {BUDGET}\ncalls: 40\nrounds: 2\ndirectory: run"
    )
    for _ in range(2):
        main(["ask", "-c", "run.yaml"])
        jobs = list(csv.DictReader(Path("run/jobs.csv").read_text(encoding="utf-8-sig").splitlines()))
        for job in jobs:
            params, events = {name: float(job[name]) for name in SPACE}, int(job["events"])
            Path(job["output"]).write_text(yoda(filled(params, events, generator(int(job["seed"]))), events))
        main(["tell", "-c", "run.yaml", *(job["output"] for job in jobs)])
    main(["ask", "-c", "run.yaml"])
    assert_found(advopt.Result.load("run"), TRUTH)


def test_a_luminosity_error_does_not_average_away_over_bins_or_channels():
    def spectrum(params, n, rng, **settings):
        counts = rng.poisson(params["rate"] * n / 16, 16)
        return Histogram("x", EDGES, counts / n, counts**0.5 / n, **settings)

    measure = partial(spectrum, {"rate": 10}, OBSERVED, generator(0), systematics={"lumi": 0.05})
    channels = [Channel(name, [Process(partial(spectrum))], measure()) for name in "abcdef"]
    result = advopt.calibrate(channels=channels, space={"rate": (5, 15)}, budget=BUDGET, seed=SEED, rounds=2)
    assert_found(result, {"rate": 10}, {"rate": 0.5})
