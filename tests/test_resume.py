"""Killed runs, reused events, stored runs and offline farms."""

import csv
import json
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from chance import HIGHEST, LOWEST, SIGMAS

from advopt import Result, Simulated, calibrate
from advopt.cli import main
from advopt.errors import InputError
from advopt.problems.toys import xor
from advopt.simulation.store import Store
from advopt.simulation.workers import Workers
from advopt.summaries.events import EventSummary

SPACE = {"mu": (-2, 2)}
KILLED = """
import os, pathlib
def simulate(params, n, rng):
    with open("calls", "a") as log:
        print(n, file=log)
    if len(pathlib.Path("calls").read_text().split()) == 40:
        os.kill(os.getpid(), int(os.environ["SIGNAL"]))
    return rng.normal(params["mu"], 1, n)
"""


def normal(params, n, rng):
    return rng.normal(params["mu"], 1, n)


def data(mu, seed, size=20_000):
    return np.random.default_rng(seed).normal(mu, 1, size)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    np.save("data.npy", data(0.5, 0))
    Path("run.yaml").write_text(
        "observed: {path: data.npy}\nspace: {mu: [-2, 2]}\nbudget: 2000\ndirectory: run\n"
    )
    return tmp_path


@pytest.mark.parametrize(
    ("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143), (signal.SIGINT, 130)]
)
@pytest.mark.unshifted
def test_a_killed_run_continues_and_redoes_only_the_call_in_flight(project, monkeypatch, stop, status):
    Path("killed.py").write_text(KILLED)
    monkeypatch.setenv("SIGNAL", str(int(stop)))
    monkeypatch.delitem(sys.modules, "killed", raising=False)
    arguments = ["calibrate", "--config", "run.yaml", "--simulator", "killed.simulate"]
    first = subprocess.run(
        [sys.executable, "-m", "advopt", *arguments],
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    )
    assert first.returncode == status
    assert stop == signal.SIGKILL or "repeat the command" in first.stderr
    main(arguments)
    sizes = [int(size) for size in Path("calls").read_text().split()]
    assert sum(sizes) == 2000 + sizes[39] + sizes[40] and sizes[40] in sizes[:39]  # that is the check
    assert Result.load("run/result.json").params == calibrate(normal, data(0.5, 0), SPACE, budget=2000).params


@pytest.mark.parametrize(
    "observed", [None, "{path: data.npy}", "{truth: {mu: 0.5}, events: 500}"], ids=["python", "file", "truth"]
)
def test_a_finished_run_is_resumed_with_only_the_check_and_no_training(
    project, monkeypatch, capsys, observed
):
    def run(check=True):
        if observed is None:
            print(calibrate(normal, np.load("data.npy"), SPACE, budget=2000, directory="run", check=check))
        else:
            main(["calibrate", "-c", "run.yaml", "--simulator", f"{__name__}.normal", f"--check={check}"])
        return capsys.readouterr().out

    Path("run.yaml").write_text(Path("run.yaml").read_text().replace("{path: data.npy}", str(observed)))
    first = run()
    monkeypatch.setattr(EventSummary, "learn", lambda *_, **__: pytest.fail("it trained"))
    assert run().startswith(f"{first}  - Checked")
    monkeypatch.setattr(Workers, "run", lambda *_: pytest.fail("it simulated"))
    assert run(check=False) == first


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    directory = tmp_path_factory.mktemp("earlier")
    return directory, calibrate(normal, data(0.5, 1), SPACE, budget=8000, directory=directory)


@pytest.mark.parametrize("budget", [0, 2000])
def test_reused_events_refit_new_data_with_few_or_no_new_ones(earlier, budget):
    directory = earlier[0]
    result = calibrate(normal, data(0.5, 2), SPACE, budget=budget, reuse=[directory, directory])
    assert result.valid and result.events == budget
    assert abs(result.params["mu"] - 0.5) < SIGMAS * result.errors["mu"]
    assert LOWEST < result.errors["mu"] / (1 / 20_000 + 1 / (8000 + budget)) ** 0.5 < HIGHEST


def test_reused_events_do_not_hold_the_fit_near_their_own_truth(earlier):
    result = calibrate(normal, data(-1.5, 3), SPACE, budget=2000, reuse=[earlier[0]])
    assert abs(result.params["mu"] + 1.5) < SIGMAS * result.errors["mu"]
    assert result.errors["mu"] < 0.086


def test_another_simulators_events_are_not_reused(earlier):
    with pytest.raises(InputError, match="different simulator"):
        calibrate(
            lambda p, n, rng: rng.normal(p["mu"], 2, n), data(0, 4), SPACE, budget=2000, reuse=[earlier[0]]
        )


@pytest.mark.parametrize(("values", "budget"), [(np.linspace(-2, 2, 30), 0), ([-1.0, 1.0], 2000)])
def test_files_made_elsewhere_are_reused(tmp_path, values, budget):
    files = [Simulated(str(tmp_path / f"{i}.npy"), params={"mu": mu}) for i, mu in enumerate(values)]
    for seed, file in enumerate(files, 10):
        np.save(file.path, data(file.params["mu"], seed, 500))
    result = calibrate(normal, data(0.5, 5), SPACE, budget=budget, reuse=files, directory=tmp_path / "run")
    assert abs(result.params["mu"] - 0.5) < SIGMAS * result.errors["mu"]
    assert result.errors["mu"] < 0.057


def test_a_run_stored_in_format_1_opens_whole_and_can_be_extended(tmp_path):
    run = shutil.copytree(Path(__file__).parent / "fixtures" / "run-format-1", tmp_path / "run")
    stored = Result.load(run / "result.json")
    with closing(Store(run / "events.sqlite", read_only=True)) as store:
        assert sum(len(samples) for _, samples in store.blocks()) == stored.events == 600
    problem = xor, np.load(run / "observed.npz")["values"], {"angle": (-0.2, 1.5)}
    assert calibrate(*problem, budget=600, directory=run).params == stored.params
    extended = calibrate(*problem, budget=2000, directory=run)
    assert abs(extended.params["angle"] - 0.3) < SIGMAS * extended.errors["angle"]
    assert extended.errors["angle"] < 0.011


def ask():
    main(["ask", "--config", "run.yaml", "--rounds", "3"])
    if not Path("run/jobs.csv").exists():
        return []
    with Path("run/jobs.csv").open() as file:
        jobs = list(csv.DictReader(file))
    for job in jobs:
        np.savetxt(job["output"], data(float(job["mu"]), int(job["seed"]), int(job["events"])))
    return [job["output"] for job in jobs]


def test_an_offline_farm_with_late_broken_and_lost_files(project, capsys):
    tell = ["tell", "--config", "run.yaml"]
    first = ask()
    Path(first[2]).write_text("1.0\n")
    with pytest.raises(SystemExit):
        main([*tell, *first[:1:-1]])
    assert f"{first[2]}: it was asked for" in capsys.readouterr().err
    assert ask() == first[:3]
    main([*tell, "--done", *first[1:]])
    while files := ask():
        main([*tell, *files])
    result = Result.load("run/result.json")
    assert abs(result.params["mu"] - 0.5) < SIGMAS * result.errors["mu"]
    assert result.errors["mu"] < 0.057
    assert [failure["cause"] for failure in result.failures] == ["its output never came"]
    assert [len(result.history), result.events] == [3, 2000]


def test_text_in_the_table_of_jobs_is_not_a_formula(project):
    main(["ask", "--config", "run.yaml", "--space", '{"kind": {"choice": ["=1+1", "a\\r=b"]}, "k": 3}'])
    with Path("run/jobs.csv").open(newline="") as file:
        assert {(job["kind"], job["k"]) for job in csv.DictReader(file)} == {("'=1+1", "3"), ("a\r=b", "3")}
    assert {job["kind"] for job in json.loads(Path("run/jobs.json").read_text())} == {"=1+1", "a\r=b"}
