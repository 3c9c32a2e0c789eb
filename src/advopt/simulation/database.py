"""What can go wrong with an SQLite file: it is locked, locks do not work, or it is damaged."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from typing import Any

LONGEST_GAP = 10_000  # of missing rows, after which a table has ended


def lock(path: Path) -> sqlite3.Connection:
    """Hold a file until the connection closes. SQLite's lock is portable, and ends with the process."""
    connection = sqlite3.connect(path, timeout=0)
    try:
        connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE;")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def lacks_locks(directory: Path) -> bool:
    """Whether even a new file there cannot be locked. SQLite reports that as it does a lock that is held."""
    with suppress(OSError), tempfile.NamedTemporaryFile(dir=directory, suffix=".lock") as file:
        try:
            lock(Path(file.name)).close()
        except sqlite3.OperationalError:
            return True
    return False


def is_damaged(connection: sqlite3.Connection, thorough: bool) -> bool:
    """Whether a file was cut short; if `thorough`, whether any page is broken, which reads them all."""
    try:
        connection.execute("SELECT COUNT(*) FROM sqlite_master").fetchall()
        return thorough and connection.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_CORRUPT:
            raise
        return True


def readable_rows(path: Path, table: str) -> Iterator[tuple[Any, ...]]:
    """The rows that a damaged file still has. Each is looked up alone, as a scan stops at a broken page."""
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA writable_schema = ON")  # SQLite then reads a file that is too short
        last = 0
        for number in count():
            if number > last + LONGEST_GAP:
                return
            with suppress(sqlite3.DatabaseError):
                for row in connection.execute(f"SELECT * FROM {table} WHERE rowid = ?", (number,)).fetchall():
                    last = number
                    yield row
