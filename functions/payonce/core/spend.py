"""What attempts cost. A provider's word, our estimate and not knowing are never added together."""

from collections.abc import Iterable
from typing import NamedTuple

from payonce.core import money
from payonce.core.job import Attempt, Job, PastAttempt, Reservation


class Amounts(NamedTuple):
    stated: int = 0  # Dollars are counted in millionths.
    estimated: int = 0
    unknown: int = 0  # This counts the charges whose amount is not known.


class Charge(NamedTuple):
    provider: str
    preset: str | None
    reservation: Reservation | None  # A job begun elsewhere has none, and nor has a past attempt in format 1.
    amounts: Amounts


def total(parts: Iterable[Amounts]) -> Amounts:
    return Amounts(*map(sum, zip(*parts, strict=True)))


def charges(job: Job) -> dict[int, Charge]:
    """Gives each attempt's charge by its number. A chain has none, since its steps have them."""
    if job.chain or job.is_doctors:
        return {}
    past = {it.number: _charge(job, it, it.provider_job_id) for it in job.attempts}
    return past | {job.attempt.number: _charge(job, job.attempt, job.provider_job_id)}


def total_cost_micros(job: Job) -> int | None:
    """Gives the job's whole cost, or None unless the provider has stated every part of it."""
    amounts = total(it.amounts for it in charges(job).values())
    stated = None not in (job.attempt.cost_usd, *(it.cost_usd for it in job.attempts))
    return amounts.stated if stated and not amounts.unknown else None


def _charge(job: Job, attempt: Attempt | PastAttempt, provider_job_id: str | None) -> Charge:
    held = attempt.reservation
    late = sum(it.attempt == attempt.number for it in job.second_charges)
    if late and provider_job_id is None and attempt.cost_usd is None:
        late -= 1  # The first id to turn up is the attempt's own, and no further charge.
    if attempt.cost_usd is not None:
        amounts = Amounts(stated=money.to_micros(attempt.cost_usd), unknown=late)
    elif held and held.estimate_micros is not None:
        amounts = Amounts(estimated=held.estimate_micros, unknown=late)
    else:
        amounts = Amounts(unknown=1 + late)
    return Charge(attempt.provider or job.provider, attempt.fallback or job.request.preset, held, amounts)
