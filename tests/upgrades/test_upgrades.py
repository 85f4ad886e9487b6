"""What earlier releases stored, and left running, opens whole and finishes under today's code."""

import base64
import dataclasses
import itertools
import json
from decimal import Decimal
from pathlib import Path
from typing import get_args

import msgspec
import pytest
from msgspec.structs import replace

from payonce.chores import retention
from payonce.config.model import Cap, Caps
from payonce.core.job import Status, Timing
from payonce.core.outcomes import Credentials, Prepared
from payonce.core.pacing.plan import next_poll_age
from payonce.core.request import JobRequest
from payonce.homes.schema import FORMAT
from payonce.jobs.create import create_job
from payonce.store import records
from payonce.store.durations import recall, remember
from payonce.store.usage import CapReached
from tests.pacing.trained import plan_for
from tests.world import World
from tests.world.states import Execution
from tests.world.world import configure

FIXTURES = [Path(__file__).with_name(f"format-{number}.json") for number in range(1, FORMAT + 1)]
# These fields are worked out at each read, so they are not part of what was stored.
ADVICE = ("next_poll_after_seconds", "eta_seconds")


@pytest.fixture(params=FIXTURES, ids=lambda path: path.stem)
def stored(request):
    return json.loads(request.param.read_text())


@pytest.fixture
def world(stored):
    world = World(stored["config"])
    world.clock.spend(stored["now"] - world.clock.now())
    world.api_key = stored["api_key"]
    for item in stored["items"]:
        world.dynamodb.put_item(TableName="world", Item=item)
    for file in stored["objects"]:
        ids, world.s3._ids = world.s3._ids, iter([file["version"]])
        world.s3.put_object(Bucket=file["bucket"], Key=file["key"], Body=base64.b64decode(file["base64"]))
        world.s3._ids = ids
    for name, jobs in stored["provider_jobs"].items():
        simulator = world.simulators[name]
        for job in jobs:
            # The simulator's ids are seeded, so a later job could otherwise get this one again.
            simulator.dialect.new_id()
            simulator.dialect.new_id = lambda job=job: job["id"]
            again = Prepared(
                simulator.url + job["path"], job["body"], job["key"] or "", keyed=bool(job["key"])
            )
            world.services.provider(name).send(again, None, Credentials(simulator.api_key))
            del simulator.dialect.new_id
    # On AWS an execution keeps the definition that it started with, and calls the new functions.
    world.states._definition = stored["definition"]
    for file in stored["executions"]:
        execution = world.states.executions[file["name"]] = world.states.running[file["name"]] = Execution(
            **file
        )
        if not execution.token:
            world.clock.after(0, lambda execution=execution: world.states._run(execution))
    return world


def test_the_fixture_has_every_status_and_every_resting_state(stored):
    assert {view["status"] for view in stored["views"]} == set(get_args(Status))
    assert {it["state"] for it in stored["executions"]} >= {
        "Submit",
        "WaitToSubmit",
        "Wait",
        "Save",
        "Follow",
    }


def without_retired_fields(record):
    """Returns the record without two retired fields.

    They only told the write that stored them to pause the provider, and were never shown.
    """
    return {name: value for name, value in record.items() if name not in ("pauses_provider", "pause_cause")}


def test_every_job_reads_as_it_did_and_loses_no_field(stored, world):
    for before in stored["views"]:
        now = world.request("GET", f"/v1/jobs/{before['id']}").json
        assert {name: now[name] for name in before if name not in ADVICE} == {
            name: value for name, value in before.items() if name not in ADVICE
        }
    for item in (item for item in stored["items"] if item["sk"]["S"] == "job"):
        written = json.loads(item["job"]["S"], object_hook=without_retired_fields)
        assert (
            json.loads(records.encode(replace(world.job(written["id"]), foreign=None))).items()
            >= written.items()
        )
    assert len(world.request("GET", "/v1/jobs?limit=100").json["jobs"]) == len(stored["views"])


def test_keys_still_find_their_jobs(stored, world):
    body = {"provider": "sume", "input": {"model": "m", "prompt": "a fox"}}
    ids = {view["key"]: view["id"] for view in stored["views"]}
    for key in ("failed", "erased", "submitting"):
        reply = world.post_job(key, body)
        assert (reply.status, reply.json["id"]) == (200, ids[key])


