"""What would be paid for, before anything is. A price may need a provider's quote, and so its secret."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

import payonce_wire as wire
from payonce.api.routing import Call, JobId, Routes
from payonce.core import limits, plans
from payonce.core.errors import Rejected
from payonce.core.plans import Wanted
from payonce.core.request import JobRequest, Short
from payonce.jobs import bills, caps, models, picks, previews
from payonce.jobs.plan import plan_job
from payonce.jobs.pricing import Quotes
from payonce.jobs.services import Services

ROUTES = Routes()


class PlansRequest(Struct, forbid_unknown_fields=True):
    jobs: Annotated[list[Wanted], Meta(max_length=plans.MOST_PER_CALL)]


class EstimatesRequest(Struct, forbid_unknown_fields=True):
    """`requests` are as for POST /v1/jobs. `retries` are the ids of jobs to price one more attempt at."""

    requests: Annotated[list[JobRequest], Meta(max_length=500)] = []
    retries: Annotated[list[JobId], Meta(max_length=100)] = []


class PickRequest(Struct, forbid_unknown_fields=True):
    """If the step has another pick, `replaces` must be that take's id. With `dry_run`, nothing changes.

    With a dry run's `fingerprint`, the pick is refused if it would pay for other steps than that one priced.
    """

    replaces: Short | None = None
    fingerprint: Short | None = None
    dry_run: bool = False


@ROUTES.add(
    "POST /v1/plans", {200: wire.PlanList}, errors=(404,), body=PlansRequest, body_bytes=limits.BULK_BYTES
)
def plan(call: Call) -> wire.PlanList:
    """Plan up to 100 jobs: how each stands, and what is left to pay for. Nothing is created."""
    (svc, quotes), caller = _asking(call), call.caller
    wanted: list[Wanted] = call.body.jobs
    if any(bool(it.job_id) == bool(it.key or it.request) for it in wanted):
        raise Rejected(
            "invalid_request", "Give each of `jobs` a `key`, a `request` or both, or else a `job_id`."
        )
    asked = [_with_owner(call, it) for it in wanted if not it.job_id]
    by_key = iter(previews.of_wanted(svc, asked, quotes))
    found = [
        previews.view(plan_job(svc, call.job_to_pay_for(one.job_id)), quotes) if one.job_id else next(by_key)
        for one in wanted
    ]
    return wire.PlanList(tuple(found), caps.room(svc, caller.owner))


@ROUTES.add("POST /v1/estimates", {200: wire.EstimateList}, errors=(404, 409), body=EstimatesRequest)
def estimate(call: Call) -> wire.EstimateList:
    """Estimate each of `requests`, then each of `retries`. Null means unknown. Nothing is created."""
    (svc, quotes), found = _asking(call), []
    for index, request in enumerate(call.body.requests):
        try:
            owner, _ = call.caller.admit(svc.config, request)
            found.append(previews.estimate(svc, owner, request, quotes))
        except Rejected as error:
            place = f"requests[{index}]: " if len(call.body.requests) > 1 else ""
            raise Rejected(error.code, place + error.message, status=error.status) from None
    found += [previews.estimate_retry(svc, call.job_to_pay_for(it), quotes) for it in call.body.retries]
    return wire.EstimateList(tuple(found))


@ROUTES.add("POST /v1/jobs/{id}/pick", {200: wire.Pick}, errors=(409, 422, 429), body=PickRequest)
def pick(call: Call) -> wire.Pick:
    """Pick this take, and pay for its chain's later steps. A repeat pays nothing."""
    (svc, quotes), take = _asking(call), call.job()
    planned = picks.plan(svc, take)
    for chain in planned.chains:
        call.caller.check_preset(svc.config, chain.request.preset)
    bill, chains = bills.for_pick(svc, planned, quotes), planned.chains
    if not call.body.dry_run:
        planned = picks.pick(svc, take, replaces=call.body.replaces, fingerprint=call.body.fingerprint)
        chains = [svc.jobs.require(chain.id) for chain in planned.chains]
    replaces = planned.replaces.id if planned.replaces else None
    to_pay = bill if planned.moves else None
    return wire.Pick(take.id, replaces, to_pay, tuple(map(call.view, chains)), planned.fingerprint)


def _asking(call: Call) -> tuple[Services, Quotes | None]:
    """Gives the services that may ask providers for prices and schemas, if this caller may have that done."""
    asks = call.caller.may("ask_providers_for_quotes")
    svc = models.visit(call.svc, asks=asks)
    return svc, Quotes(svc) if asks else None


def _with_owner(call: Call, wanted: Wanted) -> tuple[str, Wanted]:
    if wanted.request is None:
        return call.caller.owner, wanted
    owner, request = call.caller.admit(call.svc.config, wanted.request)
    return owner, replace(wanted, request=request)
