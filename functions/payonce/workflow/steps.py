"""The workflow's Tasks, and what each tells the state machine to do next: ids and counters only."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from payonce.core import limits, owners, strict_json
from payonce.core.errors import Rejected, TransientError
from payonce.core.job import Job
from payonce.core.outcomes import Accepted, Handle
from payonce.core.request import JobRequest, check_key
from payonce.core.rules import watching
from payonce.homes.telemetry import about_job
from payonce.jobs import lost_ids, save, submit, watch
from payonce.jobs.create import create_job
from payonce.jobs.executions import is_our_own
from payonce.jobs.results import holder_of_result
from payonce.jobs.services import Services
from payonce.jobs.view import saved_files
from payonce.store.blobs import results_prefix
from payonce.store.provider_ids import ProviderJobTaken

WorkflowState = dict[str, Any]

# This keeps the outcome far below the 256 KB that a state may hold.
_OUTCOME_FILES = 100


class Task(NamedTuple):
    state: WorkflowState
    execution: str
    retries: int = 0

    @classmethod
    def of(cls, event: dict[str, Any]) -> "Task":
        return cls(event["state"], event["execution"], event.get("retries", 0))


def submit_step(svc: Services, task: Task) -> WorkflowState:
    try:
        job = _job_for(svc, task)
    except Rejected as error:
        return {"next": "reject", "error": error.code, "cause": error.message}
    about_job(job.id)
    rounds = task.state.get("rounds", 0)
    job = record_carried_id(svc, job, task.state)
    try:
        job = submit.submit(svc, job, task.execution, rounds)
    except submit.Unrecorded as unrecorded:
        # The workflow's state is the one other durable place, so the id waits there for the next round.
        return {
            "job_id": job.id,
            "next": "submit",
            "next_poll_after_seconds": 2,
            "unrecorded": {"attempt": unrecorded.attempt, "handle": msgspec.to_builtins(unrecorded.handle)},
        }
    if rounds >= limits.MAX_SUBMIT_ROUNDS and job.status != "running":
        # A long wait for a busy provider must not use up the history that the polls will need.
        job = svc.jobs.change(job, watching.hand_over, execution=task.execution, wait=job.watch.wait_seconds)
    return next_step(svc, job, task.execution, rounds=rounds)


def poll_step(svc: Services, task: Task) -> WorkflowState:
    job = svc.jobs.require(task.state["job_id"])
    number = task.state.get("polls", 0) + 1
    if job.watched_by(task.execution) and job.at_provider and job.watch.polls < number:
        job = watch.poll(svc, job, task.execution, number, task.retries)
    retried = task.state.get("retried", 0) + task.retries
    if retried >= limits.RETRIES_PER_WATCH and job.result.links is None:
        # Each retry is in the execution's history, which must not run out.
        job = svc.jobs.change(job, watching.hand_over, execution=task.execution, wait=job.watch.wait_seconds)
    step = next_step(svc, job, task.execution)
    return step | {"retried": retried} if retried and step["next"] == "poll" else step


def save_step(svc: Services, task: Task) -> WorkflowState:
    job = svc.jobs.require(task.state["job_id"])
    try:
        job = save.save(svc, job)
    except TransientError:
        if job.attempt.handle and not svc.home.in_cloud:
            # This read raises Stalled if it is our own network that is down.
            watch.read(svc, job.provider, job.attempt.handle)
        raise
    # No state follows this one, so whatever is left to do is another execution's.
    job = svc.jobs.change(job, watching.hand_over, execution=task.execution, wait=0)
    if (step := next_step(svc, job, task.execution))["next"] != "done":
        # A caller is owed the outcome. If the retries do not see one, GiveUp leads to Follow.
        raise TransientError("The job was resumed while its result was being saved.")
    return step


def _job_for(svc: Services, task: Task) -> Job:
    if not isinstance(task.state, dict):
        raise Rejected("invalid_request", "The input must be an object: `idempotency_key` and a job request.")
    if "job_id" in task.state and "idempotency_key" not in task.state:
        return svc.jobs.require(str(task.state["job_id"]))
    key, request = callers_request(task.state)
    return create_job(svc, owners.ADMIN, key, request, execution=task.execution)[0]


def callers_request(state: WorkflowState) -> tuple[str, JobRequest]:
    """Returns the key and the request in the input of an execution that a caller started."""
    # Step Functions adds its own field to the input of an execution that another one started.
    fields = {name: value for name, value in state.items() if not name.startswith("AWS_STEP_FUNCTIONS_")}
    key = check_key(fields.pop("idempotency_key", None))
    return key, strict_json.convert(fields, JobRequest)


def next_step(svc: Services, job: Job, execution: str, *, rounds: int = 0) -> WorkflowState:
    """Decides the next state from the job alone, so that it is right whatever happened in between."""
    if not job.watched_by(execution):
        if job.active and not is_our_own(execution, job):
            return {"job_id": job.id, "next": "follow"}
        return {"job_id": job.id, "next": "done", "outcome": _outcome(svc, job)}
    if job.result.links is not None:
        return {"job_id": job.id, "next": "save"}
    claim = job.attempt.claim
    wait = math.ceil(claim.until - svc.clock.now()) if claim and claim.until else job.watch.wait_seconds
    # A reply that is itself the result is already stored, so reading it needs no wait.
    is_answered = job.attempt.handle and job.attempt.handle.reply and not job.watch.polls
    state = {"job_id": job.id, "next_poll_after_seconds": max(0 if is_answered else 1, wait)}
    if job.status == "running":
        return state | {"next": "poll", "polls": job.watch.polls}
    return state | {"next": "submit", "rounds": rounds + 1}


def record_carried_id(svc: Services, job: Job, state: WorkflowState) -> Job:
    """Stores a provider's id that Submit had to leave in the state, since the table would not take it."""
    if held := state.get("unrecorded"):
        with suppress(ProviderJobTaken):
            return lost_ids.record_id(
                svc, job, held["attempt"], Accepted(msgspec.convert(held["handle"], Handle))
            )
    return job


def _outcome(svc: Services, job: Job) -> WorkflowState:
    holder = holder_of_result(svc, job)
    outcome = {
        "id": job.id,
        "status": job.status,
        "terminal": job.terminal,
        "needs_attention": job.needs_attention,
        "provider_job_id": job.provider_job_id,
        "error": None if job.active else job.error,
        "cost_usd": job.attempt.cost_usd,
        "results_bucket": svc.home.results.name,
        "results_prefix": results_prefix(holder.id),
        "files": saved_files(svc, holder, with_links=False)[:_OUTCOME_FILES],
    }
    return dict(msgspec.to_builtins(outcome))