def test_nothing_is_outdated_until_its_preset_is_edited(stored, world):
    def outdated():
        asked = [{"job_id": view["id"]} for view in stored["views"]]
        plans = world.request("POST", "/v1/plans", {"jobs": asked}).json["plans"]
        return {plan["job_id"] for plan in plans if plan.get("outdated")}

    assert outdated() == set()
    world.config = configure(stored["config"].replace('"m", image_url', '"newer", image_url'))
    world.functions.deploy()
    edited = (
        view
        for view in stored["views"]
        if view["preset"] in ("animate", "shot", "casting") and not view.get("is_step")
    )
    assert outdated() == {view["id"] for view in edited} != set()


def test_every_job_in_flight_finishes_and_none_is_paid_again(stored, world):
    paid = sum(len(simulator.ledger) for simulator in world.simulators.values())
    world.clock.run_for(2 * 3600)
    final = {"failed": "failed", "canceled": "canceled", "unconfirmed": "unconfirmed"}
    assert {job.key: job.status for job in map(world.job, (it["id"] for it in stored["views"]))} == {
        view["key"]: final.get(view["status"], "succeeded") for view in stored["views"]
    }
    unsent = sum(view["status"] == "queued" or bool(view.get("resubmit_at")) for view in stored["views"])
    unsent += sum(step["job_id"] is None for view in stored["views"] for step in view.get("steps") or ())
    assert sum(len(simulator.ledger) for simulator in world.simulators.values()) == paid + unsent
    assert {it.status for it in world.states.executions.values()} == {"SUCCEEDED"}
    assert world.states.executions["a-follower"].output["status"] == "succeeded"


def test_what_was_learned_about_durations_is_kept_and_added_to(stored, world):
    item = next(item for item in stored["items"] if "history" in item)
    pace, written = item["pk"]["S"].removeprefix("durations#"), json.loads(item["history"]["S"])
    table = world.services.table
    learned = {name: written[name] for name in ("jobs", "recent", "durations", "blind_jobs", "webhook_share")}
    assert json.loads(msgspec.json.encode(recall(table, pace))).items() >= learned.items()
    remember(table, Timing(pace=pace, began_at=stored["now"], after=18, by=21), stored["now"])
    history = recall(table, pace)
    assert len(history.intervals) == written["jobs"] + 1
    assert next_poll_age(plan_for(history), 0) == pytest.approx(21, abs=2)


def test_an_item_from_a_newer_release_is_refused_and_left_alone(stored, world):
    item = next(item for item in stored["items"] if item.get("status") == {"S": "gave_up"})
    newer = item | {"format": {"N": str(FORMAT + 1)}}
    world.dynamodb.put_item(TableName="world", Item=newer)
    assert world.request("POST", f"/v1/jobs/{item['pk']['S'].removeprefix('job#')}/resume").status == 503
    assert world.dynamodb.items[item["pk"]["S"], "job"] == newer


def test_only_jobs_are_written_in_the_new_format():
    world = World("[providers.sume]")
    world.post_job("new", {"provider": "sume", "input": {"model": "m", "prompt": "new"}})
    world.clock.run_for(60)

    formats = {(sk == "job", item["format"]["N"]) for (_, sk), item in world.dynamodb.items.items()}
    assert formats == {(True, "3"), (False, "1")}


def test_fields_that_a_newer_release_added_survive_our_writes(stored, world):
    item = next(item for item in stored["items"] if item.get("status") == {"S": "gave_up"})
    job, key = json.loads(item["job"]["S"]), (item["pk"]["S"], "job")
    job |= {"tags": {"scene": "4"}, "handle": job["handle"] | {"region": "eu"}}
    job["timeline"][0].append("a newer detail")
    world.dynamodb.put_item(
        TableName="world", Item=item | {"job": {"S": json.dumps(job)}, "shard": {"N": "7"}}
    )
    world.clock.run_for(3600)

    now = world.dynamodb.items[key]
    written = json.loads(now["job"]["S"])
    assert (written["status"], now["shard"]) == ("succeeded", {"N": "7"})
    assert (written["tags"], written["handle"], written["timeline"][0]) == (
        job["tags"],
        job["handle"],
        job["timeline"][0],
    )


