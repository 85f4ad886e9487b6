"""What becomes of a result once it has been downloaded."""

from msgspec.structs import replace

from payonce.core import limits
from payonce.core.errors import Rejected
from payonce.core.job import Blob, Job
from payonce.core.rules.people import require_attempt, resume

_RESTORE_TRIES = 3
_RESTORE_PAUSE_SECONDS = 5


def accept_files(job: Job, now: float, *, attempt: int, seen: Blob | None, accepted: Blob) -> Job:
    """Resumes a `gave_up` job whose doubtful files a person has accepted, so that Save can end it.

    `seen` is the list of files that they looked at, and `accepted` is that list with those files marked.
    """
    require_attempt(job.attempt.number, attempt)
    if job.status != "gave_up" or job.result.files != seen:
        raise Rejected("wrong_status", "The job's files have just changed. Look at them again.", status=409)
    return resume(job.with_result(files=accepted), now)


def ask_restore(job: Job, now: float) -> Job:
    """Asks for a succeeded job's lost files to be fetched again.

    The job stays `succeeded` throughout, so that nothing can take it for one to pay for again.
    """
    if job.status != "succeeded" or job.erasure:
        return job
    return job.with_result(restore_at=now, restore_tries=0, lost=None)


def begin_restore(job: Job, now: float) -> Job:
    """Counts a try at fetching lost files, and schedules the next for when this one must have stopped."""
    again_at = now + limits.FUNCTION_SECONDS["reconcile"]
    return job.with_result(restore_at=again_at, restore_tries=job.result.restore_tries + 1)


def record_restore(job: Job, now: float, *, problem: str | None, may_pass: bool) -> Job:
    if job.erasure:  # What was written meanwhile must be erased as well.
        return replace(job, erasure="pending").with_result(restore_at=None, restore_tries=0, lost=None)
    if problem and may_pass and job.result.restore_tries < _RESTORE_TRIES:
        return job.with_result(restore_at=now + _RESTORE_PAUSE_SECONDS)
    return job.with_result(restore_at=None, restore_tries=0, lost=problem)
