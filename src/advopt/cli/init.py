"""`advopt init`: a starter config and simulator that run as they are."""

import argparse
import json
import shlex
from collections.abc import Sequence
from pathlib import Path

from advopt.cli import COMMANDS
from advopt.cli.examples import EXAMPLES
from advopt.errors import InputError, MissingExtraError
from advopt.simulation.rivet.installation import CHECKOUT, Installation

STARTERS = Path(__file__).parent / "starters"  # one folder of files per kind
ANALYSIS = "ALEPH_1996_I428072"  # of the starter for Rivet


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="advopt init", description=COMMANDS["init"])
    parser.add_argument("directory", nargs="?", type=Path, default=Path(), help="By default, this one.")
    parser.add_argument(
        "--kind",
        choices=[*EXAMPLES, "rivet"],
        default="python",
        help="What the simulator is; or analysis, for several processes and data sets.",
    )
    options = parser.parse_args(arguments)
    directory: Path = options.directory
    files = _files(options.kind)
    if taken := [name for name in files if (directory / name).exists()]:
        raise InputError(f"{directory.resolve()} already has {', '.join(taken)}; name another directory")
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (directory / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write to {directory}: {error.strerror}") from None
    enter = "" if directory == Path() else f"  cd {shlex.quote(str(directory))}\n"
    print(f"Wrote {', '.join(files)}. Next:\n{enter}  advopt calibrate --config run.yaml")


def _files(kind: str) -> dict[str, str]:
    paths = sorted(path for path in (STARTERS / kind).iterdir() if path.is_file())
    files = {path.name: path.read_text(encoding="utf-8") for path in paths}
    if kind == "rivet":
        return files | {
            "run.yaml": files["run.yaml"].replace(
                "REFERENCE", json.dumps(str(_reference()), ensure_ascii=False)
            )
        }
    return files | EXAMPLES[kind]()


def _reference() -> Path:
    """Where Rivet has the starter's data, or will have them."""
    try:
        rivet = Installation.find()
    except MissingExtraError as error:
        print(f"{error}.")
        rivet = Installation(CHECKOUT)
    return rivet.reference(ANALYSIS) or rivet.data / f"{ANALYSIS}.yoda.gz"
