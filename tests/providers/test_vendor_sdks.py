"""The vendors' own SDKs check our simulators, and our requests."""

import importlib

import pytest

from payonce.core.outcomes import Attachment
from payonce_tools.simulator import Canned, Drop, Simulator
from tests.providers.comparing import decoded, distinct, essence, ticking
from tests.providers.rig import HOOK, Rig
from tests.providers.vendor_sdks import (
    SAME_JOB,
    VENDORS,
    node_result,
    openai_client,
    same_input,
    sdk_for,
    vertex_video,
)
from tests.samples.media import IMAGE


@pytest.fixture(autouse=True)
def _with_no_certificates(monkeypatch, tmp_path):
    """Leaves the SDKs no certificates to load, which would take most of each test.

    The simulators speak plain HTTP.
    """
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))


def submit_ours(rig, webhook_url=None):
    vendor = rig.sim.kind
    rig.endpoint = SAME_JOB[vendor][0]
    prepared = rig.provider.prepare(
        rig.endpoint, same_input(vendor, "a fox é"), key="k", webhook_url=webhook_url
    )
    return rig.send(prepared).handle


@pytest.mark.parametrize("webhook_url", [None, HOOK])
@pytest.mark.parametrize("vendor", VENDORS)
def test_the_sdk_completes_a_job_with_the_same_requests_as_ours(vendor, webhook_url):
    with Rig(vendor, sockets=True) as rig, sdk_for(rig.sim) as sdk:
        ticking(rig)
        their_id = sdk.submit("a fox é", webhook_url)
        their_links = sdk.wait(their_id)
        assert len(rig.sim.received("poll")) > 3
        theirs = distinct(rig.sim.requests)
        rig.sim.requests.clear()

        handle = submit_ours(rig, webhook_url)
        rig.sim.finish()
        reading = rig.read(handle)

        assert distinct(rig.sim.requests) == theirs
        assert [file.url.replace(handle.id, their_id) for file in reading.files] == their_links != []
        assert len(rig.sim.ledger) == 2


@pytest.mark.parametrize("vendor", ["sume", "replicate", "fal", "runway"])
def test_the_sdk_cancels_with_the_same_request_as_ours(vendor):
    with Rig(vendor, sockets=True) as rig, sdk_for(rig.sim) as sdk:
        sdk.cancel(sdk.submit("a fox"))
        rig.cancel(submit_ours(rig))
        theirs, ours = map(essence, rig.sim.received("cancel"))
        assert ours == theirs
        assert rig.sim.unfinished == 0


@pytest.mark.parametrize("vendor", ["sume", "replicate", "fal", "runway"])
def test_the_sdk_uploads_with_the_same_requests_as_ours(vendor, tmp_path):
    (photo := tmp_path / "me.jpg").write_bytes(IMAGE.data)
    with Rig(vendor, sockets=True) as rig, sdk_for(rig.sim) as sdk:
        values = sdk.upload(photo), rig.provider.upload("me.jpg", "image/jpeg", IMAGE.data, rig.credentials)
        theirs, ours = (rig.sim.books.uploads[value].file for value in values)
        assert (ours, ours.data) == (theirs, IMAGE.data)
        theirs, ours = (
            (one.path, one.query, one.headers["authorization"], one.json)
            for one in rig.sim.received("upload")
        )
        assert ours == theirs


@pytest.mark.parametrize(
    ("endpoint", "create"),
    [
        ("acme/painter:5c7d5dc6", lambda c, input: c.predictions.create(version="5c7d5dc6", input=input)),
        ("5c7d5dc6", lambda c, input: c.predictions.create(version="5c7d5dc6", input=input)),
        (
            "deployments/acme/fast",
            lambda c, input: c.deployments.predictions.create("acme/fast", input=input),
        ),
    ],
)
def test_replicates_other_submit_routes_agree_with_its_sdk(endpoint, create):
    with Rig("replicate", sockets=True) as rig, sdk_for(rig.sim) as sdk:
        create(sdk.client, {"prompt": "a fox"})
        rig.endpoint = endpoint
        rig.running("a fox")
        theirs, ours = map(essence, rig.sim.requests)
        assert ours == theirs


