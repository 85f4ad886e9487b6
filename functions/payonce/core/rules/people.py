"""What a person can ask for. Only these rules, and unattended.py's, ever lead to a second charge."""

from msgspec.structs import replace

from payonce.core import limits, owners
from payonce.core.errors import Rejected
from payonce.core.job import (
    ABANDONED,
    Attempt,
    Job,
    JobError,
    PastAttempt,
    Reservation,
    Result,
    Unattended,
    Unlinked,
    digest,
)
from payonce.core.outcomes import Accepted, CancelReply, Handle
from payonce.core.rules.due import DAY, look_interval
from payonce.core.rules.ids import is_linked, provider_job_ids
from payonce.core.rules.status import GRACE_SECONDS, end, end_unpaid, line_up, move, new_watch
from payonce.core.rules.submitting import record_accepted
from payonce.core.rules.upkeep import clear_content

# Each attempt stays in the item, which must stay small.
MAX_ATTEMPTS = 25

_ABANDONED = JobError(ABANDONED, "A person stopped following this job. The provider may have charged for it.")


def resume(job: Job, now: float) -> Job:
    if job.status == "running":
        return job
    _require(job, "resumed", "gave_up")
    job = move(job, "running", now).with_attempt(deadline_at=now + job.request.deadline_seconds)
    return new_watch(job, now + GRACE_SECONDS)


def key_hash(key: str | None) -> str:
    """Gives what a job stores of the Idempotency-Key of a retry or a resubmit."""
    return digest(key)[:16]


def check_attempts(so_far: int) -> None:
    if so_far >= MAX_ATTEMPTS:
        raise Rejected("too_many_attempts", f"A job has at most {MAX_ATTEMPTS} attempts.", status=409)


def require_attempt(current: int, seen: int | None) -> None:
    """Refuses a person's action if they decided on it while looking at another attempt."""
    if seen not in (None, current):
        raise Rejected("wrong_attempt", f"The job is at attempt {current}, not {seen}.", status=409)


def has_answered(job: Job, key: str | None, chain_id: str | None = None) -> bool:
    """Whether a retry or a resubmit with this Idempotency-Key has had its attempt.

    A key that was given for one chain says nothing about another chain that shares the step.
    """
    return key is not None and any(
        past.followed_by == key_hash(key) and (chain_id is None or past.followed_for in (None, chain_id))
        for past in job.attempts
    )


def pay_again(
    job: Job,
    now: float,
    *,
    attempt: int,
    resubmit: bool,
    key: str | None,
    reservation: Reservation,
    needs_slot: bool,
    chain_id: str | None = None,
) -> Job:
    if resubmit:
        require_resolvable(job, now, attempt)
    else:
        _require(job, "retried", "failed", attempt=attempt)
    if job.request.order is None or job.request.inputs_gone or not job.request.has_input:
        raise Rejected(
            "request_gone", "This job's request or upload is not stored, so it cannot be sent.", status=409
        )
    check_attempts(job.attempt.number)
    job = next_attempt(job, now, reservation, followed_by=key and key_hash(key), followed_for=chain_id)
    return line_up(job, now, needs_slot=needs_slot)


def next_attempt(
    job: Job,
    now: float,
    reservation: Reservation,
    *,
    followed_by: str | None = None,
    followed_for: str | None = None,
) -> Job:
    """Starts a new attempt, and keeps the present one as a past attempt with the job's status and error."""
    old = job.attempt
    past = PastAttempt(
        number=old.number,
        status=job.status,
        ended_at=now,
        provider_job_id=job.provider_job_id,
        error=job.error,
        cost_usd=old.cost_usd,
        hook_token=old.hook_token,
        followed_by=followed_by,
        followed_for=followed_for,
        provider=old.provider,
        reservation=old.reservation,
        endpoint=old.endpoint,
        fallback=old.fallback,
    )
    fresh = Attempt(
        number=old.number + 1,
        provider=old.provider,
        endpoint=old.endpoint,
        fallback=old.fallback,
        unattended=replace(old.unattended, fall_back_at=None, resubmit_at=None),
        queued_at=now,
        reservation=reservation,
    )
    return replace(job, attempt=fresh, result=Result(), attempts=(*job.attempts, past))


def adopt(job: Job, now: float, *, attempt: int, handle: Handle) -> Job:
    require_resolvable(job, now, attempt)
    if handle.id in provider_job_ids(job):
        raise Rejected("provider_job_taken", "That id belongs to an earlier attempt at this job.", status=409)
    job = record_accepted(job, now, attempt=attempt, accepted=Accepted(handle))
    return job.with_watch(check_at=now + GRACE_SECONDS)


