"""Saving results, and what callers read back."""

import hashlib
import json
import re

import pytest
import requests

from payonce.core import limits, redact
from payonce.core.errors import TransientError
from payonce.homes.interfaces import Delete
from payonce.providers import readings
from payonce.store.jobs import job_key
from payonce_tools.simulator import Canned, Truncate
from tests.harness import eventually
from tests.samples import media
from tests.stack.driver import ANALYSIS, POLLED_SUME, SELFIE, VIDEO, on_both_homes
from tests.world import World


def done(report, image_url=None):
    return Canned(200, {"data": {"status": "done", "report": report, "image_url": image_url}})


def item_of(stack, job):
    return stack.services.table.get(job_key(job["id"]))


def test_the_download_is_retried_never_the_job_and_the_copy_outlives_the_providers_link(deploy):
    stack = deploy(POLLED_SUME)
    stack.provider.inject("download", Canned(503))
    stack.provider.inject("download", Truncate())
    job = stack.until(stack.submit(), "succeeded")
    stack.provider.stop()
    file = job["files"][0]
    data = requests.get(file["url"], timeout=30).content
    assert (len(data), hashlib.sha256(data).hexdigest()) == (file["bytes"], file["sha256"])
    assert data[4:8] == b"ftyp"
    assert stack.stored("results", file["key"]) == [f"results/{job['id']}/video-1.mp4"]
    assert len(stack.provider.ledger) == 1
    assert all("authorization" not in it.headers for it in stack.provider.received("download"))


@pytest.mark.emulator
def test_each_read_signs_a_fresh_link_and_none_is_stored(deploy):
    stack = deploy(POLLED_SUME)
    job = stack.until(stack.submit(), "succeeded")
    eventually(lambda: stack.get(job)["files"][0]["url"] != job["files"][0]["url"])
    assert "X-Amz" not in json.dumps(item_of(stack, job))


def test_a_result_that_cannot_be_fetched_gives_up_and_is_saved_later(deploy):
    stack = deploy(POLLED_SUME, speed=300)
    stack.provider.inject("download", Canned(403), times=None)
    job = stack.until(stack.submit(), "gave_up")
    assert (job["error"]["code"], job["files"]) == ("save_failed", [])
    stack.provider.clear_faults()
    assert stack.until(job, "succeeded")["files"]
    assert len(stack.provider.ledger) == 1


def test_a_dead_link_is_replaced_by_a_fresh_one_from_the_provider(deploy):
    stack = deploy(SELFIE)
    stack.provider.duration_seconds = 0
    stack.provider.inject("poll", done({}, f"{stack.provider.files_url}/gone/expired.jpg"))
    assert stack.until(stack.submit(ANALYSIS), "succeeded")["files"][0]["name"] == "image-1.jpg"


def test_a_result_link_that_is_not_https_is_not_followed(deploy):
    stack = deploy(SELFIE)
    stack.provider.inject("poll", done({}, "http://results.invalid/a.jpg"), times=None)
    assert stack.until(stack.submit(ANALYSIS), "gave_up")["error"]["code"] == "download_refused"


def test_a_result_over_the_size_limit_is_named_and_not_failed(deploy, monkeypatch):
    stack = deploy(POLLED_SUME)
    monkeypatch.setattr(limits, "RESULT_FILE_BYTES", 1000)
    error = stack.until(stack.submit(), "gave_up")["error"]
    assert error["code"] == "result_too_large"
    assert "1,000 bytes" in error["message"]


def test_a_reply_over_the_size_limit_is_never_a_success(deploy):
    stack = deploy(SELFIE)
    stack.provider.inject("poll", done("x" * readings.OUTPUT_BYTES), times=None)
    assert "40 MB" in stack.until(stack.submit(ANALYSIS), "gave_up")["error"]["message"]


