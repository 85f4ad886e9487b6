"""The routes that need a provider's secret. They have a function of their own, so the others need none."""

from dataclasses import replace

from msgspec import Struct
from msgspec.structs import asdict

import payonce_wire as wire
from payonce.api import model_routes, plan_routes
from payonce.api.routing import AttemptNumber, Call, Routes
from payonce.core import limits
from payonce.core.errors import Rejected
from payonce.core.job import Job
from payonce.core.request import Short
from payonce.core.rules import people
from payonce.jobs import actions, chains, linking, webhooks
from payonce.net.transport import within
from payonce.providers import free_calls

ROUTES = Routes([*plan_routes.ROUTES, *model_routes.ROUTES])


class CancelRequest(Struct, forbid_unknown_fields=True):
    """`force` sends a cancel that would erase the result if the job has just finished."""

    force: bool = False


class ResolveRequest(Struct, forbid_unknown_fields=True):
    """Exactly one of `provider_job_id`, `resubmit`, `accept`, `abandon` and `unlink`.

    A resubmit may be charged again. `accept` takes the files that have a `doubt` for the result.
    With `dry_run`, nothing changes, and `preview` says what `provider_job_id` is.
    `unlink` is a provider's id that was linked to this job by mistake.
    """

    provider_job_id: Short | None = None
    resubmit: bool = False
    accept: bool = False
    abandon: bool = False
    unlink: Short | None = None
    dry_run: bool = False
    attempt: AttemptNumber | None = None


@ROUTES.add("POST /v1/providers/{name}/check", {200: wire.KeyCheck}, errors=(404,))
def check_key(call: Call) -> wire.KeyCheck:
    """Try the provider key on a free call.

    `key` is `works`, `refused`, `missing`, `no_answer` or `unchecked`, with a `reason`.
    """
    svc, name = call.svc, call.provider_name
    credentials = svc.credentials(name, fresh=True)
    return free_calls.check_key(svc.provider(name), credentials, limits.READ_HTTP_SECONDS)


@ROUTES.add("POST /v1/jobs/{id}/cancel", {200: wire.CanceledJob}, body=CancelRequest)
def cancel_job(call: Call) -> wire.CanceledJob:
    """Cancel a job. `cancel` says whether that was confirmed, only requested, or refused."""
    svc = replace(call.svc, transport=within(call.svc.transport, limits.CANCEL_HTTP_SECONDS))
    job, reply = chains.cancel(svc, call.job(), force=call.body.force)
    return wire.CanceledJob(
        **asdict(call.view(job)),
        cancel=reply.outcome,
        cancel_reason=reply.reason,
        cancel_needs_force=reply.needs_force,
    )


@ROUTES.add(
    "POST /v1/jobs/{id}/resolve", {200: wire.ResolvedJob}, errors=(409, 422, 429), body=ResolveRequest
)
def resolve(call: Call) -> wire.ResolvedJob:
    """Resolve an `unconfirmed` or `gave_up` job.

    Give one of `provider_job_id`, `resubmit`, `accept`, `abandon` and `unlink`. With `dry_run`, `preview`
    only shows what a `provider_job_id` names.
    """
    svc, job, choice = call.svc, call.job(), call.body
    choices = choice.provider_job_id, choice.resubmit, choice.accept, choice.abandon, choice.unlink
    if sum(map(bool, choices)) != 1:
        message = "Give exactly one of `provider_job_id`, `resubmit`, `accept`, `abandon` and `unlink`."
        raise Rejected("invalid_request", message)
    if choice.dry_run and not choice.provider_job_id:
        raise Rejected("invalid_request", "`dry_run` goes only with `provider_job_id`.")
    if choice.resubmit:
        job, _ = call.pay_again(job, choice.attempt, resubmit=True)
        return _resolved(
            call, job, "If the provider did take the earlier attempt, this job is charged again."
        )
    step, attempt = chains.stopped_step(svc, job, choice.attempt)
    attempt, warning = attempt or step.attempt.number, None
    if choice.dry_run:
        return _resolved(call, job, preview=linking.preview(svc, step, str(choice.provider_job_id)))
    if choice.abandon:
        step = svc.jobs.change(step, people.abandon, attempt=attempt)
    elif choice.accept:
        step = actions.accept_files(svc, step, attempt=attempt)
    elif choice.unlink:
        warning = f"Any files that were saved from it are being moved to {linking.unlinked_prefix(step)}."
        step = svc.jobs.change(step, people.unlink, provider_job_id=choice.unlink)
    else:
        step = linking.link(svc, step, attempt=attempt, provider_job_id=str(choice.provider_job_id))
    return _resolved(call, chains.after_acting(svc, job, step), warning)


@ROUTES.add(f"POST {webhooks.ROUTE}")
def webhook(call: Call) -> dict[str, bool]:
    """Receive a provider's webhook. The token in the path is its credential."""
    webhooks.receive(call.svc, call.job_id, call.path["token"], call.headers, call.data)
    return {"received": True}


def _resolved(
    call: Call, job: Job, warning: str | None = None, preview: wire.Preview | None = None
) -> wire.ResolvedJob:
    return wire.ResolvedJob(**asdict(call.view(job)), warning=warning, preview=preview)
