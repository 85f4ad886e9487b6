"""JSON that a model wrote as its text answer."""

import re
from typing import Any

import msgspec

# Unless a schema binds them, models often put their JSON in a Markdown code block.
_CODE_BLOCK = re.compile(r"```(?:json)?\s(.*)```", re.I | re.S)


def parse(text: object) -> Any:
    """Returns the value of which the whole text is the JSON, or None if there is none."""
    if not isinstance(text, str):
        return None
    block = _CODE_BLOCK.fullmatch(text.strip())
    try:
        return msgspec.json.decode(block[1] if block else text)
    except (ValueError, RecursionError):
        return None
