"""A step with takes waits for a person's pick. Every charge is counted in the provider's ledger."""

import hashlib

import pytest

from payonce.core import owners
from payonce.core.errors import ConfigError
from payonce.core.request import upload_id_for
from payonce.jobs import inputs
from payonce_tools.simulator import Canned, Drop
from tests.samples.chain_presets import (
    AFTER_A_PICK,
    STILLS,
    TAKES,
    config_text,
    picked,
    scene,
    statuses,
    take_ids,
)
from tests.world import World

DAY = 86_400
CONFIG = config_text(more=TAKES)
AUTO_KEY = "auto-" + "0" * 40


def waiting(studio, key="one", request=None, token=None):
    chain = studio.run(key, request or scene(), token)
    assert (chain["status"], chain["waiting_for"], chain["needs_attention"]) == ("running", "pick", True)
    return chain, take_ids(chain)


def pick(studio, take, **body):
    reply = studio.act(take, "pick", **body)
    assert reply.status == 200, reply
    return reply.json


def plan(studio, request, key=None):
    return studio.call("POST /v1/plans", {"jobs": [{"key": key, "request": request}]}).json["plans"][0]


def animated(studio):
    """Returns the hash of the image that each clip was made from."""
    links = [charge.body["image_url"] for charge in studio.ledger if charge.body["model"] == "animator"]
    return [hashlib.sha256(studio.s3.follow(link).data).hexdigest() for link in links]


def image_of(chain, take):
    return chain["steps"][take - 1]["files"][0]["sha256"]


def test_the_takes_run_side_by_side_and_the_chain_goes_on_from_the_pick():
    studio = World(CONFIG)
    before = plan(studio, scene())["to_pay"]
    studio.start("one", scene())
    studio.until_paid(3)
    assert [job.status for job in studio.jobs()] == ["running"] * 4

    chain, takes = waiting(studio)
    shown = pick(studio, takes[1], dry_run=True)
    studio.clock.run_for(600)
    assert (before["price"]["estimate_usd"], before["after_pick"]["estimate_usd"]) == ("0.03", "0.51")
    assert (shown["to_pay"]["price"]["estimate_usd"], shown["replaces"]) == ("0.51", None)
    assert (studio.paid_for, sorted(it.body["seed"] for it in studio.ledger)) == (STILLS, [1, 2, 3])
    assert "to_pay" not in plan(studio, scene(), "one")

    assert picked(pick(studio, takes[1])["chains"][0]) == [2]
    done = studio.at_rest(chain)
    assert (done["status"], done["needs_attention"], done["progress"]) == ("succeeded", False, 1)
    assert animated(studio) == [image_of(chain, 2)] != [image_of(chain, 1)]
    assert pick(studio, takes[1])["to_pay"] is None
    assert [it.body["model"] for it in studio.final_ledger()] == STILLS + AFTER_A_PICK


def test_nothing_runs_or_expires_while_it_waits_for_weeks_and_it_is_announced_once():
    studio = World(CONFIG + "[retention]\njob_days = 10\n")
    studio.skips_idle_sweeps = True
    execution = studio.start_execution("mine", {"idempotency_key": "one", **scene()})
    chain, takes = waiting(studio)
    studio.clock.run_for(3 * 3600)
    assert execution.status == "SUCCEEDED"

    calls = []
    studio.outside.hook = calls.append
    studio.clock.run_for(9 * DAY)
    assert [call for call in calls if call.function != "sweep"] == []
    studio.clock.run_for(40 * DAY)

    events = [it["type"] for it in studio.eventbridge.events if it["data"]["id"] == chain["id"]]
    assert (events, studio.metrics["GaveUp"], studio.read("/v1/attention")["count"]) == (
        ["job.waiting_for_pick"],
        0,
        1,
    )
    for query in ("needs_attention=true", "status=running", "status=running&owner=admin"):
        assert [it["id"] for it in studio.read(f"/v1/jobs?{query}")["jobs"]] == [chain["id"]]
    pick(studio, takes[0])
    assert studio.at_rest(chain)["status"] == "succeeded"


