"""What providers' catalogues have said of the models in use. Losing it costs only another free call."""

import time
from threading import Lock

import msgspec
from cachetools import LRUCache
from msgspec import Struct

from payonce.homes.interfaces import Key, Table, Update
from payonce.homes.schema import TTL_ATTRIBUTE
from payonce.homes.telemetry import logger
from payonce.providers.catalog import Model

_KEPT_SECONDS = 30 * 86_400
_MOST_IN_MEMORY = 200


class KeptModel(Struct, frozen=True):
    model: Model | None = None  # With `read_at` set, None means that the catalogue lacks the model.
    read_at: float | None = None
    priced_at: float | None = None
    failed_at: float | None = None


class KnownModels:
    """The items that this process has read or written, by their ids."""

    def __init__(self) -> None:
        self._items: LRUCache[str, KeptModel] = LRUCache(_MOST_IN_MEMORY)
        self._lock = Lock()

    def get(self, model_id: str) -> KeptModel | None:
        with self._lock:
            return self._items.get(model_id)

    def put(self, model_id: str, kept: KeptModel) -> None:
        with self._lock:
            self._items[model_id] = kept


def read(table: Table, model_id: str) -> KeptModel:
    item = table.get(_key(model_id)) or {}
    try:
        kept = msgspec.json.decode(item.get("kept", "{}"), type=KeptModel)
    except ValueError:
        kept = KeptModel()  # Reading the catalogue again heals an item that cannot be decoded.
    return msgspec.structs.replace(kept, failed_at=item.get("failed_at") or None)


def write(table: Table, model_id: str, kept: KeptModel, *, only_failure: bool) -> None:
    """Stores what a catalogue says of a model, or with `only_failure`, only when reading it failed.

    A failure has a field of its own, so that it cannot undo what another process has just read.
    """
    fields: dict[str, object] = {"failed_at": int(kept.failed_at or 0)}
    if not only_failure:
        fields["kept"] = msgspec.json.encode(kept).decode()
    if not only_failure or kept.read_at is None:
        fields[TTL_ATTRIBUTE] = int(time.time()) + _KEPT_SECONDS
    try:
        table.write(Update(_key(model_id), set=fields, durable=False))
    except Exception:
        logger.warning("Could not keep what the catalogue says of a model", exc_info=True)


def _key(model_id: str) -> Key:
    return Key(f"model#{model_id}", "model")