@pytest.mark.emulator
def test_large_requests_and_outputs_stay_out_of_the_item_and_the_state(deploy):
    stack = deploy(SELFIE)
    transcript, prompt, note = "word " * 100_000, "語" * 30_000, {"note": "n" * 5000}
    stack.provider.inject("poll", done(transcript))
    job = stack.until(
        stack.submit({"provider": "selfie", "input": {"prompt": prompt}, "metadata": note}), "succeeded"
    )
    assert (job["output"], job["metadata"], stack.provider.ledger[0].body) == (
        transcript,
        note,
        {"prompt": prompt},
    )
    assert json.loads(stack.read_result(f"results/{job['id']}/output.json")) == transcript
    assert len(json.dumps(item_of(stack, job))) < 4 * limits.KB
    execution = stack.ended(stack.executions()[0]["executionArn"])
    assert max(len(str(event)) for event in stack.history(execution["executionArn"])) < 2 * limits.KB


def test_an_output_over_a_megabyte_is_a_file(deploy):
    stack = deploy(SELFIE)
    stack.provider.inject("poll", done({"text": "x" * limits.MB}))
    job = stack.until(stack.submit(ANALYSIS), "succeeded")
    assert (job["output"], [file["name"] for file in job["files"]]) == (None, ["output.json"])
    assert len(requests.get(job["files"][0]["url"], timeout=30).json()["text"]) == limits.MB


@pytest.mark.emulator
def test_a_huge_error_is_cut_short_and_no_secret_reaches_errors_logs_or_state(deploy, logs):
    stack = deploy("[providers.sume]")
    key = stack.provider.api_key
    stack.provider.inject("submit", Canned(500, f"key {key} " + "x" * limits.MB))
    stack.provider.inject("poll", Canned(502, f"key {key}"))
    stack.provider.webhooks = "off"
    succeeded = stack.until(stack.submit(), "succeeded")
    hook = stack.provider.ledger[0].body["webhook_url"]
    echo = {"error": {"code": "invalid_request", "message": f"{key} {hook} " + "語" * 300_000}}
    stack.provider.inject("submit", Canned(400, echo))
    failed = stack.until(stack.submit(), "failed")
    assert len(failed["error"]["message"].encode()) <= limits.MESSAGE_BYTES
    histories = [stack.history(stack.ended(it["executionArn"])["executionArn"]) for it in stack.executions()]
    everything = str([succeeded, failed, histories, logs.getvalue()])
    assert succeeded["id"] in logs.getvalue()
    for secret in (key, hook.rpartition("/")[2], stack.api_key):
        assert secret not in everything


@pytest.mark.emulator
def test_a_result_that_is_a_page_is_served_as_a_download(deploy):
    stack = deploy(SELFIE)
    stack.provider.inject("poll", done({}, f"{stack.provider.files_url}/a/report.html"))
    stack.provider.inject("download", Canned(200, "<script>alert(1)</script>", {"content-type": "text/html"}))
    file = stack.until(stack.submit(ANALYSIS), "succeeded")["files"][0]
    assert not file["url"].startswith(stack.api_url)
    assert requests.get(file["url"], timeout=30).headers["Content-Disposition"].startswith("attachment")


@pytest.mark.emulator
def test_a_result_of_many_parts_is_saved_whole_and_a_broken_try_leaves_nothing(deploy):
    stack = deploy(SELFIE)
    data = media.VIDEO.data + bytes(range(256)) * (36 * 1024)
    stack.provider.inject("poll", done({}, f"{stack.provider.files_url}/a/large.mp4"))
    stack.provider.inject("download", Canned(200, data, {"content-type": "video/mp4"}), times=None)
    failures = ["once"]

    def fail_once(**_):
        if failures:
            raise TransientError(failures.pop())

    stack.s3.meta.events.register("before-call.s3.CompleteMultipartUpload", fail_once)
    file = stack.until(stack.submit(ANALYSIS), "succeeded")["files"][0]
    assert (failures, stack.read_result(file["key"]) == data) == ([], True)
    assert "Uploads" not in stack.s3.list_multipart_uploads(Bucket=file["bucket"])


