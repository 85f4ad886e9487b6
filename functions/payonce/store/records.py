"""A job as it is stored: one flat JSON object, which holds the fields of the job and of its four parts."""

from typing import Any

import msgspec
from msgspec.structs import replace

from payonce.core.job import Foreign, Job

_PARTS = ("request", "attempt", "watch", "result")


def decode(text: str, unknown_attributes: dict[str, Any] | None = None) -> Job:
    flat = msgspec.json.decode(text)
    job = _job(flat)
    if unknown_attributes or (_text(job) != text and _flat(job) != flat):
        return replace(job, foreign=Foreign(flat, unknown_attributes or {}))
    return job


def encode(job: Job) -> str:
    """Encodes the job, and keeps every field that a newer release wrote, at any depth."""
    if not job.foreign:
        return _text(job)
    flat = _with_unknown(_flat(job), read=job.foreign.record, understood=_flat(_job(job.foreign.record)))
    return msgspec.json.encode(flat).decode()


def _job(flat: dict[str, Any]) -> Job:
    """Builds a job from its flat record. Every part is given the whole record, and takes its own fields."""
    return msgspec.convert(flat | dict.fromkeys(_PARTS, flat), Job)


def _text(job: Job) -> str:
    """Joins the members of the job and of its parts into one JSON object. No two have the same name."""
    own = replace(job, foreign=None, **dict.fromkeys(_PARTS, msgspec.UNSET))
    members = [msgspec.json.encode(it)[1:-1] for it in (own, job.request, job.attempt, job.watch, job.result)]
    return (b"{%b}" % b",".join(filter(None, members))).decode()


def _flat(job: Job) -> dict[str, Any]:
    return msgspec.json.decode(_text(job), type=dict)


def _with_unknown(value: Any, *, read: Any, understood: Any) -> Any:
    if all(isinstance(it, dict) for it in (value, read, understood)):
        unknown = {name: it for name, it in read.items() if name not in understood}
        return unknown | {
            name: _with_unknown(child, read=read.get(name), understood=understood.get(name))
            for name, child in value.items()
        }
    if all(isinstance(it, list) for it in (value, read, understood)):
        if value == understood:
            return read
        return [read[understood.index(it)] if it in understood else it for it in value]
    return value
