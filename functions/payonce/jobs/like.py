"""Running a job again with a change: its request is where the new one starts."""

from copy import deepcopy
from typing import Any, NamedTuple

import json_merge_patch
from msgspec.structs import replace

from payonce.core import owners, presets, tags
from payonce.core.errors import Rejected
from payonce.core.job import InputFile, Job
from payonce.core.presets import Preset
from payonce.core.request import JobRequest
from payonce.jobs import chain_steps, inputs
from payonce.jobs.request_view import file_names, read_order
from payonce.jobs.services import Services


class WrittenOut(NamedTuple):
    request: JobRequest
    # These are the source's files, for the blanks that the request leaves alone.
    files: tuple[InputFile, ...] = ()


def written_out(svc: Services, owner: str, request: JobRequest) -> WrittenOut:
    if request.like is None:
        return WrittenOut(request)
    source, by_end_user = svc.jobs.get(request.like), request.is_by_end_user(owner)
    if source is None or not owners.may_start_from(owner, source.owner, through_server=bool(request.visitor)):
        raise Rejected("job_not_found", "`like` names a job that does not exist.", status=404)
    order = read_order(svc, source)
    if source.made_for and by_end_user:
        raise Rejected("forbidden", "That job is a step. Name its chain.", status=403)
    if order is None or not source.request.has_input:
        message = f"The request of {source.id} is not stored, so there is nothing to start from."
        raise Rejected("request_gone", message, status=409)
    if request.tags is None:
        request = replace(request, tags={name: it for name, it in source.tags.items() if name != tags.BATCH})
    if source.request.preset is None:
        request, files = _like_input(svc, source, order.input, request)
    else:
        request, files = _like_params(svc, owner, source, order.values, request)
    known = file_names(source, for_api_key=not by_end_user)
    names = {file.blank: known[file.blank] for file in files if file.blank in known}
    return WrittenOut(replace(request, file_names=names | (request.file_names or {}) or None), files)


def _like_input(svc: Services, source: Job, first: dict[str, Any] | None, request: JobRequest) -> WrittenOut:
    request.forbid("with a `like` that has no preset", "preset", "params", "upload_id")
    provider = request.provider or source.provider
    request = replace(
        request,
        provider=provider,
        endpoint=request.endpoint or (source.attempt.endpoint if provider == source.provider else None),
        input=json_merge_patch.merge(deepcopy(first), request.input or {}),
    )
    same = presets.blanks(request.input) - set(request.files or ())
    return WrittenOut(request, _files(svc, source, same))


def _like_params(
    svc: Services, owner: str, source: Job, first: dict[str, Any] | None, request: JobRequest
) -> WrittenOut:
    request.forbid("with a `like` that has a preset", "provider", "endpoint", "input", "files")
    name = request.preset or source.request.preset
    preset = svc.config.presets.get(str(name))
    # This check comes before any error about params, which would describe a private preset.
    if request.is_by_end_user(owner):
        svc.config.check_public(name)
    params = json_merge_patch.merge(deepcopy(first), request.params or {})
    same = {blank for blank, value in params.items() if value == (first or {}).get(blank)}
    if request.upload_id is None and preset and presets.takes_file(preset):
        same.add(presets.FILE_URL)
    request = replace(request, preset=name, params=params)
    if source.chain and preset and preset.steps:
        request = replace(request, lineage=_lineage(svc, owner, source, first, request, preset))
    return WrittenOut(request, _files(svc, source, same))


def _lineage(
    svc: Services, owner: str, source: Job, first: dict[str, Any] | None, request: JobRequest, preset: Preset
) -> dict[str, str]:
    """Takes the source's labels, so that its steps are reused.

    If nothing was changed, the last step is done again.
    """
    assert source.chain
    # A chain that took over a failed step would fail at once, without having tried anything.
    failed = {step.id for step in chain_steps.steps_of(svc, source) if step and step.status == "failed"}
    lineage = {it.name: it.lineage for it in source.chain.steps if it.job_id not in failed}
    had = {inputs.identity(owner, it) for it in source.request.inputs if it.blank == presets.FILE_URL}
    same_file = request.upload_id is None or inputs.upload_key(owner, request.upload_id) in had
    same_values = presets.values(preset, request.params or {}, partial=True) == first
    if request.preset == source.request.preset and same_file and same_values:
        lineage.pop(preset.steps[-1].name, None)
    return lineage


def _files(svc: Services, source: Job, blanks: set[str]) -> tuple[InputFile, ...]:
    return tuple(_still_there(svc, source, it) for it in source.request.inputs if it.blank in blanks)


def _still_there(svc: Services, source: Job, file: InputFile) -> InputFile:
    if not source.request.inputs_gone:
        return file
    if (again := inputs.uploaded_again_as(svc, file)) is None:
        message = f"The file that {source.id} had for {file.blank} is no longer kept. Give it again."
        raise Rejected("request_gone", message, status=409)
    return again
