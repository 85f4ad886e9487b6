"""What one call gives the next: kept values, poll URLs and settings."""

import pytest

from payonce.core.errors import Rejected
from payonce.core.outcomes import Handle
from payonce.net.transport import HttpReply
from payonce.providers.engine import Provider
from payonce_tools.simulator import Canned
from tests.providers.rig import Rig, describe, own
from tests.world import World

KEEPS = """
[submit]
path = "/tasks"
id = "id"
keep = { region = "data.region" }
[poll]
path = "/{region}/tasks/{id}"
state = "status"
running = ["pending"]
succeeded = ["done"]
canceled = ["stopped"]
keep = { file_id = "file_id" }
[result]
path = "/files?file_id={file_id}"
files = "file.download_url"
[cancel]
path = "/{region}/stop/{file_id}"
"""


def test_later_calls_use_what_the_submit_and_the_poll_gave():
    rig = own(KEEPS)
    handle = rig.ended()
    assert len(rig.read(handle).files) == 1
    _, poll, result = rig.sim.requests
    assert poll.path == f"/region-{handle.id}/tasks/{handle.id}"
    assert result.query == {"file_id": f"file_id-{handle.id}"}


def test_a_value_from_one_poll_is_stored_for_a_cancel():
    world = World("[providers.own]\n" + KEEPS.replace("\n[", "\n[providers.own."))
    world.provider.duration_seconds = 600
    job = world.post_job("key", {"provider": "own", "input": {}}).json
    world.clock.run_for(60)
    world.provider.inject("poll", Canned(200, {"status": "pending"}))
    assert world.clock.run_until(lambda: not world.provider._faults["poll"], 300)
    world.request("POST", f"/v1/jobs/{job['id']}/cancel", {})
    assert (world.job(job["id"]).status, world.provider.unfinished) == ("canceled", 0)


@pytest.mark.parametrize("region", [None, "", "..", "a/../../b", "%2e%2e", "x" * 1001, {"a": 1}, "a\nb"])
def test_a_missing_or_unusable_value_keeps_the_id_and_sends_no_poll(region):
    rig = own(KEEPS)
    rig.sim.inject("submit", Canned(200, {"id": "t1", "data": {"region": region}}))
    handle = rig.running()
    assert (handle.id, handle.kept) == ("t1", {})
    assert "needs {region}" in rig.read(handle).message
    assert len(rig.sim.requests) == 1


def test_a_setting_stands_in_for_a_value_that_a_linked_job_lacks():
    rig = own('settings = { region = "eu" }' + KEEPS)
    handle = rig.running()
    assert rig.read(Handle(handle.id)).state == rig.read(handle).state == "running"
    assert [it.path.split("/")[1] for it in rig.sim.received("poll")] == ["eu", f"region-{handle.id}"]


def polled(polling_url, **overrides):
    """Returns where bfl's poll goes, and the message that comes of a 404 there."""
    rig, asked = Rig("bfl"), []
    rig.sim.inject("submit", Canned(200, {"id": "t1", "polling_url": polling_url}))
    provider = Provider(
        "bfl", describe("bfl", **overrides), lambda it: asked.append(it.url) or HttpReply(404)
    )
    seen = provider.read(rig.running(), rig.credentials)
    return *asked, seen.message


@pytest.mark.parametrize("host", ["api.us1.bfl.ai", "api.bfl.ai", "API.eu.bfl.ai:443"])
@pytest.mark.parametrize("base_url", ["https://api.bfl.ai/v1", "https://api.eu.bfl.ai/v1"])
def test_a_poll_url_on_a_listed_host_is_used(host, base_url):
    assert polled(f"https://{host}/v1/r?id=t1", base_url=base_url)[0] == f"https://{host}/v1/r?id=t1"


@pytest.mark.parametrize(
    "url",
    [
        "https://api.us1.bfl.ai.example.com/r",
        "https://api.example.com/.bfl.ai",
        "https://api.a.b.bfl.ai/r",
        "https://api.us1.bfl.ai@example.com/r",
        "https://api.us1.bfl.ai:8443/r",
        "http://api.us1.bfl.ai/r",
        "//example.com/r",
    ],
)
def test_the_key_goes_to_no_other_host(url):
    asked, message = polled(url)
    assert asked == "https://api.bfl.ai/v1/get_result?id=t1"
    assert "is not in `hosts`" in message


def test_a_proxys_key_does_not_go_to_the_vendor():
    asked, _ = polled("https://api.us1.bfl.ai/r", base_url="https://proxy.example")
    assert asked == "https://proxy.example/get_result?id=t1"


def test_the_submits_cost_counts_unless_a_later_one_is_stated():
    rig = Rig("bfl")
    handle, ready = rig.running(), {"status": "Ready", "result": {"sample": "https://cdn.example/a.jpg"}}
    for reply in (ready, ready | {"cost": 7}, {"status": "Content Moderated"}):
        rig.sim.inject("poll", Canned(200, reply))
    assert [rig.read(handle).cost_usd for _ in range(3)] == ["0.40", "0.07", None]


def test_an_empty_202_is_a_job_that_is_still_running():
    rig = Rig("selfie")
    rig.sim.inject("poll", Canned(202, headers={"Retry-After": "9"}))
    reading = rig.read(rig.running())
    assert (reading.state, reading.hint) == ("running", "9")


def test_an_api_may_have_no_status_but_https_own():
    rig = own("""
        submit = { path = "/tasks", id = "id", poll_url = "header('location')" }
        poll = { path = "/{id}", state = "http_status()", running = [202], succeeded = [200], files = "url" }
    """)
    handle = rig.running()
    assert rig.read(handle).state == "running"
    rig.sim.finish()
    assert len(rig.read(handle).files) == 1


def test_a_setting_that_the_user_must_give_is_asked_for_before_anything_is_sent():
    provider = Provider("vertex", describe("vertex", settings={"location": "europe-west4"}))
    assert provider.description.base_url == "https://europe-west4-aiplatform.googleapis.com/v1"
    with pytest.raises(Rejected, match=r"settings\.project = .* under \[providers\.vertex\]"):
        provider.prepare("veo-3.1-generate-001", {}, key="k", webhook_url=None)


def test_a_missing_setting_spends_no_key():
    world = World("[providers.vertex]")
    reply = world.post_job("key", {"provider": "vertex", "endpoint": "veo-3.1-generate-001", "input": {}})
    assert (reply.status, reply.json["code"], world.jobs()) == (400, "missing_setting", [])


@pytest.mark.parametrize(
    ("response", "state", "code"),
    [
        ({"raiMediaFilteredCount": 1, "raiMediaFilteredReasons": ["Unsafe."]}, "failed", "filtered"),
        ({"raiMediaFilteredCount": 1, "videos": [{"gcsUri": "gs://b/1.mp4"}]}, "succeeded", None),
    ],
)
def test_vertex_fails_a_job_only_if_every_video_was_filtered(response, state, code):
    rig = Rig("vertex")
    rig.sim.inject("poll", Canned(200, {"name": "n", "done": True, "response": response}))
    reading = rig.read(rig.running())
    assert (reading.state, reading.error_code) == (state, code)
