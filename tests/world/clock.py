"""Time that passes only when asked to, and what is scheduled in it."""

import heapq
import itertools
from collections.abc import Callable
from datetime import UTC, datetime

from payonce.core.clock import Clock

START = datetime(2026, 1, 5, tzinfo=UTC).timestamp()


class VirtualClock(Clock):
    """A clock with an agenda. Running it from inside a handler's call pauses that handler meanwhile."""

    def __init__(self) -> None:
        super().__init__()
        self._start = self._now = START
        self._agenda: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()

    def now(self) -> float:
        return self._now

    def spend(self, seconds: float) -> None:
        """Lets time pass with nothing else running."""
        self._now = round((self._now + seconds) * 1e6) / 1e6  # This is far faster than round(…, 6).

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._agenda, (round(self._now + seconds, 6), next(self._order), action))

    def every(self, seconds: float, action: Callable[[], object]) -> None:
        def again() -> None:
            self.after(seconds, again)
            action()

        self.after(seconds, again)

    def run_for(self, seconds: float) -> None:
        self.run_until(lambda: False, seconds)

    def run_until(self, done: Callable[[], object], seconds: float) -> bool:
        """Runs the agenda until `done` is true, and says whether that happened within `seconds`."""
        end = round(self._now + seconds, 6)
        while not done():
            if not self._agenda or self._agenda[0][0] > end:
                self._now = max(self._now, end)
                return False
            at, _, action = heapq.heappop(self._agenda)
            self._now = max(self._now, at)
            action()
        return True
