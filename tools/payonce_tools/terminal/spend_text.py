"""Spend, for people to read. What was stated, what is estimated and what is unknown stay apart."""

from collections.abc import Iterable
from decimal import Decimal

from payonce.core import money
from payonce.core.wording import counted
from payonce_client import Amounts, Client, Job, MonthlyCap, PayonceError
from payonce_tools.terminal import output

COLUMNS = ("STATED USD", "ESTIMATED USD", "UNKNOWN")


def total(parts: Iterable[Amounts]) -> Amounts:
    parts = list(parts)
    return Amounts(
        money.to_usd(sum(money.to_micros(it.stated_usd) for it in parts)),
        money.to_usd(sum(money.to_micros(it.estimated_usd) for it in parts)),
        sum(it.unknown for it in parts),
    )


def of_jobs(jobs: Iterable[Job]) -> Amounts:
    return total(job.spend for job in jobs if job.spend)


def phrase(amounts: Amounts) -> str:
    stated, estimated, unknown = _shown(amounts)
    parts = [
        stated and f"${stated}{' stated' if estimated or unknown else ''}",
        estimated and f"${estimated} estimated",
        unknown and f"{counted(unknown, 'attempt')} of unknown cost",
    ]
    return " + ".join(str(it) for it in parts if it)


def cells(amounts: Amounts) -> list[object]:
    return [it or "-" for it in _shown(amounts)]


def cap(limit: MonthlyCap) -> str:
    used = (
        f"${limit.used} of ${limit.limit}"
        if limit.name.startswith("usd")
        else f"{limit.used} of {limit.limit} jobs"
    )
    whose = "The deployment's monthly cap" if limit.owner is None else f"The monthly cap of {limit.owner}"
    return f"{whose}: {used}{', which is 80% or more' if limit.near else ''}."


def warn_of_near_caps(client: Client) -> None:
    try:
        caps = client.caps()
    except PayonceError:  # The warning is only advice, so it must not fail a command that has paid.
        return
    for limit in caps:
        if limit.near:
            output.note(cap(limit), "yellow")


def _shown(amounts: Amounts) -> tuple[str | None, str | None, int]:
    """Returns the amounts to show. A zero is shown only when nothing is estimated or unknown."""
    estimated = amounts.estimated_usd if Decimal(amounts.estimated_usd) else None
    has_stated = Decimal(amounts.stated_usd) or not (estimated or amounts.unknown)
    return amounts.stated_usd if has_stated else None, estimated, amounts.unknown
