"""Chains that have stopped at one step. Mending it must pay for no more than its price said."""

import pytest

from payonce_tools.simulator import Canned, Drop
from tests.samples.chain_presets import ALL_THREE, config_text, shot, statuses, step_ids
from tests.world import World


def stopped_twice(fault, provider="sume"):
    studio = World(config_text(provider))
    studio.provider.inject("submit", fault)
    old = studio.run("old", shot())
    lineage = {step["name"]: step["lineage"] for step in old["steps"]}
    new = studio.run("new", shot(motion="zoom", lineage=lineage))
    assert step_ids(old) == step_ids(new)
    return studio, old, new


def price_of_retry(studio, job_id):
    return studio.request("POST", "/v1/estimates", {"retries": [job_id]}).json["estimates"][0]["estimate_usd"]


def test_retrying_an_edited_chain_pays_nothing_for_the_one_that_it_replaced():
    studio, old, new = stopped_twice(Canned(400))
    assert price_of_retry(studio, new["id"]) == "0.71"

    studio.act(new, "retry")
    studio.clock.run_for(3600)

    assert (studio.get(new)["status"], studio.paid_for) == ("succeeded", ALL_THREE)
    assert (studio.get(old)["status"], studio.get(old)["error"]["code"]) == ("failed", "step_retried")
    assert price_of_retry(studio, old["id"]) == "0.70"
    replies = [studio.act(old, "retry", {"Idempotency-Key": "again"}).status for _ in range(2)]
    assert (replies, studio.at_rest(old)["status"]) == ([202, 200], "succeeded")
    assert studio.paid_for == [*ALL_THREE, "animator", "upscaler"]


def test_the_replaced_chain_can_be_retried_after_the_step_has_failed_again():
    studio, old, new = stopped_twice(Canned(400))
    studio.provider.inject("submit", Canned(400))
    studio.act(new, "retry")
    studio.at_rest(new)

    assert studio.act(old, "retry").status == 202
    studio.clock.run_for(3600)

    assert [studio.get(it)["status"] for it in (old, new)] == ["succeeded", "failed"]
    assert studio.paid_for == ALL_THREE


def test_a_cancel_does_not_spare_a_step_for_a_chain_that_was_left_failed():
    studio, _, new = stopped_twice(Canned(400))
    studio.act(new, "retry")

    assert statuses(studio.act(new, "cancel").json) == ["canceled", None, None]
    studio.clock.run_for(3600)
    assert studio.paid_for == []


@pytest.mark.parametrize("fault", [Canned(400), Drop()])
def test_the_price_of_mending_a_step_has_every_chain_that_then_goes_on(fault):
    studio, old, new = stopped_twice(fault, "luma")
    step, before = step_ids(old)[0], len(studio.paid_for)

    assert price_of_retry(studio, step) == "1.41"
    if old["status"] == "failed":
        studio.act(step, "retry")
    else:
        assert price_of_retry(studio, new["id"]) == "1.41"
        studio.act(new, "resolve", resubmit=True)
    studio.clock.run_for(3600)

    assert sorted(studio.paid_for[before:]) == sorted([*ALL_THREE, "animator", "upscaler"])


def test_a_retrys_key_holds_only_for_the_chain_that_it_was_given_for():
    studio, old, new = stopped_twice(Canned(400))
    key = {"Idempotency-Key": "again"}
    studio.act(new, "retry", key)
    studio.at_rest(new)

    assert [studio.act(chain, "retry", key).status for chain in (new, old, old)] == [200, 202, 200]
    assert studio.at_rest(old)["status"] == "succeeded"
    assert studio.paid_for == [*ALL_THREE, "animator", "upscaler"]
