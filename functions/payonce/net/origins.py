"""The scheme, host and port of a URL that a key may be sent to."""

import ipaddress
import re
from typing import NamedTuple
from urllib.parse import urlsplit

_VISIBLE_ASCII = re.compile(r"[!-~]+")


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    @property
    def netloc(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == (443 if self.scheme == "https" else 80) else f"{host}:{self.port}"

    @property
    def is_secure(self) -> bool:
        """Whether no one on a network can read or change a call, which has TLS or stays on this machine."""
        return self.scheme == "https" or is_loopback_host(self.host)


def origin(url: str) -> Origin | None:
    """Returns the URL's origin, or None for anything that two URL parsers might read differently."""
    if not _VISIBLE_ASCII.fullmatch(url) or "\\" in url:
        return None
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        return None
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc or port == 0:
        return None
    return Origin(parts.scheme, parts.hostname, port or (443 if parts.scheme == "https" else 80))


def is_loopback_host(host: str) -> bool:
    """Whether the host is a loopback address or a name for one.

    Every name under `localhost` counts (RFC 6761). net/guard.py keeps such a name on loopback.
    """
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.removesuffix(".").rpartition(".")[2] == "localhost"
