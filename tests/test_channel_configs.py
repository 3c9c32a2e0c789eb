"""`channels` and `limit` in a config, and `advopt toys`."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from chance import SIGMAS
from scipy import stats

from advopt.analysis.analysis import Analysis
from advopt.cli import main
from advopt.cli.calibrate import calibration_parser, prepared
from advopt.cli.parsing import parse
from advopt.space import Space

MODEL = """
from pathlib import Path

def peak(params, n, rng):
    Path("called").touch()
    return {"m": rng.normal(params["mass"], 1, n)}

def count(params):
    return 100 * params["mu"]
"""
CONFIG = """
channels:
  - name: 2018
    observed: {path: data.csv, columns: [m]}
    where: m > 0
    processes:
      - {name: signal, source: parts.peak, params: [mass], rate: [100, mu]}
space: {mu: [0, 3], mass: [-1, 1]}
budget: 1000
directory: run
"""
PLAIN = """
simulator: parts.peak
observed: {path: data.csv, columns: [m]}
space: {mass: [-1, 1]}
budget: 1000
directory: run
"""
COUNTING = """
channels:
  - {name: empty, observed: [], processes: [{source: {path: data.csv, columns: [m]}, rate: mu}]}
space: {mu: [0, 10]}
"""
PROGRAM = "{class_path: advopt.Program, init_args: {command: [echo, '{mass}', '{n}', '{seed}']%s}}"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "parts", raising=False)
    Path("parts.py").write_text(MODEL)
    Path("data.csv").write_text(
        "m,w\n" + "".join(f"{m},2\n" for m in stats.norm.ppf(np.arange(0.5, 100) / 100))
    )


@pytest.fixture
def run(capsys):
    def command(name, config, *options):
        Path("run.yaml").write_text(config)
        main([name, "--config", "run.yaml", *options])
        return capsys.readouterr().out

    return command


@pytest.fixture
def refusal(run, capsys):
    def command(*arguments):
        Path("called").unlink(missing_ok=True)
        with pytest.raises(SystemExit, match="1"):
            run(*arguments)
        assert not Path("called").exists()
        return capsys.readouterr().err

    return command


def channels(config):
    Path("run.yaml").write_text(config)
    return prepared(*parse(calibration_parser("calibrate"), ["--config", "run.yaml"]))["channels"]


@pytest.mark.parametrize(
    ("first", "second", "simulators"),
    [
        ("source: parts.peak", "source: parts.peak", 1),
        (f"source: &one {PROGRAM % ''}", "source: *one", 1),
        (f"source: {PROGRAM % ''}", f"source: {PROGRAM % ', cut: false'}", 1),
        (f"source: {PROGRAM % ''}", f"source: {PROGRAM % ', cut: true'}", 2),
        ("source: advopt.Files, name: a", "source: advopt.Files, name: a", 1),
        ("source: advopt.Files, name: a", "source: advopt.Files, name: b", 2),
    ],
)
def test_equal_simulators_are_one(first, second, simulators):
    entries = "".join(
        f"- {{name: c{i}, observed: [], processes: [{{{keys}, rate: 1}}]}}\n"
        for i, keys in enumerate((first, second))
    )
    declared = channels(f"channels:\n{entries}space: {{mass: [0, 1]}}")
    assert len(Analysis(declared, Space({"mass": (0, 1)})).simulated) == simulators


@pytest.mark.parametrize("rate", ["[100, mu]", "[mu, 2e2, mass]", "parts.count"])
def test_the_forms_of_a_rate(rate):
    [channel] = channels(CONFIG.replace("[100, mu]", rate))
    assert channel.processes[0].rate({"mu": 2, "mass": 0.5}) == 200


def test_the_forms_of_data():
    [weighted] = channels(CONFIG.replace("where: m > 0", "where: m > 0\n    weights: w"))
    assert (weighted.name, len(weighted.observed), weighted.observed.weights.sum()) == ("2018", 50, 100)
    Path("table.csv").write_text("low,high,value,error\n0,1,30,5\n1,2,10,3\n")
    table = "table.csv, tables: [{normalization: absolute, observable: m, density: false}]"
    [binned] = channels(CONFIG.replace("data.csv, columns: [m]", table))
    assert binned.observed.tables[0].normalization == "absolute"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("rate:", "rat:", "channel '2018': process 'signal': the key 'rat' is unknown; did you mean 'rate'"),
        ("where:", "cut:", "the key 'cut' is unknown; the keys are"),
        ("columns", "colums", "did you mean 'observed.columns'"),
        ("- name: 2018\n    observed", "- observed", "channel 1: it has no `name`"),
        ("- name: 2018", "  name: 2018", "a dash before each channel"),
        ("source: parts.peak, ", "", "it has no `source`"),
        ("parts.peak", "parts.peek", "peek"),
        ("parts.peak", "data.csv", "`source: {path: data.csv}`"),
        ("parts.peak", "{path: missing.csv}", "missing.csv: No such file"),
        ("parts.peak", "{path: data.csv, colums: [m]}", "did you mean 'source.columns'"),
        ("{path: data.csv, columns: [m]}", "data.csv", "{path: FILE}"),
        ("path: data.csv, columns: [m]", "truth: {mu: 1}", "pseudo-data"),
        ("[100, mu]", "100 * mu", "as in [300, mu]"),
        ("[100, mu]", "[100, nu]", "its rate reads 'nu'"),
        ("[100, mu]", "[-100, mu]", "not negative"),
        ("[100, mu]", "[100, [mu]]", "factors"),
        ("[mass]", "mass", "params cannot be 'mass'"),
        ("[mass]", "[mass], weight: parts.nothing", "nothing"),
        ("budget: 1000", "", "give a `budget`"),
        ("budget", "simulator: parts.peak\nbudget", "leave out `simulator`"),
        ("budget", "limit: nu\nbudget", "limit: 'nu' is not among"),
        ("budget", "limit: {name: mu, level: 95}\nbudget", "between 0 and 1"),
        ("budget", "limit: {name: mu, null: 3}\nbudget", "from 0 to below 3"),
        ("budget", "limit: {name: mu, calculator: exact}\nbudget", "calculator"),
    ],
)
def test_a_mistake_is_named_before_anything_is_simulated(refusal, old, new, cause):
    assert old in CONFIG
    message = refusal("calibrate", CONFIG.replace(old, new))
    assert cause in message and message.count("\n") <= 2


def test_no_events_exclude_three_and_need_no_budget(run):
    limit = re.search(r"observed +(\S+)\n", run("calibrate", COUNTING, "--limit", "mu"))
    assert float(limit[1]) == pytest.approx(3.0, rel=0.1)
    assert "above the range" in run("calibrate", COUNTING.replace("10]", "2]"), "--limit", "[mu]")
    assert "20 toys" in run("toys", COUNTING, "--n", "20", "--truth.mu", "5")


@pytest.mark.parametrize("config", [CONFIG, PLAIN], ids=["channels", "plain"])
def test_toys_follow_a_finished_run_and_leave_it_alone(run, refusal, config):
    assert "run holds no finished run" in refusal("toys", config)
    output = run("calibrate", config, "--limit", "{name: mass, level: 0.9, calculator: asymptotic}")
    assert "upper limit on mass at 90% (CLs)" in output
    result = json.loads(Path("run/result.json").read_text())
    assert abs(result["params"]["mass"]) < SIGMAS * result["errors"]["mass"]

    files = {path: path.read_bytes() for path in Path("run").glob("*.*")}
    assert "has not spent this budget" in refusal("toys", config, "--budget", "2000")
    assert "outside the range" in refusal("toys", config, "--truth.mass", "5")
    assert re.search(r" run .*different seed", refusal("toys", config, "--seed", "1"))
    assert "20 toys" in run("toys", Path("run/config.yaml").read_text(), "--n", "20", "--truth", "{mass: 0}")
    assert not Path("called").exists()
    assert files == {path: path.read_bytes() for path in Path("run").glob("*.*")}


def test_ask_and_tell_read_channels(run):
    config = CONFIG.replace("parts.peak", "advopt.Files")
    run("ask", config)
    jobs, rng = json.loads(Path("run/jobs.json").read_text()), np.random.default_rng(0)
    for job in jobs:
        np.savetxt(job["output"], rng.normal(job["mass"], 1, job["events"]), header="m", comments="")
    assert {job["process"] for job in jobs} == {"signal"}
    assert "complete" in run("tell", config, *(job["output"] for job in jobs))
