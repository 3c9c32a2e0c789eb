"""`advopt minimize`."""

import json
from pathlib import Path

import pytest

from advopt.cli import main

CONFIGS = Path(__file__).parents[1] / "configs"


def run(*arguments):
    main(["minimize", *map(str, arguments)])


@pytest.mark.parametrize("name", ["sketch1", "sketch2"])
def test_the_sketch_configs_print_and_save_a_program(name, tmp_path, capsys):
    run("--config", CONFIGS / f"{name}.yaml", "--directory", tmp_path, "--evaluations", 60_000)
    printed = capsys.readouterr().out
    assert printed.startswith("def ")
    assert "# solved" in printed
    assert (tmp_path / "program.py.txt").read_text() == printed


def test_the_saved_config_repeats_the_run(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    method = ["--method", "advopt.NES", "--method.population", 12]
    run("--config", CONFIGS / "rosenbrock.yaml", "--directory", first, "--evaluations", 30_000, *method)
    run("--config", first / "config.yaml", "--directory", second)
    result = json.loads((first / "result.json").read_text())
    assert result["value"] <= 1e-8
    assert json.loads((second / "result.json").read_text()) == result


def test_a_function_in_the_working_directory(tmp_path, monkeypatch, capsys):
    (tmp_path / "my_loss.py").write_text("def loss(p):\n    return (p['x'] - 2) ** 2 + (p['c'] != 'b')\n")
    monkeypatch.chdir(tmp_path)
    run("--loss", "my_loss.loss", "--space", "{x: [0, 5], c: {choice: [a, b]}}", "--evaluations", 300)
    assert "x          2\nc          b\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    "arguments", [["--evaluations", 10], ["--config", CONFIGS / "sketch1.yaml", "--space", "{x: [0, 1]}"]]
)
def test_it_needs_either_a_loss_or_a_sketch(arguments, capsys):
    with pytest.raises(SystemExit):
        run(*arguments)
    assert "`sketch`" in capsys.readouterr().err
