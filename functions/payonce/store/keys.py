"""API keys and short-lived tokens. Both are long and random, and only their SHA-256 is stored."""

import hashlib
import hmac
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from payonce.core import owners
from payonce.core.errors import Rejected
from payonce.homes.interfaces import Delete, Is, Item, Key, Put, Table, Update
from payonce.homes.schema import TTL_ATTRIBUTE

KEY_PREFIX = "pok_"
TOKEN_PREFIX = "pot_"
_KEY = re.compile(rf"{KEY_PREFIX}([0-9a-f]{{12}})_[\w-]+")


class ApiKey(NamedTuple):
    id: str
    owner: str
    label: str | None
    created_at: float
    revoked: bool
    tokens_ended: bool = False


class Token(NamedTuple):
    owner: str
    job_id: str | None  # It is set for a token that can only read this job.
    tier: str | None = None


def create_key(table: Table, owner: str, label: str | None) -> tuple[ApiKey, str]:
    if not re.search(owners.KEY_OWNER_PATTERN, owner):
        raise Rejected("invalid_owner", "An owner is up to 64 letters, digits, '_', '.', '@' and '-'.")
    key = ApiKey(secrets.token_hex(6), owner, label, time.time(), revoked=False)
    secret = f"{KEY_PREFIX}{key.id}_{secrets.token_urlsafe(32)}"
    item = {"hash": _hash(secret), "key_owner": owner, "label": label, "made_at": key.created_at}
    table.write(Put(_key_of(key.id), item))
    return key, secret


@contextmanager
def temporary_admin_key(table: Table, label: str) -> Iterator[str]:
    key, secret = create_key(table, owners.ADMIN, label)
    try:
        yield secret
    finally:
        table.write(Delete(_key_of(key.id)))


def find_key(table: Table, secret: str) -> ApiKey | None:
    shape = _KEY.fullmatch(secret)
    item = table.get(_key_of(shape[1])) if shape else None
    if item is None or item.get("revoked") or not hmac.compare_digest(item["hash"], _hash(secret)):
        return None
    return _api_key(item)


def list_keys(table: Table) -> list[ApiKey]:
    return sorted(map(_api_key, table.query("keys", "key#")), key=lambda key: key.created_at)


def revoke_key(table: Table, key_id: str, *, end_tokens: bool = True) -> None:
    key, unknown = _key_of(key_id), Rejected("key_not_found", "There is no API key with that id.", status=404)
    marks = {"revoked": True, "tokens_ended": True} if end_tokens else {"revoked": True}
    table.write(Update(key, set=marks, when=[Is("pk", (key.pk,))], refusal=unknown))


def create_token(table: Table, token: Token, expires_at: int, key_id: str | None) -> str:
    secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
    item = {"token_owner": token.owner, "job_id": token.job_id, "tier": token.tier, "key_id": key_id}
    key, expiry = _token_key(secret), {TTL_ATTRIBUTE: expires_at}
    # The second item lists the token under its owner, so that erasing the user can find it.
    listed = [Put(Key(_tokens_of(token.owner), key.pk), expiry)] if owners.is_end_user(token.owner) else []
    table.write(Put(key, item | expiry), *listed)
    return secret


def delete_tokens(table: Table, owner: str, most: int) -> bool:
    """Deletes up to `most` of an end user's tokens, and says whether that was all of them."""
    found = list(islice(table.query(_tokens_of(owner), "token#"), most + 1))
    for item in found[:most]:
        table.write(Delete(Key(item["sk"], "token")), Delete(Key.of(item)))
    return len(found) <= most


def find_token(table: Table, secret: str) -> Token | None:
    item = table.get(_token_key(secret))
    # Expired items are deleted late, on DynamoDB by days.
    if item is None or item[TTL_ATTRIBUTE] <= time.time():
        return None
    if "key_id" in item and (table.get(_key_of(item["key_id"])) or {}).get("tokens_ended"):
        return None
    return Token(item["token_owner"], item.get("job_id"), item.get("tier"))


def _api_key(item: Item) -> ApiKey:
    key_id = item["sk"].removeprefix("key#")
    marks = (item.get(name, False) for name in ("revoked", "tokens_ended"))
    return ApiKey(key_id, item["key_owner"], item.get("label"), item["made_at"], *marks)


def _key_of(key_id: str) -> Key:
    return Key("keys", f"key#{key_id}")


def _token_key(secret: str) -> Key:
    return Key(f"token#{_hash(secret)}", "token")


def _tokens_of(owner: str) -> str:
    return f"tokens#{_hash(owner)}"


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
