import pytest

from payonce_tools.simulator import Canned, Drop
from tests.world.night import RESUBMIT, THUMB, Night


def test_a_job_is_resubmitted_after_the_wait_and_needs_nobody_meanwhile():
    night = Night(RESUBMIT)
    night.first.inject("submit", Drop())
    job = night.start("one", THUMB)
    night.clock.run_for(100)
    waiting = night.get(job)
    assert (waiting["needs_attention"], waiting["resubmit_at"] is None, night.charges) == (
        False,
        False,
        (1, 0),
    )

    done = night.at_rest(job)

    first, second = night.first.ledger
    assert (done["status"], 120 <= second.time - first.time < 135) == ("succeeded", True)
    assert [it["status"] for it in done["attempts"]] == ["unconfirmed"]
    assert (done["total_cost_usd"], done["spend"]["estimated_usd"]) == (None, "0.02")


@pytest.mark.parametrize(("more", "charges"), [("", 3), ("[caps.deployment]\njobs_per_day = 2", 2)])
def test_resubmits_are_bounded_by_the_policy_and_by_caps(more, charges):
    night = Night(RESUBMIT, more=more)
    night.first.inject("submit", Drop(), times=None)

    job = night.run("one", THUMB)
    night.clock.run_for(3600)

    assert (job["status"], night.charges) == ("unconfirmed", (charges, 0))


def test_a_persons_own_resubmit_buys_no_more_automatic_ones():
    night = Night(RESUBMIT)
    night.first.inject("submit", Drop(), times=None)
    job = night.run("one", THUMB)

    night.act(job, "resolve", resubmit=True)

    assert (night.at_rest(job)["status"], night.charges) == ("unconfirmed", (4, 0))


def test_a_cancel_ends_the_resubmits_even_where_the_provider_has_none():
    night = Night(RESUBMIT)
    night.first.inject("submit", Drop())
    job = night.start("one", THUMB)
    night.clock.run_for(60)

    night.act(job, "cancel")

    assert (night.at_rest(job)["status"], night.charges) == ("unconfirmed", (1, 0))


def fal_night():
    night = Night(RESUBMIT + '\nendpoint = "acme/painter"', first="fal")
    night.first.inject("submit", Drop())
    return night


def test_a_webhook_that_brings_the_id_spares_the_resubmit():
    night = fal_night()

    assert (night.run("one", THUMB)["status"], night.charges) == ("succeeded", (1, 0))


def test_a_webhooks_id_that_cannot_be_confirmed_yet_prevents_it_too():
    night = fal_night()
    night.first.inject("poll", Canned(404), times=None)

    job = night.run("one", THUMB)
    night.clock.run_for(600)

    assert (job["status"], night.charges) == ("unconfirmed", (1, 0))


def test_the_last_look_up_spares_it():
    night = Night(RESUBMIT + '\nendpoint = "acme/painter"', first="replicate")
    night.first.webhooks = "off"
    night.first.inject("submit", Drop())
    night.first.inject("list", Canned(500), times=None)
    job = night.start("one", THUMB)
    night.clock.run_for(115)
    assert night.get(job)["status"] == "submitting"

    night.first.clear_faults()

    assert (night.at_rest(job)["status"], night.charges) == ("succeeded", (1, 0))


def test_an_id_that_comes_after_the_resubmit_is_shown_as_a_second_charge():
    night = fal_night()
    night.first.duration_seconds = 300

    job = night.run("one", THUMB)

    assert [it["provider_job_id"] for it in job["second_charges"]] == [night.first.ledger[0].provider_job_id]


def test_no_request_can_ask_for_a_policy():
    reply = Night().post_job("one", THUMB | {"on_unconfirmed": {"resubmit_after_seconds": 0}})

    assert reply.status == 400


def test_a_line_held_by_jobs_that_need_a_person_says_so_and_until_when():
    night = Night(settings="max_in_flight = 2")
    night.first.inject("submit", Canned(500), times=None)
    for key in "abc":
        night.start(key, THUMB)
    night.clock.run_for(60)

    assert night.line()["waiting_reason"] == (
        "All 2 slots are in use, 2 by jobs that need a person. "
        "One is freed at 2026-01-05 01:00 UTC, or when its job is settled."
    )