def test_a_cost_that_comes_after_the_result_is_still_recorded(deploy):
    stack = deploy(POLLED_SUME)
    stack.provider.cost_delay_seconds, stack.provider.price_usd = 90, "1.25"
    job = stack.until(stack.submit(), "succeeded")
    assert eventually(lambda: stack.get(job)["cost_usd"]) == "1.25"
    eventually(lambda: stack.call("GET", "/v1/usage").json()["usage"][0]["usd"] == "1.25")


@on_both_homes
def test_a_cost_that_comes_while_the_result_is_saved_is_there_when_the_job_ends(deploy):
    stack = deploy(POLLED_SUME)
    provider = stack.provider
    provider.cost_delay_seconds, provider.price_usd = 10**6, "1.25"

    def state_it_from_the_download_on(route):
        if route == "download":
            provider.cost_delay_seconds = 0

    provider.choose_fault = state_it_from_the_download_on

    assert stack.until(stack.submit(), "succeeded")["cost_usd"] == "1.25"
    assert stack.call("GET", "/v1/usage").json()["usage"][0]["usd"] == "1.25"


@on_both_homes
def test_an_expired_jobs_records_go_and_its_results_stay_until_they_are_erased(deploy):
    stack = deploy(POLLED_SUME + "[retention]\njob_days = 1")
    job = stack.until(stack.submit({**VIDEO, "metadata": {"note": "n" * 5000}}), "succeeded")
    assert stack.stored("results", "records/")
    stack.skip_ahead(hours=25)
    eventually(lambda: not stack.stored("results", "records/"))
    eventually(lambda: stack.call("GET", f"/v1/jobs/{job['id']}").status_code == 404)
    assert stack.stored("results", f"results/{job['id']}/")

    assert stack.call("DELETE", f"/v1/jobs/{job['id']}").json()["erased"]
    assert not stack.stored("results")


def test_a_key_used_again_after_its_job_expired_leaves_the_old_result_alone():
    world, keys = World("[providers.sume]"), []
    for prompt in ("one", "two"):
        job_id = world.post_job(
            "daily", {"provider": "sume", "input": {"model": "m", "prompt": prompt}}
        ).json["id"]
        world.clock.run_for(3600)
        keys.append(world.request("GET", f"/v1/jobs/{job_id}").json["files"][0]["key"])
        world.services.table.write(Delete(job_key(job_id)))
    assert keys[0] == f"results/{job_id}/video-1.mp4" != keys[1]
    assert set(keys) <= set(world.s3.keys("results", f"results/{job_id}/"))


def test_a_link_that_never_works_withholds_neither_the_output_nor_the_other_files(deploy):
    stack = deploy(SELFIE, speed=300)
    good = stack.until(stack.submit(ANALYSIS), "succeeded")
    live = stack.provider.files_url + stack.provider.received("download")[0].path
    stack.provider.inject(
        "poll", done("the report", [f"{stack.provider.files_url}/gone/a.jpg", live]), times=None
    )
    job = stack.until(stack.submit(ANALYSIS), "gave_up")
    assert (job["error"]["code"], job["output"]) == ("save_failed", "the report")
    assert [(it["name"], it["sha256"]) for it in job["files"]] == [
        ("image-2.jpg", good["files"][0]["sha256"])
    ]
    assert stack.stored("results", f"results/{job['id']}/image") == [job["files"][0]["key"]]


@on_both_homes
def test_an_output_loses_only_our_own_secrets(deploy):
    stack = deploy(SELFIE)
    stack.provider.duration_seconds = 10**6
    job = stack.until(stack.submit({"preset": "colors", "upload_id": stack.upload()}), "running")
    ours, theirs = stack.provider.ledger[0].body["imageUrl"], "https://files.invalid/a?X-Amz-Signature=abc"
    stack.provider.inject("poll", done([ours, theirs, stack.provider.api_key]), times=None)
    scrubbed = re.sub("(?i)(-signature=).*", r"\1[redacted]", ours)
    assert stack.until(job, "succeeded")["output"] == [scrubbed, theirs, "[redacted]"]
    assert redact.own_secrets("the latest", "test") == "the latest"
