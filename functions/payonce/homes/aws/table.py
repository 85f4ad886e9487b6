"""The table, on DynamoDB."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from botocore.exceptions import ClientError

from payonce.core.iterables import batched
from payonce.homes.aws.clients import Aws, error_code
from payonce.homes.interfaces import (
    AtMost,
    Condition,
    ConditionFailed,
    FewerThan,
    Item,
    Key,
    Put,
    Update,
    Write,
)
from payonce.homes.retries import patiently
from payonce.homes.schema import FIRST_FORMAT, INDEXES, Index, readable

_BATCH_GET_KEYS = 100


class DynamoTable:
    def __init__(self, aws: Aws, name: str) -> None:
        self._aws = aws
        self._name = name

    def get(self, key: Key) -> Item | None:
        packed = _pack_key(key)
        found = self._aws.call("dynamodb", "get_item", TableName=self._name, Key=packed, ConsistentRead=True)
        return _unpack(found["Item"]) if "Item" in found else None

    def get_many(self, keys: Sequence[Key]) -> list[Item]:
        unique = list(dict.fromkeys(keys))
        found: dict[Key, Item] = {}
        for some in batched(unique, _BATCH_GET_KEYS):
            request = {self._name: {"Keys": list(map(_pack_key, some)), "ConsistentRead": True}}
            for _ in patiently():
                reply = self._aws.call("dynamodb", "batch_get_item", RequestItems=request)
                items = map(_unpack, reply["Responses"].get(self._name, []))
                found.update((Key.of(item), item) for item in items)
                if not (request := reply.get("UnprocessedKeys")):
                    break
        return [found[key] for key in unique if key in found]

    def query(
        self, pk: str, prefix: str, *, page_size: int = 1000, after: str | None = None
    ) -> Iterator[Item]:
        return self._pages(
            KeyConditionExpression="pk = :pk AND begins_with(sk, :prefix)" if prefix else "pk = :pk",
            ExpressionAttributeValues=_pack({":pk": pk, ":prefix": prefix or None}),
            ConsistentRead=True,
            Limit=page_size,
            **({"ExclusiveStartKey": _pack({"pk": pk, "sk": after})} if after else {}),
        )

    def query_index(
        self,
        index: Index,
        partition: str,
        *,
        page_size: int,
        up_to: float | None = None,
        newest_first: bool = False,
        after: Item | None = None,
    ) -> Iterator[Item]:
        condition, names, values = "#p = :p", {"#p": index.partition}, {":p": partition, ":s": up_to}
        if up_to is not None:
            condition, names = f"{condition} AND #s <= :s", names | {"#s": index.sort}
        return self._pages(
            IndexName=index.name,
            KeyConditionExpression=condition,
            ExpressionAttributeNames=names,
            ExpressionAttributeValues=_pack(values),
            ScanIndexForward=not newest_first,
            Limit=page_size,
            **({"ExclusiveStartKey": _pack(after | {index.partition: partition})} if after else {}),
        )

    def write(self, *writes: Write) -> None:
        for _ in patiently():
            try:
                return self._send(writes)
            except ClientError as error:
                reasons = _reasons(error)
                if not reasons:
                    raise
                # While another transaction holds an item, a failed condition beside it proves nothing.
                if set(reasons) <= {"None", "ConditionalCheckFailed"}:
                    failed = writes[reasons.index("ConditionalCheckFailed")]
                    raise (failed.refusal or ConditionFailed()) from None
                for write, reason in zip(writes, reasons, strict=False):
                    if write.collision and reason not in ("None", "ConditionalCheckFailed"):
                        raise write.collision from None
        return None

    def _send(self, writes: Sequence[Write]) -> None:
        if len(writes) == 1:
            operation = f"{type(writes[0]).__name__.lower()}_item"
            self._aws.call("dynamodb", operation, **self._arguments(writes[0]))
        else:
            parts = [{type(it).__name__: self._arguments(it)} for it in writes]
            self._aws.call("dynamodb", "transact_write_items", TransactItems=parts)

    def _arguments(self, write: Write) -> dict[str, Any]:
        key, expressions = _pack_key(write.key), _Expressions()
        arguments = {
            "TableName": self._name,
            "Item": _pack({"format": FIRST_FORMAT, **write.item}) | key if isinstance(write, Put) else None,
            "Key": None if isinstance(write, Put) else key,
            "UpdateExpression": expressions.update(write) if isinstance(write, Update) else None,
            "ConditionExpression": " AND ".join(map(expressions.condition, write.when)),
            "ExpressionAttributeNames": {alias: name for name, alias in expressions.names.items()},
            "ExpressionAttributeValues": _pack(expressions.values),
        }
        return {name: value for name, value in arguments.items() if value}

    def _pages(self, **request: Any) -> Iterator[Item]:
        while True:
            page = self._aws.call("dynamodb", "query", TableName=self._name, **request)
            yield from map(_unpack, page["Items"])
            if "LastEvaluatedKey" not in page:
                return
            request["ExclusiveStartKey"] = page["LastEvaluatedKey"]


class _Expressions:
    """Puts one write into DynamoDB's expression language, and collects its placeholders."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        self.values: dict[str, Any] = {}

    def update(self, write: Update) -> str:
        name, value, fields = self._name, self._value, {**write.set, "format": FIRST_FORMAT}
        added = {**write.add, **{field: {member} for field, member in write.include.items()}}
        clauses = {
            "SET": [f"{name(field)} = {value(it)}" for field, it in fields.items() if it is not None],
            "REMOVE": [name(field) for field, it in fields.items() if it is None],
            "ADD": [f"{name(field)} {value(it)}" for field, it in added.items()],
            "DELETE": [f"{name(field)} {value({member})}" for field, member in write.exclude.items()],
        }
        return " ".join(f"{verb} {', '.join(parts)}" for verb, parts in clauses.items() if parts)

    def condition(self, condition: Condition) -> str:
        name = self._name(condition.field)
        unset = f"attribute_not_exists({name})"
        if isinstance(condition, AtMost):
            options = [unset, f"{name} <= {self._value(condition.most)}"]
        elif isinstance(condition, FewerThan):
            options = [unset, f"size({name}) < {self._value(condition.members)}"]
        else:
            options = [unset if it is None else f"{name} = {self._value(it)}" for it in condition.values]
        return options[0] if len(options) == 1 else f"({' OR '.join(options)})"

    def _name(self, field: str) -> str:
        return self.names.setdefault(field, f"#n{len(self.names)}")

    def _value(self, value: object) -> str:
        self.values[alias := f":v{len(self.values)}"] = value
        return alias


