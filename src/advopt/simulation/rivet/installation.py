"""Where Rivet is, and which analyses it has. It brings its own Python, so it runs as a program."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from advopt.errors import InputError, MissingExtraError

CHECKOUT = Path(__file__).parents[4] / ".rivet" / "bin" / "rivet"  # where `make rivet` puts it
OLDEST = 4
PLUGINS = "RIVET_ANALYSIS_PLUGINS"
REMEDY = (
    "In advopt's checkout, run `make rivet`, which installs it from conda-forge. Or put your own `rivet` "
    "on PATH, or give its path as `program`"
)


@dataclass(frozen=True)
class Installation:
    """A Rivet on this machine.

    Attributes:
        program: Its `rivet`.
        libraries: The only analysis libraries to load; by default all, which takes 3 s and not 0.2 s.
    """

    program: Path
    libraries: tuple[Path, ...] = ()

    @classmethod
    def find(cls, program: str | Path | None = None) -> "Installation":
        """The one that is named; or else the one on PATH; or else the one that `make rivet` installed."""
        candidates = [str(Path(program).expanduser())] if program else ["rivet", str(CHECKOUT)]
        if found := next(filter(None, map(shutil.which, candidates)), None):
            return cls(Path(found).resolve())
        if program:
            raise InputError(f"Rivet's program {str(program)!r} was not found, or is not executable")
        raise MissingExtraError(f"Rivet is not installed. {REMEDY}")

    @property
    def prefix(self) -> Path:
        return self.program.parents[1]

    @property
    def data(self) -> Path:
        return self.prefix / "share" / "Rivet"

    def environment(self) -> dict[str, str]:
        """For the program, which may run in another folder."""
        variables = dict(os.environ)
        for name in [name for name in variables if re.fullmatch("RIVET_[A-Z]+_PATH", name)]:
            folders = variables[name].split(":")  # two colons at the end mean no default folders
            variables[name] = ":".join(folder and str(Path(folder).absolute()) for folder in folders)
        if (self.prefix / "conda-meta").is_dir():  # as if that environment were active
            variables["PATH"] = os.pathsep.join([str(self.program.parent), *os.get_exec_path()])
            variables = {name: value for name, value in variables.items() if not name.startswith("PYTHON")}
        return variables | ({PLUGINS: " ".join(map(str, self.libraries))} if self.libraries else {})

    def version(self) -> str:
        answer = self._ask("--version").strip()
        if not (found := re.search(r"rivet v((\d+)\S*)", answer)) or int(found[2]) < OLDEST:
            raise MissingExtraError(f"{self.program} is {answer!r:.60}, and not Rivet {OLDEST}. {REMEDY}")
        return found[1]

    def loading(self, analyses: Sequence[str]) -> "Installation":
        """The same Rivet with only the libraries of these analyses. Names that it lacks are refused."""
        folders = [*_folders("ANALYSIS"), *sorted(self.prefix.glob("lib*/Rivet"))]
        libraries = (path for folder in folders for path in sorted(folder.glob("Rivet*.so")))
        narrow = Installation(self.program, tuple(path for path in libraries if _mentions(path, analyses)))
        possible = (
            narrow.libraries and PLUGINS not in os.environ and " " not in "".join(map(str, narrow.libraries))
        )
        for installation in [narrow, self] if possible else [self]:
            known = installation._ask("--list-analyses", "--quiet", "--no-detex").split()
            if not (missing := [name for name in analyses if name not in known]):
                return installation
        raise InputError(f"Rivet has no analysis {missing[0]!r}; {self._suggestion(missing[0], known)}")

    def reference(self, analysis: str) -> Path | None:
        """The file of an analysis's measurements, sought where Rivet seeks it."""
        names = f"{analysis}.yoda", f"{analysis}.yoda.gz"
        folders = [*_folders("REF", "DATA", "ANALYSIS"), self.data]
        return next((path for f in folders for name in names if (path := f / name).is_file()), None)

    def _suggestion(self, name: str, known: list[str]) -> str:
        if old := re.fullmatch(r"(\w+)_S(\d+)", name):  # named by its number in Spires, and not in Inspire
            for info in self.data.glob(f"{old[1]}_I*.info"):
                if re.search(rf"^SpiresID: *{old[2]}\b", info.read_text(errors="replace"), re.MULTILINE):
                    return f"since Rivet 4 it is called {info.stem!r}"
        if guesses := get_close_matches(name.upper(), known, n=1, cutoff=0.8):
            return f"did you mean {guesses[0]!r}?"
        return "`rivet --list-analyses` shows them. For one of your own, set RIVET_ANALYSIS_PATH"

    def _ask(self, *options: str) -> str:
        return _answer((str(self.program), *options), tuple(self.environment().items()))


@cache
def _answer(command: tuple[str, ...], environment: tuple[tuple[str, str], ...]) -> str:
    try:
        done = subprocess.run(command, env=dict(environment), input="", capture_output=True, text=True)
    except OSError as error:
        raise MissingExtraError(f"{command[0]} does not run: {error.strerror}. {REMEDY}") from None
    if done.returncode:
        raise MissingExtraError(
            f"{command[0]} does not run: {' '.join(done.stderr.split())[-300:]}. {REMEDY}"
        )
    return done.stdout


def _folders(*kinds: str) -> list[Path]:
    paths = (os.environ.get(f"RIVET_{kind}_PATH", "") for kind in kinds)
    return [Path(folder).absolute() for path in paths for folder in path.split(":") if folder]


def _mentions(library: Path, analyses: Sequence[str]) -> bool:
    content = library.read_bytes()
    return any(name.encode() in content for name in analyses)
