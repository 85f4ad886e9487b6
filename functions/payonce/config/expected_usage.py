"""How many tokens or characters a request is expected to use, for an estimate before it is sent."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

# English has about four bytes to a token, and code and other scripts have fewer.
_BYTES_PER_TOKEN = 3
# An image's tokens depend on its size and on the model, so each image gets this allowance.
_TOKENS_PER_IMAGE = 5000
_IMAGE_PARTS = ("image", "image_url")
_UNCOUNTABLE_PARTS = ("file", "document", "input_audio")


def of_request(input: Mapping[str, Any], missing_characters: int) -> dict[str, int] | None:
    """Returns the counts by the names of a price's rates, or None if the request does not bound them."""
    if "messages" not in input:
        spoken = input.get("text", input.get("input"))
        return {"characters": len(spoken) + missing_characters} if isinstance(spoken, str) else None
    limit, answers = input.get("max_completion_tokens", input.get("max_tokens")), input.get("n", 1)
    if not all(type(number) is int and number > 0 for number in (limit, answers)):
        return None
    parts = list(_parts(input["messages"]))
    # The provider's own tools, such as a web search, add tokens and fees that the request does not limit.
    uses_server_tools = "web_search_options" in input or any(
        tool.get("type") not in (None, "function", "custom") for tool in _tables(input.get("tools"))
    )
    if uses_server_tools or "audio" in input or any(part.get("type") in _UNCOUNTABLE_PARTS for part in parts):
        return None
    images = [part for part in parts if part.get("type") in _IMAGE_PARTS]
    text_bytes = _size(input) - sum(map(_size, images)) + missing_characters
    tokens = math.ceil(text_bytes / _BYTES_PER_TOKEN) + len(images) * _TOKENS_PER_IMAGE
    return {"input": tokens, "output": limit * answers}


def _parts(holders: object) -> Iterator[dict[str, Any]]:
    """Yields every part of the messages, including those inside a tool's result."""
    for holder in _tables(holders):
        yield holder
        yield from _parts(holder.get("content"))


def _tables(items: object) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _size(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
