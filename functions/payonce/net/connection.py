"""A connection that obeys one deadline and notes when its first byte leaves.

Only this module relies on how http.client and urllib3 work inside, for which pyproject.toml bounds urllib3.
"""

import errno
import http.client
import io
import socket
import ssl
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import urllib3
from msgspec import Struct
from urllib3.connection import HTTPConnection

from payonce.net import guard
from payonce.net.origins import Origin

FAILURES = (OSError, ValueError, http.client.HTTPException, urllib3.exceptions.HTTPError)

_GRACE_SECONDS = 0.25
_KEPT_CONNECTIONS = 16


class Deadline:
    def __init__(self, seconds: float, *, stall_seconds: float = float("inf")) -> None:
        self._ends = time.monotonic() + seconds
        self._stall_seconds = stall_seconds
        self._extended = False

    @property
    def passed(self) -> bool:
        return self._extended or time.monotonic() >= self._ends

    def next_step(self) -> float:
        """Returns how long the next blocking call may take, or raises TimeoutError."""
        if (left := self._ends - time.monotonic()) <= 0:
            raise TimeoutError
        return min(left, self._stall_seconds)

    def within(self, seconds: float) -> "Deadline":
        return Deadline(min(seconds, self.next_step()))

    def postpone(self, seconds: float) -> None:
        self._ends += seconds

    def extend(self) -> bool:
        """Grants one short extension, to read a paid job's id that came while the process was suspended."""
        if self._extended or not self.passed:
            return False
        self._ends, self._extended = time.monotonic() + _GRACE_SECONDS, True
        return True


class OutgoingCall(Struct):
    """The terms of one request, and whether any of it left."""

    method: str
    origin: Origin
    path: str  # This is sent exactly as given, since it may be signed.
    deadline: Deadline
    repeatable: bool = False  # A request that is harmless to send twice may try a kept connection first.
    guarded: guard.Target | None = None  # Only the addresses that this permits are connected to.
    not_after: float | None = None  # From this Unix time on, the request's first byte must not leave.
    sent: bool = False


class DialedConnection(HTTPConnection):
    auto_open = 0  # Only the dialer connects.
    sock: socket.socket
    call: OutgoingCall
    address = ""  # This is the address connected to, or the host's name if a proxy looked that up.
    used_at = 0.0

    def putrequest(self, method: str, url: str, *args: bool, **kwargs: bool) -> None:
        call = self.call
        # The wall clock is checked too, since the monotonic one may stand still in a suspended process.
        if call.deadline.passed or (call.not_after is not None and time.time() >= call.not_after):
            raise TimeoutError("the time for sending it had passed")
        super().putrequest(method, call.path, *args, **kwargs)

    # A socket's timeout restarts with every byte, so sending and reading set it again from the deadline each
    # time.
    def send(self, data: Any) -> None:
        call, unsent = self.call, memoryview(data)
        try:
            while unsent:
                self.sock.settimeout(call.deadline.next_step())
                call.sent = True
                unsent = unsent[self.sock.send(unsent) :]
        except OSError as error:
            # A server may refuse and hang up before it has read the body. Its answer still counts.
            # Linux then reports a broken pipe or a reset, Windows an abort, and macOS at times EPROTOTYPE.
            if not isinstance(error, ConnectionError | ssl.SSLEOFError) and error.errno != errno.EPROTOTYPE:
                raise

    def response_class(self, sock: socket.socket, method: str) -> http.client.HTTPResponse:  # type: ignore[override]
        return _FinalResponse(_TimedReader(sock, self.call.deadline), method=method)  # type: ignore[arg-type]

    def ask_for_tunnel(self, authorization: str | None) -> int:
        """Sends the call as a CONNECT to a proxy, and returns the status of its answer."""
        self.putrequest("CONNECT", self.call.path, skip_host=True, skip_accept_encoding=True)
        self.putheader("Host", self.call.path)
        if authorization:
            self.putheader("Proxy-Authorization", authorization)
        self.endheaders()
        # `getresponse` would close the socket, since the proxy's answer states no length.
        with self.response_class(self.sock, "CONNECT") as answer:
            answer.begin()
        return answer.status


# requests has no argument that reaches the connection, so the call in progress leaves this for the pool.
before_sending: ContextVar[Callable[[DialedConnection], None]] = ContextVar("before_sending")


class Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = DialedConnection

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin.host, origin.port, maxsize=_KEPT_CONNECTIONS)

    def _get_conn(self, timeout: float | None = None) -> DialedConnection:
        """Overrides a private method, since no public hook of urllib3's runs before a request is sent."""
        connection = super()._get_conn(timeout)
        assert isinstance(connection, DialedConnection)
        before_sending.get()(connection)
        return connection


class _FinalResponse(http.client.HTTPResponse):
    """A response that skips every 1xx reply. http.client skips only a 100, and would stop at a 103."""

    def begin(self) -> None:
        super().begin()
        while self.status < 200:
            self.headers = None  # type: ignore[assignment]  # With headers, `begin` would read nothing.
            super().begin()


class _TimedReader(io.RawIOBase):
    def __init__(self, sock: socket.socket, deadline: Deadline) -> None:
        self._sock, self._deadline = sock, deadline
        # This keeps the socket open for the body after its connection closes.
        self._hold = sock.makefile("rb", 0)

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            self._sock.settimeout(self._deadline.next_step())
            return self._sock.recv_into(buffer)
        except TimeoutError:
            if not self._deadline.extend():
                raise
        return self.readinto(buffer)

    def close(self) -> None:
        self._hold.close()
        super().close()
