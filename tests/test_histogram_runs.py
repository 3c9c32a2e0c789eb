"""A fit to histograms from start to end: the command line, resuming, reuse, the report and a farm."""

import csv
import sys
from pathlib import Path

import numpy as np
import pytest
from chance import SIGMAS
from scipy import stats

import advopt
from advopt import HistogramFile, Histograms, Result
from advopt.cli import main
from advopt.errors import StoreError

SIMULATOR = """
import advopt
def simulate(params, n, rng):
    sizes = rng.poisson(params["Toy:rate"], n)
    return {"n": sizes, "<b>$x": advopt.Ragged(sizes, rng.exponential(params["Toy:scale"], sizes.sum()))}
"""
CONFIG = """
simulator: toy_showers.simulate
observed:
  tables:
    - {path: n.csv, normalization: area}
    - {path: x.csv, observable: <b>$x, normalization: event, density: true}
    - {path: mean.csv, observable: n, normalization: mean, weight: 0}
space: {"Toy:rate": [1, 6], "Toy:scale": [0.5, 5]}
budget: 20000
directory: run
"""
TRUTH = {"Toy:rate": 3, "Toy:scale": 2}
SPACE = {"Toy:rate": (1, 6), "Toy:scale": (0.5, 5)}


def write_table(name, edges, values):
    rows = np.column_stack([edges[:-1], edges[1:], values, 0.02 * values])
    np.savetxt(name, rows, delimiter=",", header="low,high,value,error", comments="")


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Tables that hold the exact expectations at the truth."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.delitem(sys.modules, "toy_showers", raising=False)
    Path("toy_showers.py").write_text(SIMULATOR)
    Path("run.yaml").write_text(CONFIG)
    edges = np.array([0, 1, 2, 3, 4, 6, 9])
    write_table("n.csv", edges, np.diff(stats.poisson.cdf(edges - 1, 3)))
    write_table("x.csv", edges, 3 * np.diff(stats.expon.cdf(edges, scale=2)) / np.diff(edges))
    write_table("mean.csv", np.array([0, 1]), np.array([3]))


def assert_near_the_truth(result):
    for name, truth in TRUTH.items():
        assert abs(result.params[name] - truth) < SIGMAS * result.errors[name]
        assert result.errors[name] < 0.04 * truth


def test_the_command_fits_tables_reports_them_and_exports_variations(project, capsys):
    main(["calibrate", "--config", "run.yaml"])
    result = Result.load("run/result.json")
    assert_near_the_truth(result)
    assert (result.valid, result.comparison.ndf) == (True, 5 + 6 - 2)
    assert str(result.comparison) in capsys.readouterr().out
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert page.count('alt="Data and simulation') == 3
    assert f"Chi-squared is {result.comparison.chi2:.1f} for 9" in page
    assert "&lt;b&gt;$x (x)" in page and "<b>" not in page

    figure = advopt.comparison_figure({"$a": result, "b": result.comparison}, ["x", "mean"])
    figure.savefig("tables.png", dpi=30)
    assert [axes.get_xlabel() for axes in figure.axes[1::2]] == ["<b>$x (x)", "n (mean)"]

    main(["report", "run", "--variations", "cards"])
    assert len(list(Path("cards").glob("eigen?-*.cmnd"))) == 4
    main(["calibrate", "--config", "run/config.yaml"])
    assert str(result) in capsys.readouterr().out
    with pytest.raises(SystemExit):
        main(["calibrate", "--config", "run.yaml", "--observed.theory", "0.05"])
    assert "different observed sample" in capsys.readouterr().err


def test_an_interrupted_fit_has_a_report_resumes_and_can_be_refitted_to_other_tables(project):
    from toy_showers import simulate

    spectrum = {"path": "x.csv", "observable": "<b>$x", "normalization": "event", "density": True}
    tables = HistogramFile(tables=[spectrum, {"path": "n.csv", "normalization": "area"}]).read()
    whole = advopt.calibrate(simulate, tables, SPACE, budget=20_000)

    def interrupt(step):
        if step.events > 3000:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        advopt.calibrate(simulate, tables, SPACE, budget=20_000, directory="run", observers=[interrupt])
    page = advopt.write_report("run").read_text(encoding="utf-8")
    assert "Unfinished" in page and page.count('alt="Data and simulation') == 2
    assert advopt.calibrate(simulate, tables, SPACE, budget=20_000, directory="run").params == whole.params

    other = Histograms(tables.tables[0], theory=0.02)
    with pytest.raises(StoreError, match="different observed sample"):
        advopt.calibrate(simulate, other, SPACE, budget=20_000, directory="run")
    refit = advopt.calibrate(simulate, other, SPACE, budget=0, reuse=["run"], directory="refit")
    assert_near_the_truth(refit)
    assert (refit.events, refit.comparison.ndf) == (0, 4)


def test_a_farm_fills_tables_and_a_file_without_the_observable_is_refused(project, capsys):
    Path("farm.yaml").write_text(
        "observed: {path: n.csv, tables: [{observable: n, normalization: area}]}\n"
        "space: {rate: [1, 6]}\nbudget: 6000\nrounds: 3\ndirectory: run\n"
    )
    for number in range(3):
        main(["ask", "--config", "farm.yaml"])
        jobs = list(csv.DictReader(Path("run/jobs.csv").read_text().splitlines()))
        if not number:
            Path(jobs[0]["output"]).write_text("m\n" + "1\n" * int(jobs[0]["events"]))
            with pytest.raises(SystemExit):
                main(["tell", "--config", "farm.yaml", jobs[0]["output"]])
            assert "needs the observable 'n'" in capsys.readouterr().err
        for job in jobs:
            sizes = np.random.default_rng(int(job["seed"])).poisson(float(job["rate"]), int(job["events"]))
            np.savetxt(job["output"], sizes, "%d", header="n", comments="")
        main(["tell", "--config", "farm.yaml", *(job["output"] for job in jobs)])
    main(["ask", "--config", "farm.yaml"])
    assert Result.load("run/result.json").params["rate"] == pytest.approx(3, abs=0.15)


@pytest.mark.parametrize(
    ("observed", "cause"),
    [
        ("{path: data.yoda}", "as `tables`"),
        ("{path: n.csv, theory: 0.05}", "as `tables`"),
        ("{path: n.csv, where: n > 1, tables: [{normalization: area}]}", "['where']"),
        ("{path: n.csv, tables: [{observable: n}]}", "normalization"),
        ("{path: n.csv, tables: [{normalization: unit}]}", "area"),
        ("{path: n.csv, tables: [{normalization: area, wieght: 2}]}", "wieght"),
        ("{path: n.csv, theory: 5, tables: [{normalization: area}]}", "such as 0.05"),
        ("{tables: [{normalization: area}]}", "`path`"),
    ],
)
def test_mistakes_in_a_configs_tables_are_named(project, capsys, observed, cause):
    Path("other.yaml").write_text(
        f"simulator: toy_showers.simulate\nobserved: {observed}\nspace: {{a: [0, 1]}}\nbudget: 5000\n"
    )
    with pytest.raises(SystemExit):
        main(["calibrate", "--config", "other.yaml"])
    message = capsys.readouterr().err
    assert cause in message and message.count("\n") == 1
