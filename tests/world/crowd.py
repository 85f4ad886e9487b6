"""The model of AWS with many invocations at once, and with DynamoDB's documented limits.

Each invocation is a greenlet that gives way whenever it waits, in a container of its own as on Lambda.
"""

import heapq
import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from greenlet import getcurrent, greenlet

from payonce.homes import retries
from payonce.jobs.services import Services
from tests.world import World
from tests.world.calls import Outside, aws_error
from tests.world.clock import VirtualClock
from tests.world.dynamodb import DynamoDb, PlannedWrite, Request, moves, read_units, size_of
from tests.world.expressions import Item
from tests.world.functions import Functions

CALL_SECONDS = 0.005
TRANSACTION_SECONDS = 0.015
UNITS_PER_SECOND = 1000
READ_UNITS_PER_SECOND = 3000
INDEX_LAG_SECONDS = 0.2
_BOTO3_ATTEMPTS = 3
_QUIET_UNITS = 20  # This is more than one job's own item takes in a second.

Place = tuple[str, str]  # A place is an item's key, or an index and one of its keys.


class SharedClock(VirtualClock):
    outside: Outside

    def __init__(self) -> None:
        super().__init__()
        self._scheduler = getcurrent()

    def spend(self, seconds: float) -> None:
        if (current := getcurrent()) is self._scheduler:
            return super().spend(seconds)
        heapq.heappush(self._agenda, (round(self._now + seconds, 6), next(self._order), current.switch))
        with self.outside.within(None):
            self._scheduler.switch()
        return None

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        super().after(seconds, lambda: greenlet(action, self._scheduler).switch())


