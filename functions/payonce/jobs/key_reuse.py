"""The refusal of a key that comes with another request. It must not talk anyone into paying twice."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from payonce.core import presets, redact, sends
from payonce.core.errors import Rejected
from payonce.core.job import InputFile, Job
from payonce.core.request import RESULT_PREFIX, JobRequest
from payonce.jobs import inputs, like
from payonce.jobs.services import Services

_FIELDS_NAMED = 5
_NAME_CHARACTERS = 100


def refusal(svc: Services, job: Job, request: JobRequest) -> Rejected:
    # A server may have made the job for this user, and even the names of its fields are private.
    how = (
        "This request is different." if request.is_by_end_user(job.owner) else _difference(svc, job, request)
    )
    message = (
        f"This idempotency key already has a job, {job.id}, whose status is {job.status}. That job is "
        f"unchanged, and nothing more was started or charged. {how} If you meant that job, read it by its "
        "id. Any other idempotency key would be charged as a second job."
    )
    return Rejected("idempotency_key_reused", message, status=422, job_id=job.id)


def _difference(svc: Services, job: Job, request: JobRequest) -> str:
    """Says in which fields the two requests differ. It shows no value, since those may be private."""
    if job.request.order is None:
        return "Its request is no longer stored, so we cannot say where this one differs."
    if request.like != job.request.like:
        return "This request differs in `like`."
    try:
        request, from_like = like.written_out(svc, job.owner, request)
    except Rejected:
        return "The job named by `like` no longer has its request, so we cannot say where this one differs."
    first, second = _as_stored(svc, job, request)
    had, has = _file_names(job.request.inputs), _file_names(from_like)
    for blank, named in inputs.named_in(request, None).items():
        has[blank] = named if named.startswith(RESULT_PREFIX) else inputs.upload_key(job.owner, named)
    if job.request.preset is None:
        first["files"], second["files"] = had, has
    elif request.preset == job.request.preset:  # A preset's other files are among its params.
        first["upload_id"], second["upload_id"] = had.get(presets.FILE_URL), has.get(presets.FILE_URL)
    if not (names := list(islice(_differing_fields(first, second), _FIELDS_NAMED))):
        return "This request differs only in how it is written, as by a default that only one of them states."
    return f"This request differs in {', '.join(names)}."


def _as_stored(svc: Services, job: Job, request: JobRequest) -> tuple[dict[str, Any], dict[str, Any]]:
    """Puts both requests in one form, since a job keeps its own with the defaults filled in."""
    order, configured = svc.blobs.order_of(job), svc.config.find_provider(job.provider)
    first: dict[str, Any] = {
        "preset": job.request.preset,
        "metadata": job.request.metadata and svc.blobs.get(job.request.metadata, dict[str, Any]),
        "callback_url": order.callback_url,
        "provider_idempotency_key": order.provider_key,
        "provider_job_id": _taken_over(job),
        "max_polls": job.request.max_polls or None,
        "deadline_seconds": job.request.deadline_seconds or None,
    }
    if job.request.preset is None:
        first |= {"provider": job.provider, "endpoint": job.attempt.endpoint, "input": order.input}
    second = {name: getattr(request, name) for name in first}
    if configured and not job.chain:
        second["max_polls"] = request.max_polls or configured.polling.max_polls
        second["deadline_seconds"] = request.deadline_seconds or configured.polling.deadline_seconds
        if job.request.preset is None and request.endpoint is None:
            second["endpoint"] = configured.description.default_endpoint
    if job.request.preset is not None and request.preset == job.request.preset:
        preset = svc.config.presets.get(job.request.preset)
        if preset and request.callback_url is None:
            second["callback_url"] = preset.callback_url
        defaults = presets.values(preset, {}, partial=True) if preset else {}
        first["params"], second["params"] = order.values or {}, defaults | (request.params or {})
    return first, second


def _file_names(files: Iterable[InputFile]) -> dict[str, str]:
    return {it.blank: it.source or it.key for it in files}


def _taken_over(job: Job) -> str | None:
    if job.timeline[0].status != "running":
        return None
    return job.attempts[0].provider_job_id if job.attempts else job.provider_job_id


def _differing_fields(first: object, second: object) -> Iterator[str]:
    note = " (the same link with another query, as when it is signed afresh)"
    for path, was, now in sends.differences("", first, second):
        yield f"`{redact.message(path)[:_NAME_CHARACTERS]}`{note if _same_link(was, now) else ''}"


def _same_link(first: object, second: object) -> bool:
    if not (isinstance(first, str) and isinstance(second, str) and first.startswith(("http://", "https://"))):
        return False
    return first.partition("?")[0] == second.partition("?")[0]
