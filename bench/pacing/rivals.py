"""Other ways to poll. Each gives the waits before the polls with the given numbers, from 0."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from tests.pacing.score import Outcome
from tests.pacing.workloads import Floats

Rival = Callable[[Floats, Generator], Floats]


def fixed(seconds: float) -> Rival:
    return lambda numbers, _: np.full_like(numbers, seconds)


def runway(numbers: Floats, random: Generator) -> Floats:
    return random.uniform(4.5, 7.5, len(numbers))


def durable_functions(numbers: Floats, random: Generator) -> Floats:
    """Waits as the defaults of WaitStrategyConfig do in aws-durable-execution-sdk-python 3.0.1.

    Its cap of 60 is left out.
    """
    ceilings = np.minimum(5 * 1.5 ** np.minimum(numbers, 20), 300)
    return np.maximum(np.ceil(random.random(len(numbers)) * ceilings), 1)


RIVALS: dict[str, Rival] = {
    "fal SDK, 0.1 s": fixed(0.1),
    "Replicate SDK, 0.5 s": fixed(0.5),
    "OpenAI SDK, 1 s": fixed(1),
    "Runway SDK, 4.5-7.5 s": runway,
    "fixed 10 s": fixed(10),
    "fixed 15 s": fixed(15),
    "fixed 30 s": fixed(30),
    "durable functions": durable_functions,
}


def run_rival(rival: Rival, durations: list[float]) -> list[Outcome]:
    random = np.random.default_rng(0)
    return [_watch(rival, duration, random) for duration in durations]


def _watch(rival: Rival, duration: float, random: Generator) -> Outcome:
    polls, age = 0, 0.0
    while True:
        ages = age + np.cumsum(rival(np.arange(polls, 2 * polls + 64, dtype=np.float64), random))
        found_by = int(np.searchsorted(ages, duration))
        if found_by < len(ages):
            return Outcome(polls + found_by + 1, float(ages[found_by]) - duration)
        polls, age = polls + len(ages), float(ages[-1])
