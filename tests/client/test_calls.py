import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

import payonce_client.client
from payonce_client import Client, PayonceError, Refused, Unavailable, transport, waiting
from payonce_tools.simulator import Canned, Drop, Truncate
from tests.harness import eventually
from tests.stack.driver import VIDEO
from tests.stack.relay import HANG, Relay


def start(client, word="", provider="sume"):
    """Submits a job whose prompt is also its key, which makes its charges easy to find."""
    key = f"{uuid.uuid4()} {word}".strip()
    return client.submit(key=key, provider=provider, input={"model": "m", "prompt": key})


def charges(stack, job):
    return [it for it in stack.simulators[job.provider].ledger if it.body.get("prompt") == job.key]


def unconfirmed(client):
    job = client.wait(start(client, "[drop]", "selfie"))
    assert (job.status, job.needs_attention) == ("unconfirmed", True)
    return job


def test_threads_sharing_a_client_and_a_key_pay_once_and_one_is_told_it_was_first(stack, client):
    key, request = "clé 鍵 #1?", {"model": "m", "prompt": "clé 鍵 #1?"}
    with ThreadPoolExecutor(8) as pool:
        jobs = list(pool.map(lambda _: client.submit(key=key, provider="sume", input=request), range(8)))

    assert sorted(job.created for job in jobs) == [False] * 7 + [True]
    assert {(job.id, job.key) for job in jobs} == {(jobs[0].id, key)}
    assert len(charges(stack, client.wait(jobs[0]))) == 1


@pytest.mark.parametrize(
    "fault",
    [Drop(), Truncate(), Canned(502, "<html>", after_work=True), Canned(200, "<html>", after_work=True)],
)
def test_a_submit_whose_reply_is_lost_is_sent_again_and_charged_once(stack, flaky, fault):
    flaky.api.faults += [fault, fault]
    job = start(flaky.client)

    assert flaky.pauses == [1, 2]
    assert len({(it.headers["Idempotency-Key"], it.body) for it in flaky.api.requests}) == 1
    assert len(charges(stack, flaky.client.wait(job))) == 1


def test_a_hung_request_times_out_and_the_third_failure_is_raised(flaky, monkeypatch):
    monkeypatch.setattr(transport, "API_SECONDS", 0.2)
    flaky.api.faults += [HANG] * 3
    with pytest.raises(Unavailable, match="timed out"):
        flaky.client.me()
    assert flaky.pauses == [1, 2]


def test_a_hung_poll_does_not_end_a_wait(flaky, client, monkeypatch):
    job = client.wait(start(client))
    monkeypatch.setattr(waiting, "POLL_SECONDS", 2)
    flaky.api.faults.append(HANG)
    assert flaky.client.wait(job.id).status == "succeeded"


def test_a_refusal_comes_straight_back_with_its_code(flaky):
    job = start(flaky.client)
    with pytest.raises(Refused) as refusal:
        flaky.client.submit(key=job.key, **VIDEO)
    assert (refusal.value.status, refusal.value.code) == (422, "idempotency_key_reused")
    assert len(flaky.api.requests) == 2


def test_a_redirect_is_not_followed(flaky):
    flaky.api.faults.append(Canned(307, headers={"Location": flaky.s3.url}))
    with pytest.raises(Refused, match="307"):
        start(flaky.client)
    assert flaky.s3.requests == []


def test_a_repeated_retry_pays_for_one_attempt_even_after_that_one_has_failed(stack, flaky, client):
    failed = client.wait(start(client, "[fail]"))
    flaky.api.faults.append(Drop())
    assert client.wait(flaky.client.retry(failed)).status == "failed"

    assert client.retry(failed).attempt == 2
    assert len(charges(stack, client.wait(failed))) == 2


def test_a_retry_whose_repeat_is_throttled_gives_the_attempt_that_it_paid_for(stack, flaky, client):
    failed = client.wait(start(client, "[fail]"))
    flaky.api.faults += [Canned(429), Drop(), Canned(429)]
    with pytest.raises(Refused, match="429"):
        flaky.client.retry(failed)

    assert flaky.client.retry(failed).attempt == 2
    assert len(charges(stack, client.wait(failed))) == 2


def test_a_resubmit_whose_reply_is_lost_is_sent_to_the_provider_once(stack, flaky, client):
    job = unconfirmed(client)
    flaky.api.faults.append(Drop())
    job = client.wait(flaky.client.resolve(job, resubmit=True))
    assert (job.status, job.attempt, len(charges(stack, job))) == ("succeeded", 2, 2)


