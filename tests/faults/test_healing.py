"""What mends itself, with nobody asking."""

from itertools import pairwise

import pytest

from payonce.core import limits
from payonce_tools.simulator import Canned, Drop, Unreachable
from tests.faults.stage import Stage
from tests.sizes import SAMPLED, size

HOUR, DAY = 3600, 86_400


@pytest.mark.parametrize("kind", ["everything", "keys", "erasing cancel"])
@pytest.mark.parametrize("slots", [*size([""], sample=[]), "max_in_flight = 2"])
def test_an_hour_without_the_provider_heals_by_itself(kind, slots):
    stage = Stage(kind, slots)
    stage.provider.webhooks = "off"
    stage.create("mark1")
    stage.reaches("mark1", "running")
    stage.provider.choose_fault = lambda route: Unreachable()
    stage.create("mark2")
    stage.create("mark3")
    stage.clock.run_for(HOUR)
    assert [job.status for job in stage.jobs()] == ["gave_up", "queued", "queued"]

    stage.provider.choose_fault = lambda route: None
    stage.clock.run_for(600)
    assert [job.status for job in stage.jobs()] == ["succeeded"] * 3
    stage.settle()


@pytest.mark.parametrize("service", ["dynamodb", "s3", "sqs", "stepfunctions", "events", "secretsmanager"])
@pytest.mark.parametrize("begins_after", size([0, 10], sample=[10]))
def test_an_hour_without_an_aws_service_heals_by_itself(service, begins_after):
    stage = Stage("keys", "max_in_flight = 2")
    for number in range(3):
        stage.create(f"mark{number}", "long " * 500)
    stage.clock.run_for(begins_after)
    stage.outside.hook = lambda call: "fail_before" if call.service == service else None
    stage.clock.run_for(HOUR)
    stage.outside.hook = None

    stage.settle()
    assert [job.status for job in stage.jobs()] == ["succeeded"] * 3


@pytest.mark.parametrize(("kind", "longest_on_day_one"), [("webhook", 360 / 2), ("keys", 900 + 60)])
def test_a_job_that_was_given_up_is_looked_at_for_seven_days_ever_less_often(kind, longest_on_day_one):
    stage = Stage(kind)
    stage.skips_idle_sweeps = SAMPLED
    stage.provider.duration_seconds = 10**9
    stage.create("mark1", max_polls=1)
    stage.reaches("mark1", "gave_up")
    since = stage.clock.now()
    stage.clock.run_for(9 * DAY)

    looks = [request.time - since for request in stage.provider.received("poll")]
    gaps = {later: later - earlier for earlier, later in pairwise(looks)}
    assert max(gap for at, gap in gaps.items() if at <= DAY) <= longest_on_day_one + 1
    later_gaps = [gap for at, gap in gaps.items() if at > DAY + longest_on_day_one]
    assert later_gaps == sorted(later_gaps)
    assert 10 < len(later_gaps) < 30
    assert limits.LOOK_DAYS * DAY <= looks[-1] < 8 * DAY
    assert (stage.job_of("mark1").status, stage.job_of("mark1").attempt.polls) == ("gave_up", 1)


@pytest.mark.parametrize(
    ("kind", "lifetime", "seconds"), [("webhook", 360, 20 * HOUR), ("keys", None, 6 * DAY)]
)
def test_a_late_result_is_saved_before_it_expires(kind, lifetime, seconds):
    stage = Stage(kind)
    stage.skips_idle_sweeps = SAMPLED
    stage.provider.webhooks = "off"
    stage.provider.duration_seconds, stage.provider.result_lifetime_seconds = seconds, lifetime
    stage.create("mark1", deadline_seconds=1800)

    assert stage.clock.run_until(lambda: stage.job_of("mark1").terminal, 7 * DAY)
    stage.settle()
    assert [moment.status for moment in stage.job_of("mark1").timeline[-2:]] == ["gave_up", "succeeded"]


def unconfirmed(kind):
    stage = Stage(kind)
    stage.provider.duration_seconds = 2000
    stage.provider.inject("submit", Drop())
    stage.provider.inject("list", Canned(503), times=5)
    stage.create("mark1")
    assert stage.reaches("mark1", "unconfirmed")
    return stage


@pytest.mark.parametrize("kind", ["webhook", "list"])
def test_a_late_id_settles_an_unconfirmed_job(kind):
    stage = unconfirmed(kind)
    stage.settle()

    job = stage.job_of("mark1")
    assert (job.status, [job.provider_job_id]) == ("succeeded", stage.charges_of("mark1"))
    assert (job.second_charges, stage.metrics["SecondCharge"]) == ((), 0)


@pytest.mark.parametrize(("choice", "status"), [("resubmit", "succeeded"), ("abandon", "failed")])
def test_a_late_id_after_a_persons_choice_is_recorded_once_as_a_second_charge(choice, status):
    stage = unconfirmed("webhook")
    (first,) = stage.charges_of("mark1")
    stage.provider.duration_seconds = 20
    stage.act("mark1", "resolve", **{choice: True})
    stage.settle()
    stage.provider.send_webhook(first)
    stage.settle()

    job = stage.job_of("mark1")
    assert (job.status, stage.metrics["SecondCharge"]) == (status, 1)
    assert [(charge.attempt, charge.provider_job_id) for charge in job.second_charges] == [(1, first)]


@pytest.mark.parametrize(
    ("broken_polls", "statuses"),
    [(limits.FAILED_POLLS - 1, ["succeeded"]), (limits.FAILED_POLLS, ["gave_up", "succeeded"])],
)
def test_polls_that_lambda_keeps_breaking_count_as_failed_polls_and_need_no_sweeper(broken_polls, statuses):
    stage = Stage("nothing")
    stage.create("mark1")
    stage.reaches("mark1", "running")
    crashes = iter(["crash_before"] * broken_polls * (limits.POLL_RETRIES + 1))
    stage.outside.hook = lambda call: next(crashes, None) if call.function == "poll" else None

    stage.settle()
    assert next(crashes, None) is None
    assert [moment.status for moment in stage.job_of("mark1").timeline[3:]] == statuses
    assert len(stage.ledger) == 1


def test_a_sweep_that_meets_a_passing_error_still_queues_what_is_due():
    stage = Stage("nothing")
    stage.create("mark1", max_polls=1)
    stage.reaches("mark1", "gave_up")
    errors = {}

    def first_call_of_each_sweep_fails(call):
        minute = stage.clock.now() // limits.SWEEP_SECONDS
        return "fail_before" if call.function == "sweep" and errors.setdefault(minute, call) is call else None

    stage.outside.hook = first_call_of_each_sweep_fails
    stage.clock.run_for(600)
    assert (stage.job_of("mark1").status, len(errors) > 1) == ("succeeded", True)


def test_a_job_that_its_webhook_finds_is_saved_although_every_later_chore_dies():
    stage = unconfirmed("webhook")

    def die_once_the_job_is_found(call):
        is_found = stage.job_of("mark1").status != "unconfirmed"
        return "crash_after" if call.function == "reconcile" and is_found else None

    stage.outside.hook = die_once_the_job_is_found
    stage.clock.run_for(2300)
    assert (stage.job_of("mark1").status, len(stage.ledger)) == ("succeeded", 1)
