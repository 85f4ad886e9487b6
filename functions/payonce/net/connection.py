"""The one way out: an HTTP connection that retries nothing, follows nothing, and has one deadline.

This uses urllib3's connection, the layer under requests. Above it, connecting and sending fail through
the same exceptions, names are looked up again, each read is timed rather than the call, and a signed
link is encoded anew.
"""

import base64
import functools
import http.client
import io
import logging
import os
import re
import socket
import ssl
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import unquote_to_bytes

import urllib3
from msgspec import Struct
from urllib3.connection import HTTPConnection

from payonce.core.errors import ConfigError
from payonce.net import guard, origins
from payonce.net.origins import Origin

Resolver = Callable[[str], Sequence[str]]
Connector = Callable[[str, int, float], socket.socket]

FAILURES = (OSError, ValueError, http.client.HTTPException, urllib3.exceptions.HTTPError)

_NEXT_ADDRESS_SECONDS = 5  # so that one dead address leaves time for the next
_GRACE_SECONDS = 0.25
_IDLE_CONNECTIONS = 32
# Gateways drop idle connections without a word, and a read sent into one would wait out its deadline.
_IDLE_SECONDS = 50

# urllib3 warns of a malformed reply with the whole URL, and a signed one is a secret.
logging.getLogger("urllib3.connection").addFilter(lambda record: "url=" not in str(record.msg))


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """`[network]` in payonce.toml."""

    proxy: str | None = None
    ca_bundle: str | None = None

    def __post_init__(self) -> None:
        if self.proxy is not None and not (self.proxy.startswith("http://") and self.proxy_origin):
            raise ValueError("proxy must be http://HOST:PORT or http://USER:PASSWORD@HOST:PORT")

    def __repr__(self) -> str:
        return "Settings(...)"

    @property
    def proxy_origin(self) -> Origin | None:
        return origins.origin(re.sub("//.*@", "//", self.proxy or ""))


class ProxyFailed(OSError):
    """Its text is ours, since the proxy's own could quote the password."""


class Deadline:
    def __init__(self, seconds: float, *, stall_seconds: float = float("inf")) -> None:
        self._ends = time.monotonic() + seconds
        self._stall_seconds = stall_seconds
        self._extended = False

    @property
    def passed(self) -> bool:
        return self._extended or time.monotonic() >= self._ends

    def next_step(self) -> float:
        """How long the next blocking call may take."""
        if (left := self._ends - time.monotonic()) <= 0:
            raise TimeoutError
        return min(left, self._stall_seconds)

    def postpone(self, seconds: float) -> None:
        self._ends += seconds

    def extend(self) -> bool:
        """Once, to read what arrived while the process was suspended: it may hold a paid job's id."""
        if self._extended or not self.passed:
            return False
        self._ends, self._extended = time.monotonic() + _GRACE_SECONDS, True
        return True


def system_resolver(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, 0, socket.SOCK_STREAM)]


def system_connector(address: str, port: int, timeout: float) -> socket.socket:
    return urllib3.util.connection.create_connection(
        (address, port), timeout, socket_options=HTTPConnection.default_socket_options
    )


class Connection(HTTPConnection):
    auto_open = 0
    sock: socket.socket
    address = ""  # that it leads to; a name, if a proxy looked that up

    def __init__(self, origin: Origin, sock: socket.socket, deadline: Deadline) -> None:
        super().__init__(origin.host, origin.port, timeout=None)
        self.origin, self._dialled, self.deadline = origin, sock, deadline
        self._defaults = {"Host": origin.netloc, "User-Agent": "payonce", "Accept": "*/*"}

    def ask(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes | None
    ) -> urllib3.HTTPResponse:
        """Sends once, and reads the reply's head. If that fails, the connection is closed."""
        given = {name.lower() for name in headers}
        sent = {name: value for name, value in self._defaults.items() if name.lower() not in given}
        sent.update(headers)
        try:
            # A server may refuse and hang up before it has read the body. Its answer still counts.
            with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
                self.request(method, path, body, sent, preload_content=False, decode_content=False)
            return self.getresponse()
        except BaseException:
            self.close()
            raise

    def _new_conn(self) -> socket.socket:
        return self._dialled

    # A socket's timeout restarts with every byte, so these two set it again from the deadline each time.
    def send(self, data: Any) -> None:
        unsent = memoryview(data)
        while unsent:
            self.sock.settimeout(self.deadline.next_step())
            unsent = unsent[self.sock.send(unsent) :]

    def response_class(self, sock: socket.socket, method: str) -> http.client.HTTPResponse:  # type: ignore[override]
        return _FinalResponse(_TimedReader(sock, self.deadline), method=method)  # type: ignore[arg-type]


class _FinalResponse(http.client.HTTPResponse):
    """http.client skips only a 100. After a 103, it would leave the real reply for the next request."""

    def _read_status(self) -> tuple[str, int, str]:
        version, status, reason = super()._read_status()  # type: ignore[misc]
        return version, 100 if status < 200 else status, reason


