"""Reads TOML tables into typed structs, for payonce.toml and the provider descriptions in it."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin

import msgspec

S = TypeVar("S", bound=msgspec.Struct)

_INVALID: Any = object()


class Validator:
    """A validator that collects every mistake under its key.

    msgspec alone would stop at the first mistake, so this goes key by key. `checks` has a further check for
    any type, which returns what is wrong with a value or None.
    """

    def __init__(self, checks: Mapping[Any, Callable[[Any], str | None]] = {}) -> None:
        self.problems: list[str] = []
        self._checks = checks

    def section(self, path: str, value: object, shape: type[S], neighbours: Iterable[str] = ()) -> S | None:
        """Returns the table as a struct, or None if a value is wrong or missing.

        An unknown key is reported and left out. `neighbours` are keys that the caller has taken out of the
        table, which a misspelt key may have been meant for.
        """
        fields = _fields(shape)
        table = self.known(f"{path}.", self.table(path, value), [*fields, *neighbours])
        values = {key: self._value(f"{path}.{key}", table[key], fields[key].type) for key in table}
        missing = [key for key, field in fields.items() if field.required and key not in table]
        if isinstance(value, dict):
            self.problems.extend(f"{path}.{key}: is required" for key in missing)
        if missing or _INVALID in values.values():
            return None
        try:
            return shape(**values)
        except ValueError as error:  # The struct's own `__post_init__` raised this error.
            self.problems.append(f"{path}: {error}")
            return None

    def table(self, path: str, value: object) -> dict[str, Any]:
        if isinstance(value, dict):
            return value
        self.problems.append(f"{path}: must be a table")
        return {}

    def known(self, prefix: str, table: dict[str, Any], keys: list[str]) -> dict[str, Any]:
        for key in table:
            if key not in keys:
                advice = suggestion(key, keys) or f"; the settings here are {', '.join(keys)}"
                self.problems.append(f"{prefix}{key}: unknown setting{advice}")
        return {key: value for key, value in table.items() if key in keys}

    def _value(self, path: str, value: object, kind: Any) -> Any:
        is_union = get_origin(kind) in (Union, UnionType)
        options = [option for option in get_args(kind) if option is not NoneType] if is_union else [kind]
        shape = next((it for it in options if isinstance(it, type) and issubclass(it, msgspec.Struct)), None)
        if shape and isinstance(value, dict):
            return self.section(path, value, shape) or _INVALID
        container = get_origin(options[0]) if len(options) == 1 else None
        if container is dict and isinstance(value, dict):
            item_kind = get_args(options[0])[1]
            table = {key: self._value(f"{path}.{key}", item, item_kind) for key, item in value.items()}
            return _INVALID if _INVALID in table.values() else table
        if container is tuple:
            if not isinstance(value, list | tuple):
                return self._refuse(path, "must be a list, in square brackets")
            item_kind = get_args(options[0])[0]
            items = tuple(self._value(f"{path}[{at}]", item, item_kind) for at, item in enumerate(value))
            return _INVALID if _INVALID in items else items
        try:
            converted = msgspec.convert(value, kind)
        except msgspec.ValidationError as error:
            choices = [choice for it in options for choice in get_args(it) if isinstance(choice, str)]
            text, _, where = str(error).partition(" - at `$")
            expected = text[0].lower() + text[1:].replace(" | null", "").replace("`object`", "a table")
            problem = f"must be one of {', '.join(choices)}" if choices else expected
            return self._refuse(path + where.rstrip("`"), problem)
        check = self._checks.get(options[0])
        return self._refuse(path, wrong) if check and (wrong := check(converted)) else converted

    def _refuse(self, path: str, problem: str) -> Any:
        self.problems.append(f"{path}: {problem}")
        return _INVALID


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Returns the end of a message that names the choice closest to a misspelt word, if any is close."""
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f"; did you mean {close[0]}?" if close else ""


@cache
def _fields(shape: type[msgspec.Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.name: field for field in msgspec.structs.fields(shape)}
