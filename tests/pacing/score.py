"""What a way of polling costs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Outcome(NamedTuple):
    reads: int
    # This is the time from the provider's finish to our knowing of it.
    delay: float


class Score(NamedTuple):
    reads: float
    delay: float
    delay_p95: float


def score(outcomes: Sequence[Outcome]) -> Score:
    reads, delays = np.array(outcomes).T
    return Score(float(reads.mean()), float(delays.mean()), float(np.percentile(delays, 95)))
