"""The faults that every contestant meets, the job that each is asked for, and how jobs arrive."""

import random
from collections.abc import Callable
from functools import partial
from typing import Any

from payonce.core.job import Job
from tests.providers.vendor_sdks import SAME_JOB, same_input
from tests.tally import prompt
from tests.world import Call, Fault, World

RATE = 0.1
FAULTS: tuple[Fault, ...] = ("crash_before", "crash_after", "fail_before", "fail_after", "refuse")
SECONDS_BETWEEN_JOBS = 0.1


def storm(seed: int) -> Callable[[Call], Fault | None]:
    dice = random.Random(seed)
    return lambda call: dice.choice(FAULTS) if dice.random() < RATE else None


def throttling(seed: int) -> Callable[[str], bool]:
    """Throttles invocations at random. This costs a rival nothing, since it is run again until it returns."""
    dice = random.Random(f"throttling {seed}")
    return lambda function: dice.random() < RATE


def stormy_world(config: str, seed: int) -> World:
    world = World(config, seed=seed, index_lag=0.5, call_seconds=0.0001)
    for simulator in world.simulators.values():
        simulator.hint = 10  # With the usual 2 s, polls would take most of the run's time.
    world.outside.hook, world.functions.is_throttled = storm(seed), throttling(seed)
    return world


def run_to_rest(world: World, jobs: int, request: Callable[[int], dict[str, Any]], hours: int) -> list[Job]:
    """Posts each job until it is taken, and gives all that are stored so many hours after the last."""

    def post(number: int) -> None:
        if world.post_job(prompt(number), request(number)).status >= 500:
            world.clock.after(1, partial(post, number))

    for number in range(jobs):
        world.clock.after(number * SECONDS_BETWEEN_JOBS, partial(post, number))
    world.clock.run_for(jobs * SECONDS_BETWEEN_JOBS + hours * 3600)

    stored = world.jobs()
    asked = sum(not it.made_for for it in stored)
    if world.functions.bugs or asked != jobs or any(it.active for it in stored):
        raise RuntimeError(f"The run did not come to a clean rest. Errors: {world.functions.bugs[:3]}")
    return stored


def job_request(provider: str, number: int) -> dict[str, Any]:
    if provider not in SAME_JOB:
        return {"provider": provider, "endpoint": None, "input": {"prompt": prompt(number)}}
    endpoint = SAME_JOB[provider][0]
    return {"provider": provider, "endpoint": endpoint, "input": same_input(provider, prompt(number))}
