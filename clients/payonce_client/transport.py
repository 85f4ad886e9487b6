"""Sends HTTP requests, with timeouts and repeats. Only `Api` has the token, so no storage link gets it."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec
import requests
import urllib3
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from payonce_client.errors import PayonceError, Refused, Unavailable
from payonce_wire import Problem

T = TypeVar("T")

ATTEMPTS = 3  # The pauses between them are one second and then two.
API_SECONDS = 35  # This is just over API Gateway's own limit.
STALL_SECONDS = 45  # A file's transfer fails once no byte has moved for this long.

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_NO_PROXY: dict[str, Any] = {"http": None, "https": None, "all": None}


class _Connections(threading.local):
    """Holds a session for each thread, since a session is not safe to share."""

    def __init__(self) -> None:
        self.session = requests.Session()


_connections = _Connections()

# This event is set once the task that awaits the call has been canceled.
canceled: ContextVar[threading.Event | None] = ContextVar("payonce_call_canceled", default=None)


def stop_if_canceled() -> None:
    if (event := canceled.get()) and event.is_set():
        raise PayonceError("canceled", "The call was canceled.")


@contextmanager
def exchange(
    method: str, url: str, *, seconds: float, token: str | None = None, **options: Any
) -> Iterator[requests.Response]:
    """Makes one request, and follows no redirect.

    Its errors name only the host, since a signed link is a secret.
    """
    stop_if_canceled()
    place = urlsplit(url)

    def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
        # This hook is given even with no token, or requests would add a password from ~/.netrc.
        if token:
            request.headers["Authorization"] = f"Bearer {token}"
        return request

    # No proxy can reach this machine's loopback. `no_proxy` also spares requests two searches of the whole
    # environment at each call.
    proxies = {**_NO_PROXY, "no_proxy": place.hostname} if place.hostname in _LOOPBACK else None
    try:
        with _connections.session.request(
            method, url, auth=authorize, timeout=seconds, allow_redirects=False, proxies=proxies, **options
        ) as response:
            yield response
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        host = place.netloc.rpartition("@")[2]
        raise Unavailable("unreachable", f"No response from {host}: {_cause(error)}.") from None


def _cause(error: BaseException) -> str:
    while (inner := error.__cause__ or error.__context__) is not None:
        error = inner
    if isinstance(error, TimeoutError):
        return "timed out"
    return (error.strerror if isinstance(error, OSError) else None) or "the connection broke"


def repeat(attempt: Callable[[], T]) -> T:
    """Tries again after each `Unavailable`. Calls, uploads and downloads all repeat through this."""
    retrying = Retrying(
        retry=retry_if_exception_type(Unavailable),
        wait=wait_exponential(),
        stop=stop_after_attempt(ATTEMPTS),
        reraise=True,
    )
    return retrying(attempt)


class Api:
    def __init__(self, url: str, token: str) -> None:
        self.url = _checked_url(url)
        self._token = token.strip()
        if not (self._token.isascii() and self._token.isprintable()):
            raise PayonceError(
                "not_configured", "The API key has characters that no API key has. Copy it again."
            )

    def call(self, method: str, path: str, shape: type[T], **options: Any) -> T:
        """Makes a call that is safe to send twice, and repeats it if there is no usable answer."""
        return repeat(lambda: self.once(method, path, shape, **options)[1])

    def once(
        self,
        method: str,
        path: str,
        shape: type[T],
        *,
        body: Mapping[str, object] | None = None,
        query: Mapping[str, object] | None = None,
        headers: Mapping[str, bytes] | None = None,
        seconds: float | None = None,
    ) -> tuple[int, T]:
        """Returns the status and the reply of one attempt. None in `body` or `query` is left out."""
        with exchange(
            method,
            self.url + path,
            seconds=seconds or API_SECONDS,
            token=self._token,
            params=query,
            data=None if body is None else encoded(body),
            headers={"Content-Type": "application/json", **(headers or {})},
        ) as response:
            status, content = response.status_code, response.content
        if status >= 300:
            raise error_for(status, content, self.url)
        try:
            return status, msgspec.json.decode(content or b"null", type=shape)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            message = f"The response from {self.url} is not one of payonce's ({error})."
            if "missing required field" in str(error):
                message += " If the deployment is older than this client, deploy it again with this version."
            raise Unavailable("unreadable_reply", message) from None


def error_for(status: int, content: bytes, sender: str) -> PayonceError:
    try:
        problem = msgspec.json.decode(content, type=Problem)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        hint = " Is that the URL of a payonce API?" if status < 406 else ""
        problem = Problem(
            "about:blank", "", status, f"http_{status}", f"{sender} answered HTTP {status}.{hint}"
        )
    if status >= 500:
        return Unavailable(problem.code, problem.detail)
    return Refused(
        problem.code, problem.detail, status=status, reset_at=problem.reset_at, job_id=problem.job_id
    )


def encoded(body: Mapping[str, object]) -> bytes:
    given = {name: value for name, value in body.items() if value is not None}
    try:
        # The standard encoder refuses NaN. msgspec would send it as null, and that job would be paid for.
        return json.dumps(given, allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise PayonceError("invalid_request", f"The request cannot be written as JSON: {error}") from None


def _checked_url(url: str) -> str:
    url = url.strip().rstrip("/").removesuffix("/v1")
    try:
        place = urlsplit(url)
        usable = place.scheme in ("http", "https") and place.hostname and place.port != 0
    except ValueError:
        usable = False
    if not usable or any(mark in url for mark in "@?# "):
        raise PayonceError("not_configured", "The API's URL must look like https://HOST or http://HOST:PORT.")
    return url
