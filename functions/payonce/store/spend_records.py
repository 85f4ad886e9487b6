"""A record of each attempt's spend, written with the job and kept long after it. Reports sum these.

A month is 16 partitions, chosen by the job's id, so no item and no partition is written by every job.
The sort key starts with hashes of whose cap pays and of the owner, so one owner's records are a prefix,
and their name and tags are only attributes, which are written once, and dropped when a user is erased.
"""

import heapq
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from payonce.core import owners
from payonce.core.errors import Rejected
from payonce.core.job import Job, Reservation, digest
from payonce.core.spend import Amounts, Charge
from payonce.homes.interfaces import NEW, Delete, Item, Key, Table, Update, Write
from payonce.homes.schema import TTL_ATTRIBUTE

PREFIX = "spend#"
CURSOR_PATTERN = r"^[0-9a-f]{16}\.[0-9a-f]{16}\.job_[0-9a-f]{32}\.[0-9a-f]{1,16}\.[0-9]{3}$"
_SHARDS = "0123456789abcdef"


class SpendRecord(NamedTuple):
    cursor: str
    day: str
    owner: str
    provider: str
    preset: str | None
    tags: dict[str, str]
    amounts: Amounts

    @property
    def job(self) -> str:
        """Gives a name that all of a job's attempts share. Their records are read one after another."""
        return self.cursor.rpartition(".")[0]

    @property
    def job_id(self) -> str:
        return self.cursor.split(".")[2]

    @property
    def job_created_at(self) -> float:
        return int(self.cursor.split(".")[3], 16) / 1000

    @property
    def attempt(self) -> int:
        return int(self.cursor.rpartition(".")[2])


def write(job: Job, held: Reservation, charge: Charge, *, is_new: bool, expires_at: int) -> Write:
    fields: Item = {name: amount or None for name, amount in charge.amounts._asdict().items()}
    if is_new:
        fields |= {
            "day": held.day,
            # An attribute named `owner` would put the record in the index of owners' jobs.
            "spender": job.owner,
            "provider": charge.provider,
            "preset": charge.preset,
            "tags": msgspec.json.encode(job.tags).decode() if job.tags else None,
        }
    # An expired key gives the same id again, so the time of creation is part of the key.
    sort_key = f"{_prefix(job.owner)}{job.id}.{int(job.created_at * 1000):x}.{held.attempt:03d}"
    key = Key(_partition(held.day[:7], _shard(sort_key)), sort_key)
    return Update(key, set=fields | {TTL_ATTRIBUTE: expires_at})


def read(
    table: Table,
    months: Sequence[str],
    owner: str | None,
    *,
    with_visitors: bool = False,
    cursor: str | None = None,
) -> Iterator[SpendRecord]:
    """Merges the months, so that a job's attempts come together even if they were made in different ones."""
    prefix = "" if owner is None else _prefix(owner)
    if owner is not None and with_visitors and not owners.sponsor(owner):
        prefix = f"{_hash(owner)}."
    if cursor is not None and not (re.fullmatch(CURSOR_PATTERN, cursor) and cursor.startswith(prefix)):
        raise Rejected("invalid_cursor", "The cursor is not one that this report gave as next_cursor.")
    for shard in _SHARDS[_SHARDS.index(_shard(cursor)) if cursor else 0 :]:
        partitions = [table.query(_partition(month, shard), prefix, after=cursor) for month in months]
        for item in heapq.merge(*partitions, key=lambda it: it["sk"]):
            if "day" in item:  # An item with no day is a cost that came after its record had expired.
                yield _record(item)
        cursor = None


def hand_over(table: Table, record: SpendRecord, heir: str) -> None:
    """Moves the record to the heir who now owns its job, without the first owner's name or tags."""
    partition = _partition(record.day[:7], _shard(record.cursor))
    old, new = Key(partition, record.cursor), Key(partition, _prefix(heir) + record.cursor.split(".", 2)[2])
    if (item := table.get(old)) is None:
        return
    fields = {name: item.get(name) for name in ("day", "provider", "preset", TTL_ATTRIBUTE)}
    # If a cost came after the job passed to the heir, the heir's record exists already, and its amounts are
    # the newer ones.
    is_first = table.get(new) is None
    fields |= {name: item.get(name) for name in Amounts._fields if is_first}
    table.write(Delete(old), Update(new, set=fields | {"spender": heir}, when=[NEW] if is_first else []))


def _record(item: Item) -> SpendRecord:
    return SpendRecord(
        item["sk"],
        item["day"],
        item["spender"],
        item["provider"],
        item.get("preset"),
        msgspec.json.decode(item["tags"]) if "tags" in item else {},
        Amounts(*(item.get(name, 0) for name in Amounts._fields)),
    )


def _partition(month: str, shard: str) -> str:
    return f"{PREFIX}{month}#{shard}"


def _shard(sort_key: str) -> str:
    return sort_key.partition("job_")[2][0]


def _prefix(owner: str) -> str:
    return f"{_hash(owners.sponsor(owner) or owner)}.{_hash(owner)}."


def _hash(owner: str) -> str:
    return digest(owner)[:16]
