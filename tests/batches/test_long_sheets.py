"""A sheet is taken in whole, however its function's runs end."""

import itertools

import pytest

from payonce.core import limits
from tests.batches.watcher import Watcher
from tests.samples.sheets import ONE_SLOT, STUDIO
from tests.sizes import size
from tests.world import World

pytestmark = pytest.mark.timeout(900)

FAULTS = ["crash_before", "crash_after", "fail_after", "repeat"]


def one_job_at_a_time():
    """Returns a world with one slot and long jobs, so that few of them run while a sheet is taken in."""
    world = World(ONE_SLOT)
    world.provider.duration_seconds = 1200
    return world


def numbered(rows):
    return "prompt\n" + "".join(f"shot {number}\n" for number in range(rows))


def assert_whole(world, found, rows):
    assert found["counts"] == {"rows": rows, "new": rows, "existing": 0, "left": 0}
    in_line = sorted(world.jobs(), key=lambda job: job.attempt.queued_at)
    assert [job.id for job in in_line] == [row["job_id"] for row in found["rows"]]


def test_the_longest_sheet_is_taken_in_whole_although_the_function_is_cut_off_again_and_again(monkeypatch):
    monkeypatch.setattr(limits, "BATCH_ROWS", size(limits.BATCH_ROWS, sample=500))
    world = one_job_at_a_time()
    # The sample has nearly as many cuts in fewer rows, so each falls soon after a save, to repeat little.
    watcher = Watcher(world, cut_every=size(2_503, sample=161))

    found = world.take_sheet("shots.csv", numbered(limits.BATCH_ROWS))

    assert_whole(world, found, limits.BATCH_ROWS)
    assert watcher.cuts > limits.QUEUES["inbox"].receives
    assert watcher.calls < 5.2 * limits.BATCH_ROWS
    assert [charge.body["prompt"] for charge in world.provider.ledger[:2]] == ["shot 0", "shot 1"]


def slow_inbox(world, seconds, download_seconds=0):
    watcher = Watcher(world)

    def hook(call):
        if call.function == "inbox":
            world.clock.spend(seconds + (download_seconds if call.operation == "get_object" else 0))
        return watcher(call)

    world.outside.hook = hook
    return watcher


def test_a_sheet_that_needs_more_runs_than_lambda_allows_hops_is_taken_in_whole():
    world = one_job_at_a_time()
    for number in range(200):
        world.put_file(f"batches/clip/{number}.png", b"photo %d" % number)
    watcher = slow_inbox(world, 2)

    found = world.take_sheet("shots.csv", "prompt,image\n" + "".join(f"a,{it}.png\n" for it in range(200)))

    assert_whole(world, found, 200)
    assert world.meter.invocations["inbox"] - 200 > 16 > watcher.hops
    assert watcher.copies == 200


def test_a_sheet_too_slow_for_every_run_that_it_can_have_is_reported_and_can_be_continued():
    world = one_job_at_a_time()
    # With less of each run left for rows, fewer of them use up every run.
    rows, download_seconds = size((1600, 0), sample=(200, 220))
    watcher = slow_inbox(world, 3.5, download_seconds)

    found = world.take_sheet("shots.csv", numbered(rows))

    assert (found["status"], found["error"]["code"]) == ("stopped", "batch_too_slow")
    assert watcher.hops < 16
    assert found["counts"]["new"] == len(world.jobs())
    assert world.take_sheet("shots.csv", numbered(rows))["counts"]["new"] == found["counts"]["left"]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_at_any_call_still_gives_one_charge_a_row(fault):
    key = "batches/clip/shots.csv"
    # In the sample, the faults take turns, so that each call still meets one of them.
    in_turns = itertools.count(FAULTS.index(fault), len(FAULTS))
    for broken in size(itertools.count(), sample=in_turns):
        world, calls = World(STUDIO), itertools.count()
        world.provider.duration_seconds = 1
        world.outside.hook = lambda call, calls=calls, broken=broken: (
            fault if call.function == "inbox" and next(calls) == broken else None
        )
        world.put_file("batches/clip/a.png", b"photo")
        world.put_file(key, b"prompt,image\nrain,a.png\nrain,a.png\nsnow,\n")

        assert world.final_report(key)["counts"] == {"rows": 3, "new": 3, "existing": 0, "left": 0}, broken
        assert len(world.final_ledger()) == 3, broken
        if next(calls) <= broken:
            break
    assert broken > 20
