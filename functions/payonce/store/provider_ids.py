"""One item for each (provider, id), written with the job that takes it, so that no two jobs share one."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from payonce.core.errors import Rejected
from payonce.core.job import Job
from payonce.core.rules import ids
from payonce.homes.interfaces import ConditionFailed, Delete, Is, Key, Put, Table, Update, Write
from payonce.homes.schema import TTL_ATTRIBUTE


class ProviderJobTaken(Rejected):
    def __init__(self, provider_job_id: str, holder: str | None = None) -> None:
        message = (
            f"{holder or 'Another job'} already has that provider_job_id. "
            "If it was linked to it by mistake, an admin can unlink it there."
        )
        super().__init__("provider_job_taken", message, status=409, job_id=holder)
        self.provider_job_id = provider_job_id


def holder(table: Table, provider: str, provider_job_id: str) -> str | None:
    return (table.get(_key(provider, provider_job_id)) or {}).get("job_id")


def writes(before: Job | None, job: Job) -> Iterator[Write]:
    held, holds = _held(before) if before else set(), _held(job)
    ours = [Is("job_id", (None, job.id))]
    for provider, found in sorted(holds - held):
        yield Put(_key(provider, found), {"job_id": job.id}, when=ours, refusal=ProviderJobTaken(found))
    for provider, found in sorted(held - holds):
        item = {TTL_ATTRIBUTE: int(job.updated_at)}
        yield Put(_key(provider, found), item, when=ours, refusal=ProviderJobTaken(found))


def deletes(table: Table, job: Job) -> list[Write]:
    """Frees the ids of a job that is being deleted. A migrated job may name an id that another job holds."""
    items = table.get_many([_key(*held) for held in sorted(_held(job))])
    return [Delete(Key.of(item)) for item in items if item.get("job_id") == job.id]


def remove_expiry(table: Table, jobs: Iterable[Job]) -> bool:
    """Takes off the time to live that earlier releases gave these jobs' ids, and says whether any had one."""
    items = table.get_many([_key(*held) for job in jobs for held in sorted(_held(job))])
    expiring = [item for item in items if "job_id" in item and TTL_ATTRIBUTE in item]
    for item in expiring:
        with suppress(ConditionFailed):  # The id may just have been unlinked.
            table.write(
                Update(Key.of(item), set={TTL_ATTRIBUTE: None}, when=[Is("job_id", (item["job_id"],))])
            )
    return bool(expiring)


def _held(job: Job) -> set[tuple[str, str]]:
    """Gives each id that the job holds, with its own attempt's provider."""
    return {(job.provider_of(number), found) for number, found in ids.by_attempt(job)}


def _key(provider: str, provider_job_id: str) -> Key:
    return Key(f"provider_job#{provider}#{provider_job_id}", "owner")
