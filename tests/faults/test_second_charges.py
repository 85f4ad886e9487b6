"""No advice or repeated request leads to a charge that nobody asked for."""

import pytest

from payonce_tools.simulator import Canned, Drop
from tests.faults.stage import Stage, id_of
from tests.world import World
from tests.world.world import configure

JOB = f"/v1/jobs/{id_of('mark1')}"


@pytest.mark.parametrize("refusal", [400, 401, 402])
def test_a_callers_key_stays_until_the_provider_has_answered_it(refusal):
    stage = Stage("keys")
    request = stage.begin_elsewhere("mark1", by="key")
    stage.provider.inject("submit", Canned(refusal), times=2)
    stage.post_job("mark1", request)
    for _ in range(2):
        assert stage.reaches("mark1", "failed")
        stage.act("mark1", "retry")
    stage.settle()

    (charge,) = stage.provider.ledger
    job = stage.job_of("mark1")
    assert (job.status, job.attempt.number, job.provider_job_id) == ("succeeded", 3, charge.provider_job_id)


def test_a_resubmit_keeps_the_callers_key_too():
    stage = Stage("keys")
    request = stage.begin_elsewhere("mark1", by="key")
    stage.provider.inject("submit", Drop(), times=None)
    stage.post_job("mark1", request)
    assert stage.reaches("mark1", "unconfirmed")
    stage.provider.clear_faults()
    stage.clock.run_for(200)
    stage.act("mark1", "resolve", resubmit=True)

    assert stage.reaches("mark1", "succeeded")
    assert len(stage.provider.ledger) == 1


def test_once_the_callers_job_has_failed_a_retry_is_a_new_job():
    stage = Stage("keys")
    stage.provider.fail_jobs = True
    stage.post_job("mark1", stage.begin_elsewhere("mark1", by="key"))
    stage.provider.fail_jobs = False
    assert stage.reaches("mark1", "failed")
    stage.act("mark1", "retry")

    assert stage.reaches("mark1", "succeeded")
    assert len(stage.provider.ledger) == 2


@pytest.mark.parametrize("body", [None, {"attempt": 1}, {"attempt": 2}])
def test_a_retry_that_is_repeated_under_its_key_pays_once(body):
    stage = Stage("nothing")
    stage.create("mark1", "[fail]")
    stage.reaches("mark1", "failed")
    assert stage.pay_under_key("mark1", "second").status == 202
    assert stage.reaches("mark1", "failed")

    repeat = stage.request("POST", f"{JOB}/retry", body, {"Idempotency-Key": "second"})
    stage.settle()
    assert (repeat.status, repeat.json["attempt"], len(stage.provider.ledger)) == (200, 2, 2)
    assert stage.pay_under_key("mark1", "third").status == 202
    stage.settle()
    assert stage.pay_under_key("mark1", "second").status == 200
    stage.settle()
    assert len(stage.provider.ledger) == 3


def test_a_resubmit_that_is_repeated_under_its_key_pays_once():
    stage = Stage("nothing")
    stage.provider.inject("submit", Drop(), times=None)
    stage.create("mark1")
    for _ in range(3):
        stage.clock.run_for(400)
        assert stage.pay_under_key("mark1", "again").status == 200
    assert len(stage.provider.ledger) == 2


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [(None, {}, 409), ({"attempt": 1}, {}, 409), (None, {"Idempotency-Key": "k"}, 200)],
)
def test_a_retry_that_is_repeated_after_its_attempt_has_failed_too_pays_nothing(body, headers, status):
    stage = Stage("nothing")
    stage.create("mark1", "[fail]")
    stage.reaches("mark1", "failed")
    assert stage.request("POST", f"{JOB}/retry", body, headers).status == 202
    stage.clock.run_for(600)

    assert stage.request("POST", f"{JOB}/retry", body, headers).status == status
    stage.clock.run_for(600)
    assert len(stage.provider.ledger) == 2


@pytest.mark.parametrize("seconds_on_the_way", [1, 55])
@pytest.mark.parametrize("window", [60, 200, 600])
def test_no_resend_arrives_after_the_provider_has_forgotten_its_key(window, seconds_on_the_way):
    for seed in range(8):
        stage = Stage("keys", f"resend_window_seconds = {window}", seed=seed)
        stage.provider.key_lifetime_seconds = window - 10  # The provider's clock runs ahead of ours.

        def lose_the_reply(route, stage=stage):
            stage.clock.spend(seconds_on_the_way if stage.provider.ledger else 0)
            return Drop()

        stage.provider.choose_fault = lose_the_reply
        stage.create("mark1")
        assert stage.reaches("mark1", "unconfirmed")
        assert len(stage.provider.ledger) == 1
        assert (len(stage.provider.received("submit")) > 1) == (window > 75)


CONFIG = configure("""
    [providers.sume]
    [presets.video]
    provider = "sume"
    input = { model = "private-model", prompt = "{{prompt}}", seconds = "{{seconds}}" }
    params.prompt = { type = "string" }
    params.seconds = { type = "integer", default = 5 }
""")
LINK = "https://results.example.com/results/job_1/image-1.png?X-Amz-Signature="
RAW = {"provider": "sume", "input": {"model": "m", "prompt": "a fox" * 900, "images": [LINK + "first"]}}
PRESET = {"preset": "video", "params": {"prompt": "a fox"}}


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        (RAW, {"input": RAW["input"] | {"images": [LINK + "second"]}}, "in `input.images[0]` (the same link"),
        (RAW, {"input": RAW["input"] | {"seed": 1, "model": "n"}}, "in `input.model`, `input.seed`."),
        (RAW, {"metadata": {"run": 2}}, "in `metadata`."),
        (RAW | {"metadata": {"run": 1}}, {"metadata": {"run": True}}, "in `metadata.run`."),
        (RAW, {"max_polls": 3}, "in `max_polls`."),
        (RAW | {"deadline_seconds": 99}, {"deadline_seconds": None}, "in `deadline_seconds`."),
        (RAW, {"callback_url": "https://shop.example.com/"}, "in `callback_url`."),
        (PRESET, {"params": {"prompt": "a cat"}}, "in `params.prompt`."),
        (PRESET, {"upload_id": "upl_1"}, "in `upload_id`."),
        (PRESET, {"params": {"prompt": "a fox", "seconds": 5}}, "only in how it is written"),
        (PRESET, {"preset": None, "params": None, **RAW}, "in `preset`."),
    ],
)
def test_a_reused_key_names_the_difference_and_the_job_that_stands(first, second, said):
    world = World(CONFIG)
    job = world.post_job("k", first).json
    reply = world.post_job("k", first | second)
    world.clock.run_for(600)

    detail = reply.json["detail"]
    assert (reply.status, reply.json["job_id"], len(world.provider.ledger)) == (422, job["id"], 1)
    assert f"differs {said}" in detail
    assert job["id"] in detail
    assert "is unchanged" in detail
    assert not any(it in detail for it in ("new idempotency key", "Signature", "private-model"))


def test_a_reused_key_still_gives_its_erased_job():
    world = World(CONFIG)
    job = world.post_job("k", RAW).json
    world.clock.run_for(600)
    world.request("DELETE", f"/v1/jobs/{job['id']}")
    problem = world.post_job("k", PRESET).json
    assert (problem["job_id"], "no longer stored" in problem["detail"]) == (job["id"], True)
