"""Batch records. Ten thousand rows do not fit an item, so they are an object behind a conditional pointer."""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace

import payonce_wire as wire
from payonce.core.batches import BatchRecord
from payonce.core.errors import Rejected
from payonce.core.job import digest
from payonce.homes.interfaces import Bucket, ConditionFailed, Home, Is, Item, Key, Put, Table
from payonce.homes.retries import patiently

PARTITIONS = "batches#"
OBJECTS = "records/batches/"


def read(home: Home, owner: str, batch_id: str) -> BatchRecord | None:
    key = _key(owner, batch_id)
    for _ in patiently():
        if (pointer := home.table.get(key)) is None:
            return None
        try:
            data = b"".join(home.results.read(pointer["object"]))
        except Exception:
            if home.table.get(key) == pointer:  # Otherwise a newer record has just replaced it.
                raise
        else:
            return replace(msgspec.json.decode(data, type=BatchRecord), version=pointer["version"])
    raise AssertionError


def write(home: Home, owner: str, batch_id: str, batch: BatchRecord) -> None:
    """Replaces the record whose version the batch has. Two runs of the same rows at once both succeed."""
    key, data = _key(owner, batch_id), msgspec.json.encode(replace(batch, version=0))
    summary = {
        "name": batch.name,
        "preset": batch.preset,
        "sheet": batch.sheet,
        "row_count": len(batch.rows),
        "sha256": hashlib.sha256(data).hexdigest(),
        "row_keys": digest(*(row.key for row in batch.rows)),
    }
    before = home.table.get(key) or {}
    if before.get("sha256") == summary["sha256"]:
        return
    # Each object has a name of its own, so that deleting an old one can never take a newer record's rows.
    own = f"{OBJECTS}{digest(owner, batch_id)[:32]}/{secrets.token_hex(8)}.json"
    if before.get("version", 0) == batch.version:
        home.results.write(own, [data], "application/json")
        pointer = summary | {"object": own, "version": batch.version + 1}
        # The read below shows whose write stands, which also covers a lost response.
        with suppress(ConditionFailed):
            home.table.write(Put(key, pointer, when=[Is("version", (batch.version or None,))]))
    after = home.table.get(key) or {}
    _delete(home.results, {own, before.get("object", own)} - {after.get("object")})
    if after.get("row_keys") != summary["row_keys"]:
        message = "Another run has changed this batch since it was planned. Nothing was paid. Run it again."
        raise Rejected("batch_changed", message, status=409)


def summaries(table: Table, owner: str) -> Iterator[wire.Batch]:
    return map(_summary, table.query(_key(owner, "").pk, "batch_"))


def _summary(pointer: Item) -> wire.Batch:
    sheet = pointer.get("sheet") or pointer["sk"]  # A record that names no sheet stands alone.
    return wire.Batch(pointer["sk"], pointer["name"], pointer["preset"], pointer["row_count"], sheet)


def _delete(bucket: Bucket, keys: set[str]) -> None:
    if versions := [version for key in sorted(keys) for version in bucket.versions(key)]:
        bucket.delete(versions)


def _key(owner: str, batch_id: str) -> Key:
    return Key(PARTITIONS + digest(owner)[:32], batch_id)
