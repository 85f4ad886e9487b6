"""End users' JWTs from the configured OpenID Connect issuer."""

import gzip
import io
import json
import zlib
from threading import Lock
from typing import Any
from urllib.parse import urljoin

import jwt
from cachetools import TTLCache, cached

from payonce.config.model import Oidc
from payonce.core import limits
from payonce.core.errors import TransientError
from payonce.net import guard
from payonce.net.transport import HttpReply, HttpRequest, Transport
from payonce.net.web import MAX_REDIRECTS

# Public-key algorithms only, so that neither "none" nor a public key used as an HMAC secret can pass.
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_KEYS_FRESH_SECONDS = 600
# An unknown key id may mean a rotation, but must not let a stranger make us fetch on every request.
_REFETCH_SECONDS = 10
_HTTP_SECONDS = 5
_DOCUMENT_BYTES = limits.MB  # An issuer's documents are a few KB.
_UNREADABLE = (
    OSError,
    EOFError,
    zlib.error,
    jwt.PyJWTError,
    KeyError,
    TypeError,
    AttributeError,
    ValueError,
    RecursionError,
)
_LEEWAY_SECONDS = 5

_Keys = dict[str | None, jwt.PyJWK]
_last_published: dict[Oidc, _Keys] = {}


def subject(settings: Oidc, token: str, transport: Transport) -> str | None:
    try:
        key_id = jwt.get_unverified_header(token).get("kid")
        key = _usual_keys(settings, transport).get(key_id) or _latest_keys(settings, transport).get(key_id)
        if key is None or key.algorithm_name not in _ALGORITHMS:
            return None
        audience_claimed = "aud" in jwt.decode(token, options={"verify_signature": False})
        claims = jwt.decode(
            token,
            key,
            algorithms=_ALGORITHMS,
            issuer=settings.issuer,
            audience=settings.audience if audience_claimed else None,
            leeway=_LEEWAY_SECONDS,
            options={"require": ["exp", "iss", "sub"]},
        )
    except (jwt.PyJWTError, ValueError, RecursionError):
        return None
    # Cognito's access tokens name their audience in client_id.
    if not audience_claimed and claims.get("client_id") != settings.audience:
        return None
    found = str(claims["sub"])
    return found if 0 < len(found) <= 255 and found.isprintable() else None


@cached(TTLCache(8, _KEYS_FRESH_SECONDS), key=lambda settings, transport: settings, lock=Lock())
def _usual_keys(settings: Oidc, transport: Transport) -> _Keys:
    return _latest_keys(settings, transport)


@cached(TTLCache(8, _REFETCH_SECONDS), key=lambda settings, transport: settings, lock=Lock())
def _latest_keys(settings: Oidc, transport: Transport) -> _Keys:
    """Fetches the issuer's public keys. While it cannot be read, those that it last published are used."""
    try:
        discovery = settings.issuer.rstrip("/") + "/.well-known/openid-configuration"
        allow_loopback = guard.is_loopback(settings.jwks_url or discovery)
        url = settings.jwks_url or _read_json(discovery, transport, allow_loopback)["jwks_uri"]
        found = jwt.PyJWKSet.from_dict(_read_json(url, transport, allow_loopback))
        _last_published[settings] = {key.key_id: key for key in found.keys}
    except _UNREADABLE as error:
        if settings not in _last_published:
            raise TransientError(
                f"Could not read the issuer's public keys ({type(error).__name__})."
            ) from None
    return _last_published[settings]


def _read_json(url: str, transport: Transport, allow_loopback: bool) -> Any:
    """Reads over https alone, since whoever could change the keys on their way could sign in as any user.

    `Web.open` would not do, since it refuses private addresses, and an issuer may have one.
    """
    for _ in range(MAX_REDIRECTS + 1):
        if not (url.lower().startswith("https://") or (allow_loopback and guard.is_loopback(url))):
            break
        reply = transport(
            HttpRequest("GET", url, seconds=_HTTP_SECONDS, repeatable=True, most_bytes=_DOCUMENT_BYTES)
        )
        if not isinstance(reply, HttpReply):
            break
        if reply.status < 300:
            return json.loads(_decompressed(reply))
        if reply.status >= 400 or "location" not in reply.headers:
            break
        url = urljoin(url, reply.headers["location"])
    raise ConnectionError


def _decompressed(reply: HttpReply) -> bytes:
    # A file that was stored compressed is sent so, though we ask for no compression.
    if "gzip" not in reply.headers.get("content-encoding", "").lower():
        return reply.body
    document = gzip.GzipFile(fileobj=io.BytesIO(reply.body)).read(_DOCUMENT_BYTES + 1)
    if len(document) > _DOCUMENT_BYTES:
        raise ValueError("the document is too large")
    return document
