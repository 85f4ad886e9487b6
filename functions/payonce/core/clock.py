"""The time that jobs live by. It can run fast, which shortens every wait, deadline and schedule alike."""

import time
from datetime import UTC, datetime


class Clock:
    def __init__(self, speed: float = 1) -> None:
        self.speed = speed
        self._start = time.time()

    def now(self) -> float:
        return round(self._start + (time.time() - self._start) * self.speed, 6)

    def date(self, moment: float) -> datetime:
        """Gives the real date and time of a moment on this clock, which may run fast."""
        return datetime.fromtimestamp(self._start + (moment - self._start) / self.speed, UTC)

    def moment(self, date: datetime) -> float:
        return round(self._start + (date.timestamp() - self._start) * self.speed, 6)

    def timestamp(self, moment: float) -> str:
        return self.date(moment).isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def in_words(self, moment: float) -> str:
        """Formats a moment to the minute, for a message."""
        return f"{self.date(moment):%Y-%m-%d %H:%M} UTC"

    def today(self) -> str:
        return self.date(self.now()).date().isoformat()


def utc_text(unix_time: float) -> str:
    """Formats a real Unix time to the second."""
    return f"{datetime.fromtimestamp(unix_time, UTC):%Y-%m-%dT%H:%M:%SZ}"
