"""The end of a watch that went wrong: a Task out of retries, or an execution stopped from outside."""

import json
from contextlib import suppress
from typing import Any

from payonce.core import limits, owners, redact
from payonce.core.errors import Rejected
from payonce.core.job import Job, JobError, job_id
from payonce.core.rules import submitting, watching
from payonce.homes.telemetry import about_job, logger
from payonce.jobs import lost_ids
from payonce.jobs.executions import ENDINGS
from payonce.jobs.services import Services
from payonce.workflow.steps import Task, WorkflowState, callers_request, next_step, record_carried_id

_THROTTLED = "Lambda.TooManyRequestsException"
# Poll's retries and GiveUp's own are in the execution's history, so they count towards a hand-over.
_RETRIES_OF_A_BROKEN_POLL = 50


def after_error(svc: Services, task: Task) -> WorkflowState:
    caught = task.state.get("caught") or {}
    reason = redact.message(_reason(caught))
    logger.error("A step ran out of retries", error=caught.get("Error"), reason=reason)
    if (job := _job_of(svc, task.state)) is None:
        svc.count("WorkflowError")
        return {"next": "reject", "error": "internal_error", "cause": reason}
    execution, lasting = task.execution, caught.get("Error") == "InternalError"
    if "unrecorded" in task.state:
        job = record_carried_id(svc, job, task.state)
    elif caught.get("Error") == _THROTTLED and job.status == "running":
        # Lambda throttled the step, so it never ran, and the error says nothing about the job.
        job = svc.jobs.change(job, watching.hand_over, execution=execution, wait=0)
    elif job.watched_by(execution) and job.at_provider and not lasting:
        job = svc.jobs.change(job, watching.record_broken_poll, execution=execution, reason=reason)
    elif job.watched_by(execution) and job.status == "running":
        code = "save_failed" if job.result.links else "workflow_error"
        job = svc.jobs.change(job, watching.give_up, JobError(code, reason))
    elif lasting and job.status == "queued":
        job = svc.jobs.change(
            job, submitting.fail_unsent, execution=execution, error=JobError("internal_error", reason)
        )
    elif lasting and job.attempt.sent:
        sent = job.attempt.sent
        with suppress(Exception):  # The table may be what Submit failed on, and the sweeper looks again.
            job = found if isinstance(found := lost_ids.find_answer(svc, job), Job) else job
        job = svc.jobs.change(job, submitting.mark_unconfirmed, execution=execution, sent=sent)
    if job.status != "running":  # No path of the workflow leads from here back to Submit.
        job = svc.jobs.change(job, watching.hand_over, execution=execution, wait=limits.SWEEP_SECONDS)
    svc.count("WorkflowError")
    step = next_step(svc, job, execution)
    retried = task.state.get("retried", 0) + _RETRIES_OF_A_BROKEN_POLL
    return step | {"retried": retried} if step["next"] == "poll" else step


def after_execution(svc: Services, detail: dict[str, Any]) -> None:
    """Handles EventBridge's word that an execution ended.

    It is only a shortcut, since the sweeper notices too.
    """
    try:
        state = json.loads(detail.get("input") or "{}")
    except (ValueError, RecursionError):
        return  # Submit could not read this input either, so it has no job.
    job = _job_of(svc, state)
    # An unsent job is left to the sweeper, whose pace keeps a start that fails from being repeated in a tight
    # loop.
    if job and job.status == "running":
        svc.jobs.change(
            job, watching.execution_ended, execution=detail["name"], how=ENDINGS[detail["status"]]
        )


def _job_of(svc: Services, state: object) -> Job | None:
    if not isinstance(state, dict):
        return None
    if "idempotency_key" in state:
        return _job_asked_for(svc, state)
    if not isinstance(found := state.get("job_id"), str):
        return None
    about_job(found)
    return svc.jobs.get(found)


def _job_asked_for(svc: Services, state: WorkflowState) -> Job | None:
    """Finds the job for a caller's execution, unless its key's job was made for another request.

    Submit may have failed before it could check that.
    """
    try:
        key, request = callers_request({name: value for name, value in state.items() if name != "caught"})
    except Rejected:
        return None
    about_job(found := job_id(owners.ADMIN, key))
    job = svc.jobs.get(found)
    return job if job and job.request.fingerprint == request.fingerprint() else None


def _reason(caught: dict[str, Any]) -> str:
    try:
        return str(json.loads(caught["Cause"])["errorMessage"])
    except (KeyError, TypeError, ValueError):
        return f"The step ended with {caught.get('Error')}."
