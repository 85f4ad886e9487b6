"""Providers' ids that may be a job's. None is thrown away, and none is taken as its own unconfirmed."""

from itertools import takewhile

from msgspec.structs import replace

from payonce.core.job import ABANDONED, IdSource, Job, ReportedId

# This is far more ids than a provider reports. Whoever holds a webhook's URL must not be able to fill the
# job's item.
_MOST_REPORTED = 50


def provider_job_ids(job: Job) -> set[str]:
    return {found for _, found in by_attempt(job)}


def by_attempt(job: Job) -> list[tuple[int, str]]:
    """Gives each provider's id that the job holds, with the number of the attempt that made it."""
    ids = [(past.number, past.provider_job_id) for past in job.attempts]
    ids += [(charge.attempt, charge.provider_job_id) for charge in job.second_charges]
    ids += [(job.attempt.number, job.provider_job_id)]
    return [(number, found) for number, found in ids if found]


def lacks_id(job: Job, attempt: int) -> bool:
    """Whether this attempt may have made a job at the provider whose id we never learned."""
    if any(charge.attempt == attempt for charge in job.second_charges):
        return False
    status, error, known = job.status, job.error, job.attempt.handle is not None
    for past in job.attempts:
        if past.number == attempt:
            status, error, known = past.status, past.error, past.provider_job_id is not None
    abandoned = error is not None and error.code == ABANDONED
    return not known and (status in ("submitting", "unconfirmed") or abandoned)


def is_linked(job: Job) -> bool:
    """Whether its id came in a take-over or after `unconfirmed`, so that a person may have mistaken it."""
    since_queued = set(takewhile(lambda it: it != "queued", (it.status for it in reversed(job.timeline))))
    # The timeline may have lost its start, but every attempt that we send reserves its cost.
    was_taken_over = job.attempt.reservation is None and "submitting" not in since_queued
    return job.attempt.handle is not None and ("unconfirmed" in since_queued or was_taken_over)


def is_news(job: Job, attempt: int, found: str) -> bool:
    """Whether this could be the attempt's real id, and is not one that the job holds."""
    could_be = lacks_id(job, attempt) or (attempt == job.attempt.number and is_linked(job))
    return could_be and found not in provider_job_ids(job)


def keep_reported(job: Job, now: float, *, attempt: int, found: str, source: IdSource) -> Job:
    kept = any((it.attempt, it.provider_job_id) == (attempt, found) for it in job.reported_ids)
    if kept or not is_news(job, attempt, found) or len(job.reported_ids) >= _MOST_REPORTED:
        return job
    return replace(job, reported_ids=(*job.reported_ids, ReportedId(attempt, found, source, now, now)))


def to_verify(job: Job) -> list[ReportedId]:
    """Gives the reported ids that the provider can confirm.

    Among several matches in its list, only a person can choose.
    """
    held = job.attempt.number if job.status == "submitting" else None
    return [
        reported
        for reported in job.reported_ids
        if reported.source != "list" and reported.attempt != held and lacks_id(job, reported.attempt)
    ]


def record_checked(job: Job, now: float, *, reported: ReportedId) -> Job:
    checked = tuple(replace(it, checked_at=now) if it == reported else it for it in job.reported_ids)
    return replace(job, reported_ids=checked)
