"""Waiting for thousands of jobs, in few requests."""

import threading
from collections.abc import Callable, Iterable, Sequence

from payonce_client import Client, Job, Refused, Unavailable
from payonce_client.waiting import Listening, StopReason, WaitLoop

LONGEST_PAUSE_SECONDS: float = 10
_OUTAGE_ROUNDS = 30
_WINDOW = 100  # One lookup reads this many jobs.


class TimedOut(Exception):
    """The timeout passed while some jobs were still moving."""


class WaitForMany(WaitLoop[Sequence[Job]]):
    """A wait until none of the jobs that `followed` gives would move on without a person.

    `read_round` brings some of them up to date, and returns those that it read.
    """

    error_pauses = (LONGEST_PAUSE_SECONDS,) * (_OUTAGE_ROUNDS - 1)

    def __init__(
        self,
        read_round: Callable[[], Sequence[Job]],
        followed: Callable[[], Iterable[Job]],
        *,
        timeout: float | None = None,
        on_outage: Callable[[str], None] = lambda message: None,
        listening: Listening | None = None,
    ) -> None:
        super().__init__(timeout, longest_pause=LONGEST_PAUSE_SECONDS, listening=listening)
        self._read_round, self._followed, self._on_outage = read_round, followed, on_outage

    def run(self, between_rounds: Callable[[], None]) -> None:
        """Calls `between_rounds` after each round that leaves something to wait for."""
        self.block(lambda seen: None if self.is_over(seen) else between_rounds(), threading.Event())

    def read(self) -> Sequence[Job]:
        return self._read_round()

    def advice(self, seen: Sequence[Job]) -> float:
        return min((job.next_poll_after_seconds or 1 for job in seen if job.active), default=1)

    def is_over(self, seen: Sequence[Job]) -> bool:
        return not is_worth_waiting(self._followed())

    def on_error(self, error: Refused | Unavailable) -> None:
        self._on_outage(error.message)

    def stopped(self, reason: StopReason, message: str, error: Refused | Unavailable | None) -> Exception:
        return error or TimedOut(message)


class Poller:
    """Keeps `jobs` up to date. It reads the oldest first, since jobs end roughly in the order they queued."""

    def __init__(self, client: Client, jobs: dict[str, Job], *, with_output: bool = False) -> None:
        self._client = client
        self._jobs = jobs
        self._with_output = with_output
        self._offset = 0

    def round(self) -> list[Job]:
        """Reads 100 jobs at a time until all of those read are still moving, and returns what it read.

        It then reads another 100 of the rest, so that successive rounds reach every job.
        """
        active = [key for key, job in self._jobs.items() if job.active]
        seen: list[Job] = []
        while active:
            window, active = self._read(active[:_WINDOW]), active[_WINDOW:]
            seen += window
            if all(job.active for job in window) and is_worth_waiting(window):
                break
        # Jobs that need attention are read again, since somebody may have resumed or resolved them.
        read = {job.key for job in seen}
        rest = active + [
            key for key, job in self._jobs.items() if job.needs_attention and job.key not in read
        ]
        self._offset = self._offset if self._offset < len(rest) else 0
        seen += self._read(rest[self._offset : self._offset + _WINDOW])
        self._offset += _WINDOW
        return seen

    def _read(self, keys: Sequence[str]) -> list[Job]:
        """Looks jobs up by their own keys, since one that was redone is listed under its first job's key."""
        listed_under = {self._jobs[key].key: key for key in keys}
        found = self._client.lookup(list(listed_under), with_output=self._with_output)
        self._jobs.update((listed_under[key], job) for key, job in found.items())
        return list(found.values())


def is_worth_waiting(jobs: Iterable[Job]) -> bool:
    """Says whether any job is moving, even if the rest wait for funds, a provider key or a quota."""
    return any(job.active and not job.blocked for job in jobs)
