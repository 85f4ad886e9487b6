"""A provider's troubles and pauses: one item, which healthy jobs read and never write."""

from collections.abc import Callable
from contextlib import suppress

import msgspec

from payonce.core.pauses import Troubles, model_scopes
from payonce.homes.interfaces import ConditionFailed, Is, Key, Put, Table
from payonce.homes.retries import patiently
from payonce.homes.schema import waiting_lane


def read(table: Table, provider: str) -> Troubles:
    return _read(table, provider)[0]


def lines(provider: str, troubles: Troubles) -> dict[str | None, str]:
    """Gives the index lane of each line in which a provider's jobs may wait.

    A model's line is under its scope, and the provider's own is under None.
    """
    return {scope: waiting_lane(provider, scope) for scope in (*model_scopes(troubles), None)}


def change(table: Table, provider: str, rule: Callable[[Troubles], Troubles]) -> tuple[Troubles, Troubles]:
    """Applies the rule with a conditional write, and gives the troubles before and after it."""
    for _ in patiently():
        before, version = _read(table, provider)
        if (after := rule(before)) == before:
            break
        item = {"troubles": msgspec.json.encode(after).decode(), "version": (version or 0) + 1}
        with suppress(ConditionFailed):
            table.write(Put(_key(provider), item, when=[Is("version", (version,))]))
            break
    return before, after


def _read(table: Table, provider: str) -> tuple[Troubles, int | None]:
    item = table.get(_key(provider)) or {}
    return msgspec.json.decode(item.get("troubles", "{}"), type=Troubles), item.get("version")


def _key(provider: str) -> Key:
    return Key(f"troubles#{provider}", "troubles")
