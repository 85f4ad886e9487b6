import random
from itertools import count, pairwise
from types import SimpleNamespace

import pytest

from payonce.homes import retries
from tests.faults.stage import Stage
from tests.sizes import size
from tests.world import World

CAPPED = "[providers.sume]\n[caps.deployment]\njobs_per_day = 10"
VIDEO = {"provider": "sume", "input": {"prompt": "a fox"}}
# These two are too large for the job's item, so each is kept in S3.
LONG_INPUT = {"provider": "sume", "input": {"prompt": "long " * 500}}
LONG_METADATA = VIDEO | {"metadata": {"note": "long " * 500}}


def test_200_jobs_share_3_slots_through_crashes_and_each_is_charged_once_oldest_first():
    stage, dice, crashes = Stage("keys", "max_in_flight = 3"), random.Random(1), []

    def sometimes_crash(call):
        if dice.random() < 0.05:
            crashes.append(call.function)
            return dice.choice(["crash_before", "crash_after"])
        return None

    stage.outside.hook = sometimes_crash
    marks = [f"mark{number}" for number in range(size(200, sample=40))]
    for mark in marks:
        stage.create(mark)
    stage.settle()

    assert {"api", "reconcile", "submit", "poll", "save", "sweep"} <= set(crashes)
    assert (stage.provider.peak_unfinished, len(stage.provider.ledger)) == (3, len(marks))
    assert {job.status for job in stage.jobs()} == {"succeeded"}
    assert stage.auditor.given_slots == marks


def test_a_freed_slot_is_refilled_within_seconds():
    stage = Stage("everything", "max_in_flight = 1", index_lag=0.5)
    for number in range(5):
        stage.create(f"mark{number}")
    stage.settle()

    jobs = list(stage.provider.books.jobs.values())
    assert max(later.created_at - job.ends_at for job, later in pairwise(jobs)) < 2


def test_waiting_for_a_slot_costs_a_job_nothing():
    def aws_calls(waiting, hours):
        stage = Stage("keys", "max_in_flight = 1\nattention_slot_seconds = 86400")
        stage.provider.duration_seconds = 10**6
        for number in range(1 + waiting):
            stage.create(f"mark{number}")
        stage.clock.run_for(hours * 3600)
        assert (len(stage.states.executions), sum(job.attempt.waiting for job in stage.jobs())) == (
            1,
            waiting,
        )
        return stage.meter.aws_calls

    def for_each_more_job(hours):
        return (aws_calls(51, hours) - aws_calls(1, hours)) / 50

    assert for_each_more_job(hours=size(6, sample=1)) == pytest.approx(for_each_more_job(hours=0.1), abs=0.1)


def test_50_requests_that_overlap_and_conflict_get_exactly_the_10_of_the_cap():
    world, statuses, held_up = World(CAPPED), [], set()

    def post(number):
        statuses.append(world.post_job(str(number), VIDEO).status)

    def race(call):
        """Lets the next request in just before this one writes, and then gives this one a conflict.

        The requests race in groups of ten.
        """
        if str(call) != "api: dynamodb.transact_write_items":
            return None
        if (number := int(call.event["headers"]["idempotency-key"])) in held_up:
            return None
        held_up.add(number)
        if (number + 1) % 10:
            post(number + 1)
        return "conflict"

    post("999")  # With this extra job, the cap is reached in the middle of a race.
    world.outside.hook = race
    for first in range(0, 50, 10):
        post(first)
    world.clock.run_for(300)

    assert (len(held_up), statuses.count(202), statuses.count(429)) == (50, 10, 41)
    assert len(world.provider.ledger) == 10


@pytest.mark.parametrize(("conflicts", "status", "code"), [(3, 202, None), (1000, 503, "try_again")])
def test_a_conflict_is_tried_again_and_never_reported_as_a_cap(conflicts, status, code, monkeypatch):
    world, faults = World(CAPPED), iter(["conflict"] * conflicts)
    monkeypatch.setattr(retries, "time", SimpleNamespace(sleep=world.clock.spend))
    world.outside.hook = lambda call: next(faults, None) if call.operation == "transact_write_items" else None

    reply = world.post_job("key", VIDEO)

    assert (reply.status, reply.json.get("code"), world.metrics["CapReached"]) == (status, code, 0)


@pytest.mark.parametrize("body", [LONG_INPUT, LONG_METADATA])
@pytest.mark.parametrize(
    ("cap", "taken"),
    [
        ("[caps.deployment]\njobs_per_day = 2", 2),
        ("[caps.owner]\nusd_per_day = 1.5", 3),
        ("[caps.owner]\njobs_per_day = 0", 0),
    ],
)
def test_a_large_request_that_a_cap_refuses_leaves_no_record(cap, taken, body):
    world = World(f"[providers.sume]\nestimate_usd = 0.5\n{cap}")

    statuses = [world.post_job(str(number), body).status for number in range(taken + 2)]

    assert statuses == [202] * taken + [429] * 2
    recorded = {key.split("/")[1] for key in world.s3.keys("results", "records/")}
    assert recorded == {job.id for job in world.jobs()}
    assert world.metrics["CapReached"] == 2


@pytest.mark.parametrize("calls_before", range(1, 5))
def test_two_large_requests_with_one_key_share_the_last_place_under_a_cap(calls_before):
    world, calls, statuses = World("[providers.sume]\n[caps.deployment]\njobs_per_day = 1"), count(), []

    def let_the_other_in(call):
        if next(calls) == calls_before:
            statuses.append(world.post_job("key", LONG_INPUT).status)

    world.outside.hook = let_the_other_in
    statuses.append(world.post_job("key", LONG_INPUT).status)
    world.clock.run_for(300)

    assert (statuses, world.metrics["CapReached"]) == ([202, 200], 0)
    assert ([job.status for job in world.jobs()], len(world.provider.ledger)) == (["succeeded"], 1)


def test_conflicts_on_every_kind_of_write_leak_no_slot_and_lose_no_spend():
    stage, dice = Stage("nothing", "max_in_flight = 2"), random.Random(1)
    stage.outside.hook = lambda call: (
        "conflict" if call.service == "dynamodb" and not call.is_read and dice.random() < 0.25 else None
    )
    for number in range(20):
        stage.create(f"mark{number}")
    stage.settle()

    assert [job.status for job in stage.jobs()] == ["succeeded"] * 20
