"""Drafts a preset from a model's input schema: a param for each field that a param can fill."""

import re
from dataclasses import dataclass, field
from typing import Any, cast

import msgspec
from msgspec.structs import asdict, replace

import payonce_wire as wire
from payonce.core import limits, presets
from payonce.core.presets import Param
from payonce.providers.input_schema import Schema

_SCALARS = {str: "string", bool: "boolean", int: "integer", float: "number"}
_FILES_IN_A_LIST = 4


@dataclass
class Draft:
    input: dict[str, Any] = field(default_factory=dict)
    params: dict[str, Param] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)  # The vendor describes each param in these words.
    left_out: list[str] = field(default_factory=list)

    def template(self, name: str, schema: Schema, *, required: bool) -> Any:
        """Adds the field's params, and returns its part of the input. None leaves the field out.

        A list or an object is sent even when its blanks have no value, so an optional one is left out, unless
        it is a list of files that may be empty and has none by default.
        """
        schema = _simplest_option(schema)
        required = required and schema.default is None
        if schema.type == "array":
            is_files = schema.items is not None and _simplest_option(schema.items).format == "uri"
            if not (required or (is_files and not (schema.default or schema.min_items))):
                return None
            least = max(schema.min_items or 0, int(required))
            most = min(schema.max_items or _FILES_IN_A_LIST, _FILES_IN_A_LIST) if is_files else 1
            item = schema.items or Schema()
            item = replace(item, description=schema.description or item.description)
            places = range(min(max(least, most), limits.PRESET_FILES))
            return [self.template(name, item, required=place < least) for place in places]
        if schema.type == "object" or schema.properties:
            if not required:
                return None
            inner = {
                key: self.template(f"{name}_{key}", child, required=key in schema.required)
                for key, child in schema.properties.items()
            }
            return {key: value for key, value in inner.items() if value is not None}
        if not required and (schema.format == "password" or self._has_no_room_for(schema)):
            return None
        name = self._free_name(name)
        self.params[name] = _param(schema, required=required)
        if schema.description:
            self.notes[name] = schema.description
        return f"{{{{{name}}}}}"

    def _has_no_room_for(self, schema: Schema) -> bool:
        files = sum(param.type == "file" for param in self.params.values())
        return schema.format == "uri" and files >= limits.PRESET_FILES

    def _free_name(self, field_name: str) -> str:
        stem = re.sub(r"\W|^(?=\d)|^$", "_", field_name, flags=re.ASCII)[:60]
        stem = f"input_{stem}" if stem in presets.RESERVED else stem
        names = (f"{stem}_{number}" if number > 1 else stem for number in range(1, len(self.params) + 2))
        return next(name for name in names if name not in self.params)


def draft(model: wire.ModelDetails) -> Draft:
    schema, made = msgspec.convert(model.schema, Schema), Draft(dict(model.input))
    # The required fields come first.
    fields = {name: Schema() for name in schema.required} | schema.properties
    for name, child in fields.items():
        required = name in schema.required
        if name in model.input or (name in model.leave_out and not required):
            continue
        if (template := made.template(name, child, required=required)) is None:
            made.left_out.append(name)
        else:
            made.input[name] = template
    # A price needs these values, and the vendor does not say what it would choose for them.
    priced = set(re.findall(r"\w+", str([(price["per"], price["by"]) for price in model.prices])))
    for name, param in made.params.items():
        if name in priced and param.optional and param.choices:
            numbers = [choice for choice in param.choices if isinstance(choice, int | float)]
            made.params[name] = replace(param, optional=False, default=min(numbers, default=param.choices[0]))
    return made


def _simplest_option(schema: Schema) -> Schema:
    """Chooses among a field's alternatives: a scalar before a list or object, then the default's type."""
    options = [_simplest_option(option) for option in schema.any_of if option.type != "null"]
    if not options:
        return schema
    usual = _SCALARS.get(type(schema.default))
    best = min(options, key=lambda option: (option.type in ("array", "object"), option.type != usual))
    own = {key: value for key, value in asdict(schema).items() if value != getattr(Schema(), key)}
    return replace(best, **own | {"any_of": []})


def _param(schema: Schema, *, required: bool) -> Param:
    if schema.format == "uri" and not schema.enum:
        return Param("file", optional=not required, label=schema.title)
    sample = next((value for value in (*(schema.enum or ()), schema.default) if value is not None), "")
    kind = schema.type if schema.type in _SCALARS.values() else _SCALARS.get(type(sample), "string")
    if schema.enum and Param(cast(wire.ParamType, kind)).problem(sample):
        kind = _SCALARS.get(type(sample), "string")  # Some schemas say `integer` of choices that are text.
    param = Param(cast(wire.ParamType, kind), label=schema.title)
    if choices := [choice for choice in schema.enum or () if param.problem(choice) is None]:
        param = replace(param, choices=tuple(choices))
    elif kind == "string":
        param = replace(param, max_length=schema.max_length)
    elif kind != "boolean":
        # A param's bounds are inclusive. The check against the schema refuses an excluded bound itself.
        step = int(kind == "integer")
        least = schema.minimum if schema.exclusive_minimum is None else schema.exclusive_minimum + step
        most = schema.maximum if schema.exclusive_maximum is None else schema.exclusive_maximum - step
        param = replace(param, min=least, max=most)
    if schema.default is not None and param.problem(schema.default) is None:
        return replace(param, default=schema.default)
    return replace(param, optional=not required)
