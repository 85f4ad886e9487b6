"""Many invocations at once, on the model with DynamoDB's conflicts and limits."""

import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from payonce.core import shares
from payonce.core.request import JobRequest
from payonce.homes.interfaces import ConditionFailed, Delete, Key
from payonce.jobs.create import create_job
from payonce.store import slots, uploads
from tests.faults.load import UPLOAD_ID, UPLOAD_KEY, Load, broken, config, run_in
from tests.sizes import size
from tests.world import World
from tests.world.crowd import crowd
from tests.world.world import configure

pytestmark = pytest.mark.timeout(900)


def part(jobs):
    """Scales a number down in the sample, so that a load and the limits it must cross shrink together."""
    return size(jobs, sample=jobs // 4)


@pytest.fixture(autouse=True)
def _limits_in_proportion(monkeypatch):
    monkeypatch.setattr(slots, "MOST_IN_THE_SET", part(slots.MOST_IN_THE_SET))


def sharded_items(world):
    return [key for key, item in world.dynamodb.items.items() if "sharded" in item or key[0] == "shards"]


def reconfigure(world, load):
    world.config = configure(config(load))
    world.functions.deploy()


@given(
    st.lists(st.integers(-50, 200), min_size=1, max_size=8),
    st.integers(0, 1000),
    st.randoms(note_method_calls=False),
)
def test_writers_with_readings_of_any_age_never_pass_the_limit_together(used, most, dice):
    start, readings = sum(used), [list(used)]
    for _ in range(60):
        place, amount = dice.randrange(len(used)), dice.randint(-20, 60)
        seen = dice.choice(readings)
        if amount < 0 or (sum(seen) <= most and used[place] + amount <= shares.ceilings(seen, most)[place]):
            used[place] += amount
        readings.append(list(used))
        assert sum(used) <= max(most, start)


@given(st.lists(st.integers(-50, 200), min_size=1, max_size=8), st.integers(0, 300), st.integers(1, 300))
def test_all_the_room_that_is_left_can_be_had(used, left, need):
    room = [most - it for most, it in zip(shares.ceilings(used, sum(used) + left), used, strict=True)]

    taken = shares.pieces(room, need, range(len(used)), len(used))

    assert (taken is not None) == (need <= left)
    assert taken is None or (sum(taken.values()) == need and all(it <= room[at] for at, it in taken.items()))


def test_a_burst_gets_no_error_and_exactly_what_the_caps_and_slots_allow():
    load = Load(part(200), slots=part(120), cap_jobs=part(150))
    with crowd(config(load)) as world:
        result = run_in(world, load)
        (month,) = world.request("GET", "/v1/spend").json["rows"]

    assert (result.accepted, result.capped, result.errors, broken(load, result)) == (
        load.cap_jobs,
        load.jobs - load.cap_jobs,
        0,
        [],
    )
    assert (result.peak_in_flight, result.last_sent_seconds < 30) == (load.slots, True)
    assert (month["jobs"], month["stated_usd"], month["unsplit"]) == (
        load.cap_jobs,
        f"{load.cap_jobs / 5:.2f}",
        False,
    )


def test_a_burst_that_uses_up_a_counters_reads_gets_no_error(monkeypatch):
    """This runs a share of 1,000 creates, against the same share of DynamoDB's limit."""
    monkeypatch.setattr("tests.world.crowd.READ_UNITS_PER_SECOND", part(600))
    load = Load(part(200), cap_jobs=part(120), drain=False)
    with crowd(config(load)) as world:
        result = run_in(world, load)
    assert (result.accepted, result.capped, result.errors, result.throttles > 0) == (
        part(120),
        part(80),
        0,
        True,
    )


def test_a_burst_that_shares_one_upload_does_not_queue_for_it_and_lets_it_go():
    load = Load(size(60, sample=40), job_seconds=1, one_upload=True)
    with crowd(config(load)) as world:
        result = run_in(world, load)
        guards = [pk for pk, sk in world.dynamodb.items if sk == "guard"]
        assert (result.accepted, broken(load, result), len(guards) > 5) == (load.jobs, [], True)

        for job in world.jobs():
            assert UPLOAD_KEY in world.s3.keys("inbox")
            world.request("DELETE", f"/v1/jobs/{job.id}")
        assert list(world.s3.keys("inbox")) == []


@pytest.mark.parametrize(
    "order",
    [
        "shard look take condemn",
        "look shard take condemn",
        "condemn shard take",
        "shard condemn take",
        "shard expire look take condemn",
    ],
)
def test_a_file_is_never_both_taken_and_condemned_whenever_its_guard_is_sharded(order):
    world = World(config(Load(1)))
    world.put_file(UPLOAD_KEY, b"a logo", "image/png")
    svc = world._services()
    version, guard = svc.home.inbox.head(UPLOAD_KEY).version, Key(f"upload#{UPLOAD_KEY}", "guard")
    body = JobRequest("sume", {"model": "m", "image_url": "{{logo}}"}, files={"logo": UPLOAD_ID})
    seen = []

    def look():
        seen.append(uploads.changes(svc.table, UPLOAD_KEY))

    def condemn():
        look()
        uploads.condemn(svc.table, [version], seen[0])

    steps = {
        "look": look,
        "condemn": condemn,
        "shard": lambda: svc.shards.shard(guard, 2**40),
        "expire": lambda: svc.table.write(Delete(guard)),
        "take": lambda: create_job(svc, "admin", "key", body),
    }
    *first, last = order.split()
    for name in first:
        steps[name]()
    with pytest.raises((ConditionFailed, uploads.FileLetGo)):
        steps[last]()


def test_a_small_deployment_has_no_shards():
    load = Load(30, per_second=2, slots=20, cap_jobs=100)
    with crowd(config(load)) as world:
        assert (broken(load, run_in(world, load)), sharded_items(world)) == ([], [])


def test_jobs_under_further_index_keys_are_listed_counted_and_sent_in_order():
    load = Load(60, slots=2, job_seconds=1000, drain=False)
    with crowd(config(load)) as world:
        run_in(world, load)
        world.clock.run_for(5)
        queued = world.request("GET", "/v1/jobs?status=queued&limit=100").json["jobs"]
        own = world.request("GET", "/v1/jobs?status=queued&owner=admin&limit=100").json["jobs"]
        (line,) = world.request("GET", "/v1/providers").json["providers"]
        assert sum(it.sharded for it in world.jobs()) > 20
        assert (len(queued), own, line["queued"], line["in_flight"]) == (58, queued, 58, 2)

        world.provider.finish()
        world.clock.run_for(600)

        sent = [charge.body["prompt"] for charge in world.provider.ledger[2:]]
        assert sorted(sent) == sorted(it["key"] for it in queued[-2:])


def test_jobs_that_end_together_share_no_index_key_and_are_all_listed():
    load = Load(size(200, sample=80))
    with crowd(config(load)) as world:
        run_in(world, load)
        keys = Counter(it["status"]["S"] for it in world.dynamodb.items.values() if "status" in it)
        assert max(keys.values()) < load.jobs / 4
        for scope in ("", "&owner=admin"):
            first = world.request("GET", f"/v1/jobs?status=succeeded&limit={load.jobs // 2}{scope}").json
            rest = f"/v1/jobs?status=succeeded&limit={load.jobs // 2}{scope}&cursor={first['next_cursor']}"
            listed = first["jobs"] + world.request("GET", rest).json["jobs"]
            assert len({it["id"] for it in listed}) == load.jobs


def test_the_sweeper_reads_the_further_keys_too():
    load = Load(size(60, sample=25))
    with crowd(config(load)) as world:
        lost = ("send_message", "start_execution")
        world.outside.hook = lambda call: (
            "fail_before" if call.operation in lost and call.function != "reconcile" else None
        )

        result = run_in(world, load)
        world.clock.run_for(120)

        assert (broken(load, result), any(it.notices for it in world.jobs())) == ([], False)
        assert any(it.sharded for it in world.jobs())


@pytest.mark.parametrize(
    "lowered",
    [Load(part(40), slots=part(110)), Load(part(40), slots=3), Load(part(40), slots=500, cap_jobs=part(130))],
)
def test_limits_that_are_lowered_under_load_hold_at_once(lowered):
    first = Load(part(130), slots=500, job_seconds=1000, drain=False)
    with crowd(config(first)) as world:
        run_in(world, first)
        world.clock.run_for(5)
        reconfigure(world, lowered)

        for number in range(lowered.jobs):
            world.post_job(f"more {number}", {"provider": "sume", "input": {"model": "m", "prompt": "p"}})
        world.clock.run_for(70)

        assert len(world.provider.ledger) == first.jobs


def test_under_load_and_faults_nothing_is_paid_twice_or_counted_wrongly():
    load, dice = Load(part(150), slots=part(110), cap_jobs=1000), random.Random(1)
    faults = ("crash_before", "crash_after", "fail_before", "fail_after", "repeat")
    with crowd(config(load)) as world:
        world.outside.hook = lambda call: dice.choice(faults) if dice.random() < 0.02 else None
        run_in(world, load)
        world.clock.run_for(600)
        world.outside.hook = None

        jobs, (usage,) = world.jobs(), world.request("GET", "/v1/usage").json["usage"]
        assert {it.status for it in jobs} == {"succeeded"}
        assert (len(world.provider.ledger), usage["jobs"], float(usage["usd"])) == (
            len(jobs),
            len(jobs),
            len(jobs) / 5,
        )
        assert world.provider.peak_unfinished <= load.slots
        assert world.request("GET", "/v1/providers").json["providers"][0]["in_flight"] == 0
