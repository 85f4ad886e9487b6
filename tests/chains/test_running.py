import hashlib

import pytest

from payonce.core import owners
from payonce.jobs import inputs
from payonce_tools.simulator import Canned, Drop
from tests.samples.chain_presets import ALL_THREE, THREE_STEPS, config_text, shot, statuses, step_ids
from tests.world import World

PUBLIC = config_text(more="[caps]\nend_user.jobs_per_day = 20\ndeployment.jobs_per_day = 99\n").replace(
    "[presets.shot]", "[presets.shot]\npublic = true"
)


def sha256_at(studio, url):
    return hashlib.sha256(studio.s3.follow(url).data).hexdigest()


def test_each_step_gets_the_last_ones_file_and_the_chain_shows_the_final_result():
    studio = World(THREE_STEPS)

    chain = studio.run("one", shot())

    still, clip, final = map(studio.get, step_ids(chain))
    sent = [charge.body for charge in studio.provider.ledger]
    assert studio.paid_for == ALL_THREE
    assert (sent[0]["prompt"], sent[1]["prompt"], sent[1]["duration"]) == (
        "a fox, house style",
        "pan left",
        5,
    )
    assert [sha256_at(studio, it["image_url"]) for it in sent[1:]] == [
        it["files"][0]["sha256"] for it in (still, clip)
    ]
    assert (chain["status"], chain["progress"], chain["estimate_usd"]) == ("succeeded", 1, "0.71")
    assert [it["key"] for it in chain["files"]] == [it["key"] for it in final["files"]]
    assert chain["output"] == final["output"]
    assert (still["step_of"], still["is_step"], chain["is_step"]) == ([chain["id"]], True, False)


def test_a_chain_costs_what_its_steps_did_and_is_no_job_in_the_months_report():
    studio = World(THREE_STEPS)
    chain = studio.run("one", shot(tags={"project": "spring"}))
    studio.clock.run_for(600)

    (row,) = studio.request("GET", "/v1/spend?by=tag:project").json["rows"]

    billed = sum(float(charge.usd) for charge in studio.provider.ledger)
    assert (row["group"], row["jobs"]) == ({"tag:project": "spring"}, 3)
    assert float(row["stated_usd"]) == float(studio.get(chain)["total_cost_usd"]) == pytest.approx(billed)


def test_a_like_pays_only_from_the_step_that_changed_and_is_priced_so():
    studio = World(THREE_STEPS)
    first = studio.run("one", shot())
    again = {"like": first["id"], "params": {"motion": "zoom"}}

    assert (studio.price(shot()), studio.price(again)) == ("0.71", "0.70")
    second = studio.run("two", again)

    assert studio.paid_for == [*ALL_THREE, "animator", "upscaler"]
    assert [it["reused"] for it in second["steps"]] == [True, False, False]


def test_a_like_does_a_failed_step_anew_and_leaves_its_source_failed():
    studio = World(THREE_STEPS)
    studio.provider.inject("submit", Canned(400))
    first = studio.run("one", shot())
    again = {"like": first["id"], "params": {"motion": "zoom"}}

    assert studio.price(again) == "0.71"
    assert studio.run("two", again)["status"] == "succeeded"
    assert (studio.get(first)["status"], studio.paid_for) == ("failed", ALL_THREE)


def test_a_like_that_changes_nothing_redoes_the_last_step_each_time():
    studio = World(THREE_STEPS)
    first = studio.run("one", shot())

    assert studio.price({"like": first["id"]}) == "0.20"
    studio.run("two", {"like": first["id"]})
    studio.run("three", {"like": first["id"], "params": {"motion": "pan left", "seconds": None}})

    assert studio.paid_for == [*ALL_THREE, "upscaler", "upscaler"]


def test_two_keys_are_two_pieces_of_work_and_one_key_is_one():
    studio = World(THREE_STEPS)

    for key in ("one", "two", "one"):
        studio.run(key, shot())

    assert studio.paid_for == ALL_THREE * 2


def test_no_caller_can_supply_a_steps_key_or_reach_another_owners_step():
    studio = World(THREE_STEPS)
    lineage = dict.fromkeys(("still", "clip", "final"), "row-1")
    chain = studio.run("one", shot(lineage=lineage))
    still, other = (
        studio.get(step_ids(chain)[0]),
        studio.request("POST", "/v1/keys", {"owner": "b"}).json["key"],
    )

    own = studio.run(still["key"], {"preset": "image", "params": still["request"]["params"]})
    studio.run("one", shot(lineage=lineage), token=other)

    assert (own["status"], own["id"] == still["id"]) == ("succeeded", False)
    assert studio.paid_for == [*ALL_THREE, "painter", *ALL_THREE]


