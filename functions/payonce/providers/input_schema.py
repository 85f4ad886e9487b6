"""The part of a model's JSON Schema that payonce uses, with its references resolved.

A vendor's schema is data from outside. What is kept of it is bounded, and has no link to follow and no
regular expression to run.
"""

import re
import textwrap
from typing import Any

import msgspec
from msgspec import Struct

_DEPTH = 12
_MOST_NODES = 2000
_TEXT_CHARACTERS = 200
_NESTED = ("properties", "items", "anyOf")


class Schema(Struct, frozen=True, omit_defaults=True, rename="camel"):
    type: str | None = None
    title: str | None = None
    description: str | None = None
    format: str | None = None  # A file is `uri`, and a secret is `password`.
    default: Any = None
    enum: list[Any] | None = None
    minimum: int | float | None = None
    maximum: int | float | None = None
    exclusive_minimum: int | float | None = None
    exclusive_maximum: int | float | None = None
    min_length: int | None = None
    max_length: int | None = None
    min_items: int | None = None
    max_items: int | None = None
    items: "Schema | None" = None
    properties: "dict[str, Schema]" = {}
    required: list[str] = []
    additional_properties: bool = False
    any_of: "list[Schema]" = []

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: field.default for name, field in self.properties.items() if field.default is not None}


def read(schema: object, document: object, file_fields: str | None = None) -> Schema | None:
    """Returns None unless the schema lists fields. References are looked up in `document`."""
    found = _SchemaReader(document, file_fields).read(schema, "", ())
    return found if found.properties else None


class _SchemaReader:
    """A reader that turns whatever it cannot understand into the empty schema, which refuses nothing."""

    def __init__(self, document: object, file_fields: str | None) -> None:
        self._document = document
        self._file_fields = file_fields
        self._nodes_left = _MOST_NODES

    def read(self, given: object, name: str, within: tuple[object, ...]) -> Schema:
        """Converts one JSON Schema, and those inside it, to a `Schema`.

        `within` has the properties of each schema that this one is inside.
        """
        node = self._merged(given, len(within))
        properties, branches = node.get("properties"), node.get("anyOf", node.get("oneOf"))
        plain = {key: value for key, value in _in_one_dialect(node).items() if key not in _NESTED}
        if plain.get("type") == "string" and self._file_fields and re.search(self._file_fields, name):
            plain["format"] = "uri"
        try:
            schema = msgspec.convert(plain, Schema)
        except msgspec.ValidationError:
            return Schema()
        fields = properties if isinstance(properties, dict) else {}
        if any(fields is outer for outer in within):
            return Schema()  # The schema contains itself.
        within = (*within, fields)
        options = branches if isinstance(branches, list) else []
        return msgspec.structs.replace(
            schema,
            properties={key: self.read(field, key, within) for key, field in fields.items()},
            items=self.read(node["items"], name, within) if "items" in node else None,
            any_of=[self.read(option, name, within) for option in options],
        )

    def _merged(self, node: object, depth: int) -> dict[str, Any]:
        """Returns the node with whatever its `$ref` and `allOf` add to it."""
        self._nodes_left -= 1
        if not isinstance(node, dict) or depth > _DEPTH or self._nodes_left < 0:
            return {}
        parts = [self._target(node["$ref"])] if "$ref" in node else []
        parts += node["allOf"] if isinstance(node.get("allOf"), list) else []
        merged: dict[str, Any] = {}
        for part in (*(self._merged(part, depth + 1) for part in parts), node):
            if isinstance(merged.get("properties"), dict) and isinstance(part.get("properties"), dict):
                part = {**part, "properties": merged["properties"] | part["properties"]}
            merged |= {key: value for key, value in part.items() if value is not None}
        return merged

    def _target(self, reference: object) -> object:
        if not (isinstance(reference, str) and reference.startswith("#/")):
            return None
        found = self._document
        for key in reference.split("/")[1:]:
            found = found.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
        return found


def _in_one_dialect(node: dict[str, Any]) -> dict[str, Any]:
    """Smooths over the differences between OpenAPI 3.0 and the drafts of JSON Schema."""
    node = dict(node)
    if isinstance(types := node.get("type"), list):
        others = [name for name in types if name != "null"]
        node["type"] = others[0] if len(others) == 1 else None
    if "const" in node:
        node["enum"] = [node["const"]]
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(exclusive), bool):
            node[exclusive] = node.pop(bound, None) if node[exclusive] else None
    for key in ("title", "description"):
        text = node.get(key)
        node[key] = (
            textwrap.shorten(text, _TEXT_CHARACTERS, placeholder="...") if isinstance(text, str) else None
        )
    if not isinstance(node.get("required"), list):
        node["required"] = []
    node["enum"] = node.get("enum") or None
    node["additionalProperties"] = node.get("additionalProperties", False) is not False
    return node
