"""The loop around a conditional write, which reads again and decides again after each collision."""

import random
import time
from collections.abc import Iterator

from payonce.core.errors import TransientError

_TRIES = 10


def patiently(tries: int = _TRIES) -> Iterator[int]:
    """Yields for each try at a contended write, with a jittered pause, and then raises TransientError."""
    for number in range(tries):
        if number > 1:
            time.sleep(random.uniform(0, min(0.01 * 2**number, 0.5)))
        yield number
    raise TransientError("The table is busy with other writes to the same item.")
