"""A job as callers see it, in the API, in events and in callbacks."""

import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, Literal

from msgspec import UNSET, Raw, Struct, UnsetType

from payonce.core import limits, media_types, money, owners, spend
from payonce.core.job import (
    OUTPUT_FILE,
    IdSource,
    Job,
    JobError,
    Reservation,
    SavedFile,
    SecondCharge,
    Status,
)
from payonce.core.pacing.plan import eta_seconds
from payonce.core.request import Order
from payonce.core.rules import chains, ids
from payonce.core.rules.chains import Steps
from payonce.core.rules.unattended import may_resubmit
from payonce.jobs import request_view
from payonce.jobs.chain_steps import steps_of
from payonce.jobs.request_view import RequestView, SubmissionView
from payonce.jobs.services import Services


class FileView(Struct, omit_defaults=True):
    name: str
    bucket: str
    key: str
    content_type: str
    bytes: int
    sha256: str
    url: str | None
    doubt: str | None = None  # why this may not be the result


class MomentView(Struct):
    at: str
    status: Status
    code: str | None


class SpendView(Struct):
    stated_usd: str
    estimated_usd: str  # of attempts with no stated cost
    unknown: int  # attempts with neither


class AttemptView(Struct, omit_defaults=True):
    attempt: int
    status: Status
    provider_job_id: str | None
    error: JobError | None
    cost_usd: str | None
    ended_at: str
    estimate_usd: str | None = None
    provider: str | None = None


class ReportedIdView(Struct):
    attempt: int
    provider_job_id: str
    source: IdSource


class StepView(Struct):
    """`job_id` and `status` are null until the chain reaches it."""

    name: str
    job_id: str | None
    status: Status | None
    preset: str
    provider: str
    reused: bool  # an earlier chain paid for it
    lineage: str


class JobView(Struct, kw_only=True):
    id: str
    key: str
    owner: str
    visitor: str | None
    tier: str | None
    status: Status
    terminal: bool
    needs_attention: bool
    next_poll_after_seconds: int | None
    eta_seconds: int | None
    waiting_for: Literal["slot", "provider"] | None
    provider: str
    endpoint: str | None
    preset: str | None
    fallback: str | None  # the preset that runs in its place
    resubmit_at: str | None
    # Left out of events and callbacks, which erasure cannot reach. A list has only the summary.
    request: RequestView | UnsetType | None = UNSET
    summary: str | UnsetType | None = UNSET
    submission: SubmissionView | UnsetType | None = UNSET
    tags: dict[str, str]
    steps: list[StepView] | None = None
    is_step: bool
    step_of: list[str]
    provider_job_id: str | None
    provider_status: str | None
    progress: float | None
    polls: int
    output: Any = UNSET  # left out of lists
    files: list[FileView]
    error: JobError | None
    cost_usd: str | None
    estimate_usd: str | None
    total_cost_usd: str | None
    spend: SpendView
    metadata: Any
    attempt: int
    attempts: list[AttemptView]
    second_charges: list[SecondCharge]
    reported_ids: list[ReportedIdView]
    unlinked_ids: list[str]
    can_link: bool
    can_unlink: bool
    can_cancel: bool
    cancel_requested: bool
    erased: bool
    timeline: list[MomentView]
    created_at: str
    updated_at: str


def view(
    svc: Services, job: Job, *, with_output: bool = True, with_links: bool = True, steps: Steps | None = None
) -> JobView:
    """Without anything of its request. `steps` are a chain's, if they have been read."""
    shown = _own_view(svc, job, with_output, with_links)
    if job.chain:
        _add_steps(svc, job, shown, steps_of(svc, job) if steps is None else steps, with_output, with_links)
    return shown


