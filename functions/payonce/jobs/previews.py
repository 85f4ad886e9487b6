"""Plans with their prices, as previews show them. Nothing here writes or pays."""

from collections.abc import Sequence

from msgspec.structs import replace

import payonce_wire as wire
from payonce.core import money, takes
from payonce.core.errors import Rejected
from payonce.core.job import Job, job_id
from payonce.core.plans import Wanted
from payonce.core.request import JobRequest, Resolved
from payonce.core.rules import chains
from payonce.jobs import bills, new_jobs, purchases, resolve
from payonce.jobs.plan import Plan, content_key, plan_job, plan_key, plan_request
from payonce.jobs.pricing import Quotes
from payonce.jobs.services import Services
from payonce.store import batches, listing

_MOST_CHANGES = 20
_MOST_UNSENT = 100_000


def of_wanted(
    svc: Services, wanted: Sequence[tuple[str, Wanted]], quotes: Quotes | None = None
) -> list[wire.Plan]:
    """Plans each wanted job for its owner. Each has a key, a request or both."""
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
        to_pay = bills.for_new(plan, made, quotes) if made else None
        to_pay_again = bills.for_new(plan, redo, quotes) if redo else None
    except Rejected as error:
        refusal = error
    if current and state == "unsent" and not made:
        to_pay = bills.for_the_rest(current, quotes)
    if current and not redo and (state == "failed" or current.job.status == "unconfirmed"):
        to_pay_again = bills.for_a_retry(current, quotes)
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
    """Returns plans for every owner's queued jobs and running chains, and their batches' names by id."""
    ids = [it for status in ("running", "queued") for it in listing.oldest(svc.shards, status, _MOST_UNSENT)]
    jobs = {job.id: job for job in svc.jobs.get_many(ids)}
    # A chain stands for its steps, so those are left out.
    own = [job for job in jobs.values() if jobs.keys().isdisjoint(job.step_of)]
    summaries = (it for owner in {job.owner for job in own} for it in batches.summaries(svc.table, owner))
    return [view(plan_job(svc, job)) for job in own], {it.id: it.label for it in summaries}


def estimate(svc: Services, owner: str, request: JobRequest, quotes: Quotes | None) -> wire.Estimate:
    """Prices a new job, for a request that may still lack its files and its required params."""
    wanted = resolve.resolve(svc, owner, request, partial=True)
    if wanted.preset is None:
        svc.provider(wanted.provider).check(wanted.endpoint, wanted.order.input or {})
    return bills.for_new(Plan(svc, "", request, [], wanted), wanted, quotes).price


def estimate_retry(svc: Services, job: Job, quotes: Quotes | None) -> wire.Estimate:
    return bills.price_of(svc, purchases.of_retry(svc, job), quotes)


def _of_one(svc: Services, owner: str, wanted: Wanted, first: Job | None, quotes: Quotes | None) -> wire.Plan:
    if wanted.request is None:
        return _of_key(svc, first, quotes)
    try:
        plan = plan_request(svc, owner, wanted.key, wanted.request, first, sizes=wanted.sizes)
    except Rejected as error:
        return replace(_of_key(svc, first, quotes), refusal=wire.Refusal(error.code, error.message))
    shown = view(plan, quotes)
    # An erased user's job no longer stores its key, but the key is still used up, so it is put back here.
    return replace(shown, job_key=wanted.key) if first and shown.job_id == first.id else shown


def _of_key(svc: Services, first: Job | None, quotes: Quotes | None) -> wire.Plan:
    return view(plan_key(svc, first), quotes) if first else wire.Plan(state="new")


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
