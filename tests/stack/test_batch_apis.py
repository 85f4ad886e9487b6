"""An API that takes a file of requests, and leaves files of answers and errors, described as one job."""

import pytest

from payonce_client import Client
from payonce_tools.simulator import Canned
from tests.stack.driver import on_both_homes

BATCHES = """
[providers.batches]
send_files_by = ["upload"]
upload = { path = "/files", field = "file", body = "{purpose: 'batch'}", value = "id" }
submit = { path = "/batches", id = "id" }
[providers.batches.poll]
path = "/batches/{id}"
state = "status"
running = ["validating", "in_progress", "finalizing", "cancelling"]
succeeded = ["completed"]
failed = ["failed", "expired"]
canceled = ["cancelled"]
keep = { answers = "output_file_id", errors = "error_file_id" }
[[providers.batches.result]]
path = "/files/{answers}/content"
is_file = true
when = "output_file_id"
on = ["succeeded", "failed", "canceled"]
[[providers.batches.result]]
path = "/files/{errors}/content"
is_file = true
when = "error_file_id"
on = ["succeeded", "failed", "canceled"]

[presets.batch]
provider = "batches"
input = { input_file_id = "{{requests}}", endpoint = "/v1/responses", completion_window = "24h" }
params.requests = { type = "file" }
"""
LINES = b'{"custom_id": "a", "response": {"status_code": 200}}\n{"custom_id": "b", "error": {"code": "x"}}\n'
REQUEST = {"provider": "batches", "input": {"input_file_id": "file-1"}}


def ends(stack, status, *files, **more):
    """Makes the provider end its next job with this status, and serve `LINES` for each file that it names."""
    names = dict.fromkeys(files, "file-00000000-0000-4000-8000-000000000000")
    stack.provider.clear_faults()
    stack.provider.inject("poll", Canned(200, {"status": status, **names, **more}), times=None)
    headers = {
        "content-type": "application/octet-stream",
        "content-disposition": 'attachment; filename="a.jsonl"',
    }
    stack.provider.inject("result", Canned(200, LINES, headers=headers), times=None)


def test_a_jsonl_file_reaches_the_provider_under_its_own_type_and_ending(deploy, tmp_path):
    stack = deploy(BATCHES)
    (path := tmp_path / "requests.jsonl").write_bytes(LINES)
    ends(stack, "completed", "output_file_id")
    with Client(stack.api_url, stack.api_key) as client:
        job = client.run(key="batch-1", preset="batch", params={"requests": path})
    ((_, sent),) = stack.provider.received("upload")[0].files
    assert (sent.name, sent.content_type, sent.data) == ("requests.jsonl", "application/jsonl", LINES)
    assert [(file.name, file.content_type) for file in job.files] == [("file-1.jsonl", "application/jsonl")]


@pytest.mark.parametrize(
    ("said", "files", "status"),
    [
        ("completed", ["output_file_id", "error_file_id"], "succeeded"),
        ("completed", [], "gave_up"),
        ("expired", ["output_file_id", "error_file_id"], "failed"),
        ("cancelled", ["output_file_id"], "canceled"),
        ("failed", [], "failed"),
    ],
)
def test_the_files_that_a_job_left_are_saved_however_it_ended(deploy, said, files, status):
    stack = deploy(BATCHES, speed=300)
    ends(stack, said, *files)
    job = stack.until(stack.submit(REQUEST), status)
    assert [stack.read_result(file["key"]) for file in job["files"]] == [LINES] * len(files)
    assert len(stack.provider.ledger) == 1


@on_both_homes
def test_a_retry_does_not_overwrite_what_a_failed_attempt_left_and_erasing_deletes_both(deploy):
    stack = deploy(BATCHES)
    ends(stack, "expired", "output_file_id")
    failed = stack.until(stack.submit(REQUEST), "failed")
    assert failed["error"]["code"] == "provider_failed"
    ends(stack, "completed", "output_file_id")
    stack.act(failed, "retry", {"attempt": 1}).raise_for_status()
    keys = {job["files"][0]["key"] for job in (failed, stack.until(failed, "succeeded"))}
    assert [stack.read_result(key) for key in keys] == [LINES, LINES]
    stack.call("DELETE", f"/v1/jobs/{failed['id']}").raise_for_status()
    assert stack.stored("results") == []


def test_erasure_takes_the_providers_words_from_a_failed_job_that_left_files(deploy):
    stack = deploy(BATCHES)
    ends(stack, "failed", "output_file_id", error={"message": "The prompt 'a zebra' is not allowed."})
    job = stack.until(stack.submit(REQUEST), "failed")
    assert job["files"]
    assert "zebra" in job["error"]["message"]

    stack.call("DELETE", f"/v1/jobs/{job['id']}").raise_for_status()

    assert "zebra" not in stack.table_text()
