"""The open routes: the page, its assets and the browser client, and what the page may load."""

import hashlib
import re
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import payonce_browser
from payonce.api.routing import Call, Reply, Routes
from payonce.core.errors import Rejected
from payonce.core.job import UPLOADS
from payonce.homes.interfaces import UploadPolicy
from payonce.jobs.services import Services
from payonce.store.blobs import results_prefix

ROUTES = Routes()

_STATIC = Path(__file__).with_name("static")
_CLIENT = Path(payonce_browser.__file__).with_name("payonce.js")
_ASSET_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


@ROUTES.add("GET /")
def page(call: Call) -> Reply:
    """Get the web page."""
    headers = {"Content-Type": "text/html; charset=utf-8", **page_headers(call.svc)}
    return Reply(_read(_STATIC / "index.html"), 200, headers)


@ROUTES.add("GET /assets/{name}")
def asset(call: Call) -> Reply:
    """Get a script, style sheet or icon of the web page."""
    if (path := _assets().get(call.path["name"])) is None:
        raise Rejected("no_such_route", "The page has no such file.", status=404)
    return _cached_file(call, path, {})


@ROUTES.add("GET /v1/payonce.js")
def browser_client(call: Call) -> Reply:
    """Get the JavaScript client."""
    # A module is fetched with CORS. Any site may import it; only those on the allow-list can use it.
    return _cached_file(call, _CLIENT, {"Access-Control-Allow-Origin": "*"})


def _cached_file(call: Call, path: Path, extra: dict[str, str]) -> Reply:
    """Has the browser revalidate the file at each use, so that it never mixes the files of two releases."""
    data = _read(path)
    tag = f'"{hashlib.sha256(data).hexdigest()[:32]}"'
    content_type = f"{_ASSET_TYPES[path.suffix]}; charset=utf-8"
    headers = {"Content-Type": content_type, "Cache-Control": "no-cache", "ETag": tag, **extra}
    if tag in call.headers.get("if-none-match", ""):
        return Reply(b"", 304, headers)
    return Reply(data, 200, headers)


@cache
def _assets() -> dict[str, Path]:
    return {path.name: path for path in _STATIC.iterdir() if path.suffix in _ASSET_TYPES}


@cache
def _read(path: Path) -> bytes:
    data = path.read_bytes()
    # The manual promises a client of under 6 KB gzipped, and with its indents and comment lines it has 7.
    # The emptied lines stay, so that a stack trace's line numbers are those of the source.
    return re.sub(rb"(?m)^ *(//.*)?", b"", data) if path == _CLIENT else data


def page_headers(svc: Services) -> dict[str, str]:
    return {
        "Content-Security-Policy": _content_security_policy(svc),
        "Cross-Origin-Opener-Policy": "same-origin",
        "Referrer-Policy": "no-referrer",
    }


def _content_security_policy(svc: Services) -> str:
    # The origins come from real signatures, since a bucket's host depends on its region and addressing style.
    any_upload = UploadPolicy("image/jpeg", 1, 1, None)
    inbox = _origin(svc.home.inbox.upload_form(UPLOADS + "any", any_upload, 1)[0])
    results = _origin(svc.home.results.link(results_prefix("any"), 1))
    directives = (
        "default-src 'none'",
        "script-src 'self'",
        "style-src 'self'",
        f"connect-src 'self' {inbox} {results}",
        f"img-src 'self' {inbox} {results}",
        f"media-src {results}",
        "base-uri 'none'",
        "form-action 'none'",
        "frame-ancestors 'none'",
        "require-trusted-types-for 'script'",
        "trusted-types 'none'",
    )
    return "; ".join(directives)


def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"
