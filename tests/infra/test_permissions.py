"""The rare paths whose grants no other test would show in use."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from payonce.core.errors import InternalError
from payonce.homes.aws.bucket import PART_BYTES
from tests.harness import eventually
from tests.samples.album import ALBUM
from tests.samples.media import IMAGE
from tests.stack.driver import POLLED_SUME

# With this many, the lists of links and of files each outgrow the job's item.
FILES = 30
LARGE = "x" * 3000


class Album(BaseHTTPRequestHandler):
    """A provider whose jobs are done at once, each with a long report and many files."""

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length") or 0))
        self._reply(b'{"id": "task-1"}')

    def do_GET(self):
        if self.path.startswith("/tasks/"):
            photos = [f"{self.server.url}/photos/{number}.jpg" for number in range(FILES)]
            self._reply(json.dumps({"status": "done", "report": LARGE, "photos": photos}).encode())
        else:
            self._reply(self.server.first_photo if self.path == "/photos/0.jpg" else IMAGE.data, "image/jpeg")

    def _reply(self, body, content_type="application/json"):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def album():
    with ThreadingHTTPServer(("127.0.0.1", 0), Album) as server:
        server.url, server.first_photo = f"http://127.0.0.1:{server.server_port}", IMAGE.data
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.emulator
def test_whichever_step_ends_an_execution_can_list_a_jobs_many_files(deploy, album):
    stack = deploy(ALBUM.format(url=album.url, wait=1), speed=1)
    job = stack.until(stack.submit({"provider": "album", "input": {}}), "succeeded")

    for step in ("submit", "poll", "save", "give_up"):
        state = stack.functions.invoke(step, {"state": {"job_id": job["id"]}, "execution": "a-callers"})
        assert len(state["outcome"]["files"]) == FILES


@pytest.mark.emulator
def test_a_large_result_that_a_cancel_finds_is_kept_and_saved_while_the_workflow_sleeps(deploy, album):
    stack = deploy(ALBUM.format(url=album.url, wait=3600), speed=1)
    job = stack.until(stack.submit({"provider": "album", "input": {}, "metadata": {"a": LARGE}}), "running")

    assert stack.act(job, "cancel").json()["cancel"] == "refused"

    saved = stack.until(job, "succeeded")
    assert (saved["output"], len(saved["files"]), saved["polls"]) == (LARGE, FILES, 0)
    again = stack.act(job, "cancel").json()
    assert (again["metadata"], bool(again["files"][0]["url"])) == ({"a": LARGE}, True)


@pytest.mark.emulator
def test_a_save_that_fails_outside_the_workflow_leaves_no_parts_behind(deploy, album):
    stack = deploy(ALBUM.format(url=album.url, wait=3600), speed=1)
    album.first_photo, aborted = IMAGE.data + bytes(PART_BYTES), []
    _refuse(stack, "CompleteMultipartUpload", 500)
    stack.s3.meta.events.register("after-call.s3.AbortMultipartUpload", lambda **_: aborted.append(True))

    stack.act(stack.until(stack.submit({"provider": "album", "input": {}}), "running"), "cancel")

    eventually(lambda: aborted)
    assert "Uploads" not in stack.s3.list_multipart_uploads(Bucket=stack.settings.results_bucket)


@pytest.mark.emulator
def test_giving_up_on_an_unsent_job_returns_what_it_reserved(deploy):
    def broken(event, context):
        raise InternalError("A fault of ours.")

    stack = deploy(POLLED_SUME + 'estimate_usd = "0.50"', speed=1)
    stack.functions.handlers["submit"] = broken

    stack.until(stack.submit(), "failed")

    assert stack.provider.ledger == []
    assert stack.call("GET", "/v1/usage").json()["usage"][0]["usd"] == "0.00"


@pytest.mark.emulator
def test_a_sheet_with_a_file_and_a_long_prompt_waits_its_turn_and_is_charged_once(deploy):
    preset = """max_in_flight = 1
[presets.animate]
provider = "sume"
input = { model = "test-model", prompt = "{{prompt}}", image_url = "{{photo}}" }
params = { prompt = { type = "string", max_length = 4000 }, photo = { type = "file" } }
"""
    stack = deploy(POLLED_SUME + preset, speed=10)
    stack.put_file("batches/animate/me.jpg", IMAGE.data)
    stack.put_file("batches/animate/rows.csv", f"prompt,photo\n{LARGE},me.jpg\n".encode())

    (row,) = stack.report("batches/animate/rows.csv")["rows"]

    stack.until({"id": row["job_id"]}, "succeeded")
    assert [charge.body["prompt"] for charge in stack.provider.ledger] == [LARGE]


@pytest.mark.emulator
def test_no_function_needs_list_bucket_since_a_403_for_a_missing_file_will_do(deploy):
    stack = deploy(POLLED_SUME, speed=1)
    _refuse(stack, "HeadObject", 403)

    reply = stack.call("POST", "/v1/uploads", {"content_type": "image/jpeg", "sha256": "0" * 64})

    assert (reply.status_code, reply.json()["uploaded"]) == (201, False)


def _refuse(stack, operation, status):
    reply = {"Error": {"Code": str(status)}, "ResponseMetadata": {"HTTPStatusCode": status}}
    stack.s3.meta.events.register(
        f"before-call.s3.{operation}", lambda **_: (SimpleNamespace(status_code=status), reply)
    )