@pytest.mark.parametrize(("preset", "new"), [("animate", ALL_THREE[1:]), ("shot", ALL_THREE)])
def test_raising_a_revision_makes_its_steps_new(preset, new):
    studio = World(THREE_STEPS)
    lineage = dict.fromkeys(("still", "clip", "final"), "row-1")
    studio.run("one", shot(lineage=lineage))
    studio.run("the same", shot(lineage=lineage))

    studio.reconfigure(config_text().replace(f"[presets.{preset}]", f"[presets.{preset}]\nrevision = 2"))
    studio.run("two", shot(lineage=lineage))

    assert studio.paid_for == ALL_THREE + new


def test_editing_or_removing_a_preset_changes_no_chain_that_has_begun():
    studio = World(THREE_STEPS)
    chain = studio.start("one", shot())
    studio.until_paid(1)

    studio.reconfigure('[providers.sume]\nestimate_usd = "1"')

    assert studio.at_rest(chain)["status"] == "succeeded"
    assert studio.paid_for == ALL_THREE


def test_what_a_later_step_would_refuse_is_refused_before_the_first_is_paid():
    studio = World(THREE_STEPS)
    body = {"preset": "shot", "params": {"prompt": "a fox", "motion": "pan", "seconds": 11}}

    reply = studio.post_job("one", body)
    checked = studio.request("POST", "/v1/presets/shot/check", {"params": [body["params"]]})

    assert reply.status == 400
    assert "Step clip: In params: seconds must be at most 10" in reply.json["detail"]
    assert checked.json["refusals"][0]["message"] == reply.json["detail"]
    assert studio.jobs() == []


def test_a_cap_with_no_room_for_every_step_refuses_the_chain():
    studio = World(config_text(more='[caps.deployment]\nusd_per_day = "0.70"'))

    assert studio.post_job("one", shot()).json["code"] == "cap_reached"
    assert studio.jobs() == []


def test_a_step_that_a_cap_refuses_stops_the_chain_and_one_retry_carries_it_on():
    studio = World(config_text(more="[caps.deployment]\nusd_per_day = 2"))
    chain = studio.start("one", shot())
    studio.start("other", {"preset": "image", "params": {"prompt": "an owl"}})
    # Only a step that costs more than its chain reserved for it can meet a cap.
    studio.reconfigure(config_text(more="[caps.deployment]\nusd_per_day = 2").replace('"0.20"', '"1.50"'))

    stopped = studio.at_rest(chain)
    assert (stopped["status"], stopped["error"]["code"]) == ("failed", "step_not_started")
    assert "Step final could not be started. This would exceed" in stopped["error"]["message"]

    studio.clock.run_for(86_400)
    studio.provider.fail_jobs = True
    for expected in (202, 409):
        assert studio.act(chain, "retry", attempt=stopped["attempt"]).status == expected
        studio.at_rest(chain)
    assert sorted(studio.paid_for) == sorted([*ALL_THREE, "painter"])


@pytest.mark.parametrize("through", ["chain", "step"])
def test_a_failed_step_stops_its_chain_and_retrying_it_repeats_nothing(through):
    studio = World(THREE_STEPS)
    chain = studio.start("one", shot())
    studio.until_paid(1)
    studio.provider.inject("submit", Canned(400, {"error": {"code": "bad", "message": "No foxes."}}))
    stopped = studio.at_rest(chain)
    clip = step_ids(stopped)[1]
    assert statuses(stopped) == ["succeeded", "failed", None]
    assert stopped["error"]["message"].startswith(f"Step clip ({clip}) failed. ")
    assert "No foxes." in stopped["error"]["message"]
    assert (
        studio.request("POST", "/v1/estimates", {"retries": [chain["id"]]}).json["estimates"][0][
            "estimate_usd"
        ]
        == "0.70"
    )

    replies = [studio.act(chain if through == "chain" else clip, "retry", attempt=1) for _ in range(2)]

    assert [it.status for it in replies] == [202, 409]
    assert (studio.get(chain)["status"], studio.get(chain)["attempt"]) == ("running", 2)
    assert studio.at_rest(chain)["status"] == "succeeded"
    assert studio.paid_for == ALL_THREE


