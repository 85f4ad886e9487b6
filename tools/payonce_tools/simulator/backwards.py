"""JMESPath backwards: builds a document in which an expression finds a given value."""

from typing import Any

import jmespath

Path = list[str | int]


def field_path(expression: str | None) -> Path | None:
    """Returns the keys and indexes that an expression follows, or None if it is not such a path."""
    return _steps(jmespath.compile(expression).parsed) if expression else None


def header_name(expression: str | None) -> str | None:
    """Returns the x of `header('x')`."""
    node: Any = jmespath.compile(expression).parsed if expression else {}
    if (node.get("type"), node.get("value")) != ("function_expression", "header"):
        return None
    return str(node["children"][0].get("value")).lower()


def _steps(node: Any) -> Path | None:
    kind, children = node["type"], node["children"]
    if kind in ("identity", "current"):
        return []
    if kind in ("field", "index"):
        return [node["value"]]
    of_several = kind in ("or_expression", "multi_select_dict", "key_val_pair", "flatten")
    if of_several or (kind, node.get("value")) == ("function_expression", "not_null"):
        return _steps(children[0])
    if kind == "function_expression" and node["value"] == "links":
        inner = _steps(children[0])
        return None if inner is None else [*inner, "url"]
    if kind not in ("subexpression", "index_expression", "projection"):
        return None
    path: Path = []
    for index, child in enumerate(children):
        if (steps := _steps(child)) is None:
            return None
        path += [0, *steps] if kind == "projection" and index else steps
    return path


def put(body: dict[str, Any], expression: str | None, value: object, root: str | None = None) -> None:
    if (path := field_path(expression)) is not None:
        _merge(body, [*(field_path(root) or []), *path], value)


def _merge(place: Any, path: Path, value: object) -> Any:
    if not path:
        if isinstance(place, dict) and isinstance(value, dict):
            place.update(value)
            return place
        return value
    step, rest = path[0], path[1:]
    if isinstance(step, int):
        place = place if isinstance(place, list) else []
        place += [None] * (max(step + 1, -step) - len(place))
        place[step] = _merge(place[step], rest, value)
    else:
        place = place if isinstance(place, dict) else {}
        place[step] = _merge(place.get(step), rest, value)
    return place


def _comparison(condition: str | None, root: str | None) -> tuple[Path, str, Any] | None:
    """Returns the path, operator and value of a condition such as `path == literal`, or else None."""
    node: Any = jmespath.compile(condition).parsed if condition else {"type": None}
    while node["type"] == "or_expression":
        node = node["children"][0]
    if node["type"] != "comparator" or node["children"][1]["type"] != "literal":
        return None
    path = _steps(node["children"][0])
    return ([*(field_path(root) or []), *path], node["value"], node["children"][1]["value"]) if path else None


def satisfy(body: dict[str, Any], condition: str | None, root: str | None) -> bool:
    """Sets a value that makes the condition hold, and returns False if it cannot tell which."""
    comparison = _comparison(condition, root)
    if comparison is None and field_path(condition):
        put(body, condition, "simulated_error", root)
        return True
    if comparison is None or comparison[1] not in ("eq", "ne"):
        return False
    path, operator, value = comparison
    _merge(body, path, value if operator == "eq" else "simulated_error")
    return True


def keep_healthy(body: dict[str, Any], error_condition: str | None, root: str | None) -> None:
    """Sets values that keep an error condition such as "code != `0`" from holding."""
    if (comparison := _comparison(error_condition, root)) and comparison[1] == "ne":
        _merge(body, comparison[0], comparison[2])
