"""The installer's choices, with a real pip and a folder of tiny wheels in place of an index."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = """\
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
[project]
dependencies = ["torch>=1"]
[project.optional-dependencies]
present = ["toy-present"]
absent = ["toy-absent"]
"""
BACKEND = """\
import shutil
def build_wheel(folder, *args, **settings):
    return shutil.copy("toy-1-py3-none-any.whl", folder).rpartition("/")[2]
build_editable = build_wheel
"""


def wheel(folder, name, version, requires=""):
    folder.mkdir(exist_ok=True)
    stem = f"{name.replace('-', '_')}-{version}"
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as file:
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}"
        file.writestr(f"{stem}.dist-info/METADATA", metadata)
        file.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        file.writestr(f"{stem}.dist-info/RECORD", "")


def test_other_versions_stand_in_for_tested_ones_and_an_extra_with_no_wheel_is_left_out(tmp_path):
    clone, wheels, target = tmp_path / "clone", tmp_path / "wheels", tmp_path / "installed"
    shutil.copytree(ROOT / "tools", clone / "tools")
    for name, text in {
        "pyproject.toml": PROJECT,
        "backend.py": BACKEND,
        "constraints.txt": "toy-core==2",
    }.items():
        (clone / name).write_text(text)
    wheel(clone, "toy", 1, "Requires-Dist: toy-core\n")
    for name in ("toy-core", "toy-present"):
        wheel(wheels, name, 1)
    settings = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheels.as_uri(), "PIP_PREFIX": str(target)}
    command = [sys.executable, clone / "tools" / "install.py", "absent", "present"]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=True)
    installed = {path.stem for path in target.rglob("*.dist-info")}
    assert installed == {"toy-1", "toy_core-1", "toy_present-1"}
    assert "others were installed" in done.stdout and "'absent' is left out" in done.stdout
