"""Creating, reading and restarting jobs."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

import payonce_wire as wire
from payonce.api.filters import FilterQuery, filter_of
from payonce.api.routing import AttemptNumber, Call, Reply, Routes, as_many_as_fit
from payonce.core.errors import Rejected
from payonce.core.job import Job, job_id
from payonce.core.request import CallerKey, JobRequest, Visitor, check_key
from payonce.jobs import actions, chains, erase, executions, lost_files, results, search
from payonce.jobs.chain_steps import steps_of
from payonce.jobs.create import create_job
from payonce.jobs.request_view import row_views
from payonce.store import expired, listing, uploads

ROUTES = Routes()


class ListQuery(FilterQuery):
    cursor: Annotated[str, Meta(pattern=listing.CURSOR_PATTERN)] | None = None
    limit: Annotated[int, Meta(ge=1, le=100)] = 25
    fold_steps: bool = False


class AttentionQuery(Struct):
    with_visitors: bool = False


class LookupRequest(Struct, forbid_unknown_fields=True):
    keys: Annotated[list[CallerKey], Meta(max_length=100)]
    visitor: Visitor | None = None
    with_output: bool = False


class RetryRequest(Struct, forbid_unknown_fields=True):
    """A job's second retry needs the `attempt` that you saw fail, or an Idempotency-Key."""

    attempt: AttemptNumber | None = None


@ROUTES.add(
    "POST /v1/jobs",
    {202: wire.StartedJob, 200: wire.StartedJob},
    errors=(404, 409, 422, 429),
    body=JobRequest,
)
def create(call: Call) -> Reply:
    """Start a job. The same Idempotency-Key and request give the same job again, with 200."""
    key = check_key(call.headers.get("idempotency-key"))
    owner, request = call.caller.admit(call.svc.config, call.body)
    job, created, outdated = create_job(call.svc, owner, key, request)
    executions.start_soon(call.svc, job)
    shown = wire.StartedJob(**asdict(call.view(job)), outdated=outdated)
    return Reply(shown, 202 if created else 200, {"Location": f"/v1/jobs/{job.id}"})


@ROUTES.add("GET /v1/jobs", {200: wire.JobPage}, query=ListQuery)
def list_jobs(call: Call) -> wire.JobPage:
    """List or search jobs, newest first. Follow `next_cursor` until it is null: a page may be empty."""
    svc, query = call.svc, call.query
    owner = call.caller.asking_about(query.owner, query.visitor)
    if not call.caller.may_read(owner):
        return wire.JobPage((), None)
    wanted = replace(filter_of(call, owner), fold_steps=query.fold_steps)
    jobs, next_cursor = search.page(svc, wanted, cursor=query.cursor, limit=query.limit)
    if len(views := _as_many_as_fit(call, jobs)) < len(jobs):
        next_cursor = listing.cursor_after(jobs[len(views) - 1])
    return wire.JobPage(tuple(views), next_cursor)


@ROUTES.add("GET /v1/attention", {200: wire.Attention}, query=AttentionQuery)
def count_attention(call: Call) -> wire.Attention:
    """Count the jobs that need a person, up to 1,000.

    A chain and the step that stopped it count as one. `with_visitors=true` also counts your visitors' jobs,
    which is slower.
    """
    wanted = search.Filter(owner=call.caller.scope, with_visitors=call.query.with_visitors)
    count = search.count_needing_attention(call.svc, wanted)
    return wire.Attention(min(count, listing.MOST_COUNTED), more=count > listing.MOST_COUNTED)


@ROUTES.add("POST /v1/jobs/lookup", {200: wire.JobPage}, body=LookupRequest)
def look_up(call: Call) -> wire.JobPage:
    """Read the jobs of up to 100 idempotency `keys`, yours or a `visitor`'s.

    The read is consistent, and `with_output` adds each job's `output`. Past about 1.5 MB it answers 413.
    """
    owner = call.caller.acting_for(call.body.visitor)
    keys = {job_id(owner, key): key for key in call.body.keys}
    # An erased user's job no longer stores its key, but the key is still used up, so it is put back here.
    jobs = [replace(job, key=keys[job.id]) for job in call.svc.jobs.get_many(list(keys))]
    if len(views := _as_many_as_fit(call, jobs, with_output=call.body.with_output)) < len(jobs):
        raise Rejected(
            "reply_too_large",
            "These jobs do not fit in one response. Ask for fewer idempotency keys.",
            status=413,
        )
    return wire.JobPage(tuple(views), None)


@ROUTES.add("GET /v1/jobs/{id}", {200: wire.Job})
def get(call: Call) -> wire.Job:
    """Read a job. This never calls the provider."""
    return call.view(call.job())


@ROUTES.add("POST /v1/jobs/{id}/resume", {200: wire.Job}, errors=(409,))
def resume(call: Call) -> wire.Job:
    """Poll a `gave_up` job again, or fetch a saved file that has gone missing. It is not paid for again."""
    job = call.job()
    if lost_files.missing(call.svc, holder := results.holder_of_result(call.svc, job)):
        holder = lost_files.ask_for(call.svc, holder)
        return call.view(job if job.chain else holder)
    step, _ = chains.stopped_step(call.svc, job, None)
    return call.view(chains.after_acting(call.svc, job, actions.resume(call.svc, step)))


@ROUTES.add(
    "POST /v1/jobs/{id}/retry",
    {202: wire.Job, 200: wire.Job},
    errors=(409, 422, 429),
    body=RetryRequest,
)
def retry(call: Call) -> Reply:
    """Make a new, paid attempt at a `failed` job. A repeat with the same Idempotency-Key gives 200."""
    job, started = call.pay_again(call.job_to_pay_for(), call.body.attempt, resubmit=False)
    return Reply(call.view(job), 202 if started else 200)


@ROUTES.add("DELETE /v1/jobs/{id}", {200: wire.ErasedJob}, errors=(409,))
def delete(call: Call) -> wire.ErasedJob:
    """Erase an ended job's content, or the files that an expired job left.

    `uploads_in_use` and `steps_in_use` count what stays because other jobs use it.
    """
    svc = call.svc
    job = None if svc.jobs.get(call.job_id) else expired.outline(svc.table, call.job_id)
    if job and call.caller.sees(job):
        erase.erase_expired(svc, job.id)
    else:
        job = erase.erase(svc, chains.refresh(svc, call.job()))
    return wire.ErasedJob(
        **asdict(call.view(job)),
        uploads_in_use=sum(
            uploads.in_use(svc.table, uploads.name_of(file)) for file in job.request.own_files
        ),
        steps_in_use=sum(not step.erasure for step in steps_of(svc, job) if step),
    )


def _as_many_as_fit(call: Call, jobs: list[Job], *, with_output: bool = False) -> list[wire.Job]:
    for_api_key = call.caller.may("see_what_servers_wrote")
    return as_many_as_fit(row_views(call.svc, jobs, for_api_key=for_api_key, with_output=with_output))