@pytest.mark.parametrize("webhook_url", [None, HOOK])
def test_sumes_sdk_completes_a_job_with_the_same_submit_and_polls_as_ours(webhook_url):
    with Rig("sume", sockets=True) as rig, sdk_for(rig.sim) as sdk:
        ticking(rig)
        their_id = sdk.submit("a fox é", webhook_url)
        their_links = sdk.wait(their_id)
        submit, poll, result = distinct(one for one in rig.sim.requests if one.route != "info")
        # Sume's schema says that a webhook_url alone selects this mode.
        assert submit[-1].pop("mode", None) == (webhook_url and "webhook")
        rig.sim.requests.clear()

        handle = submit_ours(rig, webhook_url)
        rig.sim.finish()
        # payonce asks for the job's record first, since that has the cost too.
        rig.sim.inject("result", Canned(404))
        reading = rig.read(handle)

        ours = distinct(rig.sim.requests)
        assert [*ours[:2], ours[-1]] == [submit, poll, result]
        assert [file.url.replace(handle.id, their_id) for file in reading.files] == their_links != []


def test_sumes_sdk_resends_under_its_key_and_cannot_cancel_a_job_that_has_started():
    with Rig("sume", sockets=True) as rig, sdk_for(rig.sim) as sdk:
        rig.sim.inject("submit", Drop())
        job_id = sdk.submit("a fox")
        assert (len(rig.sim.received("submit")), len(rig.sim.ledger)) == (2, 1)
        rig.time += 10
        with pytest.raises(Exception, match="already started") as caught:
            sdk.cancel(job_id)
        assert (caught.value.status_code, caught.value.code) == (409, "job_generation_already_started")


def test_replicates_sdk_reads_the_simulated_list_and_progress():
    with Rig("replicate", sockets=True) as rig, sdk_for(rig.sim) as sdk:
        handle = rig.running()
        rig.time += 5
        (listed,) = sdk.client.predictions.list().results
        assert listed.id == handle.id
        assert sdk.client.predictions.get(handle.id).progress is not None
        assert rig.read(handle).progress == 0.25


@pytest.mark.parametrize("app", ["fal-ai/flux", "fal-ai/kling/v2.1/pro", "workflows/acme/poster/tall"])
def test_fals_later_calls_name_the_app_as_its_sdk_does(app):
    with Rig("fal", sockets=True) as rig, sdk_for(rig.sim) as sdk:
        rig.endpoint = app
        handle = rig.ended()
        rig.sim.requests.clear()
        sdk.client.result(app, handle.id)
        rig.read(handle)
        requests = list(map(essence, rig.sim.requests))
        assert requests[:2] == requests[2:]


@pytest.mark.parametrize(
    ("vendor", "model"),
    [
        ("runway", "runwayml.types.task_retrieve_response:TaskRetrieveResponse"),
        ("luma", "luma_agents.types:Generation"),
    ],
)
@pytest.mark.parametrize("prompt", ["a fox", "[fail]"])
def test_simulated_replies_pass_the_validation_that_these_sdks_skip(vendor, model, prompt):
    module, name = model.split(":")
    from pydantic import TypeAdapter

    adapter = TypeAdapter(getattr(importlib.import_module(module), name))
    rig = Rig(vendor)
    job = rig.sim.books.jobs[rig.running(prompt).id]
    for _ in range(3):
        assert adapter.validate_json(rig.sim.dialect.poll(job).body).id == job.id
        rig.time += 10


@pytest.mark.parametrize("vendor", ["fal", "runway", "luma", "openrouter"])
def test_on_its_defaults_the_sdk_pays_twice_for_one_lost_reply(vendor):
    with Simulator(vendor) as sim, sdk_for(sim) as sdk:
        # OpenRouter's SDK retries a reset or a 5xx, but not a clean close.
        sim.inject("submit", Canned(500, after_work=True) if vendor == "openrouter" else Drop())
        sdk.submit("a fox")
        assert len(sim.ledger) == 2


