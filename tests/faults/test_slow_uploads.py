"""However long a job's files take to reach the provider, Submit is not killed with a paid request out."""

import pytest

from payonce.net.transport import NoReply
from tests.world import World

CONFIG = """
[providers.runway]
busy_limit_seconds = 600
[presets.photo]
provider = "runway"
endpoint = "text_to_video"
input = { image = "{{file_url}}" }
"""


def run_with(**seconds):
    """Runs an inbox photo's job, and returns it with the number of charges.

    `seconds` says how long each of the provider's routes takes, and each of Submit's reads of S3.
    """
    world, kills = World(CONFIG), []
    serve = world.provider.transport

    def slowly(request):
        route = "submit" if "text_to_video" in request.url else "upload" if request.body else "poll"
        takes = seconds.get(route, 0)
        world.clock.spend(min(takes, request.seconds))
        reply = serve(request)
        return NoReply("timed out") if takes > request.seconds else reply

    def hook(call):
        if (call.function, call.operation) == ("submit", "get_object"):
            world.clock.spend(seconds.get("s3", 0))
        if call.function == "give_up":
            kills.append(call)

    world.provider.transport, world.outside.hook = slowly, hook
    world.put_file("inbox/photo/mark1.jpg", b"a photo")
    assert world.clock.run_until(lambda: any(not job.active for job in world.jobs()), 3600)
    assert not kills
    return world.jobs()[0], len(world.provider.ledger)


def test_a_slow_upload_and_a_slow_submit_fit_together():
    job, charges = run_with(upload=24, submit=59)
    assert (job.status, charges) == ("succeeded", 1)


@pytest.mark.parametrize("seconds", [{"upload": 45}, {"upload": 500}, {"s3": 25}])
def test_files_that_leave_no_time_for_the_submit_fail_the_job_unpaid(seconds):
    job, charges = run_with(submit=40, **seconds)
    assert (job.status, job.error.code, charges) == ("failed", "provider_busy", 0)
    assert "could not be uploaded" in job.error.message
