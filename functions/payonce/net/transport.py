"""One call to a provider's API. Its outcome says whether any byte left, and a paid call is never resent."""

import io
import re
import time
from collections.abc import Callable
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from payonce.core import limits
from payonce.net import guard, origins
from payonce.net.connection import FAILURES, Connection, Deadline, Dialer, Settings

_CONNECT_SECONDS = 10
_HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")


class Request(Struct, frozen=True):
    method: str
    url: str
    headers: dict[str, str] = {}
    body: bytes | None = None
    seconds: float = limits.READ_HTTP_SECONDS
    repeatable: bool = False  # harmless to send twice, so it may try a kept connection first
    not_after: float | None = None  # Unix time from which its first byte must not leave
    public_only: bool = False  # a provider chose this URL, so it must not lead to a private address
    extra_seconds: float = 0  # that a large reply may earn, at one for each MB

    def __repr__(self) -> str:
        return f"Request({self.method} {self.url.partition('?')[0]})"


class Reply(Struct, frozen=True):
    status: int
    headers: dict[str, str] = {}  # names in lower case
    body: bytes = b""


class NeverConnected(Struct, frozen=True):
    """No byte of the request left."""

    reason: str


class NoReply(Struct, frozen=True):
    """The request may have arrived, and no whole reply came back."""

    reason: str
    too_large: bool = False


Exchange = Reply | NeverConnected | NoReply
Transport = Callable[[Request], Exchange]


def fits_header(value: str) -> bool:
    return bool(_HEADER_VALUE.fullmatch(value))


class HttpTransport:
    def __init__(self, settings: Settings | None = None) -> None:
        self._dialer = Dialer(settings or Settings())

    def __call__(self, request: Request) -> Exchange:
        deadline, origin = Deadline(request.seconds), origins.origin(request.url)
        if origin is None:
            return NeverConnected("the address is not a valid URL")
        may_reuse = request.repeatable and not request.public_only
        if may_reuse and (kept := self._dialer.kept(origin, None, deadline)):
            outcome = self._use(kept, request, deadline)
            if not isinstance(outcome, NoReply) or outcome.too_large or deadline.passed:
                return outcome
        try:
            dialer, soon = self._dialer, Deadline(min(_CONNECT_SECONDS, deadline.next_step()))
            # Behind a proxy, this machine may have no DNS for the outside.
            by_name = dialer.is_proxied(origin.host) and not request.public_only
            addresses = [origin.host] if by_name else dialer.resolve(origin.host, soon)
            if request.public_only:
                target = guard.checked_target(request.url, allow_loopback=False)
                addresses = guard.permitted_addresses(target, addresses)
            connection = dialer.connect(origin, addresses, soon)
        except (*FAILURES, guard.AddressRefused) as error:
            return NeverConnected(f"{type(error).__name__}: {error}".rstrip(": "))
        return self._use(connection, request, deadline)

    def close(self) -> None:
        self._dialer.close_kept()

    def _use(self, connection: Connection, request: Request, deadline: Deadline) -> Exchange:
        outcome = _exchange(connection, request, deadline)
        self._dialer.release(connection, keep=isinstance(outcome, Reply))
        return outcome


http_transport = HttpTransport()


def within(transport: Transport, seconds: float) -> Transport:
    """The same transport, with this much time for all of its calls together."""
    deadline = time.monotonic() + seconds

    def hurried(request: Request) -> Exchange:
        if (left := deadline - time.monotonic()) <= 0:
            return NeverConnected("earlier calls used up the time")
        return transport(replace(request, seconds=min(request.seconds, left), extra_seconds=0))

    return hurried


def _exchange(connection: Connection, request: Request, deadline: Deadline) -> Exchange:
    parts, most = urlsplit(request.url), limits.WHOLE_REPLY_BYTES
    path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    connection.deadline = deadline
    # The wall clock too, because the monotonic one may stand still while the process is suspended.
    if deadline.passed or (request.not_after is not None and time.time() >= request.not_after):
        return NeverConnected("the time for sending it had passed")
    try:
        with connection.ask(request.method, path, request.headers, request.body) as response:
            body = io.BytesIO()
            while body.tell() + (response.length_remaining or 0) <= most:
                if not body.write(response.read(limits.MB)):
                    headers = {name.lower(): value for name, value in response.headers.items()}
                    return Reply(response.status, headers, body.getvalue())
                if limits.MB <= body.tell() <= request.extra_seconds * limits.MB:
                    deadline.postpone(1)
        return NoReply(f"the reply is over the limit of {most // limits.MB} MB", too_large=True)
    except FAILURES as error:
        if deadline.passed:
            return NoReply(f"no whole reply within {request.seconds:.3g} s")
        # The name only: the text of some of these quotes a header.
        return NoReply(f"the connection broke ({type(error).__name__})")
