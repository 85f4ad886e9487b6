"""Spreading what every job writes over many keys, from the moment that one key cannot take the load.

DynamoDB lets one transaction at a time have an item. So a counter whose writers keep colliding is marked
as sharded, and is then the sum of its own item and 64 more. Jobs that are counted there go under one of 16
further keys in each busy index. A deployment that never collides has none of this.
"""

import random
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from payonce.core.clock import Clock
from payonce.core.job import Job
from payonce.homes.interfaces import Item, Key, Put, Table, Update
from payonce.homes.schema import TTL_ATTRIBUTE

COUNTERS = 64
INDEX_KEYS = 16
MARK = "sharded"
# A reading of the shards may be this old. A write that an old reading allows is still checked by its
# condition, but nothing checks a refusal, so that needs a newer reading.
GUARDED_SECONDS, REFUSING_SECONDS = 10, 1

_IN_USE = Key("shards", "in_use")
_CONFLICTS_IN_A_ROW = 3
_REMEMBERED = 200
_NOT_COUNTED = ("format", MARK, TTL_ATTRIBUTE)


class Collided(Exception):
    """Another transaction had the counter's item. `expires_at` is the item's time to live."""

    def __init__(self, counter: Key, expires_at: int | None) -> None:
        self.counter = counter
        self.expires_at = expires_at


class ShardReading(NamedTuple):
    at: float
    own: Item
    shards: list[Item]


@dataclass
class ShardMemory:
    """What one process has learned of the shards. It only saves reads, since conditions keep the limits."""

    in_use: bool = False
    sharded: dict[Key, ShardReading | None] = field(default_factory=dict)


class Shards:
    def __init__(self, table: Table, clock: Clock, memory: ShardMemory) -> None:
        self.table = table
        self.clock = clock
        self._memory = memory

    def knows(self, counter: Key) -> bool:
        """Whether this process has seen that the counter is sharded."""
        return counter in self._memory.sharded

    def read(self, counter: Key, max_age: float) -> ShardReading:
        """Reads all the shards of a counter, unless a reading is fresh enough."""
        now, known = self.clock.now(), self._memory.sharded.get(counter)
        if known is None or not 0 <= now - known.at < max_age:
            keys = [counter, *(shard_key(counter, it) for it in range(COUNTERS))]
            found = {item["pk"]: item for item in self.table.get_many(keys)}
            own, *shards = (found.get(key.pk, {}) for key in keys)
            self._remember(counter, known := ShardReading(now, own, shards))
        return known

    def total(self, item: Item, max_age: float = 0) -> Item:
        """Gives a counter's own item, with its shards added in if it has any."""
        if MARK not in item:
            return item
        reading = self.read(Key.of(item), max_age)
        return item | summed([reading.own, *reading.shards])

    def forget_if_gone(self, counter: Key) -> None:
        """Forgets a sharded counter that an erasure has deleted, since nothing would read its shards."""
        if self.knows(counter) and MARK not in (self.table.get(counter) or {}):
            self._memory.sharded.pop(counter, None)

    def reconsider(self, counter: Key) -> bool:
        """Whether a condition on this counter may have failed only because our reading of it was stale."""
        if self.knows(counter) or MARK in (self.table.get(counter) or {}):
            self._remember(counter, None)
        return self.knows(counter)

    def after_collision(self, collision: Collided, in_a_row: int) -> None:
        counter = collision.counter
        if not self.knows(counter) and not self.reconsider(counter) and in_a_row >= _CONFLICTS_IN_A_ROW:
            # Shards are marked as in use first, so that no job is ever under an index key that nobody reads.
            if not self.are_in_use():
                self.table.write(Put(_IN_USE))
            self.shard(counter, collision.expires_at)

    def shard(self, counter: Key, expires_at: int | None = None) -> None:
        """Marks the counter as sharded. If it is too busy even for that, another writer will manage."""
        mark = Update(
            counter, set={MARK: True, TTL_ATTRIBUTE: expires_at}, collision=Collided(counter, expires_at)
        )
        with suppress(Collided):
            self.table.write(mark)
            self._remember(counter, None)

    def are_in_use(self) -> bool:
        self._memory.in_use = self._memory.in_use or self.table.get(_IN_USE) is not None
        return self._memory.in_use

    def index_keys(self, key: str) -> list[str]:
        """Gives every key that a job with this key may be listed under in an index."""
        return [key, *(f"{key}#{it}" for it in range(INDEX_KEYS if self.are_in_use() else 0))]

    def _remember(self, counter: Key, reading: ShardReading | None) -> None:
        if len(self._memory.sharded) >= _REMEMBERED and not self.knows(counter):
            self._memory.sharded.pop(next(iter(self._memory.sharded)), None)
        self._memory.sharded[counter] = reading


def summed(items: list[Item]) -> dict[str, int]:
    total: dict[str, int] = {}
    for name, amount in (it for item in items for it in item.items()):
        if isinstance(amount, int) and name not in _NOT_COUNTED:
            total[name] = total.get(name, 0) + amount
    return total


def shard_key(counter: Key, shard: int) -> Key:
    return Key(f"{counter.pk}#{shard}", counter.sk)


def any_order() -> list[int]:
    return random.sample(range(COUNTERS), COUNTERS)


def index_key(key: str, job: Job) -> str:
    return f"{key}#{index_shard(job)}" if job.sharded else key


def index_shard(job: Job) -> int:
    return int(job.id[-2:], 16) % INDEX_KEYS
