"""From the provider's acceptance to the end. Only the provider's own word makes a paid job `failed`."""

from msgspec.structs import replace

from payonce.core import limits
from payonce.core.job import Blob, Ending, Job, JobError
from payonce.core.outcomes import Handle, Reading, SlowDown, Unreadable
from payonce.core.rules.status import GRACE_SECONDS, end, expect_step, move, new_watch, settle

COST_READS = 3

_FAILURE_CODES = {
    "unknown_status": "unknown_status",
    "auth": "provider_auth",
    "not_found": "provider_not_found",
    "no_result": "no_result",
}


def record_reading(
    job: Job,
    now: float,
    *,
    handle: Handle,
    reading: Reading,
    output: Blob | None = None,
    links: Blob | None = None,
    by_webhook: bool = False,
) -> Job:
    """Records what any read of the provider found. A read of an earlier attempt changes nothing."""
    if not job.at_provider or job.provider_job_id != handle.id:
        return job
    if reading.kept and (held := job.attempt.handle):
        job = job.with_attempt(handle=replace(held, kept=held.kept | reading.kept))
    job = job.with_attempt(provider_status=reading.provider_status).with_watch(failures=0)
    if reading.state == "running":
        timing = job.attempt.timing and replace(job.attempt.timing, after=round(job.age(now), 2))
        progress = job.attempt.progress if reading.progress is None else reading.progress
        return job.with_attempt(progress=progress, timing=timing)
    cost_usd = None if reading.cost_pending else reading.cost_usd or job.attempt.cost_usd
    job = job.with_attempt(cost_usd=cost_usd, slot=False, cancel_at=None)
    if reading.state == "succeeded":
        timing = job.attempt.timing and replace(
            job.attempt.timing, by=round(job.age(now), 2), by_webhook=by_webhook
        )
        reads = COST_READS if reading.cost_pending else 0
        return job.with_result(output=output, links=links, save_at=now).with_attempt(
            timing=timing, cost_reads_left=reads, plan=None
        )
    if reading.state == "expired":
        message = reading.error_message or "The job finished, but the provider no longer has its result."
        return give_up(job, now, JobError("result_expired", message))
    message = reading.error_message or "The provider reported a failure and gave no reason."
    error = JobError(reading.error_code or "provider_failed", message) if reading.state == "failed" else None
    # Files that the job made before it stopped are paid for too, so it ends only once they are saved.
    if reading.files:
        job = job.with_result(links=links, save_at=now, ending=Ending(reading.state, error))
        return job.with_attempt(timing=None, plan=None)
    return end(job, reading.state, now, error)


def record_early_reading(
    job: Job, now: float, *, handle: Handle, reading: Reading, output: Blob | None, links: Blob | None
) -> Job:
    """Records a read by the workflow's Submit. The workflow goes on to save the result, so no chore must."""
    read = record_reading(job, now, handle=handle, reading=reading, output=output, links=links)
    if read is job or read.status != "running" or read.result.links is None:
        return read
    return expect_step(read.with_result(save_at=None), now)


