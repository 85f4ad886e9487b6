"""Lambda's throttling makes jobs late, and does nothing else to them."""

import copy
import json

import pytest

from payonce.core import limits
from payonce_tools.simulator import Canned
from tests.faults import ours
from tests.faults.stage import Stage
from tests.sizes import size

THROTTLED = "Lambda.TooManyRequestsException"
JOBS = size(200, sample=40)
PRESET = """
[providers.luma]
[presets.clip]
provider = "luma"
endpoint = "generations"
input = { prompt = "{{prompt}}" }
params.prompt = { type = "string" }
"""


@pytest.fixture(autouse=True)
def _limit_in_proportion(monkeypatch):
    monkeypatch.setattr(ours, "NEW_ACCOUNT_CONCURRENCY", ours.NEW_ACCOUNT_CONCURRENCY * JOBS // 200)


def throttle_polls(stage, times):
    """Makes Lambda throttle Poll this many times before each poll that runs."""
    left = times

    def is_throttled(function):
        nonlocal left
        if function != "poll":
            return False
        left = left - 1 if left else times
        return left != times

    stage.functions.is_throttled = is_throttled


def statuses(job):
    return {moment.status for moment in job.timeline}


@pytest.mark.parametrize("provider", size(["sume", "luma", "fal"], sample=["fal"]))
def test_a_new_accounts_first_200_jobs_all_succeed(provider):
    world = ours.new_account(f"[providers.{provider}]", seed=1)
    tally = ours.run(world, JOBS)

    assert (tally.charges, tally.results) == (JOBS, JOBS)
    assert world.meter.throttles > 5 * JOBS
    assert not any("gave_up" in statuses(job) for job in world.jobs())
    assert not world.metrics["WorkflowError"]
    assert not world.sqs.dead


def test_so_does_a_sheet_that_arrives_while_the_account_is_busy():
    world = ours.new_account(PRESET, seed=1)
    for sheet in range(JOBS // 10):
        rows = "".join(f"shot {sheet} {row}\n" for row in range(10))
        world.put_file(f"batches/clip/{sheet}.csv", f"prompt\n{rows}".encode())
    world.clock.run_for(900)

    assert [job.status for job in world.jobs()] == ["succeeded"] * JOBS
    assert len(world.provider.ledger) == JOBS
    assert len(world.eventbridge.events) == JOBS
    assert world.meter.throttles > JOBS
    assert not world.sqs.dead


@pytest.mark.parametrize("only", [None, "submit", "poll", "save"])
@pytest.mark.parametrize("begins_after", [0, 5])
def test_two_hours_of_throttling_give_no_job_up(only, begins_after):
    stage = Stage("nothing")
    stage.create("mark1")
    stage.clock.run_for(begins_after)
    stage.functions.is_throttled = lambda function: only in (None, function)
    stage.clock.run_for(7200)
    stage.functions.is_throttled = lambda function: False

    stage.settle()
    (job,) = stage.jobs()
    assert (job.status, len(stage.provider.ledger)) == ("succeeded", 1)
    assert "gave_up" not in statuses(job)
    assert not stage.sqs.dead


def test_throttling_does_not_make_a_few_bad_reads_into_failed_polls():
    stage = Stage("nothing")
    throttle_polls(stage, limits.POLL_RETRIES + 1)
    stage.provider.inject("poll", Canned(502, "Bad gateway"), times=2 * limits.FAILED_POLLS)
    stage.create("mark1")

    assert stage.reaches("mark1", "succeeded")


def test_throttled_polls_move_to_a_new_execution_before_the_history_is_full_and_keep_their_count():
    stage = Stage("nothing")
    stage.provider.duration_seconds = 10**9
    throttle_polls(stage, 20)
    stage.create("mark1", max_polls=50, deadline_seconds=86_400)
    stage.clock.run_until(lambda: stage.job_of("mark1").status == "gave_up", 86_400)

    job = stage.job_of("mark1")
    assert (job.error.code, job.attempt.polls) == ("poll_cap", 50)
    assert len(stage.states.executions) == 1 + 50 * 20 // limits.RETRIES_PER_WATCH


def test_an_execution_on_a_definition_with_no_retrier_for_throttling_still_finishes():
    stage = Stage("nothing")
    stage.states._definition = copy.deepcopy(stage.states._definition)
    for state in stage.states._definition["States"].values():
        if "Retry" in state:
            assert state["Retry"].pop()["ErrorEquals"] == [THROTTLED]
            assert THROTTLED not in json.dumps(state)
            state["Retry"][0]["ErrorEquals"].append(THROTTLED)
    stage.create("mark1")
    stage.reaches("mark1", "running")
    stage.functions.is_throttled = lambda function: function == "poll"
    stage.clock.run_for(120)
    stage.functions.is_throttled = lambda function: False

    assert stage.reaches("mark1", "succeeded")
    assert "gave_up" not in statuses(stage.job_of("mark1"))


def test_a_message_that_fails_comes_back_long_before_its_visibility_timeout():
    world = ours.new_account(PRESET, seed=1)
    world.outside.hook = lambda call: "fail_before" if call.service == "s3" else None
    world.put_file("batches/clip/a.csv", b"prompt\na kite\n")
    world.clock.run_for(10)
    world.outside.hook = None
    assert not world.jobs()

    assert world.clock.run_until(world.jobs, limits.QUEUES["inbox"].visibility_seconds / 4)
