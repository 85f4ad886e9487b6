"""The calls that a simulated provider makes itself. They go to loopback only, and follow no redirect."""

import base64
import hashlib
import hmac
import http.client
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from payonce.net import origins
from payonce.net.transport import HttpReply, HttpRequest, HttpTransport

_SECONDS = 30


def is_local(url: str) -> bool:
    """Names under `localhost` are left out, since `measure` does not check where DNS says that they lead."""
    origin = origins.origin(url)
    if origin is None or origin.scheme != "http" or ".localhost" in origin.host:
        return False
    return origins.is_loopback_host(origin.host)


def post(url: str, headers: dict[str, str], body: bytes) -> int | None:
    """Posts a webhook, and returns the reply's status, or None if there was none."""
    if not is_local(url):
        return None
    reply = HttpTransport()(HttpRequest("POST", url, {**headers, "connection": "close"}, body, _SECONDS))
    return reply.status if isinstance(reply, HttpReply) else None


def measure(url: str) -> dict[str, Any] | None:
    """Returns a linked file's size and SHA-256, or None if the link fails. Only a local link is read."""
    if not is_local(url):
        return {}
    parts = urlsplit(url)
    digest, size = hashlib.sha256(), 0
    try:
        with closing(http.client.HTTPConnection(parts.netloc, timeout=_SECONDS)) as connection:
            connection.request("GET", (parts.path or "/") + (f"?{parts.query}" if parts.query else ""))
            response = connection.getresponse()
            while chunk := response.read(65_536):
                digest.update(chunk)
                size += len(chunk)
    except (OSError, http.client.HTTPException):
        return None
    return {"input_bytes": size, "input_sha256": digest.hexdigest()} if response.status == 200 else None


def signing_key() -> Ed25519PrivateKey:
    """Returns the same key in every run, since a client may keep the public half for a day."""
    return Ed25519PrivateKey.from_private_bytes(hashlib.sha256(b"simulated provider").digest())


def signature_headers(
    scheme: str | None, job_id: str, body: bytes, secret: str | None, sent_at: int
) -> dict[str, str]:
    """Signs a webhook as its vendor does. It shares no code with the checks, so that each tests the other."""
    if scheme == "fal":
        parts = {"request-id": job_id, "user-id": "simulated-user", "timestamp": str(sent_at)}
        message = "\n".join([*parts.values(), hashlib.sha256(body).hexdigest()])
        parts["signature"] = signing_key().sign(message.encode()).hex()
        return {f"x-fal-webhook-{name}": value for name, value in parts.items()}
    if not secret:
        return {}
    if scheme == "sume":
        digest = hmac.new(secret.encode(), b"%d.%s" % (sent_at, body), "sha256").hexdigest()
        return {"x-sume-webhook-timestamp": str(sent_at), "x-sume-webhook-signature": f"sume-v1={digest}"}
    if scheme == "openrouter":
        digest = hmac.new(secret.encode(), b"%d,%s" % (sent_at, body), "sha256").hexdigest()
        return {"x-openrouter-signature": f"t={sent_at},v1={digest}"}
    if scheme == "standard":
        key, message_id = base64.b64decode(secret.removeprefix("whsec_")), f"msg_{job_id}"
        signature = hmac.digest(key, f"{message_id}.{sent_at}.".encode() + body, "sha256")
        return {
            "webhook-id": message_id,
            "webhook-timestamp": str(sent_at),
            "webhook-signature": "v1," + base64.b64encode(signature).decode(),
        }
    return {}
