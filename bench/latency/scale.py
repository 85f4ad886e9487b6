"""What a get, a list page and a sweep read, as finished jobs pile up in the table."""

from collections.abc import Callable

from tests.harness import copies_of
from tests.world import World


def reads(finished_jobs: int) -> dict[str, tuple[int, int]]:
    """Returns the AWS calls and the items read for each operation."""
    world = World("[providers.sume]")
    first = world.post_job("first", {"provider": "sume", "input": {"model": "m"}}).json["id"]
    world.clock.run_for(300)
    for copy in copies_of(world.job(first), range(1, finished_jobs)):
        world.services.jobs.insert(copy)

    def used(operation: Callable[[], object]) -> tuple[int, int]:
        calls, items = world.meter.aws_calls, world.meter.items_read
        operation()
        return world.meter.aws_calls - calls, world.meter.items_read - items

    return {
        "Get a job": used(lambda: world.request("GET", f"/v1/jobs/{first}")),
        "List a page": used(lambda: world.request("GET", "/v1/jobs")),
        "List a status that no job has": used(lambda: world.request("GET", "/v1/jobs?status=gave_up")),
        "Sweep": used(lambda: world.invoke("sweep", {})),
    }
