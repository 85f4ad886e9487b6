"""The poll loop, in the real state machine."""

import json

import pytest

from payonce.core import limits
from payonce_tools.dev.resources import workflow_definition
from payonce_tools.simulator import Canned, Drop
from tests.stack.driver import ANALYSIS, POLLED_SUME, SELFIE, VIDEO
from tests.world import World

HTML_502 = Canned(502, "<html>Bad Gateway</html>")
FOREVER = 10**7


def status(value, **more):
    return Canned(200, {"data": {"sume_status": value, **more}})


def only_history(stack):
    (execution,) = stack.executions()
    stack.ended(execution["executionArn"])
    return stack.history(execution["executionArn"])


def waits(history):
    entered = (event["stateEnteredEventDetails"] for event in history if event["type"] == "WaitStateEntered")
    return [json.loads(details["input"])["next_poll_after_seconds"] for details in entered]


def errors(history):
    return [
        event["lambdaFunctionFailedEventDetails"]["error"]
        for event in history
        if event["type"] == "LambdaFunctionFailed"
    ]


@pytest.mark.parametrize("shape", ["wrapped", "flat"])
def test_sume_gives_its_files_cost_and_failure_reason_in_both_shapes(deploy, shape):
    stack = deploy(POLLED_SUME)
    stack.provider.shape = shape
    job = stack.until(stack.submit(), "succeeded")
    assert (job["cost_usd"], job["files"][0]["content_type"], job["progress"]) == ("0.40", "video/mp4", 1)
    stack.provider.fail_jobs = True
    failed = stack.until(stack.submit(), "failed")
    assert failed["provider_job_id"]
    assert failed["error"]["code"] != "provider_failed"


def test_a_25_minute_job_hinted_at_2_seconds_succeeds_on_the_defaults():
    world = World(POLLED_SUME)
    world.provider.duration_seconds, world.provider.hint = 25 * 60, 2
    job_id = world.post_job("key", VIDEO).json["id"]
    assert world.clock.run_until(lambda: not world.job(job_id).active, 7200)
    job = world.request("GET", f"/v1/jobs/{job_id}").json
    assert (job["status"], len(world.provider.ledger)) == ("succeeded", 1)
    assert job["polls"] < 120
    assert "gave_up" not in [it["status"] for it in job["timeline"]]


@pytest.mark.emulator
def test_any_hint_becomes_a_whole_wait_and_is_read_on_every_poll(deploy):
    stack = deploy(POLLED_SUME + "deadline_seconds = 600000\ninterval_seconds = 15", speed=2000)
    # At this speed every poll is overdue, and the sweeper's own poll would take one of the hints.
    stack.functions.handlers["sweep"] = lambda event, context: None
    stack.provider.duration_seconds, stack.provider.hint = 0, None
    hints = ["0.5", "2.5", '"5"', "0", "-1", "null", "true", "NaN", "1e12"]
    for hint in hints:
        body = f'{{"data": {{"sume_status": "processing", "next_poll_after_seconds": {hint}}}}}'
        stack.provider.inject("poll", Canned(200, body, {"content-type": "application/json"}))
    stack.until(stack.submit(), "succeeded")
    first, half, two_and_a_half, five, *senseless, huge = found = waits(only_history(stack))
    assert all(type(wait) is int for wait in found)
    assert (first, senseless, huge) == (3, [15] * 5, limits.MAX_WAIT_SECONDS)
    assert (half >= 1, two_and_a_half >= 3, five >= 5) == (True, True, True)


@pytest.mark.emulator
def test_a_gateway_page_and_an_empty_body_are_retried_and_do_not_count_as_polls(deploy):
    stack = deploy(POLLED_SUME)
    stack.provider.duration_seconds = 0
    for fault in (HTML_502, Canned(200, b""), Drop()):
        stack.provider.inject("poll", fault)
    job = stack.until(stack.submit(), "succeeded")
    assert job["polls"] == 1
    assert set(errors(only_history(stack))) == {"TransientError"}


@pytest.mark.emulator
def test_a_401_is_not_retried_and_does_not_fail_the_paid_job(deploy):
    stack = deploy(POLLED_SUME)
    stack.provider.inject(
        "poll", Canned(401, {"error": {"code": "unauthorized", "message": "No."}}), times=None
    )
    job = stack.until(stack.submit(), "gave_up")
    assert (job["error"]["code"], job["polls"]) == ("provider_auth", 5)
    assert errors(only_history(stack)) == []


@pytest.mark.emulator
def test_slow_down_goes_through_a_wait_and_is_no_error(deploy):
    stack = deploy(POLLED_SUME)
    stack.provider.duration_seconds = 0
    stack.provider.inject("poll", Canned(429, {}, {"Retry-After": "40"}), times=6)
    stack.until(stack.submit(), "succeeded")
    history = only_history(stack)
    assert errors(history) == []
    assert min(waits(history)[1:]) >= 40


