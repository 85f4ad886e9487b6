"""A whole deployment in memory, on a virtual clock: the real handlers and the real state machine.

    world = World("[providers.sume]")
    job = world.run("key", {"provider": "sume", "input": {"prompt": "a fox"}})
    job["status"], world.ledger, world.meter.calls

It has one thread and no socket, and the same seed gives the same run. `world.outside.hook` sees every
call that a handler makes, and may break it or run something else first.
"""

from tests.world.calls import Call, Crash, Fault, UsageMeter
from tests.world.world import Response, World

__all__ = ["Call", "Crash", "Fault", "Response", "UsageMeter", "World"]
