"""Changes that leave a job's status alone: webhooks, looks, slots, notices and cleaning up."""

from msgspec.structs import replace

from payonce.core import limits
from payonce.core.job import InputFile, Job, Notice, PendingWebhook, Unlinked
from payonce.core.rules import ids

# A shorter delay only means a busy machine, and is not worth a write.
_LATE_SECONDS = 5


def record_webhook(job: Job, now: float, *, webhook: PendingWebhook) -> Job:
    """Notes a webhook on the job, for a chore to act on.

    A repeat of a pending webhook is dropped, and an attempt takes only a few, which bounds what a flood can
    cost.
    """
    attempt, found = webhook.attempt, webhook.provider_job_id
    if webhook in job.pending_webhooks:
        return job
    if job.attempt.webhooks_taken >= limits.WEBHOOKS_PER_ATTEMPT:
        # An attempt's first id is kept even past that limit.
        if found and all(it.attempt != attempt for it in job.reported_ids):
            return ids.keep_reported(job, now, attempt=attempt, found=found, source="webhook")
        return job
    if not (
        (attempt == job.attempt.number and job.at_provider) or (found and ids.is_news(job, attempt, found))
    ):
        return job
    return replace(job, pending_webhooks=(webhook, *job.pending_webhooks)).with_attempt(
        webhooks_taken=job.attempt.webhooks_taken + 1
    )


def take_webhook(job: Job, now: float, *, webhook: PendingWebhook) -> Job:
    if webhook not in job.pending_webhooks:
        return job
    if found := webhook.provider_job_id:
        job = ids.keep_reported(job, now, attempt=webhook.attempt, found=found, source="webhook")
    return replace(job, pending_webhooks=tuple(it for it in job.pending_webhooks if it != webhook))


def record_look(job: Job, now: float, *, busy_for: float = 0) -> Job:
    """Notes a read of a job that needs a person. `busy_for` puts off the next while this one goes on."""
    return job.with_attempt(looked_at=now + busy_for) if job.needs_attention else job


def begin_save(job: Job, now: float, *, lifetime: int | None) -> Job:
    """Notes that a chore is saving the result.

    If it fails, the workflow's Save tries again, or else the next look at a `gave_up` job does.
    """
    longest = limits.FUNCTION_SECONDS["save"]
    # Two saves at once are harmless, and waiting out one that was killed could outlast the result.
    busy_for = min(longest, lifetime / 4) if lifetime else longest
    return record_look(job.with_result(save_at=None), now, busy_for=busy_for)


def free_slot(job: Job, now: float) -> Job:
    return job.with_attempt(slot=False) if job.attempt.slot and job.needs_attention else job


def record_follower(job: Job, now: float) -> Job:
    return job if job.followed else replace(job, followed=True)


def record_announced(job: Job, now: float, *, notices: tuple[Notice, ...]) -> Job:
    return replace(job, notices=tuple(notice for notice in job.notices if notice not in notices))


def record_moved_out(job: Job, now: float, *, unlinked: Unlinked, began_at: float) -> Job:
    moved = tuple(replace(it, moved_at=began_at) if it == unlinked else it for it in job.unlinked)
    return replace(job, unlinked=moved)


def record_inputs_gone(job: Job, now: float, *, seen: Job) -> Job:
    """Notes that the files are deleted, unless a new attempt or a new upload has taken them up meanwhile."""
    has, had = ((it.attempt.number, it.request.inputs, it.request.inputs_restored_at) for it in (job, seen))
    return job.with_request(inputs_gone=True) if has == had else job


def restore_inputs(job: Job, now: float, *, inputs: tuple[InputFile, ...]) -> Job:
    """Takes up files that were uploaded again, so that they serve a retry and are deleted in their turn."""
    if not job.request.inputs_gone:
        return job
    return job.with_request(inputs=inputs, inputs_gone=False, inputs_restored_at=now)


def finish_erasure(job: Job, now: float) -> Job:
    return replace(job, erasure="done", has_records=False).with_request(
        inputs=() if job.request.inputs_gone else job.request.own_files
    )


def clear_content(job: Job, now: float) -> Job:
    """Clears the user's content from an ended job, whether or not it is held in a blob."""
    if not job.terminal:
        return job
    job = job.with_request(order=None, summary=None, metadata=None, file_names={}, download_name=None)
    return job.with_result(output=None, files=None)


def discount_absence(job: Job, now: float) -> Job:
    """Extends the job's time limits by the time that the machine spent asleep, off or offline.

    That time counts against neither the deadline nor the wait for a busy provider.
    """
    away = now - (job.watch.next_step_at or now)
    if away < _LATE_SECONDS:
        return job
    return job.with_watch(next_step_at=now).with_attempt(
        deadline_at=job.attempt.deadline_at and job.attempt.deadline_at + away,
        busy_since=job.attempt.busy_since and job.attempt.busy_since + away,
    )


def forget_the_future(job: Job, now: float) -> Job:
    """Moves the times of past events back to now, if setting the clock back has left them in the future."""
    if job.updated_at < now + limits.CLOCK_ERROR_SECONDS:
        return job

    def past(moment: float | None) -> float | None:
        return moment and min(moment, now)

    job = replace(
        job,
        updated_at=now,
        status_at=min(job.status_at, now),
        tell_at=past(job.tell_at),
        notices=tuple(replace(notice, at=min(notice.at, now)) for notice in job.notices),
        chain=job.chain and replace(job.chain, advance_at=past(job.chain.advance_at)),
    )
    job = job.with_attempt(looked_at=past(job.attempt.looked_at), cancel_at=past(job.attempt.cancel_at))
    return job.with_result(save_at=past(job.result.save_at)).with_watch(check_at=past(job.watch.check_at))
