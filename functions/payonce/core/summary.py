"""One line that tells a request from the others in a list."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from payonce.core import presets
from payonce.core.job import InputFile
from payonce.core.request import Order
from payonce.core.wording import shortened

CHARACTERS = 140


def line(order: Order, files: Sequence[InputFile]) -> str:
    """Puts the prompt first. The line holds only what the caller gave, and never a preset's own input."""
    given = order.input if order.values is None else order.values
    blanks = {file.blank for file in files}
    fields = [(name, it) for name, it in _fields("", given) if name not in blanks]
    lead = main_text(fields)
    parts = [
        *([lead[1]] if lead else []),
        *(file.key.rpartition("/")[2] for file in files if file.key.startswith("inbox/")),
        *(f"{it[0]}={presets.as_text(it[1])[:CHARACTERS]}" for it in fields[:20] if it is not lead),
    ]
    return _joined(parts)


def main_text(fields: Iterable[tuple[str, Any]]) -> tuple[str, str] | None:
    """Picks the field that is most likely the prompt."""
    return max((it for it in fields if _is_prose(it[1])), key=_prominence, default=None)


def with_files(text: str | None, names: Collection[str]) -> str | None:
    """Puts the files' names first, since they are all that tells one job of a folder from the next."""
    return _joined([*(name.rpartition("/")[2] for name in names), *filter(None, [text])]) if names else text


def _joined(parts: Sequence[str]) -> str:
    words = " · ".join(parts)[: 10 * CHARACTERS].split()
    text = "".join(it if it.isprintable() or it == "\u200d" else "\ufffd" for it in " ".join(words))
    return shortened(text, CHARACTERS)


def _fields(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for inner, child in value.items():
            yield from _fields(inner, child)
    elif isinstance(value, list):
        for child in value:
            yield from _fields(name, child)
    elif value is not None and not (isinstance(value, str) and value.startswith("data:")):
        yield name, value


def _is_prose(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip()) and not value.startswith(("http://", "https://"))


def _prominence(field: tuple[str, str]) -> tuple[bool, bool, bool, int]:
    name, text = field[0].lower(), field[1]
    return name.startswith("prompt"), "negative" not in name, " " in text, len(text)
