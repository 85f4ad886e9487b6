"""What a job shows of its request, and to whom."""

import json
from datetime import datetime

import pytest

from payonce.core import summary
from payonce.core.job import InputFile
from payonce.core.request import JobRequest, Order
from payonce_tools.simulator import Canned, Drop
from tests.finding.shop import clip, config_text, keys_found, raw
from tests.world import World


def test_only_api_keys_see_or_can_search_a_presets_own_input():
    shop = World(config_text())
    visitor = shop.new_token(visitor="v1")
    job = shop.start("k", clip("a red fox"), visitor, new=True)
    path, asked = f"/v1/jobs/{job['id']}", {"prompt": "a red fox", "seconds": 5}

    assert job["request"] == {"preset": "clip", "params": asked, "files": []}
    assert "house secret" not in json.dumps([job, shop.read("/v1/jobs", visitor)])
    assert (keys_found(shop, "q=secret", visitor), keys_found(shop, "q=fox", visitor)) == ([], ["k"])
    assert keys_found(shop, "q=secret") == ["k"]

    own = shop.start("own", clip("a red fox"), new=True)
    assert shop.read(f"/v1/jobs/{own['id']}", shop.new_token(job_id=own["id"]))["request"] == job["request"]
    seen = shop.read(path)["request"]["input"]
    shop.at_rest(job)
    assert seen.items() <= shop.ledger[0].body.items()
    assert seen["style"] == "house secret"


@pytest.mark.parametrize("padding", ["", " and so on" * 400], ids=["in the item", "in a record"])
def test_erasure_leaves_nothing_of_the_request_to_show_or_find_and_events_never_had_it(padding):
    shop = World(config_text())
    job = shop.run("k", clip("zebra" + padding, tags={"project": "spring"}), new=True)
    assert shop.read("/v1/jobs?q=ZEBRA")["jobs"][0]["summary"].startswith("zebra")
    shop.clock.run_for(60)

    erased = shop.call(f"DELETE /v1/jobs/{job['id']}").json

    assert (erased["request"], erased["summary"], erased["tags"]) == (None, None, {"project": "spring"})
    assert (keys_found(shop, "q=zebra"), keys_found(shop, "q=spring")) == ([], ["k"])
    assert "spring" in str(shop.eventbridge.events)
    assert "zebra" not in str((shop.eventbridge.events, shop.dynamodb.items))


def test_an_unconfirmed_job_shows_when_and_under_which_key_it_was_sent():
    shop = World(config_text())
    sume = shop.simulators["sume"]
    sume.inject("submit", Drop())
    for route in ("submit", "list"):
        sume.inject(route, Canned(500), times=1000)
    sume.webhooks = "off"

    job = shop.run("k", clip(), new=True)

    (charge,) = shop.ledger
    assert (job["status"], job["submission"]["idempotency_key"]) == ("unconfirmed", charge.idempotency_key)
    assert datetime.fromisoformat(job["submission"]["sent_at"]).timestamp() == pytest.approx(
        charge.time, abs=1
    )
    assert shop.read("/v1/jobs")["jobs"][0]["submission"] == job["submission"]


def test_an_unconfirmed_job_also_shows_a_key_that_was_sent_in_the_body():
    shop = World("[providers.kling]\n")
    kling = shop.simulators["kling"]
    kling.inject("submit", Drop())
    kling.inject("list", Canned(500), times=1000)
    request = {"provider": "kling", "endpoint": "text-to-video/kling-3.0", "input": {"prompt": "a fox"}}

    job = shop.run("k", request, new=True)

    (charge,) = shop.ledger
    sent_key = charge.body["options"]["external_task_id"]
    assert (job["status"], job["submission"]["idempotency_key"]) == ("unconfirmed", sent_key)


def test_tags_are_no_part_of_a_requests_identity():
    shop = World(config_text())
    shop.run("k", clip(tags={"a": "1"}), new=True)
    again = shop.post("k", clip(tags={"a": "2"}))
    assert (again.status, again.json["tags"], len(shop.ledger)) == (200, {"a": "1"}, 1)
    assert JobRequest(preset="p", tags={"a": "1"}).fingerprint() == JobRequest(preset="p").fingerprint()


def test_bad_tags_are_refused_with_their_cause():
    shop = World(config_text())
    for tags, cause in (
        ({str(it): "x" for it in range(11)}, "at most 10"),
        ({"a:b": "x"}, "cannot name a tag"),
        ({"a": ""}, "1 to 120"),
        ({"a": "x" * 121}, "1 to 120"),
        ({"a": "x\ny"}, "control character"),
    ):
        reply = shop.post("k", raw("sume", tags=tags))
        assert (reply.status, cause in reply.json["detail"]) == (400, True)
    assert shop.jobs() == []


@pytest.mark.parametrize(
    ("order", "line"),
    [
        (
            Order({"model": "a-very-long-name", "prompt": "cat", "hd": True}),
            "cat · model=a-very-long-name · hd=true",
        ),
        (Order({"negative": "too dark and blurry", "text": "a\n\tb"}), "a b · negative=too dark and blurry"),
        (Order({"image": "data:image/png;base64,AAAA", "in": [{"n": 1}]}), "n=1"),
        (Order({"secret": "{{a}}"}, {"a": "mine", "photo": "upl_1"}), "mine"),
        (Order({"prompt": "x" * 500}), "x" * 139 + "…"),
        (Order(), ""),
    ],
)
def test_a_summary_is_one_short_line_that_leads_with_the_prompt(order, line):
    assert summary.line(order, [InputFile("photo", "uploads/a", "1", 1)]) == line


def test_a_provider_says_how_many_jobs_wait_and_why_in_words():
    shop = World(config_text("[providers.openrouter]\nmax_in_flight = 1"))
    simulator, app = shop.simulators["openrouter"], shop.new_key("app")

    def seen(name, token=None):
        return next(it for it in shop.read("/v1/providers", token)["providers"] if it["name"] == name)

    assert (seen("openrouter")["queued"], seen("openrouter")["waiting_reason"]) == (0, None)
    for key in "abcd":
        shop.start(key, {"provider": "openrouter", "input": {"model": "m", "prompt": key}}, new=True)
    shop.simulators["luma"].inject("submit", Canned(429), times=1000)
    shop.start("busy", raw("luma"), new=True)
    shop.clock.run_for(3)
    assert (seen("openrouter")["queued"], seen("luma")["queued"]) == (3, 1)
    assert "slot is in use" in seen("openrouter")["waiting_reason"]
    assert "busy" in seen("luma")["waiting_reason"]

    simulator.inject(
        "submit", Canned(402, {"error": {"code": 402, "message": "Add credits for b"}}), times=None
    )
    shop.clock.run_for(300)
    paused = seen("openrouter", app)
    assert (paused["queued"], paused["waiting_reason"]) == (3, paused["paused_reason"])
    assert "out of funds" in paused["paused_reason"]
    assert "Add credits" not in str(paused)
    assert "Add credits" in seen("openrouter")["paused_reason"]
