"""The event store: one SQLite file. docs/runs.md describes the format."""

import io
import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from advopt.data.samples import Samples
from advopt.errors import StoreError
from advopt.simulation.calling import Fault, integer_seed

FORMAT_VERSION = 1
EVENTS = "events.sqlite"  # its name in a run directory
REUSED = -1  # the round of blocks that came from elsewhere
PATIENCE = 60  # seconds that the writer waits for a reader, or a reader for the writer

_SCHEMA = f"""
BEGIN;
CREATE TABLE identity (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE requests (
    block INTEGER PRIMARY KEY, round INTEGER NOT NULL, point TEXT NOT NULL, params TEXT NOT NULL,
    size INTEGER NOT NULL, seed INTEGER NOT NULL
);
CREATE INDEX requests_by_round ON requests (round);
CREATE TABLE events (block INTEGER PRIMARY KEY REFERENCES requests, arrays BLOB NOT NULL);
CREATE TABLE failures (
    block INTEGER REFERENCES requests, attempt INTEGER, cause TEXT NOT NULL, detail TEXT NOT NULL,
    bad_events INTEGER NOT NULL, PRIMARY KEY (block, attempt)
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_REQUEST = "block, point, params, size, seed"


@dataclass(frozen=True, eq=False)
class Request:
    """One call of the simulator."""

    block: int
    point: np.ndarray
    params: dict[str, Any]
    size: int
    seed: int

    @property
    def program_seed(self) -> int:
        """The seed that Pythia or an external program gets."""
        return integer_seed(np.random.default_rng(self.seed))


@dataclass(frozen=True, eq=False)
class Failure:
    """One failed attempt at a request."""

    request: Request
    attempt: int
    fault: Fault

    def __str__(self) -> str:
        where = f"at {self.request.params} with seed {self.request.seed}"
        return f"The simulator failed {where}: {self.fault.cause}\n{self.fault.detail}".strip()

    def record(self) -> dict[str, Any]:
        request = self.request
        return {
            "params": request.params,
            "events": request.size,
            "seed": request.seed,
            "program_seed": request.program_seed,
            "attempt": self.attempt,
            "cause": self.fault.cause,
            "detail": self.fault.detail,
        }


class Store:
    """A round's requests are written before they run, and each block's events as soon as it ends.

    Args:
        read_only: Open an existing store, even while its run goes on. Otherwise the run is locked.
    """

    def __init__(self, path: Path, read_only: bool = False) -> None:
        self.path = path
        self._connections: list[sqlite3.Connection] = []
        if read_only and not path.is_file():
            raise StoreError(f"{path.parent} holds no run: there is no {path.name}")
        try:
            if not read_only:  # SQLite's lock is portable, and ends with the process however that ends
                path.parent.mkdir(parents=True, exist_ok=True)
                self._connect(path.with_suffix(".lock"), 0).executescript(
                    "PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE;"
                )
            self._db = self._connect(path, PATIENCE)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version == 0:
                self._db.executescript(_SCHEMA)
        except (OSError, sqlite3.DatabaseError) as error:
            self.close()
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise StoreError(f"another process is running in {path.parent}") from None
            raise StoreError(f"cannot open the event store {path}: {error}") from None
        if version > FORMAT_VERSION:
            self.close()
            raise StoreError(f"{path} has format {version}; this advopt reads up to format {FORMAT_VERSION}")

    def _connect(self, path: Path, timeout: float) -> sqlite3.Connection:
        self._connections.append(sqlite3.connect(path, timeout=timeout))
        return self._connections[-1]

    def close(self) -> None:
        for connection in reversed(self._connections):
            connection.close()

    def identity(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT name, value FROM identity"))

    def claim(self, identity: Mapping[str, str]) -> None:
        """Tie the store to one run. Once it holds events, any other run is refused."""
        stored = self.identity()
        changed = [name for name, value in identity.items() if stored.get(name) != value]
        if changed and self._db.execute("SELECT 1 FROM events LIMIT 1").fetchone():
            raise StoreError(
                f"{self.path.parent} holds a run with a different {' and '.join(changed)}. "
                "Choose another directory, or restore what changed to continue that run"
            )
        if changed:
            self._write("DELETE FROM failures", [()])
            self._write("DELETE FROM requests", [()])
            self._write("INSERT OR REPLACE INTO identity VALUES (?, ?)", list(identity.items()))

    def charged(self) -> int:
        """Events in all stored requests and their retries."""
        query = """SELECT COALESCE(SUM(size * MAX(1, (SELECT COUNT(*) FROM failures WHERE block = r.block)
            + (SELECT COUNT(*) FROM events WHERE block = r.block))), 0) FROM requests r WHERE round >= 0"""
        return self._db.execute(query).fetchone()[0]

    def add_round(self, number: int, requests: Sequence[Request]) -> None:
        rows = [
            (r.block, number, json.dumps(r.point.tolist()), json.dumps(r.params), r.size, r.seed)
            for r in requests
        ]
        self._write("INSERT INTO requests VALUES (?, ?, ?, ?, ?, ?)", rows)

    def _requests(self, condition: str, *values: Any) -> list[Request]:
        rows = self._db.execute(f"SELECT {_REQUEST} FROM requests WHERE {condition} ORDER BY block", values)
        return [
            Request(block, np.array(json.loads(point)), json.loads(params), size, seed)
            for block, point, params, size, seed in rows
        ]

    def round(self, number: int) -> list[Request]:
        return self._requests("round = ?", number)

    def unfinished(self) -> list[Request]:
        """The requests of the last round that have no events."""
        return self._requests(
            "round = (SELECT MAX(round) FROM requests) AND block NOT IN (SELECT block FROM events)"
        )

    def add_events(self, block: int, samples: Samples) -> None:
        buffer = io.BytesIO()
        save_samples(buffer, samples)
        self._write("INSERT INTO events VALUES (?, ?)", [(block, buffer.getbuffer())])

    def events(self, block: int) -> Samples | None:
        row = self._db.execute("SELECT arrays FROM events WHERE block = ?", (block,)).fetchone()
        return None if row is None else load_samples(io.BytesIO(row[0]))

    def blocks(self) -> Iterator[tuple[Request, Samples]]:
        """Every block that holds events, in order."""
        for request in self._requests("1"):
            if samples := self.events(request.block):
                yield request, samples

    def add_failure(self, failure: Failure) -> None:
        row = failure.request.block, failure.attempt, *vars(failure.fault).values()
        self._write("INSERT INTO failures VALUES (?, ?, ?, ?, ?)", [row])

    def faults(self, block: int) -> list[Fault]:
        """One per failed attempt."""
        rows = self._db.execute(
            "SELECT cause, detail, bad_events FROM failures WHERE block = ? ORDER BY attempt", (block,)
        )
        return [Fault(cause, detail, bool(bad_events)) for cause, detail, bad_events in rows]

    def failures(self) -> list[Failure]:
        failed = self._requests("block IN (SELECT block FROM failures)")
        return [
            Failure(r, attempt, fault) for r in failed for attempt, fault in enumerate(self.faults(r.block))
        ]

    def forget_failures(self, requests: Sequence[Request]) -> None:
        self._write("DELETE FROM failures WHERE block = ?", [(request.block,) for request in requests])

    def _write(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        try:
            with self._db:
                self._db.executemany(statement, rows)
        except sqlite3.OperationalError as error:
            raise StoreError(f"cannot write to {self.path}: {error}. What it held is intact") from None


def save_samples(file: IO[bytes] | Path, samples: Samples) -> None:
    arrays = {name: np.asarray(value) for name, value in vars(samples).items() if value is not None}
    np.savez(file, allow_pickle=False, **arrays)


def load_samples(file: IO[bytes] | Path) -> Samples:
    with np.load(file, allow_pickle=False) as arrays:
        columns = arrays["columns"].tolist() if "columns" in arrays else None
        return Samples(arrays["values"], arrays.get("weights"), columns)
