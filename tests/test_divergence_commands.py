"""`advopt divergence`, `advopt scan` and `advopt fit`, and the configs of the paper's methods."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from matplotlib import rc_context

from advopt import BoostedTrees, Choice, Integer, WithCut, scan
from advopt.cli import main
from advopt.cli.parsing import new_parser, parse
from advopt.errors import InputError, SimulatorError
from advopt.methods.method import Method
from advopt.report.plots import scan_figure

CONFIGS = Path(__file__).parents[1] / "configs"
OBSERVED = np.random.default_rng(0).normal(1, 1, 2000)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """In b.csv, x is shifted by one standard deviation, and the weights undo that."""
    monkeypatch.chdir(tmp_path)
    x, y, other_x, other_y = np.random.default_rng(0).normal(size=(4, 4000))
    pd.DataFrame({"x": x, "y": y}).to_csv("a.csv", index=False)
    pd.DataFrame({"y": other_y, "x": other_x + 1, "w": np.exp(-other_x)}).to_csv("b.csv", index=False)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], 0.111),
        (["--family", "BoostedTrees", "--family.capacity", "full"], 0.111),
        (["--family", "BoostedTrees", "--columns", "[y]"], 0),
        (["--family", "BoostedTrees", "--b.weights", "w"], 0),
    ],
)
def test_divergence_compares_two_files(options, expected, capsys):
    main(["divergence", "a.csv", "b.csv", *options])
    assert float(capsys.readouterr().out.split()[1]) == pytest.approx(expected, abs=0.025)


def test_divergence_names_a_missing_file(capsys):
    with pytest.raises(SystemExit, match="1"):
        main(["divergence", "a.csv", "nowhere.csv"])
    assert "cannot read nowhere.csv" in capsys.readouterr().err


def test_scan_reads_a_calibrations_config_and_dips_at_the_truth(capsys):
    main(["scan", "--config", str(CONFIGS / "xor.yaml"), "--points", "10", "--directory", "out"])
    table = pd.read_csv("out/scan.csv")
    assert len(table) == 30
    assert table.value[table.groupby("family").divergence.idxmin()].abs().max() < 1e-4
    assert Path("out/scan.png").read_bytes().startswith(b"\x89PNG")
    assert "16,380 simulated events" in capsys.readouterr().out


def test_scan_holds_the_other_parameters_and_takes_each_integer_once():
    calls = []

    def simulate(params, n, rng):
        calls.append((params, n))
        return rng.normal(params["k"] + params["mu"], 1, n)

    space = {"mu": (-2, 2), "k": Integer(1, 3)}
    result = scan(simulate, OBSERVED, space, budget=3000, parameter="k", at={"mu": -1})
    assert calls == [({"mu": -1, "k": k}, 1000) for k in (1, 2, 3)]
    assert np.argmin([d.value for d in result.divergences["linear"]]) == 1


def test_names_in_a_plot_stay_text():
    name, values, label = r"$\nope{$", ["$a$", r"$\b{$"], r"_$\c$"
    result = scan(
        lambda params, n, rng: rng.normal(size=n),
        OBSERVED,
        {name: Choice(values)},
        budget=100,
        families={label: BoostedTrees()},
    )
    with rc_context({"svg.fonttype": "none"}):
        scan_figure(result).savefig(picture := io.StringIO(), format="svg")
    assert all(f">{text}<" in picture.getvalue() for text in (name, *values, label))


def test_labels_in_the_table_stay_text():
    families = json.dumps({"=1+1": {"class_path": "advopt.BoostedTrees"}})
    main(["scan", "--config", str(CONFIGS / "xor.yaml"), "--points", "2", "--families", families])
    table = pd.read_csv("runs/xor/scan.csv")
    assert set(table.family) == {"'=1+1"}
    assert table.value.dtype == float


def test_scan_names_the_point_where_a_cut_leaves_too_few_events():
    simulator = WithCut(lambda params, n, rng: (events := rng.normal(params["mu"], 1, n))[events > 0])
    with pytest.raises(SimulatorError, match=r"at \{'mu': -9.0\}: each sample needs"):
        scan(simulator, OBSERVED, {"mu": (-9, 1)}, budget=1000, points=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parameter": "nu"}, "no parameter 'nu'"),
        ({"at": {"mu": 9}}, "outside the range"),
        ({"points": 1}, "points"),
        ({"budget": 100}, "at least 420"),
        ({"families": {"mine": "log"}}, "family"),
    ],
)
def test_a_bad_scan_is_refused_before_anything_is_simulated(options, message):
    with pytest.raises(InputError, match=message):
        scan(lambda *call: pytest.fail("simulated"), OBSERVED, {"mu": (0, 1)}, **{"budget": 1000} | options)


@pytest.mark.filterwarnings("ignore:::lightning")
def test_fit_trains_with_the_lightning_cli(capsys):
    paths = ["--data.observed.path", "a.csv", "--data.simulated.path", "b.csv"]
    main(["fit", "--config", str(CONFIGS / "fit.yaml"), *paths, "--trainer.max_epochs", "4"])
    printed = capsys.readouterr().out.rsplit("validation/divergence", 1)[1]
    assert float(printed.split()[0]) == pytest.approx(0.111, abs=0.025)
    assert list(Path("runs/fit").rglob("*.ckpt"))


def test_the_xor_config_calibrates():
    main(
        [
            "calibrate",
            "--config",
            str(CONFIGS / "xor_bayesian.yaml"),
            "--budget",
            "8000",
            "--directory",
            "out",
        ]
    )
    result = json.loads(Path("out/result.json").read_text())
    assert abs(result["params"]["angle"]) < 4 * result["errors"]["angle"] < 0.02
    assert "capacity" in result["history"][0]["metrics"]


@pytest.mark.parametrize("name", ["pythia_alphas_bayesian", "pythia_alignment_avo"])
def test_the_pythia_configs_name_working_methods(name):
    method = yaml.safe_load((CONFIGS / f"{name}.yaml").read_text())["method"]
    parser = new_parser("calibrate")
    parser.add_argument("--method", type=Method)
    built = parse(parser, ["--method", json.dumps(method)])[0]["method"]
    assert built.family.capacity == method["init_args"]["family"]["init_args"]["capacity"]
