import tomllib
from dataclasses import replace

import pytest

from payonce.chores import dispatch
from payonce.config.load import parse_config
from payonce.core.errors import ConfigError
from payonce.net.transport import NeverConnected
from payonce.store import provider_ids
from payonce_tools.simulator import Canned, Drop, Unreachable
from tests.harness import eventually
from tests.stack.driver import on_both_homes
from tests.world.night import FALLBACK, RESUBMIT, THUMB, Night, config_text

BUSY, NO_FUNDS = Canned(429), Canned(402)


@pytest.mark.parametrize(
    ("fault", "seconds"),
    [(BUSY, 60), (Canned(429, headers={"Retry-After": "3600"}), 60), (Unreachable(), 60), (NO_FUNDS, 0)],
)
def test_a_job_that_is_surely_unpaid_moves_when_its_time_is_up(fault, seconds):
    night = Night(FALLBACK)
    night.first.inject("submit", fault, times=None)
    began = night.clock.now()

    job = night.run("one", THUMB)

    assert (job["status"], job["provider"], job["preset"], job["fallback"]) == (
        "succeeded",
        "runway",
        "thumb",
        "other",
    )
    assert (night.charges, night.other.ledger[0].body["promptText"]) == ((0, 1), "a fox")
    assert seconds <= night.other.ledger[0].time - began < seconds + 5
    assert [(it["provider"], it["cost_usd"]) for it in job["attempts"]] == [("luma", "0.00")]
    assert [it["type"] for it in night.clock.run_for(5) or night.eventbridge.events] == ["job.succeeded"]


def test_a_provider_that_recovers_in_time_keeps_the_job():
    night = Night(FALLBACK)
    night.first.inject("submit", BUSY, times=2)

    assert (night.run("one", THUMB)["fallback"], night.charges) == (None, (1, 0))


@pytest.mark.parametrize("fault", [Canned(400), Canned(403), Canned(500), Drop()])
def test_no_other_outcome_moves_it(fault):
    night = Night(FALLBACK)
    night.first.inject("submit", fault)

    job = night.run("one", THUMB)
    night.clock.run_for(3600)

    assert (job["status"] in ("failed", "unconfirmed"), night.charges[1]) == (True, 0)


@pytest.mark.parametrize("later", [BUSY, NO_FUNDS])
@pytest.mark.parametrize("by", ["a resend", "a person", "the config"])
def test_a_job_that_was_ever_in_doubt_stays(by, later):
    policy = f"{FALLBACK}\n{RESUBMIT}" if by == "the config" else FALLBACK
    night = Night(
        policy, first="sume" if by == "a resend" else "luma", settings="webhooks = false" * (by == "a resend")
    )
    night.first.inject("submit", Drop(after_work=False))
    night.first.inject("submit", later, times=None)
    job = night.start("one", THUMB)
    if by == "a person":
        night.at_rest(job)
        assert night.act(job, "resolve", resubmit=True).status == 200

    night.clock.run_for(3600)

    assert (len(night.first.received("submit")) > 1, night.charges) == (True, (0, 0))


@pytest.mark.parametrize(
    ("code", "own_key", "moves"),
    [("rate_limited", None, 1), ("provider_capacity_exceeded", None, 0), ("rate_limited", "mine", 0)],
)
def test_it_stays_on_second_hand_word_and_under_a_callers_own_key(code, own_key, moves):
    night = Night(FALLBACK, first="sume")
    night.first.inject("submit", Canned(503, {"error": {"code": code}}))
    night.first.inject("submit", BUSY, times=None)

    night.start("one", THUMB | {"provider_idempotency_key": own_key})
    night.clock.run_for(600)

    assert night.charges == (0, moves)


def test_the_line_of_a_paused_provider_moves_too_and_slots_follow():
    night = Night(FALLBACK, settings="max_in_flight = 1", other="max_in_flight = 2")
    night.first.inject("submit", NO_FUNDS, times=None)

    jobs = [night.start(str(it), THUMB) for it in range(6)]

    assert {night.at_rest(it)["status"] for it in jobs} == {"succeeded"}
    assert (night.charges, len(night.first.received("submit")), night.other.peak_unfinished) == ((0, 6), 1, 2)
    assert "out of funds" in night.line()["paused_reason"]
    assert [night.line(it)["in_flight"] for it in ("luma", "runway")] == [0, 0]


@pytest.mark.parametrize("obstacle", ["the config no longer has it", "others ahead have none"])
def test_a_job_in_a_paused_line_gets_the_fallback_that_it_was_made_with(obstacle, monkeypatch):
    monkeypatch.setattr(dispatch, "_FALLBACKS_PER_CALL", 2)
    night = Night(FALLBACK, settings="max_in_flight = 1")
    night.first.inject("submit", NO_FUNDS, times=None)
    for key in "abc" if obstacle == "others ahead have none" else "a":
        night.start(key, {"provider": "luma", "input": {"model": "m", "prompt": key}})
        night.clock.run_for(2)
    job = night.start("one", THUMB)
    if obstacle == "the config no longer has it":
        night.reconfigure(config_text(settings="max_in_flight = 1"))

    night.clock.run_for(600)

    assert (night.get(job)["status"], night.charges) == ("succeeded", (0, 1))


