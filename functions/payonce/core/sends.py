"""What a job sends to its provider, in a form that can be compared with what would be sent now."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec
from msgspec import UNSET

import payonce_wire as wire
from payonce.core.job import digest
from payonce.core.json_values import map_leaves
from payonce.core.wording import shortened

# Editors swap these in by themselves: curly quotes and no-break spaces. Rows' keys depend on this table.
TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\xa0\u202f", "''\"\"  ")
_SHOWN_CHARACTERS = 80


class Send(NamedTuple):
    """One paid request. A file is named by its content, and an earlier step's result by that step's place."""

    step: str | None
    provider: str
    endpoint: str | None
    # This is false where the endpoint is the default of a built-in description, which a release of ours may
    # change.
    names_endpoint: bool
    input: dict[str, Any]
    takes: int = 1


def changes(sent: Sequence[Send], wanted: Sequence[Send]) -> list[wire.Change]:
    found = []
    for old, new in zip_longest(sent, wanted):
        if old is None or new is None:
            found.append(wire.Change((old or new).step, "step", old and old.step, new and new.step))
        else:
            found += [
                wire.Change(new.step, field, _shown(was), _shown(now))
                for field, was, now in _differing(old, new)
            ]
    return found


def are_same(old: Send, new: Send) -> bool:
    return not any(_differing(old, new))


def signature(sends: Sequence[Send]) -> str:
    return content_hash(
        [
            (provider, endpoint if names_endpoint else None, input, *[takes] * (takes > 1))
            for _, provider, endpoint, names_endpoint, input, takes in sends
        ]
    )


def content_hash(value: object) -> str:
    return digest(msgspec.json.encode(_plain(value), order="sorted").decode())[:40]


def differences(path: str, first: object, second: object) -> Iterator[tuple[str, object, object]]:
    """Yields each path at which two JSON values differ, and what each has there. A missing field is UNSET."""
    if isinstance(first, dict) and isinstance(second, dict):
        for name in dict.fromkeys([*second, *first]):
            inner = f"{path}.{name}" if path else name
            yield from differences(inner, first.get(name, UNSET), second.get(name, UNSET))
    elif isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        for index, (one, other) in enumerate(zip(first, second, strict=True)):
            yield from differences(f"{path}[{index}]", one, other)
    elif first != second or type(first) is not type(second):
        yield path, first, second


def _differing(old: Send, new: Send) -> Iterator[tuple[str, object, object]]:
    if old.provider != new.provider:
        yield "provider", old.provider, new.provider
    if old.endpoint != new.endpoint and (old.names_endpoint or new.names_endpoint):
        yield "endpoint", old.endpoint, new.endpoint
    if old.takes != new.takes:
        yield "takes", old.takes, new.takes
    yield from differences("input", _plain(old.input), _plain(new.input))


def _plain(value: Any) -> Any:
    """Removes the differences that nobody meant, such as 5.0 for 5, or an editor's curly quotes."""

    def plain(leaf: Any) -> Any:
        if isinstance(leaf, str):
            return leaf.translate(TYPOGRAPHY)
        return int(leaf) if isinstance(leaf, float) and leaf.is_integer() and abs(leaf) < 2**53 else leaf

    return map_leaves(plain, value)


def _shown(value: object) -> str | None:
    if value is UNSET or value is None:
        return None
    return shortened(msgspec.json.encode(value).decode(), _SHOWN_CHARACTERS)
