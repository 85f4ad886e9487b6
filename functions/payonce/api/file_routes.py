"""Files go to and from storage directly: these give a form to upload one, and a link to download one."""

import posixpath
import re
import secrets
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

import payonce_wire as wire
from payonce.api.routing import Call, Reply, Routes
from payonce.core import limits, owners
from payonce.core.errors import Rejected
from payonce.core.request import Visitor, upload_id_for
from payonce.homes.interfaces import UploadPolicy
from payonce.jobs import inputs, lost_files, results
from payonce.jobs.view import view
from payonce.store import usage

ROUTES = Routes()

# A browser draws these without running anything, which is not true of SVG.
_PICTURES = ("image/png", "image/jpeg", "image/webp", "image/gif", "image/avif")


class FileQuery(Struct):
    """The file is saved under `stem`, with its own ending."""

    stem: Annotated[str, Meta(max_length=200)] = ""


class UploadRequest(Struct, frozen=True, forbid_unknown_fields=True):
    content_type: Annotated[str, Meta(max_length=200)]
    bytes: Annotated[int, Meta(ge=0)] | None = None
    # With a hash, the same bytes always get the same id, and are uploaded once.
    sha256: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$(?!\n)")] | None = None
    visitor: Visitor | None = None  # The file is for a job of this user's.


@ROUTES.add("POST /v1/uploads", {201: wire.UploadForm}, errors=(415, 429), body=UploadRequest)
def create_upload(call: Call) -> Reply:
    """Get a signed form that uploads one file, and its `upload_id`. For a visitor's job, give `visitor`."""
    request: UploadRequest = call.body
    svc, owner, allowed = call.svc, call.caller.acting_for(request.visitor), call.svc.config.uploads
    allowed.check_type(request.content_type)
    if request.bytes is not None:
        inputs.check_size(svc, request.bytes)
    # The daily limit on uploads does not apply to a server that uploads for its visitor.
    if owners.is_end_user(owner) and not request.visitor:
        usage.count_upload(svc.table, owner, svc.clock.today(), allowed.per_end_user_per_day)
    upload_id = upload_id_for(request.sha256 or secrets.token_hex(16))
    key, most = inputs.upload_key(owner, upload_id), request.bytes or allowed.max_bytes
    inputs.expect_upload(svc, key)
    policy = UploadPolicy(request.content_type, request.bytes or 1, most, request.sha256)
    url, fields = svc.home.inbox.upload_form(key, policy, limits.UPLOAD_FORM_SECONDS)
    uploaded = request.sha256 is not None and inputs.usable_upload(svc, key) is not None
    return Reply(wire.UploadForm(upload_id, uploaded, url, fields, most, limits.UPLOAD_FORM_SECONDS), 201)


@ROUTES.add("GET /v1/jobs/{id}/files/{name}", {200: wire.ResultFile}, errors=(409,), query=FileQuery)
def get_file(call: Call) -> wire.ResultFile:
    """Get one of a job's `files`, with a `url` that a browser downloads."""
    job = call.job()
    files = view(call.svc, job, with_output=False, with_links=False).files
    if (file := next((it for it in files if it.name == call.path["name"]), None)) is None:
        raise Rejected("file_not_found", "This job has no file of that name.", status=404)
    if call.svc.home.results.head(file.key) is None:
        holder = results.holder_of_result(call.svc, job)
        if holder.result.lost or holder.status != "succeeded":
            raise Rejected("result_lost", "This file is no longer stored.", status=409)
        if holder.result.restore_at is None:
            lost_files.ask_for(call.svc, holder)
        raise Rejected("result_restoring", "This file is being fetched again. Try again shortly.", status=409)
    stem = re.sub(r'[\x00-\x1f\x7f"*/:<>?\\|]', "_", call.query.stem).strip(" .")
    ending = posixpath.splitext(file.name)[1]
    name = stem.removesuffix(ending) + ending if stem else file.name
    url = call.svc.home.results.link(
        file.key, limits.RESULT_LINK_SECONDS, content_type=file.content_type, download_as=name
    )
    return replace(file, url=url)


@ROUTES.add("GET /v1/jobs/{id}/inputs/{name}", {200: wire.InputPicture})
def get_input_picture(call: Call) -> wire.InputPicture:
    """Get a link that shows the photo which was uploaded for one of a job's blanks."""
    asked, inbox = call.job().request, call.svc.home.inbox
    if (file := next((it for it in asked.inputs if it.blank == call.path["name"]), None)) is None:
        raise Rejected("file_not_found", "This job has no input file of that name.", status=404)
    stored = inbox.head(file.key) if file.is_upload and not asked.inputs_gone else None
    if stored is None or stored.version != file.version or stored.content_type not in _PICTURES:
        return wire.InputPicture(None)
    return wire.InputPicture(
        inbox.link(file.key, limits.RESULT_LINK_SECONDS, content_type=stored.content_type)
    )
