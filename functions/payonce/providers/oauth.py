"""Trades a stored key for a short-lived access token. Tokens live in this process's memory alone."""

import base64
import functools
import json
import threading
import time
from collections.abc import Hashable
from types import SimpleNamespace
from typing import Any, NamedTuple
from urllib.parse import quote_plus, urlencode

from cachetools import TLRUCache, cached

from payonce.core import redact
from payonce.core.outcomes import Credentials, Refused
from payonce.net import origins, statuses
from payonce.net.transport import HttpReply, HttpRequest, NeverConnected, Transport, fits_header
from payonce.providers.replies import Answer, silence
from payonce.providers.schema import Description, OAuth

# A token is replaced this early, which allows for a slow submit and for a wrong clock.
_MARGIN_SECONDS = 300
_UNSTATED_SECONDS = 600
_FAILED = "No access token could be had."


class Authorized(Credentials, frozen=True):
    """Credentials that already have their access token, so that using them makes no further call."""

    token: str = ""
    is_new: bool = False


class _NoToken(Exception):
    def __init__(self, refusal: Refused) -> None:
        self.refusal = refusal


class _AccessToken(NamedTuple):
    value: str
    granted_at: float
    seconds: float  # The token is replaced after this long.


_lock = threading.Lock()
_tokens: TLRUCache[Hashable, _AccessToken] = TLRUCache(
    64, ttu=lambda _, token, now: now + token.seconds, timer=lambda: time.time()
)


def authorize(
    description: Description, credentials: Credentials, transport: Transport
) -> Credentials | Refused:
    if description.oauth is None or isinstance(credentials, Authorized):
        return credentials
    asked_at = time.monotonic()
    try:
        token = _token(description.base_url, description.oauth, credentials.api_key, transport)
    except _NoToken as error:
        return error.refusal
    is_new = token.granted_at >= asked_at
    return Authorized(credentials.api_key, credentials.webhook_secret, token.value, is_new)


def discard(description: Description, refused: Credentials) -> bool:
    """Forgets a token that was refused. Returns True if it was an old one, since a new one may work."""
    if not isinstance(refused, Authorized):
        return False
    with _lock:
        _tokens.pop((description.base_url, description.oauth, refused.api_key), None)
    return not refused.is_new


@cached(_tokens, key=lambda base_url, oauth, key, transport: (base_url, oauth, key), lock=_lock)
def _token(base_url: str, oauth: OAuth, key: str, transport: Transport) -> _AccessToken:
    if oauth.grant == "google_service_account":
        answer = _service_account(oauth, key.strip(), transport)
    else:
        answer = _client_credentials(base_url, oauth, key.strip(), transport)
    redact.remember(value := answer.pick("access_token"))
    seconds = answer.pick("to_number(expires_in)") or _UNSTATED_SECONDS
    return _AccessToken(value, time.monotonic(), max(seconds - _MARGIN_SECONDS, seconds / 2))


def _client_credentials(base_url: str, oauth: OAuth, key: str, transport: Transport) -> Answer:
    client, _, secret = key.partition(":")
    if not (client and secret):
        raise _unusable("CLIENT_ID:CLIENT_SECRET")
    fields = {"grant_type": "client_credentials"}
    fields |= {name: text for name in ("scope", "audience") if (text := getattr(oauth, name))}
    basic = base64.b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()
    headers = {}
    if oauth.secret_in == "body":
        fields |= {"client_id": client, "client_secret": secret}
    else:
        headers["Authorization"] = f"Basic {basic}"
    url = (oauth.base_url or base_url).rstrip("/") + str(oauth.path)
    redact.remember(secret, quote_plus(secret), basic)
    return _ask(transport, url, headers, urlencode(fields).encode(), Credentials(key))


def _service_account(oauth: OAuth, key: str, transport: Transport) -> Answer:
    """Gets a token with the stored key alone. google-auth is never asked to look for credentials."""
    # google-auth is slow to import, and only Google's users need it.
    from google.auth.exceptions import GoogleAuthError

    answers: list[Answer] = []

    def request(url: str, body: bytes, **_: Any) -> Any:
        origin = origins.origin(url)
        if origin is None or not origin.is_secure:
            raise _unusable("a service account's key whose `token_uri` is https")
        # A failure leaves as our own exception, so that the library neither sleeps nor tries again.
        assertion = body.decode().partition("assertion=")[2].partition("&")[0]
        answers.append(_ask(transport, url, {}, body, Credentials(assertion)))
        return SimpleNamespace(status=200, headers={}, data=answers[-1].reply.body)

    try:
        _account(key, str(oauth.scope)).refresh(request)
        return answers[0]
    except (GoogleAuthError, ValueError, TypeError, AttributeError, LookupError):
        # The library's messages may quote the key, so they are not passed on.
        raise _unusable("the whole JSON key file of a Google service account") from None


@functools.lru_cache(maxsize=8)  # Checking an RSA key is slow.
def _account(key: str, scope: str) -> Any:
    from google.oauth2 import service_account

    account: Any = service_account.Credentials
    return account.from_service_account_info(json.loads(key), scopes=scope.split())


def _ask(transport: Transport, url: str, headers: dict[str, str], body: bytes, sent: Credentials) -> Answer:
    usual = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
    reply = transport(HttpRequest("POST", url, usual | headers, body, repeatable=True))
    if not isinstance(reply, HttpReply):
        code = "provider_unreachable" if isinstance(reply, NeverConnected) else "no_token"
        raise _NoToken(Refused("busy", code, redact.message(f"{_FAILED} {silence(reply, sent)}")))
    answer = Answer(reply, None, sent)
    if answer.ok:
        if isinstance(token := answer.pick("access_token"), str) and fits_header(token):
            return answer
        # The response is not quoted, since it may hold a token under another name.
        raise _NoToken(Refused("busy", "no_token", f"{_FAILED} The response has no `access_token`."))
    reason = answer.text(answer.pick("error_description")) or answer.complaint()
    message = redact.message(f"{_FAILED} The token service answered HTTP {answer.status}: {reason}")
    if statuses.is_transient(answer.status):
        raise _NoToken(Refused("busy", "no_token", message, answer.hint(None)))
    raise _NoToken(Refused("auth", "unauthorized", message))


def _unusable(expected: str) -> _NoToken:
    return _NoToken(Refused("auth", "unusable_api_key", f"The provider key must be {expected}."))
