"""The schemes by which providers sign their webhooks."""

import base64
import contextlib
import functools
import hashlib
import hmac
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook

from payonce.core.errors import Rejected
from payonce.net import statuses
from payonce.net.transport import HttpReply, HttpRequest, Transport
from payonce.providers import expressions
from payonce.providers.replies import parse_json
from payonce.providers.schema import Description

Headers = Mapping[str, str]

_KEYS_PATH = "/.well-known/jwks.json"
_KEYS_SECONDS = 86_400  # This is the longest that fal allows its public keys to be kept.
_REFETCH_SECONDS = 60


def verify(
    description: Description, headers: Headers, body: bytes, secret: str, now: float, transport: Transport
) -> bool:
    webhook = description.webhook
    if webhook and webhook.signature == "fal":
        url = (webhook.base_url or description.base_url).rstrip("/") + _KEYS_PATH
        return _fal(headers, body, now, _public_keys(transport, url, required=bool(webhook.base_url)))
    if webhook is None or webhook.signature is None or not secret:
        return True
    scheme = {"standard": _standard, "sume": _sume, "openrouter": _openrouter}[webhook.signature]
    return scheme(headers, body, secret, now)


def _standard(headers: Headers, body: bytes, secret: str, now: float) -> bool:
    """Checks a Standard Webhooks signature. The library's `verify` would ignore `now`."""
    timestamp = headers.get("webhook-timestamp", "")
    if not _is_fresh(timestamp, now, 300):
        return False
    sent_at = datetime.fromtimestamp(int(timestamp), UTC)
    try:
        expected = Webhook(secret).sign(headers.get("webhook-id", ""), sent_at, body)
    except (ValueError, EmptyWebhookSecretError):
        return False
    return _any_equal(headers.get("webhook-signature", "").split(), expected)


def _sume(headers: Headers, body: bytes, secret: str, now: float) -> bool:
    timestamp = headers.get("x-sume-webhook-timestamp", "")
    digest = _sign(_bytes(secret), f"{timestamp}.", body)
    offered = headers.get("x-sume-webhook-signature", "").split(",")
    return _is_fresh(timestamp, now, 600) and _any_equal(offered, f"sume-v1={digest.hex()}")


def _openrouter(headers: Headers, body: bytes, secret: str, now: float) -> bool:
    parts = [part.strip() for part in headers.get("x-openrouter-signature", "").split(",")]
    timestamp = next((part[2:] for part in parts if part.startswith("t=")), "")
    digest = _sign(_bytes(secret), f"{timestamp},", body)
    return _is_fresh(timestamp, now, 300) and _any_equal(parts, f"v1={digest.hex()}")


@dataclass
class _PublicKeys:
    transport: Transport
    url: str
    required: bool  # This is false for a proxy or a mock, which need not publish any keys.
    fetched: tuple[float, list[str]] = (0, [])

    def get(self, now: float, max_age_seconds: int) -> list[str]:
        at, keys = self.fetched
        if keys and abs(now - at) < max_age_seconds:
            return keys
        reply = self.transport(HttpRequest("GET", self.url, {"User-Agent": "payonce"}, repeatable=True))
        if isinstance(reply, HttpReply) and not statuses.is_transient(reply.status):
            found = expressions.evaluate("keys[?type(x) == 'string'].x", parse_json(reply.body)) or []
            if found or not self.required:
                self.fetched = (now, found)
                return found
        # The webhook is neither believed nor refused: fal delivers it again, and polling goes on meanwhile.
        raise Rejected("try_again", "The provider's public keys could not be fetched.", status=503)


_public_keys = functools.lru_cache(maxsize=8)(_PublicKeys)


def _fal(headers: Headers, body: bytes, now: float, public_keys: _PublicKeys) -> bool:
    # These are slow to import, and few cold starts meet a webhook from fal.
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    signed = [headers.get(f"x-fal-webhook-{name}", "") for name in ("request-id", "user-id", "timestamp")]
    message = _bytes("\n".join([*signed, hashlib.sha256(body).hexdigest()]))
    # The second round finds a key that is newer than our copy.
    for max_age_seconds in (_KEYS_SECONDS, _REFETCH_SECONDS):
        if not (keys := public_keys.get(now, max_age_seconds)):
            return True
        if not _is_fresh(signed[2], now, 300):
            return False
        for key in keys:
            with contextlib.suppress(InvalidSignature, ValueError):
                signature = bytes.fromhex(headers.get("x-fal-webhook-signature", ""))
                Ed25519PublicKey.from_public_bytes(base64.urlsafe_b64decode(key + "==")).verify(
                    signature, message
                )
                return True
    return False


def _sign(key: bytes, lead: str, body: bytes) -> bytes:
    return hmac.digest(key, _bytes(lead) + body, "sha256")


def _is_fresh(timestamp: str, now: float, seconds: int) -> bool:
    is_number = timestamp.isascii() and timestamp.isdigit() and len(timestamp) < 20
    return is_number and abs(now - int(timestamp)) <= seconds


def _any_equal(offered: Iterable[str], expected: str) -> bool:
    return any(hmac.compare_digest(_bytes(one.strip()), expected.encode()) for one in offered)


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")
