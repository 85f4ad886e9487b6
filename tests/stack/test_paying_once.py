"""One key, at most one charge: through the real state machine, counted in the provider's ledger."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from payonce.homes.interfaces import Delete
from payonce.store.jobs import job_key
from payonce_tools.simulator import Canned, Delay, Drop
from tests.harness import eventually
from tests.stack.driver import ANALYSIS, POLLED_SUME, SELFIE, SUME, VIDEO, on_both_homes


def refusal(status, code, **more):
    return Canned(status, {"error": {"code": code, "message": f"The provider says {code}.", **more}})


@on_both_homes
def test_fifty_simultaneous_requests_with_one_key_make_one_job_and_one_charge(deploy):
    stack, together = deploy(SUME), threading.Barrier(50)

    def post(_):
        together.wait()
        return stack.post_job(key="one")

    with ThreadPoolExecutor(50) as pool:
        replies = list(pool.map(post, range(50)))
    assert sorted(reply.status_code for reply in replies) == [200] * 49 + [202]
    assert len({reply.json()["id"] for reply in replies}) == 1
    job = stack.until(replies[0].json(), "succeeded")
    assert [charge.provider_job_id for charge in stack.provider.ledger] == [job["provider_job_id"]]
    assert len(stack.provider.received("submit")) == 1
    assert len(stack.executions()) == 1


def test_a_key_is_bound_to_its_request_whatever_the_order_of_fields(deploy):
    stack = deploy(SUME)
    job = stack.until(stack.submit(key="k"), "succeeded")
    reordered = {"input": dict(reversed(VIDEO["input"].items())), "provider": "sume"}
    again = stack.post_job(reordered, key="k")
    assert (again.status_code, again.json()["id"]) == (200, job["id"])
    other = stack.post_job({**VIDEO, "input": {"model": "another"}}, key="k")
    assert (other.status_code, other.json()["code"]) == (422, "idempotency_key_reused")
    assert len(stack.provider.ledger) == 1


@pytest.mark.parametrize(
    "lost", [Drop(), Canned(500, after_work=True), Canned(200, "<html>", after_work=True)]
)
@on_both_homes
def test_an_unclear_reply_is_resent_with_the_same_key_and_bytes_where_keys_are_honoured(deploy, lost):
    stack = deploy(POLLED_SUME + '[presets.p]\nprovider="sume"\ninput={model="m",image_url="{{file_url}}"}')
    stack.provider.inject("submit", lost)
    stack.until(stack.submit({"preset": "p", "upload_id": stack.upload()}), "succeeded")
    first, second = stack.provider.received("submit")
    assert (first.body, first.headers["idempotency-key"]) == (second.body, second.headers["idempotency-key"])
    assert len(stack.provider.ledger) == 1


@on_both_homes
def test_an_unclear_reply_is_never_resent_where_they_are_not(deploy):
    stack = deploy(SELFIE)
    stack.provider.inject("submit", Drop())
    job = stack.until(stack.submit(ANALYSIS, key="k"), "unconfirmed")
    assert (job["needs_attention"], job["terminal"], job["cost_usd"]) == (True, False, None)
    assert stack.post_job(ANALYSIS, key="k").json()["status"] == "unconfirmed"
    assert stack.act(job, "retry").status_code == stack.act(job, "resume").status_code == 409
    stack.until_workflows_end()
    assert len(stack.provider.received("submit")) == len(stack.provider.ledger) == 1


@pytest.mark.parametrize(
    ("toml", "body", "ending"), [(POLLED_SUME, VIDEO, "succeeded"), (SELFIE, ANALYSIS, "unconfirmed")]
)
@pytest.mark.emulator
def test_a_submit_killed_after_the_provider_accepted_is_not_paid_again(
    deploy, monkeypatch, toml, body, ending
):
    stack = deploy(toml)
    services = stack.functions.services["submit"]
    transport, handler, killed = services.transport, stack.functions.handlers["submit"], []

    class Killed(BaseException):
        pass

    def send_then_die(request):
        reply = transport(request)
        if not killed:
            killed.append(request)
            raise Killed
        return reply

    def as_lambda(event, context):
        try:
            return handler(event, context)
        except Killed:
            raise type("Sandbox.Timedout", (Exception,), {})() from None

    monkeypatch.setitem(services.__dict__, "transport", send_then_die)
    stack.functions.handlers["submit"] = as_lambda
    stack.until(stack.submit(body), ending)
    assert killed
    assert len(stack.provider.ledger) == 1
    assert len({request.headers.get("idempotency-key") for request in stack.provider.received("submit")}) == 1


def test_a_lost_record_finds_its_job_again_by_the_same_provider_key(deploy):
    stack = deploy(SUME)
    first = stack.until(stack.submit(key="k"), "succeeded")
    eventually(lambda: not stack.services.jobs.require(first["id"]).notices)
    stack.services.table.write(Delete(job_key(first["id"])))
    second = stack.until(stack.submit(key="k"), "succeeded")
    assert second["provider_job_id"] == first["provider_job_id"]
    assert len(stack.provider.ledger) == 1


@pytest.mark.parametrize(("status", "code"), [(400, "invalid_request"), (403, "moderation")])
def test_a_refusal_fails_at_once_with_the_providers_reason_and_a_person_can_retry(deploy, status, code):
    stack = deploy(SUME)
    stack.provider.inject("submit", refusal(status, code))
    job = stack.until(stack.submit(), "failed")
    assert (job["error"]["code"], job["cost_usd"]) == (code, "0.00")
    assert f"The provider says {code}." in job["error"]["message"]
    assert (len(stack.provider.received("submit")), stack.provider.ledger) == (1, [])

    assert stack.act(job, "retry", {"attempt": 1}).status_code == 202
    assert stack.act(job, "retry", {"attempt": 1}).status_code == 409
    job = stack.until(job, "succeeded")
    assert [(it["attempt"], it["error"]["code"]) for it in job["attempts"]] == [(1, code)]
    assert len({request.headers["idempotency-key"] for request in stack.provider.received("submit")}) == 2
    assert len(stack.provider.ledger) == 1


def test_a_busy_provider_is_waited_for_in_queued_for_as_long_as_it_asks(deploy):
    stack = deploy(SUME)
    stack.provider.inject(
        "submit", refusal(400, "concurrency_limit_reached", retry_after_seconds=40), times=2
    )
    job = stack.until(stack.submit(), "succeeded")
    assert [it["status"] for it in job["timeline"]][:5] == ["queued", "submitting"] * 2 + ["queued"]
    times = [request.time for request in stack.provider.received("submit")]
    assert times[1] - times[0] >= 40
    assert len(stack.provider.ledger) == 1


def test_a_provider_that_stays_busy_fails_the_job_unpaid(deploy):
    stack = deploy(SUME + "busy_limit_seconds = 30")
    stack.provider.inject("submit", refusal(429, "queue_full"), times=None)
    job = stack.until(stack.submit(), "failed")
    assert (job["error"]["code"], stack.provider.ledger) == ("provider_busy", [])


def test_a_later_refusal_does_not_erase_an_earlier_unknown(deploy):
    stack = deploy(POLLED_SUME)
    stack.provider.inject("submit", Drop())
    stack.provider.inject("submit", refusal(429, "rate_limited"))
    stack.provider.inject("submit", refusal(402, "insufficient_funds"))
    stack.provider.inject("list", Canned(500), times=None)
    job = stack.until(stack.submit(), "unconfirmed")
    assert [it["status"] for it in job["timeline"]] == ["queued", "submitting", "unconfirmed"]

    stack.provider.clear_faults()
    job = stack.until(job, "succeeded")
    assert [charge.provider_job_id for charge in stack.provider.ledger] == [job["provider_job_id"]]


def test_resending_stops_when_the_window_closes(deploy):
    stack = deploy(POLLED_SUME + "resend_window_seconds = 60")
    stack.provider.inject("submit", Drop(after_work=False), times=None)
    stack.until(stack.submit(), "unconfirmed")
    assert stack.executions()
    assert 1 <= len(stack.provider.received("submit")) <= 6


def test_a_person_can_adopt_resubmit_or_abandon_an_unconfirmed_job(deploy):
    stack = deploy(SELFIE)
    stack.provider.inject("submit", Drop(), times=3)
    adopted, resubmitted, abandoned = (stack.until(stack.submit(ANALYSIS), "unconfirmed") for _ in range(3))
    real_id = stack.provider.ledger[0].provider_job_id

    assert stack.act(adopted, "resolve", {"resubmit": True, "abandon": True}).status_code == 400
    assert stack.act(adopted, "resolve", {"provider_job_id": "mistyped"}).status_code == 422
    assert stack.act(adopted, "resolve", {"provider_job_id": real_id}).status_code == 200
    assert stack.until(adopted, "succeeded")["provider_job_id"] == real_id
    assert (
        stack.act(resubmitted, "resolve", {"provider_job_id": real_id}).json()["code"] == "provider_job_taken"
    )
    assert stack.act(abandoned, "resolve", {"abandon": True}).json()["error"]["code"] == "abandoned"
    assert len(stack.provider.ledger) == 3

    assert "charged again" in stack.act(resubmitted, "resolve", {"resubmit": True}).json()["warning"]
    assert stack.until(resubmitted, "succeeded")["attempts"][0]["status"] == "unconfirmed"
    assert len(stack.provider.ledger) == 4


def test_resolve_is_refused_while_a_claim_runs(deploy):
    stack = deploy(SELFIE, speed=1)
    stack.provider.inject("submit", Delay(5))
    job = stack.until(stack.submit(ANALYSIS), "submitting")
    reply = stack.act(job, "resolve", {"resubmit": True})
    assert (reply.status_code, reply.json()["code"]) == (409, "claim_in_progress")


def test_a_job_begun_elsewhere_is_watched_or_resent_under_its_own_key(deploy):
    stack = deploy(SUME)
    provider, credentials = stack.services.provider("sume"), stack.services.credentials("sume")
    ids = [
        provider.send(
            provider.prepare(None, VIDEO["input"], key=key, webhook_url=None), None, credentials
        ).handle.id
        for key in ("old-1", "old-2")
    ]
    watched = stack.submit({"provider": "sume", "provider_job_id": ids[0]})
    resent = stack.submit({**VIDEO, "provider_idempotency_key": "old-2"})
    assert [stack.until(job, "succeeded")["provider_job_id"] for job in (watched, resent)] == ids
    assert stack.post_job({"provider": "sume", "provider_job_id": ids[0]}).status_code == 409
    assert json.loads(stack.provider.received("submit")[-1].body) == VIDEO["input"]
    assert len(stack.provider.ledger) == 2


@pytest.mark.emulator
def test_a_rotated_key_is_picked_up_without_failing_a_job(deploy):
    stack = deploy(POLLED_SUME)
    stack.until(stack.submit(), "succeeded")
    stack.provider.api_key = "the-new-key"
    secret = f"{stack.settings.secret_prefix}providers/sume"
    stack.aws.client("secretsmanager").put_secret_value(SecretId=secret, SecretString="the-new-key\n")
    stack.until(stack.submit(), "succeeded")
    assert len(stack.provider.ledger) == 2
