"""A scan in Professor's layout: a folder for each run, with its parameters and its histograms."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from advopt.data.histograms import Histograms
from advopt.data.histograms.tabulated import Tabulated
from advopt.data.readers.binned.files import YODA
from advopt.data.readers.binned.output import read_output
from advopt.errors import InputError
from advopt.simulation.fingerprint import fingerprint
from advopt.simulation.tables import Tables, content, sought
from advopt.space import Params, Space

MOST_NAMED = 20  # runs, for each cause


@dataclass(frozen=True)
class Scan:
    """The runs that can be used, and in words, those that cannot."""

    runs: list[tuple[Params, Tables]]
    notes: list[str]


class ProfessorRuns:
    """A folder of runs, to pass to `calibrate` in `reuse`.

    Args:
        path: The folder that holds a folder for each run, such as `0001`.
        names: From the scan's parameter names to the space's. It is needed only where a name is neither the
            space's, nor its part after a colon, as `aLund` is of `StringZ:aLund`.
        params: The name of each run's file of parameters, which has a name and a value on each line.
        output: A pattern for its histograms, such as "*.root". By default, all YODA files.
        events: Of each run, if its files do not say. By default, it is estimated from their errors.
        process: With channels, the name of the process whose simulator made the runs.
    """

    def __init__(
        self,
        path: str | Path,
        names: dict[str, str] | None = None,
        params: str = "params.dat",
        output: str | None = None,
        events: int | None = None,
        process: str | None = None,
    ) -> None:
        if events is not None and not (isinstance(events, int | float) and events >= 1 and events % 1 == 0):
            raise InputError(f"`events` is the whole number of events in each run, got {events!r}")
        self.path, self.names, self.params = Path(path).expanduser(), dict(names or {}), params
        self.output, self.events, self.process = output, events and int(events), process

    def read(self, space: Space, observed: Histograms) -> Scan:
        """The runs inside the space that have the observed tables."""
        if not self.path.is_dir():
            raise InputError(f"there is no folder {self.path}, to read a scan from")
        folders = sorted(p for p in self.path.iterdir() if p.is_dir() and not p.name.startswith("."))
        if not any((folder / self.params).is_file() for folder in folders):
            raise InputError(f"{self.path} is no scan: none of the folders in it holds a {self.params}")
        skipped = dict.fromkeys(_gaps([folder.name for folder in folders]), "missing")
        found: dict[str, tuple[dict[str, float], dict[str, Tabulated], int | None]] = {}
        for folder in folders:
            try:
                found[folder.name] = (self._values(folder), *self._tables(folder, observed))
            except InputError as error:
                skipped[folder.name] = str(error).replace(f"{folder}/", "")
        names = self._mapped([values for values, *_ in found.values()], space) if found else {}
        events = self.events or _estimated([tables for _, tables, count in found.values() if count is None])
        digests: dict[str, str] = {}
        runs = []
        for name, (values, tables, count) in found.items():
            run = Tables.filled(tables, events if count is None else count)
            params = {full: values[short] for short, full in names.items() if short in values}
            if lacking := [short for short in names if short not in values]:
                skipped[name] = f"its {self.params} lacks {lacking}"
            elif (first := digests.setdefault(fingerprint(content(run)), name)) != name:
                skipped[name] = f"its histograms are a copy of those of {first}"
            elif space.locate(space.fixed | params) is None:
                skipped[name] = "outside the space"
            else:
                runs.append((params, run))
        causes = "; ".join(_grouped(skipped))
        if not runs:
            raise InputError(f"none of the runs in {self.path} can be used. {causes}")
        return Scan(
            runs, [f"skipped runs: {len(runs)} in {self.path} were used, but not {causes}"] * bool(causes)
        )

    def _values(self, folder: Path) -> dict[str, float]:
        try:
            lines = (folder / self.params).read_text(encoding="utf-8-sig", errors="replace").splitlines()
        except OSError:
            raise InputError(f"there is no {self.params}") from None
        values: dict[str, float] = {}
        for line in filter(None, (line.partition("#")[0].strip() for line in lines)):
            try:
                name, text = line.replace("=", " ").split()
                if name in values or not math.isfinite(float(text)):
                    raise ValueError
            except ValueError:
                raise InputError(f"{self.params} has {line!r:.60}, and not a new name and a number") from None
            values[name] = float(text)
        return values

    def _tables(self, folder: Path, observed: Histograms) -> tuple[dict[str, Tabulated], int | None]:
        """Of all its files, which may hold different analyses of the same events."""
        files = [p for p in sorted(folder.glob(self.output or "*")) if self.output or p.name.endswith(YODA)]
        if not files:
            raise InputError(f"there is no {self.output or 'YODA'} file")
        tables: dict[str, Tabulated] = {}
        counts = []
        for file in files:
            own, count = read_output(file, [name for table in observed.tables for name in sought(table)])
            if twice := [name for name in own if name in tables]:
                raise InputError(f"two files hold {twice[0]}; choose one with `output`")
            tables |= own
            counts += [count] if own and count is not None else []
        if 0 in counts or (tables and not any(np.nan_to_num(t.values).any() for t in tables.values())):
            raise InputError("its histograms are empty")
        try:
            Tables.filled(tables, 1).aligned(observed)
        except InputError:  # the message lists the tables that there are
            everything = {name: table for file in files for name, table in read_output(file)[0].items()}
            Tables.filled(everything, 1).aligned(observed)
            raise
        return tables, min(counts, default=None)

    def _mapped(self, runs: list[dict[str, float]], space: Space) -> dict[str, str]:
        """From the scan's names to the space's. One that has the same value in all runs may be left out."""
        scanned = list(dict.fromkeys(name for values in runs for name in values))
        if wrong := {a: b for a, b in self.names.items() if a not in scanned or b not in space.all_names}:
            raise InputError(
                f"`names` has {wrong}, but the scan has {scanned}, and the space {space.all_names}"
            )
        names = {}
        for name in scanned:
            meant = [self.names[name]] if name in self.names else _meant(name, space.all_names)
            varies = len({values[name] for values in runs if name in values}) > 1
            if len(meant) > 1 or (varies and not meant):
                raise InputError(
                    f"the scan in {self.path} varies {name!r}; say with `names` which of "
                    f"{meant or space.all_names} it is, or add it to the space"
                )
            if meant and varies and meant[0] in space.fixed:
                raise InputError(f"the scan in {self.path} varies {name!r}, so the space cannot fix it")
            if meant and not varies and meant[0] in space.names and len(runs) > 1:
                raise InputError(f"the scan in {self.path} never varies {name!r}; fix it in the space")
            if meant:
                names[name] = meant[0]
        if len(set(names.values())) < len(names):
            raise InputError(f"two of the scan's parameters stand for one of the space's: {names}")
        if lacking := [name for name in space.names if name not in names.values()]:
            raise InputError(f"the space has {lacking}, but the scan in {self.path} has only {scanned}")
        return names


def _meant(name: str, names: list[str]) -> list[str]:
    """The names that a short one can stand for. Professor refuses colons, so people drop or replace them."""

    def letters(text: str) -> str:
        return re.sub(r"[\W_]", "", text).casefold()

    return (
        [full for full in names if full == name]
        or [full for full in names if full.rpartition(":")[2] == name]
        or [full for full in names if letters(name) in (letters(full), letters(full.rpartition(":")[2]))]
    )


def _gaps(names: list[str]) -> list[str]:
    """The numbers that a mostly complete sequence of folders lacks."""
    numbers = {int(name): name for name in names if name.isdecimal()}
    if not numbers or max(numbers) - min(numbers) > 2 * len(numbers):
        return []
    width = len(numbers[min(numbers)])
    return [f"{number:0{width}}" for number in range(min(numbers), max(numbers)) if number not in numbers]


def _estimated(runs: list[dict[str, Tabulated]]) -> int:
    """The entries of a typical table. Only the runs' errors, and not this number, decide the fit's."""
    tables = [table for run in runs for table in run.values()]
    entries = [np.nansum((t.values[t.errors > 0] / t.errors[t.errors > 0]) ** 2) for t in tables]
    return int(np.clip(np.median(entries or [0]), 100, 1e7))


def _grouped(skipped: Mapping[str, str]) -> Iterator[str]:
    for cause in dict.fromkeys(skipped[name] for name in sorted(skipped)):
        names = sorted(name for name in skipped if skipped[name] == cause)
        more = f" and {len(names) - MOST_NAMED} more" * (len(names) > MOST_NAMED)
        yield f"{', '.join(names[:MOST_NAMED])}{more} ({cause})"
