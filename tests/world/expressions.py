"""DynamoDB's condition and update expressions, for top-level attributes. Anything else is an error."""

import operator
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import cache
from typing import Any

from msgspec import Struct

from tests.world.calls import aws_error

Value = dict[str, Any]
Item = dict[str, Value]

TOKEN = re.compile(r"[#:]?\w+|<=|>=|<>|\S")
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Scope(Struct, frozen=True):
    item: Item
    names: Mapping[str, str]
    values: Mapping[str, Value]

    def name(self, token: str) -> str:
        return self.names[token] if token[0] == "#" else token

    def value(self, token: str) -> Value | None:
        return self.values[token] if token[0] == ":" else self.item.get(self.name(token))


Operand = Callable[[Scope], Value | None]
Condition = Callable[[Scope], bool]


def plain(value: Value) -> Any:
    ((kind, content),) = value.items()
    return Decimal(content) if kind == "N" else set(content) if kind == "SS" else content


def number(amount: Decimal | int) -> Value:
    return {"N": f"{Decimal(amount).normalize():f}"}


class _Tokens:
    def __init__(self, text: str) -> None:
        self.left: list[str] = TOKEN.findall(text)[::-1]

    def take(self) -> str:
        return self.left.pop()

    def skip(self, expected: str) -> bool:
        found = self.left[-1:] == [expected]
        if found:
            self.left.pop()
        return found

    def arguments(self) -> list[str]:
        """Parses a function's arguments, from just after its opening bracket."""
        return [token for token in iter(self.take, ")") if token != ","]


@cache
def condition(text: str) -> Condition:
    tokens = _Tokens(text)
    parsed = _any_of(tokens)
    if tokens.left:
        raise NotImplementedError(text)
    return parsed


def _any_of(tokens: _Tokens) -> Condition:
    first = _all_of(tokens)
    if not tokens.skip("OR"):
        return first
    rest = _any_of(tokens)
    return lambda scope: first(scope) or rest(scope)


def _all_of(tokens: _Tokens) -> Condition:
    first = _test(tokens)
    if not tokens.skip("AND"):
        return first
    rest = _all_of(tokens)
    return lambda scope: first(scope) and rest(scope)


def _test(tokens: _Tokens) -> Condition:
    if tokens.skip("("):
        inner = _any_of(tokens)
        tokens.take()
        return inner
    for function, wanted in (("attribute_exists", True), ("attribute_not_exists", False)):
        if tokens.skip(function) and tokens.skip("("):
            return _exists(tokens.arguments()[0], wanted)
    left, sign, right = _operand(tokens), tokens.take(), _operand(tokens)
    if sign not in ("=", "<>", *_COMPARISONS):
        raise NotImplementedError(sign)
    return lambda scope: _compare(left(scope), sign, right(scope))


def _exists(path: str, wanted: bool) -> Condition:
    return lambda scope: (scope.name(path) in scope.item) == wanted


def _operand(tokens: _Tokens) -> Operand:
    token = tokens.take()
    if not tokens.skip("("):
        return lambda scope: scope.value(token)
    if token != "size":
        raise NotImplementedError(token)
    (path,) = tokens.arguments()
    return lambda scope: (found := scope.value(path)) and number(len(plain(found)))


def _compare(left: Value | None, sign: str, right: Value | None) -> bool:
    if left is None or right is None or left.keys() != right.keys():
        return sign == "<>"
    if sign in _COMPARISONS:
        return bool(_COMPARISONS[sign](plain(left), plain(right)))
    return bool(left == right or plain(left) == plain(right)) == (sign == "=")


@cache
def _actions(text: str) -> list[tuple[str, str, str]]:
    """Parses an update expression into each action's verb, path and operand."""
    tokens, actions = _Tokens(text), []
    while tokens.left:
        if (verb := tokens.take()) not in ("SET", "ADD", "DELETE", "REMOVE"):
            raise NotImplementedError(text)
        more = True
        while more:
            path = tokens.take()
            tokens.skip("=")
            actions.append((verb, path, path if verb == "REMOVE" else tokens.take()))
            more = tokens.skip(",")
    return actions


def updated(text: str, scope: Scope) -> Item:
    item, actions = dict(scope.item), _actions(text)
    if len({scope.name(path) for _, path, _ in actions}) < len(actions):
        raise aws_error("ValidationException", "Two document paths overlap")
    for verb, path, operand in actions:
        name, given = scope.name(path), scope.value(operand)
        if result := _applied(verb, item.pop(name, None), given):
            item[name] = result
    return item


def _applied(verb: str, held: Value | None, given: Value | None) -> Value | None:
    if verb == "REMOVE" or given is None or (verb == "DELETE" and held is None):
        return None
    if verb == "SET" or held is None:
        return given
    if "N" in given:
        return number(plain(held) + plain(given))
    members = plain(held) | plain(given) if verb == "ADD" else plain(held) - plain(given)
    return {"SS": sorted(members)} if members else None
