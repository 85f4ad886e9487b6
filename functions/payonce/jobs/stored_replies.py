"""The reply of an API that answers at once. It is the only copy of a paid result, so it is stored unread.

It is one file, which appears whole or not at all: a line of JSON with the status and headers, then the body.
"""

import io
from collections.abc import Iterator

import msgspec
from tenacity import Retrying, retry_if_exception_type, wait_exponential

from payonce.core import limits
from payonce.core.errors import TransientError
from payonce.core.job import Job
from payonce.jobs.services import Services
from payonce.net.transport import HttpReply
from payonce.store.blobs import records_prefix
from payonce_wire import media_types

_LONGEST_PAUSE_SECONDS = 5.0
# This time is kept for recording that the reply is lost, before the function is ended.
_SECONDS_TO_RECORD = 3


def key_of(job: Job) -> str:
    """Gives the key under which the reply to the job's request is stored.

    The time of sending tells it from an earlier, refused request's, and from that of an expired job with the
    same id.
    """
    assert job.attempt.sent
    return f"{records_prefix(job.id)}reply-{job.attempt.number}-{round(job.attempt.sent.at * 1000)}"


def write(svc: Services, key: str, reply: HttpReply) -> bool:
    """Stores the reply. Gives False only if the bucket refused it for all the time that was left."""

    def chunks() -> Iterator[bytes]:
        yield msgspec.json.encode([reply.status, reply.headers]) + b"\n"
        yield from (reply.body[at : at + limits.MB] for at in range(0, len(reply.body), limits.MB))

    retrying = Retrying(
        retry=retry_if_exception_type(TransientError),
        wait=wait_exponential(0.05, max=_LONGEST_PAUSE_SECONDS),
        stop=lambda state: svc.seconds_left() < state.upcoming_sleep + _SECONDS_TO_RECORD,
        reraise=True,
    )
    try:
        retrying(lambda: svc.home.results.write(key, chunks(), media_types.UNKNOWN))
    except TransientError:
        return False
    return True


def find(svc: Services, key: str) -> HttpReply | None:
    return read(svc, key) if svc.home.results.head(key) else None


def read(svc: Services, key: str) -> HttpReply:
    head, body = b"", io.BytesIO()
    for chunk in svc.home.results.read(key):
        if not head.endswith(b"\n"):
            line, end, chunk = chunk.partition(b"\n")
            head += line + end
        body.write(chunk)
    status, headers = msgspec.json.decode(head)
    return HttpReply(status, headers, body.getvalue())