def test_four_failed_polls_are_survived_and_a_good_one_resets_the_count(deploy):
    stack = deploy(POLLED_SUME, speed=300)
    stack.provider.duration_seconds = 0
    for _ in range(2):
        stack.provider.inject("poll", HTML_502, times=4 * (1 + limits.POLL_RETRIES))
        stack.provider.inject("poll", status("processing"))
    job = stack.until(stack.submit({**VIDEO, "deadline_seconds": 100_000}), "succeeded")
    assert (job["polls"], [it["status"] for it in job["timeline"]][-2:]) == (11, ["running", "succeeded"])


def test_a_lasting_outage_gives_up_with_the_id_kept_and_heals_when_it_ends(deploy):
    stack = deploy(POLLED_SUME, speed=300)
    stack.provider.inject("poll", HTML_502, times=None)
    job = stack.until(stack.submit({**VIDEO, "deadline_seconds": 100_000}), "gave_up")
    assert (job["error"]["code"], job["polls"]) == ("provider_error", 5)
    assert job["provider_job_id"] == stack.provider.ledger[0].provider_job_id
    stack.provider.clear_faults()
    assert stack.until(job, "succeeded")["files"]
    assert len(stack.provider.ledger) == 1


def test_an_error_inside_a_200_is_transient_and_a_refusal_inside_one_is_final(deploy):
    stack = deploy(SELFIE)
    stack.provider.inject("submit", Canned(200, {"code": 400, "message": "No face found."}))
    assert "No face found." in stack.until(stack.submit(ANALYSIS), "failed")["error"]["message"]
    stack.provider.inject("poll", Canned(200, {"code": 500}), times=2)
    assert stack.until(stack.submit(ANALYSIS), "succeeded")["output"]


def test_an_unlisted_status_is_polled_a_few_times_and_then_shown(deploy):
    stack = deploy(POLLED_SUME)
    stack.provider.duration_seconds = 0
    stack.provider.inject("poll", status("NOT_START"), times=2)
    stack.provider.inject("poll", status(" COMPLETED "))
    assert stack.until(stack.submit(), "succeeded")["polls"] == 3
    stack.provider.inject("poll", status("aborted"), times=None)
    job = stack.until(stack.submit(), "gave_up")
    assert (job["error"]["code"], job["provider_status"]) == ("unknown_status", "aborted")


def test_the_cap_gives_up_and_resume_watches_again_without_paying(deploy):
    stack = deploy(POLLED_SUME)
    stack.provider.duration_seconds = FOREVER
    job = stack.until(stack.submit({**VIDEO, "max_polls": 3}), "gave_up")
    assert (job["error"]["code"], job["polls"], job["next_poll_after_seconds"]) == ("poll_cap", 3, None)
    assert stack.act(job, "resume").json()["status"] == "running"
    assert stack.until(job, "gave_up")["polls"] == 6
    stack.provider.finish()
    stack.act(job, "resume")
    stack.until(job, "succeeded")
    assert {(job["id"], "1"), (job["id"], "2")} <= {
        tuple(it["name"].split("-")[::2]) for it in stack.executions()
    }
    assert len(stack.provider.ledger) == 1


def test_one_last_poll_is_made_at_the_deadline(deploy):
    stack = deploy("[polling]\ninterval_seconds = 3000\n" + SELFIE.replace("interval_seconds = 3\n", ""))
    stack.provider.duration_seconds = 150
    job = stack.until(stack.submit({**ANALYSIS, "deadline_seconds": 200}), "succeeded")
    assert "gave_up" not in [it["status"] for it in job["timeline"]]
    stack.provider.duration_seconds = FOREVER
    assert (
        stack.until(stack.submit({**ANALYSIS, "deadline_seconds": 60}), "gave_up")["error"]["code"]
        == "deadline"
    )


def test_a_stale_poll_or_failure_handler_cannot_change_a_finished_job(deploy):
    stack = deploy(POLLED_SUME)
    job = stack.until(stack.submit(), "succeeded")
    stack.provider.inject("poll", status("processing"), times=None)
    task = {"state": {"job_id": job["id"], "polls": 0}, "execution": stack.executions()[0]["name"]}
    failure = {**task, "state": {**task["state"], "caught": {"Error": "InternalError"}}}
    for function, event in (("poll", task), ("submit", task), ("save", task), ("give_up", failure)):
        assert stack.functions.invoke(function, event)["outcome"]["status"] == "succeeded"
    after = stack.get(job)
    assert (after["timeline"], after["files"][0]["sha256"]) == (job["timeline"], job["files"][0]["sha256"])
    assert len(stack.provider.ledger) == 1


