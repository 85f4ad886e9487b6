"""The API calls that only the commands make, and a way through the API's throttling.

This module alone uses the private parts of `Client`, which is shipped in the same package.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import NoneType
from typing import Any, TypeVar

import msgspec
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential

import payonce_wire as wire
from payonce.core import limits, plans
from payonce.core.batches import BatchRecord
from payonce.core.plans import Wanted
from payonce_client import Client, Filters, Job, Refused, Unavailable
from payonce_client.homes import Embedded
from payonce_client.waiting import Listening

T = TypeVar("T")

_THROTTLED_ATTEMPTS = 9  # The pauses between them add up to two minutes.
# API Gateway answers with these when Lambda is throttled. payonce's own errors have other codes.
_NO_FUNCTION = ("http_500", "http_503")


class CommandClient(Client):
    @property
    def listening(self) -> Listening | None:
        """Returns the way for a wait to hear at once that a job has ended, or None if there is none."""
        return self._home_in_use.listening

    def wait_as_on_a_folder(self, listening: Listening) -> None:
        """Makes waits poll often and end at once, for an API that this process serves itself."""
        self._own_home.longest_pause, self._own_home.listening = Embedded.longest_pause, listening

    def find(self, job_id: str) -> Job | None:
        """Reads a job, or returns None if there is no such job, as after it has expired."""
        try:
            return unthrottled(self.get, job_id)
        except Refused as error:
            if error.status != 404:
                raise
        return None

    def with_own_owner(self, filters: Filters) -> Filters:
        """Narrows filters that name no owner to the caller's jobs, since owners may use the same tags."""
        names_owner = filters.get("owner") or filters.get("visitor")
        return filters if names_owner else filters | Filters(owner=self.me().owner)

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

    def plan_once(self, key: str, body: Mapping[str, Any]) -> wire.Plan:
        """Plans one request, and does not repeat the call after an error."""
        wanted = {"jobs": [{"key": key, "request": body}]}
        return self._api.once("POST", "/v1/plans", wire.PlanList, body=wanted)[1].plans[0]

    def providers_once(self) -> Sequence[wire.Provider]:
        """Lists the providers, and does not repeat the call after an error."""
        return self._api.once("GET", "/v1/providers", wire.ProviderList)[1].providers

    def upload_form(self, content_type: str, sha256: str) -> wire.UploadForm:
        body = {"content_type": content_type, "sha256": sha256}
        return self._api.call("POST", "/v1/uploads", wire.UploadForm, body=body)

    def input_picture(self, job: Job, blank: str) -> str | None:
        return self._api.call("GET", f"/v1/jobs/{job.id}/inputs/{blank}", wire.InputPicture).url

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
