"""Workflow executions: one at a time watches a job, and a caller's others sleep until it has an outcome."""

from payonce.core.job import Job, digest
from payonce.core.rules import upkeep
from payonce.homes.interfaces import Key, Put
from payonce.homes.schema import TTL_ATTRIBUTE
from payonce.homes.telemetry import logger
from payonce.jobs.services import Services
from payonce.store.jobs import job_key

ENDINGS = {"ABORTED": "was stopped", "TIMED_OUT": "timed out", "FAILED": "failed", "SUCCEEDED": "ended"}

# The Follow state times out after a day, and comes back with a new token.
_TOKEN_SECONDS = 2 * 86_400
_FOLLOWER = "follower#"


def is_our_own(execution: str, job: Job) -> bool:
    """Whether payonce started this execution. One that a caller started owes that caller the outcome."""
    return execution.startswith(f"{job.id}-")


def start_soon(svc: Services, job: Job) -> Job:
    """Starts the job's execution now if it needs one. If that fails, the sweeper starts it."""
    if (
        job.active
        and job.watch.execution
        and is_our_own(job.watch.execution, job)
        and not job.watch.next_step_at
    ):
        try:
            svc.home.workflow.start(job.watch.execution, job.id)
        except Exception:
            logger.warning("Could not start the execution; the sweeper will", job_id=job.id, exc_info=True)
    return job


def follow(svc: Services, job_id: str, execution: str, task_token: str) -> None:
    key = Key(job_key(job_id).pk, _FOLLOWER + digest(execution)[:32])
    svc.table.write(
        Put(key, {"task_token": task_token, TTL_ATTRIBUTE: int(svc.clock.now() + _TOKEN_SECONDS)})
    )
    # The job is read after the write, so an earlier outcome is seen here and a later one finds the token.
    if not svc.jobs.change(svc.jobs.require(job_id), upkeep.record_follower).active:
        svc.home.workflow.wake(task_token, job_id)


def wake_followers(svc: Services, job_id: str) -> None:
    for follower in svc.table.query(job_key(job_id).pk, _FOLLOWER):
        svc.home.workflow.wake(follower["task_token"], job_id)
