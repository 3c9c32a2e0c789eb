"""Installs the last commit without extras, from a wheel and from git, and runs a starter in each environment.

python benchmarks/installs.py
"""

import json
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]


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


def main():
    source = f"git+{CHECKOUT.as_uri()}"
    with tempfile.TemporaryDirectory() as wheels:
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", wheels, source], check=True
        )
        for requirement in (*Path(wheels).glob("*.whl"), source):
            with tempfile.TemporaryDirectory() as folder:
                check(requirement, Path(folder))


if __name__ == "__main__":
    main()
