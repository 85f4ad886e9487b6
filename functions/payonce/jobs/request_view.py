"""What a job asked for, as far as one caller may see it. Search reads the same, so it can reveal no more."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

import payonce_wire as wire
from payonce.core import owners, summary
from payonce.core.job import Job
from payonce.core.outcomes import Prepared
from payonce.core.request import Order
from payonce.core.rules import chains, submitting
from payonce.jobs import blockers
from payonce.jobs.chain_steps import steps_of
from payonce.jobs.services import Services
from payonce.jobs.view import view
from payonce.providers import expressions


def whole_view(svc: Services, job: Job, *, for_api_key: bool) -> wire.Job:
    steps, order = steps_of(svc, job), read_order(svc, job)
    request = request_view(job, order, for_api_key=for_api_key) if order else None
    shown = replace(view(svc, job, steps=steps), request=request, summary=_summary(svc, job, order))
    shown = _with_details(svc, job, steps, shown, blockers.reader(svc), for_api_key)
    return _with_columns(svc, job, shown)


def row_views(
    svc: Services, jobs: Sequence[Job], *, for_api_key: bool, with_output: bool = False
) -> Iterator[wire.Job]:
    """Gives the jobs as a list shows them, without their whole requests, and by default without outputs."""
    step_ids = [it for job in jobs if job.chain for it in job.chain.job_ids]
    known = {it.id: it for it in svc.jobs.get_many(step_ids)} if step_ids else {}
    read_troubles = blockers.reader(svc)
    for job in jobs:
        steps = [known.get(it) for it in job.chain.job_ids] if job.chain else []
        shown = replace(view(svc, job, with_output=with_output, steps=steps), summary=_summary(svc, job))
        shown = _with_details(svc, job, steps, shown, read_troubles, for_api_key)
        yield _with_columns(svc, job, shown) if with_output else shown


def _with_details(
    svc: Services,
    job: Job,
    steps: chains.Steps,
    shown: wire.Job,
    read_troubles: blockers.ReadTroubles,
    for_api_key: bool,
) -> wire.Job:
    """Adds what holds the job up and its files' names, and hides from a token what the app wrote."""
    current = chains.current(job, steps) if job.chain else job
    if current and job.active and (blocker := blockers.blocker(svc, current, read_troubles)):
        shown = replace(shown, waiting_for=shown.waiting_for and "provider", blocker=blocker)
    names, download_name = file_names(job, for_api_key=for_api_key), job.request.download_name
    shown = replace(
        shown,
        submission=_submission(svc, current)
        if current and job.status == current.status == "unconfirmed"
        else None,
        summary=summary.with_files(shown.summary, names.values()),
        file_names=names,
        download_name=download_name and download_name.replace(wire.JOB_IN_A_NAME, wire.short_id(job.id)),
    )
    return shown if for_api_key else _for_a_token(job, shown)


def _with_columns(svc: Services, job: Job, shown: wire.Job) -> wire.Job:
    """Works out the preset's columns as they are configured now, so that editing them changes no job."""
    preset = svc.config.presets.get(job.request.preset or "")
    if not (preset and preset.columns):
        return replace(shown, columns={})
    request = shown.request
    if not request and any("request" in it for it in preset.columns.values()):
        order = read_order(svc, job)
        request = request_view(job, order, for_api_key=True) if order else None
    # A column is written to files that outlive a link, and are sent to other people.
    steps = shown.steps and tuple(replace(step, files=_unsigned(step.files)) for step in shown.steps)
    data = replace(shown, request=request, files=_unsigned(shown.files), steps=steps).to_dict()
    return replace(
        shown, columns={name: expressions.evaluate(it, data) for name, it in preset.columns.items()}
    )


def _unsigned(files: Sequence[wire.ResultFile]) -> tuple[wire.ResultFile, ...]:
    return tuple(replace(file, url=None) for file in files)


def file_names(job: Job, *, for_api_key: bool) -> dict[str, str]:
    # The names that an app's server gave its files are hidden from its users, as its `metadata` is.
    return job.request.file_names if for_api_key or is_users_own(job, "file_names") else {}


def is_users_own(job: Job, field: str) -> bool:
    """Whether the end user set this field of the request. No server can start an OIDC user's job."""
    return field in job.request.set_by_end_user or job.owner.startswith(owners.signed_in(""))


def _for_a_token(job: Job, shown: wire.Job) -> wire.Job:
    """Hides from an end user the fields that the app's server set for them with its API key."""
    return replace(
        shown,
        metadata=shown.metadata if is_users_own(job, "metadata") else None,
        tags=shown.tags if is_users_own(job, "tags") else {},
        # Without a preset, the summary would be a line of the provider's own request.
        summary=None if job.request.preset is None else shown.summary,
    )


def read_order(svc: Services, job: Job) -> Order | None:
    return svc.blobs.order_of(job) if job.request.order else None


def request_view(job: Job, order: Order, *, for_api_key: bool) -> wire.Request:
    asked = job.request
    files = tuple(
        wire.InputFile(
            file.blank,
            file.bytes,
            file.is_result or not asked.inputs_gone,
            None if file.is_upload else file.key,
            file.source,
            file.sha256 if file.is_result else None,
        )
        for file in asked.inputs
    )
    if asked.preset is None:
        return wire.Request(
            provider=job.provider,
            endpoint=job.attempt.endpoint,
            input=order.input,
            like=asked.like,
            files=files,
        )
    blanks = {it.blank: f"{{{{{it.blank}}}}}" for it in asked.inputs}
    filled = order.under(job.attempt.fallback).filled(blanks) if for_api_key and not job.chain else None
    # A step's values may hold its chain's own words, which are as private as a preset's input.
    params = order.values if for_api_key or not job.made_for else None
    return wire.Request(preset=asked.preset, params=params or {}, input=filled, like=asked.like, files=files)


def _summary(svc: Services, job: Job, order: Order | None = None) -> str | None:
    if job.request.order is None:
        return None
    if job.request.summary is not None:
        return job.request.summary or None
    return summary.line(order or svc.blobs.order_of(job), job.request.inputs) or None


def _submission(svc: Services, job: Job) -> wire.Submission:
    """Says what to look for at the provider, for an `unconfirmed` job or step."""
    sends = [it.at for it in job.timeline if it.status == "submitting"]
    sent_at = job.attempt.sent.at if job.attempt.sent else sends[-1] if sends else None
    if sent_at is None:  # A job that was taken over was never sent by us.
        return wire.Submission(None, None)
    return wire.Submission(svc.clock.timestamp(sent_at), _key_sent(svc, job))


def _key_sent(svc: Services, job: Job) -> str | None:
    if job.attempt.sent:
        prepared = svc.blobs.get(job.attempt.sent.request, Prepared)
        return prepared.key if prepared.bears_key else None
    # After an unlink the sent request is gone, and only a key in a header is sure to have been in it.
    configured = svc.config.find_provider(job.provider)
    if configured and configured.description.submit.idempotency_header and (order := read_order(svc, job)):
        return submitting.callers_key(job, order) or submitting.provider_key(svc.home.deployment, job)
    return None
