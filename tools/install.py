"""Installs this clone into the running Python's environment, from wheels only. The Makefile calls it.

python tools/install.py [EXTRA ...]

The tested versions come first. Where they have no wheels, others in the supported ranges will do, and an
extra that has none at all is left out.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
TESTED = ["--constraint", str(ROOT / "constraints.txt")]
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
HERE = f"Python {platform.python_version()} on {platform.platform(terse=True)}"


def pip(*arguments: str) -> str | None:
    """pip's complaint, or None if it installed them."""
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.stderr if done.returncode else None


def install(*requirements: str) -> bool:
    """Whether they have wheels here. Any other failure, such as a lost connection, ends the program."""
    for versions in (TESTED, []):
        if (complaint := pip(*versions, *requirements)) is None:
            if not versions:
                print(f"The tested versions have no wheels for {HERE}, so others were installed.")
            return True
        if "Retrying" in complaint or not re.search("No matching dist|ResolutionImpossible", complaint):
            sys.exit(complaint)
    print(re.sub(r"\(from versions: .*\)", "", complaint or ""), end="")
    return False


def install_small_torch() -> None:
    """PyPI's torch for Linux needs 3 GB of CUDA packages, which are of no use without an NVIDIA GPU."""
    if sys.platform != "linux" or find_spec("torch"):
        return
    torch = next(name for name in PROJECT["dependencies"] if name.startswith("torch"))
    index = os.environ.get("TORCH_INDEX", "" if shutil.which("nvidia-smi") else CPU_INDEX)
    sources = [["--no-index"]] + ([["--index-url", index, "--retries", "1"]] if index else [])
    if not any(pip(*TESTED, *source, "--no-deps", torch) is None for source in sources):
        why = f"{index} gave none" if index else f"set TORCH_INDEX={CPU_INDEX} for the CPU build"
        print(f"Taking torch from PyPI, with about 3 GB of CUDA packages: {why}.", flush=True)


def main(extras: list[str]) -> None:
    print("Installing advopt's dependencies. This takes a few minutes the first time.", flush=True)
    install_small_torch()
    if extras and pip(*TESTED, "--editable", f"{ROOT}[{','.join(extras)}]") is None:
        return
    if not install("--editable", str(ROOT)):
        sys.exit(f"advopt cannot be installed: a dependency has no wheel for {HERE}.")
    for extra in extras:
        if not install(*PROJECT["optional-dependencies"][extra]):
            print(f"The extra {extra!r} is left out: it has no wheels for {HERE}.")


if __name__ == "__main__":
    main(sys.argv[1:])
