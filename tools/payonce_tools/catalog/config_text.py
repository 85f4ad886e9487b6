"""Writes a drafted preset as TOML, and appends it to payonce.toml without changing a byte of the rest."""

import codecs
import re
import stat
import textwrap
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

import payonce_wire as wire
from payonce.config.load import parse_config
from payonce.config.prices import Price
from payonce.core import limits
from payonce.core.errors import ConfigError
from payonce_client import whole_files
from payonce_tools.catalog.draft import Draft
from payonce_tools.terminal import output
from payonce_wire import media_types

_UTF_16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_COMMENT_WIDTH = 110


def preset_text(name: str, provider: str, model: wire.ModelDetails, draft: Draft) -> str:
    head = {"title": model.title, "provider": provider, "endpoint": model.endpoint}
    lines = [f"[presets.{_key(name)}]", *_pairs(head), "", f"[presets.{_key(name)}.input]"]
    lines += _pairs(draft.input)
    if draft.left_out:
        lines += _comment(f"The model also takes: {', '.join(draft.left_out)}")
    lines += ["", f"[presets.{_key(name)}.params]"]
    for param_name, param in draft.params.items():
        lines += _comment(draft.notes.get(param_name, ""))
        lines += _pairs({param_name: msgspec.to_builtins(param)})
    return "\n".join(lines) + "\n"


def prices_text(provider: str, model: wire.ModelDetails, known: tuple[Price, ...]) -> str:
    """Writes the model's prices, except those that the file has from an earlier preset of that model."""
    undated = [msgspec.structs.replace(price, as_of=None) for price in known]
    usual = msgspec.to_builtins(Price(usd=None))
    lines = []
    for price in model.prices:
        if msgspec.convert(price | {"as_of": None}, Price) not in undated:
            given = {key: value for key, value in price.items() if value and value != usual.get(key)}
            lines += ["", f"[[prices.{_key(provider)}]]", *_pairs(given)]
    return "".join(f"{line}\n" for line in lines)


def append(path: Path, text: str) -> None:
    """Appends the text in the file's own encoding, or raises ConfigError if the file would not be valid."""
    path = path.resolve()  # A link to the file stays a link.
    before = path.read_bytes()
    old = before.decode(media_types.unicode_encoding(before))
    gap = "" if not old else "\n" if old.endswith("\n") else "\n\n"
    added = (gap + text).replace("\n", "\r\n" if "\r\n" in old else "\n")
    after = before + added.encode(_UTF_16.get(before[:2], "utf-8"))
    if len(after) > limits.CONFIG_BYTES:
        raise ConfigError(f"it would be over the limit of {limits.CONFIG_BYTES // limits.MB} MB")
    try:
        parse_config(tomllib.loads(old + added))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{error}. A table that is written inline cannot be added to.") from None
    mode = stat.S_IMODE(path.stat().st_mode)
    whole_files.write(path, after, mode)
    path.chmod(mode)


def _pairs(table: Mapping[str, Any]) -> Iterator[str]:
    return (f"{_key(key)} = {_value(value)}" for key, value in table.items() if value is not None)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _value(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_pairs(value))} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(_value(item) for item in value if item is not None)}]"
    return output.plain_json(value)  # JSON's scalars and escapes are also TOML's.


def _comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(output.plain(text), _COMMENT_WIDTH)]
