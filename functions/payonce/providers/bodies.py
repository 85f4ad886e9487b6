"""Builds the body of a request that carries files, as a form or as JSON with base64."""

import base64
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from urllib3 import encode_multipart_formdata

from payonce.core.errors import Rejected
from payonce.core.inspection import MEDIA_TYPE
from payonce.core.outcomes import Attachment, Prepared
from payonce_wire import media_types


class File(NamedTuple):
    name: str
    content_type: str
    data: bytes


class Body(NamedTuple):
    content_type: str
    data: bytes


def plain_type(content_type: str) -> str:
    """Returns the type without parameters, or anything else that could break out of a header or a URI."""
    bare = content_type.partition(";")[0].strip()
    return bare if MEDIA_TYPE.fullmatch(bare) else media_types.UNKNOWN


def used_in(text: str, attachments: Sequence[Attachment]) -> tuple[Attachment, ...]:
    return tuple(one for one in attachments if _quoted(one.marker) in text)


def check_form(body: dict[str, Any], attachments: Sequence[Attachment]) -> None:
    for name, value in _form_fields(body, {one.marker: File(one.name, "", b"") for one in attachments}):
        if not isinstance(value, File) and used_in(msgspec.json.encode({name: value}).decode(), attachments):
            raise Rejected(
                "invalid_input",
                f"This provider takes a form, so a file must be a field of its own. One is inside `{name}`.",
            )


def of_submit(prepared: Prepared, data_by_marker: Mapping[str, bytes]) -> Body:
    files = {
        one.marker: File(one.name, plain_type(one.content_type), data_by_marker[one.marker])
        for one in prepared.attachments
    }
    if prepared.multipart:
        return form(msgspec.json.decode(prepared.body), files)
    data = prepared.body.encode()
    # The longest goes first, since one marker may be the start of another.
    for marker in sorted(files, key=len, reverse=True):
        file = files[marker]
        lead = b"" if prepared.bare_base64 else b"data:%s;base64," % file.content_type.encode()
        data = data.replace(_quoted(marker).encode(), lead + base64.b64encode(file.data))
    return Body("application/json", data)


def form(body: dict[str, Any], files: Mapping[str, File] = {}) -> Body:
    fields = list(_form_fields(body, files))
    # The boundary is a hash of the contents, so it cannot occur in them and a resend has the same bytes.
    boundary = hashlib.sha256()
    for _, value in fields:
        boundary.update(value.data if isinstance(value, File) else value.encode())
    data, content_type = encode_multipart_formdata(
        [
            (name, (value.name, value.data, value.content_type) if isinstance(value, File) else value)
            for name, value in fields
        ],
        boundary.hexdigest(),
    )
    return Body(content_type, data)


def _form_fields(body: dict[str, Any], files: Mapping[str, File]) -> Iterator[tuple[str, str | File]]:
    """Yields a field for each file in a list, and for each text in a list whose name ends in `[]`.

    A form has no null, so a null field is left out.
    """
    for name, value in body.items():
        items = value if isinstance(value, list) and value else [value]
        if all(isinstance(item, str) and item in files for item in items):
            yield from ((name, files[item]) for item in items)
        elif name.endswith("[]") and all(isinstance(item, str) for item in items):
            yield from ((name, item) for item in items)
        elif isinstance(value, str | File):
            yield name, value
        elif value is not None:
            yield name, msgspec.json.encode(value).decode()


def _quoted(marker: str) -> str:
    return msgspec.json.encode(marker).decode()[1:-1]
