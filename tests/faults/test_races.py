"""Orders of events too particular for the scenarios and too rare for the state machine."""

from itertools import cycle

import pytest

from payonce.core import limits
from payonce_tools.simulator import Canned, Drop, Unreachable
from tests.faults.stage import Stage
from tests.sizes import SAMPLED


def once(stage, where, what):
    """Runs `what` at the next call that reads as `where`. It may return a fault for that call."""

    def hook(call):
        if str(call) != where:
            return None
        stage.outside.hook = None
        return what()

    stage.outside.hook = hook


def resubmitted(stage):
    stage.provider.duration_seconds = 600
    stage.provider.inject("submit", Drop())
    stage.create("mark1")
    assert stage.reaches("mark1", "unconfirmed")
    stage.act("mark1", "resolve", resubmit=True)
    return stage.charges_of("mark1")[0]


@pytest.mark.parametrize("fault", [Unreachable(), Drop(after_work=False), Canned(503), Canned(429)])
def test_a_cancel_that_may_not_have_arrived_is_sent_again(fault):
    stage = Stage("everything")
    stage.provider.duration_seconds = 1000
    stage.provider.queued_share = 1  # Sume cancels only a job that has not started.
    stage.provider.inject("cancel", fault, times=3)
    stage.create("mark1")
    stage.reaches("mark1", "running")

    assert stage.act("mark1", "cancel").json["cancel"] == "requested"
    stage.settle()
    assert stage.job_of("mark1").status == "canceled"


def test_an_unanswered_cancel_is_sent_ever_less_often_and_not_for_ever():
    stage = Stage("everything")
    stage.skips_idle_sweeps = SAMPLED
    stage.provider.duration_seconds = 10**9
    stage.provider.inject("cancel", Canned(503), times=None)
    stage.create("mark1", max_polls=1)
    stage.reaches("mark1", "gave_up")
    stage.act("mark1", "cancel")

    stage.clock.run_for((limits.LOOK_DAYS + 1) * 86_400)
    assert len(stage.provider.received("cancel")) < 250
    assert stage.job_of("mark1").attempt.cancel_at is None


def test_an_earlier_attempts_webhook_does_not_push_out_the_id_that_the_current_one_needs():
    stage = Stage("webhook")
    first = resubmitted(stage)
    stage.provider.duration_seconds = 5
    once(stage, "submit: provider.submit", lambda: "crash_after")
    # By then the second attempt's webhook has come, and waits for the claim to lapse.
    stage.clock.run_for(30)
    stage.provider.finish(first)
    stage.provider.deliver_webhooks()

    stage.settle()
    job = stage.job_of("mark1")
    assert job.status == "succeeded"
    assert [charge.provider_job_id for charge in job.second_charges] == [first]


def test_a_busy_refusal_does_not_wipe_an_earlier_attempts_webhook():
    stage = Stage("webhook")
    first = resubmitted(stage)
    stage.provider.inject("submit", Canned(429))
    stage.provider.finish(first)
    once(stage, "submit: provider.submit", lambda: stage.provider.deliver_webhooks() and None)

    stage.settle()
    assert [charge.provider_job_id for charge in stage.job_of("mark1").second_charges] == [first]


def test_a_slow_save_of_an_abandoned_attempt_leaves_the_next_attempts_result_alone():
    stage = Stage("keys")

    def abandon_and_retry():
        stage.states.end(stage.states.running[stage.job_of("mark1").watch.execution])
        stage.reaches("mark1", "gave_up")
        stage.act("mark1", "resolve", abandon=True)
        stage.act("mark1", "retry")
        assert stage.clock.run_until(lambda: stage.job_of("mark1").result.links, 600)

    once(stage, "save: provider.download", abandon_and_retry)
    stage.create("mark1")
    stage.settle()

    job, first = stage.job_of("mark1"), stage.charges_of("mark1")[0]
    downloads = [request.job_id for request in stage.provider.received("download")]
    assert (job.status, downloads) == ("succeeded", [first, job.provider_job_id])
    # Each attempt has a file of its own, so an even slower save could not have overwritten the newer one.
    assert len([key for key in stage.s3.keys("results", "results/") if "output" not in key]) == 2


