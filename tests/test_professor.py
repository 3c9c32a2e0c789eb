"""Scans in Professor's layout, and its weights files."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from chance import SEED, assert_found, flagged, generator
from tabulating import EDGES, SPACE, TRUTH, filled, limits, yoda

import advopt
from advopt import ProfessorRuns, professor_weights
from advopt.cli import main
from advopt.cli.calibrate import calibration_parser
from advopt.cli.config import load
from advopt.cli.parsing import parse
from advopt.errors import BudgetError, InputError
from advopt.space import Space

EVENTS, RUNS = 20_000, 36
NAMED = {f"Toy:{name}": value for name, value in TRUTH.items()}
NARROW = {"Toy:mu": (0, 0.6), "Toy:sigma": (0.9, 1.4)}
DATA = filled(TRUTH, EVENTS, generator(0), copies=2, prefix="/REF/TOY/")


def simulate(params, n, rng):
    return filled({name: params[f"Toy:{name}"] for name in TRUTH}, n, rng, copies=2)


@pytest.fixture
def scan(tmp_path):
    rng = generator(1)
    for number in range(RUNS):
        params = {name: rng.uniform(*ends) for name, ends in NARROW.items()}
        (folder := tmp_path / "scan" / f"{number:04}").mkdir(parents=True)
        (folder / "params.dat").write_text("".join(f"{name[4:]}\t{params[name]:e}\n" for name in params))
        (folder / "out.yoda").write_text(yoda(simulate(params, EVENTS, rng), EVENTS))
    return tmp_path / "scan"


def test_a_scan_is_refitted_and_its_broken_runs_are_named(scan):
    shutil.rmtree(scan / "0001")
    (scan / "0002/out.yoda").unlink()
    (scan / "0003/out.yoda").write_text((scan / "0003/out.yoda").read_text()[:400])
    (scan / "0004/params.dat").write_text("mu 0.3\nsigma nan\n")
    (scan / "0005/params.dat").write_text("mu 0.9\nsigma 1\n")
    (scan / "0006/out.yoda").write_text(yoda(filled(TRUTH, EVENTS, generator(2))))
    shutil.copy(scan / "0000/out.yoda", scan / "0007")
    result = advopt.calibrate(None, DATA, NARROW, budget=0, reuse=[ProfessorRuns(scan)], seed=SEED)
    assert_found(result, NAMED, {f"Toy:{name}": error for name, error in limits(EVENTS).items()})
    assert result.events == 0
    for cause in (
        "29 in",
        "0001 (missing",
        "0002 (there is no YODA",
        "0003 (cannot read out.yoda",
        "0004 (params.dat has 'sigma nan'",
        "0005 (outside the space",
        "0006 (the table '/REF/TOY/d02' is not among",
        "0007 (its histograms are a copy of those of 0000",
    ):
        assert cause in flagged(result, "skipped runs")


@pytest.mark.parametrize("shift", [0, 0.1])
def test_a_scan_is_continued_unless_the_simulator_is_another(scan, shift):
    def shifted(params, n, rng):
        return simulate(params | {"Toy:mu": params["Toy:mu"] + shift}, n, rng)

    settings = {"budget": 400_000, "calls": 20, "seed": SEED, "reuse": [ProfessorRuns(scan)]}
    result = advopt.calibrate(shifted, DATA, NARROW, **settings)
    assert bool(flagged(result, "different simulators")) == bool(shift)
    if shift:
        assert not result.valid
    else:
        assert_found(result, NAMED)


def test_a_config_refits_a_scan_with_a_weights_file(scan, monkeypatch, capsys):
    monkeypatch.chdir(scan.parent)
    Path("data.yoda").write_text(yoda(DATA))
    Path("weights").write_text("/TOY/d01 1\n/TOY/d01#6:8 2\n")
    Path("run.yaml").write_text(
        "reuse: [{class_path: advopt.ProfessorRuns, init_args: {path: scan, names: {mu: centre}}}]\n"
        "observed: {path: data.yoda, weights: weights}\nspace: {centre: [0, 0.6], sigma: [0.9, 1.4]}"
    )
    main(["calibrate", "-c", "run.yaml"])
    assert "/REF/TOY/d01#6:8" in capsys.readouterr().out
    resolved = parse(calibration_parser("calibrate"), ["-c", "run.yaml"])[1]
    assert load(resolved)["reuse"][0]["init_args"]["names"] == {"mu": "centre"}


@pytest.mark.parametrize(
    ("space", "settings", "cause"),
    [
        ({"A:mu": (0, 1), "B:mu": (0, 1), "sigma": (0, 2)}, {}, r"which of \['A:mu', 'B:mu'\]"),
        ({"mu": (0, 1)}, {}, "varies 'sigma'"),
        ({"mu": (0, 1), "sigma": 1.0}, {}, "cannot fix it"),
        (SPACE | {"tail": (0, 1)}, {}, r"the space has \['tail'\]"),
        (SPACE, {"names": {"m": "mu"}}, "`names` has"),
        ({"mu": (5, 6), "sigma": (0, 2)}, {}, "0000, 0001.* and 16 more .outside the space"),
        (SPACE, {"params": "used_params"}, "is no scan"),
    ],
)
def test_a_scan_that_does_not_fit_the_space_is_refused(scan, space, settings, cause):
    with pytest.raises(InputError, match=cause):
        ProfessorRuns(scan, **settings).read(Space(space), DATA)


def test_a_budget_needs_a_simulator(scan):
    with pytest.raises(BudgetError, match="no `simulator`"):
        advopt.calibrate(None, DATA, NARROW, budget=1000, reuse=[ProfessorRuns(scan)])


def weighted(tmp_path, text):
    (tmp_path / "TOY.yoda").write_text(yoda(DATA))
    (tmp_path / "weights").write_text(text)
    return professor_weights(tmp_path / "weights", tmp_path).tables


def test_the_last_line_gives_a_bin_the_square_of_its_weight(tmp_path):
    text = "# all\n/TOY/d0  3 # both\n/TOY/d01@:-1.2 0\n/TOY/d01#10 0.5\n/TOY/d02 1 normA\n"
    tables = weighted(tmp_path, text)
    assert [(t.name.removeprefix("/REF/TOY/"), t.weight, t.normalization) for t in tables] == [
        ("d01#6:10", 9, "whole"),
        ("d01#10:11", 0.25, "whole"),
        ("d01#11:16", 9, "whole"),
        ("d02", 1, "area"),
    ]
    np.testing.assert_allclose(tables[0].edges[:, 0], EDGES[6:10])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("/TOY/d01 heavy", "'/TOY/d01 heavy' is not"),
        ("/TOY/d01 -1", "is not"),
        ("/TOY/d01 1 norm1", "normA or normS"),
        ("/TOY/d01 1\n/TOY/d03 1", r"matches these lines.*\['/TOY/d03 1'\]"),
        ("/TOY/d01 0", "no bin a weight"),
    ],
)
def test_a_bad_weights_file_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        weighted(tmp_path, text)
