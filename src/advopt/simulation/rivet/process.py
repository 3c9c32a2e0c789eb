"""One run of Rivet, on events that arrive through a pipe."""

import re
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from advopt.simulation.calling import TAIL, ProgramError
from advopt.simulation.rivet.installation import Installation

OUTPUT = "rivet.yoda"
# Rivet only warns of these, and goes on without the analysis or the option.
_REFUSALS = {
    r"Analysis '(\S+)' is incompatible with the provided beams": (
        "the analysis {} does not take the generator's beams or their energy; `rivet --show-analysis` "
        "lists those that it takes"
    ),
    r"Setting the option '(\S+)' to '(.*?)' for ([^\s:]+)\S* has not been declared": (
        "the analysis {2} has no option {0}={1}; `rivet --show-analysis` lists its options"
    ),
    r"ERROR::Reader\w*: *(.*)": "Rivet cannot read the generator's events: {}",
}


@contextmanager
def analysed(
    installation: Installation, analyses: Sequence[str], write: Callable[[IO[bytes]], None], seed: int
) -> Iterator[Path]:
    """Rivet's YODA file for the HepMC events that `write` sends, until the block ends.

    Args:
        seed: For analyses that smear.
    """
    command = [str(installation.program), "--quiet", "--skip-weights", f"--histo-file={OUTPUT}"]
    command += [*(f"--analysis={name}" for name in analyses), "/dev/stdin"]  # `-` loses the file's header
    with tempfile.TemporaryDirectory(prefix="advopt-") as folder, tempfile.TemporaryFile() as log:
        # In a session of its own, so that Ctrl-C cannot cut its histograms short. It ends with its input.
        rivet = subprocess.Popen(
            command,
            cwd=folder,
            env=installation.environment() | {"RIVET_RANDOM_SEED": str(seed)},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        assert rivet.stdin is not None
        try:
            with suppress(BrokenPipeError):  # its log says why
                write(rivet.stdin)
                rivet.stdin.close()
            status = rivet.wait()
        finally:
            rivet.kill()
            rivet.wait()
            with suppress(BrokenPipeError):
                rivet.stdin.close()
        log.seek(0)
        text = log.read().decode(errors="replace")
        if cause := _cause(status, text):
            raise ProgramError(cause, text[-TAIL:])
        yield Path(folder, OUTPUT)


def _cause(status: int, log: str) -> str | None:
    for pattern, message in _REFUSALS.items():
        if found := re.search(pattern, log):
            return message.format(*found.groups())
    if status < 0:
        return f"Rivet was ended by a signal: {signal.strsignal(-status)}"
    return f"Rivet exited with status {status}: {log.strip().rpartition(chr(10))[2]:.200}" if status else None
