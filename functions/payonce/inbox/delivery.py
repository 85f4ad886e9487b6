"""A batch can outlast one run of the function. It then goes on in another, through the inbox queue."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from payonce.core import limits
from payonce.core.errors import TransientError
from payonce.jobs.services import Services

# A hop is a message that the function sends to itself. Lambda drops a chain of them at about the 16th.
_MOST_HOPS = 14
# After this many hops, a message comes back several times before it is replaced, which does not lengthen the
# chain.
_QUICK_HOPS = 4
# The rest of a message's receives are kept for faults.
_RECEIVES_FOR_WORK = limits.QUEUES["inbox"].receives - 3
# This many seconds are enough for one more file or row, and then the report.
_RESERVE_SECONDS = 45
# For 15 minutes after a bucket's versioning is turned on, S3 may deny having a new object.
_MISSING_SECONDS = (10, 60, 300, 900)
_NOTE = "payonce"


class OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Delivery:
    """One delivery of an S3 event, to which each hop adds a note of how far the work has come."""

    event: dict[str, Any]
    receives: int
    seconds_left: Callable[[], float]

    @property
    def look(self) -> int:
        """Counts the times that the batch has waited for its files."""
        return self._noted("look")

    @property
    def is_last_run(self) -> bool:
        """Whether the batch can go on neither in a new message nor in another receive of this one."""
        return not self.can_hop and self.receives >= _RECEIVES_FOR_WORK

    def check_time(self) -> None:
        if self.seconds_left() < _RESERVE_SECONDS:
            raise OutOfTime

    def needs_a_new_message(self, steps: int) -> bool:
        """Whether runs that got somewhere, but were cut off, are using up this message's receives."""
        return self.receives > _RECEIVES_FOR_WORK and steps > self._noted("steps") and self.can_hop

    def go_on(self, svc: Services, steps: int) -> None:
        if self._noted("hops") >= _QUICK_HOPS and self.receives < _RECEIVES_FOR_WORK:
            raise TransientError("The batch is not all in yet. It goes on when this message comes back.")
        self._send(svc, look=self.look, steps=steps, seconds=0)

    @property
    def can_hop(self) -> bool:
        """Whether one more message may be sent, to go on or to look again."""
        return self._noted("hops") < _MOST_HOPS

    def look_again(self, svc: Services, seconds: int) -> None:
        self._send(svc, look=self.look + 1, steps=0, seconds=seconds)

    @property
    def missed_since(self) -> int:
        """Gives the time when the file was first found to be missing, or 0 if it was there until now."""
        return self._noted("missed_since")

    @property
    def is_last_receive(self) -> bool:
        return self.receives >= limits.QUEUES["inbox"].receives

    def wait_for_file(self, svc: Services) -> bool:
        """Arranges another look for the file. Gives False once it has been missing for too long."""
        if (misses := self._noted("misses")) >= len(_MISSING_SECONDS) or not self.can_hop:
            return False
        self._send(
            svc,
            look=self.look,
            steps=self._noted("steps"),
            seconds=_MISSING_SECONDS[misses],
            misses=misses + 1,
            missed_since=self.missed_since or int(svc.clock.now()),
        )
        return True

    def _noted(self, name: str) -> int:
        return int(self.event.get(_NOTE, {}).get(name, 0))

    def _send(self, svc: Services, *, look: int, steps: int, seconds: int, **more: int) -> None:
        note = {"hops": self._noted("hops") + 1, "look": look, "steps": steps, **more}
        delay = math.ceil(seconds / svc.clock.speed)
        svc.home.queues.send("inbox", json.dumps({**self.event, _NOTE: note}), delay_seconds=delay)
