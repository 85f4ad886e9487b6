"""Jobs in the order of an index. Only keys are read, and only as far as the caller goes."""

import heapq
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile
from operator import itemgetter
from typing import NamedTuple

from payonce.core.errors import Rejected
from payonce.core.job import AWAITS_PICK, NEEDS_ATTENTION, Job
from payonce.homes import schema
from payonce.homes.interfaces import Item, Table
from payonce.store.jobs import job_id_of, job_key
from payonce.store.shards import Shards

CURSOR_PATTERN = r"^[0-9]{1,12}\.[0-9]{6}-job_[0-9a-f]{32}$"
MOST_COUNTED = 1000
NEEDING_A_PERSON = (*NEEDS_ATTENTION, AWAITS_PICK)


class IndexRow(NamedTuple):
    created_at: float
    job_id: str

    @property
    def cursor(self) -> str:
        return f"{self.created_at:.6f}-{self.job_id}"

    @property
    def cursor_without_id(self) -> str:
        """Gives a cursor that hides this job's id. It skips every other job made at the same time."""
        return IndexRow(self.created_at, "job_" + "0" * 32).cursor


def newest_first(
    shards: Shards,
    *,
    owner: str | None,
    statuses: Sequence[str],
    key: str | None,
    since: float | None,
    up_to: float | None,
    cursor: str | None,
    page_size: int,
) -> Iterator[IndexRow]:
    after = _after(cursor)
    if after and up_to is not None and after["created_at"] > up_to:
        after = None  # DynamoDB refuses to start outside the range.
    indexes = [(schema.BY_KEY, key)] if key is not None else _indexes(shards, owner, statuses)
    found = (
        shards.table.query_index(
            index, partition, page_size=page_size, newest_first=True, up_to=up_to, after=after
        )
        for index, partition in indexes
    )
    rows = heapq.merge(*(map(_row, it) for it in found), reverse=True)
    return takewhile(lambda row: since is None or row.created_at >= since, rows)


def count(shards: Shards, owner: str | None, statuses: Sequence[str]) -> int:
    """Counts the jobs with these statuses, and stops at one more than MOST_COUNTED."""
    return _count(shards.table, _indexes(shards, owner, statuses))


def count_waiting(shards: Shards, lanes: Iterable[str]) -> int:
    return _count(shards.table, [(schema.WORK, key) for lane in lanes for key in shards.index_keys(lane)])


def oldest(shards: Shards, status: str, most: int) -> list[str]:
    keys = shards.index_keys(status)
    rows = oldest_first(shards.table, schema.BY_STATUS, keys, page_size=most // len(keys) + 1)
    return [job_id_of(row) for row in islice(rows, most)]


def oldest_first(
    table: Table, index: schema.Index, keys: Sequence[str], *, page_size: int, up_to: float | None = None
) -> Iterator[Item]:
    found = (table.query_index(index, key, page_size=page_size, up_to=up_to) for key in keys)
    return heapq.merge(*found, key=itemgetter(index.sort))


def cursor_after(job: Job) -> str:
    return IndexRow(job.created_at, job.id).cursor


def _count(table: Table, places: Sequence[tuple[schema.Index, str]]) -> int:
    rows = (row for place in places for row in table.query_index(*place, page_size=MOST_COUNTED + 1))
    return sum(1 for _ in islice(rows, MOST_COUNTED + 1))


def _row(item: Item) -> IndexRow:
    return IndexRow(item["created_at"], job_id_of(item))


def _indexes(shards: Shards, owner: str | None, statuses: Sequence[str]) -> list[tuple[schema.Index, str]]:
    statuses = [*statuses, *[AWAITS_PICK] * ("running" in statuses)]
    statuses = [key for it in statuses for key in ([it] if it in NEEDING_A_PERSON else shards.index_keys(it))]
    if owner is None:
        return [(schema.BY_STATUS, it) for it in statuses] or [(schema.BY_TIME, "job")]
    return [(schema.BY_OWNER_STATUS, f"{owner}#{it}") for it in statuses] or [(schema.BY_OWNER, owner)]


def _after(cursor: str | None) -> Item | None:
    if cursor is None:
        return None
    if not re.fullmatch(CURSOR_PATTERN, cursor):
        raise Rejected("invalid_cursor", "The cursor is not one that a page gave as next_cursor.")
    created_at, _, last_id = cursor.partition("-")
    return {"created_at": float(created_at), **job_key(last_id)._asdict()}
