"""A provider's slots, and daily spending caps."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from payonce_tools.simulator import Canned, Drop
from tests.harness import eventually
from tests.stack.driver import ANALYSIS, POLLED_SUME, SELFIE, VIDEO

NO_FUNDS = Canned(402, {"error": {"code": "insufficient_funds", "message": "Top up."}})


def numbered(number):
    return {"provider": "sume", "input": {"model": "m", "prompt": str(number)}}


def spend(stack, **options):
    rows = stack.call("GET", "/v1/usage", **options).json()["usage"]
    return [(row["owner"], row["provider"], row["jobs"], row["usd"]) for row in rows]


def test_jobs_wait_for_a_slot_oldest_first_with_no_execution_and_no_sweep(deploy):
    stack = deploy("[providers.sume]\nmax_in_flight = 1", speed=1)
    stack.functions.handlers["sweep"] = lambda event, context: None
    stack.provider.duration_seconds = 10**6
    first = stack.until(stack.submit(numbered(0)), "running")
    waiting = [stack.submit({**numbered(number), "deadline_seconds": 60}) for number in (1, 2, 3)]
    assert [(job["status"], job["waiting_for"]) for job in waiting] == [("queued", "slot")] * 3
    assert stack.act(waiting[1], "cancel").json()["cancel"] == "confirmed"
    assert len(stack.executions()) == 1
    for job in (first, waiting[0], waiting[2]):
        stack.until(job, "running")
        stack.provider.finish()
        stack.until(job, "succeeded")
    assert [charge.body["prompt"] for charge in stack.provider.ledger] == ["0", "1", "3"]
    assert stack.provider.peak_unfinished == 1


def test_a_job_that_needs_attention_gives_its_slot_up_after_the_stated_time(deploy):
    stack = deploy(SELFIE.replace("interval_seconds = 3", "max_in_flight = 1\nattention_slot_seconds = 200"))
    stack.provider.inject("submit", Drop())
    stuck = stack.until(stack.submit(ANALYSIS), "unconfirmed")
    stack.until(stack.submit(ANALYSIS), "succeeded")
    first, second = stack.provider.ledger
    assert (second.time - first.time >= 200, stack.get(stuck)["status"]) == (True, "unconfirmed")


def test_no_funds_pauses_the_waiting_jobs_and_fails_none(deploy):
    stack = deploy(POLLED_SUME + "max_in_flight = 1")
    stack.provider.inject("submit", NO_FUNDS, times=None)
    first, *rest = (stack.submit(numbered(number)) for number in range(3))
    # This waits until a job has tried the provider again.
    eventually(lambda: len(stack.provider.received("submit")) > 1)
    eventually(lambda: stack.call("GET", "/v1/providers").json()["providers"][0]["in_flight"] == 0)
    assert (
        stack.call("GET", "/v1/providers").json()["providers"][0]["paused"] == "insufficient_funds: Top up."
    )
    assert "Top up" not in stack.call("GET", "/v1/providers", token=stack.new_key("acme")).text
    assert not any(stack.get(job)["terminal"] for job in (first, *rest))

    stack.provider.clear_faults()
    assert stack.call("POST", "/v1/providers/sume/continue").json()["paused"] is None
    for job in (*rest, first):
        stack.until(job, "succeeded")
    assert len(stack.provider.ledger) == 3


def test_one_flagged_prompt_does_not_pause_the_provider(deploy):
    stack = deploy(POLLED_SUME + "max_in_flight = 1")
    stack.provider.inject("submit", Canned(403, {"error": {"code": "moderation", "message": "Flagged."}}))
    stack.until(stack.submit(), "failed")
    stack.until(stack.submit(), "succeeded")


def test_fifty_racing_requests_against_a_cap_of_ten_give_exactly_ten(deploy):
    stack, together = deploy(POLLED_SUME + "[caps.deployment]\njobs_per_day = 10"), threading.Barrier(50)

    def post(number):
        together.wait()
        return stack.post_job(key=f"k{number}")

    with ThreadPoolExecutor(50) as pool:
        replies = list(pool.map(post, range(50)))
    assert sorted(reply.status_code for reply in replies) == [202] * 10 + [429] * 40
    refused = next(reply for reply in replies if reply.status_code == 429)
    until_reset = (datetime.fromisoformat(refused.json()["reset_at"]) - datetime.now(UTC)).total_seconds()
    assert refused.json()["reset_at"].endswith("T00:00:00Z")
    assert abs(int(refused.headers["Retry-After"]) - until_reset) < 120
    accepted = [reply.json() for reply in replies if reply.status_code == 202]
    assert stack.post_job(key=accepted[0]["key"]).status_code == 200
    for job in accepted:
        stack.until(job, "succeeded")
    assert len(stack.provider.ledger) == 10


def test_dollars_are_reserved_by_estimate_and_settled_by_the_real_cost(deploy):
    stack = deploy(POLLED_SUME + 'estimate_usd = "1.00"\n[caps.owner]\nusd_per_day = 1.5')
    acme, other = stack.new_key("acme"), stack.new_key("other")
    stack.provider.duration_seconds = 10**6
    job = stack.until(stack.submit(token=acme), "running")
    assert spend(stack) == [("acme", "sume", 1, "1.00")]
    assert "your cap of $1.50 a day" in stack.post_job(token=acme).json()["detail"]
    stack.provider.finish()
    stack.until(job, "succeeded")
    stack.submit(token=other)
    assert spend(stack, token=acme) == [("acme", "sume", 1, "0.40")]
    stack.submit(token=acme)
    assert spend(stack) == [("acme", "sume", 2, "1.40"), ("other", "sume", 1, "1.00")]


def test_a_refusal_frees_its_dollars_and_a_retry_reserves_again(deploy):
    stack = deploy(POLLED_SUME + "estimate_usd = 1\n[caps.deployment]\njobs_per_day = 2")
    stack.provider.inject("submit", Canned(400), times=None)
    job = stack.until(stack.submit(), "failed")
    assert stack.act(job, "retry").status_code == 202
    stack.until(job, "failed")
    assert stack.act(job, "retry", {"attempt": 2}).status_code == 429
    assert spend(stack) == [("admin", "sume", 2, "0.00")]


def test_an_unconfirmed_job_keeps_its_reservation_and_a_resubmit_needs_another(deploy):
    stack = deploy(
        SELFIE.replace("interval_seconds = 3", "estimate_usd = 1") + "[caps.deployment]\nusd_per_day = 1"
    )
    stack.provider.inject("submit", Drop())
    job = stack.until(stack.submit(ANALYSIS), "unconfirmed")
    assert (
        stack.post_job(ANALYSIS).status_code
        == stack.act(job, "resolve", {"resubmit": True}).status_code
        == 429
    )
    stack.act(job, "resolve", {"abandon": True})
    assert spend(stack) == [("admin", "selfie", 1, "1.00")]


def test_a_dollar_cap_with_no_estimate_refuses_and_says_so(deploy):
    stack = deploy(POLLED_SUME + "[caps.deployment]\nusd_per_day = 100")
    problem = stack.post_job(VIDEO).json()
    assert problem["code"] == "no_estimate"
    assert "estimate_usd under [providers.sume]" in problem["detail"]


def test_minting_visitors_does_not_get_an_owner_past_its_own_cap(deploy):
    caps = "[caps.end_user]\njobs_per_day = 5\n[caps.owners.acme]\njobs_per_day = 2\n"
    caps += "[caps.deployment]\njobs_per_day = 99\n"
    stack = deploy(
        POLLED_SUME + caps + '[presets.p]\nprovider = "sume"\ninput = { model = "m" }\npublic = true'
    )
    acme = stack.new_key("acme")
    first, second = (
        stack.call("POST", "/v1/tokens", {"visitor": it}, token=acme).json()["token"] for it in "ab"
    )
    for token in (acme, first):
        stack.until(stack.submit({"preset": "p"}, token=token), "succeeded")
    assert stack.post_job({"preset": "p"}, token=second).status_code == 429
    assert spend(stack, token=acme) == [("acme", "sume", 1, "0.40"), ("visitor:acme:*", "sume", 1, "0.40")]
    assert spend(stack) == [("acme", "sume", 1, "0.40"), ("visitor:acme:a", "sume", 1, "0.40")]
