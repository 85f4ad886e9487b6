"""An input file reaches the provider whole, by each way that a description can name."""

import functools
import hashlib
import io
import random
import tomllib

import msgspec
import pytest
from werkzeug.wrappers import Request as FormRequest

from payonce.core import limits
from payonce.core.errors import ConfigError, Rejected
from payonce.core.outcomes import Accepted, Attachment, Credentials, Prepared, RemoteFile
from payonce.net.dialer import Dialer
from payonce.net.transport import HttpReply, HttpRequest, HttpTransport, NeverConnected
from payonce.providers.engine import Provider
from payonce_tools.doctor.saved_replies import explain_reply
from payonce_tools.simulator import Canned, Drop, Simulator, Unreachable
from tests.providers.rig import Rig, describe, parse

PHOTO = b"\r\n--" + random.Random(1).randbytes(5000) + b"\r"
MEASURED = {"input_bytes": len(PHOTO), "input_sha256": hashlib.sha256(PHOTO).hexdigest()}
FACE = Attachment("file-5f1c", 'mé "1".jpg', "image/jpeg", "uploads/a", "v1")
MASK = Attachment("file-5f1c0", "mask.png", "image/png\r\nX-Evil: 1", "uploads/b", "v1")
FILES = {FACE.marker: PHOTO, MASK.marker: b"mask"}
UPLOADERS = ["sume", "replicate", "fal", "runway"]
TASKS = """
base_url = "https://api.simulator.invalid"
headers = { X-Version = "2" }
submit = { path = "/blur/submit", id = "task_id", multipart = true }
poll = { path = "/blur/status?task_id={id}", state = "status", running = ["in_progress"], succeeded = ["completed"] }
result = { path = "/blur/get?task_id={id}", is_file = true }
"""  # noqa: E501


def tasks(**overrides):
    return Rig("tasks", description=parse("tasks", {**tomllib.loads(TASKS), **overrides}))


def send(rig, input):
    prepared = rig.provider.prepare(rig.endpoint, input, key="k", webhook_url=None, attachments=[FACE, MASK])
    stored = msgspec.json.encode(prepared)
    assert len(stored) < 1000
    return rig.provider.send(msgspec.json.decode(stored, type=Prepared), rig.endpoint, rig.credentials, FILES)


def upload(rig):
    return rig.provider.upload("me.jpg", "image/jpeg", PHOTO, rig.credentials)


def test_a_form_carries_fields_and_files_and_is_the_same_when_resent():
    rig = tasks()
    input = {"note": "é\n", "size": [1, 2], "on": True, "no": None, "photos": [FACE.marker, MASK.marker]}
    accepted = send(rig, input)
    send(rig, input)
    first, again = rig.sim.received("submit")
    assert (first.body, first.headers) == (again.body, again.headers)
    form = FormRequest.from_values(
        method="POST", input_stream=io.BytesIO(first.body), content_type=first.headers["content-type"]
    )
    with form:
        assert form.form.to_dict() == {"note": "é\n", "size": "[1,2]", "on": "true"}
        assert [(one.filename, one.content_type, one.read()) for one in form.files.getlist("photos")] == [
            (FACE.name, "image/jpeg", PHOTO),
            ("mask.png", "application/octet-stream", b"mask"),
        ]
    assert rig.sim.books.jobs[accepted.handle.id].fetched == MEASURED


@pytest.mark.parametrize("value", [{"url": FACE.marker}, [FACE.marker, 1], f"see {FACE.marker}"])
def test_a_file_that_no_form_field_can_carry_is_refused(value):
    with pytest.raises(Rejected, match="inside `photo`"):
        tasks().provider.check(None, {"photo": value}, [FACE])


def test_json_carries_a_file_as_a_data_uri():
    rig = Rig("replicate")
    accepted = send(rig, {"image": FACE.marker, "more": [{"mask": MASK.marker}]})
    assert rig.sim.books.jobs[accepted.handle.id].fetched == MEASURED
    assert rig.sim.ledger[0].body["input"]["more"] == [
        {"mask": "data:application/octet-stream;base64,bWFzaw=="}
    ]


