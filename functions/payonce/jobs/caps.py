"""Caps: what an attempt reserves, how much of each monthly one is used, and the notice that one is near."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import msgspec

import payonce_wire as wire
from payonce.core import money
from payonce.core.job import Reservation, digest
from payonce.homes.interfaces import Key, Put
from payonce.homes.schema import TTL_ATTRIBUTE
from payonce.homes.telemetry import logger
from payonce.jobs import events, pricing, purchases
from payonce.jobs.services import Services
from payonce.store import usage
from payonce.store.shards import GUARDED_SECONDS
from payonce.store.usage import Budget

_NEAR_PERCENT = 80
_NEAR_EVENT = "cap.near"
_MARK_SECONDS = 62 * 86_400


def reserve(
    svc: Services, owner: str, tier: str | None, purchase: purchases.Purchase, *, attempt: int
) -> Reservation:
    """Gives what an attempt counts for against the caps. The job's write then checks that it fits."""
    if (estimate := pricing.reserved(svc, purchase)) is not None:
        return Reservation(attempt, svc.clock.today(), estimate.micros, source=estimate.source, itemized=True)
    if any(budget.cap.in_dollars for budget in usage.budgets(owner, svc.config.caps, tier)):
        raise pricing.no_estimate(purchase)
    return Reservation(attempt, svc.clock.today(), 0, itemized=True)


@contextmanager
def counting_caps(svc: Services) -> Iterator[None]:
    try:
        yield
    except usage.CapReached:
        svc.count("CapReached")
        raise


def room(svc: Services, owner: str) -> wire.Amount | None:
    """Gives what the caps leave the owner today, or None if there are none."""
    left = usage.room_left(svc.shards, usage.budgets(owner, svc.config.caps, None), svc.clock.today())
    return (
        wire.Amount(left.get("jobs"), money.to_usd(left["micros"]) if "micros" in left else None)
        if left
        else None
    )


def monthly_use(
    svc: Services, budgets: Iterable[Budget], day: str, max_age: float = 0
) -> Iterator[wire.MonthlyCap]:
    for budget in budgets:
        limits = budget.limits("month")
        used = usage.month_so_far(svc.shards, budget, day, max_age) if limits else {}
        for counter, most in limits.items():
            name, text = ("jobs_per_month", str) if counter == "jobs" else ("usd_per_month", money.to_usd)
            near = used[counter] * 100 >= most * _NEAR_PERCENT
            yield wire.MonthlyCap(budget.owner, name, text(most), text(used[counter]), near)


def announce_near(svc: Services, owner: str, tier: str | None) -> None:
    """Gives notice at least once for each cap and month, under a stable id.

    A raised cap counts as a new one.
    """
    today = svc.clock.today()
    for cap in monthly_use(svc, usage.budgets(owner, svc.config.caps, tier), today, GUARDED_SECONDS):
        notice_id = "evt_" + digest(today[:7], cap.owner or "", cap.name, cap.limit)[:32]
        mark = Key(f"cap_notice#{notice_id}", "sent")
        if not cap.near or svc.table.get(mark):
            continue
        data = {"month": today[:7], **msgspec.structs.asdict(cap)}
        event = events.envelope(svc, notice_id, _NEAR_EVENT, svc.clock.now(), data)
        svc.home.publish(_NEAR_EVENT, msgspec.json.encode(event))
        svc.count("CapNear")
        whose = cap.owner or "the deployment"
        logger.warning(f"The cap {cap.name} of {whose} is nearly reached: {cap.used} of {cap.limit}")
        svc.table.write(Put(mark, {TTL_ATTRIBUTE: int(time.time()) + _MARK_SECONDS}))
