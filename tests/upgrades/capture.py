"""Writes the fixture for a new storage format: python -m tests.upgrades.capture. It never overwrites one."""

import base64
import json
from pathlib import Path

from payonce.homes.schema import FORMAT
from payonce_tools.simulator import Canned, Drop
from tests.world import World

CONFIG = """
[providers.sume]
estimate_usd = "0.50"
[providers.luma]
[providers.runway]
max_in_flight = 1

[presets.animate]
provider = "sume"
input = { model = "m", image_url = "{{file_url}}" }

[presets.thumb]
provider = "luma"
input = { model = "m", prompt = "a fox" }
fallback = "still"
on_unconfirmed = { resubmit_after_seconds = 600 }
[presets.still]
provider = "sume"
input = { model = "m", prompt = "a fox" }

[presets.casting]
steps = [
  { name = "still", preset = "still", takes = 2 },
  { name = "clip", preset = "animate", params = { file_url = "{{still.file}}" } },
]

[presets.shot]
steps = [
  { name = "still", preset = "still" },
  { name = "clip", preset = "animate", params = { file_url = "{{still.file}}" } },
]
"""
SUME = {"provider": "sume", "input": {"model": "m", "prompt": "a fox"}}
LUMA = {"provider": "luma", "input": {"model": "m", "prompt": "a fox"}}
RUNWAY = {"provider": "runway", "endpoint": "text_to_video", "input": {"model": "m", "promptText": "a fox"}}
LONG = 10**6


def fill(world):
    """Leaves jobs in every status, and executions in every state that they can be found in.

    Each job's key says which it is.
    """
    sume, luma, runway = (world.simulators[name] for name in ("sume", "luma", "runway"))

    def run(key, body, seconds=5):
        job_id = world.post_job(key, body).json["id"]
        world.clock.run_for(seconds)
        return job_id

    for number in range(25):  # These are enough for the jobs after them to have a learned plan.
        world.post_job(f"lesson-{number}", SUME)
    world.clock.run_for(120)
    for pk, sk in [key for key in world.dynamodb.items if key[0].startswith(("job#", "provider_job#"))]:
        world.dynamodb.delete_item(TableName="world", Key={"pk": {"S": pk}, "sk": {"S": sk}})
    for key in world.s3.keys("results"):
        world.s3.delete_objects(
            Bucket="results",
            Delete={"Objects": [{"Key": key, "VersionId": world.s3.read("results", key).id}]},
        )
    sume.books.jobs.clear()

    large = {"input": {"model": "m", "prompt": "long " * 500}, "metadata": {"note": "long " * 500}}
    run("succeeded", SUME | large, 60)
    first, second = world.job(run("picked-twice", {"preset": "casting"}, 60)).chain.job_ids
    for take, replaces in ((first, None), (second, first)):
        assert world.act(take, "pick", replaces=replaces).status == 200
        world.clock.run_for(60)
    erased = run("erased", SUME, 60)
    world.request("DELETE", f"/v1/jobs/{erased}")
    world.put_file("batches/still/shots.csv", b"key\nintro\n")
    world.clock.run_for(60)
    withdrawn = world.post_job("comes-back", {"preset": "still"}).json["id"]
    world.request("POST", "/v1/jobs/withdraw", {"jobs": [withdrawn]})
    run("comes-back", {"preset": "still", "if_outdated": "redo"}, 60)
    sume.inject("submit", Canned(400, {"error": {"code": "invalid_request", "message": "No."}}), times=2)
    run("failed", SUME)
    retried = run("retried", SUME)
    sume.duration_seconds = runway.duration_seconds = LONG
    world.request("POST", f"/v1/jobs/{retried}/retry")
    world.request("POST", f"/v1/jobs/{run('canceled', SUME)}/cancel")
    run("gave_up", SUME | {"deadline_seconds": 5}, 30)
    luma.inject("submit", Drop())
    run("unconfirmed", LUMA, 30)
    run("running", SUME | {"callback_url": "https://app.invalid/hook"})
    world.put_file("inbox/animate/a.jpg", b"a photo")
    run("holds-the-slot", RUNWAY)
    run("waits-for-a-slot", RUNWAY)
    world.start_execution("a-follower", {"idempotency_key": "waits-for-a-slot", **RUNWAY})
    world.start_execution("a-watcher", {"idempotency_key": "started-directly", **SUME})
    world.clock.run_for(5)
    run("chain", {"preset": "shot", "tags": {"scene": "4"}})
    luma.inject("submit", Canned(402))
    run("fell-back", {"preset": "thumb"})
    world.request("POST", "/v1/providers/luma/continue")
    luma.inject("submit", Drop())
    run("awaits-a-resubmit", {"preset": "thumb"}, 10)
    conflicts = iter(["conflict"] * 3)  # Each conflict is at the write's last item, which is the day's usage.
    world.outside.hook = lambda call: next(conflicts, None) if "transact" in call.operation else None
    assert world.job(run("sharded", SUME)).sharded
    sume.inject("submit", Canned(429, {"error": {"code": "queue_full"}}, {"Retry-After": "600"}))
    run("queued-while-busy", SUME)

    def crashing(function, when):
        world.outside.hook = lambda call: "crash_before" if call.function == function and when(call) else None

    crashing("submit", lambda call: "provider_job#" in str(call.arguments))
    run("submitting", SUME, 10)
    crashing("save", lambda call: True)
    luma.duration_seconds = 0
    run("saving", LUMA, 5)
    world.outside.hook = None
    world.post_job("not-started", SUME)


def snapshot(world):
    submits = {
        name: [
            {"id": job.id, "path": job.request.path, "key": job.key, "body": job.request.body.decode()}
            for job in simulator.books.jobs.values()
        ]
        for name, simulator in world.simulators.items()
    }
    objects = [
        {"bucket": bucket, "key": key, "version": stored.id, "base64": base64.b64encode(stored.data).decode()}
        for bucket in ("inbox", "results")
        for key in world.s3.keys(bucket)
        # Saved videos and images are left out, since no code reads them again.
        if not (key.startswith("results/") and key.endswith((".mp4", ".jpg")))
        for stored in [world.s3.read(bucket, key)]
    ]
    executions = [
        {field: getattr(execution, field) for field in ("name", "input", "state", "data", "token")}
        for execution in world.states.running.values()
    ]
    return {
        "config": CONFIG,
        "now": world.clock.now(),
        "api_key": world.api_key,
        "items": list(world.dynamodb.items.values()),
        "objects": objects,
        "definition": world.states._definition,
        "executions": executions,
        "provider_jobs": submits,
        "views": [world.request("GET", f"/v1/jobs/{job.id}").json for job in world.jobs()],
    }


def main():
    world = World(CONFIG)
    fill(world)
    sections = [
        f'"{name}": [\n' + ",\n".join(map(json.dumps, value)) + "\n]"
        if isinstance(value, list)
        else f'"{name}": {json.dumps(value)}'
        for name, value in snapshot(world).items()
    ]
    with Path(__file__).with_name(f"format-{FORMAT}.json").open("x") as fixture:
        fixture.write("{\n" + ",\n".join(sections) + "\n}\n")


if __name__ == "__main__":
    main()
