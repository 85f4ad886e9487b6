"""Reading the shapes that vendors' schemas have, checking inputs by them, and drafting presets of them."""

import tomllib

import msgspec
import pytest

import payonce_wire as wire
from payonce.config.load import parse_config
from payonce.core import presets
from payonce.core.errors import ConfigError
from payonce.providers import input_checks, input_schema
from payonce_tools.catalog import config_text
from payonce_tools.catalog.draft import draft

SIZE = {"type": "object", "properties": {"width": {"type": "integer", "maximum": 2048}}}
TREE = {"type": "object", "properties": {"left": {"$ref": "#/defs/Tree"}, "right": {"$ref": "#/defs/Tree"}}}
DOCUMENT = {"defs": {"Size": SIZE, "Tree": TREE, "Seconds": {"type": "string", "enum": ["5", "10"]}}}
FIELDS = {
    "prompt": {"type": "string", "maxLength": 9, "pattern": "^(a+)+$"},
    "seconds": {"allOf": [{"$ref": "#/defs/Seconds"}], "default": "5"},
    "size": {"anyOf": [{"$ref": "#/defs/Size"}, {"type": "string", "enum": ["square", "wide"]}]},
    "seed": {"anyOf": [{"type": "integer", "minimum": 0}, {"type": "null"}], "default": -1},
    "strength": {"type": ["number", "null"], "minimum": 0, "exclusiveMinimum": True},
    "loras": {"type": "array", "maxItems": 1, "items": {"required": ["path"], "properties": {"path": {}}}},
    "tree": {"$ref": "#/defs/Tree"},
    "elsewhere": {"$ref": "https://schemas.invalid/elsewhere.json"},
    "odd": {"type": "integer", "minimum": "low"},
}


def read(fields, *required):
    return input_schema.read({"properties": fields, "required": list(required)}, DOCUMENT, "image_urls?$")


def preset_of(fields, *required, title=None):
    schema = msgspec.to_builtins(read(fields, *required))
    model = wire.ModelDetails("a/b", title, None, None, False, "a/b", {}, schema, ("sync_mode",), {}, ())
    text = config_text.preset_text("new", "fal", model, draft(model))
    return parse_config(tomllib.loads(text)).presets["new"]


@pytest.mark.parametrize(
    ("input", "problem"),
    [
        ({"seconds": 10, "strength": "0.5", "size": None, "seed": -1}, None),
        ({"size": {"width": 512}, "elsewhere": [1], "odd": "x", "tree": {"left": {"left": {}}}}, None),
        ({"seconds": "7"}, "`seconds` must be one of 5, 10"),
        ({"size": "tall"}, "`size` must be one of square, wide"),
        ({"size": {"width": 4096}}, "`size.width` must be at most 2048"),
        ({"size": {"widht": 1}}, "`size.widht` is not a field of this model; did you mean width?"),
        ({"seed": -2}, "`seed` must be at least 0"),
        ({"seed": "many"}, "`seed` must be a whole number"),
        ({"strength": 0}, "`strength` must be more than 0"),
        ({"prompt": "a long secret"}, "`prompt` must be at most 9 characters"),
        ({"loras": [{}]}, "`loras.0.path` is required"),
        ({"loras": "one"}, "`loras` must be a list"),
    ],
)
def test_an_input_is_checked_as_the_vendor_would(input, problem):
    found = input_checks.problems(read(FIELDS, "prompt"), {"prompt": "fox", **input})
    assert found == ([problem] if problem else [])


def test_each_kind_of_field_becomes_the_param_that_can_fill_it():
    more = {
        "image_urls": {"type": "array", "maxItems": 2, "items": {"type": "string"}},
        "voice": {"type": "object", "required": ["id"], "properties": {"id": {"type": "string"}}},
        "key": {"type": "boolean", "default": False},
        "token": {"type": "string", "format": "password"},
        "sync_mode": {"type": "boolean"},
    }
    preset = preset_of(FIELDS | more, "prompt", "image_urls", "voice")
    assert msgspec.to_builtins(preset.params) == {
        "prompt": {"type": "string", "max_length": 9},
        "seconds": {"type": "string", "default": "5", "choices": ("5", "10")},
        "size": {"type": "string", "optional": True, "choices": ("square", "wide")},
        "seed": {"type": "integer", "optional": True, "min": 0},
        "strength": {"type": "number", "optional": True, "min": 0},
        "elsewhere": {"type": "string", "optional": True},
        "odd": {"type": "string", "optional": True},
        "image_urls": {"type": "file"},
        "image_urls_2": {"type": "file", "optional": True},
        "voice_id": {"type": "string"},
        "input_key": {"type": "boolean", "default": False},
    }
    values = presets.values(preset, {"prompt": "fox", "image_urls": "up", "voice_id": "v"})
    sent = {"prompt": "fox", "image_urls": ["up"], "voice": {"id": "v"}, "seconds": "5", "key": False}
    assert presets.fill(preset.input, values) == sent


def test_an_optional_list_of_files_is_offered_if_it_may_be_empty():
    files = {"type": "array", "maxItems": 2, "items": {"type": "string"}}
    fields = {
        "image_urls": files,
        "ref_image_urls": {"anyOf": [files, {"type": "null"}]},
        "one_or_more_image_urls": files | {"minItems": 1},
        "preset_image_urls": files | {"default": ["https://example.com/a.png"]},
    }
    preset = preset_of(fields)
    assert list(preset.params) == ["image_urls", "image_urls_2", "ref_image_urls", "ref_image_urls_2"]
    assert presets.fill(preset.input, {"image_urls": "up"}) == {"image_urls": ["up"], "ref_image_urls": []}


def test_a_long_description_is_cut_between_words():
    assert (
        read({"prompt": {"description": "acronyms " * 50}}).properties["prompt"].description.endswith("ms...")
    )


def test_a_vendors_text_stays_text():
    text = '"""\'\\\n[caps.deployment]\r\x1b[2J\x7f\u202e {{prompt}} \U0001f98a'
    field = {"type": "string", "default": text, "enum": [text], "description": text}
    preset = preset_of({text: field, "prompt": {"type": "string"}}, title=text)
    assert preset.title == text
    assert presets.fill(preset.input, presets.values(preset, {"prompt": "fox"})) == {
        text: text,
        "prompt": "fox",
    }


def test_mistakes_in_a_catalog_are_named():
    catalog = {"search": [{"path": "/models/{model}"}], "units": [{"pattern": "seconds", "by": "size"}]}
    with pytest.raises(ConfigError) as raised:
        parse_config({"providers": {"fal": {"catalog": catalog}}})
    assert [problem.partition(":")[0] for problem in raised.value.problems] == [
        f"providers.fal.catalog.{key}" for key in ("search[0].path", "search[0].name", "units[0].by")
    ]


def test_a_provider_that_is_pointed_elsewhere_takes_its_catalogue_along():
    description = (
        parse_config({"providers": {"fal": {"base_url": "http://127.0.0.1:9"}}}).providers["fal"].description
    )
    assert "fal.ai" not in repr(description.catalog)
