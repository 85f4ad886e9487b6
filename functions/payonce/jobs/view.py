"""A job as callers see it, in the API, in events and in callbacks. request_view.py adds what it asked for."""

import math
from itertools import zip_longest
from typing import Literal

from msgspec import Raw
from msgspec.structs import replace

import payonce_wire as wire
from payonce.core import limits, money, owners, spend, takes
from payonce.core.job import OUTPUT_FILE, Job, JobError, Reservation, SavedFile
from payonce.core.pacing.plan import eta_seconds
from payonce.core.rules import chains, ids
from payonce.core.rules.chains import Steps
from payonce.core.rules.unattended import may_resubmit
from payonce.jobs import lost_files, results
from payonce.jobs.chain_steps import steps_left, steps_of
from payonce.jobs.services import Services
from payonce_wire import media_types


def view(
    svc: Services, job: Job, *, with_output: bool = True, with_links: bool = True, steps: Steps | None = None
) -> wire.Job:
    """Shows the job as events and callbacks may: with its `metadata` and `tags`, but not its input.

    `steps` are a chain's, if they have been read.
    """
    shown = _own_view(svc, job, with_output, with_links)
    if not job.chain:
        return shown
    steps = steps_of(svc, job) if steps is None else steps
    shown = _with_steps(svc, job, shown, steps, with_links)
    if job.status != "succeeded" or job.erasure:
        return shown
    last = steps[job.chain.job_ids.index(str(chains.result_id(job)))]
    if last is None or last.erasure:
        message = "Its last step, which held the result, was erased or has expired."
        return replace(shown, error=JobError("result_erased", message))
    result = _own_view(svc, last, with_output, with_links)
    return replace(shown, files=result.files, output=result.output, error=result.error)


def _own_view(svc: Services, job: Job, with_output: bool, with_links: bool) -> wire.Job:
    clock, now = svc.clock, svc.clock.now()
    files = saved_files(svc, job, with_links=with_links)
    # An output that is too large to show is among the files.
    is_inline = with_output and _shows_result(job) and all(it.name != OUTPUT_FILE for it in files)
    output = Raw(svc.blobs.read(job.result.output)) if is_inline and job.result.output else None
    resubmit_at = job.attempt.unattended.resubmit_at
    eta = eta_seconds(job.attempt.plan, job.age(now)) if job.status == "running" and job.at_provider else None
    file_error = lost_files.error_to_show(svc, job) if with_links else None
    return wire.Job(
        id=job.id,
        key=job.key,
        owner=job.owner,
        visitor=owners.visitor_id(job.owner),
        tier=job.tier,
        status=job.status,
        terminal=job.terminal,
        needs_attention=job.needs_attention,
        next_poll_after_seconds=math.ceil(_next_poll_after(job, now, eta) / clock.speed)
        if job.active
        else None,
        eta_seconds=eta and math.ceil(eta / clock.speed),
        waiting_for=_waiting_for(job),
        blocker=None,
        provider=job.provider,
        endpoint=job.attempt.endpoint,
        preset=job.request.preset,
        fallback=job.attempt.fallback,
        resubmit_at=clock.timestamp(resubmit_at) if resubmit_at and may_resubmit(job) else None,
        # Erasure cannot reach an event or a callback, so only request_view.py fills these in.
        request=wire.LEFT_OUT,
        summary=wire.LEFT_OUT,
        submission=wire.LEFT_OUT,
        file_names=wire.LEFT_OUT,
        download_name=wire.LEFT_OUT,
        columns=wire.LEFT_OUT,
        tags=job.tags,
        steps=None,
        is_step=job.made_for is not None,
        step_of=tuple(job.step_of),
        provider_job_id=job.provider_job_id,
        provider_status=job.attempt.provider_status,
        progress=job.attempt.progress,
        polls=job.attempt.polls,
        output=output if with_output else wire.LEFT_OUT,
        files=tuple(files),
        error=file_error or (None if job.active else job.error),
        cost_usd=job.attempt.cost_usd,
        estimate_usd=_estimate(job.attempt.reservation),
        total_cost_usd=_usd(spend.total_cost_micros(job)),
        spend=_spend_of([job]),
        metadata=job.request.metadata and Raw(svc.blobs.read(job.request.metadata)),
        attempt=job.attempt.number,
        attempts=tuple(
            wire.Attempt(
                past.number,
                past.status,
                past.provider_job_id,
                past.error,
                past.cost_usd,
                clock.timestamp(past.ended_at),
                _estimate(past.reservation),
                past.provider,
            )
            for past in job.attempts
        ),
        second_charges=tuple(job.second_charges),
        reported_ids=tuple(
            wire.ReportedId(it.attempt, it.provider_job_id, it.source) for it in job.reported_ids
        ),
        unlinked_ids=tuple(it.provider_job_id for it in job.unlinked),
        can_link=_can_link(svc, job),
        can_unlink=ids.is_linked(job),
        can_accept=job.status == "gave_up" and any(file.doubt for file in files),
        can_cancel=_can_cancel(svc, job),
        cancel_requested=job.attempt.cancel_requested,
        erased=job.erasure is not None,
        timeline=tuple(wire.Moment(clock.timestamp(it.at), it.status, it.code) for it in job.timeline),
        created_at=clock.timestamp(job.created_at),
        updated_at=clock.timestamp(job.updated_at),
    )


