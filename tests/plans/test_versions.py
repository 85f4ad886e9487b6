"""A key whose preset is edited, on the model of AWS. What was paid is read from the provider's ledger."""

import pytest

from payonce_tools.simulator import Canned, Drop
from tests.plans.edits import IMAGE, NEW_PAINTER, edited, settle
from tests.samples.chain_presets import ALL_THREE, THREE_STEPS, config_text, shot, step_ids
from tests.world import World

AUTO = "auto-" + "a" * 40
ONE_SLOT = "max_in_flight = 1"


NEW_ANIMATOR = ('"animator"', '"animator-2"')


def post(studio, body, choice=None, key=AUTO):
    return studio.post_job(key, body | ({"if_outdated": choice} if choice else {}))


def plan(studio, body, key=AUTO):
    reply = studio.request("POST", "/v1/plans", {"jobs": [{"key": key, "request": body}]})
    assert reply.status == 200, reply
    return reply.json["plans"][0]


def usd(bill):
    return bill["price"]["estimate_usd"]


def test_an_edit_is_shown_with_its_price_and_is_redone_once_and_undone_for_nothing():
    studio = World(THREE_STEPS)
    first = studio.run(AUTO, IMAGE)
    studio.reconfigure(edited(NEW_PAINTER))

    shown = plan(studio, IMAGE)
    assert (shown["state"], shown["must_choose"], usd(shown["to_pay_again"])) == ("done", True, "0.01")
    assert shown["changes"] == [
        {"step": None, "field": "input.model", "was": '"painter"', "now": '"painter-2"'}
    ]
    refusal = post(studio, IMAGE, "refuse")
    assert (refusal.status, refusal.json["code"], refusal.json["job_id"]) == (409, "outdated", first["id"])
    assert [post(studio, IMAGE).json[it] for it in ("id", "outdated")] == [first["id"], True]

    redos = [post(studio, IMAGE, "redo") for _ in range(2)]
    assert [(it.status, it.json["outdated"]) for it in redos] == [(202, False), (200, False)]
    assert settle(studio) == ["painter", "painter-2"]

    studio.reconfigure(config_text())
    assert post(studio, IMAGE, "redo").json["id"] == first["id"]
    studio.reconfigure(edited(NEW_PAINTER))
    assert post(studio, IMAGE, "refuse").json["id"] == redos[0].json["id"]
    assert settle(studio) == ["painter", "painter-2"]


def test_a_keep_takes_the_version_last_chosen_and_lasts_until_the_next_edit():
    studio = World(THREE_STEPS)
    studio.run(AUTO, IMAGE)
    studio.reconfigure(edited(NEW_PAINTER))
    second = studio.at_rest(post(studio, IMAGE, "redo").json)
    studio.reconfigure(edited(('"painter"', '"painter-3"')))

    assert [post(studio, IMAGE, it).json["id"] for it in ("keep", "refuse")] == [second["id"]] * 2
    studio.reconfigure(edited(('"painter"', '"painter-4"')))
    assert post(studio, IMAGE, "refuse").json["code"] == "outdated"
    assert settle(studio) == ["painter", "painter-2"]


ANIMATE = 'input = { model = "animator"'


@pytest.mark.parametrize(
    ("swap", "fields"),
    [
        (("[presets.image]", '[presets.image]\ntitle = "Stills"\nestimate_usd = 2'), []),
        (("[presets.image]", "[presets.image]\non_unconfirmed = { resubmit_after_seconds = 60 }"), []),
        (("learn = false", "learn = false\ninterval_seconds = 9"), []),
        (('usd = "0.50"', 'usd = "0.75"'), []),
        (("max = 10", 'max = 12, label = "Length"'), []),
        (('name = "final"', 'name = "last"'), []),
        (("[presets.image]", '[presets.image]\nendpoint = "image-router/generate"'), [("still", "endpoint")]),
        (("house style", "studio style"), [("still", "input.prompt")]),
        (('"integer", default = 5 }', '"integer", default = 8 }'), [("clip", "input.duration")]),
        ((ANIMATE, ANIMATE + ", seed = 7"), [("clip", "input.seed")]),
    ],
)
def test_only_what_would_be_sent_otherwise_makes_a_job_outdated(swap, fields):
    studio = World(THREE_STEPS)
    studio.run(AUTO, shot())
    studio.reconfigure(edited(swap))

    assert [(it["step"], it["field"]) for it in plan(studio, shot()).get("changes", [])] == fields


