"""Keys, tokens, the secret that signs callbacks, and erasing a user."""

import secrets
import time
from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta, Struct

import payonce_wire as wire
from payonce.api.routing import Call, JobId, Reply, Routes
from payonce.core import limits, owners
from payonce.core.errors import Rejected
from payonce.core.request import Short, Visitor
from payonce.jobs import erase_user
from payonce.store import keys

ROUTES = Routes()


class TokenRequest(Struct, forbid_unknown_fields=True):
    """`job_id` reads one job. `visitor` stands for one of your users. Neither: a new anonymous user."""

    job_id: JobId | None = None
    visitor: Visitor | None = None
    tier: Short | None = None
    expires_in_seconds: Annotated[int, Meta(ge=1, le=limits.TOKEN_SECONDS)] = limits.TOKEN_SECONDS


class KeyRequest(Struct, forbid_unknown_fields=True):
    """A key whose owner is `admin` is an admin key."""

    owner: Annotated[str, Meta(pattern=owners.KEY_OWNER_PATTERN)]
    label: Annotated[str, Meta(max_length=200)] | None = None


class RevokeQuery(Struct):
    end_tokens: bool = True


class UserRequest(Struct, forbid_unknown_fields=True):
    """One of your own `visitor`s, or an end user by the `owner` that their jobs show."""

    visitor: Visitor | None = None
    owner: Annotated[str, Meta(min_length=1, max_length=400)] | None = None


@ROUTES.add("GET /v1/me", {200: wire.Identity})
def me(call: Call) -> wire.Identity:
    """Get the owner and role of this API key or token."""
    return wire.Identity(call.caller.role, call.caller.owner)


@ROUTES.add("POST /v1/tokens", {201: wire.Token}, errors=(404,), body=TokenRequest)
def create_token(call: Call) -> Reply:
    """Make a short-lived token for a browser."""
    request: TokenRequest = call.body
    visitor = None
    if request.job_id and (request.visitor or request.tier):
        raise Rejected("invalid_request", "A token is for one job or for one visitor, not both.")
    call.svc.config.check_tier(request.tier)
    if request.job_id:
        job = call.job(request.job_id)
        token = keys.Token(job.owner, job.id)
    else:
        visitor = request.visitor or f"anonymous-{secrets.token_hex(16)}"
        token = keys.Token(call.caller.acting_for(visitor), None, request.tier)
    expires_at = int(time.time()) + request.expires_in_seconds
    secret = keys.create_token(call.svc.table, token, expires_at, call.caller.key_id)
    view = wire.Token(secret, datetime.fromtimestamp(expires_at, UTC), request.job_id, visitor, request.tier)
    return Reply(view, 201)


@ROUTES.add("POST /v1/users/erase", {200: wire.Erasure}, body=UserRequest)
def erase_one_user(call: Call) -> wire.Erasure:
    """Erase a user's jobs, uploads and tokens, and their name in reports. Repeat it until it is `done`."""
    # The name is in the body, since a path would leave it in access logs.
    owner = call.caller.asking_about(call.body.owner, call.body.visitor)
    if owner is None or not owners.is_end_user(owner) or owners.is_erased(owner):
        message = "Give a `visitor`, or an end user's `owner`, such as visitor:app:alice or user:1234."
        raise Rejected("invalid_request", message)
    if not call.caller.may_read(owner):
        raise Rejected("forbidden", "Erasing another owner's user needs an admin API key.", status=403)
    return erase_user.erase_user(call.svc, owner)


@ROUTES.add("POST /v1/keys", {201: wire.ApiKey}, body=KeyRequest)
def create_key(call: Call) -> Reply:
    """Make an API key, which is shown only once."""
    return Reply(_key_view(*keys.create_key(call.svc.table, call.body.owner, call.body.label)), 201)


@ROUTES.add("GET /v1/keys", {200: wire.KeyList})
def list_keys(call: Call) -> wire.KeyList:
    """List the API keys, without their secrets."""
    return wire.KeyList(tuple(map(_key_view, keys.list_keys(call.svc.table))))


@ROUTES.add("DELETE /v1/keys/{key_id}", {204: None}, query=RevokeQuery)
def revoke_key(call: Call) -> Reply:
    """Revoke an API key, and its tokens unless `end_tokens` is false. Its owner's jobs stay."""
    keys.revoke_key(call.svc.table, call.path["key_id"][:100], end_tokens=call.query.end_tokens)
    return Reply(b"", 204)


@ROUTES.add("GET /v1/callback-secret", {200: wire.CallbackSecret})
def callback_secret(call: Call) -> wire.CallbackSecret:
    """Get the Standard Webhooks secret that signs the callbacks of your jobs, and of your visitors'."""
    return wire.CallbackSecret(call.svc.callback_secret(call.caller.owner))


def _key_view(key: keys.ApiKey, secret: str | None = None) -> wire.ApiKey:
    created_at = datetime.fromtimestamp(key.created_at, UTC)
    return wire.ApiKey(key.id, key.owner, key.label, created_at, key.revoked, key.tokens_ended, secret)
