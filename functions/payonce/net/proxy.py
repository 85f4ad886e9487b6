"""Which proxy a connection goes through: that of `[network]`, or else the one in HTTPS_PROXY."""

import base64
import re
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import unquote_to_bytes

from payonce.net import origins
from payonce.net.origins import Origin

FORM = "http://HOST:PORT or http://USER:PASSWORD@HOST:PORT"


class Proxy:
    """A proxy, kept without its URL so that no message can quote the password.

    `origin` is None if the URL is unusable.
    """

    def __init__(self, url: str, no_proxy: str = "") -> None:
        self.origin = origins.origin(re.sub("//.*@", "//", url)) if url.startswith("http://") else None
        login = url.removeprefix("http://").rpartition("@")[0]
        basic = base64.b64encode(unquote_to_bytes(login if ":" in login else f"{login}:")).decode()
        self.authorization = f"Basic {basic}" if login else None
        self._exceptions = no_proxy.lower().replace(",", " ").split()

    def skips(self, target: Origin) -> bool:
        """Whether NO_PROXY has `*`, the host or a domain above it, with any port, or the address's range."""
        for entry in self._exceptions:
            domain = entry.lstrip("*.")
            names = (target.host, f"{target.host}:{target.port}", target.netloc)
            if entry == "*" or any(name == domain or name.endswith(f".{domain}") for name in names):
                return True
            with suppress(ValueError):
                if ip_address(target.host) in ip_network(entry, strict=False):
                    return True
        return False


def chosen(configured: str | None, environment: Mapping[str, str]) -> Proxy | None:
    """Returns the configured proxy, or else the one in HTTPS_PROXY, if there is one.

    HTTP_PROXY has no bearing, since plain http goes only to loopback, which never has a proxy.
    """
    if configured:
        return Proxy(configured)
    if not (url := environment.get("https_proxy", environment.get("HTTPS_PROXY", "")).strip()):
        return None
    no_proxy = environment.get("no_proxy") or environment.get("NO_PROXY", "")
    return Proxy(url if "://" in url else f"http://{url}", no_proxy)
