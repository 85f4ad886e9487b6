"""The table, on SQLite."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec

from payonce.core.errors import Rejected
from payonce.core.job import ACTIVE
from payonce.homes.embedded.database import COLUMNS, Database, placeholders
from payonce.homes.interfaces import (
    AtMost,
    Condition,
    ConditionFailed,
    FewerThan,
    Item,
    Key,
    Put,
    Update,
    Write,
)
from payonce.homes.schema import FIRST_FORMAT, TTL_ATTRIBUTE, Index, readable

_SEALED = "sealed"
_SETS = "sets"  # This field lists an item's fields that are sets, which JSON has no form for.
_PUT = f"REPLACE INTO items VALUES (?, ?, {placeholders(COLUMNS)}, ?)"


class SqliteTable:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._listeners: list[Callable[[str], None]] = []

    @contextmanager
    def listening(self, listener: Callable[[str], None]) -> Iterator[None]:
        """Calls `listener` with a job's id once this process has stored that the job is no longer active."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def get(self, key: Key) -> Item | None:
        return self._database.query(lambda connection: _get(connection, key))

    def get_many(self, keys: Sequence[Key]) -> list[Item]:
        return [item for key in dict.fromkeys(keys) if (item := self.get(key))]

    def query(
        self, pk: str, prefix: str, *, page_size: int = 1000, after: str | None = None
    ) -> Iterator[Item]:
        sql = "SELECT sk, item FROM items WHERE pk = ? AND sk >= ? AND sk < ? ORDER BY sk LIMIT ?"
        start = after + "\x01" if after else prefix
        while rows := self._database.read(sql, pk, start, prefix + "\U0010ffff", page_size):
            yield from (_decoded(text) for _, text in rows)
            start = rows[-1][0] + "\x01"

    def query_index(
        self,
        index: Index,
        partition: str,
        *,
        page_size: int,
        up_to: float | None = None,
        newest_first: bool = False,
        after: Item | None = None,
    ) -> Iterator[Item]:
        order = (index.sort, "pk", "sk")
        columns = ", ".join(order)
        direction, beyond = (" DESC", "<") if newest_first else ("", ">")
        select = f"SELECT {columns} FROM items INDEXED BY {index.name}"
        order_by = f"ORDER BY {', '.join(it + direction for it in order)}"
        last = after and tuple(after[name] for name in order)
        while True:
            where = f"{index.partition} = ? AND {index.sort} IS NOT NULL"
            values: list[Any] = [partition]
            if up_to is not None:
                where += f" AND {index.sort} <= ?"
                values.append(up_to)
            if last:
                where += f" AND ({columns}) {beyond} (?, ?, ?)"
                values.extend(last)
            rows = self._database.read(f"{select} WHERE {where} {order_by} LIMIT ?", *values, page_size)
            yield from ({index.partition: partition, **dict(zip(order, row, strict=True))} for row in rows)
            if len(rows) < page_size:
                return
            last = rows[-1]

    def write(self, *writes: Write) -> None:
        def change(connection: sqlite3.Connection) -> list[Key]:
            return [write.key for write in writes if _apply(connection, write)]

        for key in self._database.write(change, durable=any(it.durable for it in writes)):
            for listener in self._listeners.copy():
                listener(key.pk.removeprefix("job#"))

    def scan(self, pk_prefix: str) -> Iterator[Item]:
        sql = "SELECT pk, sk, item FROM items WHERE (pk, sk) > (?, ?) AND pk < ? ORDER BY pk, sk LIMIT 500"
        last = (pk_prefix, "")
        while rows := self._database.read(sql, *last, pk_prefix + "\U0010ffff"):
            yield from (_decoded(text) for *_, text in rows)
            last = rows[-1][:2]

    def delete_expired(self, now: float) -> None:
        """Deletes expired items, but none that is still owed a chore, as after months switched off.

        Jobs and the provider ids that they hold stay too: only earlier releases gave those a time to live.
        """
        expired = (
            f"SELECT rowid FROM items WHERE {TTL_ATTRIBUTE} < ? AND lane IS NULL AND sk != 'job' "
            "AND NOT (sk = 'owner' AND json_extract(item, '$.job_id') IS NOT NULL) LIMIT 1000"
        )
        if self._database.read(expired, now):
            self._database.execute(f"DELETE FROM items WHERE rowid IN ({expired})", now, durable=False)

    def seal(self, successor: str) -> int:
        """Stops any job from starting here again.

        If jobs are active, it does nothing and returns their number.
        """

        def change(connection: sqlite3.Connection) -> int:
            sql = f"SELECT count(*) FROM items WHERE status IN ({placeholders(ACTIVE)})"
            if not (active := connection.execute(sql, ACTIVE).fetchone()[0]):
                connection.execute("REPLACE INTO settings VALUES (?, json_quote(?))", (_SEALED, successor))
            return int(active)

        return self._database.write(change)

    @property
    def successor(self) -> str | None:
        found: str | None = self._database.setting(_SEALED)
        return found

    def check_unsealed(self) -> None:
        self._database.query(_check_unsealed)


