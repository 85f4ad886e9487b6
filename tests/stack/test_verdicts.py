"""What becomes of a paid job whose provider's last word is odd. Charges are counted in its ledger."""

import base64
import json

import pytest
import requests

from payonce_tools.simulator import Canned, Drop, media
from tests.samples.media import IMAGE as SAMPLE_IMAGE
from tests.stack.driver import ANALYSIS, SELFIE, on_both_homes

RUNPOD = """
[providers.runpod]
webhooks = false
[presets.image]
provider = "runpod"
endpoint = "painter"
input = { prompt = "a fox" }
"""
OMNI = {"provider": "gemini", "input": {"model": "omni", "input": "a fox"}}
UNREADABLE = Canned(400, {"error": {"message": "Multiple authentication credentials received."}})


def saved(stack, job):
    return [stack.read_result(file["key"]) for file in job["files"]]


@pytest.mark.parametrize(
    ("needs_files", "reply", "status"),
    [
        ("", {}, "gave_up"),
        ("", {"output": {"message": "/volume/a.png"}}, "succeeded"),
        ("needs_files = true", {"output": {"message": "/volume/a.png"}}, "gave_up"),
        ("needs_files = false", {"output": []}, "succeeded"),
    ],
)
def test_a_success_without_what_the_preset_needs_waits_for_a_person(deploy, needs_files, reply, status):
    stack = deploy(RUNPOD + needs_files, speed=300)
    stack.provider.inject("poll", Canned(200, {"status": "COMPLETED", **reply}), times=None)
    job = stack.until(stack.submit({"preset": "image"}), status)
    if status == "gave_up":
        assert job["error"]["code"] == "no_result"
        assert not reply or "/volume/a.png" in job["error"]["message"]
        stack.provider.clear_faults()
        assert stack.until(job, "succeeded")["files"]
    assert len(stack.provider.ledger) == 1


@pytest.mark.parametrize(
    ("fault", "status", "code", "cost"),
    [
        (
            Canned(400, {"code": "imagine:content-moderated", "usage": {"cost_in_usd_ticks": 5e8}}),
            "failed",
            "moderated",
            "0.05",
        ),
        (
            Canned(400, {"code": "odd", "usage": {"cost_in_usd_ticks": 5e8}}),
            "gave_up",
            "provider_error",
            "0.05",
        ),
        (Drop(), "gave_up", "provider_unreachable", None),
    ],
)
def test_only_a_provider_that_does_not_answer_is_unreachable(deploy, fault, status, code, cost):
    stack = deploy("[providers.xai]", speed=300)
    stack.provider.inject("poll", fault, times=None)
    job = stack.until(stack.submit({"provider": "xai", "input": {"prompt": "a fox"}}), status)
    assert (job["error"]["code"], job["cost_usd"]) == (code, cost)


@pytest.mark.parametrize("at_once", [False, True])
def test_a_link_that_holds_our_key_is_followed_and_the_key_is_not_stored(deploy, at_once):
    stack = deploy("[providers.openai]" if at_once else SELFIE)
    request = {"provider": "openai", "input": {"prompt": "a fox"}} if at_once else ANALYSIS
    first = stack.until(stack.submit(request), "succeeded")
    provider, key = stack.provider, stack.provider.api_key
    made = provider.books.jobs[first["provider_job_id"]]
    link = f"{media.link(provider, made).partition('?')[0]}?key={key}"
    reply = {"data": [{"url": link}]} if at_once else {"data": {"status": "done", "image_url": link}}
    provider.inject("submit" if at_once else "poll", Canned(200, reply))
    provider.inject("download", Canned(503))
    job = stack.until(stack.submit(request), "succeeded")
    assert saved(stack, job) == saved(stack, first)
    assert provider.received("download")[-1].query == {"key": key}
    stored = b"".join(map(stack.read_result, stack.stored("results")))
    assert key not in stack.table_text() + stored.decode("latin-1") + json.dumps(job)


def test_our_key_is_not_taken_for_a_jobs_id(deploy):
    stack = deploy(SELFIE)
    stack.provider.inject("submit", Canned(200, {"data": {"task_id": stack.provider.api_key}}))
    stack.until(stack.submit(ANALYSIS), "unconfirmed")
    assert stack.provider.api_key not in stack.table_text()


def test_a_large_file_joined_from_a_base64_field_is_saved_and_leaves_the_output(deploy):
    joined = "files = \"join('', ['data:image/jpeg;base64,', data.report.image])\""
    stack = deploy(
        SELFIE.replace('files = "data.image_url"', joined.replace("join(", "data.image_url || join("))
    )
    data = SAMPLE_IMAGE.data + bytes(9_000_000) + b"\xff\xd9"
    report = {"image": base64.b64encode(data).decode(), "seed": 7}
    stack.provider.inject("poll", Canned(200, {"data": {"status": "done", "report": report}}), times=None)
    job = stack.until(stack.submit(ANALYSIS), "succeeded")
    assert (job["output"], saved(stack, job) == [data]) == ({"image": "[saved as file 1]", "seed": 7}, True)


def test_a_preset_that_cannot_be_delivered_is_refused_unpaid_and_its_config_still_loads(deploy):
    stack = deploy('[providers.openai]\n[presets.live]\nprovider = "openai"\ninput = { stream = true }')
    for request in ({"preset": "live"}, {"provider": "openai", "input": {"stream": True}}):
        refused = stack.post_job(request)
        assert (refused.status_code, refused.json()["code"]) == (422, "undeliverable")
    assert stack.provider.requests == []


@on_both_homes
def test_gemini_gives_its_video_to_a_key_that_cannot_read_an_interaction(deploy):
    stack = deploy("[providers.gemini]")
    stack.provider.inject("poll", UNREADABLE, times=None)
    job = stack.until(stack.submit(OMNI), "succeeded")
    assert saved(stack, job) == [stack.provider.result_of().data]
    assert ([charge.body for charge in stack.provider.ledger], stack.provider.received("poll")) == (
        [OMNI["input"]],
        [],
    )


def test_a_background_interaction_is_polled_with_or_without_a_stored_reply(deploy):
    stack = deploy("[providers.gemini]")
    background = {**OMNI["input"], "background": True}
    job = stack.until(stack.submit({**OMNI, "input": background}), "succeeded")
    assert (saved(stack, job), job["polls"] > 1) == ([stack.provider.result_of().data], True)
    begun = requests.post(
        f"{stack.provider.base_url}/interactions",
        json=background,
        headers={"x-goog-api-key": stack.provider.api_key},
        timeout=10,
    ).json()
    job = stack.until(stack.submit({"provider": "gemini", "provider_job_id": begun["id"]}), "succeeded")
    assert (saved(stack, job), len(stack.provider.ledger)) == ([stack.provider.result_of().data], 2)
