"""One DynamoDB table. A call costs what it touches, however large the table is."""

import bisect
import math
import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from itertools import islice
from typing import Any

from msgspec import Struct

from payonce.homes.schema import INDEXES, Index
from tests.world import expressions
from tests.world.calls import Outside, aws_error
from tests.world.expressions import Item, Scope

Key = tuple[str, str]
Row = tuple[Any, str, str]  # A row has the value that it is sorted by, and the item's key.
Place = tuple[tuple[str, str], Row]  # A place has an index and one of its keys, and the row under that.
Request = Mapping[str, Any]

_TABLE = Index("", "pk", "sk")
_INDEXES = {index.name: index for index in (_TABLE, *INDEXES)}
_KEY_CONDITION = re.compile(r"\S+ = (:\w+)(?: AND (?:begins_with\(\S+, (:\w+)\)|\S+ <= (:\w+)))?")
_ITEM_BYTES = 400 * 1024
_TRANSACTION_ITEMS = 100


class _Sized(Item):
    """An item that has been written. Every read and write of it is billed by its size."""

    __slots__ = ("size",)

    def __init__(self, item: Item) -> None:
        super().__init__(item)
        self.size = size_of(item)


class PlannedWrite(Struct, frozen=True):
    key: Key
    item: Item | None
    allowed: bool


class DynamoDb:
    def __init__(self, outside: Outside, index_lag: float = 0) -> None:
        self.items: dict[Key, Item] = {}
        self.index_lag = index_lag
        # This is called with each item that is about to be written, once the write is sure to go through.
        self.on_write: Callable[[Item], None] = lambda item: None
        self._outside = outside
        self._rows: dict[tuple[str, str], list[Row]] = defaultdict(list)
        self._lagging: deque[tuple[float, Place | None, Place | None]] = deque()

    def get_item(self, *, TableName: str, Key: Item, ConsistentRead: bool) -> dict[str, Item]:
        item = self.items.get(_key(Key))
        self._count_read([item] if item else [], 1)
        return {"Item": item} if item else {}

    def batch_get_item(self, *, RequestItems: Request) -> dict[str, Any]:
        ((name, request),) = RequestItems.items()
        found = [self.get_item(TableName=name, Key=key, ConsistentRead=True) for key in request["Keys"]]
        return {"Responses": {name: [it["Item"] for it in found if it]}}

    def put_item(self, **request: Any) -> None:
        self._write_one("Put", request)

    def update_item(self, **request: Any) -> None:
        self._write_one("Update", request)

    def delete_item(self, **request: Any) -> None:
        self._write_one("Delete", request)

    def transact_write_items(self, *, TransactItems: list[Request]) -> None:
        changes = [self._plan(action, it) for write in TransactItems for action, it in write.items()]
        if len({change.key for change in changes}) < len(changes) or len(changes) > _TRANSACTION_ITEMS:
            raise aws_error("ValidationException", "Too many writes, or two to one item")
        self._admit(changes, together=True)
        self._count_writes(changes, 2)
        if not all(change.allowed for change in changes):
            reasons = [{"Code": "None" if it.allowed else "ConditionalCheckFailed"} for it in changes]
            raise aws_error("TransactionCanceledException", CancellationReasons=reasons)
        for change in changes:
            self._apply(change)

    def query(self, **request: Any) -> dict[str, Any]:
        self._catch_up()
        index, limit = _INDEXES[request.get("IndexName", "")], request["Limit"]
        page = list(islice(self._matches(index, request), limit))
        self._count_read(page, 1 if request.get("ConsistentRead") else 0.5)
        if len(page) < limit:
            return {"Items": page}
        keys = ("pk", "sk", index.partition, index.sort)
        return {"Items": page, "LastEvaluatedKey": {name: page[-1][name] for name in keys}}

    def earliest(self, index: Index) -> float:
        """Returns the lowest sort key under any of the index's partition keys."""
        self._catch_up()
        firsts = (rows[0][0] for (name, _), rows in self._rows.items() if name == index.name and rows)
        return min(firsts, default=math.inf)

    def _matches(self, index: Index, request: Request) -> Iterator[Item]:
        values = request["ExpressionAttributeValues"]
        partition, prefix, up_to = map(values.get, _key_values(request["KeyConditionExpression"]))
        if not (rows := self._rows.get((index.name, partition["S"]))):
            return
        start, end = 0, len(rows)
        if prefix:
            start = bisect.bisect_left(rows, (prefix["S"],))
            end = bisect.bisect_left(rows, (prefix["S"] + "\U0010ffff",))
        if up_to:
            end = bisect.bisect_right(rows, float(up_to["N"]), key=lambda row: row[0])
        forward = request.get("ScanIndexForward", True)
        if last := _place_in(index, request.get("ExclusiveStartKey")):
            if forward:
                start = max(start, bisect.bisect_right(rows, last[1]))
            else:
                end = min(end, bisect.bisect_left(rows, last[1]))
        for position in range(start, end) if forward else reversed(range(start, end)):
            order, pk, sk = rows[position]
            if index is _TABLE:
                yield self.items[pk, sk]
            else:
                keys = {"pk": {"S": pk}, "sk": {"S": sk}}
                yield keys | {index.partition: partition, index.sort: {"N": repr(order)}}

    def _write_one(self, action: str, request: Request) -> None:
        change = self._plan(action, request)
        self._admit([change], together=False)
        self._count_writes([change], 1)
        if not change.allowed:
            wanted = request.get("ReturnValuesOnConditionCheckFailure") and change.key in self.items
            old: dict[str, Any] = {"Item": self.items[change.key]} if wanted else {}
            raise aws_error("ConditionalCheckFailedException", **old)
        self._apply(change)

    def _admit(self, changes: list[PlannedWrite], *, together: bool) -> None:
        """Admits every write, since this table has no limits. A subclass with limits refuses writes here."""

    def _plan(self, action: str, request: Request) -> PlannedWrite:
        key = _key(request.get("Item") or request["Key"])
        names = request.get("ExpressionAttributeNames", {})
        values = request.get("ExpressionAttributeValues", {})
        condition, update = request.get("ConditionExpression", ""), request.get("UpdateExpression", "")
        if _placeholders(condition, update) != {*names, *values}:
            raise aws_error("ValidationException", "A name or a value is missing or unused")
        scope = Scope(self.items.get(key, {}), names, values)
        item = request.get("Item")
        if action == "Update":
            item = expressions.updated(update, scope) | request["Key"]
        if item and (item := _Sized(item)).size > _ITEM_BYTES:
            raise aws_error("ValidationException", "The item is too large")
        return PlannedWrite(key, item, not condition or expressions.condition(condition)(scope))

    def _apply(self, change: PlannedWrite) -> None:
        before, after = self.items.get(change.key), change.item
        if after is None:
            self.items.pop(change.key, None)
        else:
            self.on_write(after)
            self.items[change.key] = after
        if before is None or after is None:
            self._move(_place_in(_TABLE, before), _place_in(_TABLE, after))
        for old, new in moves(before, after):
            self._lagging.append((self._outside.clock.now() + self.index_lag, old, new))
            if self._outside.invocation:
                self._outside.meter.write_units += bool(old) + bool(new)
        self._catch_up()

    def _catch_up(self) -> None:
        while self._lagging and self._lagging[0][0] <= self._outside.clock.now():
            self._move(*self._lagging.popleft()[1:])

    def _move(self, old: Place | None, new: Place | None) -> None:
        if old:
            rows = self._rows[old[0]]
            del rows[bisect.bisect_left(rows, old[1])]
        if new:
            bisect.insort(self._rows[new[0]], new[1])

    def _count_read(self, items: list[Item], weight: float) -> None:
        if self._outside.invocation:
            self._outside.meter.items_read += len(items)
            self._outside.meter.read_units += weight * read_units(items)

    def _count_writes(self, changes: list[PlannedWrite], weight: int) -> None:
        """Adds the writes' units to the meter. A write whose condition fails is billed all the same."""
        if self._outside.invocation:
            for change in changes:
                size = max(1, size_of(change.item), size_of(self.items.get(change.key)))
                self._outside.meter.write_units += weight * math.ceil(size / 1024)