def _apply(connection: sqlite3.Connection, write: Write) -> bool:
    """Makes one write, and returns whether it took a job out of the active statuses."""
    stored = (_get(connection, write.key) if write.when or isinstance(write, Update) else None) or {}
    for condition in write.when:
        if not _holds(condition, stored):
            raise write.refusal or ConditionFailed()
    if not isinstance(write, (Put, Update)):
        connection.execute("DELETE FROM items WHERE pk = ? AND sk = ?", write.key)
        return False
    fields = write.item if isinstance(write, Put) else _updated(stored, write)
    item = {name: value for name, value in fields.items() if value is not None}
    # A folder is sealed only while no job is active, so only a job that becomes active needs the check.
    if item.get("status") in ACTIVE and stored.get("status") not in ACTIVE:
        _check_unsealed(connection)
    item |= {"pk": write.key.pk, "sk": write.key.sk, "format": item.get("format", FIRST_FORMAT)}
    if sets := [name for name, value in item.items() if isinstance(value, set)]:
        item[_SETS] = sets
    connection.execute(_PUT, (*write.key, *map(item.get, COLUMNS), msgspec.json.encode(item).decode()))
    return stored.get("status") in ACTIVE and item.get("status") not in ACTIVE


def _holds(condition: Condition, item: Item) -> bool:
    value: Any = item.get(condition.field)
    if isinstance(condition, AtMost):
        return value is None or value <= condition.most
    if isinstance(condition, FewerThan):
        return value is None or len(value) < condition.members
    return value in condition.values


def _updated(stored: Item, update: Update) -> Item:
    return {
        **stored,
        **update.set,
        **{name: stored.get(name, 0) + amount for name, amount in update.add.items()},
        **{name: stored.get(name, set()) | {member} for name, member in update.include.items()},
        **{name: stored.get(name, set()) - {member} or None for name, member in update.exclude.items()},
    }


def _get(connection: sqlite3.Connection, key: Key) -> Item | None:
    rows = connection.execute("SELECT item FROM items WHERE pk = ? AND sk = ?", key).fetchall()
    return _decoded(rows[0][0]) if rows else None


def _decoded(text: str) -> Item:
    item: Item = msgspec.json.decode(text)
    for name in item.pop(_SETS, ()):
        item[name] = set(item[name])
    return readable(item)


def _check_unsealed(connection: sqlite3.Connection) -> None:
    sql = "SELECT json_extract(value, '$') FROM settings WHERE name = ?"
    for (successor,) in connection.execute(sql, (_SEALED,)).fetchall():
        message = (
            f"This folder's jobs have moved to {successor}, so it starts no more. Set PAYONCE_URL to that."
        )
        raise Rejected("migrated", message, status=409)
