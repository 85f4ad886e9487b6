"""Opens a socket to an origin: finds its addresses, goes through any proxy, and starts TLS."""

import functools
import os
import socket
import ssl
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import certifi
import urllib3
from msgspec import Struct
from urllib3.connection import HTTPConnection

from payonce.core.errors import ConfigError
from payonce.net import proxy
from payonce.net.connection import FAILURES, Deadline, DialedConnection, OutgoingCall
from payonce.net.origins import Origin, is_loopback_host

Resolver = Callable[[str], Sequence[str]]
Connector = Callable[[str, int, float], socket.socket]

_CONNECT_SECONDS = 10
_NEXT_ADDRESS_SECONDS = 5  # One dead address must leave time to try the next.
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


def system_resolver(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, 0, socket.SOCK_STREAM)]


def system_connector(address: str, port: int, timeout: float) -> socket.socket:
    return urllib3.util.connection.create_connection(
        (address, port), timeout, socket_options=HTTPConnection.default_socket_options
    )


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
        tunnel = DialedConnection(gateway.host, gateway.port)
        tunnel.call = OutgoingCall("CONNECT", gateway, target, deadline)
        try:
            tunnel.sock, _ = Dialer(NetworkSettings(), self._resolver, self._connector).connect(
                gateway, None, deadline
            )
            status = tunnel.ask_for_tunnel(through.authorization)
        except FAILURES as error:
            tunnel.close()
            raise ProxyFailed(f"the proxy {gateway.host} failed ({type(error).__name__})") from None
        if status != 200:
            tunnel.close()
            raise ProxyFailed(f"the proxy {gateway.host} answered {status}")
        return tunnel.sock

    def _tls(self) -> ssl.SSLContext:
        own = (("network.ca_bundle", self._settings.ca_bundle),) if self._settings.ca_bundle else ()
        return _tls(os.environ.get("SSL_CERT_FILE"), own + self._bundles)


@functools.cache
def _tls(roots: str | None, more_roots: tuple[tuple[str, str], ...]) -> ssl.SSLContext:
    """Builds the TLS context that trusts `roots`, or else certifi's certificates, and also `more_roots`.

    Each of `more_roots` is the name of a setting, and the file or folder of certificates that it gives.
    """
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
