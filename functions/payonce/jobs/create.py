"""The one way that a job comes to exist, for the API, sheets, the inbox and StartExecution alike."""

from typing import NamedTuple

from msgspec.structs import replace

from payonce.core import owners, takes
from payonce.core.errors import Rejected
from payonce.core.job import InputFile, Job, job_id
from payonce.core.request import JobRequest, Resolved, check_key
from payonce.core.rules import versions
from payonce.homes.retries import patiently
from payonce.homes.telemetry import about_job
from payonce.jobs import caps, inputs, models
from payonce.jobs.new_jobs import Name, new_job
from payonce.jobs.plan import Plan, Version, plan_key, plan_request
from payonce.jobs.services import Services
from payonce.jobs.withdraw import withdraw
from payonce.store import usage

_FIELDS_NAMED = 5


class Created(NamedTuple):
    job: Job
    is_new: bool
    outdated: bool = False


def create_job(
    svc: Services,
    owner: str,
    key: str,
    request: JobRequest,
    *,
    inbox_file: InputFile | None = None,
    execution: str | None = None,
) -> Created:
    """Carries out the request's plan, and gives the key's job. `execution` is one that runs for it already.

    A write that loses a race changes nothing, and the plan is then made again from what the winner wrote.
    """
    if not owners.is_end_user(owner):
        request.forbid("outside the HTTP API", "visitor", "tier")
    # On AWS this function has no provider's key and must not wait, so there Submit checks the model.
    if not (svc.home.in_cloud or request.is_by_end_user(owner)):
        svc = models.visit(svc, refreshes=False)
    about_job(first_id := job_id(owner, check_key(key)))
    first = svc.jobs.get(first_id)
    for _ in patiently():
        plan = plan_request(svc, owner, key, request, first, ready=[inbox_file] if inbox_file else ())
        if plan.refusal and (plan.state == "new" or (plan.changes and plan.choice == "redo")):
            raise plan.refusal
        if (wanted := plan.next_version(plan.choice)) is None:
            return _give_current(plan, request)
        _check_is_unpicked(plan, wanted, request.pick_step)
        with caps.counting_caps(svc):
            job = _add_version(plan, request, wanted, execution)
        if job:
            svc.count("Created")
            return Created(job, True, outdated=plan.must_choose and plan.choice == "keep")
        first = svc.jobs.get(first_id)
    raise AssertionError


def _check_is_unpicked(plan: Plan, wanted: Resolved, step: str | None) -> None:
    """Refuses a new chain if a take that it would reuse was picked after the chain was priced."""
    if step and step in takes.chosen_by_name(wanted.order.steps, plan.jobs_for(wanted)):
        message = (
            f"A take of the step {step} was picked after this was priced, so the later steps would be bought "
            "too. Nothing was started. Run this again to see the new price."
        )
        raise Rejected("already_picked", message, status=409)


def _give_current(plan: Plan, request: JobRequest) -> Created:
    assert plan.current
    svc, first, job = plan.svc, plan.versions[0].job, plan.current.job
    if plan.choice == "refuse" and plan.must_choose:
        raise _outdated(plan, job)
    if plan.follows_edits:
        _withdraw_all_but(plan, plan.current)
        kept = plan.signature if plan.kept or (plan.changes and plan.choice == "keep") else None
        first = svc.jobs.change(first, versions.choose, job_id=job.id, kept=kept)
        job = svc.jobs.change(first if job.id == first.id else job, versions.join, batch=request.batch)
    if request.batch:
        job = svc.jobs.change(
            job, versions.rename, file_names=request.file_names, download_name=request.download_name
        )
    return Created(job, False, bool(plan.changes))


def _add_version(plan: Plan, request: JobRequest, wanted: Resolved, execution: str | None) -> Job | None:
    """Stores the key's first job or a redo. Gives None if another caller has changed its jobs meanwhile."""
    svc = plan.svc
    if not plan.versions:
        return _add_first(plan, request, wanted, execution)
    # The withdrawal comes before any refusal below, so that nothing more is bought for the version being
    # replaced.
    if not _withdraw_all_but(plan, None):
        return None
    # The key is read again, since a step may have been sent just before its chain was withdrawn.
    after = plan_key(svc, first := svc.jobs.require(plan.versions[0].job.id))
    if first.versions != plan.versions[0].job.versions:
        return None
    if blocker := after.waits_for(wanted):
        message = (
            f"{blocker.id} is {blocker.status}, and may be at its provider. This request can be redone once "
            "that job has ended. Nothing more was started."
        )
        raise Rejected("not_ended", message, status=409, job_id=blocker.id)
    assert plan.current
    key = versions.redo_key(first, plan.signature)
    redo = _new(plan, key, request, wanted, execution, redo_of=first.id)
    # The batches that wanted the old version want the key, and so the new one.
    batches = dict.fromkeys([*(plan.current.job.batches or ()), *(redo.batches or ())])
    listed = versions.add_redo(
        first,
        svc.clock.now(),
        redo_id=redo.id,
        forget=[it.job.id for it in after.versions if _leaves_nothing(it)],
        kept=plan.signature if plan.must_choose and plan.choice == "keep" else None,
    )
    written = svc.jobs.write_together((first, listed), (None, replace(redo, batches=tuple(batches) or None)))
    return written[1] if written else None


def _add_first(plan: Plan, request: JobRequest, wanted: Resolved, execution: str | None) -> Job | None:
    try:
        job, is_new = plan.svc.jobs.insert(_new(plan, plan.key, request, wanted, execution))
    except usage.CapReached:
        # The last room under the cap may have gone to another request with this key, since the key was read.
        if plan.svc.jobs.get(job_id(wanted.owner, plan.key)) is None:
            raise
        return None
    return job if is_new else None


def _new(
    plan: Plan,
    key: str,
    request: JobRequest,
    wanted: Resolved,
    execution: str | None,
    redo_of: str | None = None,
) -> Job:
    svc, owner = plan.svc, wanted.owner
    job = new_job(svc, Name(job_id(owner, key), owner, key), wanted, plan.jobs_for(wanted)).with_request(
        fingerprint=request.fingerprint(),
        set_by_end_user=request.set_by_end_user(owner),
        content_fingerprint=inputs.content_fingerprint(svc, owner, request),
    )
    job = versions.join(replace(job, redo_of=redo_of), svc.clock.now(), batch=request.batch)
    return (
        job.with_watch(execution=execution) if execution and not (job.attempt.waiting or job.chain) else job
    )


def _withdraw_all_but(plan: Plan, staying: Version | None) -> bool:
    """Withdraws the key's other versions. Gives False if one that the plan took for unsent has been sent."""
    as_planned = True
    for version in plan.superseded(staying):
        expected = version.has_unsent_work
        as_planned &= withdraw(plan.svc, version.job, version.job.batches or ())[1] == expected
    return as_planned


def _leaves_nothing(version: Version) -> bool:
    """Whether a version can be forgotten, since it was withdrawn and none of it is still at a provider."""
    return version.job.withdrawn and all(job.terminal for job in version.sent_jobs)


def _outdated(plan: Plan, job: Job) -> Rejected:
    fields = list(dict.fromkeys(f"`{change.field}`" for change in plan.changes))
    message = (
        f"This request has a job, {job.id}, whose status is {job.status}, but it would now be sent with "
        f"another {', '.join(fields[:_FIELDS_NAMED])}. Nothing was started. Set `if_outdated` to `redo` to "
        "pay for it again, or to `keep` to accept that job."
    )
    return Rejected("outdated", message, status=409, job_id=job.id)