def test_picking_again_pays_only_for_what_uses_the_pick_and_going_back_is_free():
    studio = World(CONFIG)
    chain, takes = waiting(studio)
    pick(studio, takes[0])
    studio.at_rest(chain)

    unaware = studio.act(takes[2], "pick")
    shown = pick(studio, takes[2], dry_run=True)
    assert (unaware.status, unaware.json["code"], unaware.json["job_id"]) == (409, "already_picked", takes[0])
    assert (shown["replaces"], shown["to_pay"]["price"]["estimate_usd"]) == (takes[0], "0.50")
    pick(studio, takes[2], replaces=takes[0])
    assert picked(studio.at_rest(chain)) == [3]
    # The first pick's request, repeated late, must not undo the second.
    assert studio.act(takes[0], "pick").status == 409

    assert pick(studio, takes[0], replaces=takes[2])["to_pay"]["jobs"] == 0
    done = studio.at_rest(chain)
    assert studio.paid_for == [*STILLS, *AFTER_A_PICK, "animator"]
    assert animated(studio) == [image_of(chain, 1), image_of(chain, 3)]
    assert float(done["total_cost_usd"]) == pytest.approx(sum(float(it.usd) for it in studio.ledger))
    assert studio.erase(chain).status == 200
    assert not any(studio.s3.keys("results"))


def test_a_new_pick_withdraws_the_old_ones_unsent_step_and_frees_its_room():
    studio = World(
        config_text(settings="max_in_flight = 1", more=TAKES + "[caps]\ndeployment.jobs_per_day = 6")
    )
    chain, takes = waiting(studio)
    studio.start("in the way", {"preset": "image", "params": {"prompt": "owl"}})
    studio.until_paid(4)
    pick(studio, takes[0])
    studio.clock.run_for(2)
    old_clip = studio.get(chain)["steps"][3]
    assert old_clip["status"] == "queued"

    pick(studio, takes[1], replaces=takes[0])

    assert studio.at_rest(chain)["status"] == "succeeded"
    assert (studio.get(old_clip["job_id"])["error"]["code"], animated(studio)) == (
        "withdrawn",
        [image_of(chain, 2)],
    )


def test_a_chain_reserves_up_to_its_pick_and_the_pick_reserves_the_rest_on_its_own_day():
    studio = World(CONFIG + "[caps]\ndeployment.jobs_per_day = 4")
    chain, takes = waiting(studio)

    refused = studio.act(takes[0], "pick")
    assert (refused.status, picked(studio.get(chain)), studio.paid_for) == (429, [], STILLS)
    studio.clock.run_for(DAY)
    pick(studio, takes[0])

    assert studio.call("POST /v1/plans", {"jobs": []}).json["room"]["jobs"] == 2
    assert studio.at_rest(chain)["status"] == "succeeded"
    assert studio.call("POST /v1/plans", {"jobs": []}).json["room"]["jobs"] == 2


@pytest.mark.parametrize(
    ("provider", "fault", "status"), [("sume", Canned(400), "failed"), ("luma", Drop(), "unconfirmed")]
)
def test_one_take_that_succeeds_is_enough_and_only_that_can_be_picked(provider, fault, status):
    studio = World(config_text(provider, more=TAKES))
    studio.provider.inject("submit", fault, 2)
    chain, takes = waiting(studio)
    by_status = dict(zip(statuses(chain), takes, strict=False))

    assert sorted(statuses(chain)[:3]) == sorted([status, status, "succeeded"])
    assert studio.act(by_status[status], "pick").json["code"] == "wrong_status"
    assert studio.act(chain, "pick").json["code"] == "not_a_take"
    pick(studio, by_status["succeeded"])
    assert studio.at_rest(chain)["status"] == "succeeded"