def _own_view(svc: Services, job: Job, with_output: bool, with_links: bool) -> JobView:
    clock, now = svc.clock, svc.clock.now()
    files = saved_files(svc, job, with_links=with_links)
    output: Any = None
    if (
        with_output
        and job.result.output
        and _shows_result(job)
        and all(it.name != OUTPUT_FILE for it in files)
    ):
        output = Raw(svc.blobs.read(job.result.output))
    eta = eta_seconds(job.attempt.plan, job.age(now)) if job.status == "running" and job.at_provider else None
    return JobView(
        id=job.id,
        key=job.key,
        owner=job.owner,
        visitor=owners.visitor_id(job.owner),
        tier=job.tier,
        status=job.status,
        terminal=job.terminal,
        needs_attention=job.needs_attention,
        next_poll_after_seconds=math.ceil(_advice(job, now, eta) / clock.speed) if job.active else None,
        eta_seconds=eta and math.ceil(eta / clock.speed),
        waiting_for="slot"
        if job.attempt.waiting
        else "provider"
        if job.status == "queued" and job.error
        else None,
        provider=job.provider,
        endpoint=job.attempt.endpoint,
        preset=job.request.preset,
        fallback=job.attempt.fallback,
        resubmit_at=clock.timestamp(at)
        if (at := job.attempt.unattended.resubmit_at) and may_resubmit(job)
        else None,
        tags=job.tags,
        is_step=job.made_for is not None,
        step_of=list(job.step_of),
        provider_job_id=job.provider_job_id,
        provider_status=job.attempt.provider_status,
        progress=job.attempt.progress,
        polls=job.attempt.polls,
        output=output if with_output else UNSET,
        files=files,
        error=None if job.active else job.error,
        cost_usd=job.attempt.cost_usd,
        estimate_usd=_estimate(job.attempt.reservation),
        total_cost_usd=_usd(spend.total_cost_micros(job)),
        spend=spend_view(spend.total(it.amounts for it in spend.charges(job).values())),
        metadata=job.request.metadata and Raw(svc.blobs.read(job.request.metadata)),
        attempt=job.attempt.number,
        attempts=[
            AttemptView(
                it.number,
                it.status,
                it.provider_job_id,
                it.error,
                it.cost_usd,
                clock.timestamp(it.ended_at),
                _estimate(it.reservation),
                it.provider,
            )
            for it in job.attempts
        ],
        second_charges=list(job.second_charges),
        reported_ids=[ReportedIdView(it.attempt, it.provider_job_id, it.source) for it in job.reported_ids],
        unlinked_ids=[it.provider_job_id for it in job.unlinked],
        can_link=_can_link(svc, job),
        can_unlink=ids.is_linked(job),
        can_cancel=_can_cancel(svc, job),
        cancel_requested=job.attempt.cancel_requested,
        erased=job.erasure is not None,
        timeline=[MomentView(clock.timestamp(it.at), it.status, it.code) for it in job.timeline],
        created_at=clock.timestamp(job.created_at),
        updated_at=clock.timestamp(job.updated_at),
    )


def _add_steps(
    svc: Services, job: Job, shown: JobView, steps: Steps, with_output: bool, with_links: bool
) -> None:
    """A chain stores only its status. Its progress, its costs and its result are its steps'."""
    assert job.chain
    reached = [it for it in steps if it]
    shown.steps = [
        StepView(
            it.name,
            it.job_id,
            step.status if step else None,
            it.preset,
            step.provider if step else it.provider,
            step is not None and step.made_for != job.id,
            it.lineage,
        )
        for it, step in zip_longest(job.chain.steps, steps)
    ]
    shown.attempt, shown.polls = chains.attempt_number(job, steps), sum(it.attempt.polls for it in reached)
    shown.estimate_usd, shown.can_cancel = _usd(job.chain.estimate_micros), not job.terminal
    shown.spend = spend_view(
        spend.total(it.amounts for step in reached for it in spend.charges(step).values())
    )
    costs = [spend.total_cost_micros(it) if it else None for it in steps]
    if job.terminal and None not in costs:
        shown.cost_usd = shown.total_cost_usd = money.to_usd(sum(filter(None, costs)))
    done = float(sum(it.status == "succeeded" for it in reached))
    if step := chains.current(steps):
        own = _own_view(svc, step, with_output=False, with_links=False)
        done += min(own.progress or 0, 1)
        shown.can_link = job.status == "unconfirmed" and own.can_link
        # Under the chain's own number, since they are what a person must see before resubmitting it.
        shown.reported_ids = [
            ReportedIdView(shown.attempt, it.provider_job_id, it.source)
            for it in step.reported_ids
            if it.attempt == step.attempt.number
        ]
        if job.active:
            shown.waiting_for = own.waiting_for
            shown.next_poll_after_seconds = own.next_poll_after_seconds or shown.next_poll_after_seconds
            shown.eta_seconds = own.eta_seconds if len(steps) == len(job.chain.steps) else None
        elif job.error and own.error and job.status == step.status and not job.erasure:
            shown.error = JobError(job.error.code, f"{job.error.message} {own.error.message}")
    shown.progress = round(done / len(job.chain.steps), 3)
    if job.status == "succeeded" and not job.erasure and (last := steps[-1]):
        result = _own_view(svc, last, with_output, with_links)
        shown.files, shown.output = result.files, result.output


