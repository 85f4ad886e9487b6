"""Which jobs use an input file. Several may share an upload, and it stays until the last of them lets go.

Taking a file and condemning it both raise its `changes`, so that whichever comes second is refused:
no attempt starts on a version that is about to be deleted.

A guard whose takers keep colliding is sharded. A taker then writes any one of its items, and whoever
condemns the file writes them all.
"""

import random
import time
from collections.abc import Iterable, Iterator

from payonce.core.errors import Rejected
from payonce.core.job import InputFile, Job, digest
from payonce.homes.interfaces import Delete, Is, Item, Key, Put, Table, Update, Write
from payonce.homes.schema import HOUSEKEEPING_LANE, TTL_ATTRIBUTE
from payonce.store.shards import COUNTERS, MARK, Collided, Shards, shard_key

# A deletion that was cut short is finished long before its guard expires.
_GUARD_SECONDS = 30 * 86_400


class FileLetGo(Rejected):
    def __init__(self, *, is_new: bool) -> None:
        code, status = ("upload_not_found", 400) if is_new else ("request_gone", 409)
        super().__init__(code, "The job's file has just been deleted. Upload it again.", status=status)


def name_of(file: InputFile) -> str:
    """Names the file for its guard.

    An inbox file is named by a hash, since its name may be private and other bytes under it are another
    job's.
    """
    return file.key if file.is_upload else digest(file.key, file.sha256)[:32]


def writes(before: Job | None, job: Job, shards: Shards | None = None) -> Iterator[Write]:
    if before is not None and _hold(before) == _hold(job):
        return
    for name in sorted(set(map(name_of, job.request.own_files))):
        versions = sorted({file.version for file in job.request.own_files if name_of(file) == name})
        yield Put(_use_key(name, job.id), {"hold": _hold(job)})
        yield Update(
            _guard_to_take(shards, name, versions) if shards else _guard_key(name),
            set={TTL_ATTRIBUTE: _expiry()},
            add={"changes": 1},
            when=[Is(_condemned(version), (None,)) for version in versions],
            refusal=FileLetGo(is_new=before is None),
            collision=Collided(_guard_key(name), _expiry()) if shards else None,
        )


def let_go(table: Table, name: str, job: Job) -> None:
    """Raises ConditionFailed if the job has taken the file again since it was read."""
    table.write(Delete(_use_key(name, job.id), when=[Is("hold", (None, _hold(job)))]))


def changes(table: Table, name: str) -> dict[Key, Item]:
    """Reads each item of the guard that a job could take the file by."""
    key = _guard_key(name)
    seen = {key: table.get(key) or {}}
    if MARK in seen[key]:
        seen |= {shard_key(key, it): {} for it in range(COUNTERS)}
        if not in_use(table, name):  # A file in use will not be condemned, so its shards need not be read.
            seen |= {Key.of(it): it for it in table.get_many(list(seen)[1:])}
    return seen


def in_use(table: Table, name: str) -> bool:
    return any(table.query(f"upload#{name}", "job#", page_size=1))


def condemn(table: Table, versions: Iterable[str], changes_seen: dict[Key, Item]) -> None:
    """Raises ConditionFailed if a job has taken the file since those changes were counted."""
    gone = {TTL_ATTRIBUTE: _expiry(), **dict.fromkeys(map(_condemned, versions), 1)}
    puts = []
    for key, seen in changes_seen.items():
        item = {**gone, "changes": seen.get("changes", 0) + 1, MARK: seen.get(MARK)}
        puts.append(Put(key, item, when=[Is(field, (seen.get(field),)) for field in ("changes", MARK)]))
    table.write(*puts)


def is_condemned(table: Table, name: str, version: str) -> bool:
    return _condemned(version) in (table.get(_guard_key(name)) or {})


def expect_use(table: Table, key: str, by: float) -> None:
    """Has the sweeper look at the upload at that time, and delete it if no job has taken it."""
    table.write(Put(_record_key(key), {"lane": HOUSEKEEPING_LANE, "lane_at": by}))


def expected_by(table: Table, key: str) -> float | None:
    item = table.get(_record_key(key))
    return item["lane_at"] if item else None


def stop_expecting(table: Table, key: str, by: float) -> None:
    table.write(Delete(_record_key(key), when=[Is("lane_at", (by,))]))


def _guard_to_take(shards: Shards, name: str, versions: Iterable[str]) -> Key:
    """Picks the item of the guard to write.

    A shard will do only while the guard's own item, which has the mark, will outlast this write and has not
    condemned these versions.
    """
    key = _guard_key(name)
    own = (shards.table.get(key) if shards.knows(key) else None) or {}
    lasts = MARK in own and own[TTL_ATTRIBUTE] > time.time() + _GUARD_SECONDS / 2
    if lasts and not any(_condemned(it) in own for it in versions):
        return shard_key(key, random.randrange(COUNTERS))
    return key


def _expiry() -> int:
    return int(time.time()) + _GUARD_SECONDS


def _record_key(key: str) -> Key:
    return Key(f"upload#{key}", "upload")


def _use_key(name: str, job_id: str) -> Key:
    return Key(f"upload#{name}", f"job#{job_id}")


def _guard_key(name: str) -> Key:
    return Key(f"upload#{name}", "guard")


def _condemned(version: str) -> str:
    return f"gone_{digest(version)[:16]}"


def _hold(job: Job) -> str:
    """Gives a value that differs each time that the job takes its files up."""
    return f"{job.attempt.number}@{job.request.inputs_restored_at:.6f}"