def test_if_every_take_fails_so_does_the_chain_and_a_retry_pays_for_one():
    studio = World(CONFIG)
    studio.provider.inject("submit", Canned(400), 3)
    chain = studio.run("one", scene())
    price = studio.call("POST /v1/estimates", {"retries": [chain["id"]]}).json["estimates"][0]

    assert (chain["error"]["code"], price["estimate_usd"]) == ("step_failed", "0.01")
    assert studio.act(chain, "retry").status == 202
    assert (studio.at_rest(chain)["waiting_for"], studio.paid_for) == ("pick", ["painter"])


def test_an_edit_to_a_later_step_keeps_the_pick_and_one_to_the_picked_step_needs_another():
    studio = World(CONFIG)
    first, takes = waiting(studio)
    pick(studio, takes[1])
    studio.at_rest(first)

    like = {"like": first["id"], "params": {"motion": "zoom"}}
    assert plan(studio, like)["to_pay"]["price"]["estimate_usd"] == "0.50"
    second = studio.run("two", like)
    assert (second["status"], picked(second)) == ("succeeded", [2])
    _, others = waiting(studio, "three", {"like": first["id"], "params": {"prompt": "an owl"}})
    assert set(others).isdisjoint(takes)

    # Of two ended chains that share the takes, only the newer is run again.
    assert [it["id"] for it in pick(studio, takes[0], replaces=takes[1])["chains"]] == [second["id"]]
    studio.at_rest(second)
    assert studio.paid_for == [*STILLS, *AFTER_A_PICK, "animator", *STILLS, "animator"]


def test_a_later_preset_that_is_edited_during_the_wait_is_what_the_pick_pays_for():
    studio = World(CONFIG)
    first, takes = waiting(studio, AUTO_KEY)
    studio.reconfigure(CONFIG.replace("a title card", "the end"))

    second, same = waiting(studio, AUTO_KEY, scene(if_outdated="refuse"))
    pick(studio, takes[0])

    assert (same, studio.get(first)["error"]["code"]) == (takes, "withdrawn")
    assert studio.at_rest(second)["status"] == "succeeded"
    assert (studio.paid_for, studio.ledger[-1].body["prompt"]) == (STILLS + AFTER_A_PICK, "the end")


def test_more_takes_are_an_edit_that_pays_only_for_those_that_are_added():
    studio = World(CONFIG)
    _, takes = waiting(studio, AUTO_KEY)
    studio.reconfigure(CONFIG.replace("takes = 3", "takes = 5"))

    shown = plan(studio, scene(), AUTO_KEY)
    _, more = waiting(studio, AUTO_KEY)

    assert ("takes" in [it["field"] for it in shown["changes"]], shown["to_pay"]["jobs"]) == (True, 2)
    assert (more[:3], sorted(it.body["seed"] for it in studio.ledger)) == (takes, [1, 2, 3, 4, 5])


def test_each_of_two_steps_with_takes_has_its_own_pick_and_the_last_is_the_result():
    studio = World(CONFIG.replace('name = "title"', 'name = "title"\ntakes = 2'))
    chain, stills = waiting(studio)

    assert pick(studio, stills[0])["to_pay"]["jobs"] == 3
    titles = waiting(studio)[1][3:]
    assert pick(studio, titles[0])["to_pay"]["jobs"] == 0
    assert studio.at_rest(chain)["files"][0]["key"] == studio.get(titles[0])["files"][0]["key"]

    pick(studio, stills[1], replaces=stills[0])
    assert (picked(studio.at_rest(chain)), len(studio.ledger)) == ([2, 1], 3 + 1 + 2 + 1)


def test_a_take_can_be_picked_while_others_run_and_the_chain_goes_on_once_they_rest():
    studio = World(config_text(settings="max_in_flight = 1", more=TAKES))
    chain = studio.start("one", scene())
    studio.until_paid(2)

    pick(studio, take_ids(studio.get(chain))[0])

    assert (studio.at_rest(chain)["status"], studio.paid_for) == ("succeeded", STILLS + AFTER_A_PICK)


