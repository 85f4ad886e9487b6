"""Learning how long a kind of job takes, and planning a new job's polls from that."""

from typing import NamedTuple

from payonce.core.job import Job, Timing, digest
from payonce.core.pacing.history import History
from payonce.core.pacing.plan import PollPlan
from payonce.core.pacing.planner import make_poll_plan
from payonce.core.pacing.waits import next_wait
from payonce.core.request import Order
from payonce.homes.telemetry import logger
from payonce.jobs.services import Services
from payonce.store import durations
from payonce.store.shards import index_shard


class Pace(NamedTuple):
    name: str
    history: History


def recall_pace(svc: Services, job: Job, order: Order) -> Pace | None:
    """Reads what is known of this kind of job.

    That is done before the claim, so that no call comes between the provider's reply and storing its id.
    """
    provider = svc.config.provider(job.provider)
    if not provider.polling.learn or provider.description.submit.answers_at_once:
        return None
    kind = ("preset", job.attempt_preset) if job.request.preset else ("model", order.model)
    name = digest(job.provider, job.attempt.endpoint, *kind)[:16]
    return Pace(name, durations.recall(svc.table, name))


def plan_polls(
    svc: Services, job: Job, hint: object, pace: Pace | None
) -> tuple[int, PollPlan | None, Timing | None]:
    """Plans the first wait and the polls after it, from how long jobs like this one have taken."""
    provider = svc.config.provider(job.provider)
    if provider.description.submit.answers_at_once:
        return 0, None, None
    lifetime, plan = provider.description.result_lifetime_seconds, None
    if pace:
        try:
            plan = make_poll_plan(
                pace.history,
                provider.polling,
                max_polls=job.request.max_polls,
                deadline_seconds=job.request.deadline_seconds,
                hint=hint,
                lifetime=lifetime,
                webhook=job.attempt.hook_token is not None,
                seed=int(job.id[-8:], 16),
            )
        except Exception:
            logger.exception("Could not plan the polls; using the ordinary waits")
    wait = next_wait(
        provider.polling,
        age=0,
        polls=0,
        max_polls=job.request.max_polls,
        seconds_left=job.request.deadline_seconds,
        hint=hint,
        lifetime=lifetime,
        plan=plan,
        quickest=svc.home.quickest_poll_seconds,
    )
    return wait, plan, Timing(pace.name, round(svc.clock.now(), 1)) if pace else None


def learn_from(svc: Services, job: Job, timing: Timing | None) -> None:
    """Adds the job's duration to what is known. Under load only a few do, since they all write one item."""
    if timing and (not job.sharded or index_shard(job) == 0):
        durations.remember(svc.table, timing, svc.clock.now())
