"""APIs whose reply is the result. Charges are counted in the provider's ledger."""

import errno
import hashlib
import os
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest

from payonce.core import limits
from payonce.core.errors import Stalled, TransientError
from payonce.jobs import lost_ids, stored_replies
from payonce.jobs.view import saved_files
from payonce.providers.engine import Provider
from payonce_tools.simulator import Canned, Drop, Simulator, Truncate
from tests.homes.laptop import Laptop
from tests.stack.driver import on_both_homes
from tests.world import World
from tests.world.world import configure

OPENAI = "[providers.openai]"
IMAGE = {"provider": "openai", "input": {"prompt": "a fox"}}
OWN = '[providers.own.submit]\npath = "/speech"\nanswers_at_once = true\n'


def run(world, seconds=900, key="key", input=None):
    (name,) = world.simulators
    job = world.post_job(key, {"provider": name, "input": input or {"prompt": "a fox"}}).json
    world.clock.run_for(seconds)
    assert not world.functions.bugs
    return world.job(job["id"])


def outcome(services, provider, job):
    """Returns the status and the number of charges. A success must have saved the provider's own file."""
    if job.status == "succeeded":
        (file,) = saved_files(services, job, with_links=False)
        data = b"".join(services.home.results.read(file.key))
        assert hashlib.sha256(data).hexdigest() == provider.result_of().sha256
    return job.status, len(provider.ledger)


@on_both_homes
def test_an_image_is_saved_and_erased_with_its_reply(deploy):
    stack = deploy(OPENAI)
    job = stack.until(stack.submit(IMAGE), "succeeded")
    (charge,), (file,) = stack.provider.ledger, job["files"]
    assert (file["name"], stack.read_result(file["key"])) == ("image-1.jpg", stack.provider.result_of().data)
    assert job["provider_job_id"] == charge.provider_job_id
    assert job["output"]["data"] == [{"b64_json": "[saved as file 1]"}]
    assert any("/reply-" in key for key in stack.stored("results"))
    stack.call("DELETE", f"/v1/jobs/{job['id']}").raise_for_status()
    assert stack.stored("results") == []


def test_on_aws_a_fault_at_any_call_loses_only_a_reply_that_was_not_yet_stored():
    config = configure(OPENAI)

    def play(place=None, fault=None):
        world, calls = World(config), []

        def hook(call):
            if call.function in ("submit", "poll", "save"):
                calls.append(call)
                return fault if len(calls) - 1 == place else None
            return None

        world.outside.hook = hook
        return outcome(world.services, world.provider, run(world, 480)), calls

    calls = play()[1]
    send = next(at for at, call in enumerate(calls) if call.service == "provider")
    claim, store = send - 1, send + 1
    assert calls[store].operation == "put_object"
    expected = {
        (claim, "crash_after"): ("unconfirmed", 0),
        (send, "crash_before"): ("unconfirmed", 0),
        (send, "fail_before"): ("unconfirmed", 0),
        (send, "crash_after"): ("unconfirmed", 1),
        (send, "fail_after"): ("unconfirmed", 1),
        (store, "crash_before"): ("unconfirmed", 1),
    }
    for place in (at for at, call in enumerate(calls) if not call.is_read):
        for fault in ("crash_before", "crash_after", "fail_before", "fail_after"):
            assert play(place, fault)[0] == expected.get((place, fault), ("succeeded", 1)), (place, fault)


def test_a_bug_in_submit_after_the_reply_is_stored_calls_for_no_person(monkeypatch):
    world, read, bugs = World(OPENAI), Provider.outcome_of, [ZeroDivisionError()]

    def read_badly(*arguments):
        if bugs:
            raise bugs.pop()
        return read(*arguments)

    monkeypatch.setattr(Provider, "outcome_of", read_badly)
    world.post_job("key", IMAGE)
    world.clock.run_for(600)
    (job,) = world.jobs()
    assert (len(world.functions.bugs), outcome(world.services, world.provider, job)) == (1, ("succeeded", 1))
    assert "unconfirmed" not in [it.status for it in job.timeline]


