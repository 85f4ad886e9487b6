"""Learned pacing, as it reaches jobs."""

import pytest
from botocore.exceptions import EndpointConnectionError

from payonce.core.job import Timing
from payonce.store import durations
from tests.harness import eventually
from tests.stack.driver import POLLED_SUME, VIDEO


def taught(stack, seconds):
    """Runs one job to learn the name of its record, and adds the rest of the lesson directly."""
    stack.provider.duration_seconds = 0
    job = stack.until(stack.submit(), "succeeded")
    pace = stack.services.jobs.require(job["id"]).attempt.timing.pace
    eventually(lambda: durations.recall(stack.services.table, pace) != durations.History())
    for number in range(30):
        durations.remember(
            stack.services.table,
            Timing(pace, stack.clock.now(), seconds + number, seconds + number + 5),
            stack.clock.now(),
        )
    stack.provider.duration_seconds = seconds + 15


def test_a_known_model_gets_an_eta_and_fewer_polls_and_another_model_does_not(deploy):
    stack = deploy(POLLED_SUME, speed=50)
    taught(stack, 300)
    known = stack.until(stack.submit(), "running")
    unknown = stack.until(stack.submit({**VIDEO, "input": {"model": "another"}}), "running")
    assert (known["eta_seconds"] >= 1, unknown["eta_seconds"]) == (True, None)
    assert stack.until(known, "succeeded")["polls"] < stack.until(unknown, "succeeded")["polls"]


def test_learning_can_be_turned_off(deploy):
    stack = deploy(POLLED_SUME + "learn = false")
    stack.until(stack.submit(), "succeeded")
    stack.until_workflows_end()
    assert "durations#" not in stack.table_text()


@pytest.mark.emulator
def test_a_record_that_cannot_be_read_or_written_affects_no_job(deploy):
    stack, refused = deploy(POLLED_SUME), []

    def refuse(params, **_):
        if "durations#" in str(params):
            refused.append(params)
            raise EndpointConnectionError(endpoint_url="dynamodb")

    stack.aws.client("dynamodb").meta.events.register("provide-client-params.dynamodb", refuse)
    job = stack.until(stack.submit(), "succeeded")
    assert stack.ended(stack.executions()[0]["executionArn"])["status"] == "SUCCEEDED"
    assert (len(refused), [it["status"] for it in job["timeline"]][-2:]) == (2, ["running", "succeeded"])