def test_a_large_body_has_longer_and_the_last_moment_to_send_is_passed_on():
    seen = []
    provider = Provider(
        "replicate", describe("replicate"), lambda one: seen.append(one) or NeverConnected("")
    )
    prepared = provider.prepare("a/b", {"image": FACE.marker}, key="k", webhook_url=None, attachments=[FACE])
    for size in (1, 3 * limits.MB):
        provider.send(prepared, "a/b", Credentials("k"), {FACE.marker: bytes(size)}, not_after=12.5)
    assert [(one.seconds, one.not_after) for one in seen] == [(60, 12.5), (76, 12.5)]


@pytest.mark.parametrize(
    ("kind", "size", "can_link", "routes"),
    [
        ("replicate", 1000, True, ["link", "upload", "inline"]),
        ("replicate", 2 * limits.MB, False, ["upload"]),
        ("runway", 1000, True, ["upload", "inline", "link"]),
        ("runway", 100 * limits.MB + 1, True, ["link"]),
        ("luma", 0, True, ["link"]),
    ],
)
def test_the_ways_that_can_carry_a_file(kind, size, can_link, routes):
    assert Rig(kind).provider.file_routes(size, can_link=can_link) == routes


def test_a_file_with_no_way_is_refused_with_the_remedies():
    with pytest.raises(Rejected, match=r"luma\.upload.*max_inline_bytes.*--public-url.*public URL") as caught:
        Rig("luma").provider.file_routes(10, can_link=False)
    assert (caught.value.code, caught.value.status) == ("file_unreachable", 422)
    assert tasks().provider.file_routes(10, can_link=True) == ["multipart"]
    with pytest.raises(Rejected, match=r"at most 104,857,600 bytes.*smaller file"):
        tasks().provider.file_routes(101 * limits.MB, can_link=True)


@pytest.mark.parametrize("kind", UPLOADERS)
def test_an_uploaded_file_reaches_the_job_and_the_key_stays_with_the_api(kind):
    rig = Rig(kind)
    handle = rig.running(image=upload(rig))
    assert rig.sim.books.jobs[handle.id].fetched == MEASURED
    assert len(rig.sim.ledger) == 1
    assert all(rig.sim.api_key not in str(one) for one in rig.sim.received("store"))


@pytest.mark.parametrize("more", [{"field": "f"}, {"url": "data.put"}, {"url": "data.put", "field": "f"}])
def test_your_own_upload_api_can_be_simulated(more):
    rig = tasks(submit={"path": "/go", "id": "id"}, upload={"path": "/files", "value": "data.id", **more})
    assert rig.sim.books.jobs[rig.running(image=upload(rig)).id].fetched == MEASURED


@pytest.mark.parametrize(
    ("route", "fault", "kind", "code"),
    [
        ("upload", Unreachable(), "busy", "provider_unreachable"),
        ("store", Unreachable(), "busy", "provider_unreachable"),
        ("upload", Drop(), "busy", "upload_failed"),
        ("store", Drop(), "busy", "upload_failed"),
        ("upload", Canned(502), "busy", "upload_failed"),
        ("upload", Canned(200, {}), "busy", "upload_failed"),
        ("store", Canned(503), "busy", "upload_failed"),
        ("store", Canned(403, "<Code>Denied</Code><Sig>s3cret</Sig>"), "other", "upload_failed"),
        ("upload", Canned(401), "auth", "unauthorized"),
        ("upload", Canned(403, {"detail": "Exhausted balance."}), "funds", "insufficient_funds"),
        ("upload", Canned(413), "input", "http_413"),
    ],
)
def test_a_failed_upload_is_never_in_doubt(route, fault, kind, code):
    rig = Rig("fal")
    rig.sim.inject(route, fault)
    refused = upload(rig)
    assert (refused.kind, refused.code) == (kind, code)
    assert "could not be uploaded" in refused.message
    assert "s3cret" not in refused.message


def fal_with_replies(url, **overrides):
    """Uploads a file to a fal whose reply names this upload URL, and returns the outcome and the URLs asked.

    The transport only takes notes, and connects to nothing.
    """
    seen = []
    reply = HttpReply(200, {}, msgspec.json.encode({"upload_url": url, "file_url": "https://cdn.example/f"}))
    provider = Provider("fal", describe("fal", **overrides), lambda one: seen.append(one.url) or reply)
    return provider.upload("a", "a/b", b"x", Credentials("key")), seen