def test_stored_jobs_show_their_requests_and_can_be_searched(stored, world):
    for before in stored["views"]:
        job = world.request("GET", f"/v1/jobs/{before['id']}").json
        assert (job["request"] is None, job["tags"]) == (before["erased"], before.get("tags", {}))
    found = {it["key"]: it["summary"] for it in world.request("GET", "/v1/jobs?q=FOX").json["jobs"]}
    assert (found["failed"], "erased" in found) == ("a fox · model=m", False)


@pytest.mark.parametrize("stored", FIXTURES[:1], indirect=True)
def test_earlier_spend_is_one_unsplit_line_that_counts_toward_a_monthly_cap(stored, world):
    world.post_job("new", {"provider": "sume", "input": {"model": "m", "prompt": "new"}})
    world.clock.run_for(2 * 3600)
    days = world.request("GET", "/v1/usage").json["usage"]
    attempts, usd = sum(it["jobs"] for it in days), sum(Decimal(it["usd"]) for it in days)

    new, earlier = world.request("GET", "/v1/spend?by=provider").json["rows"]

    paid = world.simulators["sume"].ledger[-1].usd
    assert (new["group"], new["attempts"], new["stated_usd"]) == ({"provider": "sume"}, 1, paid)
    assert (earlier["unsplit"], earlier["attempts"]) == (True, attempts - 1)
    assert Decimal(earlier["estimated_usd"]) == usd - Decimal(paid)
    assert earlier["unknown"] == sum(it["jobs"] for it in days if it["provider"] == "luma") > 0

    world.clock.spend(86_400)
    caps = Caps(deployment=Cap(jobs_per_month=attempts + 1))
    services = dataclasses.replace(world.services, config=replace(world.config, caps=caps))
    request = JobRequest(provider="sume", input={"model": "m"})
    create_job(services, "admin", "last", request)
    with pytest.raises(CapReached):
        create_job(services, "admin", "one too many", request)


def expiring(world):
    """Returns the keys of the jobs and providers' ids that DynamoDB would delete by itself."""
    items = world.dynamodb.items.items()
    return {pk for (pk, sk), item in items if sk in ("job", "owner") and "expires_at" in item}


@pytest.mark.parametrize("stored", FIXTURES[:2], indirect=True)  # Later formats have no time to live.
def test_the_first_sweep_takes_the_time_to_live_off_jobs_and_their_providers_ids(stored, world):
    assert {pk.partition("#")[0] for pk in expiring(world)} == {"job", "provider_job"}
    world.clock.run_for(61)
    assert expiring(world) == set()

    world.clock.spend(400 * 86_400)
    world.clock.run_for(120)
    succeeded = next(view for view in stored["views"] if view["key"] == "succeeded")
    assert world.request("GET", f"/v1/jobs/{succeeded['id']}").json["metadata"] == succeeded["metadata"]


@pytest.mark.parametrize("stored", FIXTURES[:2], indirect=True)
def test_taking_it_off_goes_oldest_first_survives_kills_and_catches_a_late_write(stored, world, monkeypatch):
    monkeypatch.setattr(retention, "_JOBS_A_PAGE", 2)
    ages = {f"job#{job.id}": job.created_at for job in world.jobs()}
    left, calls = [ages[pk] for pk in expiring(world) if pk in ages], itertools.count(1)
    oldest = min((pk for pk in expiring(world) if pk in ages), key=ages.get)
    as_released = world.dynamodb.items[oldest, "job"]

    def kill_often(call):
        if "retention" not in str(call.event):
            return None
        still = sorted(ages[pk] for pk in expiring(world) if pk in ages)
        assert still == sorted(left)[len(left) - len(still) :]
        return "crash_after" if next(calls) % 9 == 0 else None

    world.outside.hook = kill_often
    world.clock.run_for(1200)
    assert (expiring(world), world.functions.bugs, next(calls) > 27) == (set(), [], True)

    world.outside.hook = None
    # A function that had not been replaced yet writes the item back as it was.
    world.dynamodb.put_item(TableName="world", Item=as_released)
    world.clock.run_for(3700)
    assert expiring(world) == set()
