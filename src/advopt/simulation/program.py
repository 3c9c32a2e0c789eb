"""An external program as a simulator."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from hashlib import file_digest
from pathlib import Path
from typing import Any

import numpy as np

from advopt.data.mixed import Ragged
from advopt.data.readers.binned.files import YODA
from advopt.data.readers.binned.output import read_output
from advopt.data.readers.events import EventFile
from advopt.data.samples import Samples
from advopt.errors import InputError, import_extra
from advopt.simulation.calling import TAIL, ProgramError, integer_seed
from advopt.simulation.tables import Tables
from advopt.simulation.workers import check_workers
from advopt.space import Params, Space

BUILT_IN = ("n", "seed", "output")
INPUT = "input.csv"  # the file that a detector reads
PARENT = "parent"  # the column that numbers its events
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


class Files:
    """A simulator that runs elsewhere, of which advopt sees only the output files (`advopt ask` and `tell`).

    Args:
        output: The name of a call's output file, and how to read it, as for observed data.
        cut: Whether the program writes only those of its n events that pass a selection.
    """

    def __init__(self, output: EventFile | Mapping[str, Any] | str = "events.csv", cut: bool = False) -> None:
        known = [field.name for field in fields(EventFile)]
        if isinstance(output, Mapping) and ("path" not in output or set(output) - set(known)):
            raise InputError(f"`output` needs a path, and takes only {known}; got {list(output)}")
        if not isinstance(output, EventFile):
            output = EventFile(output) if isinstance(output, str) else EventFile(**output)
        if Path(output.path).name != output.path:
            raise InputError(
                f"the output is a file name in each call's own folder, not a path: {output.path}"
            )
        self.output, self.cut = output, cut

    def identity(self) -> Any:
        return vars(self.output), self.cut

    @property
    def returns_tables(self) -> bool:
        return self.output.path.lower().endswith(YODA)

    def read(self, path: Path) -> Any:
        if path.name.lower().endswith(YODA) or _lacks_trees(path):
            tables, count = read_output(path)
            if not tables:
                raise InputError(f"{path} holds neither events nor histograms")
            return tables if count is None else Tables.filled(tables, count)
        if self.cut and path.is_file() and _is_blank(path):
            return []
        events, weights = replace(self.output, path=str(path)).read()
        return events if weights is None else Samples.of(events, weights)

    def __call__(self, params: Params, n: int, rng: np.random.Generator) -> Any:
        raise ProgramError("this simulator runs elsewhere; use `advopt ask` and `advopt tell`")


class Program(Files):
    """A program that writes events, or YODA or ROOT histograms. Each call has a new folder, and no shell.

    In the command and the templates, `{name}` stands for a parameter's value, `{n}` for the number of events,
    `{seed}` for the random seed and `{output}` for the file to write. Other braces are left alone.

    Args:
        command: The program and its arguments. One that names an existing file is made absolute.
        output: The name of the file that it writes, and how to read it, as for observed data.
        inputs: Files to write into the folder first: each one's name, and the path of its template.
        timeout: Seconds after which a call is ended, with all its children.
        cut: Whether the program writes only those of its n events that pass a selection.
        generated: As the detector of `Staged`, it reads its events from `{input}`, a file of this name:
            .csv, .parquet or .npy.
    """

    def __init__(
        self,
        command: Sequence[str | int | float],
        output: EventFile | Mapping[str, Any] | str = "events.csv",
        inputs: Mapping[str, str] | None = None,
        timeout: float | None = None,
        cut: bool = False,
        generated: str = INPUT,
    ) -> None:
        super().__init__(output, cut)
        if Path(generated).name != generated or Path(generated).suffix not in (".csv", ".parquet", ".npy"):
            raise InputError(f"`generated` must name a .csv, .parquet or .npy file, got {generated!r}")
        self.generated = generated
        check_workers(1, timeout)
        if isinstance(command, str) or not command:
            raise InputError(f"the command is a list of arguments, as there is no shell; got {command!r}")
        self.command, self.timeout = [str(argument) for argument in command], timeout
        try:
            self.templates = {
                name: Path(path).read_text("utf-8-sig") for name, path in (inputs or {}).items()
            }
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(f"cannot read an input template: {error}") from None
        if paths := [name for name in self.templates if Path(name).name != name]:
            raise InputError(f"inputs are file names in each call's own folder, not paths: {paths}")
        own = {self.output.path, *self.templates}
        self.files = {a: Path(a).absolute() for a in self.command if a not in own and os.path.isfile(a)}  # noqa: PTH113
        if not shutil.which(self.files.get(self.command[0], self.command[0])):
            raise InputError(f"the program {self.command[0]!r} was not found, or is not executable")

    def identity(self) -> Any:
        return (
            super().identity(),
            self.command,
            self.templates,
            [_digest(path) for path in self.files.values()],
        )

    def reads(self, name: str) -> bool:
        return any(name in _PLACEHOLDER.findall(text) for text in (*self.command, *self.templates.values()))

    def check_space(self, space: Space) -> None:
        self._check(space, BUILT_IN, [*space.all_names, "n", "seed"])

    def check_detector(self, space: Space) -> None:
        self._check(space, (*BUILT_IN, "input"), ["input", "seed"])

    def _check(self, space: Space, reserved: Sequence[str], needed: Sequence[str]) -> None:
        if taken := [name for name in space.all_names if name in reserved]:
            raise InputError(f"a program's parameters cannot be named {taken}: those placeholders are taken")
        if missing := [f"{{{name}}}" for name in needed if not self.reads(name)]:
            raise InputError(
                f"the program is never told {', '.join(missing)}; add to the command or a template"
            )

    def __call__(self, params: Params, n: int, rng: np.random.Generator) -> Any:
        return self._call(params, n, rng)

    def detect(self, params: Params, events: Samples, rng: np.random.Generator) -> Any:
        """As the second stage of `Staged`."""
        return self._call(params, len(events), rng, events)

    def _call(self, params: Params, n: int, rng: np.random.Generator, events: Samples | None = None) -> Any:
        with tempfile.TemporaryDirectory(prefix="advopt-") as name, tempfile.TemporaryFile() as errors:
            folder = Path(name)
            values = {**params, "n": n, "seed": integer_seed(rng), "output": folder / self.output.path}
            if events is not None:
                values["input"] = _write(events, folder / self.generated)

            def fill(text: str) -> str:
                return _PLACEHOLDER.sub(lambda match: str(values.get(match[1], match[0])), text)

            for file, template in self.templates.items():
                (folder / file).write_text(fill(template), encoding="utf-8")
            command = [str(self.files.get(argument) or fill(argument)) for argument in self.command]
            cause = self._run(command, folder, errors)
            if cause is None:
                try:
                    return self.read(folder / self.output.path)
                except InputError as error:
                    cause = str(error).replace(f"{folder}{os.sep}", "")
            errors.seek(max(errors.seek(0, os.SEEK_END) - TAIL, 0))
            raise ProgramError(cause, errors.read().decode(errors="replace"))

    def _run(self, command: list[str], folder: Path, errors: Any) -> str | None:
        """Why the program failed, if it did."""
        quiet = subprocess.DEVNULL
        with subprocess.Popen(
            command, cwd=folder, stdin=quiet, stdout=quiet, stderr=errors, start_new_session=True
        ) as process:
            try:
                status = process.wait(self.timeout)
            except subprocess.TimeoutExpired:
                return f"no answer within {self.timeout:g} s"
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
        if status < 0:
            return f"the program was ended by a signal: {signal.strsignal(-status)}"
        return f"the program exited with status {status}" if status else None


def _write(events: Samples, path: Path) -> Path:
    """A table's last column numbers the events."""
    import pandas as pd

    has_lists = events.is_list or events.is_mixed
    if has_lists and path.suffix != ".parquet":
        raise ProgramError("the generated events hold lists, so `generated` must name a .parquet file")
    if path.suffix == ".npy":
        np.save(path, events.values)
        return path
    columns = {
        name: np.split(column.entries, column.sizes.cumsum()[:-1]) if isinstance(column, Ragged) else column
        for name, column in events.observables().items()
    }
    table = pd.DataFrame(columns | {PARENT: np.arange(len(events))})
    (table.to_csv if path.suffix == ".csv" else table.to_parquet)(path, index=False)
    return path


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def _lacks_trees(path: Path) -> bool:
    """Whether it is a ROOT file of histograms. One that cannot be opened is left to the reader of events."""
    if path.suffix.lower() != ".root":
        return False
    uproot = import_extra("uproot", "root")
    with suppress(Exception), uproot.open(path) as file:  # it has many errors for a damaged file
        kinds = file.classnames().values()
        return bool(kinds) and not any(re.search("Tree|Tuple", kind, re.IGNORECASE) for kind in kinds)
    return False


def _is_blank(path: Path) -> bool:
    """Whether a file is empty, or a header alone."""
    with path.open("rb") as file:
        lines = file.read(4096).strip().splitlines()
    return not lines or (len(lines) == 1 and lines[0].lstrip(b'#" ')[:1].isalpha())
