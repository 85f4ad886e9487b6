"""End users' JWTs from the configured OpenID Connect issuer."""

import gzip
import json
import zlib
from threading import Lock
from typing import Any
from urllib.parse import urljoin

import jwt
from cachetools import TTLCache, cached

from payonce.config.model import Oidc
from payonce.core.errors import TransientError
from payonce.net.transport import HttpReply, HttpRequest, Transport

# Public-key algorithms only, so that neither "none" nor a public key used as an HMAC secret can pass.
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_KEYS_FRESH_SECONDS = 600
# An unknown key id may mean a rotation, but must not let a stranger make us fetch on every request.
_REFETCH_SECONDS = 10
_HTTP_SECONDS = 5
_MOST_REDIRECTS = 5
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
    """While the issuer cannot be read, the keys that it last published go on working."""
    try:
        discovery = settings.issuer.rstrip("/") + "/.well-known/openid-configuration"
        url = settings.jwks_url or _read_json(discovery, transport)["jwks_uri"]
        found = jwt.PyJWKSet.from_dict(_read_json(url, transport))
        _last_published[settings] = {key.key_id: key for key in found.keys}
    except _UNREADABLE as error:
        if settings not in _last_published:
            raise TransientError(
                f"Could not read the issuer's public keys ({type(error).__name__})."
            ) from None
    return _last_published[settings]


def _read_json(url: str, transport: Transport) -> Any:
    for _ in range(_MOST_REDIRECTS + 1):
        reply = transport(HttpRequest("GET", url, seconds=_HTTP_SECONDS, repeatable=True))
        if not isinstance(reply, HttpReply):
            break
        if reply.status < 300:
            # A file that was stored compressed is sent so, though we ask for no compression.
            is_gzip = "gzip" in reply.headers.get("content-encoding", "").lower()
            return json.loads(gzip.decompress(reply.body) if is_gzip else reply.body)
        if reply.status >= 400 or "location" not in reply.headers:
            break
        url = urljoin(url, reply.headers["location"])
    raise ConnectionError
