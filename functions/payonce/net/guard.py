"""Decides which URLs and addresses may be reached. Nothing here touches the network."""

import re
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from payonce.net.origins import Origin, is_loopback_host

Address = IPv4Address | IPv6Address

# The ranges are listed, because `is_global` differs between Python releases and lets multicast through.
_SPECIAL_IPV4 = [
    IPv4Network(network)
    for network in (
        "0.0.0.0/8",
        "10.0.0.0/8",
        "100.64.0.0/10",  # carrier-grade NAT
        "127.0.0.0/8",
        "169.254.0.0/16",
        "172.16.0.0/12",
        "192.0.0.0/24",
        "192.0.2.0/24",
        "192.88.99.0/24",  # 6to4 relays
        "192.168.0.0/16",
        "198.18.0.0/15",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "224.0.0.0/3",  # multicast, reserved and broadcast
    )
]
_UNICAST_IPV6 = IPv6Network("2000::/3")
# Teredo and 6to4 tunnel to any IPv4 address. The other two are for documentation.
_SPECIAL_IPV6 = [IPv6Network(network) for network in ("2001::/23", "2002::/16", "2001:db8::/32", "3fff::/20")]
_NAT64 = IPv6Network("64:ff9b::/96")

_HOST_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
# A resolver reads 2130706433, 0x7f.1 and 0177.0.0.1 as addresses. No real name ends in a number.
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_ALREADY_LEGAL = "%/?:@!$&'()*+,;=[]|"


class AddressRefused(Exception):
    """The URL is not one that payonce may call. Trying again will not help."""


class Target(NamedTuple):
    secure: bool
    host: str
    port: int
    path: str  # This includes the query, so it is often a secret.
    literal: Address | None
    allow_loopback: bool = False
    trusted: bool = False

    @property
    def origin(self) -> Origin:
        return Origin("https" if self.secure else "http", self.host, self.port)

    @property
    def loopback(self) -> bool:
        return is_loopback_host(self.host)


def check_url(url: str, *, allow_loopback: bool) -> None:
    """Raises AddressRefused for a URL that can be ruled out without DNS."""
    checked_target(url, allow_loopback=allow_loopback)


def is_loopback(url: str) -> bool:
    try:
        return _parse(url).loopback
    except AddressRefused:
        return False


def checked_target(url: str, *, allow_loopback: bool, trusted: bool = False) -> Target:
    """Parses a URL, and raises AddressRefused if payonce may not call it.

    `trusted` is for an origin that the operator configured, which may be anywhere.
    """
    target = _parse(url)._replace(allow_loopback=allow_loopback, trusted=trusted)
    if target.loopback and (allow_loopback or trusted):
        return target
    if target.loopback or not (trusted or target.literal is None or is_public(target.literal)):
        raise AddressRefused(f"{target.host} is not a public address")
    if not target.secure:
        raise AddressRefused(f"the URL for {target.host} must use https")
    return target


def permitted_addresses(target: Target, answers: Iterable[str]) -> list[str]:
    """Returns those of the resolver's answers that may be connected to, in its order."""
    permitted = []
    for answer in answers:
        address = ip_address(answer)
        # "localhost" may use plain http, so it must never lead off this machine.
        if target.loopback and not address.is_loopback:
            continue
        if target.trusted or is_public(address) or (target.allow_loopback and address.is_loopback):
            permitted.append(str(address))
    if not permitted:
        raise AddressRefused(f"{target.host} has no {'loopback' if target.loopback else 'public'} address")
    return permitted


def is_public(address: Address) -> bool:
    if isinstance(address, IPv4Address):
        return not any(address in network for network in _SPECIAL_IPV4)
    if address.scope_id is not None:
        return False
    if address in _NAT64:  # An IPv6-only subnet reaches IPv4 hosts through such addresses.
        return is_public(IPv4Address(address.packed[-4:]))
    return address in _UNICAST_IPV6 and not any(address in network for network in _SPECIAL_IPV6)


def _parse(url: str) -> Target:
    """Encodes the spaces and accents that `origins.origin` refuses, since a result's link may have them."""
    # urlsplit drops tabs and line breaks silently, so another parser could see another host.
    if _CONTROL.search(url):
        raise AddressRefused("the URL holds a control character")
    try:
        parts = urlsplit(url)
        port = parts.port
        host = (parts.hostname or "").encode("idna").decode().lower().removesuffix(".")
        path = quote((parts.path or "/") + (f"?{parts.query}" if parts.query else ""), safe=_ALREADY_LEGAL)
    except ValueError:
        raise AddressRefused("the URL is not well formed") from None  # The original error may quote the URL.
    if parts.scheme not in ("http", "https"):
        raise AddressRefused("the URL must start with https://")
    if "@" in parts.netloc:
        raise AddressRefused("the URL must not hold a user name or password")
    if port == 0:
        raise AddressRefused("the URL's port must be from 1 to 65535")
    secure = parts.scheme == "https"
    return Target(secure, host, port or (443 if secure else 80), path, _literal(host))


def _literal(host: str) -> Address | None:
    try:
        return ip_address(host)
    except ValueError:
        pass
    if len(host) > 253 or not _HOST_NAME.fullmatch(host) or _NUMBER.fullmatch(host.rpartition(".")[2]):
        raise AddressRefused("the URL's host is neither a name nor an address in its usual form")
    return None
