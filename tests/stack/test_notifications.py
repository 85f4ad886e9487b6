"""Telling the user's system: EventBridge events and signed callbacks."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests
from standardwebhooks import Webhook, WebhookVerificationError

from payonce.chores.notices import retry_delay
from payonce.core import limits
from payonce.core.errors import TransientError
from payonce_tools.simulator import Canned, Drop
from tests.harness import eventually
from tests.stack.driver import ANALYSIS, POLLED_SUME, SELFIE, VIDEO, on_both_homes
from tests.world import World


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.calls.append((dict(self.headers), self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.answers.pop(0) if server.answers else 204)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.calls, server.answers, server.url = [], [], f"http://127.0.0.1:{server.server_port}/hook"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def listen(stack):
    """Subscribes as a user would, and gives a function that returns the next event."""
    sqs, events, name = stack.aws.client("sqs"), stack.aws.client("events"), f"{stack.name}-listener"
    url = sqs.create_queue(QueueName=name)["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    events.put_rule(
        Name=name, EventPattern=json.dumps({"source": ["payonce"], "detail": {"deployment": [stack.name]}})
    )
    events.put_targets(Rule=name, Targets=[{"Id": "queue", "Arn": arn}])
    seen = set()

    def fresh():
        for message in sqs.receive_message(QueueUrl=url).get("Messages", []):
            event = json.loads(message["Body"])
            if event["detail"]["id"] not in seen:
                seen.add(event["detail"]["id"])
                return event
        return None

    return lambda: eventually(fresh)


def verifier(stack, **options):
    return Webhook(stack.call("GET", "/v1/callback-secret", **options).json()["secret"])


@on_both_homes
def test_a_callback_is_signed_for_its_owner_and_retried_under_one_id(deploy, receiver):
    stack = deploy(POLLED_SUME)
    acme, receiver.answers = stack.new_key("acme"), [500, 302]
    job = stack.submit(
        {**VIDEO, "callback_url": receiver.url, "metadata": {"order": 7}}, key="order-7", token=acme
    )
    eventually(lambda: len(receiver.calls) >= 3)
    assert len({headers["webhook-id"] for headers, _ in receiver.calls}) == 1
    headers, body = receiver.calls[2]
    message = verifier(stack, token=acme).verify(body, headers)
    sent = message["data"]
    assert (message["type"], sent["id"], sent["key"], sent["metadata"]) == (
        "job.succeeded",
        job["id"],
        "order-7",
        {"order": 7},
    )
    assert len(requests.get(sent["files"][0]["url"], timeout=30).content) == sent["files"][0]["bytes"]
    with pytest.raises(WebhookVerificationError):
        verifier(stack, token=stack.new_key("other")).verify(body, headers)


@pytest.mark.emulator
def test_a_callback_that_never_works_is_tried_for_hours_and_then_dead_lettered(deploy, receiver):
    attempts = limits.QUEUES["callbacks"].receives
    assert sum(map(retry_delay, range(1, attempts))) > 6 * 3600
    stack, receiver.answers = deploy(POLLED_SUME, speed=10_000), [503] * 100
    stack.provider.inject("submit", Canned(400))
    job = stack.submit({**VIDEO, "callback_url": receiver.url, "metadata": {"long": "x" * 3000}})
    dead = eventually(
        lambda: (
            stack.aws.client("sqs").receive_message(QueueUrl=stack.queues["callbacks-dead"]).get("Messages")
        )
    )
    assert json.loads(dead[0]["Body"])["job_id"] == job["id"]
    assert len(receiver.calls) >= attempts - 1


@pytest.mark.emulator
def test_a_callback_for_a_large_request_carries_the_output(deploy, receiver):
    stack = deploy(SELFIE)
    stack.provider.inject("poll", Canned(200, {"data": {"status": "done", "report": "x" * 300_000}}))
    next_event = listen(stack)
    stack.submit({"provider": "selfie", "input": {"prompt": "p" * 3000}, "callback_url": receiver.url})
    assert json.loads(eventually(lambda: receiver.calls)[0][1])["data"]["output"] == "x" * 300_000
    assert "output" not in next_event()["detail"]["data"]


@pytest.mark.emulator
def test_an_event_is_sent_when_a_job_needs_a_person_and_again_when_it_ends(deploy):
    stack = deploy(SELFIE)
    next_event = listen(stack)
    stack.provider.inject("submit", Drop())
    job = stack.submit({**ANALYSIS, "metadata": {"user": "u1"}}, key="k")
    first = next_event()
    sent = first["detail"]["data"]
    assert (first["detail-type"], sent["key"], sent["metadata"]) == ("job.unconfirmed", "k", {"user": "u1"})
    stack.act(job, "resolve", {"provider_job_id": stack.provider.ledger[0].provider_job_id})
    second = next_event()
    assert (second["detail-type"], second["detail"]["data"]["files"][0]["url"]) == ("job.succeeded", None)
    assert stack.metrics["Unconfirmed"] >= 1


@pytest.mark.emulator
def test_the_news_gets_out_even_if_nothing_follows_the_status_write(deploy, receiver, monkeypatch):
    stack = deploy(POLLED_SUME)

    def lost(subjects):
        raise TransientError("the function died here")

    monkeypatch.setattr(stack.functions.services["save"].home.queues, "send_all", lost)
    next_event = listen(stack)
    stack.submit({**VIDEO, "callback_url": receiver.url})
    assert next_event()["detail"]["id"] == eventually(lambda: receiver.calls)[0][0]["webhook-id"]


@pytest.mark.parametrize(
    "url", ["http://app.invalid/hook", "https://10.0.0.1/hook", "https://u:p@app.invalid/", "hook"]
)
def test_a_callback_address_is_checked_before_anything_is_paid(deploy, url):
    stack = deploy(POLLED_SUME)
    # With no deliveries, nothing could connect even if the check were broken.
    stack.host.engine.stop()
    reply = stack.post_job({**VIDEO, "callback_url": url})
    assert (reply.status_code, reply.json()["code"], stack.jobs()) == (400, "invalid_callback_url", [])


def test_metadata_that_grows_when_written_out_cannot_make_an_event_too_large_to_put():
    world = World(POLLED_SUME)
    # The metadata is 150 KB as sent, and 570 KB once each number is written in full.
    body = json.dumps({**VIDEO, "metadata": {"sizes": "HERE"}}).replace('"HERE"', f"[{'1e15,' * 30_000}0]")
    job = world.post_job("key", body.encode()).json
    world.clock.run_for(300)

    (event,) = world.eventbridge.events
    assert len(json.dumps(event)) < 256 * 1024
    assert (event["data"]["id"], len(event["data"]["files"])) == (job["id"], 1)