def test_a_fallback_that_was_taken_and_an_erased_job_are_not_outdated():
    spare = '[providers.luma]\n[presets.spare]\nprovider = "luma"\n'
    spare += 'input = { model = "spare", prompt = "{{prompt}}" }\n'
    text = edited(("[presets.image]", '[presets.image]\nfallback = "spare"'))
    text += spare + 'params.prompt = { type = "string" }\n'
    studio = World(text)
    studio.simulators["sume"].inject("submit", Canned(402))
    job = studio.run(AUTO, IMAGE)

    assert (job["fallback"], post(studio, IMAGE, "refuse").json["outdated"]) == ("spare", False)
    studio.erase(job)
    studio.reconfigure(text.replace(*NEW_PAINTER))
    assert (plan(studio, IMAGE)["state"], post(studio, IMAGE, "redo").status) == ("erased", 200)


def test_a_chain_redoes_only_the_edited_step_and_those_that_use_it():
    studio = World(THREE_STEPS)
    first = studio.run(AUTO, shot())
    studio.reconfigure(edited(NEW_ANIMATOR))

    again = plan(studio, shot())["to_pay_again"]
    assert (usd(again), again["price"]["reused_steps"]) == ("0.70", ["still"])
    second = studio.at_rest(post(studio, shot(), "redo").json)
    assert step_ids(second)[0] == step_ids(first)[0]
    assert settle(studio) == [*ALL_THREE, "animator-2", "upscaler"]


def test_a_like_does_not_reuse_a_step_that_an_older_model_made():
    studio = World(THREE_STEPS)
    first = studio.run("one", shot())
    studio.reconfigure(edited(NEW_PAINTER))
    body = {"like": first["id"], "params": {"motion": "zoom"}}

    assert studio.price(body) == "0.71"
    studio.run("two", body)
    assert studio.paid_for[3:] == ["painter-2", "animator", "upscaler"]


@pytest.mark.parametrize("choice", [None, "keep", "refuse", "redo"])
def test_an_unsent_job_is_replaced_unpaid(choice):
    studio = World(THREE_STEPS)
    old = post(studio, IMAGE).json
    studio.reconfigure(edited(NEW_PAINTER))

    assert post(studio, IMAGE, choice).status == 202
    assert settle(studio) == ["painter-2"]
    assert studio.get(old)["error"]["code"] == "withdrawn"


def test_a_key_that_its_caller_chose_keeps_even_an_unsent_job():
    studio = World(THREE_STEPS)
    old = post(studio, IMAGE, key="mine").json
    studio.reconfigure(edited(NEW_PAINTER))

    for choice in (None, "keep"):
        assert [post(studio, IMAGE, choice, "mine").json[it] for it in ("id", "outdated")] == [
            old["id"],
            True,
        ]
    assert settle(studio) == ["painter"]


@pytest.mark.parametrize(
    ("swaps", "choice", "paid"),
    [
        ([NEW_ANIMATOR], "refuse", ["painter", "animator-2", "upscaler"]),
        ([NEW_PAINTER, NEW_ANIMATOR], "keep", ["painter", "animator-2", "upscaler"]),
        ([NEW_PAINTER], "keep", ALL_THREE),
    ],
)
def test_a_chain_that_has_begun_keeps_its_paid_steps_and_replaces_its_unsent_ones(swaps, choice, paid):
    studio = World(THREE_STEPS)
    post(studio, shot())
    studio.until_paid(1)
    studio.reconfigure(edited(*swaps))

    assert usd(plan(studio, shot())["to_pay"]) == "0.70"
    chain = post(studio, shot(), choice).json
    assert settle(studio) == paid
    assert (post(studio, shot(), "refuse").json["id"], studio.get(chain)["status"]) == (
        chain["id"],
        "succeeded",
    )


def test_a_redo_waits_for_a_step_under_way_and_buys_nothing_more_for_the_old_chain():
    studio = World(THREE_STEPS)
    post(studio, shot())
    studio.until_paid(1)
    studio.reconfigure(edited(NEW_PAINTER))

    assert post(studio, shot(), "redo").json["code"] == "not_ended"
    assert settle(studio) == ["painter"]
    assert post(studio, shot(), "redo").status == 202
    assert settle(studio) == ["painter", "painter-2", "animator", "upscaler"]


