"""The event store: one SQLite file. docs/runs.md describes the format."""

import io
import json
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from advopt.errors import StoreError
from advopt.samples import Samples

FORMAT_VERSION = 1

_SCHEMA = f"""
BEGIN;
CREATE TABLE identity (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE requests (
    block INTEGER PRIMARY KEY, round INTEGER NOT NULL, point TEXT NOT NULL, params TEXT NOT NULL,
    size INTEGER NOT NULL, seed INTEGER NOT NULL
);
CREATE INDEX requests_by_round ON requests (round);
CREATE TABLE events (block INTEGER PRIMARY KEY REFERENCES requests, arrays BLOB NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


@dataclass(frozen=True, eq=False)
class Request:
    """One call of the simulator."""

    block: int
    point: np.ndarray
    params: dict[str, Any]
    size: int
    seed: int


class Store:
    """Append-only. A round's requests are written before they run, and each block's events as it ends."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(path, timeout=0)
        except (OSError, sqlite3.OperationalError) as error:
            raise StoreError(f"cannot keep a run in {path.parent}: {error}") from None
        try:
            self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version == 0:
                self._db.executescript(_SCHEMA)
        except sqlite3.DatabaseError as error:
            self.close()
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise StoreError(f"another process is running in {path.parent}") from None
            raise StoreError(f"cannot open the event store {path}: {error}") from None
        if version > FORMAT_VERSION:
            self.close()
            raise StoreError(f"{path} has format {version}; this advopt reads up to format {FORMAT_VERSION}")

    def close(self) -> None:
        self._db.close()

    def claim(self, identity: Mapping[str, str]) -> None:
        """Tie the store to one run. Once it holds events, any other run is refused."""
        if self._db.execute("SELECT 1 FROM events LIMIT 1").fetchone() is None:
            self._write("DELETE FROM requests", [()])
            self._write("INSERT OR REPLACE INTO identity VALUES (?, ?)", list(identity.items()))
            return
        stored = dict(self._db.execute("SELECT name, value FROM identity"))
        if changed := [name for name, value in identity.items() if stored.get(name) != value]:
            raise StoreError(
                f"{self.path.parent} holds a run with a different {' and '.join(changed)}. "
                "Choose another directory, or restore what changed to continue that run"
            )

    def requested(self) -> int:
        """Events in all stored requests."""
        return self._db.execute("SELECT COALESCE(SUM(size), 0) FROM requests").fetchone()[0]

    def add_round(self, number: int, requests: Sequence[Request]) -> None:
        rows = [
            (r.block, number, json.dumps(r.point.tolist()), json.dumps(r.params), r.size, r.seed)
            for r in requests
        ]
        self._write("INSERT INTO requests VALUES (?, ?, ?, ?, ?, ?)", rows)

    def round(self, number: int) -> list[Request]:
        rows = self._db.execute(
            "SELECT block, point, params, size, seed FROM requests WHERE round = ? ORDER BY block", (number,)
        )
        return [
            Request(block, np.array(json.loads(point)), json.loads(params), size, seed)
            for block, point, params, size, seed in rows
        ]

    def add_events(self, block: int, samples: Samples) -> None:
        arrays = {name: np.asarray(value) for name, value in vars(samples).items() if value is not None}
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays)
        self._write("INSERT INTO events VALUES (?, ?)", [(block, buffer.getbuffer())])

    def events(self, block: int) -> Samples | None:
        row = self._db.execute("SELECT arrays FROM events WHERE block = ?", (block,)).fetchone()
        if row is None:
            return None
        arrays = np.load(io.BytesIO(row[0]), allow_pickle=False)
        columns = arrays["columns"].tolist() if "columns" in arrays else None
        return Samples(arrays["values"], arrays.get("weights"), columns)

    def _write(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        try:
            with self._db:
                self._db.executemany(statement, rows)
        except sqlite3.OperationalError as error:
            raise StoreError(f"cannot write to {self.path}: {error}. What it held is intact") from None
