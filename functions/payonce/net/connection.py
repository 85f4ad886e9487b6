"""A connection that obeys one deadline and notes when its first byte leaves, and how one is dialled."""

import errno
import functools
import http.client
import io
import os
import socket
import ssl
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import certifi
import urllib3
from msgspec import Struct
from urllib3.connection import HTTPConnection

from payonce.core.errors import ConfigError
from payonce.net import guard, proxy
from payonce.net.origins import Origin, is_loopback_host

Resolver = Callable[[str], Sequence[str]]
Connector = Callable[[str, int, float], socket.socket]

FAILURES = (OSError, ValueError, http.client.HTTPException, urllib3.exceptions.HTTPError)

_CONNECT_SECONDS = 10
_NEXT_ADDRESS_SECONDS = 5  # One dead address must leave time to try the next.
_GRACE_SECONDS = 0.25
_BUNDLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


class NetworkSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[network]` table of payonce.toml."""

    proxy: str | None = None
    """Calls to providers, downloads, callbacks and an OIDC issuer go through this `http://` proxy. Its login
    is left out of the Lambda functions' code.
    """
    ca_bundle: str | None = None
    """The certificates in this PEM file are trusted as well. A relative path starts at payonce.toml."""

    def __post_init__(self) -> None:
        if self.proxy is not None and proxy.Proxy(self.proxy).origin is None:
            raise ValueError(f"proxy must be {proxy.FORM}")

    def __repr__(self) -> str:
        """Leaves out the proxy's URL, which may hold a password."""
        return "NetworkSettings(...)"


class SettingFailed(OSError):
    """A setting of this machine's kept a connection from being made. The message is safe to show."""


class ProxyFailed(SettingFailed):
    """The proxy gave no tunnel. The message is ours, since the proxy's own could quote the password."""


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
    repeatable: bool = False  # If it is harmless to send twice, it may try a kept connection first.
    guarded: guard.Target | None = None  # Only the addresses that this permits are connected to.
    not_after: float | None = None  # From this Unix time on, its first byte must not leave.
    sent: bool = False


def system_resolver(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, 0, socket.SOCK_STREAM)]


def system_connector(address: str, port: int, timeout: float) -> socket.socket:
    return urllib3.util.connection.create_connection(
        (address, port), timeout, socket_options=HTTPConnection.default_socket_options
    )


class Connection(HTTPConnection):
    auto_open = 0  # Only the dialer connects.
    sock: socket.socket
    call: OutgoingCall
    address = ""  # This is the address that it leads to, or the host's name if a proxy looked that up.
    used_at = 0.0

    def putrequest(self, method: str, url: str, *args: bool, **kwargs: bool) -> None:
        call = self.call
        # The wall clock is checked too, since the monotonic one may stand still in a suspended process.
        if call.deadline.passed or (call.not_after is not None and time.time() >= call.not_after):
            raise TimeoutError("the time for sending it had passed")
        super().putrequest(method, call.path, *args, **kwargs)

    # A socket's timeout restarts with every byte, so these two set it again from the deadline each time.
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


class _FinalResponse(http.client.HTTPResponse):
    """Skips every 1xx reply. http.client skips only a 100, and would take a 103 for the real reply."""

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


