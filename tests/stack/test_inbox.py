"""Files put in the inbox bucket."""

import hashlib
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import eventually
from tests.stack.driver import SELFIE

pytestmark = pytest.mark.emulator


def event(stack, key, version, bucket=None):
    """Returns a new object's event as AWS writes it, since moto's own events differ."""
    detail = {
        "bucket": {"name": bucket or stack.settings.inbox_bucket},
        "object": {
            "key": key,
            "size": 1,
            "etag": "0" * 32,
            "version-id": version,
            "sequencer": "00617F08299329D189",
        },
        "reason": "PutObject",
    }
    return {"version": "0", "source": "aws.s3", "detail-type": "Object Created", "detail": detail}


def deliver(stack, *bodies):
    records = [
        {"messageId": str(number), "body": json.dumps(body), "attributes": {"ApproximateReceiveCount": "1"}}
        for number, body in enumerate(bodies)
    ]
    return stack.functions.invoke("inbox", {"Records": records})["batchItemFailures"]


def finished_job(stack, key):
    return stack.until({"id": stack.report(key)["job_id"]}, "succeeded")


def test_repeated_events_and_the_same_bytes_give_one_job_and_new_bytes_another(deploy):
    stack, key = deploy(SELFIE), "inbox/colors/my a+b %2B é.jpg"
    record = event(stack, key, stack.put_file(key, b"first"))
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: deliver(stack, record), range(2))) == [[], []]
    job = finished_job(stack, key)
    assert deliver(stack, record, event(stack, key, stack.put_file(key, b"first"))) == []
    assert job["output"]["input_sha256"] == hashlib.sha256(b"first").hexdigest()
    assert (len(stack.jobs()), len(stack.executions()), len(stack.provider.ledger)) == (1, 1, 1)
    assert stack.provider.ledger[0].body["lang"] == "en"

    stack.put_file(key, b"second")
    eventually(lambda: len(stack.jobs("status=succeeded")) == 2)
    assert len(stack.provider.ledger) == 2


def test_each_link_pins_the_version_that_made_its_job(deploy):
    stack, key = deploy(SELFIE.replace("interval_seconds = 3", "max_in_flight = 1")), "inbox/colors/a.jpg"
    contents = [b"one", b"two", b"three"]
    for content in contents:
        stack.put_file(key, content)
    eventually(lambda: len(stack.jobs("status=succeeded")) == 3)
    seen = {stack.get(job)["output"]["input_sha256"] for job in stack.jobs()}
    assert seen == {hashlib.sha256(content).hexdigest() for content in contents}


def test_long_names_that_differ_only_at_the_end_get_valid_and_distinct_executions(deploy):
    stack = deploy(SELFIE)
    keys = [f"inbox/colors/a b/é{'x' * 190}{last}" for last in "12"]
    for key in keys:
        stack.put_file(key, b"same")
    ids = [finished_job(stack, key)["id"] for key in keys]
    names = {execution["name"] for execution in stack.executions()}
    assert sorted(name.partition("-")[0] for name in names) == sorted(ids)
    assert all(re.fullmatch(r"[\w-]{1,80}", name, re.ASCII) for name in names)
    assert all(len(name) <= 80 and name.replace("_", "").replace("-", "").isalnum() for name in names)
    assert len(stack.provider.ledger) == 2


def test_results_uploads_and_folders_start_nothing(deploy):
    stack = deploy(SELFIE)
    own = event(stack, "results/job1/out.mp4", "v1", stack.settings.results_bucket)
    keys = ("results/job1/out.mp4", "uploads/x/y", "inbox/colors/")
    assert deliver(stack, own, *(event(stack, key, stack.put_file(key, b"x")) for key in keys)) == []
    assert (stack.jobs(), stack.stored("results")) == ([], [])


@pytest.mark.parametrize(
    ("key", "data", "code", "words"),
    [
        ("inbox/colours/a.jpg", b"x", "unknown_preset", "It has: colors"),
        ("inbox/a.jpg", b"x", "no_preset", "inbox/<preset>/"),
        ("inbox/colors/trip/.DS_Store", b"x", "system_file", "starts no job"),
        ("inbox/colors/._a.jpg", b"x", "system_file", "starts no job"),
        ("inbox/colors/README.txt", b"x", "unsupported_upload_type", "text/plain"),
        ("inbox/colors/a.jpg.part", b"x", "unsupported_upload_type", "image/jpeg"),
        ("inbox/colors/a.jpg", b"", "empty_upload", "empty"),
        ("inbox/colors/a.jpg", b"x" * 11, "upload_too_large", "10 bytes"),
    ],
)
def test_a_file_that_cannot_become_a_job_leaves_its_reason(deploy, key, data, code, words):
    stack = deploy(SELFIE + "[uploads]\nmax_bytes = 10")
    stack.put_file(key, data)
    error = stack.report(key)["error"]
    assert error["code"] == code
    assert words in error["message"]
    assert (stack.jobs(), stack.stored("inbox")) == ([], [key])


def test_a_message_that_keeps_failing_spares_its_neighbours_and_ends_in_the_dead_letter_queue(deploy):
    stack = deploy(SELFIE, speed=1000)
    broken = {"detail-type": "Object Created", "detail": {}}
    assert deliver(stack, {"detail-type": "Object Tags Added"}, broken) == [{"itemIdentifier": "1"}]
    sqs = stack.aws.client("sqs")
    sqs.send_message(QueueUrl=stack.queues["inbox"], MessageBody=json.dumps(broken))
    eventually(lambda: sqs.receive_message(QueueUrl=stack.queues["inbox-dead"]).get("Messages"))
