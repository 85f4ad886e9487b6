"""What a person can do to a job: resume it, accept its files, pay for it again, or cancel it."""

from msgspec.structs import replace

from payonce.core.errors import Rejected
from payonce.core.job import Job
from payonce.core.outcomes import CancelReply, Handle, Reading
from payonce.core.rules import people, results, upkeep
from payonce.jobs import caps, executions, inputs, purchases, watch
from payonce.jobs.results import files_of
from payonce.jobs.services import Services

_FINISHED = CancelReply("refused", "The job has already finished, and its result is kept.")
_NOT_SEEN = CancelReply(
    "requested",
    "The cancel was not sent yet, because the job could not be read and a cancel would erase a finished "
    "result. It is sent once a poll shows that the job is unfinished.",
    send_again=True,
)


def resume(svc: Services, job: Job) -> Job:
    return executions.start_soon(svc, svc.jobs.change(job, people.resume))


def accept_files(svc: Services, job: Job, *, attempt: int) -> Job:
    """Takes the downloads that are in doubt for the result, on a person's word. Save then ends the job."""
    files = files_of(svc, job) if job.status == "gave_up" else []
    if not any(file.tries for file in files):
        raise Rejected("wrong_status", f"The job is {job.status}, and has no file in doubt.", status=409)
    marked = [replace(file, accepted=True) if file.tries else file for file in files]
    accepted = svc.blobs.put(job.id, "files", marked, as_record=True)
    job = svc.jobs.change(
        job, results.accept_files, attempt=attempt, seen=job.result.files, accepted=accepted
    )
    return executions.start_soon(svc, job)


def pay_again(
    svc: Services,
    job: Job,
    *,
    attempt: int | None,
    key: str | None,
    resubmit: bool,
    chain_id: str | None = None,
) -> tuple[Job, bool]:
    """Starts an attempt after a failure or in place of one in doubt.

    It also says whether this call did so.
    """
    if people.has_answered(job, key, chain_id):
        return executions.start_soon(svc, job), False
    seen = attempt or job.attempt.number
    needs_slot = svc.config.provider(job.provider).account.has_slots
    svc.home.check_can_start(job.provider)
    reservation = caps.reserve(svc, job.owner, job.tier, purchases.of_job(svc, job), attempt=seen + 1)
    files = inputs.uploaded_again(svc, job)

    def once(job: Job, now: float) -> Job:
        if people.has_answered(job, key, chain_id):
            return job
        job = upkeep.restore_inputs(job, now, inputs=files) if files else job
        return people.pay_again(
            job,
            now,
            attempt=seen,
            resubmit=resubmit,
            key=key,
            reservation=reservation,
            needs_slot=needs_slot,
            chain_id=chain_id,
        )

    with caps.counting_caps(svc):
        job, started = svc.jobs.try_change(job, once)
    return executions.start_soon(svc, job), started


def cancel(svc: Services, job: Job, *, force: bool) -> tuple[Job, CancelReply]:
    """Cancels as far as is safe, and says what was achieved. A result that was paid for is never given up."""
    mode = _cancel_mode(svc, job)
    may_ask = mode == "safe" or (mode == "destructive" and force)
    job = svc.jobs.change(job, people.ask_cancel, may_ask_provider=may_ask)
    if job.status == "canceled":
        return job, CancelReply("confirmed")
    if job.status == "unconfirmed":
        return job, CancelReply(
            "refused", "We do not know whether the provider has this job. Resolve it first."
        )
    if job.terminal:
        return job, CancelReply("refused", f"The job has already {job.status}.")
    if job.result.links is not None:
        return job, _FINISHED
    if mode == "removed":
        return job, CancelReply("refused", watch.removed(job.provider))
    if mode == "none":
        return job, CancelReply("refused", f"{job.provider} has no way to cancel a job.")
    if not may_ask:
        reason = f"At {job.provider}, a cancel erases a result that has just finished, so it must be forced."
        return job, CancelReply("refused", reason, needs_force=True)
    if job.status == "submitting":
        return job, CancelReply(
            "requested", "The request is on its way. The cancel follows once it has an id."
        )
    return pass_cancel_on(svc, job)


def pass_cancel_on(svc: Services, job: Job) -> tuple[Job, CancelReply]:
    handle = job.attempt.handle
    assert handle
    job, reply = _ask_provider(svc, job, handle)
    job = svc.jobs.change(job, people.record_cancel_reply, handle=handle, reply=reply)
    if job.status == "canceled":
        return job, CancelReply("confirmed")
    if job.status == "failed":
        return job, CancelReply("refused", "The job has already failed.")
    return job, reply if job.at_provider else _FINISHED


def _ask_provider(svc: Services, job: Job, handle: Handle) -> tuple[Job, CancelReply]:
    if (mode := _cancel_mode(svc, job)) == "removed":
        return job, CancelReply("requested", watch.removed(job.provider), send_again=True)
    credentials = svc.credentials(job.provider)
    # Nothing may come between this read and a destructive cancel, since the job may finish at any moment.
    if mode == "destructive":
        seen = watch.read_result(svc, job)
        if not isinstance(seen, Reading):
            return job, _NOT_SEEN
        if seen.state != "running":
            return watch.record(svc, job, seen), _FINISHED
    reply = svc.provider(job.provider).cancel(handle, credentials)
    # A read tells a job that was stopped from one that finished first, whatever the cancel's reply said.
    return watch.look(svc, job), reply


def _cancel_mode(svc: Services, job: Job) -> str:
    return svc.provider(job.provider).cancel_mode if svc.config.find_provider(job.provider) else "removed"