def _key(item: Item) -> Key:
    return item["pk"]["S"], item["sk"]["S"]


def moves(before: Item | None, after: Item | None) -> Iterator[tuple[Place | None, Place | None]]:
    """Yields an item's old and new place in each index in which a write moves it."""
    was, now = (before or {}).get, (after or {}).get
    for index in INDEXES:
        if was(index.partition) == now(index.partition) and was(index.sort) == now(index.sort):
            continue
        if (old := _place_in(index, before)) != (new := _place_in(index, after)):
            yield old, new


def _place_in(index: Index, item: Item | None) -> Place | None:
    if item is None or index.partition not in item or index.sort not in item:
        return None
    order = item["sk"]["S"] if index is _TABLE else float(item[index.sort]["N"])
    return (index.name, item[index.partition]["S"]), (order, item["pk"]["S"], item["sk"]["S"])


@cache
def _key_values(condition: str) -> tuple[str | None, ...]:
    """Returns a key condition's placeholders for the partition, a prefix and an upper bound."""
    if not (shape := _KEY_CONDITION.fullmatch(condition)):
        raise NotImplementedError(condition)
    return shape.groups()


@cache
def _placeholders(*texts: str) -> set[str]:
    return {token for text in texts for token in expressions.TOKEN.findall(text) if token[0] in "#:"}


def read_units(items: Collection[Item]) -> int:
    return math.ceil(sum(map(size_of, items)) / 4096) if items else 1


def size_of(item: Item | None) -> int:
    if not item:
        return 0
    if isinstance(item, _Sized):
        return item.size
    size = len("".join(item))
    for value in item.values():
        if "S" in value:
            size += len(value["S"].encode())
        elif "N" in value:
            size += len(value["N"]) // 2 + 1
        else:
            size += sum(map(len, value.get("SS", "1")))
    return size
