"""The event store: one SQLite file. docs/runs.md describes the format."""

import io
import json
import shutil
import sqlite3
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from advopt.data.detected import Detected
from advopt.data.samples import Samples
from advopt.errors import StoreError
from advopt.simulation import database
from advopt.simulation.calling import Fault, integer_seed
from advopt.simulation.tables import Tables

FORMAT_VERSION = 2  # a store has format 1 until it holds a simulator's tables
EVENTS = "events.sqlite"  # its name in a run directory
REUSED = -1  # the round of blocks that came from elsewhere
OWNER = "#simulator"  # among a request's stored params, unless it is the first
PATIENCE = 60  # seconds that the writer waits for a reader, or a reader for the writer
# What reading a broken file may raise.
UNREADABLE = OSError, EOFError, ValueError, KeyError, TypeError, RuntimeError, zipfile.BadZipFile, zlib.error

_SCHEMA = """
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
PRAGMA user_version = 1;
COMMIT;
"""
_REQUEST = "block, point, params, size, seed"
# For each table, what raises on a row that has lost some of its bytes.
_WHOLE: dict[str, Callable[[Any], Any]] = {
    "identity": lambda row: None,
    "requests": lambda row: (json.loads(row[2]), json.loads(row[3])),
    "events": lambda row: _checksums(row[1]),
    "failures": lambda row: None,
}
_CLOSE_GAPS = """
DELETE FROM events WHERE block NOT IN (SELECT block FROM requests);
DELETE FROM failures WHERE block NOT IN (SELECT block FROM requests);
CREATE TEMPORARY TABLE kept AS SELECT DISTINCT round FROM requests WHERE round >= 0;
UPDATE requests SET round = (SELECT COUNT(*) FROM kept WHERE kept.round < requests.round) WHERE round >= 0;
"""


