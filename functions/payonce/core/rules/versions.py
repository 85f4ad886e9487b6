"""A key's versions, the batches that want a job, and taking back work that has not been sent."""

import re
from collections.abc import Collection

from msgspec.structs import replace

from payonce.core.errors import Rejected
from payonce.core.job import WITHDRAWN, Job, JobError, digest
from payonce.core.rules.chains import Steps, become, follows_its_steps, leave_dropped, pending, unpicked
from payonce.core.rules.status import end_unpaid

# Each version and each batch is an id in one job's item, which must stay small.
MOST_VERSIONS = 100
_MOST_BATCHES = 50
_KEY_CHARACTERS_KEPT = 200

CONTENT_KEY_PREFIX = "content-"
_ROW_KEY = re.compile(r"row:[0-9a-f]{64}:[0-9]+")
_REQUEST_KEY = re.compile(rf"(auto-|{CONTENT_KEY_PREFIX})[0-9a-f]{{40}}|web-[0-9a-f]{{32}}-[0-9]+")
_WITHDRAWN = JobError(WITHDRAWN, "It was withdrawn. What had not been sent was not paid for.")


def is_row_key(key: str) -> bool:
    return _ROW_KEY.fullmatch(key) is not None


def is_our_key(key: str) -> bool:
    """Whether payonce made the key from the request, so that it stands for the request and not for a job."""
    return is_row_key(key) or _REQUEST_KEY.fullmatch(key) is not None


def redo_key(first: Job, signature: str) -> str:
    """Makes the idempotency key of a key's next version.

    It includes the first job's time, since a key that has expired begins to count its versions again.
    """
    suffix = digest(first.key, first.created_at, first.versions.made, signature)[:24]
    return f"{first.key[:_KEY_CHARACTERS_KEPT]}~{suffix}"


def add_redo(first: Job, now: float, *, redo_id: str, forget: Collection[str], kept: str | None) -> Job:
    """Records a new version on the key's first job.

    That puts off the first job's expiry, since the new version is found only through it.
    """
    redos = (*(it for it in first.versions.redos if it not in forget), redo_id)
    if len(redos) > MOST_VERSIONS:
        message = f"An idempotency key has at most {MOST_VERSIONS} versions. Give the job another one."
        raise Rejected("too_many_versions", message, status=409)
    versions = replace(first.versions, redos=redos, made=first.versions.made + 1, chosen=redo_id, kept=kept)
    return replace(first, versions=versions, linked_at=now)


def choose(first: Job, now: float, *, job_id: str, kept: str | None) -> Job:
    chosen = None if job_id == first.id else job_id
    return replace(first, versions=replace(first.versions, chosen=chosen, kept=kept))


def may_cost_more(job: Job) -> bool:
    """Whether anything more could be paid for this job.

    Only such a job needs to know its batches, so running a finished sheet again writes nothing.
    """
    can_be_picked_again = job.chain is not None and job.chain.has_takes
    return job.status != "canceled" and (job.status != "succeeded" or can_be_picked_again) and not job.erasure


def join(job: Job, now: float, *, batch: str | None) -> Job:
    if batch is None or batch in (job.batches or ()) or not may_cost_more(job):
        return job
    return replace(job, batches=(*(job.batches or ()), batch)[-_MOST_BATCHES:])


def rename(job: Job, now: float, *, file_names: dict[str, str] | None, download_name: str | None) -> Job:
    """Follows a row whose file or download has been renamed. An erased job takes no name back."""
    if job.request.order is None:
        return job
    return job.with_request(
        file_names=file_names or job.request.file_names,
        download_name=download_name or job.request.download_name,
    )


def release(job: Job, now: float, *, batches: Collection[str]) -> Job:
    if not job.batches or not may_cost_more(job):
        return job
    job = replace(job, batches=tuple(it for it in job.batches if it not in batches))
    return job if job.batches else leave_dropped(job, now)


def has_unsent_work(job: Job, steps: Steps) -> bool:
    if not job.chain:
        return job.unsent
    if job.terminal or job.attempt.cancel_requested or not follows_its_steps(job):
        return False
    has_more_to_do = len(steps) < len(job.chain.steps) or unpicked(job) is not None
    return has_more_to_do or any(step.unsent for step in pending(job, steps))


def withdraw(job: Job, now: float) -> Job:
    """Ends a job that has unsent work. Unlike a cancel, this gives its place under the caps back."""
    if job.chain:
        return become(job, "canceled", now, _WITHDRAWN)
    held = job.attempt.reservation
    job = job.with_attempt(reservation=held and replace(held, settled_micros=0, moved=True))
    return end_unpaid(job, "canceled", now, _WITHDRAWN)
