"""The leaves of a JSON value, which are all that is in it besides objects and lists."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from leaves(child)
    else:
        yield value


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    """Returns a copy of the value, with `change` applied to each leaf."""
    if isinstance(value, Mapping):
        return {name: map_leaves(change, child) for name, child in value.items()}
    if isinstance(value, list | tuple):
        return [map_leaves(change, child) for child in value]
    return change(value)
