"""One call to a provider's API. Its outcome says whether any byte left, and a paid call is never resent."""

import io
import re
import ssl
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace
from urllib3 import HTTPResponse

from payonce.core import limits
from payonce.net import guard, origins
from payonce.net.connection import FAILURES, Deadline, OutgoingCall
from payonce.net.dialer import Dialer, NetworkSettings

if TYPE_CHECKING:
    from payonce.net.adapter import Adapter

_HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")


class HttpRequest(Struct, frozen=True):
    method: str
    url: str
    headers: dict[str, str] = {}
    body: bytes | None = None
    seconds: float = limits.READ_HTTP_SECONDS
    repeatable: bool = False  # A request that is harmless to send twice may try a kept connection first.
    not_after: float | None = None  # From this Unix time on, the request's first byte must not leave.
    public_only: bool = False  # A URL that a provider chose must not lead to a private address.
    extra_seconds: float = 0  # A large reply earns one more second for each MB, up to this many.
    most_bytes: int = limits.WHOLE_REPLY_BYTES  # A longer reply is not read.

    def __repr__(self) -> str:
        """Leaves out the query, the headers and the body, which may hold secrets."""
        return f"HttpRequest({self.method} {self.url.partition('?')[0]})"


class HttpReply(Struct, frozen=True):
    status: int
    headers: dict[str, str] = {}  # The names are in lower case.
    body: bytes = b""


class NeverConnected(Struct, frozen=True):
    """No byte of the request left."""

    reason: str


class NoReply(Struct, frozen=True):
    """The request may have arrived, and no whole reply came back."""

    reason: str
    too_large: bool = False


Exchange = HttpReply | NeverConnected | NoReply
Transport = Callable[[HttpRequest], Exchange]


def fits_header(value: str) -> bool:
    return bool(_HEADER_VALUE.fullmatch(value))


class HttpTransport:
    def __init__(self, settings: NetworkSettings | None = None, environment: Mapping[str, str] = {}) -> None:
        self._dialer = Dialer(settings or NetworkSettings(), environment=environment)

    @cached_property
    def _adapter(self) -> "Adapter":
        # requests is slow to import, and most of the API's cold starts make no call.
        from payonce.net.adapter import Adapter

        return Adapter(self._dialer)

    def __call__(self, request: HttpRequest) -> Exchange:
        if (origin := origins.origin(request.url)) is None:
            return NeverConnected("the address is not a valid URL")
        parts, deadline = urlsplit(request.url), Deadline(request.seconds)
        path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        call = OutgoingCall(
            request.method, origin, path, deadline, request.repeatable, not_after=request.not_after
        )
        try:
            if request.public_only:
                call.guarded = guard.checked_target(request.url, allow_loopback=False)
            elif origins.is_loopback_host(origin.host):
                # Such a host may be called over plain http, so no DNS answer may lead off this machine.
                call.guarded = guard.checked_target(request.url, allow_loopback=True)
            with self._adapter.ask(call, request.headers, request.body) as response:
                return _whole(response, request, deadline)
        except (*FAILURES, guard.AddressRefused) as error:
            name = type(error).__name__
            if not call.sent:
                # The text of a ValueError may quote a header.
                quotes = isinstance(error, ValueError) and not isinstance(error, ssl.SSLError)
                return NeverConnected(name if quotes else f"{name}: {error}".rstrip(": "))
            if deadline.passed:
                return NoReply(f"no complete response within {request.seconds:.3g} s")
            return NoReply(f"the connection broke ({name})")

    def close(self) -> None:
        self._adapter.close()


http_transport = HttpTransport()


def within(transport: Transport, seconds: float) -> Transport:
    """Returns the same transport, with this much time for all of its calls together."""
    deadline = time.monotonic() + seconds

    def hurried(request: HttpRequest) -> Exchange:
        if (left := deadline - time.monotonic()) <= 0:
            return NeverConnected("earlier calls used up the time")
        return transport(replace(request, seconds=min(request.seconds, left), extra_seconds=0))

    return hurried


def _whole(response: HTTPResponse, request: HttpRequest, deadline: Deadline) -> Exchange:
    body, most = io.BytesIO(), request.most_bytes
    while body.tell() + (response.length_remaining or 0) <= most:
        if not body.write(response.read(limits.MB)):
            headers = {name.lower(): value for name, value in response.headers.items()}
            return HttpReply(response.status, headers, body.getvalue())
        if limits.MB <= body.tell() <= request.extra_seconds * limits.MB:
            deadline.postpone(1)
    return NoReply(f"the response is over the limit of {most // limits.MB} MB", too_large=True)
