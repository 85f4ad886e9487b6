"""How many of a sheet's 200 jobs reach a provider that is already failing, on the model of AWS.

python -m bench.outage
"""

from functools import partial
from typing import NamedTuple

from bench.tables import print_table
from payonce.core import tags
from payonce_tools.simulator import Canned
from payonce_tools.simulator.account import Route
from tests.world.calls import Call
from tests.world.crowd import crowd

JOBS = 200
# Each column is how many jobs are created in a second, and the provider's max_in_flight.
COLUMNS = ((10, None), (50, None), (200, None), (200, 16))
_COUNTED_SECONDS = 600


class Outage(NamedTuple):
    route: Route
    status: int
    submit_seconds: float


OUTAGES = {
    "Answers 503 in 0.2 s": Outage("submit", 503, 0.2),
    "Answers 402 in 0.2 s": Outage("submit", 402, 0.2),
    "Answers 503 in 30 s": Outage("submit", 503, 30),
    "Accepts in 0.2 s, and answers every read with 400": Outage("poll", 400, 0.2),
}


def touched(outage: Outage, per_second: float, slots: int | None = None) -> int:
    """Counts the different jobs that the provider received in the first ten minutes, trials included."""
    with crowd("[providers.luma]\n" + (f"max_in_flight = {slots}" if slots else "")) as world:
        world.provider.inject(outage.route, Canned(outage.status), times=None)

        def slow_submits(call: Call) -> None:
            if (call.service, call.operation) == ("provider", "submit"):
                world.clock.spend(outage.submit_seconds)

        world.outside.hook = slow_submits
        for number in range(JOBS):
            body = {"provider": "luma", "input": {"model": "m", "prompt": str(number)}}
            body["tags"] = {tags.BATCH: "sheet.csv"}
            world.clock.after(number / per_second, partial(world.post_job, str(number), body))
        world.clock.run_for(_COUNTED_SECONDS)
        if world.functions.bugs:
            raise world.functions.bugs[0]
        return len({request.body for request in world.provider.received("submit")})


def main() -> None:
    titles = (f"{rate} a second" + (f", {slots} slots" if slots else "") for rate, slots in COLUMNS)
    print_table(
        f"Jobs that reach a failing provider, of {JOBS}",
        ["The provider", *titles],
        ([name, *(touched(outage, *column) for column in COLUMNS)] for name, outage in OUTAGES.items()),
    )


if __name__ == "__main__":
    main()