@pytest.mark.parametrize("vendor", SAME_JOB)
def test_with_retries_off_the_sdk_loses_the_job_that_it_paid_for(vendor):
    with Simulator(vendor) as sim, sdk_for(sim, retries=False) as sdk:
        sim.inject("submit", Drop())
        with pytest.raises(Exception, match=r"(?i)disconnected|connection"):
            sdk.submit("a fox")
        assert len(sim.ledger) == 1


PHOTO = Attachment("the-marker", "me.jpg", "image/jpeg", "key", "version")


def send_with_photo(rig, input, **options):
    prepared = rig.provider.prepare(rig.endpoint, input, key="k", webhook_url=None, attachments=[PHOTO])
    return rig.provider.send(prepared, rig.endpoint, rig.credentials, {PHOTO.marker: IMAGE.data}, **options)


def test_googles_sdk_completes_a_job_with_the_same_requests_as_ours():
    def plain(rig):
        calls = [one for one in rig.sim.requests if one.route != "token"]
        for one in calls:
            assert one.headers.pop("authorization").removeprefix("Bearer ") in rig.sim.tokens
            if one.route == "poll":
                assert one.json.pop("operationName") == rig.sim.ledger[-1].provider_job_id
            else:  # Google reads either alphabet of base64.
                assert decoded(one.json["instances"][0]["image"].pop("bytesBase64Encoded")) == IMAGE.data
        rig.sim.requests.clear()
        return distinct(calls)

    with Rig("vertex", sockets=True) as rig:
        ticking(rig)
        operation = vertex_video(rig.sim, "acme", rig.endpoint, "a fox é", IMAGE.data)
        assert operation.response.generated_videos[0].video.video_bytes == rig.sim.result_of().data
        assert len(rig.sim.received("poll")) > 3
        theirs = plain(rig)

        image = {"bytesBase64Encoded": PHOTO.marker, "mimeType": "image/jpeg"}
        handle = send_with_photo(rig, {"instances": [{"prompt": "a fox é", "image": image}]}).handle
        rig.sim.finish()
        assert decoded(rig.read(handle).files[0].data) == rig.sim.result_of().data
        assert plain(rig) == theirs


@pytest.mark.parametrize("endpoint", ["images/generations", "images/edits"])
def test_openais_sdk_gets_an_image_with_the_same_request_as_ours(endpoint):
    input, replies = {"model": "gpt-image-2.6-flare", "prompt": "a fox é", "n": 1}, []
    with Rig("openai", sockets=True) as rig, openai_client(rig.sim) as client:
        if endpoint == "images/edits":
            answer = client.images.edit(image=("me.jpg", IMAGE.data, "image/jpeg"), **input)
            input["image"] = PHOTO.marker
        else:
            answer = client.images.generate(**input)
        assert decoded(answer.data[0].b64_json) == rig.sim.result_of(answer._request_id).data

        rig.endpoint = endpoint
        handle = send_with_photo(rig, input, store=lambda reply: not replies.append(reply)).handle
        (file,) = rig.provider.read_answer(*replies).files
        assert decoded(file.data) == rig.sim.result_of(handle.id).data
        for one in rig.sim.requests:
            one.headers["content-type"] = one.headers["content-type"].partition("; boundary")[0]
        theirs, ours = ((essence(one), one.files) for one in rig.sim.requests)
        assert ours == theirs


def test_vercels_client_completes_a_bfl_job_with_the_same_requests_as_ours():
    def plain(rig):
        calls = [one for one in rig.sim.requests if one.route != "download"]
        for one in calls:
            assert one.query.pop("id", one.job_id) == one.job_id
        rig.sim.requests.clear()
        return distinct(calls)

    with Rig("bfl", sockets=True) as rig:
        ticking(rig)
        assert node_result(rig.sim, rig.endpoint, "a fox é") == rig.sim.result_of().data
        theirs = plain(rig)
        assert rig.read(rig.ended("a fox é")).state == "succeeded"
        assert plain(rig) == theirs


def test_an_sdk_is_never_pointed_anywhere_but_loopback():
    with pytest.raises(ValueError, match="loopback"), sdk_for(Simulator("runway")):
        pass