class Dialer:
    """Opens sockets.

    With `strict_end`, a TLS stream that is cut raises, so it cannot pass for a whole body. Only on one
    machine is there an `environment`, whose proxy and certificate variables apply.
    """

    def __init__(
        self,
        settings: NetworkSettings,
        resolver: Resolver = system_resolver,
        connector: Connector = system_connector,
        *,
        strict_end: bool = False,
        environment: Mapping[str, str] = {},
    ) -> None:
        self._settings, self._resolver, self._connector = settings, resolver, connector
        self._proxy, self._strict_end = proxy.chosen(settings.proxy, environment), strict_end
        self._bundles = tuple((name, environment[name]) for name in _BUNDLES if environment.get(name))
        if settings.ca_bundle:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(settings.ca_bundle)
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

        # A thread is needed because getaddrinfo takes no timeout.
        threading.Thread(target=ask, daemon=True).start()
        if not (addresses := answer.result(deadline.next_step())):
            raise socket.gaierror
        return addresses

    def connect(
        self, origin: Origin, addresses: Sequence[str] | None, deadline: Deadline
    ) -> tuple[socket.socket, str]:
        """Connects to the first address that answers, with TLS for the origin's name.

        If no addresses are given, the origin's own are looked up.
        """
        deadline = deadline.within(_CONNECT_SECONDS)
        if addresses is None:
            # Behind a proxy, this machine may have no DNS for the outside.
            addresses = (
                [origin.host] if self._proxy_for(origin, origin.host) else self.resolve(origin.host, deadline)
            )
        for address in addresses[:-1]:
            with suppress(OSError):
                sock = self._reach(origin, address, deadline.within(_NEXT_ADDRESS_SECONDS))
                break
        else:
            sock = self._reach(origin, address := addresses[-1], deadline)
        if origin.scheme == "https":
            # Wrapping takes the descriptor over, so this closes it only if wrapping fails.
            with sock as plain:
                plain.settimeout(deadline.next_step())
                sock = self._tls().wrap_socket(
                    plain, server_hostname=origin.host, suppress_ragged_eofs=not self._strict_end
                )
        return sock, address

    def _proxy_for(self, origin: Origin, address: str) -> proxy.Proxy | None:
        if self._proxy is None or self._proxy.skips(origin):
            return None
        return None if is_loopback_host(address) else self._proxy

    def _reach(self, origin: Origin, address: str, deadline: Deadline) -> socket.socket:
        if (through := self._proxy_for(origin, address)) is None:
            return self._connector(address, origin.port, deadline.next_step())
        if (gateway := through.origin) is None:
            raise ProxyFailed(f"HTTPS_PROXY must be {proxy.FORM}")
        target = f"[{address}]:{origin.port}" if ":" in address else f"{address}:{origin.port}"
        tunnel = Connection(gateway.host, gateway.port)
        tunnel.call = OutgoingCall("CONNECT", gateway, target, deadline)
        try:
            tunnel.sock, _ = Dialer(NetworkSettings(), self._resolver, self._connector).connect(
                gateway, None, deadline
            )
            tunnel.putrequest("CONNECT", target, skip_host=True, skip_accept_encoding=True)
            tunnel.putheader("Host", target)
            if through.authorization:
                tunnel.putheader("Proxy-Authorization", through.authorization)
            tunnel.endheaders()
            # `getresponse` would close the socket, since the proxy's answer states no length.
            with tunnel.response_class(tunnel.sock, "CONNECT") as answer:
                answer.begin()
        except FAILURES as error:
            tunnel.close()
            raise ProxyFailed(f"the proxy {gateway.host} failed ({type(error).__name__})") from None
        if answer.status != 200:
            tunnel.close()
            raise ProxyFailed(f"the proxy {gateway.host} answered {answer.status}")
        return tunnel.sock

    def _tls(self) -> ssl.SSLContext:
        own = (("network.ca_bundle", self._settings.ca_bundle),) if self._settings.ca_bundle else ()
        return _tls(os.environ.get("SSL_CERT_FILE"), own + self._bundles)


@functools.cache
def _tls(roots: str | None, more_roots: tuple[tuple[str, str], ...]) -> ssl.SSLContext:
    """Each of `more_roots` is the name of a setting, and the file or folder of certificates that it gives."""
    setting = "SSL_CERT_FILE"
    try:
        context = ssl.create_default_context(cafile=roots or certifi.where())
        for setting, path in more_roots:  # noqa: B007
            context.load_verify_locations(*((None, path) if Path(path).is_dir() else (path,)))
    except OSError as error:
        raise SettingFailed(f"the certificates in {setting} cannot be read ({error.strerror})") from None
    # Some Python releases hide a cut connection, the only sign that a body of no stated length is short.
    context.options &= ~getattr(ssl, "OP_IGNORE_UNEXPECTED_EOF", 0)
    return context
