"""Watching a job at its provider. The workflow, webhooks and the sweeper all look through here."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from payonce.core import inline_files, limits
from payonce.core.errors import TransientError
from payonce.core.job import Blob, Job, JobError
from payonce.core.outcomes import Handle, Reading, SlowDown, Unreadable
from payonce.core.pacing.waits import next_wait
from payonce.core.rules import upkeep, watching
from payonce.jobs import pausing, pricing, purchases, stored_replies
from payonce.jobs.pace import learn_from
from payonce.jobs.services import Services
from payonce.store.blobs import records_prefix
from payonce_wire import media_types

Seen = Reading | SlowDown | Unreadable


def removed(name: str) -> str:
    return f"payonce.toml no longer has the provider {name}. To reach its jobs, put it back."


def read_result(svc: Services, job: Job) -> Seen:
    """Reads the job at its provider, and judges the result by the preset's `needs_files`.

    The preset is taken as it is now, so that correcting its `needs_files` lets a paid job go on.
    """
    assert job.attempt.handle
    preset = svc.config.presets.get(job.attempt_preset or "")
    return read(svc, job.provider, job.attempt.handle, preset.needs_files if preset else None, job)


def read(
    svc: Services, name: str, handle: Handle, needs_files: bool | None = None, job: Job | None = None
) -> Seen:
    """Reads the provider's job. A stored reply needs our `job` too, whose input says what was asked for."""
    if svc.config.find_provider(name) is None:
        return Unreadable("other", removed(name))
    provider = svc.provider(name).needing_files(needs_files)
    if handle.reply:
        purchase = job and purchases.of_job(svc, job)
        reply = stored_replies.read(svc, handle.reply)
        stored = provider.read_answer(reply, handle.endpoint, purchase.input if purchase else None)
        if purchase and isinstance(stored, Reading) and stored.usage and stored.cost_usd is None:
            stored = replace(stored, cost_usd=pricing.cost_of_usage(svc.config, purchase, stored.usage))
        if not provider.description.is_polled or (isinstance(stored, Reading) and stored.state != "running"):
            return stored
    credentials = svc.credentials(name)
    seen = provider.read(handle, credentials)
    if isinstance(seen, Unreadable) and seen.kind == "auth":
        rotated = svc.credentials(name, fresh=True)
        if rotated != credentials:
            return provider.read(handle, rotated)
    return seen


def _keep_result(svc: Services, job: Job, seen: Seen) -> tuple[Blob | None, Blob | None]:
    """Stores a result's output and links at once, since the provider may not show them again."""
    if not (isinstance(seen, Reading) and (seen.state == "succeeded" or seen.files)):
        return None, None
    output = None if seen.output is None else svc.blobs.put(job.id, "output", seen.output)
    files = [replace(file, data=None, content=None) for file in seen.files]
    for position, file in enumerate(seen.files):
        if (file.data or file.content) and len(files) <= limits.RESULT_FILES:
            key = f"{records_prefix(job.id)}inline-{job.attempt.number}-{position + 1}"
            svc.home.results.write(key, inline_files.chunks_of(file), media_types.UNKNOWN)
            files[position] = replace(files[position], key=key)
    return output, svc.blobs.put(job.id, "links", files, as_record=any(file.key for file in files))


def look(svc: Services, job: Job, *, by_webhook: bool = False) -> Job:
    """Reads the job at its provider once, without counting that as a poll."""
    return record(svc, job, read_result(svc, job), partial(watching.record_reading, by_webhook=by_webhook))


def record(svc: Services, job: Job, seen: Seen, rule: Callable[..., Job] = watching.record_reading) -> Job:
    assert job.attempt.handle
    if not isinstance(seen, Reading):
        return job
    pausing.note_read(svc, job, seen)
    output, links = _keep_result(svc, job, seen)
    return svc.jobs.change(job, rule, handle=job.attempt.handle, reading=seen, output=output, links=links)


def read_cost(svc: Services, job: Job) -> Job:
    """Reads the job again to record its cost, which some providers state a little after the result."""
    assert job.attempt.handle
    seen = read_result(svc, job)
    return svc.jobs.change(
        job, watching.record_cost, cost_usd=seen.cost_usd if isinstance(seen, Reading) else None
    )


def poll(svc: Services, job: Job, execution: str, number: int, retries: int) -> Job:
    """Makes the workflow's poll `number`, which is one read of the provider and one write."""
    assert job.attempt.handle
    if svc.config.find_provider(job.provider) is None:
        return svc.jobs.change(job, watching.give_up, JobError("unknown_provider", removed(job.provider)))
    seen = read_result(svc, job)
    # A reply that says when to come back goes through the Wait, since Retry could not obey it.
    if seen.hint is None and isinstance(seen, Unreadable) and seen.kind == "transient":
        if retries < limits.POLL_RETRIES:
            raise TransientError(seen.message)
        if retries > limits.POLL_RETRIES:
            # Lambda's throttling used up the retries, so this one bad read does not count as a failed poll.
            seen = SlowDown()
    pausing.note_read(svc, job, seen)
    job = discount_absence(svc, job)
    provider, now = svc.config.provider(job.provider), svc.clock.now()
    wait = next_wait(
        provider.polling,
        age=job.age(now),
        polls=number,
        max_polls=job.request.max_polls,
        seconds_left=(job.attempt.deadline_at or now) - now,
        hint=seen.hint,
        lifetime=provider.description.result_lifetime_seconds,
        plan=job.attempt.plan,
        quickest=svc.home.quickest_poll_seconds,
        is_healthy=isinstance(seen, Reading),
    )
    output, links = _keep_result(svc, job, seen)
    timing = job.attempt.timing
    job, changed = svc.jobs.try_change(
        job,
        watching.record_poll,
        execution=execution,
        number=number,
        seen=seen,
        wait=wait,
        output=output,
        links=links,
    )
    if changed and job.status == "gave_up":
        # A job that gave up is learned from too, or the history would lack the slowest jobs.
        learn_from(svc, job, timing)
    return job


def discount_absence(svc: Services, job: Job) -> Job:
    return job if svc.home.in_cloud else svc.jobs.change(job, upkeep.discount_absence)
