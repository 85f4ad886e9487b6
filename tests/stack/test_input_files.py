"""An input looks to the provider like the ordinary file that it is."""

from urllib.parse import urlsplit

import pytest
import requests

from payonce_tools.demo.story import PHOTO
from payonce_tools.simulator import Canned
from payonce_wire import media_types
from tests.harness import eventually
from tests.stack.driver import SELFIE
from tests.world import World

JPEG, PNG = PHOTO.read_bytes(), b"\x89PNG\r\n\x1a\n" + bytes(50)
RUNWAY = """
[providers.runway]
[presets.animate]
provider = "runway"
endpoint = "image_to_video"
input = { model = "gen4.5", promptImage = "{{file_url}}" }
"""


@pytest.mark.parametrize(
    ("start", "stated", "name", "content_type", "ending"),
    [
        (JPEG, "binary/octet-stream", "beach.jpg", "image/jpeg", ".jpg"),
        (JPEG, "", "beach.JPEG", "image/jpeg", ".jpeg"),
        (JPEG, "application/octet-stream", "0123abcd", "image/jpeg", ".jpg"),
        (PNG, "image/jpeg", "screenshot.jpg", "image/png", ".png"),
        (b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom", "audio/mp4", "0123abcd", "audio/mp4", ".m4a"),
        (b"a,b", "binary/octet-stream", "rows.csv", "text/csv", ".csv"),
        (b"????", "binary/octet-stream", "scan.xyz123", "application/octet-stream", ".xyz123"),
        (b"????", "binary/octet-stream", 'odd.a"b', "application/octet-stream", ""),
    ],
)
def test_the_type_and_ending_come_from_all_that_is_known(start, stated, name, content_type, ending):
    found = media_types.of_input(start, stated, name)
    assert (found, media_types.ending_for(found, name)) == (content_type, ending)


@pytest.mark.parametrize("way", ["upload", pytest.param("inbox", marks=pytest.mark.emulator)])
def test_a_link_ends_and_is_served_as_its_file_and_erasure_takes_every_copy(deploy, way):
    stack = deploy(SELFIE)
    if way == "upload":
        job = stack.submit({"preset": "colors", "upload_id": stack.upload(JPEG)})
    else:
        stack.put_file("inbox/colors/beach.jpg", JPEG)
        (job,) = eventually(stack.jobs)
    stack.until(job, "succeeded")

    link = stack.provider.ledger[0].body["imageUrl"]
    served = requests.get(link, timeout=60)
    assert urlsplit(link).path.endswith(".jpg")
    assert (served.headers["Content-Type"], served.content) == ("image/jpeg", JPEG)
    stack.call("DELETE", f"/v1/jobs/{job['id']}")
    assert stack.stored("inbox") == []


def test_runway_gets_its_file_by_upload_and_a_busy_upload_only_delays_the_job():
    world = World(RUNWAY)
    world.provider.inject("upload", Canned(429), times=2)
    world.put_file("inbox/animate/beach.jpg", JPEG)
    world.clock.run_for(600)

    (charge,) = world.provider.ledger
    assert charge.body["promptImage"].startswith("runway://")
    assert [job.status for job in world.jobs()] == ["succeeded"]


def test_an_upload_that_is_refused_gives_way_to_the_next_route():
    world = World(RUNWAY)
    world.provider.inject("upload", Canned(404), times=None)
    world.put_file("inbox/animate/beach.jpg", JPEG)
    world.clock.run_for(600)

    (charge,) = world.provider.ledger
    assert charge.body["promptImage"].startswith("data:image/jpeg;base64,/9j/")
