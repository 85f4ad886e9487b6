"""Stands in for API Gateway: HTTP to version 2.0 events and back, on waitress."""

import base64
import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

from payonce.api import provider_routes
from payonce.core import limits
from payonce_tools.host.functions import Invoke

App = Callable[[dict[str, Any], Callable[..., Any]], Iterable[bytes]]

PAYLOAD_BYTES = 10 * limits.MB
_GRACE_SECONDS = 5
_TOO_LARGE = b'{"message":"Too large"}'


class Server:
    """It listens from the moment that it is made, and answers once it is started."""

    def __init__(self, host: str, port: int) -> None:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        self._socket = socket.create_server(address[:2], family=family, backlog=1024)
        self.port: int = self._socket.getsockname()[1]
        reached_at = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.url = f"http://{f'[{reached_at}]' if ':' in reached_at else reached_at}:{self.port}"
        self._channels: dict[int, Any] = {}
        self._stopped = False

    def start(self, app: App, *, threads: int = 32, body_bytes: int = 2 * PAYLOAD_BYTES) -> None:
        from waitress.server import create_server

        logging.getLogger("waitress").setLevel(logging.CRITICAL)  # it logs paths, and a webhook's is a secret
        self._waitress: Any = create_server(
            app,
            map=self._channels,
            sockets=[self._socket],
            threads=threads,
            connection_limit=500,
            max_request_body_size=body_bytes,
            ident="payonce",
        )
        self._thread = threading.Thread(target=self._serve, name="payonce-http", daemon=True)
        self._thread.start()

    def limit_bodies(self, body_bytes: int) -> None:
        self._waitress.adj.max_request_body_size = body_bytes

    def stop(self) -> None:
        """Requests that are under way get a few seconds to finish."""
        self._waitress.accepting = False
        until = time.monotonic() + _GRACE_SECONDS
        while time.monotonic() < until and any(
            it.requests or it.total_outbufs_len for it in list(self._waitress.active_channels.values())
        ):
            time.sleep(0.005)
        self._stopped = True
        with suppress(OSError):  # the loop may have seen that already, and closed its trigger
            self._waitress.pull_trigger()
        self._thread.join()
        self._waitress.task_dispatcher.set_thread_count(0)

    def _serve(self) -> None:
        from waitress import wasyncore

        while not self._stopped:
            wasyncore.loop(timeout=1, use_poll=os.name == "posix", map=self._channels, count=1)
        wasyncore.close_all(self._channels)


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
    """WSGI gives headers as Latin-1, and most callers write UTF-8."""
    try:
        return header.encode("latin-1").decode()
    except UnicodeError:
        return header
