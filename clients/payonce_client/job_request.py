"""Turns a request as Python writes it, with files in it, into the body of POST /v1/jobs and its key."""

import enum
import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Final, Literal, TypedDict

from payonce_client import sources, transport
from payonce_client.errors import PayonceError, Refused
from payonce_client.sources import Source
from payonce_wire import NO_PART_OF_A_KEY, FileReference, Job, ResultFile, media_types

File = Source | Job | ResultFile | FileReference
Upload = Callable[[Source | str], str]


class Auto(enum.Enum):
    AUTO = enum.auto()

    def __repr__(self) -> str:
        return "AUTO"


AUTO: Final = Auto.AUTO

_MOST_BYTES = 200 * 1024


class JobRequest(TypedDict, total=False):
    """The fields of POST /v1/jobs, and `file`."""

    provider: str | None
    endpoint: str | None
    input: Mapping[str, Any] | None
    files: Mapping[str, File | str] | None  # Text here is an upload's id.
    preset: str | None
    params: Mapping[str, Any] | None
    file: File | str | None  # This fills a preset's {{file_url}}. Text here is a path.
    upload_id: str | None
    like: Job | str | None
    visitor: str | None  # This names the user of yours whose job it is.
    tier: str | None
    tags: Mapping[str, str] | None
    metadata: Mapping[str, Any] | None
    max_polls: int | None
    deadline_seconds: int | None
    callback_url: str | None
    provider_idempotency_key: str | None
    provider_job_id: str | None
    lineage: Mapping[str, str] | None
    # This decides what happens if the key's job is outdated. With AUTO, the default is to refuse.
    if_outdated: Literal["keep", "redo", "refuse"] | None
    batch: str | None  # This is the id of the batch that wants the job.
    # These name the files by their blanks, to find the job by. A path's own name is the default.
    file_names: Mapping[str, str] | None
    download_name: str | None
    pick_step: str | None  # With a bill's `pick_step`, no job is made if that step has been picked since.


def is_file(value: object) -> bool:
    return isinstance(value, Job | ResultFile | FileReference) or sources.is_source(value)


def body(request: Mapping[str, Any], upload: Upload) -> dict[str, Any]:
    """Returns the JSON body. It calls `upload` for the id of each file that is not a job's result."""
    if unknown := request.keys() - JobRequest.__optional_keys__:
        fields = ", ".join(JobRequest.__annotations__)
        raise TypeError(f"{min(unknown)!r} is not a field of a request. They are: {fields}.")
    given: dict[str, Any] = {
        name: dict(value) if isinstance(value, Mapping) else value
        for name, value in request.items()
        if value is not None
    }
    if isinstance(like := given.get("like"), Job):
        given["like"] = like.id
    paths = {"file_url": Path(given["file"]) if type(given.get("file")) is str else given.get("file")}
    if "file" in given:
        if "upload_id" in given:
            raise PayonceError("invalid_request", "Give either `file` or `upload_id`.")
        given["upload_id"] = _id_of(given.pop("file"), upload)
    if "input" in given:
        found: dict[str, File] = {}
        try:
            given["input"] = _with_blanks(given["input"], (), found)
        except RecursionError:
            raise PayonceError("invalid_request", "`input` holds itself, or is nested too deeply.") from None
        if found:
            given["files"] = given.get("files", {}) | found
    for field in ("params", "files"):
        if isinstance(values := given.get(field), dict):
            paths |= values
            given[field] = {name: _id_of(it, upload) if is_file(it) else it for name, it in values.items()}
    named = {blank: Path(it).name for blank, it in paths.items() if isinstance(it, os.PathLike)}
    if names := {blank: media_types.shown_name(name) for blank, name in named.items()}:
        given["file_names"] = names | given.get("file_names", {})
    # A server may hang up on a body that is far too large, before it can say why.
    if (size := len(transport.encoded(given))) > _MOST_BYTES:
        message = f"The request is {size} bytes; the limit is {_MOST_BYTES // 1024} KB. Send files as files."
        raise Refused("request_too_large", message, status=413)
    return given


def id_unsent(source: Source | str) -> str:
    """Returns the id that uploading this file would give, and sends nothing."""
    with sources.opened(source) as content:
        return f"upl_{content.sha256}"


def auto_key(body: Mapping[str, Any]) -> str:
    """Returns the key that AUTO stands for.

    Jobs are stored under it, so any change to this function would make every script that uses AUTO pay again.
    """
    # `encoded` drops the fields that are None, so these leave no trace in the key.
    as_sent = json.loads(transport.encoded({**body, **dict.fromkeys(NO_PART_OF_A_KEY)}))
    text = json.dumps(as_sent, sort_keys=True, separators=(",", ":"))
    return f"auto-{hashlib.sha256(text.encode()).hexdigest()[:40]}"


def _with_blanks(value: Any, place: tuple[str, ...], found: dict[str, File]) -> Any:
    if isinstance(value, Mapping):
        return {name: _with_blanks(it, (*place, str(name)), found) for name, it in value.items()}
    if isinstance(value, list | tuple):
        return [_with_blanks(it, (*place, str(index)), found) for index, it in enumerate(value)]
    if not is_file(value):
        return value
    # The blank is named after the file's place in the input. A name from its order would change with the
    # order of a dict, and a counter would give the same names again in a request with `like`.
    field = next((it for it in reversed(place) if re.fullmatch(r"[A-Za-z_]\w{0,39}", it, re.ASCII)), "file")
    blank = f"{field}_{hashlib.sha256(json.dumps(place).encode()).hexdigest()[:12]}"
    found[blank] = value
    return f"{{{{{blank}}}}}"


def _id_of(file: File | str, upload: Upload) -> str:
    if isinstance(file, Job):
        return str(file.file())
    if isinstance(file, ResultFile):
        return f"job:{file.key.split('/')[1]}/{file.name}"  # A result's key starts with results/<job id>/.
    return str(file) if isinstance(file, FileReference) else upload(file)
