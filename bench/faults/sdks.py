"""Each vendor's own SDK, and payonce, when the provider takes a job and its reply does not say so."""

import random
from contextlib import suppress

from payonce_tools.simulator import Canned, Drop, Fault, Simulator
from tests.faults import ours
from tests.faults.storm import RATE
from tests.providers.vendor_sdks import sdk_for
from tests.tally import Tally, prompt, tally
from tests.world import World

LOSSES: dict[str, Fault] = {"connection closed": Drop(), "HTTP 500": Canned(500, after_work=True)}


def with_sdk(vendor: str, loss: str, jobs: int, seed: int, *, retries: bool) -> Tally:
    ids = set()
    with Simulator(vendor) as simulator, sdk_for(simulator, retries=retries) as sdk:
        _lose_replies(simulator, loss, seed)
        for number in range(jobs):
            with suppress(Exception):  # Each SDK has its own errors, and none says that the job was taken.
                ids.add(sdk.submit(prompt(number)))
    if len(simulator.ledger) < jobs:
        raise RuntimeError(f"The SDK for {vendor} failed for some reason other than a lost reply.")
    return tally(simulator.ledger, known_ids=ids, results=len(ids), flagged=())


def with_payonce(vendor: str, loss: str, jobs: int, seed: int) -> Tally:
    world = World(f"[providers.{vendor}]", seed=seed)
    _lose_replies(world.provider, loss, seed)
    return ours.run(world, jobs)


def _lose_replies(simulator: Simulator, loss: str, seed: int) -> None:
    dice = random.Random(seed)
    simulator.choose_fault = lambda route: (
        LOSSES[loss] if route == "submit" and dice.random() < RATE else None
    )
