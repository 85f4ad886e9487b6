"""What once left a job stuck, a file unreported or a link dead."""

import json

import pytest
from msgspec.structs import replace

from payonce.homes.aws.secrets import provider_secret_name
from payonce_tools.simulator import Canned, Drop
from tests.faults.stage import Stage, id_of
from tests.sizes import size
from tests.world import World
from tests.world.calls import aws_error

HOUR, DAY = 3600, 86_400


@pytest.mark.parametrize(
    "code",
    ["ResourceNotFoundException", "InvalidRequestException", "AccessDeniedException", "DecryptionFailure"],
)
def test_a_secret_that_cannot_be_read_pauses_its_provider_and_says_how_to_set_it(code, monkeypatch):
    stage = Stage("nothing", "max_in_flight = 1")

    class Unreadable(dict):
        def __contains__(self, name):
            raise aws_error(code)

    with monkeypatch.context() as patch:
        patch.setattr(stage.secrets, "values", Unreadable())
        stage.create("mark1")
        stage.create("mark2")
        stage.clock.run_for(size(DAY, sample=3 * 3600))
    (provider,) = stage.request("GET", "/v1/providers").json["providers"]
    assert "payonce secrets set luma" in provider["paused"]
    assert (provider["in_flight"], stage.provider.requests) == (0, [])
    # Each trial of the paused provider takes one execution.
    assert len(stage.states.executions) <= 5 + size(DAY, sample=3 * 3600) // 300

    stage.settle()
    assert [job.status for job in stage.jobs()] == ["succeeded", "succeeded"]


def test_with_no_slots_a_job_waits_for_a_missing_secret_too():
    stage = Stage("nothing")
    name = provider_secret_name(stage.settings.secret_prefix, "luma")
    key = stage.secrets.values.pop(name)
    stage.create("mark1")
    stage.clock.run_for(HOUR)
    job = stage.job_of("mark1")
    assert (job.status, job.error.code, stage.provider.requests) == ("queued", "no_provider_key", [])

    stage.secrets.values[name] = key
    stage.settle()
    assert (stage.job_of("mark1").status, len(stage.provider.ledger)) == ("succeeded", 1)


def deploy_again(world, config):
    """Deploys again with another payonce.toml, and the same table."""
    world.config = config
    world.functions.deploy()


def test_the_jobs_of_a_removed_provider_can_be_canceled_and_go_on_when_it_is_back():
    world = World("[providers.sume]\nmax_in_flight = 2\nwebhooks = false")
    config, body = world.config, {"provider": "sume", "input": {"model": "m", "prompt": "a fox"}}
    world.provider.duration_seconds = 900
    running = world.post_job("running", body).json["id"]
    world.clock.run_for(5)
    world.provider.inject("submit", Drop())
    in_doubt, canceled, waiting = (world.post_job(key, body).json["id"] for key in "abc")
    assert world.clock.run_until(lambda: len(world.provider.ledger) == 2, 60)
    deploy_again(world, replace(config, providers={}))

    assert world.request("POST", f"/v1/jobs/{canceled}/cancel").json["cancel"] == "confirmed"
    refused = world.request("POST", f"/v1/jobs/{running}/cancel").json
    assert (refused["cancel"], "put it back" in refused["cancel_reason"]) == ("refused", True)
    world.clock.run_for(600)
    assert (world.job(running).error.code, world.job(in_doubt).status) == ("unknown_provider", "unconfirmed")
    assert world.functions.bugs == []

    deploy_again(world, config)
    world.clock.run_for(2 * HOUR)
    assert [world.job(it).status for it in (running, in_doubt, waiting)] == ["succeeded"] * 3
    assert len(world.provider.ledger) == 3


def at_each_call_of_the_clean_up(request_for, meanwhile):
    """Runs `meanwhile` during each call that cleans up after a failed job with a file.

    Each call gets a new stage, which is yielded with what `meanwhile` returned.
    """
    for place in range(40):
        stage = Stage("keys")
        stage.provider.inject("submit", Canned(400))
        request_for(stage)
        calls = []

        def hook(call, stage=stage, calls=calls, place=place):
            if call.function == "reconcile" and (calls.append(call) or len(calls) == place + 1):
                stage.provider.inject("submit", Canned(429, headers={"Retry-After": "90"}))
                calls[-1] = meanwhile(stage)

        stage.outside.hook = hook
        stage.settle()
        if len(calls) <= place:
            return
        yield stage, calls[place]


