"""Providers' webhooks. One is only ever a signal to look; what it says about the job is not believed."""

import hmac
import secrets
import time
from collections.abc import Mapping

from payonce.core.errors import Rejected
from payonce.core.job import Attempt, Job, PastAttempt, PendingWebhook
from payonce.core.rules import ids, upkeep
from payonce.jobs.services import Services
from payonce.store.jobs import not_found

ROUTE = "/v1/hooks/{id}/{token}"


def token_for(job: Job) -> str:
    # redact.py recognises webhook tokens by this prefix.
    return job.attempt.hook_token or f"pohook_{secrets.token_urlsafe(24)}"


def url_for(svc: Services, job: Job, token: str) -> str | None:
    if not svc.is_reachable_by(job.provider):
        return None
    return svc.home.api_url.rstrip("/") + ROUTE.format(id=job.id, token=token)


def receive(svc: Services, job_id: str, token: str, headers: Mapping[str, str], body: bytes) -> None:
    job = svc.jobs.require(job_id)
    attempts: tuple[Attempt | PastAttempt, ...] = (*job.attempts, job.attempt)
    tokens = {it.number: it.hook_token.encode() for it in attempts if it.hook_token}
    attempt = next((number for number, it in tokens.items() if hmac.compare_digest(it, token.encode())), None)
    if attempt is None:
        raise not_found()
    if svc.config.find_provider(name := job.provider_of(attempt)) is None:
        # The provider is no longer in the config, so the id cannot be read. A 5xx has the webhook sent again.
        raise Rejected("unknown_provider", "payonce.toml no longer has this job's provider.", status=503)
    provider, credentials = svc.provider(name), svc.credentials(name)
    if not provider.verify_webhook(headers, body, credentials, time.time()):
        raise Rejected("bad_signature", "The webhook's signature is wrong or too old.", status=401)
    found = provider.webhook_job_id(body, credentials)
    webhook = PendingWebhook(attempt, found if found and ids.is_news(job, attempt, found) else None)
    svc.jobs.change(job, upkeep.record_webhook, webhook=webhook)
