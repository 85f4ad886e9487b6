"""Cancelling says what it achieved, and loses no result."""

from payonce.core import limits
from payonce_tools.simulator import Canned, Delay
from tests.harness import eventually
from tests.stack.driver import ANALYSIS, POLLED_SUME, RARE_POLLS, SELFIE, VIDEO

RUNWAY = {"provider": "runway", "endpoint": "text_to_video", "input": {"model": "m", "promptText": "a cat"}}


def running(stack, body=VIDEO):
    stack.provider.duration_seconds = 10**6
    return stack.until(stack.submit(body), "running")


def cancel(stack, job, **body):
    reply = stack.act(job, "cancel", body or None).json()
    return reply["cancel"], reply["status"]


def test_a_queued_job_is_never_sent(deploy):
    stack = deploy(POLLED_SUME, speed=20)
    stack.provider.inject("submit", Canned(429, {"error": {"code": "queue_full"}}, {"Retry-After": "100"}))
    job = stack.submit()
    eventually(lambda: stack.get(job)["waiting_for"] == "provider")
    assert cancel(stack, job) == ("confirmed", "canceled")
    stack.skip_ahead(hours=0.05)  # This goes past the Retry-After.
    stack.until_workflows_end()
    assert (len(stack.provider.received("submit")), stack.provider.ledger) == (1, [])


def test_a_running_job_is_canceled_at_the_provider(deploy):
    stack = deploy(POLLED_SUME)
    job = running(stack)
    assert job["can_cancel"]
    assert cancel(stack, job) == cancel(stack, job) == ("confirmed", "canceled")
    assert not stack.get(job)["can_cancel"]
    assert (stack.provider.unfinished, len(stack.provider.received("cancel"))) == (0, 1)


def test_a_refused_or_unanswered_cancel_says_so_and_the_result_is_kept(deploy):
    stack = deploy(POLLED_SUME)
    job = running(stack)
    stack.provider.cancelable = False
    assert cancel(stack, job) == ("refused", "running")
    stack.provider.inject("cancel", Canned(503))
    assert cancel(stack, job) == ("requested", "running")
    stack.provider.finish()
    assert stack.until(job, "succeeded")["files"]
    assert cancel(stack, job) == ("refused", "succeeded")


def test_a_cancel_during_the_submit_is_passed_on_once_there_is_an_id(deploy):
    stack = deploy(POLLED_SUME, speed=1)
    stack.provider.duration_seconds = 10**6
    stack.provider.inject("submit", Delay(4))
    job = stack.until(stack.submit(), "submitting")
    assert cancel(stack, job) == ("requested", "submitting")
    assert stack.until(job, "canceled")["provider_job_id"] == stack.provider.ledger[0].provider_job_id


def test_a_provider_with_no_cancel_refuses(deploy):
    stack = deploy(SELFIE)
    assert cancel(stack, running(stack, ANALYSIS)) == ("refused", "running")


def test_a_cancel_that_could_erase_a_result_needs_force_and_spares_a_finished_job(deploy):
    stack = deploy(RARE_POLLS + "[providers.runway]\nmin_interval_seconds = 3600", speed=1)
    unfinished, finished = running(stack, RUNWAY), running(stack, RUNWAY)
    assert cancel(stack, unfinished) == ("refused", "running")
    stack.provider.finish(finished["provider_job_id"])
    assert cancel(stack, finished, force=True)[0] == "refused"
    assert stack.until(finished, "succeeded")["files"]
    assert stack.provider.received("cancel") == []
    assert cancel(stack, unfinished, force=True) == ("confirmed", "canceled")


def test_a_slow_provider_cannot_hold_a_cancel_past_the_gateways_timeout(deploy, monkeypatch):
    assert limits.FUNCTION_SECONDS["provider_api"] > limits.CANCEL_HTTP_SECONDS
    stack = deploy(RARE_POLLS + POLLED_SUME, speed=1)
    job = running(stack)
    monkeypatch.setattr(limits, "CANCEL_HTTP_SECONDS", 1)
    stack.provider.inject("cancel", Delay(5, after_work=False))
    assert cancel(stack, job) == ("requested", "running")
    assert stack.provider.received("poll") == []