class Died(BaseException):
    pass


@pytest.mark.parametrize(
    ("owner", "step", "dies_after", "expected"),
    [
        (Provider, "prepare", True, ("succeeded", 1)),
        (Provider, "send", False, ("unconfirmed", 0)),
        (stored_replies, "write", False, ("unconfirmed", 1)),
        (stored_replies, "write", True, ("succeeded", 1)),
        (lost_ids, "record_answer", True, ("succeeded", 1)),
        (stored_replies, "read", True, ("succeeded", 1)),
    ],
)
def test_on_one_machine_a_death_loses_only_a_reply_that_was_not_yet_stored(
    tmp_path, monkeypatch, owner, step, dies_after, expected
):
    provider, usual, deaths = Simulator("openai"), getattr(owner, step), []

    def die(*arguments, **options):
        deaths.append(usual(*arguments, **options) if dies_after else None)
        raise Died

    first = Laptop(tmp_path / "data", provider, monkeypatch)
    with closing(first.home), monkeypatch.context() as patch, suppress(Died):
        first.post()
        patch.setattr(owner, step, die)
        first.run(5)
    second = Laptop(tmp_path / "data", provider, monkeypatch)
    with closing(second.home):
        second.run(20)
        assert (len(deaths), outcome(second.host.services, provider, second.job())) == (1, expected)


def test_a_full_disk_is_waited_out_with_the_reply_in_hand(tmp_path, monkeypatch):
    laptop, write, troubles = (
        Laptop(tmp_path / "data", Simulator("openai"), monkeypatch),
        stored_replies.write,
        [1],
    )

    def full_once(*arguments):
        if troubles and troubles.pop():
            raise Stalled("disk_full", "The disk is full.")
        return write(*arguments)

    monkeypatch.setattr(stored_replies, "write", full_once)
    with closing(laptop.home):
        laptop.post()
        laptop.run(5)
        assert (troubles, outcome(laptop.host.services, laptop.provider, laptop.job())) == (
            [],
            ("succeeded", 1),
        )


@pytest.mark.parametrize(("outage", "status"), [(60, "succeeded"), (400, "unconfirmed")])
def test_on_aws_a_reply_is_held_through_an_outage_for_as_long_as_the_function_lives(
    monkeypatch, outage, status
):
    world = World(OPENAI)
    bucket, ends_at = type(world.services.home.results), world.clock.now() + outage

    def write(self, key, *arguments, write=bucket.write):
        if "/reply-" in key and world.clock.now() < ends_at:
            raise TransientError("S3 is unavailable.")
        write(self, key, *arguments)

    monkeypatch.setattr(bucket, "write", write)
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=world.clock.spend))
    assert outcome(world.services, world.provider, run(world)) == (status, 1)


def test_a_disk_that_fails_for_a_moment_does_not_cost_the_reply(tmp_path, monkeypatch):
    laptop, errors = Laptop(tmp_path / "data", Simulator("openai"), monkeypatch), [errno.EIO]

    def rename(source, target, rename=os.replace):
        if "reply-" in str(target) and errors:
            raise OSError(errors.pop(), "Input/output error")
        rename(source, target)

    monkeypatch.setattr(os, "replace", rename)
    with closing(laptop.home):
        laptop.post()
        laptop.run(5)
        assert not errors
        assert outcome(laptop.host.services, laptop.provider, laptop.job()) == ("succeeded", 1)


