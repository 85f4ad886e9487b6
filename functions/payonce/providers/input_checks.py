"""Checks a request against a model's schema. jsonschema is slow to import, so import this only to use it.

A false refusal stops work that the vendor would do, so this forgives what vendors forgive: a null, a number
written as text, and a default that breaks the schema's own rules. No message quotes the request's values,
which may be a private preset's.
"""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
from jsonschema import Draft202012Validator, ValidationError, validators

from payonce.core import money, presets
from payonce.core.validation import suggestion
from payonce.core.wording import first_few
from payonce.providers.input_schema import Schema

_MOST_NAMED = 30
_NAME_CHARACTERS = 80
# Where a schema allows other fields, a name is taken for a misspelling only if it is at least this similar to
# one of the schema's own.
_MISSPELT = 0.85
_TYPES = {
    "object": "an object",
    "array": "a list",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "string": "text",
    "null": "null",
}
_BOUNDS = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be more than {}",
    "exclusiveMaximum": "must be less than {}",
    "minLength": "must be at least {} characters",
    "maxLength": "must be at most {} characters",
    "minItems": "must have at least {} items",
    "maxItems": "must have at most {} items",
}
Errors = Iterator[ValidationError]


def problems(schema: Schema, input: Mapping[str, Any]) -> list[str]:
    errors = _Validator(msgspec.to_builtins(schema)).iter_errors(input)
    return list(dict.fromkeys(_sentences(errors)))


def _sentences(errors: Iterable[ValidationError]) -> Iterator[str]:
    for error in errors:
        if error.context:
            yield from _sentences(_of_nearest_option(error.context))
            continue
        bound = _BOUNDS.get(str(error.validator))
        place = ".".join(str(part)[:_NAME_CHARACTERS] for part in error.absolute_path)
        yield f"`{place or 'input'}` {bound.format(error.validator_value) if bound else error.message}"


def _of_nearest_option(errors: list[ValidationError]) -> list[ValidationError]:
    """Returns the errors of the `anyOf` option that was most likely meant.

    That is an option with the value's type, and among those the one with the fewest errors.
    """
    by_option: dict[object, list[ValidationError]] = {}
    for error in errors:
        by_option.setdefault(error.relative_schema_path[0], []).append(error)

    def distance(own: list[ValidationError]) -> tuple[bool, int]:
        return any(error.validator == "type" and not error.relative_path for error in own), len(own)

    return min(by_option.values(), key=distance)


def _properties(validator: Any, fields: dict[str, Any], value: object, schema: dict[str, Any]) -> Errors:
    for name, given in value.items() if isinstance(value, dict) else ():
        if name in fields:
            if given != fields[name].get("default"):
                yield from validator.descend(given, fields[name], path=name)
        elif not (schema.get("additionalProperties") or "anyOf" in schema):
            advice = suggestion(name, fields) or f", whose fields are {_listed(fields)}"
            yield ValidationError(f"is not a field of this model{advice}", path=[name])
        elif difflib.get_close_matches(name, fields, cutoff=_MISSPELT):
            yield ValidationError(f"is not a field of this model{suggestion(name, fields)}", path=[name])


def _required(validator: Any, names: list[str], value: object, schema: dict[str, Any]) -> Errors:
    for name in names if isinstance(value, dict) else ():
        if name not in value and "default" not in schema.get("properties", {}).get(name, {}):  # type: ignore[operator]
            yield ValidationError("is required", path=[name])


def _type(validator: Any, name: str, value: object, schema: dict[str, Any]) -> Errors:
    if value is None or name not in _TYPES or validator.is_type(value, name):
        return
    is_number = money.amount(str(value).removeprefix("-")) is not None
    is_scalar = not isinstance(value, dict | list)
    converts = {"string": is_scalar, "boolean": is_scalar, "number": is_number, "integer": is_number}
    if not converts.get(name):
        yield ValidationError(f"must be {_TYPES[name]}")


def _enum(validator: Any, choices: list[Any], value: Any, schema: dict[str, Any]) -> Errors:
    texts = [presets.as_text(choice) for choice in choices]
    if value is not None and value not in choices and presets.as_text(value) not in texts:
        yield ValidationError(f"must be one of {_listed(texts)}")


def _listed(names: Iterable[str]) -> str:
    return first_few([name[:_NAME_CHARACTERS] for name in names], _MOST_NAMED)


_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    {"properties": _properties, "required": _required, "type": _type, "enum": _enum},
)
