"""Waiting for jobs, through outages and a computer's sleep."""

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Generic, Literal, TypeVar

from payonce_client.errors import ProviderPaused, Refused, Unavailable, WaitStopped
from payonce_wire import Job

POLL_SECONDS = 15  # A poll that hangs for this long counts as an error.
FIRST_WAIT_SECONDS = 3
JOB_GOES_ON = "The job goes on."

_THROTTLED = (408, 429)
_STOP_CHECK_SECONDS = 0.05
# A wait that is woken early still sleeps this many times as long as its last poll took, so that its polls
# do not take the processor from the jobs.
_REST_PER_POLL = 2

Seen = TypeVar("Seen")
StopReason = Literal["deadline", "errors", "stopped"]
# While its block lasts, this calls the listener, from any thread, with the id of each job that ends or
# comes to need attention.
Listening = Callable[[Callable[[str], None]], AbstractContextManager[None]]


class WaitLoop(ABC, Generic[Seen]):
    """The one wait loop, for the client and the commands. A subclass says what to read and when to stop.

    `block` drives it with a thread. An async caller sleeps for `pause` and calls `poll`, in turn.
    """

    # These are the seconds to pause after each error in a row. One more error than this ends the wait.
    error_pauses: Sequence[float] = (1, 2, 4, 8)

    def __init__(
        self,
        timeout: float | None,
        *,
        first_pause: float = 0,
        longest_pause: float = math.inf,
        listening: Listening | None = None,
        # This is the wall clock, since a monotonic one stands still while a laptop sleeps.
        now: Callable[[], float] = time.time,
    ) -> None:
        self._timeout, self._pause, self._longest_pause, self._now = timeout, first_pause, longest_pause, now
        self._deadline = math.inf if timeout is None else now() + timeout
        self._errors, self._was_last = 0, False
        self._listening = listening

    @abstractmethod
    def read(self) -> Seen:
        """Reads the jobs once."""

    @abstractmethod
    def advice(self, seen: Seen) -> float:
        """Returns the seconds until another read is worth making."""

    @abstractmethod
    def is_over(self, seen: Seen) -> bool:
        """Says whether there is nothing left to wait for."""

    @abstractmethod
    def stopped(self, reason: StopReason, message: str, error: Refused | Unavailable | None) -> Exception:
        """Returns what to raise when the wait ends before the jobs do."""

    def concerns(self, job_id: str) -> bool:
        """Says whether to read again now, given that this job has ended or needs attention."""
        return True

    def waking(self, wake: Callable[[], object]) -> AbstractContextManager[None]:
        """Calls `wake` whenever a pause should end early, which only happens on a data folder."""
        if self._listening is None:
            return nullcontext()

        def listener(job_id: str) -> None:
            if self.concerns(job_id):
                wake()

        wake()  # The job may have ended before anything listened.
        return self._listening(listener)

    def on_error(self, error: Refused | Unavailable) -> None:
        """Lets a subclass react to each error after which the wait goes on."""

    @property
    def pause(self) -> float:
        """Returns the seconds to sleep before the next poll, or raises if the last poll has been made."""
        if self._was_last:
            raise self.stopped("deadline", f"Stopped waiting after {self._timeout:g} s.", None)
        return max(0, min(self._pause, self._longest_pause, self._deadline - self._now()))

    def poll(self) -> Seen | None:
        """Returns what was read, or None after a throttle or an outage, which may pass."""
        # Only a poll that began after the deadline can show that the jobs were not done by then.
        self._was_last = self._now() >= self._deadline
        try:
            seen = self.read()
        except (Refused, Unavailable) as error:
            if isinstance(error, Refused) and error.status not in _THROTTLED:
                raise
            self._errors += 1
            if self._errors > len(self.error_pauses):
                message = f"Stopped waiting after {self._errors} errors in a row."
                raise self.stopped("errors", message, error) from error
            self._pause = self.error_pauses[self._errors - 1]
            self.on_error(error)
            return None
        self._errors, self._pause = 0, self.advice(seen)
        return seen

    def block(self, on_update: Callable[[Seen], None] | None, stop: threading.Event) -> Seen:
        """Polls until the wait is over. This is the only place where a blocking wait sleeps."""
        woken, rest = threading.Event(), 0.0
        with self.waking(woken.set):
            while not self._sleep(stop, woken, rest):
                started = time.monotonic()
                if (seen := self.poll()) is None:
                    rest = math.inf  # Nothing cuts short the pause after an error.
                    continue
                if on_update:
                    on_update(seen)
                if self.is_over(seen):
                    return seen
                rest = _REST_PER_POLL * (time.monotonic() - started)
        raise self.stopped("stopped", "Stopped waiting.", None)

    def _sleep(self, stop: threading.Event, woken: threading.Event, rest: float) -> bool:
        """Sleeps for the pause, or if woken for `rest` seconds of it. Returns whether it was stopped."""
        pause = self.pause
        if self._listening is None:
            return stop.wait(pause)
        until = time.monotonic() + pause
        stop.wait(min(rest, pause))
        while not stop.is_set() and (left := until - time.monotonic()) > 0:
            if woken.wait(min(left, _STOP_CHECK_SECONDS)):
                break
        woken.clear()
        return stop.is_set()


class Wait(WaitLoop[Job]):
    """A wait for one job to end or to need attention."""

    def __init__(
        self,
        job: Job | str,
        read: Callable[[str], Job],
        timeout: float | None,
        *,
        longest_pause: float = math.inf,
        listening: Listening | None = None,
        now: Callable[[], float] = time.time,
    ) -> None:
        self._job_id, seen = (job, None) if isinstance(job, str) else (job.id, job)
        self._seen: Job | None = seen
        self._read = read
        self._blocked: Job | None = None
        first_pause = min(FIRST_WAIT_SECONDS, self.advice(seen)) if seen and seen.active else 0
        super().__init__(
            timeout, first_pause=first_pause, longest_pause=longest_pause, listening=listening, now=now
        )

    @property
    def pause(self) -> float:
        """Returns the next pause, or raises if a poll has found that only a person can get the job sent."""
        if self._blocked:
            raise ProviderPaused(self._blocked)
        return super().pause

    def read(self) -> Job:
        self._seen = job = self._read(self._job_id)
        self._blocked = job if job.blocked else None
        return job

    def concerns(self, job_id: str) -> bool:
        steps = self._seen.steps if self._seen else None
        return job_id == self._job_id or any(step.job_id == job_id for step in steps or ())

    def advice(self, seen: Job) -> float:
        return max(1, seen.next_poll_after_seconds or FIRST_WAIT_SECONDS)

    def is_over(self, seen: Job) -> bool:
        return not seen.active

    def stopped(self, reason: StopReason, message: str, error: Refused | Unavailable | None) -> WaitStopped:
        message += f" {JOB_GOES_ON} {error.message}" if error else f" {JOB_GOES_ON}"
        return WaitStopped(reason, message, job_id=self._job_id, job=self._seen)
