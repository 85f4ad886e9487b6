"""How far one upload of a sheet has come, so that a later run repeats none of the slow work."""

import time
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct

from payonce.core.job import digest
from payonce.homes.interfaces import NEW, ConditionFailed, Is, Item, Key, Put, Table
from payonce.homes.schema import TTL_ATTRIBUTE

# Longer than SQS can keep a message, so that one redriven from the dead-letter queue still finds it.
_KEPT_SECONDS = 30 * 86_400


class Sibling(Struct, frozen=True):
    """What one look found at a path that the sheet names."""

    path: str
    look: int
    fault: str | None = None
    key: str = ""
    version: str = ""
    sha256: str = ""


class Progress:
    def __init__(self, table: Table, sheet_key: str, version: str) -> None:
        self._table = table
        self._partition = f"batch#{digest(sheet_key, version)[:32]}"
        self.siblings: dict[str, Sibling] = {}
        # The places of the rows that had no job. None until the whole sheet has passed its checks.
        self.new: list[int] | None = None
        self.taken = 0  # of the new rows
        for item in table.query(self._partition, "step#"):
            self._load(item)

    def steps(self, look: int) -> int:
        """Grows with every piece of work that is kept."""
        seen = sum(sibling.look == look for sibling in self.siblings.values())
        return seen + (self.new is not None) + self.taken

    def record_sibling(self, sibling: Sibling) -> None:
        self._put(f"file#{digest(sibling.path)[:32]}", {"sibling": msgspec.json.encode(sibling).decode()})
        self.siblings[sibling.path] = sibling

    def record_checked(self, new: list[int]) -> None:
        """Of two deliveries at once, the first to get here decides: the other may have seen its jobs."""
        bits = bytearray(b"0" * (max(new, default=0) + 1))
        for place in new:
            bits[place] = ord("1")
        with suppress(ConditionFailed):
            self._put("checked", {"new_rows": bits.decode()}, when=[NEW])
        self._load(self._table.get(self._key("checked")) or {})

    def save_taken(self) -> None:
        self._put("taken", {"taken": self.taken})

    def _load(self, item: Item) -> None:
        if "sibling" in item:
            sibling = msgspec.json.decode(item["sibling"], type=Sibling)
            self.siblings[sibling.path] = sibling
        if "new_rows" in item:
            self.new = [place for place, bit in enumerate(item["new_rows"]) if bit == "1"]
        self.taken = item.get("taken", self.taken)

    def _key(self, step: str) -> Key:
        return Key(self._partition, f"step#{step}")

    def _put(self, step: str, item: Item, when: Sequence[Is] = ()) -> None:
        item = {**item, TTL_ATTRIBUTE: int(time.time()) + _KEPT_SECONDS}
        self._table.write(Put(self._key(step), item, when=when))
