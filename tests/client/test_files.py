import hashlib
import os
import traceback
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from payonce_client import PayonceError, Refused, Unavailable, transport
from payonce_client.downloads import safe_name
from payonce_tools.simulator import Canned, Drop, Truncate, encoders
from tests.stack.driver import VIDEO
from tests.stack.relay import HANG


@pytest.fixture
def photo(tmp_path):
    path = tmp_path / "me.JPG"
    path.write_bytes(os.urandom(200_000))
    return path


@pytest.fixture
def finished(flaky):
    return flaky.client.wait(flaky.client.submit(key="one video for all", **VIDEO))


def test_the_provider_gets_the_bytes_that_were_uploaded(client, photo):
    seen = []
    upload_id = client.upload(photo, on_progress=lambda *step: seen.append(step))
    job = client.wait(client.submit(key=str(uuid.uuid4()), preset="colors", upload_id=upload_id))

    assert job.output["input_sha256"] == hashlib.sha256(photo.read_bytes()).hexdigest()
    assert len(seen) > 1
    assert seen[-1] == (200_000, 200_000)


def test_the_same_bytes_are_one_upload_whatever_their_name(flaky, photo):
    first = flaky.client.upload(photo)
    assert flaky.client.upload(photo.rename(photo.with_name("copy.jpeg"))) == first
    assert len(flaky.s3.requests) == 1


@pytest.mark.parametrize(
    "fault", [Drop(after_work=False), Canned(503), Canned(400, "<Code>RequestTimeout</Code>")], ids=repr
)
def test_an_upload_has_three_whole_attempts(flaky, photo, fault):
    flaky.s3.faults += [fault, fault]
    flaky.client.upload(photo)
    assert flaky.pauses == [1, 2]
    assert [photo.read_bytes() in it.body for it in flaky.s3.requests] == [True] * 3


def test_a_stalled_upload_times_out(flaky, photo, monkeypatch):
    monkeypatch.setattr(transport, "STALL_SECONDS", 0.2)
    flaky.s3.faults += [HANG] * 3
    with pytest.raises(Unavailable, match="timed out"):
        flaky.client.upload(photo)


def test_a_refused_upload_is_not_sent_again(flaky, photo):
    flaky.s3.faults.append(Canned(400, "<Error><Code>EntityTooLarge</Code></Error>"))
    with pytest.raises(Refused) as refusal:
        flaky.client.upload(photo)
    assert (refusal.value.code, len(flaky.s3.requests)) == ("EntityTooLarge", 1)


def test_a_file_that_changes_midway_is_not_stored_under_its_old_hash(flaky, client, photo):
    original = photo.read_bytes()
    with pytest.raises(PayonceError, match="changed"):
        client.upload(photo, on_progress=lambda *_: photo.write_bytes(b"x" * 200_000))

    photo.write_bytes(original)
    flaky.client.upload(photo)
    assert len(flaky.s3.requests) == 1


def test_s3_gets_neither_our_key_nor_a_netrc_password(flaky, finished, photo, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password other")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    flaky.client.upload(photo)
    flaky.client.download(finished.id, tmp_path)
    assert [(it.method, "Authorization" in it.headers) for it in flaky.s3.requests] == [
        ("POST", False),
        ("GET", False),
    ]


@pytest.mark.parametrize("fault", [Truncate(), Canned(200, b"other bytes"), Canned(500)], ids=repr)
def test_a_bad_download_is_tried_again(flaky, finished, tmp_path, fault):
    flaky.s3.faults += [fault, fault]
    (path,) = flaky.client.download(finished, tmp_path)
    assert path.read_bytes() == encoders.mp4(finished.provider_job_id)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("fault", [Truncate(), Drop(), Canned(200, b"other bytes")], ids=repr)
def test_a_failed_download_leaves_no_file_and_shows_no_link(flaky, finished, tmp_path, fault):
    flaky.s3.faults += [fault] * 3
    with pytest.raises(Unavailable) as error:
        flaky.client.download(finished, tmp_path)
    assert list(tmp_path.iterdir()) == []
    assert "-signature" in finished.files[0].url
    assert "-signature" not in "".join(traceback.format_exception(error.value))


def test_an_expired_link_is_signed_again(flaky, finished, tmp_path):
    flaky.s3.faults.append(Canned(403, "<Code>AccessDenied</Code>"))
    (path,) = flaky.client.download(finished, tmp_path)
    assert path.read_bytes() == encoders.mp4(finished.provider_job_id)


def test_a_saved_file_is_not_fetched_again_and_another_is_not_overwritten(flaky, finished, tmp_path):
    (path,) = flaky.client.download(finished, tmp_path)
    assert flaky.client.download(finished, tmp_path) == [path]
    assert len(flaky.s3.requests) == 1

    path.write_bytes(b"my edit")
    with pytest.raises(PayonceError, match="exists"):
        flaky.client.download(finished, tmp_path)
    assert path.read_bytes() == b"my edit"


def test_files_stay_in_their_folder_and_apart(client, finished, tmp_path):
    names = ["../../a.mp4", "A.mp4", "..\\a.mp4", "nul.mp4", "..", "é" * 300 + ".mp4"]
    job = replace(finished, files=tuple(replace(finished.files[0], name=name) for name in names))
    paths = client.download(job, tmp_path / "out")

    assert sorted(paths) == sorted((tmp_path / "out").iterdir())
    assert len({path.name.lower() for path in paths}) == len(names)


@given(st.text())
def test_any_name_becomes_one_visible_file_name(name):
    safe = safe_name(name)
    assert 0 < len(safe.encode()) <= 255
    assert safe.isprintable()
    assert not safe.startswith((".", "-"))
    assert not set(safe) & set('/\\:*?"<>|')
