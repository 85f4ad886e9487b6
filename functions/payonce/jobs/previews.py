"""Plans with their prices, as previews show them. Nothing here writes or pays."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

import payonce_wire as wire
from payonce.core import money, takes
from payonce.core.errors import Rejected
from payonce.core.job import Job, job_id
from payonce.core.plans import Wanted
from payonce.core.request import JobRequest, Order, Resolved
from payonce.core.rules import chains
from payonce.jobs import chain_steps, new_jobs, pricing, resolve
from payonce.jobs.picks import PickPlan
from payonce.jobs.plan import Plan, Version, content_key, plan_job, plan_key, plan_request
from payonce.jobs.pricing import Purchase, Quotes
from payonce.jobs.services import Services
from payonce.store import batches, listing

_MOST_CHANGES = 20
_MOST_UNSENT = 100_000
# For a stored job whose provider has since been taken out of payonce.toml.
_UNKNOWN = wire.Bill(wire.Estimate(None, None, None, None), 1, wire.Amount(0, "0.00"))


def of_wanted(
    svc: Services, wanted: Sequence[tuple[str, Wanted]], quotes: Quotes | None = None
) -> list[wire.Plan]:
    """Each is given with its owner, and has a key, a request or both."""
    ids = [job_id(owner, it.key) if it.key else "" for owner, it in wanted]
    firsts = {job.id: job for job in svc.jobs.get_many(list(filter(None, ids)))}
    return [_of_one(svc, *asked, firsts.get(first), quotes) for asked, first in zip(wanted, ids, strict=True)]


def view(plan: Plan, quotes: Quotes | None = None) -> wire.Plan:
    current, state = plan.current, plan.state
    made = plan.next_version("keep" if plan.must_choose else None)
    redo = plan.next_version("redo") if plan.changes else None
    to_pay = to_pay_again = None
    refusal = plan.refusal if state == "new" or plan.changes else None
    following = made or redo
    try:
        if following:
            new_jobs.check(plan.svc, following, plan.jobs_for(following) if plan.svc.catalog_visit else ())
        to_pay = _bill_for_new(plan, made, quotes) if made else None
        to_pay_again = _bill_for_new(plan, redo, quotes) if redo else None
    except Rejected as error:
        refusal = error
    if current and state == "unsent" and not made:
        to_pay = _bill_for_the_rest(current, quotes)
    if current and not redo and (state == "failed" or current.job.status == "unconfirmed"):
        to_pay_again = _bill_for_a_retry(current, quotes)
    blocker = plan.waits_for(following) if following else None
    job = current.job if current and state != "new" else None
    return wire.Plan(
        state=state,
        job_id=job.id if job else None,
        job_key=job.key if job else None,
        content_key=content_key(plan.wanted) if plan.wanted else None,
        outdated=bool(plan.changes),
        kept=plan.kept,
        must_choose=plan.must_choose,
        changes=tuple(plan.changes[:_MOST_CHANGES]),
        to_pay=to_pay,
        to_pay_again=to_pay_again,
        waits_for=blocker.id if blocker else None,
        holds=_holds(plan),
        needs_pick=_needs_pick(plan, made, job),
        recorded=plan.is_recorded,
        batches=(job and job.batches) or (),
        dropped=job is not None and job.batches == (),
        lineage=current.lineage if current and job else {},
        refusal=wire.Refusal(refusal.code, refusal.message) if refusal else None,
    )


def of_unsent(svc: Services) -> tuple[list[wire.Plan], dict[str, str]]:
    """Every owner's queued jobs and running chains, and the names of those owners' batches, by id."""
    ids = [it for status in ("running", "queued") for it in listing.oldest(svc.shards, status, _MOST_UNSENT)]
    jobs = {job.id: job for job in svc.jobs.get_many(ids)}
    own = [
        job for job in jobs.values() if jobs.keys().isdisjoint(job.step_of)
    ]  # a chain stands for its steps
    summaries = (it for owner in {job.owner for job in own} for it in batches.summaries(svc.table, owner))
    return [view(plan_job(svc, job)) for job in own], {it.id: it.label for it in summaries}


def estimate(svc: Services, owner: str, request: JobRequest, quotes: Quotes | None) -> wire.Estimate:
    """The price of a new job, for a request that may still lack its files and its required params."""
    wanted = resolve.resolve(svc, owner, request, partial=True)
    if wanted.preset is None:
        svc.provider(wanted.provider).check(wanted.endpoint, wanted.order.input or {})
    return _bill_for_new(Plan(svc, "", request, [], wanted), wanted, quotes).price


def estimate_retry(svc: Services, job: Job, quotes: Quotes | None) -> wire.Estimate:
    return _price(svc, pricing.of_retry(svc, job), quotes)


def bill_for_pick(svc: Services, planned: PickPlan, quotes: Quotes | None) -> wire.Bill:
    """Covers what each chain would go on to buy after the picked step, and a step that they share once."""
    parts, counted = [], set[str]()
    for chain, order, _, group, ahead in planned.moves:
        lineage = Version(svc, chain).lineage
        work = chain_steps.name_the_work(chain.owner, order, chain.request.inputs, lineage, ahead)
        shared = {at for at, name in enumerate(work) if name in counted}
        parts.append(_parts(svc, order, pricing.of_steps(svc.config, order), ahead, group.stop, shared))
        counted.update(work[group.stop :])
    return _bill(
        svc,
        [purchase for part in parts for purchase in part.unpaid],
        quotes,
        [name for part in parts for name in part.reused],
        [purchase for part in parts for purchase in part.after_pick],
    )


def _of_one(svc: Services, owner: str, wanted: Wanted, first: Job | None, quotes: Quotes | None) -> wire.Plan:
    if wanted.request is None:
        return view(plan_key(svc, first), quotes) if first else wire.Plan(state="new")
    try:
        plan = plan_request(svc, owner, wanted.key, wanted.request, first, sizes=wanted.sizes)
    except Rejected as error:
        shown = view(plan_key(svc, first), quotes) if first else wire.Plan(state="new")
        return replace(shown, refusal=wire.Refusal(error.code, error.message))
    shown = view(plan, quotes)
    # The job of an erased user no longer has its key, which is spent all the same.
    return replace(shown, job_key=wanted.key) if first and shown.job_id == first.id else shown


def _bill_for_new(plan: Plan, wanted: Resolved, quotes: Quotes | None) -> wire.Bill:
    if wanted.request.provider_job_id:  # a job that is taken over is not sent
        return _bill(plan.svc, [], quotes)
    purchases = pricing.of_request(plan.svc.config, wanted)
    if not wanted.order.steps:
        return _bill(plan.svc, purchases, quotes)
    jobs, lineage = plan.jobs_for(wanted), wanted.request.lineage
    in_sheet = wanted.request.batch and lineage
    work = (
        chain_steps.name_the_work(wanted.owner, wanted.order, wanted.files, lineage or {}, jobs)
        if in_sheet
        else ()
    )
    return _bill_for_chain(plan.svc, wanted.order, purchases, jobs, work, quotes)


def _bill_for_the_rest(version: Version, quotes: Quotes | None) -> wire.Bill | None:
    """Its room under the caps was reserved when it was made."""
    svc, job, order = version.svc, version.job, version.order
    with suppress(Rejected):
        if job.chain and order:
            jobs = chain_steps.ahead_of(svc, job, order, version.steps)
            given = job.request.inputs
            work = (
                chain_steps.name_the_work(job.owner, order, given, version.lineage, jobs)
                if job.batches
                else ()
            )
            bill = _bill_for_chain(svc, order, pricing.of_steps(svc.config, order), jobs, work, quotes)
            if bill.pick_step and not bill.jobs:
                return None  # Only a pick can make it cost more.
        else:
            bill = _bill(svc, [pricing.of_job(svc, job)], quotes)
        return replace(bill, reserves=wire.Amount(0, "0.00"))
    return _UNKNOWN


def _bill_for_chain(
    svc: Services,
    order: Order,
    purchases: Sequence[Purchase],
    jobs: Sequence[Job | None],
    work: Sequence[str],
    quotes: Quotes | None,
) -> wire.Bill:
    """`work` has the names from `name_the_work`, or none if the bill is not to list its steps."""
    parts, unpicked = _parts(svc, order, purchases, jobs), takes.unpicked(order.steps, jobs)
    unpaid = (
        (step, name) for step, name, job in zip(order.steps, work, jobs, strict=False) if _is_unpaid(job)
    )
    return replace(
        _bill(svc, parts.unpaid, quotes, parts.reused, parts.after_pick),
        pick_step=order.steps[unpicked.start].name if unpicked else None,
        steps=tuple(
            wire.BilledStep(step.name, name, _price(svc, [purchase], quotes))
            for (step, name), purchase in zip(unpaid, parts.unpaid, strict=False)
        ),
    )


def _is_unpaid(step: Job | None) -> bool:
    return step is None or step.unsent


def _bill_for_a_retry(version: Version, quotes: Quotes | None) -> wire.Bill:
    steps = zip(version.job.chain.steps if version.job.chain else (), version.steps, strict=False)
    done = [planned.name for planned, step in steps if step and step.status == "succeeded"]
    with suppress(Rejected):
        return _bill(version.svc, pricing.of_retry(version.svc, version.job), quotes, done)
    return _UNKNOWN


class _Parts(NamedTuple):
    unpaid: list[Purchase]
    reused: list[str]
    after_pick: list[Purchase]


def _parts(
    svc: Services,
    order: Order,
    purchases: Sequence[Purchase],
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
            purchase = pricing.of_job(svc, job) if job else purchases[at]
            (parts.unpaid if at < before_a_pick else parts.after_pick).append(purchase)
        else:
            parts.reused.append(order.steps[at].name)
    return parts


def _bill(
    svc: Services,
    purchases: Sequence[Purchase],
    quotes: Quotes | None,
    reused: Sequence[str] = (),
    after_pick: Sequence[Purchase] = (),
) -> wire.Bill:
    # A reservation never waits for a quote, so it may differ from the price.
    reserved = sum(found.micros for it in purchases if (found := pricing.reserved(svc, it)))
    price = replace(_price(svc, purchases, quotes), reused_steps=tuple(reused))
    later = _price(svc, after_pick, quotes) if after_pick else None
    return wire.Bill(price, len(purchases), wire.Amount(len(purchases), money.to_usd(reserved)), later)


def _price(svc: Services, purchases: Sequence[Purchase], quotes: Quotes | None) -> wire.Estimate:
    if (found := pricing.total(svc.config, purchases, quotes or Quotes(svc, asks=False))) is None:
        return _UNKNOWN.price
    most = None if found.most_micros is None else money.to_usd(found.most_micros)
    return wire.Estimate(money.to_usd(found.micros), found.source, found.as_of, most)


def _needs_pick(plan: Plan, made: Resolved | None, job: Job | None) -> bool:
    if made is None:
        return job is not None and not job.terminal and chains.unpicked(job) is not None
    steps = made.order.steps
    return any(step.take for step in steps) and takes.unpicked(steps, plan.jobs_for(made)) is not None


def _holds(plan: Plan) -> wire.Amount | None:
    today, held = plan.svc.clock.today(), []
    for version in (it for it in plan.versions if it.has_unsent_work):
        job = version.job
        waiting = chains.pending(job, version.steps) if job.chain else [job]
        held += [it.attempt.reservation for it in waiting if it.unsent]
        held += job.chain.held.values() if job.chain else []
    micros = [it.micros for it in held if it and it.day == today]
    return wire.Amount(len(micros), money.to_usd(sum(micros))) if micros else None
