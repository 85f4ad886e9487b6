"""How an input file can reach a provider, and the calls that put it in the provider's own storage."""

import re
from typing import Any

import msgspec

from payonce.core import limits, redact
from payonce.core.errors import Rejected
from payonce.core.outcomes import Credentials, RefusalKind, Refused
from payonce.net import guard, statuses
from payonce.net.transport import HttpReply, HttpRequest, NeverConnected, Transport, fits_header
from payonce.providers import bodies, expressions, submits
from payonce.providers.bodies import Body, File
from payonce.providers.description import may_set_header
from payonce.providers.replies import Answer, silence
from payonce.providers.schema import Description, FileRoute, Upload
from payonce_wire import media_types

_FAILED = "The input file could not be uploaded."
_STORAGE_CODE = re.compile(rb"<Code>(\w{1,60})</Code>")


def file_routes(name: str, description: Description, size: int, can_link: bool) -> list[FileRoute]:
    most: dict[FileRoute, float] = {"link": float("inf")} if can_link else {}
    if description.upload:
        most["upload"] = limits.SENT_FILE_BYTES
    if description.max_inline_bytes:
        most["inline"] = min(description.max_inline_bytes, limits.SENT_FILE_BYTES)
    if description.submit.multipart:
        most["multipart"] = limits.SENT_FILE_BYTES
    usual: tuple[FileRoute, ...] = (
        ("multipart",) if description.submit.multipart else ("link", "upload", "inline")
    )
    order = description.send_files_by or usual
    if routes := [route for route in order if size <= most.get(route, -1)]:
        return routes
    why = [f"{route} takes at most {most[route]:,} bytes" for route in order if route in most]
    fixes = []
    if size <= limits.SENT_FILE_BYTES:
        fixes.append(f"describe [providers.{name}.upload] or set max_inline_bytes")
    if "link" in order:
        why.append("it cannot fetch a link to this machine")
        fixes += ["run `payonce serve --public-url URL`", "give a public URL in place of the file"]
    raise Rejected(
        "file_unreachable",
        f"A file of {size:,} bytes cannot reach {name}: {', and '.join(why)}. "
        f"To fix it, {', or '.join(fixes) or 'send a smaller file'}.",
        status=422,
    )


def upload(
    description: Description,
    call: Upload,
    file: File,
    headers: dict[str, str],
    credentials: Credentials,
    transport: Transport,
) -> str | Refused:
    """Uploads a file. Nothing here is paid for, so an unknown outcome is only a reason to try again."""

    def send(
        method: str, url: str, headers: dict[str, str], body: Body, public_only: bool = False
    ) -> HttpReply | Refused:
        sent = {"Content-Type": body.content_type, **headers}
        seconds = limits.sending_seconds(len(body.data))
        reply = transport(HttpRequest(method, url, sent, body.data, seconds, public_only=public_only))
        if isinstance(reply, HttpReply):
            return reply
        code = "provider_unreachable" if isinstance(reply, NeverConnected) else "upload_failed"
        return _refused("busy", silence(reply, credentials), code)

    facts = {"name": file.name, "content_type": file.content_type, "bytes": len(file.data)}
    fields = _table(expressions.evaluate(call.body, facts))
    if call.is_file:
        first = Body(media_types.UNKNOWN, file.data)
        headers = {**headers, "Content-Type": first.content_type}
    elif call.url:
        first = Body("application/json", msgspec.json.encode(fields))
    else:
        first = bodies.form({**fields, str(call.field): file})
        headers = {**headers, "Content-Type": first.content_type}
    reply = send("POST", (call.base_url or description.base_url).rstrip("/") + call.path, headers, first)
    if isinstance(reply, Refused):
        return reply
    if not 200 <= reply.status < 300:
        # An API words its errors alike on every route, so the submit's conditions apply.
        answer = Answer(reply, description.submit, credentials)
        if refusal := submits.refusal(description.submit, answer):
            return _refused(refusal.kind, refusal.message, refusal.code, refusal.hint)
        return _refused("busy", answer.summary(), hint=answer.hint(None))

    answer = Answer(reply, None, credentials)
    value, url = answer.pick(call.value), answer.pick(call.url)
    if not (isinstance(value, str) and value) or (call.url and not isinstance(url, str)):
        # The response is not quoted, since it may hold a signed URL.
        return _refused("busy", "The provider's response lacks the `value` or `url` that [upload] looks for.")
    if not call.url:
        return value
    try:
        guard.check_url(url, allow_loopback=description.is_on_loopback)
    except guard.AddressRefused as error:
        return _refused("other", f"The provider's upload URL is refused: {error}.", "upload_refused")

    # The signed URL is its own credential, so our key and the description's headers are not sent.
    signed = {
        name.title(): str(text)
        for name, text in _table(answer.pick(call.url_headers)).items()
        if may_set_header(name) and fits_header(str(text))
    }
    method, body = "PUT", Body(file.content_type, file.data)
    if call.field:
        method, body = "POST", bodies.form({**_table(answer.pick(call.url_fields)), call.field: file})
        signed["Content-Type"] = body.content_type
    reply = send(method, url, signed, body, public_only=not guard.is_loopback(url))
    return reply if isinstance(reply, Refused) else _storage_refusal(reply) or value


def _storage_refusal(reply: HttpReply) -> Refused | None:
    """Returns the refusal for a failed upload to the provider's storage, or None if it worked.

    Only the error's code is shown, since storage services echo the signature.
    """
    if 200 <= reply.status < 300:
        return None
    code = found[1].decode() if (found := _STORAGE_CODE.search(reply.body)) else ""
    is_transient = statuses.is_transient(reply.status) or code == "RequestTimeout"
    message = f"The provider's storage answered HTTP {reply.status} {code}".rstrip() + "."
    return _refused("busy" if is_transient else "other", message)


def _refused(kind: RefusalKind, message: str, code: str = "upload_failed", hint: object = None) -> Refused:
    return Refused(kind, code, redact.message(f"{_FAILED} {message}"), hint)


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
