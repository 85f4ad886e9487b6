"""Writes the JavaScript client's replies.d.ts from the types in payonce_wire. `make format` runs this."""

import inspect
import json
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import msgspec

import payonce_wire as wire

TARGET = Path(__file__).parents[1] / "clients/payonce_browser/replies.d.ts"

# The JavaScript client's methods return these. The types inside them are found from here.
_REPLIES = (
    *(wire.StartedJob, wire.CanceledJob, wire.ErasedJob, wire.JobPage, wire.Preview, wire.Plan),
    *(wire.Batch, wire.Report, wire.Identity, wire.Token, wire.Erasure, wire.Pick),
)
# TypeScript programs already know these types by other names than Python programs do.
_NAMES = {
    "Amounts": "Spend",
    "CanceledJob": "CancelResult",
    "Estimate": "Price",
    "Pick": "PickResult",  # TypeScript has a `Pick` of its own.
    "Preview": "LinkPreview",
    "Report": "SpendReport",
    "ReportTotal": "SpendTotal",
    "Request": "AskedFor",
    "ResultFile": "JobFile",
}
_PLAIN_TYPES = {"integer": "number", "object": "Record<string, unknown>"}
_WIDTH = 110


def declarations() -> str:
    _, schemas = msgspec.json.schema_components(_REPLIES, ref_template="{name}")
    parts = [
        "// Generated from clients/payonce_wire by `make format`. Do not edit it.",
        f"export type Status =\n  {_literals(get_args(wire.Status))};",
        *("\n".join(_interface(getattr(wire, name), schemas[name])) for name in sorted(schemas)),
    ]
    return "\n\n".join(parts) + "\n"


def _interface(model: type[wire.Model], schema: dict[str, Any]) -> Iterator[str]:
    parent: Any = model.__base__
    extends = "" if parent is wire.Model else f" extends {_name(parent.__name__)}"
    comments = {
        field: comment.replace("#", "")
        for comment, field in re.findall(r"((?: +# .*\n)+) +(\w+):", inspect.getsource(model))
    }
    yield from _comment(model.__doc__, "")
    yield f"export interface {_name(model.__name__)}{extends} {{"
    for field, field_schema in schema["properties"].items():
        if field in parent.__struct_fields__:
            continue
        is_optional, field_type = field not in schema["required"], _type(field_schema)
        if is_optional and model.__struct_config__.omit_defaults:  # It is left out in place of being null.
            field_type = field_type.removesuffix(" | null")
        yield from _comment(comments.get(field), "  ")
        yield f"  {field}{'?' * is_optional}: {field_type};"
    yield "}"


def _type(schema: dict[str, Any]) -> str:
    match schema:
        case {"$ref": name}:
            return _name(name)
        case {"anyOf": options}:
            return " | ".join(sorted(map(_type, options), key="null".__eq__))
        case {"enum": values}:
            return "Status" if tuple(values) == get_args(wire.Status) else _literals(values)
        case {"items": item}:
            return f"{_type(item)}[]"
        case {"additionalProperties": value}:
            return f"Record<string, {_type(value)}>"
        case {"type": str(name)}:
            return _PLAIN_TYPES.get(name, name)
        case {"type": names}:
            return " | ".join(_PLAIN_TYPES.get(name, name) for name in names)
    return "unknown"


def _name(python_name: str) -> str:
    return _NAMES.get(python_name, python_name)


def _literals(values: tuple[str, ...]) -> str:
    return " | ".join(map(json.dumps, values))


def _comment(text: str | None, indent: str) -> list[str]:
    lines = textwrap.wrap(" ".join((text or "").split()), _WIDTH - len(f"{indent}/**  */"))
    if len(lines) > 1:
        return [f"{indent}/**", *(f"{indent} * {line}" for line in lines), f"{indent} */"]
    return [f"{indent}/** {line} */" for line in lines]


if __name__ == "__main__":
    TARGET.write_text(declarations(), encoding="utf-8")
