"""The one way that a job comes to exist, for the API, the inbox and StartExecution alike."""

from payonce.core import owners
from payonce.core.job import InputFile, Job, job_id
from payonce.core.request import JobRequest, check_key
from payonce.homes.telemetry import about_job
from payonce.jobs import caps, inputs, key_reuse
from payonce.jobs.new_jobs import Name, new_job
from payonce.jobs.services import Services
from payonce.store import usage


def create_job(
    svc: Services,
    owner: str,
    key: str,
    request: JobRequest,
    *,
    inbox_file: InputFile | None = None,
    execution: str | None = None,
    explain: bool = True,
) -> tuple[Job, bool]:
    """The key's job, and whether this call made it. `execution` is one that is already running for it.

    Without `explain`, the refusal of a reused key does not read the first request to say how it differs.
    """
    request.check_shape()
    if not owners.is_end_user(owner):
        request.forbid("outside the HTTP API", "visitor", "tier")
    about_job(new_id := job_id(owner, check_key(key)))
    # Read first: a replay must work even if its preset, upload or budget has gone since.
    job, created = svc.jobs.get(new_id), False
    if job is None:
        with caps.counting_caps(svc):
            try:
                new = new_job(svc, Name(new_id, owner, key), request, inbox_file)
            except usage.CapReached:
                # The last place may have gone to this very key, since the read above.
                if (job := svc.jobs.get(new_id)) is None:
                    raise
            else:
                if execution and not (new.attempt.waiting or new.chain):
                    new = new.with_watch(execution=execution)
                job, created = svc.jobs.insert(new)
    if not _is_the_same(svc, job, request):
        raise key_reuse.refusal(job, key_reuse.difference(svc, job, request) if explain else "")
    if created:
        svc.count("Created")
    return job, created


def _is_the_same(svc: Services, job: Job, request: JobRequest) -> bool:
    """A file is its bytes, whether it is uploaded or named as a job's result."""
    stored = job.request.fingerprint, job.request.content_fingerprint or job.request.fingerprint
    return request.fingerprint() in stored or inputs.content_fingerprint(svc, job.owner, request) in stored
