"""What a request means: its `like` followed, its defaults added, its files named, and its rights checked.

Every way in comes through here, and nothing after it reads the request as the caller wrote it.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from payonce.core import owners, presets
from payonce.core.errors import Rejected
from payonce.core.job import STAND_IN, InputFile, Job
from payonce.core.presets import Preset
from payonce.core.request import RESULT_PREFIX, JobRequest, Order, Resolved
from payonce.jobs import chain_steps, inputs, like, results
from payonce.jobs.services import Services


def resolve(
    svc: Services,
    owner: str,
    written: JobRequest,
    *,
    ready: Sequence[InputFile] = (),
    sizes: Mapping[str, int] | None = None,
    partial: bool = False,
) -> Resolved:
    """Resolves a request, or raises Rejected. Its uploads need not have been made yet.

    `sizes` has the uploads' sizes that are known, by id, and `ready` has files that are pinned already. With
    `partial`, files and required params may be left out.
    """
    written.check_shape()
    svc.config.check_tier(written.tier)
    request, from_like = like.written_out(svc, owner, written)
    if written.is_by_end_user(owner):
        svc.config.check_public(request.preset)
    preset = svc.config.preset(request.preset) if request.preset else None
    if not (preset and preset.steps):
        request.forbid("for a job that has no steps", "lineage")
    resolved = _without_files(svc, owner, request, preset, partial=partial)
    files = {file.blank: file for file in (*from_like, *ready)}
    named = {blank: it for blank, it in inputs.named_in(request, preset).items() if blank not in files}
    if not partial:
        _check_files(request, preset, {*named, *files})
    own = []
    for blank, name in named.items():
        with suppress(*[Rejected] * partial):
            own.append(_file(svc, owner, request, blank, name, sizes or {}))
    return replace(resolved, files=(*own, *files.values()))


def with_any_file(svc: Services, owner: str, preset_name: str, params: dict[str, Any]) -> Resolved:
    """Resolves a preset's params with placeholders for its files, so that they can be checked alone."""
    preset = svc.config.preset(preset_name)
    resolved = _without_files(svc, owner, JobRequest(preset=preset_name, params=params), preset)
    return replace(resolved, files=inputs.placeholders(preset, resolved.order.values or {}, {}))


def as_now(svc: Services, job: Job, order: Order) -> Resolved | None:
    """Resolves a job's stored values and files with its preset as it is now, if they still fit."""
    preset = svc.config.presets.get(job.request.preset or "")
    if preset is None or job.made_for:
        return None
    values = {name: it for name, it in (order.values or {}).items() if name in preset.params}
    try:
        request = JobRequest(preset=job.request.preset, params=values)
        return replace(_without_files(svc, job.owner, request, preset), files=job.request.inputs)
    except Rejected:
        return None


def _without_files(
    svc: Services, owner: str, request: JobRequest, preset: Preset | None, *, partial: bool = False
) -> Resolved:
    if request.provider == STAND_IN or (request.preset == STAND_IN and owner != owners.ADMIN):
        raise Rejected(
            "forbidden", "That name is reserved for `payonce doctor`, and needs an admin API key.", status=403
        )
    values = presets.values(preset, request.params or {}, partial=partial) if preset else None
    callback_url = request.callback_url or (preset.callback_url if preset else None)
    if preset and preset.steps:
        order = chain_steps.order_for(svc.config, str(request.preset), values or {}, callback_url)
        return Resolved(owner, request, preset, preset.provider, None, order)
    provider = svc.provider(preset.provider if preset else str(request.provider))
    endpoint = preset.endpoint if preset else request.endpoint
    order = Order(
        preset.input if preset else request.input,
        values,
        request.provider_idempotency_key,
        callback_url,
        names_endpoint=endpoint is not None,
    )
    return Resolved(owner, request, preset, provider.name, provider.resolve_endpoint(endpoint), order)


def _check_files(request: JobRequest, preset: Preset | None, given: set[str]) -> None:
    if preset and presets.takes_file(preset) and presets.FILE_URL not in given:
        raise Rejected("missing_upload", "This preset needs a file: upload one, and give its `upload_id`.")
    if preset and presets.FILE_URL in given and not presets.takes_file(preset):
        message = "This preset's input has no {{file_url}}, so the file would not be sent."
        raise Rejected("unused_upload", message)
    for blank in sorted(request.files.keys() - presets.blanks(request.input)) if request.files else ():
        raise Rejected("unused_upload", f"The input has no {{{{{blank}}}}}, so that file would not be sent.")


def _file(
    svc: Services, owner: str, request: JobRequest, blank: str, name: str, sizes: Mapping[str, int]
) -> InputFile:
    """Returns the file that an upload's id or a `job:` name stands for.

    An upload gets its version only when a job is made of it.
    """
    if name.startswith(RESULT_PREFIX):
        return results.pin(svc, owner, blank, name, visitor=request.visitor)
    if name in sizes:
        inputs.check_size(svc, sizes[name])
    return InputFile(blank, inputs.upload_key(owner, name), "", sizes.get(name, 0))
