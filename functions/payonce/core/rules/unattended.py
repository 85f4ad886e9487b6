"""What payonce.toml can ask for in a person's place: another provider, or another attempt after a doubt."""

import math

from msgspec.structs import replace

from payonce.core.job import Job, JobError, Reservation, Sent, Unattended
from payonce.core.presets import Preset
from payonce.core.rules.people import MAX_ATTEMPTS, next_attempt
from payonce.core.rules.status import expect_step, line_up
from payonce.core.rules.submitting import doubt

# While a resubmit is awaited, the job is looked for at its provider this often.
_LOOK_SECONDS = 30


def pinned(preset: Preset, *, has_fallback: bool) -> Unattended:
    again = preset.on_unconfirmed
    return Unattended(
        fallback_after=preset.fallback_after_seconds if has_fallback else None,
        resubmit_after=again.resubmit_after_seconds if again else 0,
        resubmits_left=again.max_resubmits if again else 0,
    )


def may_fall_back(job: Job) -> bool:
    allowed = job.attempt.unattended.fallback_after is not None and job.attempt.number < MAX_ATTEMPTS
    return allowed and not job.attempt.cancel_requested and not (job.attempt.sent and job.attempt.sent.doubt)


def has_waited_enough(job: Job, now: float) -> bool:
    """Whether the job may now leave a provider that turned it away, or that is paused."""
    policy = job.attempt.unattended
    if job.status != "queued" or not may_fall_back(job):
        return False
    if job.attempt.waiting:
        return now >= job.attempt.queued_at + (policy.fallback_after or 0)
    return policy.fall_back_at is not None and now >= policy.fall_back_at


def fall_back(
    job: Job,
    now: float,
    *,
    why: JobError,
    name: str,
    preset: Preset,
    endpoint: str | None,
    has_fallback: bool,
    reservation: Reservation,
    needs_slot: bool,
) -> Job:
    """Moves the job to its fallback. The caller has made sure that it is unpaid."""
    held = job.attempt.reservation
    job = replace(job, status="failed", error=why, pending_webhooks=()).with_attempt(
        cost_usd="0.00",
        reservation=held and replace(held, settled_micros=0, moved=True),
    )
    job = next_attempt(job, now, reservation).with_attempt(
        provider=preset.provider,
        endpoint=endpoint,
        fallback=name,
        unattended=pinned(preset, has_fallback=has_fallback),
    )
    return _set_off(job, now, needs_slot)


def may_resubmit(job: Job) -> bool:
    """Whether `on_unconfirmed` allows another attempt.

    It does not while any reported id may be this attempt's, since the provider then very likely has the job.
    """
    number = job.attempt.number
    named = [it for it in job.pending_webhooks if it.provider_job_id and it.attempt == number]
    allowed = job.attempt.unattended.resubmits_left > 0 and number < MAX_ATTEMPTS
    reported = any(it.attempt == number for it in job.reported_ids)
    return job.status == "submitting" and allowed and not (named or reported or job.attempt.cancel_requested)


def is_time_to_resubmit(job: Job, now: float) -> bool:
    return job.attempt.unattended.resubmit_at is not None and now >= job.attempt.unattended.resubmit_at


def await_resubmit(job: Job, now: float, *, execution: str, sent: Sent) -> Job:
    """Has a job in doubt wait for its automatic resubmit. It stays `submitting`, since it needs no person."""
    if not _is_in_doubt(job, execution, sent):
        return job
    at = job.attempt.unattended.resubmit_at or now + job.attempt.unattended.resubmit_after
    job = doubt(job).with_attempt(claim=None).with_unattended(resubmit_at=at)
    return expect_step(job, now, max(0, min(math.ceil(at - now), _LOOK_SECONDS)))


def resubmit(
    job: Job, now: float, *, execution: str, sent: Sent, reservation: Reservation, needs_slot: bool
) -> Job:
    if not _is_in_doubt(job, execution, sent):
        return job
    why = f"The provider may have charged for this attempt. `on_unconfirmed` started another. {sent.doubt}"
    job = replace(job, status="unconfirmed", error=JobError("submit_unconfirmed", why))
    job = job.with_unattended(resubmits_left=job.attempt.unattended.resubmits_left - 1)
    return _set_off(next_attempt(job, now, reservation), now, needs_slot)


def _is_in_doubt(job: Job, execution: str, sent: Sent) -> bool:
    return may_resubmit(job) and job.watch.execution == execution and job.attempt.sent == sent


def _set_off(job: Job, now: float, needs_slot: bool) -> Job:
    """Queues the new attempt. Submit cannot start an execution, so a chore is made due to do that."""
    job = line_up(replace(job, status="queued"), now, needs_slot=needs_slot)
    return job if needs_slot else job.with_watch(check_at=now)
