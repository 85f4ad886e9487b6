"""What is left of a job that `retention.job_days` has deleted: enough to erase its result files later."""

from collections.abc import Iterator

from payonce.core.job import Attempt, Job, Request
from payonce.homes.interfaces import Delete, Key, Put, Table, Write
from payonce.homes.schema import BY_OWNER_STATUS
from payonce.store import records

_EXPIRED = "expired"


def marker(job: Job) -> Write:
    """Makes the item that stays behind. It names the owner, and has nothing of the key, tags or request."""
    outline = Job(
        id=job.id,
        owner=job.owner,
        key=job.id,
        request=Request(fingerprint="", max_polls=0, deadline_seconds=0),
        attempt=Attempt(provider=job.provider, queued_at=job.created_at),
        status=job.status,
        created_at=job.created_at,
        updated_at=job.updated_at,
        status_at=job.status_at,
        erasure="done",
    )
    item = {
        BY_OWNER_STATUS.partition: _partition(job.owner),
        BY_OWNER_STATUS.sort: job.created_at,
        "outline": records.encode(outline),
        "steps": (set(job.chain.all_job_ids) or None) if job.chain else None,
    }
    return Put(_key(job.id), item)


def outline(table: Table, job_id: str) -> Job | None:
    """Gives an expired job as an erasure would have left it, if its marker is still there."""
    item = table.get(_key(job_id))
    return records.decode(item["outline"]) if item else None


def step_ids(table: Table, job_id: str) -> set[str]:
    return set((table.get(_key(job_id)) or {}).get("steps", ()))


def ids_of(table: Table, owner: str) -> Iterator[str]:
    """Lists the owner's expired jobs. The index may still list some that have just been forgotten."""
    rows = table.query_index(BY_OWNER_STATUS, _partition(owner), page_size=100)
    return (row["pk"].removeprefix("job#") for row in rows)


def forget(table: Table, job_id: str) -> None:
    table.write(Delete(_key(job_id)))


def _key(job_id: str) -> Key:
    return Key(f"job#{job_id}", _EXPIRED)


def _partition(owner: str) -> str:
    return f"{owner}#{_EXPIRED}"