def test_a_retry_of_a_chain_under_one_key_pays_once_though_another_step_has_failed_since():
    studio = World(THREE_STEPS)
    studio.provider.inject("submit", Canned(400))
    chain = studio.run("one", shot())
    studio.act(chain, "retry", {"Idempotency-Key": "again"})
    studio.until_paid(1)
    studio.provider.inject("submit", Canned(400))
    studio.at_rest(chain)

    assert studio.act(chain, "retry", {"Idempotency-Key": "again"}).status == 200
    assert statuses(studio.at_rest(chain)) == ["succeeded", "failed", None]


def test_an_unconfirmed_step_holds_its_chain_until_a_person_settles_it():
    studio = World(config_text("luma"))
    chain = studio.start("one", shot())
    studio.until_paid(1)
    studio.provider.inject("submit", Drop())
    stopped = studio.at_rest(chain)
    studio.clock.run_for(3600)
    assert (stopped["needs_attention"], statuses(stopped)) == (True, ["succeeded", "unconfirmed", None])

    found = studio.provider.ledger[-1].provider_job_id
    assert studio.act(chain, "resolve", provider_job_id=found).json["status"] == "running"

    assert studio.at_rest(chain)["status"] == "succeeded"
    assert studio.paid_for == ALL_THREE


def test_a_step_that_gave_up_and_then_finishes_by_itself_carries_its_chain_on():
    studio = World(config_text("luma"))
    studio.provider.duration_seconds = 200
    chain = studio.start("one", shot(max_polls=1))
    assert studio.at_rest(chain)["error"]["code"] == "step_gave_up"

    studio.until(lambda: studio.job(chain["id"]).status == "succeeded")

    assert studio.paid_for == ALL_THREE


def test_a_cancel_stops_the_step_under_way_and_no_new_chain_reuses_it():
    studio = World(THREE_STEPS)
    studio.provider.queued_share = 1  # Sume cancels only a job that has not started.
    chain = studio.start("one", shot())
    studio.until_paid(2)

    reply = studio.act(chain, "cancel").json
    studio.clock.run_for(3600)
    assert (reply["cancel"], statuses(studio.get(chain))) == ("confirmed", ["succeeded", "canceled", None])

    again = studio.run("two", {"like": chain["id"]})
    assert (again["status"], [it["reused"] for it in again["steps"]]) == ("succeeded", [True, False, False])


@pytest.mark.parametrize(("charges", "ends"), [(1, "canceled"), (3, "succeeded")])
def test_where_a_step_cannot_be_stopped_its_result_is_kept_and_no_other_starts(charges, ends):
    studio = World(config_text("luma"))
    chain = studio.start("one", shot())
    studio.until_paid(charges)

    reply = studio.act(chain, "cancel").json

    assert (reply["cancel"], "no way to cancel" in reply["cancel_reason"]) == ("requested", True)
    ended = studio.at_rest(chain)
    assert (ended["status"], statuses(ended).count("succeeded")) == (ends, charges)
    assert studio.paid_for == ALL_THREE[:charges]


def test_a_cancel_spares_a_step_that_another_chain_uses():
    studio = World(THREE_STEPS)
    studio.provider.queued_share = 1
    first = studio.start("one", shot())
    second = studio.start("two", {"like": first["id"], "params": {"motion": "zoom"}})
    studio.until_paid(1)

    assert studio.act(first, "cancel").json["cancel"] == "confirmed"

    assert studio.at_rest(second)["status"] == "succeeded"
    assert (studio.get(first)["status"], studio.paid_for) == ("canceled", ALL_THREE)


def test_erasure_reaches_the_steps_but_spares_one_that_another_chain_uses():
    studio = World(THREE_STEPS)
    first = studio.run("one", shot(motion="a private motion"))
    second = studio.run("two", {"like": first["id"], "params": {"motion": "zoom"}})

    def kept():
        return {key.split("/")[1] for key in studio.s3.keys("results") if key.startswith("results/")}

    assert studio.erase(first).json["files"] == []
    assert kept() == set(step_ids(second))
    assert "a private motion" not in str(studio.dynamodb.items)
    studio.erase(second)
    assert kept() == set()
    assert "a fox" not in str(studio.dynamodb.items)


def test_an_erased_step_is_not_reused():
    studio = World(THREE_STEPS)
    first = studio.run("one", shot())
    studio.erase(step_ids(first)[0])

    second = studio.run("two", {"like": first["id"], "params": {"motion": "zoom"}})

    assert (second["status"], studio.paid_for) == ("succeeded", ALL_THREE * 2)