@pytest.mark.parametrize(
    "url", ["http://s.example/u", "https://10.0.0.1/u", "http://127.0.0.1/u", "ftp://s/u"]
)
def test_a_signed_url_must_be_public_https(url):
    refused, seen = fal_with_replies(url)
    assert (refused.code, len(seen)) == ("upload_refused", 1)


def test_a_signed_url_whose_name_leads_to_a_private_address_is_not_connected_to(monkeypatch):
    dialer = functools.partial(
        Dialer, resolver=lambda host: ["10.0.0.1"], connector=lambda *_: pytest.fail("dialled")
    )
    monkeypatch.setattr("payonce.net.transport.Dialer", dialer)
    reply = HttpReply(200, {}, b'{"upload_url": "https://s.example/u", "file_url": "f"}')
    provider = Provider(
        "fal", describe("fal"), lambda one: HttpTransport()(one) if one.method == "PUT" else reply
    )
    assert "no public address" in provider.upload("a", "a/b", b"x", Credentials("key")).message


@pytest.mark.parametrize(
    ("base_url", "host"),
    [("https://queue.fal.run/", "https://rest.fal.ai"), ("http://127.0.0.1:9", "http://127.0.0.1:9")],
)
def test_uploads_follow_a_changed_base_url(base_url, host):
    value, seen = fal_with_replies("https://s.example/u", base_url=base_url)
    assert value == "https://cdn.example/f"
    assert seen == [f"{host}/storage/upload/initiate?storage_type=gcs", "https://s.example/u"]


def test_a_result_that_is_a_file_is_left_to_the_download():
    rig = tasks()
    accepted = send(rig, {"photo": FACE.marker})
    assert isinstance(accepted, Accepted)
    assert rig.read(accepted.handle).files == ()
    rig.sim.finish()
    reading, url = rig.read(accepted.handle), f"{rig.sim.url}/blur/get?task_id={accepted.handle.id}"
    assert (reading.files, reading.output) == (
        (RemoteFile(url),),
        {"task_id": rig.sim.ledger[0].provider_job_id, "status": "completed"},
    )
    assert rig.sim.received("result") == []
    headers = rig.provider.download_headers(url, rig.credentials)
    assert rig.sim.transport(HttpRequest("GET", url, headers)).body == rig.sim.result_of().data
    assert rig.provider.download_headers(url, Credentials("")) == {"X-Version": "2"}
    for other in (f"{rig.sim.url}/blur/other", url.replace("//api.", "//files.")):
        assert rig.provider.download_headers(other, rig.credentials) == {}
    assert "PIXELS" not in str(explain_reply(rig.provider, "result", 200, b"PIXELS"))


@pytest.mark.parametrize(
    ("overrides", "problem"),
    [
        ({"result": {"path": "/{id}", "is_file": True, "method": "POST"}}, r"result\[0\].method: cannot go"),
        ({"result": {"path": "/{id}", "is_file": True, "files": "url"}}, r"result\[0\].files: cannot go"),
        ({"send_files_by": ["upload"]}, "lists upload, which needs"),
        ({"send_files_by": ["post"]}, "must be one of"),
        ({"max_inline_bytes": 5}, "cannot go with submit.multipart"),
        ({"upload": {"path": "/f", "value": "id"}}, "upload: needs `field`"),
        (
            {"upload": {"path": "/f", "value": "id", "field": "f", "base_url": "http://a.example"}},
            "must be https",
        ),
    ],
)
def test_contradictions_are_config_errors(overrides, problem):
    with pytest.raises(ConfigError, match=problem):
        tasks(**overrides)


def test_a_simulator_can_keep_its_files_on_the_apis_origin():
    with Simulator("fal", one_origin=True, duration_seconds=0) as sim:
        provider, key = Provider("fal", describe("fal", base_url=sim.base_url)), Credentials(sim.api_key)
        image = provider.upload("me.jpg", "image/jpeg", PHOTO, key)
        prepared = provider.prepare("a/b", {"image": image}, key="k", webhook_url=None)
        (file,) = provider.read(provider.send(prepared, "a/b", key).handle, key).files
        assert file.url.startswith(f"{sim.url}/")
        assert provider.transport(HttpRequest("GET", file.url)).status == 200
