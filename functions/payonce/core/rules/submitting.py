"""From `queued` to the provider's acceptance: the rules that keep one key to one charge."""

import math

from msgspec.structs import replace

from payonce.core import owners
from payonce.core.job import Blob, Claim, Job, JobError, SecondCharge, Sent, Timing, digest
from payonce.core.outcomes import Accepted, RefusalKind, Refused
from payonce.core.pacing.plan import PollPlan
from payonce.core.request import Order
from payonce.core.rules.ids import provider_job_ids
from payonce.core.rules.status import GRACE_SECONDS, end_unpaid, expect_step, move, new_watch

LOST_HOLDER = "The function that was sending the request stopped before it recorded the response."
# These refusals are about the account and not the request, so the job waits until a person has cleared them.
PAUSING: tuple[RefusalKind, ...] = ("funds", "auth", "quota")


def admit(job: Job, now: float, *, provider: str, take_slot: bool, shard: int | None = None) -> Job:
    # The job may have fallen back to another provider meanwhile.
    if not job.attempt.waiting or job.provider != provider:
        return job
    job = job.with_attempt(waiting=False, line=None, slot=take_slot, slot_shard=shard)
    # The job's time in the line does not count as time for which the provider was busy.
    if job.attempt.busy_since is not None:
        job = job.with_attempt(busy_since=now)
    return new_watch(job, now + GRACE_SECONDS)


def give_slot_back(job: Job, now: float) -> Job:
    """Frees the slot of a job that nobody is about to send. An unsent one keeps its place in the line.

    One whose answer was lost may be at its provider, so it stays `submitting`.
    """
    if not job.attempt.slot or job.leased(now):
        return job
    if job.status == "submitting":
        return job.with_attempt(slot=False)
    return _back_in_line(job, None) if job.status == "queued" else job


def hold(job: Job, now: float, *, execution: str, line: str | None) -> Job:
    """Has the job wait out a pause with no execution, in its model's `line` or else its provider's."""
    return _back_in_line(job, line) if job.status == "queued" and job.watch.execution == execution else job


def _back_in_line(job: Job, line: str | None) -> Job:
    return job.with_attempt(waiting=True, line=line, slot=False).with_watch(execution=None, check_at=None)


def stop_waiting(job: Job, now: float, *, patience: int) -> Job:
    """Fails an end user's job that has waited in line for `patience` seconds.

    The user will have left by then, so the job must not be bought when the pause ends.
    """
    if not (
        job.attempt.waiting and owners.is_end_user(job.owner) and now - job.attempt.queued_at >= patience
    ):
        return job
    message = f"The provider was not taking jobs, and this one had waited for {patience} seconds."
    return end_unpaid(job, "failed", now, JobError("provider_busy", message))


def claim_submit(
    job: Job, now: float, *, execution: str, token: str, lease: int | None, request: Blob, hook: str | None
) -> Job:
    """Takes the right to send for the first time. It is stored, with the bytes, before anything is sent."""
    if job.status != "queued" or job.watch.execution != execution:
        return job
    claim = Claim(token, lease and now + lease)
    job = move(job, "submitting", now).with_attempt(claim=claim, sent=Sent(request, now), hook_token=hook)
    return expect_step(job, now)


def claim_resend(job: Job, now: float, *, execution: str, token: str, lease: int | None, sent: Sent) -> Job:
    """Takes the right to send the stored bytes again, under a key that the provider honours."""
    if job.status != "submitting" or job.watch.execution != execution or job.leased(now):
        return job
    if job.attempt.sent != sent or job.attempt.cancel_requested:
        return job
    return expect_step(doubt(job).with_attempt(claim=Claim(token, lease and now + lease)), now)


def doubt(job: Job, reason: str | None = None) -> Job:
    """Marks the request as possibly being at the provider, after which the job never takes a fallback."""
    assert job.attempt.sent
    sent = replace(job.attempt.sent, doubt=reason or job.attempt.sent.doubt or LOST_HOLDER)
    return job.with_attempt(sent=sent).with_unattended(fallback_after=None)


def holds(job: Job, token: str) -> bool:
    return job.status == "submitting" and job.attempt.claim is not None and job.attempt.claim.token == token


def is_sending(job: Job, execution: str, token: str) -> bool:
    """Whether this caller is the sender.

    It may have no claim yet, since a file's upload can be refused first.
    """
    return holds(job, token) or (job.status == "queued" and job.watch.execution == execution)


def record_unknown(job: Job, now: float, *, token: str, reason: str, wait: int) -> Job:
    if not holds(job, token) or job.attempt.sent is None:
        return job
    return expect_step(doubt(job, reason).with_attempt(claim=None), now, wait)