def test_caps_count_the_job_once_and_at_the_price_that_it_ran_for():
    night = Night(FALLBACK, more='[caps.deployment]\njobs_per_day = 1\nusd_per_day = "0.05"')
    night.first.inject("submit", NO_FUNDS)

    assert night.run("one", THUMB)["status"] == "succeeded"

    rows = night.request("GET", "/v1/spend?by=preset").json["rows"]
    spent = {it["group"]["preset"]: float(it["stated_usd"]) + float(it["estimated_usd"]) for it in rows}
    assert (spent["thumb"], spent["other"] > 0) == (0, True)


@pytest.mark.parametrize("fault", [NO_FUNDS, BUSY])
def test_a_fallback_that_a_cap_has_no_room_for_is_not_taken(fault):
    night = Night(FALLBACK, more='[caps.deployment]\nusd_per_day = "0.04"')
    night.first.inject("submit", fault, times=None)

    job = night.start("one", THUMB)
    night.clock.run_for(600)

    assert (night.get(job)["status"], night.charges) == ("queued", (0, 0))


def test_turning_a_policy_on_touches_no_stored_job():
    night = Night()
    night.first.inject("submit", BUSY, times=20)
    night.first.inject("submit", Drop())
    job = night.start("one", THUMB)

    night.reconfigure(config_text(f"{FALLBACK}\n{RESUBMIT}"))

    assert (night.at_rest(job)["status"], night.charges) == ("unconfirmed", (1, 0))


def test_an_earlier_attempts_id_stays_with_its_own_provider():
    night = Night(FALLBACK)
    night.first.fail_jobs = True
    failed = night.run("one", THUMB)
    night.first.inject("submit", NO_FUNDS)

    night.act(failed, "retry")

    assert night.at_rest(failed)["provider"] == "runway"
    holders = [
        provider_ids.holder(night.services.table, it, failed["provider_job_id"]) for it in ("luma", "runway")
    ]
    assert holders == [failed["id"], None]


def test_the_price_says_the_most_that_the_policies_could_cost():
    def price(policy):
        return Night(policy).request("POST", "/v1/estimates", {"requests": [THUMB]}).json["estimates"][0]

    assert [(it["estimate_usd"], it["most_usd"]) for it in map(price, ("", FALLBACK, RESUBMIT))] == [
        ("0.01", "0.01"),
        ("0.01", "0.05"),
        ("0.01", "0.03"),
    ]


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        (
            'endpoint = "text_to_image"',
            'endpoint = "text_to_image"\nfallback = "thumb"',
            "thumb to other to thumb",
        ),
        ('fallback = "other"', 'fallback = "thumb"', "circle"),
        ('fallback = "other"', 'fallback = "another"', "there is no preset 'another'"),
        (
            'promptText = "{{prompt}}" }',
            'promptText = "{{prompt}}", image = "{{file_url}}" }',
            "differs in file_url",
        ),
    ],
)
def test_a_fallback_that_cannot_work_is_a_mistake_in_the_config(old, new, problem):
    with pytest.raises(ConfigError, match=f"presets.thumb.fallback: .*{problem}"):
        parse_config(tomllib.loads(config_text(FALLBACK).replace(old, new)))


@on_both_homes
def test_a_paused_providers_jobs_move_on_either_home(deploy):
    stack = deploy(config_text(FALLBACK.replace("60", "0"), settings="max_in_flight = 1"))
    stack.simulators["luma"].inject("submit", NO_FUNDS, times=None)

    jobs = [stack.until(stack.submit(THUMB), "succeeded") for _ in range(2)]

    assert [it["attempts"][0]["error"]["code"] for it in jobs] == ["insufficient_funds", "provider_paused"]
    assert len(stack.simulators["runway"].ledger) == 2


def test_a_laptop_with_no_network_at_all_moves_nothing(deploy):
    stack = deploy(config_text(FALLBACK.replace("60", "0")))
    usual, down, knocks = stack.functions.services["submit"], [*stack.simulators.values()], []

    def transport(request):
        knocks.append(request.method)
        is_down = any(request.url.startswith(it.url) for it in down)
        return NeverConnected("no route") if is_down else usual.transport(request)

    stack.functions.services["submit"] = replace(usual, transport=transport)
    job = stack.submit(THUMB)
    eventually(lambda: knocks.count("HEAD") > 1)
    assert stack.get(job)["provider"] == "luma"

    down.remove(stack.simulators["runway"])
    assert stack.until(job, "succeeded")["provider"] == "runway"