def test_a_late_result_that_s3_would_not_take_is_tried_again_at_the_next_look():
    stage = Stage("keys")
    stage.create("mark1", max_polls=1)
    stage.reaches("mark1", "gave_up")
    once(stage, "reconcile: s3.put_object", lambda: "fail_before")

    stage.clock.run_for(5 * limits.SWEEP_SECONDS)
    assert (stage.outside.hook, stage.job_of("mark1").status) == (None, "succeeded")


def test_an_id_that_the_table_would_not_take_survives_in_the_workflows_state():
    stage = Stage("nothing")
    failures = iter(["fail_before"] * 8)  # These outlast Submit's retries, so GiveUp has to store the id.
    stage.outside.hook = lambda call: (
        next(failures, None) if stage.provider.ledger and call.service == "dynamodb" else None
    )
    stage.create("mark1")

    stage.settle()
    assert (stage.job_of("mark1").status, stage.meter.invocations["give_up"] > 0) == ("succeeded", True)


def test_a_carried_id_that_turns_out_to_be_another_jobs_leaves_the_job_unconfirmed():
    stage = Stage("nothing")
    stage.create("mark1")
    stage.reaches("mark1", "running")
    stage.provider.inject("submit", Canned(201, {"id": stage.job_of("mark1").provider_job_id}))
    failures = iter(["fail_before"] * 8)
    stage.outside.hook = lambda call: (
        next(failures, None)
        if len(stage.provider.received("submit")) == 2 and call.function in ("submit", "give_up")
        else None
    )
    stage.create("mark2")

    stage.settle()
    assert stage.job_of("mark2").status == "unconfirmed"
    assert {execution.status for execution in stage.states.executions.values()} == {"SUCCEEDED"}


def test_one_failed_send_does_not_hold_back_the_rest_of_a_sweep():
    stage = Stage("keys")
    for number in range(30):
        stage.create(f"mark{number}", max_polls=1)
    stage.clock.run_for(limits.SWEEP_SECONDS + 1)
    assert {job.status for job in stage.jobs()} == {"gave_up"}
    # The first of the three sends fails, however often the sweep is tried.
    faults = cycle(["fail_before", None, None])
    stage.outside.hook = lambda call: (
        next(faults) if call.operation == "send_message_batch" and call.function == "sweep" else None
    )

    stage.clock.run_for(limits.SWEEP_SECONDS + 1)
    assert sum(job.status == "succeeded" for job in stage.jobs()) == 20


def test_a_killed_save_of_a_late_result_is_tried_again_before_the_result_expires():
    stage = Stage("webhook")
    stage.provider.result_lifetime_seconds = 360
    stage.create("mark1", max_polls=1)
    stage.reaches("mark1", "gave_up")
    once(stage, "reconcile: provider.download", lambda: "crash_before")

    stage.clock.run_for(1800)
    assert (stage.outside.hook, stage.job_of("mark1").status) == (None, "succeeded")


@pytest.mark.parametrize(
    ("change", "status"), [({}, "SUCCEEDED"), ({"params": {"prompt": "another"}}, "FAILED")]
)
def test_an_execution_whose_submit_keeps_dying_gets_only_its_own_requests_outcome(change, status):
    stage = Stage("keys")
    stage.create("mark1")
    stage.settle()
    stage.outside.hook = lambda call: "crash_before" if call.function == "submit" else None

    execution = stage.start_execution("theirs", {"idempotency_key": "mark1", **stage.body("mark1"), **change})
    stage.clock.run_for(300)

    assert (execution.status, stage.meter.invocations["give_up"] > 0) == (status, True)