def test_adopting_and_abandoning_survive_a_lost_reply(stack, flaky, client):
    kept, dropped = unconfirmed(client), unconfirmed(client)
    flaky.api.faults.append(Drop())
    flaky.client.resolve(kept, provider_job_id=charges(stack, kept)[0].provider_job_id)
    flaky.api.faults.append(Drop())

    assert flaky.client.resolve(dropped, abandon=True).error.code == "abandoned"
    assert client.wait(kept).status == "succeeded"
    assert len(charges(stack, kept)) == 1


def test_a_real_conflict_is_still_an_error(client):
    job = client.wait(start(client))
    for act in (client.retry, lambda it: client.resolve(it, abandon=True)):
        with pytest.raises(Refused) as refusal:
            act(job)
        assert refusal.value.code == "wrong_status"


def test_list_and_lookup_go_past_one_page(stack, client, monkeypatch):
    monkeypatch.setattr(payonce_client.client, "_PAGE", 2)
    own = Client(stack.api_url, client.create_key("pager").key)
    keys = [start(own).key for _ in range(5)]

    assert [job.key for job in own.list()] == keys[::-1]
    assert set(own.lookup(["no such key", *keys])) == set(keys)
    assert eventually(lambda: len(list(client.list(owner="pager", status="succeeded"))) == 5)


def test_a_lookup_finds_jobs_that_do_not_fit_in_one_reply(client):
    keys = [str(uuid.uuid4()) for _ in range(11)]
    for key in keys:
        client.submit(key=key, metadata={"notes": "x" * 190_000}, **VIDEO)

    assert set(client.lookup(keys)) == set(keys)


def test_fields_and_statuses_from_a_newer_api_are_read(stack, flaky, client):
    newer = stack.get({"id": start(client).id}) | {"status": "paused", "carbon": {"grams": 3}}
    flaky.api.faults.append(Canned(200, newer))
    assert flaky.client.get(newer["id"]).status == "paused"


def test_a_reply_that_lacks_a_field_says_to_deploy_again(stack, flaky, client):
    older = stack.get({"id": start(client).id})
    del older["can_accept"]
    flaky.api.faults += [Canned(200, older)] * 3
    with pytest.raises(Unavailable, match=r"can_accept.*older than this client"):
        flaky.client.get(older["id"])


def test_the_job_has_every_field_that_the_api_sends(stack, client):
    job = client.wait(start(client))
    assert set(stack.get({"id": job.id})) == set(job.__struct_fields__)


def test_a_token_reads_its_job_and_a_revoked_key_reads_nothing(stack, client):
    job, key = start(client), client.create_key("shop", label="till")
    reader = Client(stack.api_url, client.create_token(job_id=job.id).token)
    assert (reader.get(job.id).id, reader.me().role) == (job.id, "job_reader")

    client.revoke_key(key.id)
    with pytest.raises(Refused) as refusal:
        Client(stack.api_url, key.key).me()
    assert refusal.value.status == 401


@pytest.mark.parametrize(
    "change",
    [{"key": ""}, {"key": " padded"}, {"key": "two\nlines"}, {"input": {"seed": float("nan")}}],
    ids=repr,
)
def test_what_would_be_altered_on_the_way_is_not_sent(flaky, change):
    with pytest.raises(PayonceError):
        flaky.client.submit(**{"key": "k", **VIDEO, **change})
    assert flaky.api.requests == []


@pytest.mark.parametrize("job_id", ["../keys", "..", "", "a?status=failed"])
def test_an_id_cannot_name_another_route(client, job_id):
    with pytest.raises(PayonceError) as error:
        client.get(job_id)
    assert error.value.code in ("job_not_found", "invalid_request")


@pytest.mark.parametrize(
    ("url", "token"),
    [
        ("", "s3cret"),
        ("localhost:1", "s3cret"),
        ("http://127.0.0.1:1", ""),
        ("http://127.0.0.1:1", "s3\ncret"),
    ],
)
def test_a_bad_setting_is_refused_without_showing_the_key(url, token):
    with pytest.raises(PayonceError) as error:
        Client(url, token)
    assert error.value.code == "not_configured"
    assert "cret" not in str(error.value)


def test_a_call_to_this_machine_goes_through_no_proxy(stack, client, monkeypatch):
    proxy = Relay(stack.api_url)
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, proxy.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    proxy.faults.append(Canned(400))
    try:
        assert (client.me().owner, proxy.requests) == ("admin", [])
    finally:
        proxy.stop()


def test_the_client_imports_nothing_of_the_service():
    code = "import sys, payonce_client; assert not {'payonce', 'boto3'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