def upload(stage):
    stage.post_job("mark1", stage.with_photo("mark1"))


def inbox_file(stage):
    stage.put_file("inbox/photo/mark1.jpg", b"a photo", "image/jpeg")


@pytest.mark.parametrize("request_for", [upload, inbox_file])
def test_a_retry_during_the_clean_up_gets_its_file_or_is_refused(request_for):
    def retry(stage):
        stage.auditor.asked_to_pay["mark1"].add(2)
        return stage.request("POST", f"/v1/jobs/{stage.job_of('mark1').id}/retry")

    outcomes = set()
    for stage, reply in at_each_call_of_the_clean_up(request_for, retry):
        outcomes.add((reply.json.get("code"), stage.job_of("mark1").status, len(stage.provider.ledger)))
        assert list(stage.s3.keys("inbox")) == []
    assert outcomes == {(None, "succeeded", 1), ("request_gone", "failed", 0)}


def test_a_new_job_during_the_clean_up_of_its_upload_keeps_the_file():
    def second_job(stage):
        return stage.post_job("mark2", stage.with_photo("mark2"))

    runs = at_each_call_of_the_clean_up(upload, second_job)
    assert {(reply.status, stage.job_of("mark2").status) for stage, reply in runs} == {(202, "succeeded")}


def deny_heads(stage, monkeypatch, *, seconds):
    head, until = stage.s3.head_object, stage.clock.now() + seconds

    def deny(**arguments):
        if stage.clock.now() < until:
            raise aws_error("403", status=403)
        return head(**arguments)

    monkeypatch.setattr(stage.s3, "head_object", deny)


def report(stage, key):
    return json.loads(stage.s3.read("results", f"reports/{key}.json").data)


FILES = {"inbox/photo/mark1.jpg": b"a photo", "batches/text/rows.csv": b"prompt\nmark1\n"}


@pytest.mark.parametrize("key", FILES)
@pytest.mark.parametrize("seconds", [5, 15 * 60])
def test_a_file_that_storage_denies_for_a_while_is_taken_in(key, seconds, monkeypatch):
    stage = Stage("keys")
    deny_heads(stage, monkeypatch, seconds=seconds)
    stage.put_file(key, FILES[key], "image/jpeg")
    stage.settle()
    assert (report(stage, key)["accepted"], len(stage.provider.ledger)) == (True, 1)


@pytest.mark.parametrize("key", FILES)
@pytest.mark.parametrize("denied", ["head_object", "get_object"])
def test_a_file_that_storage_denies_for_good_is_reported(key, denied, monkeypatch):
    stage = Stage("keys")

    def deny(**arguments):
        raise aws_error("AccessDenied", status=403)

    monkeypatch.setattr(stage.s3, denied, deny)
    stage.put_file(key, FILES[key])
    stage.clock.run_for(12 * HOUR)
    told = report(stage, key)
    assert (told["accepted"], told["error"]["code"]) == (False, "file_unreadable")
    assert (stage.metrics["FileRejected"], stage.provider.ledger) == (1, [])


def test_a_late_event_for_an_erased_file_brings_no_report_back():
    stage, events = Stage("keys"), []
    stage.outside.hook = lambda call: events.append(call.event) if call.function == "inbox" else None
    inbox_file(stage)
    stage.settle()
    stage.request("DELETE", f"/v1/jobs/{stage.job_of('mark1').id}")
    stage.invoke("inbox", events[0])
    stage.settle()
    assert list(stage.s3.keys("results")) == []


def test_a_deleted_versions_report_does_not_replace_a_later_ones():
    stage, key = Stage("keys"), "inbox/photo/mark1.jpg"
    inbox = stage.services.home.inbox
    stage.put_file(key, b"the wrong photo")
    inbox.delete(inbox.versions(key))
    inbox_file(stage)
    stage.settle()
    assert (report(stage, key)["accepted"], stage.metrics["FileRejected"]) == (True, 1)


def test_a_reused_key_does_not_meet_its_old_executions_name():
    stage = Stage("nothing")
    stage.create("mark1")
    stage.settle()
    assert stage.expire("mark1")
    stage.post_job("mark1", stage.begin_elsewhere("mark1", by="id"))
    stage.clock.run_for(60)
    assert [it.status for it in stage.job(id_of("mark1")).timeline] == ["running", "succeeded"]
    # Step Functions allows 80 characters, and the watch's number needs room to grow.
    assert max(map(len, stage.states.executions)) <= 80 - 5
