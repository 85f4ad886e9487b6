import pytest

from payonce.core import limits
from payonce.core.outcomes import Handle, Reading, SlowDown, Unreadable
from payonce.core.rules import upkeep, watching
from payonce.core.rules.due import DAY, Policy, due_work, look_interval
from tests.rules.jobs import EVERY_STATUS, NOW, failed, gave_up, queued, read, running, succeeded, unconfirmed

UNFINISHED = Reading("running")
POLICY = Policy(attention_slot_seconds=3600, result_lifetime=360, can_look_up=False, job_days=90)


def poll(job, seen=UNFINISHED, now=NOW, **overrides):
    arguments = {
        "execution": job.watch.execution,
        "number": job.watch.polls + 1,
        "output": None,
        "links": None,
    }
    return watching.record_poll(job, now, seen=seen, wait=5, **(arguments | overrides))


def test_a_finished_job_is_not_succeeded_until_its_files_are_saved():
    job = read(running(), "succeeded")
    assert (job.status, job.at_provider, "save" in due_work(job, POLICY)) == ("running", False, True)


def test_the_real_cost_replaces_the_estimate_and_an_unknown_one_leaves_it():
    assert failed().attempt.reservation.settled_micros == 100_000
    assert (succeeded().attempt.cost_usd, succeeded().attempt.reservation.settled_micros) == (None, 500_000)


@pytest.mark.parametrize("status", ["succeeded", "failed", "canceled"])
@pytest.mark.parametrize("state", ["running", "succeeded", "failed", "canceled", "expired"])
def test_no_reading_changes_an_ending(status, state):
    assert read(EVERY_STATUS[status], state) == EVERY_STATUS[status]


def test_a_reading_of_another_attempts_job_changes_nothing():
    assert (
        watching.record_reading(running(), NOW, handle=Handle("earlier"), reading=Reading("failed"))
        == running()
    )


def test_a_poll_counts_once_and_only_for_the_watcher():
    job = poll(running())
    assert job.attempt.polls == 1
    assert poll(job, number=1) == poll(job, execution="another") == job


@pytest.mark.parametrize("seen", [Reading("running"), SlowDown()])
def test_the_cap_and_the_deadline_give_up_and_never_fail(seen):
    capped, late = poll(poll(poll(running(), seen), seen), seen), poll(running(), seen, NOW + 600)
    assert [(it.status, it.error.code) for it in (capped, late)] == [
        ("gave_up", "poll_cap"),
        ("gave_up", "deadline"),
    ]


def test_only_failed_polls_in_a_row_give_up():
    job, broken = running().with_request(max_polls=100), Unreadable("auth", "401")
    for seen in [
        *[broken] * (limits.FAILED_POLLS - 1),
        Reading("running"),
        *[broken] * (limits.FAILED_POLLS - 1),
    ]:
        job = poll(job, seen)
    assert (job.status, poll(job, broken).error.code) == ("running", "provider_auth")


def test_a_dead_execution_gives_up_a_paid_job_and_hands_an_unsent_one_on():
    paid, unsent = (
        watching.execution_ended(job, NOW, execution=job.watch.execution, how="failed")
        for job in (running(), queued())
    )
    assert (paid.status, unsent.status, unsent.watch.number) == ("gave_up", "queued", 2)


def test_time_away_moves_the_deadline_by_just_that_much():
    job = running()
    assert upkeep.discount_absence(job, job.watch.next_step_at + 1) == job
    assert upkeep.discount_absence(job, job.watch.next_step_at + DAY).attempt.deadline_at == NOW + 600 + DAY


@pytest.mark.parametrize("status", EVERY_STATUS)
def test_an_active_job_is_checked_on_and_any_other_is_announced(status):
    job = EVERY_STATUS[status]
    assert ("check" in due_work(job, POLICY), "announce" in due_work(job, POLICY)) == (
        job.active,
        not job.active,
    )


def test_a_job_is_looked_at_again_only_where_a_look_could_find_something():
    assert "look" in due_work(gave_up(), POLICY)
    assert "look" not in due_work(unconfirmed(), POLICY)
    assert "look" in due_work(unconfirmed(), POLICY._replace(can_look_up=True))


@pytest.mark.parametrize("waited", [0, 600, 7200, DAY - 1])
@pytest.mark.parametrize("lifetime", [360, 3600, DAY])
def test_on_the_first_day_no_result_can_expire_between_two_looks(waited, lifetime):
    assert look_interval(waited, lifetime) + limits.SWEEP_SECONDS <= lifetime / 2


@pytest.mark.parametrize(
    ("seen", "now", "no_news"),
    [
        (Reading("running", "rendering", progress=0.5), NOW, True),
        (SlowDown(), NOW, True),
        (Reading("running", kept={"region": "eu"}), NOW, False),
        (Reading("failed"), NOW, False),
        (UNFINISHED, NOW + 600, False),
    ],
)
def test_a_poll_is_news_if_it_finds_more_than_progress_or_gives_up(seen, now, no_news):
    assert watching.is_no_news(running(), poll(running(), seen, now)) == no_news
