"""What a simulated text model says, and how it counts what it used."""

import json
from typing import Any, Literal, NamedTuple

from payonce_tools.simulator import media
from payonce_tools.simulator.account import ProviderJob

Ending = Literal["whole", "cut-off", "refuse"]

_TOKENS_PER_FILE = 800
_EXAMPLES = {"integer": 3, "number": 0.5, "boolean": True, "null": None}


class SimulatedAnswer(NamedTuple):
    text: str
    ending: Ending
    input_tokens: int
    output_tokens: int


def answer_to(job: ProviderJob, schema: object) -> SimulatedAnswer:
    """Answers in JSON if there is a schema. The words [cut-off] and [refuse] in a request end it so."""
    text = media.words(job.id)
    ending: Ending = "whole"
    if schema is not None:
        text = json.dumps(_example(schema, text))
    if job.asks_for("[cut-off]"):
        text, ending = text[: len(text) // 2], "cut-off"
    elif job.asks_for("[refuse]"):
        text, ending = "I cannot help with that.", "refuse"
    input_tokens = _TOKENS_PER_FILE if job.fetched else len(job.request.body) // 4
    return SimulatedAnswer(text, ending, input_tokens, len(text) // 4)


def samples(job: ProviderJob) -> bytes:
    """Returns speech as a vendor's raw formats have it: samples with no header."""
    return media.made("audio", job.id).data[44:].ljust(4000, b"\0")[:4000]


def _example(schema: object, words: str) -> Any:
    fields = schema if isinstance(schema, dict) else {}
    if choices := fields.get("enum"):
        return choices[0]
    if (kind := str(fields.get("type"))) == "object":
        return {name: _example(inner, words) for name, inner in fields.get("properties", {}).items()}
    return [_example(fields.get("items"), words)] if kind == "array" else _EXAMPLES.get(kind, words)
