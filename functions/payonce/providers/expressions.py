"""JMESPath, with some functions of our own. docs/reference/descriptions.md lists them.

Checking an expression needs jmespath's syntax tree and its FUNCTION_TABLE. Neither is public, so
pyproject.toml bounds its version.
"""

import difflib
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import jmespath
from jmespath import functions
from jmespath.exceptions import JMESPathError

from payonce.core import json_text, limits, strict_json
from payonce.core.wording import counted
from payonce.providers import files

_SEARCHED_CHARACTERS = 4000
_TOO_DEEP = f"the expression is nested more than {limits.CONFIG_DEPTH} levels deep"


class Bodies(NamedTuple):
    """What `request()` and `response_text()` give."""

    request: object = None
    response: bytes = b""


_NO_BODIES = Bodies()


class _Functions(functions.Functions):
    def __init__(self, status: int | None, headers: Mapping[str, str], bodies: Bodies) -> None:
        self._status = status
        self._headers = headers
        self._bodies = bodies

    @functions.signature()
    def _func_request(self) -> object:
        return self._bodies.request

    @functions.signature()
    def _func_response_text(self) -> str:
        return self._bodies.response.decode("utf-8-sig", "replace")

    @functions.signature({"types": ["number", "null"]}, {"types": ["array"]})
    def _func_subtract(self, total: float | None, parts: list[float | None]) -> float | None:
        return None if total is None else total - sum(filter(None, parts))

    @functions.signature()
    def _func_http_status(self) -> int | None:
        return self._status

    @functions.signature({"types": ["string"]})
    def _func_header(self, name: str) -> str | None:
        return self._headers.get(name.lower())

    @functions.signature({"types": []})
    def _func_links(self, value: object) -> list[Any]:
        return list(files.links_in(value))

    @functions.signature({"types": []})
    def _func_from_json(self, text: object) -> Any:
        return json_text.parse(text)

    @functions.signature({"types": []}, {"types": ["string"]})
    def _func_last_match(self, text: object, pattern: str) -> Any:
        found = re.findall(pattern, text[-_SEARCHED_CHARACTERS:]) if isinstance(text, str) else []
        return found[-1] if found else None


def evaluate(
    expression: str | None,
    data: object,
    status: int | None = None,
    headers: Mapping[str, str] | None = None,
    bodies: Bodies = _NO_BODIES,
) -> Any:
    """Returns the expression's value, or None if the data has a shape that it cannot work on."""
    if not expression:
        return None
    options = jmespath.Options(custom_functions=_Functions(status, headers or {}, bodies))
    try:
        return jmespath.search(expression, data, options)
    except (ValueError, TypeError, ArithmeticError, RecursionError, re.error):
        return None


def field_names(expression: str | None) -> list[str] | None:
    """Returns the names of the object that the expression ends by building, or None if it builds none."""
    node: Any = jmespath.compile(expression or "@").parsed
    while node["type"] in ("pipe", "subexpression", "and_expression"):
        node = node["children"][-1]
    return [pair["value"] for pair in node["children"]] if node["type"] == "multi_select_dict" else None


def is_true(value: object) -> bool:
    """Whether JMESPath counts the value as true. Unlike Python, it counts 0 as true."""
    return not (value is None or value is False or value in ("", [], {}))


@lru_cache(1024)  # Descriptions have most of their expressions in common.
def problem(expression: str) -> str | None:
    try:
        tree = jmespath.compile(expression).parsed
    except JMESPathError as error:
        reason = str(error).splitlines()[0].removesuffix(", for expression:").rstrip(":")
        advice = "; write numbers in backticks, as in `400`" if re.search(r"[=<>]\s*-?\d", expression) else ""
        return f"{expression!r} is not valid JMESPath ({reason}){advice}"
    except RecursionError:
        return _TOO_DEEP
    except ValueError:  # Python limits the digits of an integer.
        return "the expression has a number with thousands of digits"
    for node, depth in _nodes(tree):
        if depth > limits.CONFIG_DEPTH:
            return _TOO_DEEP
        if node["type"] == "literal" and strict_json.is_deeper(node["value"], limits.CONFIG_DEPTH):
            return _TOO_DEEP
        if node["type"] == "function_expression" and (found := _call_problem(node)):
            return found
        if node["type"] == "comparator" and (found := _comparison_problem(node, expression)):
            return found
    return None


def _nodes(node: Any, depth: int = 1) -> Iterator[tuple[dict[str, Any], int]]:
    if isinstance(node, dict):
        yield node, depth
        for child in node["children"]:
            yield from _nodes(child, depth + 1)


def _call_problem(node: dict[str, Any]) -> str | None:
    name, arguments = node["value"], node["children"]
    table: dict[str, Any] = vars(_Functions)["FUNCTION_TABLE"]
    if name not in table:
        nearest = difflib.get_close_matches(name, table, n=1)
        return f"unknown function {name}()" + (f"; did you mean {nearest[0]}()?" if nearest else "")
    wanted = table[name]["signature"]
    variadic = bool(wanted and wanted[-1].get("variadic"))
    if len(arguments) < len(wanted) or (len(arguments) > len(wanted) and not variadic):
        return f"{name}() takes {counted(len(wanted), 'argument')}, not {len(arguments)}"
    if name == "last_match" and arguments[1]["type"] == "literal":
        try:
            re.compile(str(arguments[1]["value"]))
        except (re.error, RecursionError, OverflowError, ValueError) as error:
            return f"last_match() needs a regular expression: {error}"
    return None


def _comparison_problem(node: dict[str, Any], expression: str) -> str | None:
    """Says what is wrong with a comparison that names a field where it means a literal.

    `a == "x"` and `a == true` compare with a missing field, so they hold whenever `a` is missing too.
    """
    right = node["children"][1]
    if right["type"] != "field":
        return None
    name = right["value"]
    if name in ("true", "false", "null"):
        return f"{name} names a field here; write `{name}` in backticks"
    if f'"{name}"' in expression:
        return f"\"{name}\" names a field here; write text in single quotes, as '{name}'"
    return None
