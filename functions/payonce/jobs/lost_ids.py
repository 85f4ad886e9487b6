"""Storing a provider's id, and finding one whose reply was lost. Nothing here sends a paid request."""

from contextlib import suppress

from msgspec.structs import replace

from payonce.core.errors import Rejected
from payonce.core.job import IdSource, Job, Timing
from payonce.core.outcomes import Accepted, Credentials, Prepared, Reading, Refused, Unreadable
from payonce.core.pacing.plan import PollPlan
from payonce.core.rules import ids, submitting
from payonce.homes.telemetry import logger
from payonce.jobs import executions, stored_replies, watch
from payonce.jobs.services import Services
from payonce.store.provider_ids import ProviderJobTaken


def record_id(
    svc: Services,
    job: Job,
    attempt: int,
    accepted: Accepted,
    source: IdSource = "reply",
    *,
    wait: int = 1,
    plan: PollPlan | None = None,
    timing: Timing | None = None,
) -> Job:
    """Raises ProviderJobTaken if another job has the id. It is still kept, since that may be a mistake."""
    found = accepted.handle.id
    try:
        job, changed = svc.jobs.try_change(
            job,
            submitting.record_accepted,
            attempt=attempt,
            accepted=accepted,
            wait=wait,
            plan=plan,
            timing=timing,
        )
    except ProviderJobTaken as taken:
        logger.warning("The provider's id belongs to another job", provider_job_id=found, holder=taken.job_id)
        svc.jobs.change(job, ids.keep_reported, attempt=attempt, found=found, source=source)
        raise
    if changed and job.provider_job_id != found:
        logger.error(
            "Second charge", provider=job.provider_of(attempt), provider_job_id=found, attempt=attempt
        )
        svc.count("SecondCharge")
    return job


def record_answer(svc: Services, job: Job, accepted: Accepted, prepared: Prepared) -> Job:
    """Records a stored reply as the job's answer.

    The reply is surely this job's, so if its id is in use already, our idempotency key serves as the id.
    """

    def record(found: str) -> Job:
        handle = replace(accepted.handle, id=found, reply=stored_replies.key_of(job))
        return record_id(svc, job, job.attempt.number, replace(accepted, handle=handle), wait=0)

    if accepted.handle.id not in ids.provider_job_ids(job):
        with suppress(ProviderJobTaken):
            return record(accepted.handle.id)
    return record(prepared.key)


def find_answer(svc: Services, job: Job) -> Job | Refused:
    """Looks for a reply that the sender stored, and then stopped before it could record."""
    if job.attempt.sent is None or svc.config.find_provider(job.provider) is None:
        return job
    provider = svc.provider(job.provider)
    if not provider.description.submit.answers_at_once:
        return job
    if (reply := stored_replies.find(svc, stored_replies.key_of(job))) is None:
        return job
    prepared = svc.blobs.get(job.attempt.sent.request, Prepared)
    outcome = provider.outcome_of(reply, prepared, job.attempt.endpoint, Credentials(""))
    if isinstance(outcome, Accepted):
        return record_answer(svc, job, outcome, prepared)
    return outcome if isinstance(outcome, Refused) else job


def look_up(svc: Services, job: Job) -> Job:
    if job.attempt.sent is None or svc.config.find_provider(job.provider) is None:
        return job
    if not (provider := svc.provider(job.provider)).can_look_up:
        # While the job is `submitting`, Submit looks for its reply itself.
        found = job if job.status == "submitting" else find_answer(svc, job)
        return job if isinstance(found, Refused) else found
    attempt, prepared = job.attempt.number, svc.blobs.get(job.attempt.sent.request, Prepared)
    sent_at = svc.clock.date(job.attempt.sent.at).timestamp()
    matches = provider.look_up(prepared, job.attempt.endpoint, svc.credentials(job.provider), sent_at=sent_at)
    if len(matches) == 1:
        return _adopt(svc, job, attempt, Accepted(matches[0]), "list")
    # Two matches would leave us guessing which one is ours.
    for match in matches:
        job = svc.jobs.change(job, ids.keep_reported, attempt=attempt, found=match.id, source="list")
    return job


def verify(svc: Services, job: Job, attempt: int, reported: str) -> Job:
    """Adopts an id that a webhook reported, if the provider confirms it. Otherwise nothing changes.

    A webhook only names an id, and does not prove it.
    """
    provider = job.provider_of(attempt)
    try:
        handle = svc.provider(provider).handle_for(reported, job.attempt_numbered(attempt).endpoint)
    except Rejected:
        return job
    match seen := watch.read(svc, provider, handle):
        case Reading(state="failed") if job.attempt.busy_since is not None:
            return job  # The failed job may be the trace of a request that the provider refused earlier.
        case Reading() | Unreadable(kind="unknown_status" | "no_result"):
            return _adopt(svc, job, attempt, Accepted(handle, seen.provider_status), "webhook")
    return job


def _adopt(svc: Services, job: Job, attempt: int, accepted: Accepted, source: IdSource) -> Job:
    """Records the id and starts an execution, which retries in seconds where a chore takes minutes."""
    with suppress(ProviderJobTaken):
        return executions.start_soon(svc, record_id(svc, job, attempt, accepted, source))
    return svc.jobs.require(job.id)