def record_poll(
    job: Job,
    now: float,
    *,
    execution: str,
    number: int,
    seen: Reading | SlowDown | Unreadable,
    wait: int,
    output: Blob | None,
    links: Blob | None,
) -> Job:
    """Records the workflow's poll `number`. Only these polls count against the cap, or give the job up."""
    if not job.watched_by(execution) or job.attempt.handle is None or job.watch.polls >= number:
        return job
    if isinstance(seen, Reading):
        job = record_reading(job, now, handle=job.attempt.handle, reading=seen, output=output, links=links)
    job = job.with_watch(polls=number).with_attempt(polls=job.attempt.polls + 1)
    if job.status != "running":
        return job
    if job.result.links is not None:
        return expect_step(job.with_result(save_at=None), now)
    if isinstance(seen, Unreadable):
        job = job.with_watch(failures=job.watch.failures + 1).with_attempt(
            provider_status=seen.provider_status or job.attempt.provider_status,
            cost_usd=seen.cost_usd or job.attempt.cost_usd,
        )
        if job.watch.failures >= limits.FAILED_POLLS:
            code = _FAILURE_CODES.get(
                seen.kind, "provider_unreachable" if seen.unanswered else "provider_error"
            )
            message = f"{job.watch.failures} polls in a row failed. {seen.message}"
            return give_up(job, now, JobError(code, message))
    if job.attempt.deadline_at is not None and now >= job.attempt.deadline_at:
        message = f"The job had not finished after {job.request.deadline_seconds} seconds."
        return give_up(job, now, JobError("deadline", message))
    if number >= job.request.max_polls:
        message = f"The job did not finish within max_polls, which is {job.request.max_polls}."
        return give_up(job, now, JobError("poll_cap", message))
    return expect_step(job, now, wait)


def record_broken_poll(job: Job, now: float, *, execution: str, reason: str) -> Job:
    """Counts a step that AWS kept breaking as one failed poll, so that the execution goes on watching.

    Giving up at once would leave the job to the sweeper, which an outage can delay past a result's lifetime.
    """
    if not (job.watched_by(execution) and job.at_provider):
        return job
    job = job.with_watch(failures=job.watch.failures + 1)
    if job.watch.failures >= limits.FAILED_POLLS:
        return give_up(job, now, JobError("workflow_error", reason))
    return expect_step(job, now, job.watch.wait_seconds)


def is_no_news(before: Job, job: Job) -> bool:
    """Whether all that changed is what a poll notes of a job that is still running."""
    if job.watch.polls <= before.watch.polls or job.watch.execution != before.watch.execution:
        return False
    old = before.attempt
    return before == replace(job, watch=before.watch).with_attempt(
        polls=old.polls, provider_status=old.provider_status, progress=old.progress, timing=old.timing
    )


def give_up(job: Job, now: float, error: JobError) -> Job:
    if job.status == "gave_up":
        return job if job.error == error else replace(job, error=error)
    if job.status != "running":
        return job
    return move(job, "gave_up", now, error).with_attempt(timing=None, plan=None)


def execution_ended(job: Job, now: float, *, execution: str, how: str) -> Job:
    if not job.watched_by(execution):
        return job
    if job.status == "running":
        return give_up(job, now, JobError("workflow_stopped", f"The execution that polled this job {how}."))
    # Submit is safe to run again: it works out for itself whether it may still send.
    return new_watch(job, now)


def hand_over(job: Job, now: float, *, execution: str, wait: int) -> Job:
    """Passes the job to a new execution, which carries on this one's counts of polls and failures."""
    if not job.watched_by(execution):
        return job
    return new_watch(job, now + wait).with_watch(polls=job.watch.polls, failures=job.watch.failures)


def execution_alive(job: Job, now: float, *, execution: str) -> Job:
    return job.with_watch(check_at=now + 2 * GRACE_SECONDS) if job.watched_by(execution) else job


def record_files(job: Job, now: float, *, result: int, files: Blob | None, complete: bool) -> Job:
    if job.result.links is None or job.result_number != result:
        return job
    job = job.with_result(files=files)
    if not complete:
        return job
    if ending := job.result.ending:
        return end(job, ending.status, now, ending.error)
    return end(job.with_attempt(progress=1.0), "succeeded", now)


def record_unsavable(job: Job, now: float, *, result: int, error: JobError) -> Job:
    return give_up(job, now, error) if job.result_number == result else job


def record_cost(job: Job, now: float, *, cost_usd: str | None) -> Job:
    if not job.attempt.cost_reads_left:
        return job
    left = job.attempt.cost_reads_left - 1 if cost_usd is None else 0
    job = job.with_attempt(cost_usd=cost_usd, cost_reads_left=left, looked_at=now)
    return settle(job) if job.terminal else job
