"""Calling the API about thousands of jobs: in few requests, and through its throttling."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from types import NoneType
from typing import Any, TypeVar

import msgspec
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential

import payonce_wire as wire
from payonce.core import limits, plans
from payonce.core.batches import BatchRecord
from payonce.core.plans import Wanted
from payonce_client import Client, Job, Refused, Unavailable

T = TypeVar("T")

_THROTTLED_ATTEMPTS = 9  # The pauses between them add up to two minutes.
# API Gateway answers with these when Lambda is throttled. payonce's own errors have other codes.
_NO_FUNCTION = ("http_500", "http_503")


class BatchClient(Client):
    """Adds the calls that only the sheet planner and the bulk commands make."""

    def plans(self, wanted: Sequence[Wanted]) -> wire.PlanList:
        parts = [
            unthrottled(
                self._api.call, "POST", "/v1/plans", wire.PlanList, body={"jobs": msgspec.to_builtins(some)}
            )
            for some in _in_calls(wanted)
        ]
        return wire.PlanList(
            tuple(plan for part in parts for plan in part.plans), parts[0].room if parts else None
        )

    def plans_of(self, jobs: Iterable[Job]) -> Sequence[wire.Plan]:
        return self.plans([Wanted(job_id=job.id) for job in jobs]).plans

    def read_batch(self, batch_id: str) -> BatchRecord | None:
        try:
            return unthrottled(lambda: self._api.call("GET", f"/v1/batches/{batch_id}", BatchRecord))
        except Refused as error:
            if error.code != "batch_not_found":
                raise
        return None

    def save_batch(self, batch_id: str, batch: BatchRecord) -> None:
        body = msgspec.to_builtins(batch)
        unthrottled(self._api.call, "POST", f"/v1/batches/{batch_id}", NoneType, body=body)


def _is_throttling(error: BaseException) -> bool:
    """Tells throttling from a spending cap, which is a 429 with a `reset_at`, and is not waited out."""
    if isinstance(error, Refused):
        return error.status == 429 and not error.reset_at
    return isinstance(error, Unavailable) and error.code in _NO_FUNCTION


@retry(
    retry=retry_if_exception(_is_throttling),
    wait=wait_exponential(max=30),
    stop=stop_after_attempt(_THROTTLED_ATTEMPTS),
    reraise=True,
)
def unthrottled(call: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """Makes a call, and repeats it while the gateway or Lambda throttles it."""
    return call(*arguments, **options)


def _in_calls(wanted: Sequence[Wanted]) -> Iterator[Sequence[Wanted]]:
    """Splits the list into runs that each fit one request."""
    start, size = 0, 0
    for index, one in enumerate(wanted):
        needs = len(msgspec.json.encode(one))
        if index > start and (index - start == plans.MOST_PER_CALL or size + needs > limits.BULK_BYTES // 4):
            yield wanted[start:index]
            start, size = index, 0
        size += needs
    if wanted:
        yield wanted[start:]
