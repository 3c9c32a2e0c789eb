"""A program whose output file is a pipe."""

import gzip
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

from advopt.errors import InputError
from advopt.simulation.program import Program


class Piped(Program):
    """Runs as the given program does, but what it writes to `{output}` goes to a stream as it comes."""

    def __init__(self, program: Program, stream: IO[bytes]) -> None:
        vars(self).update(vars(program))
        self.stream, self.sent = stream, False

    def _run(self, command: list[str], folder: Path, errors: Any) -> str | None:
        path = folder / self.output.path
        os.mkfifo(path)
        with ThreadPoolExecutor(1) as thread:
            relay = thread.submit(self._send, path)
            # While this end is open, the relay waits for more, even if the program never opens its own.
            with path.open("wb"):
                cause = super()._run(command, folder, errors)
            try:
                relay.result()
            except (gzip.BadGzipFile, EOFError) as error:
                return cause or f"{path.name} cannot be read: {error}"
        if cause is None and path.is_file():  # it replaced the pipe
            self._send(path)
        return cause

    def _send(self, path: Path) -> None:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as events:
            self.sent |= bool(events.peek(1))
            shutil.copyfileobj(events, self.stream)

    def read(self, path: Path, *_: Any) -> None:
        if not self.sent:
            raise InputError(f"the program wrote nothing to {path.name}; it must write HepMC to {{output}}")
