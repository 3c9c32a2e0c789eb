"""Checks that advopt installs.

python benchmarks/installs.py            # the last commit, from a wheel and from git, with a starter's fit
python benchmarks/installs.py platforms  # what has wheels where; it needs uv, and installs nothing
python benchmarks/installs.py lowest     # every starter on the lowest supported versions; it needs uv
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
PLATFORMS = {  # uv's name for each, and the version of macOS
    "Linux, x86-64": ("x86_64-manylinux_2_28", "15.0"),
    "Linux, ARM": ("aarch64-manylinux_2_28", "15.0"),
    "macOS 13, Apple silicon": ("aarch64-apple-darwin", "13.0"),
    "macOS 14, Apple silicon": ("aarch64-apple-darwin", "14.0"),
    "macOS 15, Apple silicon": ("aarch64-apple-darwin", "15.0"),
    "macOS 15, Intel": ("x86_64-apple-darwin", "15.0"),
    "Windows, x86-64": ("x86_64-pc-windows-msvc", "15.0"),
}
PYTHONS = "3.11", "3.12", "3.13", "3.14"
EXTRAS = "pythia", "catboost", "dask", "root", "parquet", "hdf5", "dev"


def check(requirement, folder):
    venv.create(folder / "environment", with_pip=True)
    tools = folder / "environment" / "bin"
    constraints = CHECKOUT / "constraints.txt"  # without them, pip may take a CUDA build of several GB
    install = [tools / "pip", "install", "--quiet", "--no-compile", "--constraint", constraints, requirement]
    for command in (install, [tools / "advopt", "init"], [tools / "advopt", "calibrate", "-c", "run.yaml"]):
        subprocess.run(command, cwd=folder, check=True)
    assert json.loads((folder / "runs/first/result.json").read_text())["valid"]
    assert (folder / "runs/first/report.html").exists()
    assert list(folder.glob("environment/lib/*/site-packages/advopt/py.typed"))

    (folder / "data.root").write_text("root")
    command = [tools / "advopt", "calibrate", "-c", "run.yaml", "--observed.path", "data.root"]
    message = subprocess.run(command, cwd=folder, capture_output=True, text=True).stderr
    assert "pip install" in message and "[root]" in message, message
    print(f"passed: {requirement}\n{message}")


def resolve(extras, *options, macos="15.0"):
    """The pinned requirements, or None if they have no wheels."""
    command = [sys.executable, "-m", "uv", "pip", "compile", "-q", "--only-binary=:all:", "--no-annotate"]
    command += ["--no-header", CHECKOUT / "pyproject.toml", *(f"--extra={name}" for name in extras), *options]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": macos}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode and "No solution found" not in done.stderr:
        sys.exit(done.stderr)
    return None if done.returncode else done.stdout


def outcome(target, macos, python):
    """What tools/install.py would install."""
    options = f"--python-platform={target}", f"--python-version={python}"
    if not resolve([], *options, macos=macos):
        return "no"
    tested = resolve([], *options, "--constraint", CHECKOUT / "constraints.txt", macos=macos)
    suspects = ["pythia"] if resolve(EXTRAS[1:], *options, macos=macos) else EXTRAS
    missing = [f"no {extra}" for extra in suspects if not resolve([extra], *options, macos=macos)]
    return ", ".join(["yes" if tested else "other versions", *missing])


def platforms():
    print("| platform |", " | ".join(PYTHONS), "|\n" + "|---" * (len(PYTHONS) + 1) + "|")
    for name, target in PLATFORMS.items():
        print(f"| {name} |", " | ".join(outcome(*target, python) for python in PYTHONS), "|", flush=True)


def lowest():
    """On Linux, the lowest torch on PyPI brings several GB of CUDA packages."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        venv.create(folder / "environment", with_pip=True)
        tools, pins = folder / "environment" / "bin", folder / "pins.txt"
        pins.write_text(resolve(["pythia"], "--resolution=lowest-direct", "--python", tools / "python"))
        subprocess.run([tools / "pip", "install", "-q", "-c", pins, f"{CHECKOUT}[pythia]"], check=True)
        for kind in ("python", "program", "pythia"):
            subprocess.run([tools / "advopt", "init", kind, "--kind", kind], cwd=folder, check=True)
            subprocess.run([tools / "advopt", "calibrate", "-c", "run.yaml"], cwd=folder / kind, check=True)


def packages():
    source = f"git+{CHECKOUT.as_uri()}"
    with tempfile.TemporaryDirectory() as wheels:
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", wheels, source], check=True
        )
        for requirement in (*Path(wheels).glob("*.whl"), source):
            with tempfile.TemporaryDirectory() as folder:
                check(requirement, Path(folder))


if __name__ == "__main__":
    checks = {check.__name__: check for check in (packages, platforms, lowest)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", nargs="?", choices=checks, default="packages")
    checks[parser.parse_args().check]()