@pytest.mark.parametrize("body", [IMAGE, shot()], ids=["job", "chain"])
def test_a_lost_reply_and_an_edit_together_do_not_pay_twice(body):
    studio = World(config_text("luma"))
    studio.provider.inject("submit", Drop())
    assert studio.run(AUTO, body)["status"] == "unconfirmed"
    studio.reconfigure(edited(NEW_PAINTER, provider="luma"))

    assert [post(studio, body, "redo").json["code"] for _ in range(2)] == ["not_ended"] * 2
    assert settle(studio) == ["painter"]


@pytest.mark.parametrize("swap", [NEW_PAINTER, NEW_ANIMATOR])
def test_a_failed_chain_is_redone_as_its_presets_now_stand(swap):
    studio = World(THREE_STEPS)
    studio.provider.inject("submit", Canned(400))
    studio.run(AUTO, shot())
    studio.reconfigure(edited(swap))

    assert usd(plan(studio, shot())["to_pay_again"]) == "0.71"
    studio.clock.run_for(5)
    assert studio.at_rest(post(studio, shot(), "redo").json)["status"] == "succeeded"
    assert studio.paid_for == [f'"{it}"'.replace(*swap).strip('"') for it in ALL_THREE]


def test_undoing_an_edit_withdraws_the_redo_that_was_not_sent():
    studio = World(THREE_STEPS)
    first = studio.run(AUTO, IMAGE)
    studio.reconfigure(edited(NEW_PAINTER))
    post(studio, IMAGE, "redo")
    studio.reconfigure(config_text())

    assert post(studio, IMAGE).json["id"] == first["id"]
    assert settle(studio) == ["painter"]


def test_a_request_for_an_end_user_always_keeps():
    text = edited(("[presets.image]", "[presets.image]\npublic = true"))
    text += "[caps.end_user]\njobs_per_day = 9\n[caps.deployment]\njobs_per_day = 99\n"
    studio, body = World(text), IMAGE | {"visitor": "alice"}
    first = studio.run(AUTO, body)
    studio.reconfigure(text.replace(*NEW_PAINTER))

    assert {post(studio, body, it).json["id"] for it in ("refuse", "redo")} == {first["id"]}
    assert settle(studio) == ["painter"]


def test_every_way_of_writing_a_request_has_one_content_key_and_one_job():
    studio = World(THREE_STEPS)
    key = plan(studio, shot())["content_key"]
    first = studio.run(key, shot())
    spelled_out = {"preset": "shot", "params": shot()["params"] | {"seconds": 5}}

    for body in (spelled_out, {"like": first["id"]}, {"like": first["id"], "params": {"seconds": None}}):
        assert (plan(studio, body)["content_key"], studio.start(key, body)["id"]) == (key, first["id"])
    assert studio.post_job(key, shot(motion="zoom")).json["code"] == "idempotency_key_reused"
    assert settle(studio) == ALL_THREE


@pytest.mark.parametrize("fault", ["crash_before", "crash_after", "fail_after", "repeat"])
def test_a_fault_at_any_call_of_a_replacement_pays_for_one_version(fault):
    for broken in range(100):
        studio, calls = World(THREE_STEPS), []
        post(studio, IMAGE)
        studio.reconfigure(edited(NEW_PAINTER))

        def hook(call, calls=calls, broken=broken):
            calls += [call] * (call.function == "api")
            return fault if call.function == "api" and len(calls) == broken + 1 else None

        studio.outside.hook, studio.insists = hook, True
        post(studio, IMAGE)
        studio.outside.hook = lambda call: None
        post(studio, IMAGE)
        assert settle(studio) == ["painter-2"], broken
        if len(calls) <= broken:
            break
    assert 5 < broken < 99


def test_a_retry_of_the_old_request_is_not_priced_by_the_edited_presets_estimate():
    text = edited(("[presets.image]", "[presets.image]\nestimate_usd = 2"))
    studio = World(text)
    studio.provider.inject("submit", Canned(400))
    job = studio.run(AUTO, IMAGE)
    studio.reconfigure(text.replace("estimate_usd = 2", "estimate_usd = 0.5").replace(*NEW_PAINTER))

    (retry,) = studio.request("POST", "/v1/plans", {"jobs": [{"job_id": job["id"]}]}).json["plans"]
    assert (usd(retry["to_pay_again"]), usd(plan(studio, IMAGE)["to_pay_again"])) == ("2.00", "0.50")