@dataclass(frozen=True, eq=False)
class Request:
    """One call of a simulator.

    Attributes:
        point: In the whole space.
        params: Those that the simulator is told.
        owner: Which of the run's simulators it is.
    """

    block: int
    point: np.ndarray
    params: dict[str, Any]
    size: int
    seed: int
    owner: int = 0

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

    Attributes:
        damage: What was found broken, in words. A damaged store is rebuilt from what can be read: in place,
            or for a reader in a temporary file.
    """

    def __init__(self, path: Path, read_only: bool = False) -> None:
        self.path, self._read_only, self._open = path, read_only, ExitStack()
        self.damage: list[str] = []
        if read_only and not path.is_file():
            raise StoreError(f"{path.parent} holds no run: there is no {path.name}")
        try:
            self._connect()
        except (OSError, sqlite3.DatabaseError) as error:
            self.close()
            if database.lacks_locks(path.parent):
                raise StoreError(
                    f"the file system of {path.parent} has no file locks, which keep a run's events safe. "
                    "Choose a directory on a local disk, or on one that is mounted with locks"
                ) from None
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise StoreError(f"another process is running in {path.parent}") from None
            raise StoreError(f"cannot open the event store {path}: {error}") from None
        except BaseException:
            self.close()
            raise

    def _connect(self) -> None:
        if not self._read_only:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._open.enter_context(closing(database.lock(self.path.with_suffix(".lock"))))
        self._use(self.path)
        # A thorough reader would keep the writer waiting.
        if database.is_damaged(self._db, thorough=not self._read_only):
            self._rebuild()
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version == 0:
            self._db.executescript(_SCHEMA)
        if version > FORMAT_VERSION:
            raise StoreError(
                f"{self.path} has format {version}; this advopt reads up to format {FORMAT_VERSION}"
            )

    def _use(self, path: Path | str) -> None:
        self._db = self._open.enter_context(closing(sqlite3.connect(path, timeout=PATIENCE)))

    def _rebuild(self) -> None:
        self._db.close()
        if not next(database.readable_rows(self.path, "identity"), None):
            raise StoreError(f"{self.path} is damaged, and none of it can be read. Delete it to start again")
        draft = Path(f"{self.path}.partial")
        if not self._read_only:
            draft.unlink(missing_ok=True)
        self._use("" if self._read_only else draft)
        self._db.executescript(_SCHEMA)
        for table, whole in _WHOLE.items():
            with self._db:
                for row in database.readable_rows(self.path, table):
                    with suppress(*UNREADABLE, sqlite3.IntegrityError):
                        whole(row)
                        self._db.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)
        self._db.executescript(_CLOSE_GAPS)
        [(calls,)] = self._rows("SELECT COUNT(*) FROM events")
        self.damage.append(f"Damaged store: {self.path} was cut short or broken. {calls:,} calls were saved.")
        if not self._read_only:
            self._db.close()
            kept = Path(f"{self.path}.damaged")
            shutil.copyfile(self.path, kept)
            draft.replace(self.path)
            self._use(self.path)
            self.damage[-1] += f" The old file is now {kept.name}."

    def close(self) -> None:
        self._open.close()

    def _rows(self, query: str, *values: Any) -> list[Any]:
        try:
            return self._db.execute(query, values).fetchall()
        except sqlite3.OperationalError as error:
            raise StoreError(f"cannot read {self.path}: {error}") from None
        except sqlite3.DatabaseError as error:
            raise StoreError(
                f"{self.path} is damaged: {error}. Repeat its run's command to mend it"
            ) from None

    def identity(self) -> dict[str, str]:
        return dict(self._rows("SELECT name, value FROM identity"))

    def is_empty(self) -> bool:
        return not self._rows("SELECT 1 FROM events LIMIT 1")

    def claim(self, identity: Mapping[str, str]) -> None:
        """Tie the store to one run. Once it holds events, any other run is refused.

        A part of the identity that the store has never recorded is taken as it is now.
        """
        stored = self.identity()
        changed = [name for name, value in identity.items() if stored.get(name, value) != value]
        if changed and not self.is_empty():
            raise StoreError(
                f"{self.path.parent} holds a run with a different {' and '.join(changed)}. "
                "Choose another directory, or restore what changed to continue that run"
            )
        for table in ("failures", "requests", "identity") if changed else ():
            self._write(f"DELETE FROM {table}", [()])
        if changed or set(identity) - set(stored):
            self._write("INSERT OR REPLACE INTO identity VALUES (?, ?)", list(identity.items()))

    def charged(self) -> int:
        """Events in all stored requests and their retries."""
        query = """SELECT COALESCE(SUM(size * MAX(1, (SELECT COUNT(*) FROM failures WHERE block = r.block)
            + (SELECT COUNT(*) FROM events WHERE block = r.block))), 0) FROM requests r WHERE round >= 0"""
        return self._rows(query)[0][0]

    def add_round(self, number: int, requests: Sequence[Request]) -> None:
        rows = [
            (r.block, number, json.dumps(r.point.tolist()), json.dumps(r.params | _owner(r)), r.size, r.seed)
            for r in requests
        ]
        self._write("INSERT INTO requests VALUES (?, ?, ?, ?, ?, ?)", rows)

    def _requests(self, condition: str, *values: Any) -> list[Request]:
        rows = self._rows(f"SELECT {_REQUEST} FROM requests WHERE {condition} ORDER BY block", *values)
        return [_request(*row) for row in rows]

    def round(self, number: int) -> list[Request]:
        return self._requests("round = ?", number)

    def simulated(self) -> list[Request]:
        """The requests that have events, but for the reused ones."""
        return self._requests("round >= 0 AND block IN (SELECT block FROM events)")

    def waiting(self) -> list[Request]:
        """The requests that have neither events nor a failure."""
        return self._requests(
            "round >= 0 AND block NOT IN (SELECT block FROM events UNION SELECT block FROM failures)"
        )

    def unfinished(self) -> list[Request]:
        """The requests of the last round that have no events."""
        return self._requests(
            "round = (SELECT MAX(round) FROM requests) AND block NOT IN (SELECT block FROM events)"
        )

    def add_events(self, block: int, samples: Samples) -> None:
        if isinstance(samples, Tables) and self._rows("PRAGMA user_version") == [(1,)]:
            self._rows(f"PRAGMA user_version = {FORMAT_VERSION}")
        buffer = io.BytesIO()
        save_samples(buffer, samples)
        self._write("INSERT INTO events VALUES (?, ?)", [(block, buffer.getbuffer())])

    def events(self, block: int) -> Samples | None:
        """None if they are not there, or fail their checksum."""
        for (arrays,) in self._rows("SELECT arrays FROM events WHERE block = ?", block):
            try:
                _checksums(arrays)
            except UNREADABLE:
                self.damage.append(f"Damaged store: call {block} in {self.path} was unreadable.")
                if not self._read_only:
                    self._write("DELETE FROM events WHERE block = ?", [(block,)])
            else:
                return load_samples(io.BytesIO(arrays))
        return None

    def blocks(self, empty: bool = False) -> Iterator[tuple[Request, Samples]]:
        """Every block that holds events, in order; with `empty`, also those whose events were all cut."""
        for request in self._requests("1"):
            if (samples := self.events(request.block)) is not None and (samples or empty):
                yield request, samples

    def add_failure(self, failure: Failure) -> None:
        row = failure.request.block, failure.attempt, *vars(failure.fault).values()
        self._write("INSERT INTO failures VALUES (?, ?, ?, ?, ?)", [row])

    def faults(self, block: int) -> list[Fault]:
        """One per failed attempt."""
        rows = self._rows(
            "SELECT cause, detail, bad_events FROM failures WHERE block = ? ORDER BY attempt", block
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


def _owner(request: Request) -> dict[str, int]:
    return {OWNER: request.owner} if request.owner else {}


def _request(block: int, point: str, params: str, size: int, seed: int) -> Request:
    told = json.loads(params)
    owner = told.pop(OWNER, 0)
    return Request(block, np.array(json.loads(point)), told, size, seed, owner)


def _checksums(arrays: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(arrays)) as archive:
        if broken := archive.testzip():
            raise zipfile.BadZipFile(broken)


def save_samples(file: IO[bytes] | Path, samples: Samples) -> None:
    fields = samples.arrays() if isinstance(samples, Tables) else vars(samples)
    arrays = {name: np.asarray(value) for name, value in fields.items() if value is not None}
    np.savez(file, allow_pickle=False, **arrays)


def load_samples(file: IO[bytes] | Path) -> Samples:
    with np.load(file, allow_pickle=False) as arrays:
        if "bins" in arrays:
            return Tables.restore(arrays)
        columns = arrays["columns"].tolist() if "columns" in arrays else None
        events = arrays["values"], arrays.get("weights"), columns
        if "cheap" not in arrays:
            return Samples(*events)
        stages: dict[str, Any] = {
            name: arrays.get(name) for name in ("cheap", "cheap_weights", "positions", "parents")
        }
        return Detected(*events, **stages, singly=bool(arrays["singly"]))
