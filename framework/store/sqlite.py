"""The state in one SQLite file, which one scheduler at a time may have."""

import fcntl
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from framework.store.migrations import check_format, latest_format, migrate
from framework.store.rows import Change, Row, StoreError

APPLICATION_ID = int.from_bytes(b"MGPU")
SCHEMA = f"""
    BEGIN;
    CREATE TABLE rows (name TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (name, key));
    PRAGMA application_id = {APPLICATION_ID};
    PRAGMA user_version = {{format}};
    COMMIT;
"""
EVERY_ROW = "SELECT * FROM rows ORDER BY rowid"
UPSERT = "INSERT INTO rows VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value"


class SqliteStore:
    def __init__(self, path: Path) -> None:
        self._path = path
        with _failing_to("open", path), ExitStack() as undo:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                _create(path.resolve())
            lock = os.open(path, os.O_RDWR)
            undo.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _refuse_if_empty(path)
            self._database = undo.enter_context(closing(sqlite3.connect(path)))
            found = _format_of(self._database, path)
            self._database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
            if found < latest_format():
                self._rewrite(migrate(self.read(), found, path))
            self._closing = undo.pop_all()

    def read(self) -> Iterable[Row]:
        with _failing_to("read", self._path):
            return self._database.execute(EVERY_ROW).fetchall()

    def write(self, changes: Iterable[Change]) -> None:
        with _failing_to("write", self._path), self._database as database:
            for name, key, value in changes:
                if value is None:
                    database.execute("DELETE FROM rows WHERE name = ? AND key = ?", (name, key))
                else:
                    database.execute(UPSERT, (name, key, value))

    def close(self) -> None:
        self._closing.close()

    def _rewrite(self, rows: Iterable[Row]) -> None:
        """The rows and their format's number change in one transaction."""
        with self._database as database:
            database.execute("DELETE FROM rows")
            database.executemany(UPSERT, rows)
            database.execute(f"PRAGMA user_version = {latest_format()}")


def _create(path: Path) -> None:
    """It appears whole, so that an empty file is always one that has lost its content."""
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS locks no folders
            fcntl.flock(folder, fcntl.LOCK_EX)
        if path.exists():
            return
        draft = path.with_name(f"{path.name}.new")
        for stale in (draft, *(Path(f"{path}-{each}") for each in ("wal", "shm", "journal"))):
            stale.unlink(missing_ok=True)
        draft.touch(0o600)  # `env` may hold passwords
        with closing(sqlite3.connect(draft)) as database:
            database.executescript(SCHEMA.format(format=latest_format()))
        draft.rename(path)
        os.fsync(folder)
    finally:
        os.close(folder)


def _refuse_if_empty(path: Path) -> None:
    """SQLite would take it for a new database, and every task would be launched a second time."""
    if not path.stat().st_size:
        raise StoreError(
            f"the state {path} is an empty file: remove it, and import a backup or start afresh"
        )


def is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def peek(path: Path) -> list[Row]:
    """The rows as of one moment, whether or not a scheduler is writing."""
    if not path.exists():
        raise StoreError(f"there is no state at {path}")
    _refuse_if_empty(path)
    with _failing_to("read", path), closing(sqlite3.connect(path)) as database:
        database.execute("BEGIN")  # or a migration could come between the number and the rows
        found = _format_of(database, path)
        return migrate(database.execute(EVERY_ROW), found, path)


def _value_of(database: sqlite3.Connection, query: str) -> int:
    return int(database.execute(query).fetchone()[0])


def _format_of(database: sqlite3.Connection, path: Path) -> int:
    if _value_of(database, "PRAGMA application_id") != APPLICATION_ID:
        raise StoreError(f"{path} is another program's database")
    found = _value_of(database, "PRAGMA user_version")
    check_format(found, path)
    return found


@contextmanager
def _failing_to(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except BlockingIOError:
        raise StoreError(f"another framework is running on the state {path}") from None
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise StoreError(f"cannot {verb} the state {path}: {cause}") from error
