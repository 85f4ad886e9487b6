"""What a notice says, and putting it on the event bus."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgspec

from payonce.core import limits
from payonce.core.job import Job, Notice
from payonce.core.rules import upkeep
from payonce.core.rules.due import due_work
from payonce.homes.telemetry import Metric, logger
from payonce.jobs.services import Services
from payonce.jobs.view import view
from payonce.store import usage

# EventBridge takes 256 KB. What would not fit is left out, and is still in the API.
_EVENT_BYTES = 240 * limits.KB

_METRICS: dict[str, Metric] = {
    "succeeded": "Succeeded",
    "failed": "Failed",
    "canceled": "Canceled",
    "gave_up": "GaveUp",
    "unconfirmed": "Unconfirmed",
}


def event_type(notice: Notice) -> str:
    # A running job gives a notice only when it waits for a pick.
    return "job.waiting_for_pick" if notice.status == "running" else f"job.{notice.status}"


def payload(
    svc: Services, job: Job, notice: Notice, *, with_output: bool, with_links: bool
) -> dict[str, Any]:
    shown = view(svc, job, with_output=with_output, with_links=with_links)
    return envelope(svc, notice.id, event_type(notice), notice.at, shown)


def envelope(svc: Services, event_id: str, type: str, at: float, data: object) -> dict[str, Any]:
    return {
        "id": event_id,
        "type": type,
        "timestamp": svc.clock.timestamp(at),
        "deployment": svc.home.deployment,
        "data": data,
    }


def publish(svc: Services, job: Job, notice: Notice) -> None:
    # An event has no signed links, since events end up in logs and their readers have the bucket and key.
    detail = msgspec.json.encode(payload(svc, job, notice, with_output=True, with_links=False))
    if len(detail) > _EVENT_BYTES:
        smaller = payload(svc, job, notice, with_output=False, with_links=False)
        smaller["data"] = msgspec.structs.replace(smaller["data"], files=smaller["data"].files[:20])
        # The limit on a request is on its size as sent, and a number such as 1e15 grows when written out.
        if len(msgspec.json.encode(smaller)) > _EVENT_BYTES:
            smaller["data"] = msgspec.structs.replace(smaller["data"], metadata=None)
        detail = msgspec.json.encode(smaller)
    if not job.is_doctors:  # The user's rules would act on a job that none of their code started.
        svc.home.publish(event_type(notice), detail)
    if notice.status in _METRICS:
        svc.count(_METRICS[notice.status])


def end_and_announce(svc: Services, job: Job, ending: Callable[[Job, float], Job]) -> tuple[Job, bool]:
    """Ends the job, and says whether this call did.

    If only an event is then owed, it is sent here to save a chore.
    """
    if not svc.nudges:
        return svc.jobs.try_change(job, ending)

    def end(job: Job, now: float) -> Job:
        ended = ending(job, now)
        # One machine has no event bus, so there the event is only marked as announced.
        if not svc.home.in_cloud and ended != job and _is_owed_only_an_event(svc, ended):
            return upkeep.record_announced(ended, now, notices=ended.notices)
        return ended

    job, ended = replace(svc, nudges=False).jobs.try_change(job, end)
    if ended and not job.notices:
        svc.count(_METRICS[job.status])
    elif ended:
        job = _publish_or_nudge(svc, job)
    return job, ended


def _publish_or_nudge(svc: Services, job: Job) -> Job:
    if _is_owed_only_an_event(svc, job):
        try:
            for notice in job.notices:
                publish(svc, job, notice)
            return svc.jobs.change(job, upkeep.record_announced, notices=job.notices)
        except Exception:
            logger.warning("Could not announce the job; a chore will", exc_info=True)
    svc.nudge("job", job.id)
    return job


def _is_owed_only_an_event(svc: Services, job: Job) -> bool:
    owed, now = due_work(job, svc.config.policy(job.provider)), svc.clock.now()
    return [chore for chore, at in owed.items() if at <= now] == ["announce"] and not (
        job.followed
        or job.request.has_callback
        or any(it.limits("month") for it in usage.budgets(job.owner, svc.config.caps, job.tier))
    )
