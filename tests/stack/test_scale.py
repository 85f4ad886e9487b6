"""What grows with the table and with polls, counted rather than timed."""

import json

from bench.cost.runs import one_more_poll
from bench.latency.scale import reads
from payonce.core import limits
from tests.sizes import size
from tests.world import World


def test_gets_lists_and_sweeps_read_the_same_however_many_jobs_have_finished():
    assert reads(100) == reads(size(1000, sample=200))


def test_a_poll_is_three_transitions_and_two_dynamodb_calls():
    poll = one_more_poll(longer_by=size(600, sample=120))
    assert (poll.transitions, poll.invocations, poll.dynamodb_calls) == (3, 1, 2)
    assert poll.other_calls < 0.05  # The secret is read once a minute, for all jobs together.


def test_a_page_of_jobs_with_large_metadata_fits_a_lambda_reply_and_loses_none():
    world, keys = World("[providers.sume]"), [f"k{number}" for number in range(20)]
    for key in keys:
        world.post_job(key, {"provider": "sume", "input": {}, "metadata": {"quotes": '"' * 100_000}})
    listed, cursor = [], ""
    while cursor is not None:
        page = world.request("GET", f"/v1/jobs?cursor={cursor}").json
        assert len(json.dumps(json.dumps(page))) < 6 * limits.MB
        listed, cursor = listed + [job["key"] for job in page["jobs"]], page["next_cursor"]
    assert listed == keys[::-1]
    assert world.request("POST", "/v1/jobs/lookup", {"keys": keys}).json["code"] == "reply_too_large"


def test_the_sweeper_takes_unfinished_jobs_before_older_housekeeping():
    world, body = World("[providers.sume]"), {"provider": "sume", "input": {"model": "m"}}
    world.clock.run_for(61)  # A deployment's first sweep has one chore, to apply its retention.
    world.outside.hook = lambda call: "crash_before" if call.function == "reconcile" else None
    ended = world.post_job("ended", body | {"callback_url": "https://app.example.com/hook"}).json["id"]
    world.clock.run_for(300)
    world.provider.duration_seconds = 10**6
    unfinished = world.post_job("unfinished", body | {"max_polls": 1}).json["id"]
    world.clock.run_for(300)
    calls = []
    world.outside.hook = calls.append
    world.invoke("sweep", {})
    assert [json.loads(it["MessageBody"])["id"] for it in calls[-1].arguments["Entries"]] == [
        unfinished,
        ended,
    ]
