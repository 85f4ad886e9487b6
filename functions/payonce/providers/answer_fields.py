"""Which fields a text model's output can have, so that a chain's mistake is found before a step is paid."""

from collections.abc import Sequence
from typing import Any

from payonce.core.presets import Preset, type_fits
from payonce.core.validation import suggestion
from payonce.providers import expressions, routes
from payonce.providers.schema import Description


def problem(description: Description, preset: Preset, path: Sequence[str], wanted_type: str) -> str | None:
    """Says why the preset's output can have no value of this type at the path, as the end of a sentence."""
    submit = routes.for_endpoint(description, preset.endpoint or description.default_endpoint).submit
    if submit.is_file:
        return "names an output, and that step gives only a file"
    if not submit.text or (names := expressions.field_names(submit.output)) is None:
        return None
    asked = expressions.evaluate(submit.json_schema, preset.input)
    known = {"text": {"type": "string"}, "json": asked}
    schema: Any = {"type": "object", "properties": {name: known.get(name) for name in names}}
    if path and path[0] in _properties(asked) and path[0] not in names:
        return f"is not in that step's output; the answer's fields are under json, as in json.{path[0]}"
    for name in path:
        if not isinstance(schema, dict):
            return None
        if schema.get("type") == "array" and name.isdecimal():
            schema = schema.get("items")
        elif name in (fields := _properties(schema)):
            schema = fields[name]
        elif fields and not schema.get("additionalProperties"):
            advice = suggestion(name, fields) or f"; it has {', '.join(fields)}"
            return f"names {name}, which that step's answer does not have{advice}"
        else:
            return None
    found = schema.get("type") if isinstance(schema, dict) else None
    if found in ("object", "array"):
        return f"is a whole {found}; name one text or number in it"
    if isinstance(found, str) and not type_fits(found, wanted_type):
        return f"has the type {found}, and the param has the type {wanted_type}"
    return None


def _properties(schema: object) -> dict[str, Any]:
    fields = schema.get("properties") if isinstance(schema, dict) else None
    return fields if isinstance(fields, dict) else {}
