"""How far one upload of a sheet has come, so that a later run repeats none of the slow work."""

import time
import zlib
from base64 import b64decode, b64encode
from collections.abc import Sequence

import msgspec
from msgspec import Struct

import payonce_wire as wire
from payonce.core.job import digest
from payonce.core.plans import Wanted
from payonce.homes.interfaces import NEW, ConditionFailed, Is, Item, Key, Put, Table
from payonce.homes.schema import TTL_ATTRIBUTE

# Progress is kept longer than SQS keeps a message, so that one redriven from the dead-letter queue still
# finds it.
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
        self.is_checked = False  # The whole sheet has passed its checks.
        self.taken = 0  # This is the place of the first row that may still need its job.
        # Rows whose job is not their key's first have its id here, by their place.
        self.job_ids: dict[int, str] = {}
        self._plans: dict[str, str] = {}
        for item in table.query(self._partition, "step#"):
            self._load(item)

    def steps(self, look: int) -> int:
        """Gives a number that grows with every piece of work that is kept."""
        seen = sum(sibling.look == look for sibling in self.siblings.values())
        return seen + len(self._plans) + self.is_checked + self.taken

    def record_sibling(self, sibling: Sibling) -> None:
        self._put(f"file#{digest(sibling.path)[:32]}", {"sibling": msgspec.json.encode(sibling).decode()})
        self.siblings[sibling.path] = sibling

    def plans_for(self, wanted: Sequence[Wanted]) -> list[wire.Plan] | None:
        packed = self._plans.get(self._key(_plans_step(wanted)).sk)
        return (
            msgspec.json.decode(zlib.decompress(b64decode(packed)), type=list[wire.Plan]) if packed else None
        )

    def record_plans(self, wanted: Sequence[Wanted], plans: list[wire.Plan]) -> list[wire.Plan]:
        """Stores the plans, unless another delivery already has, and returns the ones that are stored.

        Of two deliveries at once, the first to get here decides, since the second may have seen the first's
        jobs.
        """
        step, packed = _plans_step(wanted), b64encode(zlib.compress(msgspec.json.encode(plans)))
        item = {"plans": packed.decode()}
        try:
            self._put(step, item, when=[NEW])
        except ConditionFailed:
            item = self._table.get(self._key(step)) or item
        self._plans[self._key(step).sk] = item["plans"]
        return self.plans_for(wanted) or plans

    def record_checked(self) -> None:
        self._put("checked", {})
        self.is_checked = True

    def record_job(self, place: int, job_id: str) -> None:
        self._put(f"job#{place}", {"place": place, "job_id": job_id})
        self.job_ids[place] = job_id

    def save_taken(self) -> None:
        self._put("taken", {"taken": self.taken})

    def _load(self, item: Item) -> None:
        if "sibling" in item:
            sibling = msgspec.json.decode(item["sibling"], type=Sibling)
            self.siblings[sibling.path] = sibling
        if "plans" in item:
            self._plans[item["sk"]] = item["plans"]
        if "job_id" in item:
            self.job_ids[item["place"]] = item["job_id"]
        self.is_checked |= item["sk"] == self._key("checked").sk
        self.taken = item.get("taken", self.taken)

    def _key(self, step: str) -> Key:
        return Key(self._partition, f"step#{step}")

    def _put(self, step: str, item: Item, when: Sequence[Is] = ()) -> None:
        item = {**item, TTL_ATTRIBUTE: int(time.time()) + _KEPT_SECONDS}
        self._table.write(Put(self._key(step), item, when=when))


def _plans_step(wanted: Sequence[Wanted]) -> str:
    return f"plans#{digest(msgspec.json.encode(wanted).decode())[:32]}"