@pytest.mark.emulator
def test_a_fault_of_ours_is_not_retried_and_never_fails_a_paid_job(deploy, monkeypatch):
    stack = deploy(POLLED_SUME)
    stack.provider.duration_seconds = FOREVER
    monkeypatch.setitem(stack.functions.services["poll"].__dict__, "transport", lambda request: 1 / 0)
    job = stack.until(stack.submit(), "gave_up")
    assert job["error"]["code"] == "workflow_error"
    assert errors(only_history(stack)) == ["InternalError"]


def test_a_fault_of_ours_before_sending_fails_the_job_unpaid(deploy, monkeypatch):
    stack = deploy(POLLED_SUME)
    monkeypatch.setattr("payonce.jobs.services.Services.credentials", None)
    job = stack.until(stack.submit(), "failed")
    assert (job["error"]["code"], stack.provider.requests) == ("internal_error", [])


@pytest.mark.emulator
def test_the_largest_cap_fits_the_history_with_every_retry_used(deploy):
    stack = deploy(POLLED_SUME, speed=1000)
    stack.provider.duration_seconds = FOREVER
    refused = stack.post_job({**VIDEO, "max_polls": 5000})
    assert refused.status_code == 400
    assert f"<= {limits.MAX_POLLS}" in refused.json()["detail"]

    polls = 4
    for _ in range(polls):
        stack.provider.inject("poll", HTML_502, times=limits.POLL_RETRIES)
        stack.provider.inject("poll", status("processing", next_poll_after_seconds=1))
    job = stack.until(stack.submit({**VIDEO, "max_polls": polls, "deadline_seconds": 600_000}), "gave_up")
    assert job["error"]["code"] == "poll_cap"
    starts = [
        number for number, event in enumerate(only_history(stack)) if event["type"] == "WaitStateEntered"
    ]

    states = json.loads(workflow_definition("any"))["States"]
    assert states["Poll"]["Retry"][0]["MaxAttempts"] == limits.POLL_RETRIES

    def worst(name):  # AWS records 5 events for a Task, 3 for each retry, and 2 for a Wait or a Choice.
        return 5 + 3 * sum(retry["MaxAttempts"] for retry in states[name]["Retry"]) + 2

    assert starts[1] - starts[0] <= 9 + 3 * limits.POLL_RETRIES
    days = json.loads(workflow_definition("any"))["TimeoutSeconds"] // states["Follow"]["TimeoutSeconds"]
    rest = (limits.MAX_SUBMIT_ROUNDS + 1) * (worst("Submit") + 4) + worst("Save") + worst("GiveUp")
    rest += days * (worst("Follow") + worst("Poll"))
    # Polls hand the job over once their retries reach a limit, which the last of them may overshoot.
    assert limits.MAX_POLLS * 9 + 3 * limits.RETRIES_PER_WATCH + worst("Poll") + rest < 25_000


@pytest.mark.emulator
def test_a_stopped_execution_is_noticed_by_the_sweeper_which_then_saves_the_result(deploy):
    stack = deploy(POLLED_SUME)
    stack.provider.duration_seconds, stack.provider.hint = FOREVER, 100
    job = stack.until(stack.submit(), "running")
    stack.states.stop_execution(executionArn=stack.executions()[0]["executionArn"])
    job = stack.until(job, "gave_up")
    assert (job["error"]["code"], job["provider_job_id"]) == (
        "workflow_stopped",
        stack.provider.ledger[0].provider_job_id,
    )
    stack.provider.finish()
    assert stack.until(job, "succeeded")["files"]


@pytest.mark.emulator
def test_a_timed_out_execution_is_noticed_from_its_event_but_an_old_ones_is_ignored(deploy):
    stack = deploy(POLLED_SUME, speed=1)
    stack.provider.duration_seconds = FOREVER
    job = stack.until(stack.submit(), "running")
    detail = {
        "name": stack.executions()[0]["name"],
        "status": "TIMED_OUT",
        "input": json.dumps({"job_id": job["id"]}),
    }
    stack.functions.invoke("give_up", {"detail": detail})
    after = stack.get(job)
    assert (after["status"], after["error"]["code"]) == ("gave_up", "workflow_stopped")
    assert after["provider_job_id"] == job["provider_job_id"]
    stack.act(job, "resume")
    stack.functions.invoke("give_up", {"detail": detail})
    assert stack.get(job)["status"] == "running"


@pytest.mark.emulator
def test_the_sweeper_starts_a_job_whose_execution_never_started(deploy, monkeypatch):
    stack = deploy(POLLED_SUME)

    def unavailable(job):
        raise OSError("Step Functions is down")

    monkeypatch.setattr(stack.functions.services["api"].home.workflow, "start", unavailable)
    stack.until(stack.submit(), "succeeded")
    assert len(stack.provider.ledger) == 1
