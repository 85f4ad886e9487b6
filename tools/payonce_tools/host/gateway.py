"""Stands in for API Gateway: it turns HTTP requests into version 2.0 events, and replies back into HTTP."""

import base64
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

from payonce.api import provider_routes
from payonce.core import limits
from payonce_tools.host.functions import Invoke

App = Callable[[dict[str, Any], Callable[..., Any]], Iterable[bytes]]

PAYLOAD_BYTES = 10 * limits.MB
_TOO_LARGE = b'{"message":"Too large"}'


def api(invoke: Invoke) -> App:
    def answer(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        method, length = environ["REQUEST_METHOD"], int(environ.get("CONTENT_LENGTH") or 0)
        if length > PAYLOAD_BYTES:
            return reply(start_response, 413, {"Content-Type": "application/json"}, _TOO_LARGE)
        headers = [
            (name.removeprefix("HTTP_").replace("_", "-"), _text(value))
            for name, value in environ.items()
            if name.startswith("HTTP_") or name == "CONTENT_TYPE"
        ]
        event = event_for(method, environ["REQUEST_URI"], headers, environ["wsgi.input"].read(length))
        answered = invoke(function_for(method, event["rawPath"]), event)
        body = reply(start_response, answered["statusCode"], answered["headers"], answered["body"].encode())
        return [] if method == "HEAD" else body

    return answer


def reply(
    start_response: Callable[..., Any], status: int, headers: dict[str, str], body: bytes
) -> list[bytes]:
    length = ("Content-Length", str(len(body)))
    start_response(f"{status} {HTTPStatus(status).phrase}", [*headers.items(), length])
    return [body]


def function_for(method: str, path: str) -> str:
    return "provider_api" if provider_routes.ROUTES.find(method, path) else "api"


def event_for(method: str, target: str, headers: Iterable[tuple[str, str]], body: bytes) -> dict[str, Any]:
    path, _, query = target.partition("?")
    return {
        "version": "2.0",
        "rawPath": path,
        "rawQueryString": query,
        "headers": _joined((name.lower(), value) for name, value in headers),
        "queryStringParameters": _joined(parse_qsl(query, keep_blank_values=True)),
        "requestContext": {"stage": "$default", "http": {"method": method, "path": path}},
        "body": base64.b64encode(body).decode(),
        "isBase64Encoded": True,
    }


def _joined(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    joined: dict[str, str] = {}
    for name, value in pairs:
        joined[name] = f"{joined[name]},{value}" if name in joined else value
    return joined


def _text(header: str) -> str:
    """Decodes a header as its caller wrote it, so that one idempotency key always names one job.

    HTTP names no encoding, and WSGI gives Latin-1. curl and our clients write UTF-8, while Python's requests
    and a browser's fetch write Latin-1, which is then not valid UTF-8.
    """
    try:
        return header.encode("latin-1").decode()
    except UnicodeError:
        return header