def whole_view(svc: Services, job: Job, *, for_api_key: bool) -> JobView:
    shown, order = view(svc, job), request_view.read_order(svc, job)
    shown.request = request_view.request_view(job, order, with_preset_input=for_api_key) if order else None
    return _with_summary(svc, job, shown, order, for_api_key)


def row_views(svc: Services, jobs: Sequence[Job], *, for_api_key: bool) -> Iterator[JobView]:
    step_ids = [it for job in jobs if job.chain for it in job.chain.job_ids]
    known = {it.id: it for it in svc.jobs.get_many(step_ids)} if step_ids else {}
    for job in jobs:
        order = request_view.read_order(svc, job) if job.status == "unconfirmed" else None
        steps = [known.get(it) for it in job.chain.job_ids] if job.chain else None
        yield _with_summary(svc, job, view(svc, job, with_output=False, steps=steps), order, for_api_key)


def spend_view(amounts: spend.Amounts) -> SpendView:
    return SpendView(money.to_usd(amounts.stated), money.to_usd(amounts.estimated), amounts.unknown)


def saved_files(svc: Services, job: Job, *, with_links: bool) -> list[FileView]:
    saved = (
        svc.blobs.get(job.result.files, list[SavedFile]) if job.result.files and _shows_result(job) else []
    )
    bucket = svc.home.results.name
    return [
        FileView(
            it.name,
            bucket,
            it.key,
            it.content_type,
            it.bytes,
            it.sha256,
            _link(svc, it) if with_links else None,
            it.doubt,
        )
        for it in saved
    ]


def _with_summary(svc: Services, job: Job, shown: JobView, order: Order | None, for_api_key: bool) -> JobView:
    shown.summary = request_view.summary_of(svc, job, order)
    if job.chain and job.status == "unconfirmed" and (step := chains.current(steps_of(svc, job))):
        job, order = step, request_view.read_order(svc, step)
    in_doubt = job.status == "unconfirmed" and not job.chain
    shown.submission = request_view.submission(svc, job, order, with_key=for_api_key) if in_doubt else None
    return shown


def _estimate(held: Reservation | None) -> str | None:
    return _usd(held.estimate_micros if held else None)


def _usd(micros: int | None) -> str | None:
    return None if micros is None else money.to_usd(micros)


def _can_link(svc: Services, job: Job) -> bool:
    provider = svc.config.providers.get(job.provider)
    return job.status == "unconfirmed" and not (provider and provider.description.submit.answers_at_once)


def _can_cancel(svc: Services, job: Job) -> bool:
    if job.status == "queued":
        return True
    provider = svc.config.providers.get(job.provider)
    has_cancel = provider is not None and provider.description.cancel is not None
    return has_cancel and (job.status == "submitting" or job.at_provider)


def _shows_result(job: Job) -> bool:
    """Also when a save stopped short, since the part that was saved is paid for too."""
    return job.result.files is not None and not job.active


def _link(svc: Services, file: SavedFile) -> str:
    """Signed at each read and never stored, since a link dies with the credentials that signed it."""
    in_place = media_types.is_shown_in_place(file.content_type)
    return svc.home.results.link(
        file.key,
        limits.RESULT_LINK_SECONDS,
        content_type=file.content_type,
        download_as=None if in_place else file.name,
    )


def _advice(job: Job, now: float, eta: int | None) -> float:
    """Just after our own next look, or sooner where a webhook could end the job before it."""
    if job.attempt.waiting:
        return 10
    until_our_look = max(0, (job.watch.next_step_at or now) - now) + 1
    if job.attempt.hook_token:
        until_our_look = min(until_our_look, max(2, eta / 3) if eta else 5)
    return min(until_our_look, 30)
