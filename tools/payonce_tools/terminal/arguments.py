"""Turns what was typed into a request's values: JSON objects, a preset's params, and tags."""

import json
import math
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from payonce.core import shell
from payonce.core import tags as tag_rules
from payonce.core.errors import Rejected
from payonce_client import Param
from payonce_tools.terminal.exits import misuse

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_EXPECTED = {"integer": "a whole number", "number": "a number such as 1.5", "boolean": "true or false"}


def refuse_empty(values: Mapping[str, object]) -> None:
    """Refuses empty text, given each value by the name that the help has for it.

    It may be a script's unset variable, and read as absent it would widen what is canceled or paid for.
    """
    for name, value in values.items():
        if isinstance(value, str) and not value.strip():
            raise misuse(f"{name} is empty.")


def json_object(flag: str, given: str | None) -> dict[str, Any] | None:
    """Reads an option's JSON object, which is given as it is, as @FILE, or as - for standard input."""
    if given is None:
        return None
    source: str | bytes = given
    if given == "-":
        source = sys.stdin.buffer.read()
    elif given.startswith("@"):
        source = Path(given[1:]).expanduser().read_bytes()
    try:
        value = json.loads(source, object_pairs_hook=_without_repeats)
    except UnicodeError:
        raise misuse(f"{flag} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        hint = """Give the JSON itself, as in '{"prompt": "a cat"}', or '@FILE', or - for standard input."""
        if shell.is_powershell():
            hint = "PowerShell may drop an argument's double quotes. Give '@FILE', or pipe the JSON to -."
        strict = "JSON allows no comments, code fences, single quotes or trailing commas."
        raise misuse(f"{flag} is not valid JSON: {error}.", strict, hint) from None
    if not isinstance(value, dict):
        raise misuse(f"{flag} must be a JSON object, in braces.")
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f"{name!r} is given twice")
        found[name] = value
    return found


def parameters(pairs: Sequence[str], declared: Mapping[str, Param]) -> dict[str, Any]:
    """Parses each NAME=VALUE as its declared type, so that a prompt of "007" stays text.

    A file becomes a Path.
    """
    values: dict[str, Any] = {}
    for pair in pairs:
        name, equals, written = pair.partition("=")
        if not (name and equals):
            raise misuse(f"--param takes NAME=VALUE, not {pair!r}.")
        if name in values:
            raise misuse(f"--param {name} is given twice.")
        # The API refuses an unknown name, and lists the known ones.
        values[name] = _typed(name, written, declared[name].type) if name in declared else written
    return values


def tags(pairs: Sequence[str] | None, *, batch: str | None = None) -> dict[str, str] | None:
    """Parses each NAME=VALUE. `batch` is a sheet's name or path, and adds the tag that its jobs have."""
    found = {} if batch is None else {tag_rules.BATCH: tag_rules.of_sheet(Path(batch).name)}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise misuse(f"--tag takes NAME=VALUE, not {pair!r}.")
        if name in found:
            raise misuse(f"The tag {name} is given twice.")
        found[name] = value
    try:
        tag_rules.check(found)
    except Rejected as error:
        raise misuse(error.message) from None
    return found or None


def _typed(name: str, written: str, kind: str) -> object:
    if kind == "file":
        if written.startswith(("http://", "https://")):
            advice = 'To give URLs, change its type to "string" in payonce.toml.'
            raise misuse(f"--param {name} takes a file's path, and not a URL. {advice}")
        return Path(written).expanduser()
    if kind not in _EXPECTED:
        return written
    word = written.strip().lower()
    if kind == "boolean" and word in _BOOLEANS:
        return _BOOLEANS[word]
    if kind != "boolean" and _INTEGER.fullmatch(word):
        return int(word)
    if kind == "number" and _NUMBER.fullmatch(word) and math.isfinite(float(word)):
        return float(word)
    raise misuse(f"--param {name} must be {_EXPECTED[kind]}, not {written!r}.")
