"""Providers' webhooks: a signal to poll, never the truth."""

import time

import pytest
import requests

from payonce.core import limits
from payonce_tools.simulator import Drop
from payonce_tools.simulator.loopback import signature_headers
from tests.harness import eventually
from tests.stack.driver import RARE_POLLS, SUME, VIDEO, on_both_homes

REPLICATE = {"provider": "replicate", "endpoint": "owner/model", "input": {"prompt": "a cat"}}
FAL = {"provider": "fal", "endpoint": "fal-ai/model", "input": {"prompt": "a cat"}}
BUILT_INS = [
    VIDEO,
    REPLICATE,
    FAL,
    {"provider": "runway", "endpoint": "text_to_video", "input": {"model": "m", "promptText": "a cat"}},
    {"provider": "luma", "input": {"model": "m", "prompt": "a cat"}},
    {"provider": "openrouter", "input": {"model": "m", "prompt": "a cat"}},
]


def hook_url(stack):
    return stack.provider.ledger[0].body["webhook_url"]


def running(stack):
    stack.provider.duration_seconds = 10**6
    return stack.until(stack.submit(), "running")


@pytest.mark.parametrize("body", BUILT_INS, ids=lambda body: body["provider"])
def test_every_built_in_provider_finishes_a_job_even_if_it_never_calls_back(deploy, body):
    stack = deploy(f"[providers.{body['provider']}]")
    stack.provider.webhooks = "off"
    job = stack.until(stack.submit(body), "succeeded")
    assert stack.read_result(job["files"][0]["key"])
    assert [charge.provider_job_id for charge in stack.provider.ledger] == [job["provider_job_id"]]


def test_a_webhook_ends_the_wait_and_a_late_one_changes_nothing(deploy):
    stack = deploy(RARE_POLLS + SUME, speed=1)
    job = running(stack)
    stack.provider.finish()
    job = stack.until(job, "succeeded")
    assert job["polls"] == 0
    reads = len(stack.provider.requests)
    assert requests.post(hook_url(stack), json={"status": "ERROR"}, timeout=30).status_code == 200
    assert stack.services.jobs.require(job["id"]).next_webhook is None
    assert (stack.get(job)["timeline"], len(stack.provider.requests)) == (job["timeline"], reads)


def test_a_webhook_that_beats_the_submit_reply_completes_the_job_once(deploy):
    stack = deploy(RARE_POLLS + SUME, speed=1)
    stack.provider.webhooks, stack.provider.duration_seconds = "early", 0
    job = stack.until(stack.submit(), "succeeded")
    assert [it["status"] for it in job["timeline"]] == ["queued", "submitting", "running", "succeeded"]
    assert (job["second_charges"], len(stack.provider.ledger)) == ([], 1)


def test_a_flood_of_lies_costs_a_bounded_number_of_polls_and_is_not_believed(deploy):
    stack = deploy(RARE_POLLS + SUME, speed=1)
    job = running(stack)
    lie = {"event": "job.completed", "status": "OK", "job_id": "job_other"}
    for _ in range(60):
        assert requests.post(hook_url(stack), json=lie, timeout=30).status_code == 200
    eventually(
        lambda: (
            stack.services.jobs.require(job["id"]).next_webhook is None and stack.provider.received("poll")
        )
    )
    assert len(stack.provider.received("poll")) <= limits.WEBHOOKS_PER_ATTEMPT
    after = stack.get(job)
    assert (after["status"], after["provider_job_id"]) == ("running", job["provider_job_id"])


def test_a_wrong_token_or_signature_is_refused(deploy):
    stack = deploy(RARE_POLLS + SUME, speed=1, environment={"SUME_WEBHOOK_SECRET": "s3cret"})
    stack.provider.webhook_secret = "s3cret"
    job = running(stack)
    assert requests.post(hook_url(stack) + "x", json={}, timeout=30).status_code == 404
    assert requests.post(hook_url(stack), json={}, timeout=30).status_code == 401
    assert stack.services.jobs.require(job["id"]).attempt.webhooks_taken == 0
    stack.provider.finish()
    stack.until(job, "succeeded")


def unconfirmed_at_fal(stack):
    stack.provider.duration_seconds = 10**6
    stack.provider.inject("submit", Drop())
    return stack.until(stack.submit(FAL), "unconfirmed")


@on_both_homes
def test_a_webhook_settles_an_unconfirmed_job_but_only_with_an_id_that_the_provider_knows(deploy):
    stack = deploy("[providers.fal]")
    job = unconfirmed_at_fal(stack)
    assert "wait that long first" in job["error"]["message"]
    url = stack.provider.received("submit")[0].query["fal_webhook"]
    body = b'{"request_id": "made-up", "status": "OK"}'
    assert requests.post(url, body, timeout=30).status_code == 401
    # fal's keys are not per customer, so anyone with an account there can get a signature.
    signed = signature_headers("fal", "made-up", body, None, int(time.time()))
    requests.post(url, body, headers=signed, timeout=30).raise_for_status()
    eventually(lambda: stack.services.jobs.require(job["id"]).next_webhook is None)
    assert stack.get(job)["status"] == "unconfirmed"
    stack.provider.finish()
    job = stack.until(job, "succeeded")
    assert [charge.provider_job_id for charge in stack.provider.ledger] == [job["provider_job_id"]]


@pytest.mark.parametrize("choice", ["resubmit", "abandon"])
def test_an_id_that_turns_up_after_a_persons_choice_is_recorded_as_a_second_charge(deploy, choice):
    stack = deploy("[providers.fal]")
    job = unconfirmed_at_fal(stack)
    first = stack.provider.ledger[0].provider_job_id
    stack.act(job, "resolve", {choice: True}).raise_for_status()
    stack.provider.finish(first)
    assert eventually(lambda: stack.get(job)["second_charges"]) == [{"attempt": 1, "provider_job_id": first}]
    assert stack.get(job)["provider_job_id"] != first
    eventually(lambda: stack.metrics["SecondCharge"] == 1)


def test_a_lost_reply_is_found_in_the_providers_list_and_not_confused_with_its_twin(deploy):
    stack = deploy("[providers.replicate]")
    stack.provider.webhooks = "off"
    twin = stack.until(stack.submit(REPLICATE), "succeeded")
    stack.provider.inject("submit", Drop())
    job = stack.until(stack.submit(REPLICATE), "succeeded")
    assert [charge.provider_job_id for charge in stack.provider.ledger] == [
        twin["provider_job_id"],
        job["provider_job_id"],
    ]
    assert "unconfirmed" not in [it["status"] for it in job["timeline"]]
