import json
import sys

import numpy as np
import pytest
import torch
import yaml
from chance import HIGHEST, LOWEST, SIGMAS

from advopt import MLP
from advopt.cli import main
from advopt.problems.toys import xor

CONFIG = """
simulator: my_simulator.simulate
observed: {path: data.csv, columns: [M]}
space: {mu: [-2, 2], sigma: {low: 1e-1, high: 5, log: true}}
budget: 2e3
directory: runs/first
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.delitem(sys.modules, "my_simulator", raising=False)
    (tmp_path / "my_simulator.py").write_text(
        "def simulate(p, n, rng):\n    return rng.normal(p['mu'], p['sigma'], n)"
    )
    values = np.random.default_rng(0).normal(0.5, 2, 1000)
    (tmp_path / "data.csv").write_text("id,M\n" + "".join(f"{i},{value}\n" for i, value in enumerate(values)))
    (tmp_path / "run.yaml").write_text(CONFIG)
    return tmp_path


def test_a_users_config_runs_and_its_resolved_copy_gives_the_same_result(project, capsys):
    main(["calibrate", "--config", "run.yaml", "--workers", "2", "--budget", "3000"])
    output = capsys.readouterr()
    result = json.loads((project / "runs/first/result.json").read_text())
    assert result["events"] == 3000
    assert result["params"] == pytest.approx({"mu": 0.5, "sigma": 2}, abs=0.3)
    assert "3,000/3,000 events: mu = " in output.err and "value ± error" in output.out
    main(["calibrate", "--config", "runs/first/config.yaml", "--directory", "runs/second"])
    assert capsys.readouterr().out == output.out


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("budget", "budgte", "budg"),
        ("[-2, 2]", "[2, -2]", "reversed"),
        ("data.csv", "missing.csv", "missing.csv: No such file"),
        ("[M]", "[mass]", "no column 'mass'"),
        ("2e3", "10", "too small"),
        ("2e3", "1e30", "could never be spent"),
        (".simulate", ".simulat", "simulat"),
        (
            "my_simulator.simulate",
            "{class_path: advopt.Files, init_args: {output: {path: e.csv, colums: [x]}}}",
            "colums",
        ),
        ("path: data.csv, columns: [M]", "truth: {mu: 0}", "the truth names"),
        ("observed: {path: data.csv, columns: [M]}", "", "observed"),
        ("budget: 2e3", "budget: 2e3\nbudget: 3e3", "twice"),
    ],
)
def test_a_bad_config_exits_with_its_cause_and_no_traceback(project, capsys, old, new, cause):
    (project / "run.yaml").write_text(CONFIG.replace(old, new))
    with pytest.raises(SystemExit) as stop:
        main(["calibrate", "--config", "run.yaml"])
    assert stop.value.code
    assert cause in capsys.readouterr().err.rpartition("error:")[2]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("def f(:", "SyntaxError"),
        ("1 / 0", "ZeroDivision"),
        ("int('a')", "ValueError"),
        ("exit()", "SystemExit"),
    ],
)
def test_a_simulator_that_fails_on_import_is_named_with_its_line(project, capsys, code, cause):
    (project / "my_simulator.py").write_text("from sys import exit\n" + code)
    with pytest.raises(SystemExit, match="1"):
        main(["calibrate", "--config", "run.yaml"])
    assert f"my_simulator.py, line 2: {cause}" in capsys.readouterr().err


def test_a_closure_test_with_a_method_from_the_command_line(project, configs):
    method = {
        "class_path": "advopt.Pooled",
        "init_args": {"model": {"class_path": "advopt.MLP", "init_args": {"hidden": [16]}}},
    }
    main(
        [
            "calibrate",
            "--config",
            str(configs / "xor.yaml"),
            "--budget",
            "3000",
            "--method",
            json.dumps(method),
        ]
    )
    result = json.loads((project / "runs/xor/result.json").read_text())
    assert abs(result["params"]["angle"]) < 3.5 * result["errors"]["angle"] < 0.012
    assert (
        yaml.safe_load((project / "runs/xor/config.yaml").read_text())["method"]["class_path"]
        == "advopt.Pooled"
    )


def test_a_misspelt_pythia_setting_in_a_config(project, configs, capsys):
    pytest.importorskip("pythia8mc")
    with pytest.raises(SystemExit):
        main(
            [
                "calibrate",
                "-c",
                str(configs / "pythia_alphas.yaml"),
                "--simulator.settings",
                '{"StringZ:aLnud": 1}',
            ]
        )
    assert "did you mean 'StringZ:aLund'" in capsys.readouterr().err


def test_the_cms_dimuon_masses_give_the_exact_fit(project, configs, real_data):
    data = str(real_data / "Zmumu_Run2011A_masses.csv")
    main(["calibrate", "--config", str(configs / "cms_dimuon.yaml"), "--observed.path", data])
    result = json.loads((project / "runs/cms_dimuon/result.json").read_text())
    for name, (value, error) in {
        "peak": (90.857, 0.030),
        "resolution": (1.242, 0.041),
        "background": (0.095, 0.007),
    }.items():
        # With eleven times the data simulated, a fit scatters about the exact one by 0.45 of its error.
        assert abs(result["params"][name] - value) < SIGMAS * 0.45 * error
        assert LOWEST < result["errors"][name] / error < HIGHEST


def test_fit_trains_a_discriminator_whose_checkpoint_loads(project, monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "4")
    rng = np.random.default_rng(1)
    observed, simulated = (xor({"angle": angle}, 4000, rng) for angle in (0, 0.4))
    np.save("a.npy", observed)
    np.save("b.npy", simulated)
    files = ["--data.observed.path", "a.npy", "--data.simulated.path", "b.npy"]
    main(
        [
            "fit",
            *files,
            "--model",
            "advopt.MLP",
            "--model.hidden",
            "[24]",
            "--schedule.regularizer",
            "l2",
            "--trainer.max_epochs",
            "8",
        ]
    )
    (checkpoint,) = project.glob("lightning_logs/*/checkpoints/*.ckpt")
    model = MLP.load_from_checkpoint(checkpoint, map_location="cpu", weights_only=True).eval()
    assert (
        (model(torch.tensor(observed)) > 0).float().mean()
        > 0.8
        > 0.2
        > (model(torch.tensor(simulated)) > 0).float().mean()
    )
