"""Tells the user's system that a job ended or needs a person. At least once, under a stable id."""

import random
from datetime import UTC, datetime

import msgspec
from standardwebhooks import Webhook

from payonce.core.errors import TransientError
from payonce.core.job import Job, Notice
from payonce.core.rules import upkeep
from payonce.homes.telemetry import about_job, logger
from payonce.jobs import caps, events, executions
from payonce.jobs.services import Services
from payonce.net.guard import AddressRefused


class CallbackDelivery(msgspec.Struct):
    """A message in the callbacks queue."""

    job_id: str
    notice: Notice


def announce(svc: Services, job: Job) -> Job:
    if job.followed:
        executions.wake_followers(svc, job.id)
    for notice in job.notices:
        events.publish(svc, job, notice)
        if job.request.has_callback:
            svc.home.queues.send("callbacks", msgspec.json.encode(CallbackDelivery(job.id, notice)).decode())
    caps.announce_near(svc, job.owner, job.tier)
    return svc.jobs.change(job, upkeep.record_announced, notices=job.notices)


def retry_delay(attempt: int) -> int:
    """Gives the wait after this many failed deliveries.

    It starts at 10 seconds, and doubles up to an hour.
    """
    return int(min(10 * 2 ** (attempt - 1), 3600) * random.uniform(0.9, 1.1))


def deliver(svc: Services, delivery: CallbackDelivery, *, attempt: int) -> None:
    """Posts a callback. After a failure its message comes back later, until the queue gives up on it."""
    about_job(delivery.job_id)
    try:
        _post(svc, delivery)
    except (TransientError, AddressRefused) as error:
        logger.warning("The callback failed", attempt=attempt, reason=str(error))
        raise


def _post(svc: Services, delivery: CallbackDelivery) -> None:
    """Posts the callback, signed as the Standard Webhooks specification says."""
    job = svc.jobs.get(delivery.job_id)
    url = svc.blobs.order_of(job).callback_url if job and job.request.order else None
    if job is None or url is None:
        return  # The job was erased, and its address with it.
    body = msgspec.json.encode(events.payload(svc, job, delivery.notice, with_output=True, with_links=True))
    sent_at = datetime.now(UTC)
    headers = {
        "Content-Type": "application/json",
        "webhook-id": delivery.notice.id,
        "webhook-timestamp": str(int(sent_at.timestamp())),
        "webhook-signature": Webhook(svc.callback_secret(job.owner)).sign(delivery.notice.id, sent_at, body),
    }
    status = svc.web.post(url, body, headers, allow_loopback=svc.calls_back_to_loopback)
    if not 200 <= status < 300:
        raise TransientError(f"The callback was answered with {status}.")
