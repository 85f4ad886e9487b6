"""The files that a job is given: pinning them, and letting them go."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from payonce.core import limits, presets
from payonce.core.errors import Rejected
from payonce.core.job import UPLOADS, InputFile, Job, digest
from payonce.core.presets import Preset, Value
from payonce.core.request import RESULT_PREFIX, JobRequest, Resolved, upload_id_for
from payonce.core.rules import upkeep
from payonce.homes.interfaces import ConditionFailed, StoredFile
from payonce.homes.retries import patiently
from payonce.jobs import results
from payonce.jobs.services import Services
from payonce.store import uploads

_UNUSED_UPLOAD_SECONDS = 24 * 3600


def upload_key(owner: str, upload_id: str) -> str:
    # The owner is part of the key, so nobody can name another owner's upload.
    return f"{uploads_prefix(owner)}{digest(upload_id)[:32]}"


def uploads_prefix(owner: str) -> str:
    return f"{UPLOADS}{digest(owner)[:32]}/"


def copies_prefix(key: str, sha256: str | None = None) -> str:
    """Returns the prefix under which a file is copied, so that its link has a proper name and type.

    The copies are deleted with the file.
    """
    return f"{UPLOADS}named/{digest(key, sha256)[:32]}/"


def usable_upload(svc: Services, key: str) -> StoredFile | None:
    """Gives the upload's newest version, unless that is about to be deleted."""
    found = svc.home.inbox.head(key)
    return None if found is None or uploads.is_condemned(svc.table, key, found.version) else found


def sha256_of(svc: Services, key: str, version: str) -> str:
    hashed = hashlib.sha256()
    for chunk in svc.home.inbox.read(key, version):
        hashed.update(chunk)
    return hashed.hexdigest()


def check_size(svc: Services, size: int) -> None:
    if size == 0:
        raise Rejected("empty_upload", "The file is empty.")
    if size > (most := svc.config.uploads.max_bytes):
        message = (
            f"The file is {size} bytes; the limit for an upload is {most} bytes ({most / limits.MB:g} MB)."
        )
        raise Rejected("upload_too_large", message, status=413)


def identity(owner: str, file: InputFile) -> str:
    """Gives one name to the same bytes, whether they were uploaded under their hash or are a job's result."""
    return upload_key(owner, upload_id_for(file.sha256)) if file.sha256 else file.key


def named_in(request: JobRequest, preset: Preset | None) -> dict[str, str]:
    """Gives the upload's id or the `job:` name that the request has for each blank."""
    takes, params = preset.params if preset else {}, request.params or {}
    named = {name: params.get(name) for name, param in takes.items() if param.type == "file"}
    named |= {presets.FILE_URL: request.upload_id, **(request.files or {})}
    return {blank: it for blank, it in named.items() if isinstance(it, str)}


def placeholders(
    preset: Preset, values: Mapping[str, Value], sizes: Mapping[str, int]
) -> tuple[InputFile, ...]:
    """Makes up the files that the preset would be given, so that a request can be checked without them.

    `sizes` has the sizes that are known, by blank.
    """
    takes = presets.all_params(preset)
    blanks = [it for it in takes if takes[it].type == "file" and it in (presets.FILE_URL, *values)]
    return tuple(InputFile(blank, key="", version="", bytes=sizes.get(blank, 0)) for blank in blanks)


def pin(svc: Services, wanted: Resolved) -> tuple[InputFile, ...]:
    """Returns the request's files, with each upload fixed at the version that is there now."""
    return tuple(file if file.version or file.is_result else _pin(svc, wanted, file) for file in wanted.files)


def content_fingerprint(svc: Services, owner: str, request: JobRequest) -> str | None:
    """Gives the fingerprint that the request would have if its `job:` files were uploads.

    It is None if it names none, or if they cannot be read.
    """
    named = named_in(request, svc.config.presets.get(request.preset or ""))
    try:
        ids = {
            blank: upload_id_for(
                str(results.pin(svc, owner, blank, reference, visitor=request.visitor).sha256)
            )
            for blank, reference in named.items()
            if reference.startswith(RESULT_PREFIX)
        }
    except Rejected:
        return None
    if not ids:
        return None
    if request.files:
        return replace(request, files=request.files | ids).fingerprint()
    upload_id = ids.pop(presets.FILE_URL, request.upload_id)
    return replace(request, upload_id=upload_id, params=request.params and request.params | ids).fingerprint()


def uploaded_again(svc: Services, job: Job) -> tuple[InputFile, ...]:
    """Gives the files that a job has let go of, if all of them have been uploaded again, or else none."""
    files = job.request.inputs if job.request.inputs_gone else ()
    found = tuple(filter(None, (uploaded_again_as(svc, it) for it in files)))
    return found if len(found) == len(files) else ()


def uploaded_again_as(svc: Services, file: InputFile) -> InputFile | None:
    if file.is_result:
        return file
    stored = usable_upload(svc, file.key) if file.is_upload else None
    return stored and InputFile(file.blank, file.key, stored.version, stored.bytes)


def drop(svc: Services, job: Job) -> Job:
    """Deletes every version of the job's files, except what another job or a new attempt now has."""
    for file in job.request.own_files:
        try:
            uploads.let_go(svc.table, uploads.name_of(file), job)
        except ConditionFailed:
            return svc.jobs.require(job.id)
        delete_if_unused(svc, file.key, None if file.is_upload else file)
    return svc.jobs.change(job, upkeep.record_inputs_gone, seen=job) if job.request.own_files else job


def expect_upload(svc: Services, key: str) -> None:
    """Has the sweeper delete the upload if no job takes it within a day."""
    uploads.expect_use(svc.table, key, svc.clock.now() + _UNUSED_UPLOAD_SECONDS)


def expire_upload(svc: Services, key: str) -> None:
    expected_by = uploads.expected_by(svc.table, key)
    if expected_by is None or svc.clock.now() < expected_by:
        return
    delete_if_unused(svc, key)
    with suppress(ConditionFailed):  # If it was asked for again meanwhile, it is due again later.
        uploads.stop_expecting(svc.table, key, expected_by)


def delete_if_unused(svc: Services, key: str, inbox_file: InputFile | None = None) -> None:
    inbox, name = svc.home.inbox, uploads.name_of(inbox_file) if inbox_file else key
    for _ in patiently():
        changes_seen = uploads.changes(svc.table, name)
        if uploads.in_use(svc.table, name):
            return
        copies = list(inbox.versions(copies_prefix(key, inbox_file.sha256 if inbox_file else None)))
        # Other bytes under an inbox file's name belong to other jobs.
        versions = [it for it in inbox.versions(key) if not inbox_file or _same_bytes(svc, inbox_file, it)]
        with suppress(ConditionFailed):
            uploads.condemn(svc.table, (it.version for it in versions), changes_seen)
            inbox.delete([*copies, *versions])
            return


def _same_bytes(svc: Services, file: InputFile, stored: StoredFile) -> bool:
    if stored.version == file.version:
        return True
    return stored.bytes == file.bytes and sha256_of(svc, file.key, stored.version) == file.sha256


def _pin(svc: Services, wanted: Resolved, file: InputFile) -> InputFile:
    if (found := svc.home.inbox.head(file.key)) is None:
        advice = f"Upload the file first{', for the same `visitor`' if wanted.request.visitor else ''}."
        raise Rejected("upload_not_found", f"The upload for {file.blank} is not there. {advice}")
    check_size(svc, found.bytes)
    return replace(file, version=found.version, bytes=found.bytes)
