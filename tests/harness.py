"""What the three harnesses share: a way to wait, and simulated providers, whose ledgers count charges."""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from msgspec.structs import replace

from payonce.core.job import Job, job_id
from payonce_tools.simulator import Simulator
from payonce_tools.simulator.account import Charge

T = TypeVar("T")


def eventually(
    check: Callable[[], T], seconds: float = 120, sleep: Callable[[float], object] = time.sleep
) -> T:
    """Returns the first true value of `check`. The limit only keeps a failure from hanging."""
    give_up_at = time.monotonic() + seconds
    while not (value := check()):
        if time.monotonic() > give_up_at:
            raise TimeoutError("what was waited for never happened")
        sleep(0.02)
    return value


def copies_of(job: Job, numbers: range) -> Iterator[Job]:
    """Yields copies of an ended job, each a second older than the last, to fill a table quickly."""
    unpaid = job.with_attempt(handle=None, reservation=None)
    for number in numbers:
        key = f"copy-{number}"
        yield replace(unpaid, id=job_id(job.owner, key), key=key, created_at=job.created_at - number)


class Harness:
    simulators: dict[str, Simulator]

    @property
    def provider(self) -> Simulator:
        (simulator,) = self.simulators.values()
        return simulator

    @property
    def ledger(self) -> list[Charge]:
        return [charge for simulator in self.simulators.values() for charge in simulator.ledger]
