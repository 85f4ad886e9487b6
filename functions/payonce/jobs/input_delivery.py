"""Gets a job's files to its provider as ordinary files: by link, by upload or inside the submit."""

import posixpath
import re
import secrets
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import NamedTuple

from payonce.core import limits
from payonce.core.errors import Rejected
from payonce.core.job import RESULTS, InputFile, Job, digest
from payonce.core.outcomes import Attachment, Credentials, Refused
from payonce.homes.interfaces import StoredFile
from payonce.jobs import lost_files
from payonce.jobs.inputs import copies_prefix
from payonce.jobs.services import Services
from payonce_wire import media_types


class Delivered(NamedTuple):
    values: dict[str, str]  # These fill the files' blanks.
    attachments: list[Attachment]


def rehearse(svc: Services, provider: str, files: Sequence[InputFile]) -> Delivered:
    """Gives stand-ins to check a request with.

    Raises Rejected for a file that could not reach the provider.
    """
    delivered = Delivered({}, [])
    for file in files:
        delivered.values[file.blank] = marker = _marker()
        if _routes(svc, provider, file)[0] in ("inline", "multipart"):
            delivered.attachments.append(Attachment(marker, "file", media_types.UNKNOWN, "", ""))
    return delivered


def deliver(svc: Services, job: Job, credentials: Credentials) -> Delivered | Refused:
    """Delivers the versions of the files that the job was created with. Nothing here is paid for."""
    delivered = Delivered({}, [])
    for file in job.request.inputs:
        try:
            stored = _stored(svc, file.key, file.version)
        except Rejected:
            if file.is_result:
                lost_files.require_input(svc, file.key)
            raise
        content_type = _true_type(svc, stored)
        name = _stem(file) + media_types.ending_for(content_type, stored.key)
        value: str | Refused = ""
        for route in _routes(svc, job.provider, file):
            if route == "link":
                value = _link(svc, file, stored, name, content_type)
            elif route == "upload":
                data = b"".join(_read(svc, stored))
                value = svc.provider(job.provider).upload(name, content_type, data, credentials)
            else:
                value = _marker()
                delivered.attachments.append(Attachment(value, name, content_type, file.key, file.version))
            # Another route is worth trying only if this upload itself was refused, and not our account or the
            # moment.
            if isinstance(value, str) or value.kind not in ("input", "other"):
                break
        if isinstance(value, Refused):
            return value
        delivered.values[file.blank] = value
    return delivered


def read_attachments(svc: Services, attachments: Sequence[Attachment]) -> dict[str, bytes]:
    stored = {it.marker: _stored(svc, it.key, it.version) for it in attachments}
    return {marker: b"".join(_read(svc, it)) for marker, it in stored.items()}


def _routes(svc: Services, name: str, file: InputFile) -> Sequence[str]:
    can_link = svc.is_reachable_by(name)
    try:
        return svc.provider(name).file_routes(file.bytes, can_link=can_link)
    except Rejected as error:
        raise (error if can_link else Rejected("loopback_link", error.message)) from None


def _stored(svc: Services, key: str, version: str | None) -> StoredFile:
    bucket = svc.home.results if key.startswith(RESULTS) else svc.home.inbox
    if (stored := bucket.head(key, version or None)) is None:
        raise Rejected("upload_missing", "One of the job's files was deleted before the job was sent.")
    return stored


def _read(svc: Services, stored: StoredFile) -> Generator[bytes]:
    if stored.key.startswith(RESULTS):
        return svc.home.results.read(stored.key)
    return svc.home.inbox.read(stored.key, stored.version)


def _true_type(svc: Services, stored: StoredFile) -> str:
    with closing(_read(svc, stored)) as chunks:
        start = next(chunks, b"")
    return media_types.of_input(start, stored.content_type, stored.key)


def _link(svc: Services, file: InputFile, stored: StoredFile, name: str, content_type: str) -> str:
    """Returns a signed link to the file, or to a copy of it if its ending or its stored type is wrong.

    Models go by a link's ending and by the type that it is served with, so both must be right.
    """
    if file.is_result:  # A result was named for its type when it was saved.
        return svc.home.results.link(file.key, limits.INPUT_LINK_SECONDS, content_type=content_type)
    inbox, ending = svc.home.inbox, posixpath.splitext(name)[1]
    if stored.content_type != content_type or not stored.key.lower().endswith(ending):
        key = f"{copies_prefix(file.key, file.sha256)}{digest(file.version)[:16]}/{name}"
        if (copy := inbox.head(key)) is None:
            inbox.copy(file.key, file.version, key, content_type)
        stored = copy or _stored(svc, key, None)
    return inbox.link(stored.key, limits.INPUT_LINK_SECONDS, version=stored.version)


def _stem(file: InputFile) -> str:
    """Gives a safe name for the file, without an ending. An upload has no name, so it takes its blank's."""
    own = "" if file.is_upload else posixpath.splitext(posixpath.basename(file.key))[0]
    return re.sub(r"[^A-Za-z0-9_-]+", "_", own)[:60].strip("_") or file.blank.removesuffix("_url")


def _marker() -> str:
    return f"payonce-file-{secrets.token_hex(16)}"
