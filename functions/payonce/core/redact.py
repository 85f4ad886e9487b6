"""Makes text from elsewhere safe to store, log and show."""

import hashlib
import re
from collections import deque
from collections.abc import Iterable
from urllib.parse import quote

from payonce.core import limits

_HOOK_TOKEN = re.compile(r"pohook_[\w-]+")
_SIGNATURE = re.compile(
    r"(?:(?<=X-Amz-Signature=)|(?<=X-Amz-Security-Token=)|(?<=payonce-signature=))[^&\s\"'\\]+", re.I
)
_LINK_TO_AN_INPUT = re.compile(r"/(?:inbox|uploads)/[^\s?\"]{1,3100}\?versionId=[^\s\"]+")
_LINK_IN_JSON = re.compile(rb'https?:[^\s"]+')
# A shorter secret is taken for a mock's dummy key, and scrubbing it would also match ordinary words.
SHORTEST_SECRET = 8
_remembered: deque[str] = deque(maxlen=128)


def remember(*secrets: str) -> None:
    """Notes a secret that this process made or was handed, such as a token, so that it is scrubbed too."""
    _remembered.extend(_spellings(secrets))


def _with_remembered(secrets: Iterable[str | None]) -> list[str]:
    return [*_spellings(secrets), *_remembered]


def _spellings(secrets: Iterable[str | None]) -> list[str]:
    """Gives each secret as it is, and as it is encoded in a URL."""
    real = (secret for secret in secrets if secret and len(secret) >= SHORTEST_SECRET)
    both = (text for secret in real for text in (secret, quote(secret, safe="", errors="replace")))
    return list(dict.fromkeys(both))


def mask_link(link: str, *secrets: str | None) -> str:
    """Makes a link that holds one of our secrets safe to store. `unmask_link` makes it work again."""
    for secret in _with_remembered(secrets):
        if secret in link:
            link = link.replace(secret, _mask(secret, link))
    return link


def unmask_link(link: str, *secrets: str | None) -> str:
    for secret in _with_remembered(secrets):
        link = link.replace(_mask(secret, link), secret)
    return link


def _mask(secret: str, link: str) -> str:
    """Makes the text that stands in for a secret in a link.

    A mask fits one secret and one host, so copying it into another link cannot send the secret there.
    """
    host = link.replace("\\/", "/").partition("://")[2].partition("/")[0]
    return "masked-" + hashlib.sha256(f"{secret} {host}".encode(errors="replace")).hexdigest()[:24]


def from_bytes(data: bytes, *secrets: str | None) -> bytes:
    """Scrubs a reply that is stored whole. Its links are only masked, since they must still be followed."""
    for secret in _with_remembered(secrets):
        if (encoded := secret.encode(errors="replace")) in data:
            data = _LINK_IN_JSON.sub(
                lambda link: mask_link(link[0].decode("latin-1"), *secrets).encode("latin-1"), data
            )
            data = data.replace(encoded, b"[redacted]")
    return data


def own_secrets(text: str, *secrets: str | None) -> str:
    """Removes only our own secrets from a paid output, which must otherwise stay as it is."""
    for secret in _with_remembered(secrets):
        text = text.replace(secret, "[redacted]")
    text = _LINK_TO_AN_INPUT.sub(lambda link: _SIGNATURE.sub("[redacted]", link[0]), text)
    return _HOOK_TOKEN.sub("[redacted]", text)


def scrub(text: str, *secrets: str | None) -> str:
    return _SIGNATURE.sub("[redacted]", own_secrets(text, *secrets))


def message(text: str, *secrets: str | None) -> str:
    """Scrubs the text and then shortens it. In that order, a cut cannot leave half of a secret."""
    data = scrub(text, *secrets).encode(errors="replace")
    if len(data) <= limits.MESSAGE_BYTES:
        return data.decode()
    return data[: limits.MESSAGE_BYTES - 3].decode(errors="ignore") + "…"