def _with_steps(svc: Services, job: Job, shown: wire.Job, steps: Steps, with_links: bool) -> wire.Job:
    """Adds a chain's steps to its view, and works out its progress and costs from them.

    The chain itself stores only its status.
    """
    assert job.chain
    reached, left = [step for step in steps if step], steps_left(svc, job)
    chosen = takes.chosen_by_name(job.chain.steps, job.chain.steps)
    shown = replace(
        shown,
        steps=tuple(
            wire.Step(
                planned.name,
                planned.job_id,
                step.status if step else None,
                planned.preset,
                step.provider if step else planned.provider,
                step is not None and step.made_for != job.id,
                planned.lineage,
                planned.take,
                planned.take is not None and chosen.get(planned.name) == at,
                tuple(saved_files(svc, step, with_links=with_links)) if step and planned.take else (),
            )
            for at, (planned, step) in enumerate(zip_longest(job.chain.steps, steps))
        ),
        attempt=chains.attempt_number(job, steps),
        polls=sum(step.attempt.polls for step in reached),
        estimate_usd=_usd(job.chain.estimate_micros),
        can_cancel=not job.terminal,
        spend=_spend_of([*reached, *left]),
    )
    costs = [spend.total_cost_micros(step) if step else None for step in (*steps, *left)]
    if job.terminal and None not in costs:
        cost_usd = money.to_usd(sum(filter(None, costs)))
        shown = replace(shown, cost_usd=cost_usd, total_cost_usd=cost_usd)
    held_by = chains.pending(job, steps)
    done = float(len(reached) - len(held_by))
    if step := next(iter(held_by), None):
        own = _own_view(svc, step, with_output=False, with_links=False)
        done += min(own.progress or 0, 1)
        shown = replace(
            shown,
            can_link=job.status == "unconfirmed" and own.can_link,
            can_accept=job.status == "gave_up" and own.can_accept,
            # The step's ids carry the chain's attempt number, since a person must see them before
            # resubmitting the chain.
            reported_ids=tuple(
                wire.ReportedId(shown.attempt, reported.provider_job_id, reported.source)
                for reported in step.reported_ids
                if reported.attempt == step.attempt.number
            ),
        )
        if job.active:
            shown = replace(
                shown,
                waiting_for=own.waiting_for,
                next_poll_after_seconds=own.next_poll_after_seconds or shown.next_poll_after_seconds,
                eta_seconds=own.eta_seconds if len(steps) == len(job.chain.steps) else None,
            )
        elif job.error and own.error and job.status == step.status and not job.erasure:
            shown = replace(shown, error=JobError(job.error.code, f"{job.error.message} {own.error.message}"))
    return replace(shown, progress=round(done / len(job.chain.steps), 3))


def spend_view(amounts: spend.Amounts) -> wire.Amounts:
    return wire.Amounts(money.to_usd(amounts.stated), money.to_usd(amounts.estimated), amounts.unknown)


def saved_files(svc: Services, job: Job, *, with_links: bool) -> list[wire.ResultFile]:
    bucket, shown = svc.home.results.name, []
    for file in results.files_of(svc, job) if _shows_result(job) else ():
        url = _link(svc, file) if with_links else None
        shown.append(
            wire.ResultFile(
                file.name, bucket, file.key, file.content_type, file.bytes, file.sha256, url, file.doubt
            )
        )
    return shown


def _waiting_for(job: Job) -> Literal["slot", "provider", "pick"] | None:
    if job.awaits_pick:
        return "pick"
    if job.attempt.waiting:
        return "slot"
    return "provider" if job.status == "queued" and job.error else None


def _spend_of(jobs: list[Job]) -> wire.Amounts:
    return spend_view(spend.total(it.amounts for job in jobs for it in spend.charges(job).values()))


def _estimate(held: Reservation | None) -> str | None:
    return _usd(held.estimate_micros if held else None)


def _usd(micros: int | None) -> str | None:
    return None if micros is None else money.to_usd(micros)


def _can_link(svc: Services, job: Job) -> bool:
    provider = svc.config.find_provider(job.provider)
    return job.status == "unconfirmed" and (provider is None or provider.description.is_polled)


def _can_cancel(svc: Services, job: Job) -> bool:
    if job.status == "queued":
        return True
    provider = svc.config.find_provider(job.provider)
    has_cancel = provider is not None and provider.description.cancel is not None
    return has_cancel and (job.status == "submitting" or job.at_provider)


def _shows_result(job: Job) -> bool:
    # Files are also shown when a save stopped short, since the part that was saved is paid for too.
    return job.result.files is not None and not job.active


def _link(svc: Services, file: SavedFile) -> str:
    """Signs a link at each read and never stores it, since it dies with the credentials that signed it."""
    in_place = media_types.is_shown_in_place(file.content_type)
    return svc.home.results.link(
        file.key,
        limits.RESULT_LINK_SECONDS,
        content_type=file.content_type,
        download_as=None if in_place else file.name,
    )


def _next_poll_after(job: Job, now: float, eta: int | None) -> float:
    """Advises a caller to ask just after our own next poll, or sooner if a webhook could end the job."""
    if job.attempt.waiting:
        return 10
    until_our_look = max(0, (job.watch.next_step_at or now) - now) + 1
    if job.attempt.hook_token:
        until_our_look = min(until_our_look, max(2, eta / 3) if eta else 5)
    return min(until_our_look, 30)