def test_a_pick_that_needs_an_upload_which_has_gone_is_refused_until_it_is_back():
    with_logo = CONFIG.replace('image = "{{still.file}}" }', 'image = "{{still.file}}", logo = "{{logo}}" }')
    for preset, optional in (("scene", ""), ("animate", ", optional = true")):
        with_logo = with_logo.replace(
            f"[presets.{preset}]", f'[presets.{preset}]\nparams.logo = {{ type = "file"{optional} }}'
        )
    studio = World(
        with_logo.replace('duration = "{{seconds}}"', 'duration = "{{seconds}}", logo = "{{logo}}"')
    )
    studio.skips_idle_sweeps = True
    request, upload_id = scene(), upload_id_for(hashlib.sha256(b"logo").hexdigest())
    request["params"]["logo"] = upload_id
    studio.put_file(inputs.upload_key(owners.ADMIN, upload_id), b"logo", "image/png")
    chain, takes = waiting(studio, request=request)
    studio.clock.run_for(20 * DAY)
    pick(studio, takes[0])
    assert studio.at_rest(chain)["status"] == "succeeded"
    studio.clock.run_for(2 * DAY)

    assert studio.act(takes[1], "pick", replaces=takes[0]).json["code"] == "request_gone"
    assert (studio.get(chain)["status"], picked(studio.get(chain))) == ("succeeded", [1])
    studio.put_file(inputs.upload_key(owners.ADMIN, upload_id), b"logo", "image/png")
    pick(studio, takes[1], replaces=takes[0])
    assert (studio.at_rest(chain)["status"], len(animated(studio))) == ("succeeded", 2)


def test_canceling_stops_every_take_and_a_chain_that_waits_ends_at_once():
    studio = World(config_text(settings="max_in_flight = 1", more=TAKES))
    chain, takes = waiting(studio)
    assert studio.act(chain, "cancel").json["cancel"] == "confirmed"
    assert studio.act(takes[0], "pick").json["code"] == "take_not_wanted"

    other = studio.start("two", scene())
    studio.until_paid(4)
    studio.act(other, "cancel")
    assert (studio.at_rest(other)["status"], len(studio.final_ledger())) == ("canceled", 4)


def test_an_end_user_picks_only_their_own_takes_sees_no_price_and_can_be_erased_while_they_wait():
    caps = "[caps]\nend_user.jobs_per_day = 20\ndeployment.jobs_per_day = 99\n"
    studio = World(CONFIG.replace("[presets.scene]", "[presets.scene]\npublic = true") + caps)
    ann, bob = (studio.new_token(visitor=name) for name in ("ann", "bob"))
    done, takes = waiting(studio, token=ann)
    line = f"POST /v1/jobs/{takes[0]}/pick"

    assert studio.call(line, {}, bob).status == 404
    assert studio.call(line, {}, ann).json["to_pay"]["price"]["estimate_usd"] is None
    studio.at_rest(done)
    pick(studio, takes[1], replaces=takes[0])
    studio.at_rest(done)
    waiting(studio, "two", token=ann)
    while (erasure := studio.call("POST /v1/users/erase", {"visitor": "ann"}).json)["more"]:
        pass
    assert (erasure["done"], list(studio.s3.keys("results"))) == (True, [])


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("takes = 3", "takes = 0", "takes"),
        ("takes = 3", "takes = 21", "takes"),
        ('{{still.file}}" }\n[[presets.scene', '{{take}}" }\n[[presets.scene', "is a file"),
    ],
)
def test_a_mistake_in_takes_is_found_in_the_config(old, new, problem):
    with pytest.raises(ConfigError, match=problem):
        World(CONFIG.replace(old, new))
