import json
import os
import sys
from pathlib import Path

import pytest

from advopt.cli import main

NORMAL = {"mu": 0.5, "sigma": 1.5}


@pytest.mark.parametrize(
    ("kind", "budget", "truth"),
    [
        ("python", 2000, NORMAL),
        ("program", 800, NORMAL),
        ("pythia", 1000, {"TimeShower:alphaSvalue": 0.1365}),
        ("analysis", 2000, {"mu": 1, "mass": 125, "norm": 1, "scale": 1}),
    ],
)
def test_a_starter_runs_and_finds_its_truth(tmp_path, monkeypatch, kind, budget, truth):
    if kind == "pythia":
        pytest.importorskip("pythia8mc")
    main(["init", str(tmp_path / "new project"), "--kind", kind])
    monkeypatch.chdir(tmp_path / "new project")
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.delitem(sys.modules, "model", raising=False)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    main(["calibrate", "--config", "run.yaml", "--budget", str(budget)])
    result = json.loads(Path("runs/first/result.json").read_text())
    for name, value in truth.items():
        assert abs(result["params"][name] - value) < 4 * result["errors"][name] < 1.5 * value
    assert Path("runs/first/report.html").exists()


def test_nothing_is_overwritten(tmp_path, capsys):
    (tmp_path / "data.csv").write_text("mine")
    with pytest.raises(SystemExit):
        main(["init", str(tmp_path)])
    assert "already has data.csv" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