def test_a_reused_step_is_kept_as_long_as_its_newest_chain():
    studio = World(config_text(more="[retention]\njob_days = 90"))
    first = studio.run("one", shot())
    studio.clock.run_for(600)
    studio.clock.spend(80 * 86_400)

    second = studio.run("two", {"like": first["id"], "params": {"motion": "zoom"}})

    studio.clock.spend(89 * 86_400)
    studio.clock.run_for(120)
    assert {job.id for job in studio.jobs()} == {second["id"], *step_ids(second)}


def test_steps_wait_for_slots_like_any_job():
    studio = World(config_text(settings="max_in_flight = 1"))
    chains = [studio.start(str(it), shot()) for it in range(3)]
    studio.clock.run_for(5)

    assert [studio.get(it)["waiting_for"] for it in chains] == [None, "slot", "slot"]
    assert [studio.at_rest(it)["status"] for it in chains] == ["succeeded"] * 3
    assert (len(studio.paid_for), studio.provider.peak_unfinished) == (9, 1)


def test_an_end_user_runs_a_public_chain_and_never_sees_its_own_words():
    studio = World(PUBLIC)
    token = studio.request("POST", "/v1/tokens", {"visitor": "v"}).json["token"]
    as_user = {"Authorization": f"Bearer {token}"}

    chain = studio.run("one", shot(), token=token)

    still = studio.get(step_ids(chain)[0], token)
    listed = studio.request("GET", "/v1/jobs", None, as_user).json
    assert (chain["status"], still["summary"]) == ("succeeded", "still: a fox")
    assert "house style" not in str([still["request"], [it["summary"] for it in listed["jobs"]]])
    assert studio.request("GET", "/v1/jobs?q=house", None, as_user).json["jobs"] == []
    for body in ({"like": still["id"]}, shot(lineage={"still": "x"})):
        assert studio.request("POST", "/v1/jobs", body, {"Idempotency-Key": "2", **as_user}).status == 403


def test_a_callers_execution_and_callback_get_the_chains_outcome_once():
    studio = World(THREE_STEPS)
    request = {"idempotency_key": "one", **shot(callback_url="https://shop.example.com/done")}

    execution = studio.start_execution("theirs", request)
    studio.until(lambda: execution.status != "RUNNING" and studio.internet.callbacks)

    final = step_ids(studio.get(execution.output["id"]))[-1]
    assert (execution.output["status"], execution.output["results_prefix"]) == (
        "succeeded",
        f"results/{final}/",
    )
    (callback,) = studio.internet.callbacks
    assert callback["data"]["files"][0]["key"] == execution.output["files"][0]["key"]


FROM_A_PHOTO = """
[presets.relight]
keep_uploads_hours = 0
[[presets.relight.steps]]
name = "big"
preset = "upscale"
params = { file_url = "{{file_url}}" }
[[presets.relight.steps]]
name = "clip"
preset = "animate"
params = { prompt = "after {{big.output.FIELD}}", image = "{{file_url}}" }
"""


@pytest.mark.parametrize("way_in", ["upload", "inbox"])
def test_a_chains_own_file_lasts_until_its_last_step_and_an_output_fills_a_later_one(way_in):
    studio = World(config_text("luma", more=FROM_A_PHOTO.replace("FIELD", "0.url")))
    if way_in == "inbox":
        studio.put_file("inbox/relight/me.jpg", b"a photo", "image/jpeg")
    else:
        studio.put_file(inputs.upload_key(owners.ADMIN, "upl_1"), b"a photo", "image/jpeg")
        studio.start("one", {"preset": "relight", "upload_id": "upl_1"})

    studio.until_paid(2)
    sent = studio.provider.ledger[1].body
    assert sha256_at(studio, sent["image_url"]) == hashlib.sha256(b"a photo").hexdigest()
    assert sent["prompt"] == "after " + studio.get(studio.jobs()[1].id)["output"][0]["url"]
    studio.until(lambda: not any(studio.s3.keys("inbox")))
    assert [it.status for it in studio.jobs()] == ["succeeded"] * 3


def test_an_output_without_the_field_stops_the_chain_unpaid():
    studio = World(config_text(more=FROM_A_PHOTO.replace("FIELD", "caption")))
    studio.put_file(inputs.upload_key(owners.ADMIN, "upl_1"), b"a photo", "image/jpeg")

    chain = studio.run("one", {"preset": "relight", "upload_id": "upl_1"})

    assert "no text or number at {{big.output.caption}}" in chain["error"]["message"]
    assert studio.paid_for == ["upscaler"]
