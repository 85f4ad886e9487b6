"""What a new job, the rest of a chain, a retry or a pick would pay for. Nothing here writes or pays."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

import payonce_wire as wire
from payonce.core import money, takes
from payonce.core.errors import Rejected
from payonce.core.job import Job
from payonce.core.request import Order, Resolved
from payonce.jobs import chain_steps, pricing, purchases
from payonce.jobs.picks import PickPlan
from payonce.jobs.plan import Plan, Version
from payonce.jobs.pricing import Quotes
from payonce.jobs.purchases import Purchase
from payonce.jobs.services import Services

# This is the bill of a stored job whose provider has since been taken out of payonce.toml.
_UNKNOWN = wire.Bill(wire.Estimate(None, None, None, None), 1, wire.Amount(0, "0.00"))


def for_pick(svc: Services, planned: PickPlan, quotes: Quotes | None) -> wire.Bill:
    """Covers what each chain would go on to buy after the picked step, and a step that they share once."""
    parts, counted = [], set[str]()
    for chain, order, _, group, ahead in planned.moves:
        work = _work_of(chain, order, ahead)
        shared = {at for at, name in enumerate(work) if name in counted}
        parts.append(_parts(svc, order, purchases.of_steps(svc.config, order), ahead, group.stop, shared))
        counted.update(work[group.stop :])
    return _bill(
        svc,
        [purchase for part in parts for purchase in part.unpaid],
        quotes,
        [name for part in parts for name in part.reused],
        [purchase for part in parts for purchase in part.after_pick],
    )


def for_new(plan: Plan, wanted: Resolved, quotes: Quotes | None) -> wire.Bill:
    if wanted.request.provider_job_id:  # A job that is taken over is not sent.
        return _bill(plan.svc, [], quotes)
    to_buy = purchases.of_request(plan.svc.config, wanted)
    if not wanted.order.steps:
        return _bill(plan.svc, to_buy, quotes)
    jobs, work = plan.jobs_for(wanted), []
    # A sheet's rows may share a step, so their bills list the steps for the sheet to count each once.
    if wanted.request.batch and (lineage := wanted.request.lineage):
        work = chain_steps.name_the_work(wanted.owner, wanted.order, wanted.files, lineage, jobs)
    return _for_chain(plan.svc, wanted.order, to_buy, jobs, work, quotes)


def for_the_rest(version: Version, quotes: Quotes | None) -> wire.Bill | None:
    """Bills what a stored job has not yet sent. It reserves nothing, since the job already holds its room."""
    svc, job, order = version.svc, version.job, version.order
    with suppress(Rejected):
        if job.chain and order:
            jobs = chain_steps.ahead_of(svc, job, order, version.steps)
            work = _work_of(job, order, jobs) if job.batches else []
            bill = _for_chain(svc, order, purchases.of_steps(svc.config, order), jobs, work, quotes)
            if bill.pick_step and not bill.jobs:
                return None  # Only a pick can make it cost more.
        else:
            bill = _bill(svc, [purchases.of_job(svc, job)], quotes)
        return replace(bill, reserves=wire.Amount(0, "0.00"))
    return _UNKNOWN


def _work_of(chain: Job, order: Order, jobs: Sequence[Job | None]) -> list[str]:
    assert chain.chain
    return chain_steps.name_the_work(chain.owner, order, chain.request.inputs, chain.chain.lineage, jobs)


def _for_chain(
    svc: Services,
    order: Order,
    to_buy: Sequence[Purchase],
    jobs: Sequence[Job | None],
    work: Sequence[str],
    quotes: Quotes | None,
) -> wire.Bill:
    """Makes the bill for a chain's unpaid steps.

    `work` has the names from `name_the_work`, or none if the bill is not to list its steps.
    """
    parts, unpicked = _parts(svc, order, to_buy, jobs), takes.unpicked(order.steps, jobs)
    unpaid = (
        (step, name) for step, name, job in zip(order.steps, work, jobs, strict=False) if _is_unpaid(job)
    )
    return replace(
        _bill(svc, parts.unpaid, quotes, parts.reused, parts.after_pick),
        pick_step=order.steps[unpicked.start].name if unpicked else None,
        steps=tuple(
            wire.BilledStep(step.name, name, price_of(svc, [purchase], quotes))
            for (step, name), purchase in zip(unpaid, parts.unpaid, strict=False)
        ),
    )


def _is_unpaid(step: Job | None) -> bool:
    return step is None or step.unsent


def for_a_retry(version: Version, quotes: Quotes | None) -> wire.Bill:
    steps = zip(version.job.chain.steps if version.job.chain else (), version.steps, strict=False)
    done = [planned.name for planned, step in steps if step and step.status == "succeeded"]
    with suppress(Rejected):
        return _bill(version.svc, purchases.of_retry(version.svc, version.job), quotes, done)
    return _UNKNOWN


class _Parts(NamedTuple):
    unpaid: list[Purchase]
    reused: list[str]
    after_pick: list[Purchase]


def _parts(
    svc: Services,
    order: Order,
    to_buy: Sequence[Purchase],
    jobs: Sequence[Job | None],
    start: int = 0,
    shared: Collection[int] = (),
) -> _Parts:
    """Sorts a chain's steps from `start` on. One that exists and is unsent is still to be paid for.

    Another chain's bill has the steps at the positions in `shared`.
    """
    parts, before_a_pick = _Parts([], [], []), takes.before_a_pick(order.steps, jobs)
    for at, job in list(enumerate(jobs))[start:]:
        if _is_unpaid(job) and at not in shared:
            purchase = purchases.of_job(svc, job) if job else to_buy[at]
            (parts.unpaid if at < before_a_pick else parts.after_pick).append(purchase)
        else:
            parts.reused.append(order.steps[at].name)
    return parts


def _bill(
    svc: Services,
    to_buy: Sequence[Purchase],
    quotes: Quotes | None,
    reused: Sequence[str] = (),
    after_pick: Sequence[Purchase] = (),
) -> wire.Bill:
    # A reservation never waits for a quote, so it may differ from the price.
    reserved = sum(found.micros for it in to_buy if (found := pricing.reserved(svc, it)))
    price = replace(price_of(svc, to_buy, quotes), reused_steps=tuple(reused))
    later = price_of(svc, after_pick, quotes) if after_pick else None
    return wire.Bill(price, len(to_buy), wire.Amount(len(to_buy), money.to_usd(reserved)), later)


def price_of(svc: Services, to_buy: Sequence[Purchase], quotes: Quotes | None) -> wire.Estimate:
    if (found := pricing.total(svc.config, to_buy, quotes or Quotes(svc, asks=False))) is None:
        return _UNKNOWN.price
    most = None if found.most_micros is None else money.to_usd(found.most_micros)
    return wire.Estimate(money.to_usd(found.micros), found.source, found.as_of, most)