def table_definition(name: str) -> dict[str, Any]:
    """Returns the arguments of CreateTable."""
    types = {"pk": "S", "sk": "S"} | {i.partition: "S" for i in INDEXES} | {i.sort: "N" for i in INDEXES}
    return {
        "TableName": name,
        "BillingMode": "PAY_PER_REQUEST",
        "AttributeDefinitions": [{"AttributeName": it, "AttributeType": kind} for it, kind in types.items()],
        "KeySchema": _key_schema("pk", "sk"),
        "GlobalSecondaryIndexes": [
            {
                "IndexName": index.name,
                "KeySchema": _key_schema(index.partition, index.sort),
                "Projection": {"ProjectionType": "KEYS_ONLY"},
            }
            for index in INDEXES
        ],
    }


def _key_schema(partition: str, sort: str) -> list[dict[str, str]]:
    return [{"AttributeName": partition, "KeyType": "HASH"}, {"AttributeName": sort, "KeyType": "RANGE"}]


def _reasons(error: ClientError) -> list[str]:
    """Returns why each write was turned down, or nothing if the error is of another sort."""
    code = error_code(error)
    if code == "ConditionalCheckFailedException":
        return ["ConditionalCheckFailed"]
    if code == "TransactionConflictException":
        return ["TransactionConflict"]
    response: Any = error.response
    reasons = [reason.get("Code") or "None" for reason in response.get("CancellationReasons", [])]
    return [] if "ValidationError" in reasons else reasons


def _pack_key(key: Key) -> dict[str, Any]:
    return {"pk": {"S": key.pk}, "sk": {"S": key.sk}}


def _pack(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _pack_value(value) for name, value in values.items() if value is not None}


def _pack_value(value: str | bool | float | set[str]) -> dict[str, Any]:
    if isinstance(value, str):
        return {"S": value}
    if isinstance(value, bool):
        return {"BOOL": value}
    return {"SS": sorted(value)} if isinstance(value, set) else {"N": repr(value)}


def _unpack(packed: Mapping[str, dict[str, Any]]) -> Item:
    return readable({name: _unpack_value(value) for name, value in packed.items()})


def _unpack_value(value: dict[str, Any]) -> Any:
    ((kind, content),) = value.items()
    if kind == "N":
        return int(content) if content.lstrip("-").isdigit() else float(content)
    return set(content) if kind == "SS" else content