def record_refused(
    job: Job,
    now: float,
    *,
    execution: str,
    token: str,
    refusal: Refused,
    wait: int,
    patience: int | None,
    line: str | None = None,
) -> Job:
    """Records that the provider refused a submit, so that the job is sent again, waits in line or ends.

    `patience` is how many seconds a busy provider is waited for. It is None where the refusal may be our own
    lack of a network, which fails no job.
    """
    if not is_sending(job, execution, token):
        return job
    if refusal.second_hand:
        job = job.with_unattended(fallback_after=None)
    if job.attempt.sent and job.attempt.sent.doubt:
        # This request made no job, but an earlier one still may have.
        sent = replace(job.attempt.sent, refused=refusal.kind != "busy")
        return expect_step(job.with_attempt(claim=None, sent=sent), now, wait)
    if job.attempt.cancel_requested:
        return end_unpaid(job, "canceled", now)
    if refusal.kind in PAUSING:
        job = job.with_attempt(refusals=job.attempt.refusals + 1)
        return _back_in_line(_turned_away(job, now, refusal, busy_since=now), line)
    if refusal.kind != "busy":
        return end_unpaid(job, "failed", now, JobError(refusal.code, refusal.message))
    busy_since = now if job.attempt.busy_since is None or patience is None else job.attempt.busy_since
    if patience is not None and now - busy_since >= patience:
        message = f"The provider accepted no job for {patience} seconds. Its last response: {refusal.message}"
        return end_unpaid(job, "failed", now, JobError("provider_busy", message))
    job = _turned_away(job, now, refusal, busy_since)
    if (after := job.attempt.unattended.fallback_after) is not None:
        at = job.attempt.unattended.fall_back_at or now + after
        job = job.with_unattended(fall_back_at=at)
        wait = min(wait, math.ceil(at - now)) if at >= now else wait
    return expect_step(job, now, wait)


def _turned_away(job: Job, now: float, refusal: Refused, busy_since: float) -> Job:
    job = move(job, "queued", now, JobError(refusal.code, refusal.message))
    webhooks = tuple(webhook for webhook in job.pending_webhooks if webhook.attempt != job.attempt.number)
    return replace(job, pending_webhooks=webhooks).with_attempt(claim=None, sent=None, busy_since=busy_since)


def fail_unsent(job: Job, now: float, *, execution: str, error: JobError) -> Job:
    if job.status != "queued" or job.watch.execution != execution:
        return job
    return end_unpaid(job, "failed", now, error)


def mark_unconfirmed(job: Job, now: float, *, execution: str, sent: Sent) -> Job:
    if job.status != "submitting" or job.watch.execution != execution or job.attempt.sent != sent:
        return job
    message = "The provider may or may not have this job, and it will not be sent again unless you ask. "
    if job.attempt.hook_token:
        message += "If it does, its webhook should settle this when the job ends, so wait that long first. "
    message += sent.doubt or LOST_HOLDER
    return move(doubt(job), "unconfirmed", now, JobError("submit_unconfirmed", message))


def record_accepted(
    job: Job,
    now: float,
    *,
    attempt: int,
    accepted: Accepted,
    wait: int = 1,
    plan: PollPlan | None = None,
    timing: Timing | None = None,
) -> Job:
    """Stores a provider's id, whoever brings it and however late. No id is ever dropped."""
    found = accepted.handle.id
    if found in provider_job_ids(job):
        return job
    job = replace(job, reported_ids=tuple(it for it in job.reported_ids if it.provider_job_id != found))
    if attempt != job.attempt.number or job.status not in ("submitting", "unconfirmed"):
        return replace(job, second_charges=(*job.second_charges, SecondCharge(attempt, found)))
    unwatched = job.status == "unconfirmed"
    job = move(job, "running", now).with_attempt(
        claim=None,
        sent=None,
        handle=accepted.handle,
        provider_status=accepted.provider_status,
        accepted_at=now,
        deadline_at=now + job.request.deadline_seconds,
        plan=plan,
        timing=timing,
        cancel_at=now if job.attempt.cancel_requested else None,
    )
    return new_watch(job, now) if unwatched else expect_step(job, now, wait)


def provider_key(deployment: str, job: Job) -> str:
    """Makes the idempotency key that the provider is sent.

    It is made only of what the caller would send again, so it is the same even if our record is lost. It
    changes after a refusal that pauses, since a provider may replay that refusal for the same key even after
    a top-up.
    """
    parts = [deployment, job.owner, job.key, job.request.fingerprint, job.attempt.number]
    return "payonce-" + digest(*parts, *filter(None, [job.attempt.refusals]))[:48]


def callers_key(job: Job, order: Order) -> str | None:
    """Gives the key that a caller's own poller sent.

    It is used until the provider has answered it with an id.
    """
    return None if provider_job_ids(job) else order.provider_key
