"""A job as a client decodes it, for tests that need no deployment."""

from typing import get_origin

from msgspec.structs import fields

from payonce_client import Job


def sample_job(status="running", advice=10):
    """Returns a job in this status, whose other fields are empty."""
    given = {
        "id": "job_1",
        "key": "k",
        "owner": "o",
        "provider": "p",
        "status": status,
        "terminal": status in ("succeeded", "failed"),
        "needs_attention": status in ("gave_up", "unconfirmed"),
        "next_poll_after_seconds": advice,
    }
    empty = {field.name: () if get_origin(field.type) is tuple else None for field in fields(Job)}
    return Job(**empty | {"tags": {}, "attempt": 1, "created_at": "", "updated_at": ""} | given)