class _TimedReader(io.RawIOBase):
    def __init__(self, sock: socket.socket, deadline: Deadline) -> None:
        self._sock, self._deadline = sock, deadline
        self._hold = sock.makefile("rb", 0)  # keeps the socket open for the body once its connection closes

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


class Dialer:
    """Makes connections, and keeps a few for requests that are harmless to send twice."""

    def __init__(
        self,
        settings: Settings,
        resolver: Resolver = system_resolver,
        connector: Connector = system_connector,
    ) -> None:
        self._settings, self._resolver, self._connector = settings, resolver, connector
        self._proxy = settings.proxy_origin
        self._idle: list[tuple[float, Connection]] = []  # since when; the newest is last
        self._lock = threading.Lock()
        if settings.ca_bundle:
            try:
                self._tls()
            except OSError as error:
                raise ConfigError(f"network.ca_bundle: {settings.ca_bundle}: {error.strerror}") from None

    def resolve(self, host: str, deadline: Deadline) -> Sequence[str]:
        with suppress(ValueError):
            return [str(ip_address(host))]
        answer: Future[Sequence[str]] = Future()

        def ask() -> None:
            try:
                answer.set_result(self._resolver(host))
            except Exception as error:
                answer.set_exception(error)

        threading.Thread(target=ask, daemon=True).start()  # getaddrinfo takes no timeout
        if not (addresses := answer.result(deadline.next_step())):
            raise socket.gaierror
        return addresses

    def connect(self, origin: Origin, addresses: Sequence[str], deadline: Deadline) -> Connection:
        """To the first of these that answers, with TLS for the origin's name. No byte of a request leaves."""
        for address in addresses[:-1]:
            with suppress(OSError):
                hurried = Deadline(min(deadline.next_step(), _NEXT_ADDRESS_SECONDS))
                connection = self._reach(origin, address, hurried)
                break
        else:
            connection = self._reach(origin, address := addresses[-1], deadline)
        connection.address, connection.deadline = address, deadline
        if origin.scheme == "https":
            with connection.sock as plain:  # wrapping takes the descriptor over, unless it fails first
                plain.settimeout(deadline.next_step())
                connection.sock = self._tls().wrap_socket(plain, server_hostname=origin.host)
        return connection

    def kept(self, origin: Origin, addresses: Sequence[str] | None, deadline: Deadline) -> Connection | None:
        """To one of these addresses, if any are given. It may have been dropped without a word."""
        with self._lock:
            while self._idle and time.time() - self._idle[0][0] >= _IDLE_SECONDS:
                self._idle.pop(0)[1].close()
            for place, (_, connection) in reversed(list(enumerate(self._idle))):
                if connection.origin == origin and (addresses is None or connection.address in addresses):
                    del self._idle[place]
                    if connection.is_connected:  # else it was hung up on, or sent more than it stated
                        connection.deadline = deadline
                        return connection
                    connection.close()
        return None

    def release(self, connection: Connection, *, keep: bool) -> None:
        """`keep` only if its last reply was read to the end."""
        if not keep or connection.is_closed:
            connection.close()
            return
        with self._lock:
            self._idle.append((time.time(), connection))
            if len(self._idle) > _IDLE_CONNECTIONS:
                self._idle.pop(0)[1].close()

    def close_kept(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop()[1].close()

    def is_proxied(self, host: str) -> bool:
        return self._proxy is not None and not guard.is_loopback(f"http://{Origin('http', host, 80).netloc}")

    def _reach(self, origin: Origin, address: str, deadline: Deadline) -> Connection:
        if (proxy := self._proxy) is None or not self.is_proxied(address):
            direct = Connection(origin, self._connector(address, origin.port, deadline.next_step()), deadline)
            direct.connect()
            return direct
        login = str(self._settings.proxy).removeprefix("http://").rpartition("@")[0]
        basic = base64.b64encode(unquote_to_bytes(login if ":" in login else f"{login}:")).decode()
        headers = {"Proxy-Authorization": f"Basic {basic}"} if login else {}
        near = Dialer(Settings(), self._resolver, self._connector)
        try:
            sock = near.connect(proxy, near.resolve(proxy.host, deadline), deadline).sock
            tunnel = Connection(origin, sock, deadline)
            tunnel.set_tunnel(address, origin.port, headers)
            tunnel.connect()
        except FAILURES as error:
            status = re.match(r"Tunnel connection failed: (\d{3})", str(error))
            why = f"answered {status[1]}" if status else f"failed ({type(error).__name__})"
            raise ProxyFailed(f"the proxy {proxy.host} {why}") from None
        return tunnel

    def _tls(self) -> ssl.SSLContext:
        return _tls(os.environ.get("SSL_CERT_FILE"), self._settings.ca_bundle)


@functools.cache
def _tls(roots: str | None, more_roots: str | None) -> ssl.SSLContext:
    import certifi  # only https pays for the import

    context = ssl.create_default_context(cafile=roots or certifi.where())
    if more_roots:
        context.load_verify_locations(more_roots)
    # Some releases hide a cut connection, which is the only sign that a body of no stated length is short.
    context.options &= ~getattr(ssl, "OP_IGNORE_UNEXPECTED_EOF", 0)
    return context
