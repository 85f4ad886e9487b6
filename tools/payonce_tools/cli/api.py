"""Calling the API about thousands of jobs: in few requests, and through its throttling."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

from payonce.core import limits
from payonce_client import Client, Job, Refused, Unavailable

T = TypeVar("T")

LONGEST_PAUSE_SECONDS = 10

_OUTAGE_ROUNDS = 30
_WINDOW = 100  # what one lookup reads
_CHECKS_PER_CALL = 500
_THROTTLE_PAUSES = (1, 2, 4, 8, 16, 30, 30, 30)
# The gateway's own answers, as when Lambda is throttled. Ours have codes of their own.
_NO_FUNCTION = ("http_500", "http_503")


class Refusal(msgspec.Struct, frozen=True):
    index: int
    code: str
    message: str


class _Checked(msgspec.Struct):
    refusals: list[Refusal]


class BatchClient(Client):
    def refusals(self, preset: str, params: Sequence[Mapping[str, Any]]) -> Iterator[Refusal]:
        """Which of these jobs the deployment would refuse. Nothing is created."""
        path = f"/v1/presets/{quote(preset, safe='')}/check"
        for start, end in _spans(params):
            checked = unthrottled(self._api.call, "POST", path, _Checked, body={"params": params[start:end]})
            yield from (Refusal(start + it.index, it.code, it.message) for it in checked.refusals)


class Poller:
    """Jobs end roughly in the order that they were queued, so a round reads the oldest first."""

    def __init__(self, client: Client, jobs: dict[str, Job]) -> None:
        self._client = client
        self._jobs = jobs
        self._offset = 0

    def round(self) -> list[Job]:
        """Reads on for as long as it finds jobs that have stopped, then the next window of the rest."""
        active = [key for key, job in self._jobs.items() if job.active]
        seen: list[Job] = []
        while active:
            window, active = self._read(active[:_WINDOW]), active[_WINDOW:]
            seen += window
            if all(job.active for job in window):
                break
        # Somebody may have resumed or resolved a job that needed them.
        read = {job.key for job in seen}
        rest = active + [key for key, job in self._jobs.items() if job.needs_attention and key not in read]
        self._offset = self._offset if self._offset < len(rest) else 0
        seen += self._read(rest[self._offset : self._offset + _WINDOW])
        self._offset += _WINDOW
        return seen

    def _read(self, keys: Sequence[str]) -> list[Job]:
        found = self._client.lookup(keys)
        self._jobs.update(found)
        return list(found.values())


def ends_the_wait(error: Refused | Unavailable, failed_rounds: int) -> bool:
    """A throttle or an outage may pass."""
    return failed_rounds == _OUTAGE_ROUNDS or (isinstance(error, Refused) and error.status != 429)


def unthrottled(call: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """Thousands of calls in a row may meet the gateway's limit or Lambda's, which, unlike a cap, pass."""
    for pause in _THROTTLE_PAUSES:
        try:
            return call(*arguments, **options)
        except Refused as error:
            if error.status != 429 or error.reset_at:
                raise
        except Unavailable as error:
            if error.code not in _NO_FUNCTION:
                raise
        time.sleep(pause)
    return call(*arguments, **options)


def _spans(params: Sequence[Mapping[str, Any]]) -> Iterator[tuple[int, int]]:
    """Runs that each fit one request."""
    start, size = 0, 0
    for index, one in enumerate(params):
        needs = len(msgspec.json.encode(one)) + 1
        if index > start and (index - start == _CHECKS_PER_CALL or size + needs > limits.REQUEST_BYTES // 2):
            yield start, index
            start, size = index, 0
        size += needs
    if params:
        yield start, len(params)
