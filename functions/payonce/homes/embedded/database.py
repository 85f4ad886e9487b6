"""The folder's SQLite database: its schema, its transactions, and what its errors mean."""

import json
import re
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import PurePath
from typing import Any, TypeVar

from payonce.core.errors import Rejected, Stalled
from payonce.homes.embedded.folder import DATABASE, Folder
from payonce.homes.schema import INDEXES, TTL_ATTRIBUTE

T = TypeVar("T")

# These fields of an item have a column of their own, so that they can be indexed.
COLUMNS = (*dict.fromkeys(name for it in INDEXES for name in (it.partition, it.sort)), TTL_ATTRIBUTE)

_BUSY_SECONDS = 5
_BUSY = "Another payonce process is holding the database. If it is suspended, continue it or end it."
# Without fullfsync, macOS leaves a commit in the drive's cache.
_PRAGMAS = ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON", "temp_store = MEMORY")
_SCHEMA = (
    f"CREATE TABLE items (pk TEXT, sk TEXT, {', '.join(COLUMNS)}, item TEXT NOT NULL, PRIMARY KEY (pk, sk))",
    *(
        f"CREATE INDEX {index.name} ON items ({index.partition}, {index.sort}, pk, sk) "
        f"WHERE {index.partition} IS NOT NULL"
        for index in INDEXES
    ),
    f"CREATE INDEX expiry ON items ({TTL_ATTRIBUTE}) WHERE {TTL_ATTRIBUTE} IS NOT NULL",
    "CREATE TABLE timers (name TEXT PRIMARY KEY, kind TEXT NOT NULL, job_id TEXT, provider TEXT, "
    "body TEXT NOT NULL, due_at REAL NOT NULL, holder TEXT, takes INTEGER NOT NULL DEFAULT 0)",
    "CREATE INDEX due ON timers (kind, due_at)",
    "CREATE INDEX held ON timers (holder) WHERE holder IS NOT NULL",
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
)


class Database:
    """The SQLite database, with one connection that writes and another that reads.

    With a connection of its own, no read waits for another process's write.
    """

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._reading, self._writing = threading.Lock(), threading.Lock()
        self._open()
        with self._explained():
            if not _has_schema(self._reader):
                with folder.alone():
                    # Pages are small, since most writes change one entry of a page.
                    self._writer.execute("PRAGMA page_size = 2048")
                    self._writer.execute("PRAGMA journal_mode = WAL")
                    self.write(_create_schema)

    def read(self, sql: str, *arguments: object) -> list[Any]:
        return self.query(lambda connection: connection.execute(sql, arguments).fetchall())

    def query(self, look: Callable[[sqlite3.Connection], T]) -> T:
        with self._explained(), self._reading:
            return look(self._reader)

    def write(self, change: Callable[[sqlite3.Connection], T], *, durable: bool = True) -> T:
        """Runs one transaction. Only a power cut can undo one that is not durable, and never out of order."""
        try:
            return self._transact(change, durable)
        except Stalled as stalled:
            if stalled.cause != "storage" or str(stalled) == _BUSY:
                raise
        self._folder.free_reserve()
        self.scrub()
        return self._transact(change, durable)

    def execute(self, sql: str, *arguments: object, durable: bool = True) -> int:
        """Runs one statement, and returns how many rows it changed."""
        return self.write(lambda connection: connection.execute(sql, arguments).rowcount, durable=durable)

    def setting(self, name: str) -> Any:
        rows = self.read("SELECT value FROM settings WHERE name = ?", name)
        return json.loads(rows[0][0]) if rows else None

    def set(self, name: str, value: object) -> None:
        if self.setting(name) != value:
            self.execute("REPLACE INTO settings VALUES (?, ?)", name, json.dumps(value))

    def scrub(self) -> None:
        """Empties the write-ahead log, which takes up room and holds earlier versions of an erased job."""
        with suppress(Stalled), self._writing, self._explained():
            self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._writing, self._reading:
            self._only_reads = False  # This keeps a later write from opening the database again.
            self._disconnect()

    def _open(self) -> None:
        """Connects to the database, and falls back to reading only if the folder cannot be written.

        Even a read needs room for the log's index, unless SQLite is told to keep that in memory.
        """
        for _ in range(0 if self._folder.is_read_only else 2):
            try:
                self._connect_both(only_reads=False)
                return
            except Stalled as stalled:
                if str(stalled) == _BUSY:
                    raise
                self._folder.free_reserve()
        self._connect_both(only_reads=True)

    def _connect_both(self, *, only_reads: bool) -> None:
        uri = uri_of(self._folder.path / DATABASE)
        if only_reads:
            # SQLite would make a log just to read, unless it is told that nothing changes the file.
            is_unchanging = self._folder.is_read_only and not (self._folder.path / f"{DATABASE}-wal").exists()
            uri += "?immutable=1" if is_unchanging else "?mode=ro&readonly_shm=1"
        with self._explained(), ExitStack() as on_failure:
            self._reader, self._writer = _connect(uri, on_failure), _connect(uri, on_failure)
            on_failure.pop_all()
        self._durable, self._only_reads = True, only_reads

    def _disconnect(self) -> None:
        self._reader.close()
        self._writer.close()

    def _transact(self, change: Callable[[sqlite3.Connection], T], durable: bool) -> T:
        if not self._writing.acquire(timeout=4 * _BUSY_SECONDS):
            raise Stalled("storage", _BUSY)
        try:
            if self._only_reads:  # The disk may have room again by now.
                with self._reading:
                    self._disconnect()
                    self._open()
            if self._only_reads:
                folder = self._folder
                raise folder.unwritable("it is read-only") if folder.is_read_only else folder.full()
            with self._explained(), self._writer as connection:
                if durable != self._durable:
                    connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                    self._durable = durable
                connection.execute("BEGIN IMMEDIATE")
                return change(connection)
        finally:
            self._writing.release()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turns SQLite's errors into ones that say what is wrong with the folder."""
        try:
            yield
        except sqlite3.ProgrammingError as error:
            if "closed" in str(error):
                raise stopping() from None
            raise
        except sqlite3.DatabaseError as error:
            code, name = error.sqlite_errorcode & 0xFF, self._folder.path.name
            if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL):
                raise Stalled("storage", _BUSY) from None
            if code == sqlite3.SQLITE_FULL:
                raise self._folder.full() from None
            if code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
                hint = ", as when its disk is full" if code == sqlite3.SQLITE_IOERR else ""
                raise self._folder.unwritable(f"{error}{hint}") from None
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                message = f"{name}/{DATABASE} is damaged ({error}). Restore the folder from a backup."
                raise Rejected("damaged_data_folder", message, status=500) from None
            raise


def uri_of(path: PurePath) -> str:
    # SQLite refuses a URI that names a host, so the server of a Windows UNC path goes in the URI's path.
    return re.sub("^file://(?!/)", "file:////", path.as_uri())


def stopping() -> Stalled:
    return Stalled("another_process", "This process is stopping.")


def placeholders(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


def _connect(uri: str, on_failure: ExitStack) -> sqlite3.Connection:
    connection = sqlite3.connect(
        uri, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )
    on_failure.callback(connection.close)
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
    _has_schema(connection)  # The first read is what opens the write-ahead log.
    return connection


def _has_schema(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'settings'").fetchall())


def _create_schema(connection: sqlite3.Connection) -> None:
    for statement in () if _has_schema(connection) else _SCHEMA:
        connection.execute(statement)