class LimitedDynamoDb(DynamoDb):
    """The table with DynamoDB's limits.

    A write that is turned down holds nothing, and uses no index's units.
    """

    def __init__(self, outside: Outside, index_lag: float = 0) -> None:
        super().__init__(outside, index_lag)
        self.throttles: Counter[Place] = Counter()
        # These are the most units that a place took in any one second.
        self.peak_units: Counter[Place] = Counter()
        self.peak_read_units: Counter[Place] = Counter()
        self._held_until: dict[Place, float] = {}
        self._second, self._units, self._read_units = 0, Counter[Place](), Counter[Place]()

    def get_item(self, *, TableName: str, Key: Item, ConsistentRead: bool) -> dict[str, Item]:
        for _ in self._as_boto3_tries():
            if (found := self._read_one(Key)) is not None:
                break
        return found or {}

    def batch_get_item(self, *, RequestItems: Request) -> dict[str, Any]:
        """Reads several items, and returns throttled keys as unprocessed. It raises only if all are."""
        ((name, request),) = RequestItems.items()
        for _ in self._as_boto3_tries():
            found = [self._read_one(key) for key in request["Keys"]]
            left = [key for key, it in zip(request["Keys"], found, strict=True) if it is None]
            if len(left) < len(found):
                break
        unprocessed = {name: {**request, "Keys": left}} if left else {}
        return {"Responses": {name: [it["Item"] for it in found if it]}, "UnprocessedKeys": unprocessed}

    def query(self, **request: Any) -> dict[str, Any]:
        """Counts every query as a consistent read, which is twice what a read of an index costs."""
        partition = next(iter(request["ExpressionAttributeValues"].values()))["S"]
        for _ in self._as_boto3_tries():
            page = super().query(**request)
            if self._admit_read((request.get("IndexName", ""), partition), page["Items"]):
                break
        return page

    def transact_write_items(self, *, TransactItems: list[Request]) -> None:
        try:
            super().transact_write_items(TransactItems=TransactItems)
        finally:
            self._outside.clock.spend(TRANSACTION_SECONDS)

    def _now(self) -> float:
        """Returns the time, and starts the count of units afresh in each new second."""
        now = self._outside.clock.now()
        if int(now) != self._second:
            self._second, self._units, self._read_units = int(now), Counter(), Counter()
            self._held_until = {key: at for key, at in self._held_until.items() if at > now}
        return now

    def _as_boto3_tries(self) -> Iterator[None]:
        """Yields for each try that boto3 makes at a throttled read, and raises after the last."""
        for number in range(_BOTO3_ATTEMPTS):
            if number:
                self._outside.clock.spend(random.uniform(0, 2 ** (number - 1)))
            yield
        raise aws_error("ThrottlingException")

    def _read_one(self, key: Item) -> dict[str, Item] | None:
        found = super().get_item(TableName="", Key=key, ConsistentRead=True)
        return found if self._admit_read((key["pk"]["S"], key["sk"]["S"]), found.values()) else None

    def _admit_read(self, place: Place, items: Collection[Item]) -> bool:
        self._now()
        units = self._read_units.get(place, 0) + read_units(items)
        if units > READ_UNITS_PER_SECOND:
            self.throttles[place] += 1
            return False
        self._read_units[place] = units
        _note_peak(self.peak_read_units, place, units)
        return True

    def _admit(self, changes: list[PlannedWrite], *, together: bool) -> None:
        now = self._now()
        passes = all(it.allowed for it in changes)
        needs = [self._units_for(it, together, passes) for it in changes]
        reasons = [self._reason(change.key, need, now) for change, need in zip(changes, needs, strict=True)]
        if any(reasons):
            self._count_writes(changes, 1 + together)
            if together:
                codes = [{"Code": it or "None"} for it in reasons]
                raise aws_error("TransactionCanceledException", CancellationReasons=codes)
            is_conflict = reasons[0] == "TransactionConflict"
            raise aws_error("TransactionConflictException" if is_conflict else "ThrottlingException")
        for place, units in (it for need in needs for it in need.items()):
            self._units[place] += units
            _note_peak(self.peak_units, place, self._units[place])
        if together and passes:
            self._held_until.update((it.key, now + TRANSACTION_SECONDS) for it in changes)

    def _reason(self, key: Place, need: Mapping[Place, int], now: float) -> str | None:
        if self._held_until.get(key, 0) > now:
            return "TransactionConflict"
        for place, units in need.items():
            if self._units[place] + units > UNITS_PER_SECOND:
                self.throttles[place] += 1
                return "ThrottlingError"
        return None

    def _units_for(self, change: PlannedWrite, together: bool, passes: bool) -> dict[Place, int]:
        before = self.items.get(change.key)
        units = {change.key: (1 + together) * math.ceil(max(1, size_of(before), size_of(change.item)) / 1024)}
        for moved in moves(before, change.item) if passes else ():
            for place, _ in filter(None, moved):
                units[place] = units.get(place, 0) + 1
        return units


def _note_peak(peaks: Counter[Place], place: Place, units: int) -> None:
    if units > _QUIET_UNITS or not peaks:
        peaks[place] = max(peaks[place], units)


class Containers(Functions):
    """Functions in Lambda containers.

    What one invocation remembers helps only later ones in its container.
    """

    def deploy(self) -> None:
        super().deploy()
        self._idle: dict[str, list[Services]] = defaultdict(list)

    def _run(self, container: Services, name: str, event: Any) -> Any:
        container = self._idle[name].pop() if self._idle[name] else self._services_for_one()
        try:
            return super()._run(container, name, event)
        finally:
            self._idle[name].append(container)


class Crowd(World):
    clock_type, table_type, functions_type = SharedClock, LimitedDynamoDb, Containers
    clock: SharedClock
    dynamodb: LimitedDynamoDb


@contextmanager
def crowd(config: str, seed: int = 1) -> Iterator[Crowd]:
    world = Crowd(config, seed=seed, index_lag=INDEX_LAG_SECONDS, call_seconds=CALL_SECONDS)
    world.clock.outside = world.outside
    with patch.object(retries, "time", SimpleNamespace(sleep=world.clock.spend)):
        yield world