def unlink(job: Job, now: float, *, provider_job_id: str) -> Job:
    """Undoes a mistaken link. The attempt is in doubt again, and the id is free for its real job."""
    past = next((it for it in job.attempts if it.provider_job_id == provider_job_id), None)
    if past is None and provider_job_id != job.provider_job_id:
        if any(it.provider_job_id == provider_job_id for it in job.unlinked):
            return job
        raise Rejected("not_linked", "No attempt at this job has that provider_job_id.", status=409)
    if len(job.unlinked) >= MAX_ATTEMPTS:
        raise Rejected("too_many_unlinks", f"A job can be unlinked {MAX_ATTEMPTS} times.", status=409)
    error = JobError(
        "unlinked", "An admin unlinked the provider's job. The provider may or may not have this one."
    )
    if past:
        # A past attempt failed or was abandoned, so it has no files to move.
        noted = Unlinked(
            past.number, provider_job_id, now, "", moved_at=now + limits.FUNCTION_SECONDS["save"]
        )
        doubted = replace(past, status="unconfirmed", provider_job_id=None, error=error, cost_usd=None)
        attempts = tuple(doubted if it is past else it for it in job.attempts)
        return replace(
            job.with_unattended(fallback_after=None), attempts=attempts, unlinked=(*job.unlinked, noted)
        )
    if not is_linked(job):
        message = "The provider itself gave that id for this job's request, so it cannot be unlinked."
        raise Rejected("not_linked", message, status=409)
    old = job.attempt
    in_doubt = Attempt(
        number=old.number,
        provider=old.provider,
        endpoint=old.endpoint,
        fallback=old.fallback,
        queued_at=old.queued_at,
        slot=old.slot,
        slot_shard=old.slot_shard,
        reservation=old.reservation and replace(old.reservation, settled_micros=None),
        busy_since=old.busy_since,
        refusals=old.refusals,
        hook_token=old.hook_token,
    )
    noted = Unlinked(old.number, provider_job_id, now, job.subfolder)
    job = replace(job, attempt=in_doubt, result=Result(), unlinked=(*job.unlinked, noted))
    return end(job, "failed", now, _ABANDONED) if job.erasure else move(job, "unconfirmed", now, error)


def abandon(job: Job, now: float, *, attempt: int) -> Job:
    if job.status != "gave_up" or job.attempt.number != attempt:
        require_resolvable(job, now, attempt)
    return end(job.with_attempt(cost_reads_left=0), "failed", now, _ABANDONED)


def require_resolvable(job: Job, now: float, attempt: int) -> None:
    if job.leased(now):
        raise Rejected(
            "claim_in_progress", "The request may be on its way right now. Try again shortly.", status=409
        )
    _require(job, "resolved", "unconfirmed", attempt=attempt)


def ask_cancel(job: Job, now: float, *, may_ask_provider: bool) -> Job:
    if job.status == "queued":
        return end_unpaid(job, "canceled", now)
    if job.status == "submitting":  # Even if the provider cannot cancel, no fallback or resubmit may follow.
        job = job.with_attempt(unattended=Unattended())
    if not may_ask_provider:
        return job
    if job.status == "submitting":
        return job.with_attempt(cancel_requested=True)
    if job.at_provider:
        return job.with_attempt(cancel_requested=True, cancel_at=now + GRACE_SECONDS)
    return job


def record_cancel_reply(job: Job, now: float, *, handle: Handle, reply: CancelReply) -> Job:
    if not job.at_provider or job.provider_job_id != handle.id:
        return job
    if reply.outcome == "confirmed":
        return end(job, "canceled", now)
    if reply.send_again and (waited := now - job.status_at) < limits.LOOK_DAYS * DAY:
        return job.with_attempt(cancel_at=now + look_interval(waited, None))
    return job.with_attempt(cancel_at=None, cancel_requested=reply.outcome == "requested")


def begin_erasure(job: Job, now: float, *, folder: str) -> Job:
    """Clears the user's content from the item at once. The files follow, and the key stays spent."""
    if not job.terminal:
        raise Rejected(
            "job_not_ended", f"The job is {job.status}; only an ended job can be erased.", status=409
        )
    if job.erasure:
        return job
    # A provider's message may quote the prompt, so it is removed from every place that holds one.
    attempts = tuple(replace(past, error=_without_text(past.error)) for past in job.attempts)
    ending = job.result.ending and replace(job.result.ending, error=None)
    job = job.with_result(ending=ending, lost=None)
    job = replace(clear_content(job, now), error=_without_text(job.error), attempts=attempts)
    return replace(job, erasure="pending", erased_folder=folder)


def disown(job: Job, now: float) -> Job:
    """Takes an erased job from its user, who is being erased. Its id alone then keeps the key spent."""
    return replace(job, owner=owners.erased(job.owner), key=job.id, tags={}, tier=None)


def _without_text(error: JobError | None) -> JobError | None:
    return error and JobError(error.code, "Erased.")


def _require(job: Job, verb: str, status: str, *, attempt: int | None = None) -> None:
    if job.status != status:
        raise Rejected(
            "wrong_status", f"The job is {job.status}; only {status} jobs can be {verb}.", status=409
        )
    require_attempt(job.attempt.number, attempt)
