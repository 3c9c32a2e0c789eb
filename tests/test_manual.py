"""The manual's examples and the shipped configs."""

import ast
import inspect
import re
import runpy
import sys
from pathlib import Path

import pytest

import advopt
from advopt.cli import main
from advopt.cli.config import load

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
# The Python blocks of each of these pages, joined, are a program. Other pages show parts of programs.
PROGRAMS = [
    "README.md",
    "data.md",
    "histograms.md",
    "lightning.md",
    "loss.md",
    "minimize.md",
    "particles.md",
    "pythia.md",
    "scans.md",
    "sketching.md",
    "structure.md",
]
COMMANDS = {"fit": "fit", "loss": "minimize", "sketch": "minimize", "parameter": "scan", "families": "scan"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", PROGRAMS)
def test_a_pages_examples_run(page, tmp_path, monkeypatch, capsys):
    source = "\n".join(blocks(page, "python"))
    if "Pythia" in source:
        pytest.importorskip("pythia8mc")
    monkeypatch.chdir(tmp_path)
    Path("example.py").write_text(source, encoding="utf-8")
    runpy.run_path(str(tmp_path / "example.py"))
    assert bool(capsys.readouterr().out) == ("print(" in source)


@pytest.mark.parametrize("page", PAGES)
def test_examples_use_names_and_arguments_that_exist(page):
    for node in ast.walk(ast.parse("\n".join(blocks(page, "python")))):
        match node:
            case ast.Call(func=ast.Attribute(value=ast.Name(id="advopt"), attr=name), keywords=keywords):
                inspect.signature(getattr(advopt, name)).bind_partial(**{k.arg: 0 for k in keywords if k.arg})
    assert all(isinstance(load(text), dict) for text in blocks(page, "yaml"))


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", PAGES[page].read_text(encoding="utf-8"))
    assert [target for target in targets if not (PAGES[page].parent / target).exists()] == []


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.name)
def test_a_config_parses(config, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    keys = load(config.read_text(encoding="utf-8"))
    command = next((COMMANDS[key] for key in (config.stem, *keys) if key in COMMANDS), "calibrate")
    base = ["--config", "configs/xor.yaml"] if "cluster" in keys else []  # those add to a run's config
    with pytest.raises(SystemExit) as stop:
        main([command, *base, "--config", str(config), "--print_config"])
    assert stop.value.code == 0
    assert set(keys) <= set(load(capsys.readouterr().out))
