"""Clients that others wrote check the simulators that have no class, and our requests to them."""

import json

import pytest

from payonce_tools.simulator import media
from payonce_tools.simulator.encoders import wav
from tests.providers.comparing import decoded, distinct, ticking
from tests.providers.rig import Rig
from tests.providers.vendor_sdks import gemini_client, node_result, runpod_output

PROMPT = "a fox é"
CONTENT = [{"type": "text", "text": PROMPT}]


def calls(rig):
    """Returns the distinct requests that the simulator has received since this was last called."""
    found = distinct(rig.sim.requests)
    rig.sim.requests.clear()
    return found


def start(rig, input):
    return rig.send(rig.provider.prepare(rig.endpoint, input, key="k", webhook_url=None)).handle


def finish(rig, input):
    handle = start(rig, input)
    rig.sim.finish()
    return rig.read(handle)


def link(rig):
    job = rig.sim.books.jobs[rig.sim.ledger[-1].provider_job_id]
    return media.link(rig.sim, job)


@pytest.mark.parametrize(
    ("vendor", "input"),
    [
        ("seedance", {"model": "dreamina-seedance-2-0-260128", "content": CONTENT}),
        ("wan", {"model": "wan2.7-t2v", "input": {"prompt": PROMPT}, "parameters": {}}),
        ("xai", {"model": "grok-imagine-video", "prompt": PROMPT}),
        (
            "minimax",
            {"model": "MiniMax-H3", "content": CONTENT, "resolution": "2K", "duration": 5, "ratio": "16:9"},
        ),
    ],
)
def test_a_node_client_makes_a_video_with_the_same_requests_as_ours(vendor, input):
    with Rig(vendor, sockets=True) as rig:
        ticking(rig, step=1)
        assert node_result(rig.sim, input["model"], PROMPT).decode() == link(rig)
        assert len(rig.sim.received("poll")) > 1
        theirs = calls(rig)
        assert [file.url for file in finish(rig, input).files] == [link(rig)]
        assert (calls(rig), len(rig.sim.ledger)) == (theirs, 2)


def test_assemblyais_sdk_uploads_and_transcribes_with_the_same_requests_as_ours(tmp_path):
    def plain(rig):
        (upload,), (submit,) = rig.sim.received("upload"), rig.sim.received("submit")
        assert rig.sim.books.uploads[submit.json.pop("audio_url")].file.data == upload.body == sound
        rig.sim.requests.remove(upload)
        return upload.path, upload.headers["authorization"], calls(rig)

    (path := tmp_path / "talk.wav").write_bytes(sound := wav("talk"))
    with Rig("assemblyai", sockets=True) as rig:
        ticking(rig, step=1)
        assert node_result(rig.sim, "universal-2", str(path)) == rig.sim.result_of().data
        theirs = plain(rig)
        url = rig.provider.upload("talk.wav", "audio/wav", sound, rig.credentials)
        reading = finish(rig, {"audio_url": url, "speech_models": ["universal-2"]})
        assert reading.output["text"].encode() == rig.sim.result_of().data
        assert plain(rig) == theirs


def test_runpods_sdk_runs_and_cancels_with_the_same_requests_as_ours():
    inputs = {"prompt": PROMPT}, {"input": {"prompt": "[slow]"}, "policy": {"ttl": 60_000}}
    with Rig("runpod", sockets=True) as rig:
        ticking(rig, step=1)
        output = json.loads(runpod_output(rig.sim, rig.endpoint, *inputs))
        assert rig.sim.ledger[0].provider_job_id in output["image_url"]
        theirs = calls(rig)
        reading = finish(rig, inputs[0])
        assert (reading.output, [it.url for it in reading.files]) == ({"image_url": link(rig)}, [link(rig)])
        assert rig.cancel(start(rig, inputs[1])).outcome == "confirmed"
        assert (calls(rig), rig.sim.unfinished) == (theirs, 0)


def test_googles_sdk_makes_and_cancels_a_gemini_video_with_the_same_requests_as_ours():
    input = {"model": "gemini-omni-1.2-flash", "input": PROMPT, "response_format": {"type": "video"}}
    with Rig("gemini", sockets=True) as rig, gemini_client(rig.sim) as client:
        started = client.interactions.create(**input, background=True)
        assert client.interactions.get(started.id).status == "queued"
        rig.sim.finish()
        assert decoded(client.interactions.get(started.id).output_video.data) == rig.sim.result_of().data
        client.interactions.cancel(client.interactions.create(**input, background=True).id)
        assert decoded(client.interactions.create(**input).output_video.data) == rig.sim.result_of().data
        theirs, background = calls(rig), {**input, "background": True}
        assert decoded(finish(rig, background).files[0].data) == rig.sim.result_of().data
        assert rig.cancel(start(rig, background)).outcome == "confirmed"
        start(rig, input)
        assert calls(rig) == theirs
