"""Chains under caps, and taking unsent work back, on the model of AWS."""

import json

import pytest

from payonce_tools.simulator import Canned
from tests.plans.edits import IMAGE, NEW_PAINTER, edited, settle
from tests.samples.chain_presets import ALL_THREE, THREE_STEPS, config_text, shot, step_ids
from tests.world import World

A, B = ("batch_" + it * 32 for it in "ab")
ROW = "row:" + "c" * 64 + ":1"


def withdraw(studio, job, *batches):
    return studio.request("POST", "/v1/jobs/withdraw", {"jobs": [job["id"]], "batches": batches}).json[
        "withdrawn"
    ]


def room(studio):
    return studio.request("POST", "/v1/plans", {"jobs": []}).json["room"]


def test_a_cap_buys_whole_chains():
    studio = World(config_text(more="[caps.deployment]\nusd_per_day = 3"))
    studio.provider.price_usd = "0.23"

    assert [studio.post_job(str(it), shot(str(it))).status for it in range(6)] == [202] * 4 + [429] * 2
    assert room(studio) == {"jobs": None, "usd": "0.16"}
    assert sorted(settle(studio)) == sorted(ALL_THREE * 4)


def test_a_chain_that_ends_gives_back_what_it_held_and_a_retry_takes_it_again_or_is_refused_whole():
    studio = World(config_text(more="[caps.deployment]\njobs_per_day = 6"))
    studio.provider.inject("submit", Canned(400))
    failed = studio.run("one", shot())
    assert room(studio)["jobs"] == 5

    other = studio.start("two", shot("an owl"))
    assert (studio.act(failed, "retry").json["code"], room(studio)["jobs"]) == ("cap_reached", 2)
    assert (withdraw(studio, other), room(studio)["jobs"]) == ([other["id"]], 5)
    assert (studio.act(failed, "retry").status, room(studio)["jobs"]) == (202, 2)
    assert settle(studio) == ALL_THREE


def test_a_step_that_starts_on_a_later_day_uses_the_room_that_its_chain_held():
    studio = World(
        config_text(settings="deadline_seconds = 200000", more="[caps.deployment]\njobs_per_day = 3")
    )
    studio.clock.run_for(86_400 - studio.clock.now() % 86_400 - 90)
    studio.provider.duration_seconds = 300
    chain = studio.start("one", shot())
    studio.clock.run_for(200)
    studio.start("two", shot("an owl"))

    assert studio.at_rest(chain)["status"] == "succeeded"
    assert sorted(settle(studio)) == sorted(ALL_THREE * 2)


def test_a_job_is_withdrawn_only_once_no_batch_wants_it_and_then_comes_back_as_new():
    studio = World(config_text(more="[caps.deployment]\njobs_per_day = 1"))
    job = studio.start(ROW, IMAGE | {"batch": A})
    studio.start(ROW, IMAGE | {"batch": B})

    assert [withdraw(studio, job, *it) for it in ([], [A], [B])] == [[], [], [job["id"]]]
    assert settle(studio) == []
    assert studio.run(ROW, IMAGE | {"batch": A})["id"] != job["id"]
    assert studio.paid_for == ["painter"]


def test_a_job_that_was_sent_is_never_withdrawn():
    studio = World(THREE_STEPS)
    job = studio.start(ROW, IMAGE)
    studio.until_paid(1)

    assert (withdraw(studio, job), studio.at_rest(job)["status"]) == ([], "succeeded")


def test_a_step_stays_while_another_chain_wants_it():
    studio = World(config_text(settings="max_in_flight = 1"))
    studio.provider.duration_seconds = 600
    studio.start("ahead", IMAGE)
    chains = [studio.start(it, shot(motion=it, lineage={"still": "same"})) for it in ("pan", "zoom", "tilt")]
    studio.clock.run_for(30)
    (still,) = {step_ids(studio.get(it))[0] for it in chains}

    assert [len(withdraw(studio, it)) for it in chains[:2]] == [1, 1]
    assert studio.get(still)["status"] == "queued"
    withdraw(studio, chains[2])
    assert (studio.get(still)["status"], settle(studio)) == ("canceled", ["painter"])


def test_a_sheet_in_the_inbox_replaces_what_is_unsent_and_withdraws_no_dropped_row():
    studio = World(config_text(settings="max_in_flight = 1"))
    studio.provider.duration_seconds = 600
    first = studio.take_sheet("a.csv", "key,prompt\n1,fox\n2,owl\n3,elk\n", "image")
    studio.until_paid(1)
    studio.reconfigure(edited(NEW_PAINTER, settings="max_in_flight = 1"))

    second = studio.take_sheet("a.csv", "key,prompt\n1,fox\n2,owl\n3,yak\n", "image")

    assert ([it["key"] for it in second["outdated"]], second["dropped"]) == (
        ["1"],
        [first["rows"][2]["job_id"]],
    )
    paid = sorted((it.body["prompt"], it.body["model"]) for it in studio.final_ledger())
    assert paid == [("elk", "painter"), ("fox", "painter"), ("owl", "painter-2"), ("yak", "painter-2")]
    assert {studio.get(it["job_id"])["status"] for it in second["rows"]} == {"succeeded"}
    stored = [studio.s3.read("results", it).data for it in studio.s3.keys("results", "records/batches/")]
    assert [len(json.loads(it)["rows"]) for it in stored] == [3]
    assert b"fox" not in stored[0]


@pytest.mark.parametrize(
    ("swap", "rows", "code"),
    [
        (('"0.01"', '"1.01"'), 100, "over_sheet_limit"),
        (('model = "painter"\nusd', 'model = "x"\nusd'), 101, "unknown_cost"),
    ],
)
def test_a_sheet_in_the_inbox_that_could_cost_over_a_hundred_dollars_is_refused_whole(swap, rows, code):
    studio, sheet = World(edited(swap)), "prompt\n" + "".join(f"shot {it}\n" for it in range(rows))

    assert (studio.take_sheet("a.csv", sheet, "image")["error"]["code"], studio.jobs()) == (code, [])
    studio.reconfigure(edited(('"0.01"', '"1.01"'), more="[caps]\nusd_per_inbox_sheet = 200"))
    assert studio.take_sheet("a.csv", sheet, "image")["counts"]["new"] == rows
