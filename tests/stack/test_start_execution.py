"""Another workflow calls this one, and gets the outcome."""

import json

import pytest

from payonce_tools.simulator import Canned, Drop
from tests.harness import eventually
from tests.stack.driver import ANALYSIS, POLLED_SUME, SELFIE, VIDEO

pytestmark = pytest.mark.emulator


def outcome(stack, arn):
    execution = stack.ended(arn)
    assert execution["status"] == "SUCCEEDED", execution
    return json.loads(execution["output"])


def test_every_execution_with_a_key_gets_the_one_jobs_outcome(deploy):
    stack = deploy(POLLED_SUME)
    stack.provider.duration_seconds = 10**6
    request = {"idempotency_key": "k", **VIDEO, "AWS_STEP_FUNCTIONS_STARTED_BY_EXECUTION_ID": "parent"}
    arns = [stack.start_execution(request) for _ in range(3)]
    eventually(lambda: len(stack.provider.received("poll")) > 2)
    stack.provider.finish()
    first, *others = [outcome(stack, arn) for arn in arns]
    assert others == [first, first] == [outcome(stack, stack.start_execution(request))] * 2
    assert (first["status"], first["cost_usd"], first["files"][0]["url"]) == ("succeeded", "0.40", None)
    assert stack.read_result(first["files"][0]["key"])
    assert stack.post_job(key="k").json()["id"] == first["id"]
    assert len(stack.provider.ledger) == 1


def test_the_outcome_says_when_a_job_failed_or_needs_a_person(deploy):
    stack = deploy(SELFIE)
    stack.provider.inject("submit", Canned(400, {"message": "No face."}))
    assert outcome(stack, stack.start_execution({"idempotency_key": "a", **ANALYSIS}))["status"] == "failed"
    stack.provider.inject("submit", Drop())
    assert outcome(stack, stack.start_execution({"idempotency_key": "b", **ANALYSIS}))["needs_attention"]


def test_a_request_with_a_large_input_and_a_file_works(deploy):
    stack = deploy(SELFIE)
    request = {"preset": "colors", "params": {"lang": "x" * 5000}, "upload_id": stack.upload()}
    assert outcome(stack, stack.start_execution({"idempotency_key": "k", **request}))["status"] == "succeeded"


def test_an_execution_waits_for_a_slot_without_spinning(deploy):
    stack = deploy(POLLED_SUME + "max_in_flight = 1")
    stack.provider.duration_seconds = 10**6
    stack.until(stack.submit(), "running")
    arn = stack.start_execution({"idempotency_key": "k", **VIDEO})
    eventually(lambda: "TaskSubmitted" in [event["type"] for event in stack.history(arn)])
    events, polls = len(stack.history(arn)), len(stack.provider.received("poll"))
    eventually(lambda: len(stack.provider.received("poll")) > polls + 10)
    assert len(stack.history(arn)) == events
    stack.provider.duration_seconds = 5
    stack.provider.finish()
    assert outcome(stack, arn)["status"] == "succeeded"
    assert stack.provider.peak_unfinished == 1


def test_following_a_job_that_has_just_ended_wakes_at_once(deploy):
    stack = deploy(POLLED_SUME, speed=1)
    stack.provider.duration_seconds, stack.provider.hint = 10**6, 3000
    job, follow = stack.until(stack.submit(key="k"), "running"), stack.functions.handlers["follow"]

    def after_the_end(event, context):
        stack.act(job, "cancel")
        eventually(lambda: not stack.services.jobs.require(job["id"]).notices)
        return follow(event, context)

    stack.functions.handlers["follow"] = after_the_end
    assert outcome(stack, stack.start_execution({"idempotency_key": "k", **VIDEO}))["status"] == "canceled"


@pytest.mark.parametrize(
    ("request_", "error"),
    [
        (VIDEO, "missing_idempotency_key"),
        ({"idempotency_key": 1042, **VIDEO}, "invalid_idempotency_key"),
        ({"idempotency_key": "k", "provider": "nobody", "input": {}}, "unknown_provider"),
        ({"idempotency_key": "k", **VIDEO, "max_pols": 3}, "invalid_request"),
        (
            {"idempotency_key": "k", "provider": "sume", "input": {"prompt": "x" * 210_000}},
            "request_too_large",
        ),
        ([], "invalid_request"),
    ],
)
def test_a_bad_request_fails_the_execution_with_its_reason_and_pays_nothing(deploy, request_, error):
    stack = deploy(POLLED_SUME)
    execution = stack.ended(stack.start_execution(request_))
    assert (execution["status"], execution["error"]) == ("FAILED", error)
    assert execution["cause"]
    assert (stack.jobs(), stack.provider.requests) == ([], [])