def test_the_slowest_answer_fits_in_the_function_and_the_lease_outlasts_it():
    world, left = World(OPENAI), []
    serve = world.provider.transport

    def slowly(request):
        left.extend([request.seconds, world.jobs()[0].attempt.claim.until - world.clock.now()])
        world.clock.spend(request.seconds - 1)
        return serve(request)

    world.provider.transport = slowly
    assert outcome(world.services, world.provider, run(world)) == ("succeeded", 1)
    assert left[0] == limits.ANSWER_HTTP_SECONDS
    assert left[1] > world.config.function_seconds("submit") == limits.ANSWERING_SUBMIT_SECONDS


@pytest.mark.parametrize(
    "fault",
    [
        Drop(),
        Truncate(),
        Canned(502, after_work=True),
        Canned(200, "<html>Hello</html>", after_work=True),
        Canned(200, {"data": []}, after_work=True),
        Canned(202, {"data": [{"url": "https://cdn.example/soon.png"}]}, after_work=True),
    ],
    ids=repr,
)
def test_a_reply_without_a_result_is_neither_a_success_nor_sent_again(fault):
    world = World(OPENAI)
    world.provider.inject("submit", fault)
    assert outcome(world.services, world.provider, run(world)) == ("unconfirmed", 1)


def test_a_stored_reply_is_taken_up_once_the_description_is_mended():
    world = World(OWN + 'files = "audio.url"')
    world.config = configure(OWN + 'files = "adio.url"')
    world.functions.deploy()
    job = run(world)
    assert job.status == "unconfirmed"
    world.config = configure(OWN + 'files = "audio.url"')
    world.functions.deploy()
    world.clock.run_for(900)
    assert outcome(world.services, world.provider, world.job(job.id)) == ("succeeded", 1)


@pytest.mark.parametrize("crash", [None, "crash_after"])
def test_a_refusal_inside_a_200_is_not_taken_for_the_next_requests_reply(crash):
    world, crashes = World(OWN + 'files = "url"\nbusy = "code == `429`"'), [crash]
    world.provider.inject("submit", Canned(200, {"code": 429}))
    world.outside.hook = lambda call: (
        crashes.pop() if crashes and call.operation == "put_object" and world.provider.requests else None
    )
    assert (outcome(world.services, world.provider, run(world)), crashes) == (("succeeded", 1), [])


def test_the_reply_may_be_the_file_and_is_sent_again_under_an_honoured_key():
    world = World(OWN + 'is_file = true\nidempotency_header = "Idempotency-Key"\ncost = "header(\'x-cost\')"')
    world.provider.inject("submit", Drop())
    job = run(world)
    assert (outcome(world.services, world.provider, job), job.attempt.cost_usd) == (("succeeded", 1), "0.40")
    assert saved_files(world.services, job, with_links=False)[0].name == "audio-1.wav"


def test_a_failure_that_is_charged_for_is_a_failed_job_with_its_cost():
    world = World(OWN + 'output = "report"\nfailed_when = "ok == `false`"\ncost = "usd"')
    world.provider.inject("submit", Canned(200, {"ok": False, "error": "No face.", "usd": 0.1}))
    job = run(world)
    assert (job.status, job.error.message, job.attempt.cost_usd) == ("failed", "No face.", "0.10")


def test_two_answers_with_one_id_are_both_kept_and_the_key_is_not():
    world = World(OWN + 'output = "report"\nid = "id"')
    world.provider.inject("submit", Canned(200, {"id": "same", "report": world.provider.api_key}), times=2)
    assert [run(world, 30, key).status for key in "ab"] == ["succeeded"] * 2
    stored = b"".join(world.s3.read("results", key).data for key in world.s3.keys("results"))
    assert world.provider.api_key.encode() not in stored


@pytest.mark.parametrize(
    ("word", "status", "code"),
    [("[no-funds]", "queued", "insufficient_quota"), ("[fail]", "failed", "moderation_blocked")],
)
def test_openais_refusals_are_unpaid(word, status, code):
    world = World(OPENAI)
    job = run(world, 30, input={"prompt": word})
    assert (job.status, job.error.code, world.provider.ledger) == (status, code, [])
