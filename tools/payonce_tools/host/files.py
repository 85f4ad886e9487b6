"""Stands in for S3's signed links and upload forms, over the data folder."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO, Any

import msgspec
from werkzeug.exceptions import HTTPException
from werkzeug.wrappers import Request, Response

from payonce.api import problems
from payonce.core import limits
from payonce.core.errors import Rejected
from payonce.core.job import UPLOADS
from payonce.homes.embedded.bucket import ROUTE
from payonce.homes.embedded.home import EmbeddedHome
from payonce_tools.host.gateway import reply
from payonce_wire import media_types

# The signature is the credential, so any origin may use a link.
_ALWAYS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Headers": "Content-Type, Range",
    "Cache-Control": "private",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_ACTIVE_TYPE = re.compile(r"html|xml|script|css")


def answer(
    home: EmbeddedHome, environ: dict[str, Any], start_response: Callable[..., Any]
) -> Iterable[bytes]:
    request = Request(environ)
    key = request.path.removeprefix(f"{ROUTE}/")
    try:
        if request.method in ("GET", "HEAD"):
            return _download(home, key, request, start_response)
        if request.method == "POST":
            _upload(home, key, request)
        elif request.method != "OPTIONS":
            raise Rejected("no_such_route", "A link is for GET, and an upload form for POST.", status=405)
        return reply(start_response, 204, _ALWAYS, b"")
    except HTTPException as error:
        return reply(start_response, error.code or 400, _ALWAYS | dict(error.get_headers()), b"")
    except Exception as error:
        problem = problems.reply_for(error)
        body = msgspec.json.encode(problem.body)
        return reply(start_response, problem.status, {**_ALWAYS, **problem.headers}, body)


def _download(
    home: EmbeddedHome, key: str, request: Request, start_response: Callable[..., Any]
) -> Iterable[bytes]:
    bucket = home.inbox if key.startswith(UPLOADS) else home.results
    bucket.check_signature("read", key, request.args)
    if (stored := bucket.head(key, request.args.get("versionId"))) is None:
        raise Rejected("file_gone", "This file is no longer stored.", status=404)
    content_type = request.args.get("type") or stored.content_type or media_types.UNKNOWN
    headers = _ALWAYS | {"Content-Type": content_type}
    # Files are served from the page's origin, so a browser must never run one as a page.
    if (name := request.args.get("name")) or not media_types.is_shown_in_place(content_type):
        headers["Content-Disposition"] = media_types.attachment(name) if name else "attachment"
        headers["Content-Security-Policy"] = "sandbox; default-src 'none'"
        if _ACTIVE_TYPE.search(content_type):
            headers["Content-Type"] = media_types.UNKNOWN
    response = Response(headers=headers)
    response.content_length = stored.bytes
    response.set_etag(f"{stored.modified}-{stored.bytes}")
    response.make_conditional(request, accept_ranges=True, complete_length=stored.bytes)
    if request.method == "HEAD" or response.status_code not in (200, 206):
        start_response(response.status, response.get_wsgi_headers(request.environ).to_wsgi_list())
        return []
    file = bucket.path(key, stored.version).open("rb")
    file.seek(response.content_range.start or 0)
    start_response(response.status, response.headers.to_wsgi_list())
    # The server sends this without holding a thread, and stops at Content-Length.
    wrapped: Iterable[bytes] = request.environ["wsgi.file_wrapper"](file, 256 * limits.KB)
    return wrapped


def _upload(home: EmbeddedHome, key: str, request: Request) -> None:
    terms = request.args
    home.inbox.check_signature("write", key, terms)
    with home.folder.storing(), request:
        if (file := request.files.get("file")) is None:
            raise Rejected("invalid_upload", "The form has no part named `file`.")
        sizes = range(int(terms["min_bytes"]), int(terms["max_bytes"]) + 1)
        home.inbox.write(key, _checked(file.stream, sizes, terms.get("sha256")), terms["content_type"])


def _checked(stream: IO[bytes], sizes: range, sha256: str | None) -> Iterator[bytes]:
    hashed, size = hashlib.sha256(), 0
    for chunk in iter(partial(stream.read, limits.MB), b""):
        hashed.update(chunk)
        size += len(chunk)
        yield chunk
    if size not in sizes:
        message = f"The file is {size} bytes, and this form is for {sizes[0]} to {sizes[-1]}."
        raise Rejected("wrong_upload_size", message)
    if sha256 not in (None, hashed.hexdigest()):
        raise Rejected("wrong_upload_hash", "The file does not have the SHA-256 that this form is for.")
