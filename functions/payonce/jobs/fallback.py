"""Moving a job that is surely unpaid to the next preset that its config named. Nothing is sent from here."""

from collections.abc import Callable

from payonce.core import limits
from payonce.core.errors import Rejected
from payonce.core.job import Job, JobError
from payonce.core.pauses import Trouble
from payonce.core.rules import unattended
from payonce.homes.telemetry import logger
from payonce.jobs import caps, purchases
from payonce.jobs.services import Services
from payonce.net.transport import HttpRequest, NeverConnected


def fall_back(svc: Services, job: Job, why: JobError, is_unpaid: Callable[[Job, float], bool]) -> Job | None:
    """Moves the job to its next fallback. Gives None if it stays, as when a cap has no room for that.

    `is_unpaid` is asked again of the job as it stands at the write.
    """
    seen, order = job.attempt.number, svc.blobs.order_of(job).under(job.attempt.fallback)
    target = order.fallbacks[0]
    name, blanks = target.preset.provider, [it.blank for it in job.request.inputs]
    try:
        endpoint = svc.provider(name).resolve_endpoint(target.preset.endpoint)
        if not svc.home.may_call(name) or (why.code == "provider_unreachable" and _is_offline(svc, name)):
            return None
        purchase = purchases.of_order(name, endpoint, target.name, order.under(target.name), blanks)
        reservation = caps.reserve(svc, job.owner, job.tier, purchase, attempt=seen + 1)

        def move(job: Job, now: float) -> Job:
            if not (job.attempt.number == seen and unattended.may_fall_back(job) and is_unpaid(job, now)):
                return job
            return unattended.fall_back(
                job,
                now,
                why=why,
                name=target.name,
                preset=target.preset,
                endpoint=endpoint,
                has_fallback=len(order.fallbacks) > 1,
                reservation=reservation,
                needs_slot=svc.config.account(name).has_slots,
            )

        moved, changed = svc.jobs.try_change(job, move)
    except Rejected as error:
        logger.warning("The job cannot fall back", fallback=target.name, code=error.code)
        return None
    if changed:
        logger.info("The job fell back", fallback=target.name, code=why.code)
    return moved if changed else None


def because_paused(provider: str, pause: Trouble) -> JobError:
    return JobError("provider_paused", f"{provider} was paused ({pause.error.code}).")


def _is_offline(svc: Services, provider: str) -> bool:
    """Whether this machine may be offline, since it cannot connect to this provider. It never is on AWS.

    On a laptop, a provider that cannot be reached may only mean that nothing can be.
    """
    if svc.home.in_cloud:
        return False
    knock = HttpRequest(
        "HEAD", svc.config.provider(provider).description.base_url, seconds=limits.READ_HTTP_SECONDS
    )
    return isinstance(svc.transport(knock), NeverConnected)
