import hashlib
import random

import boto3
import pytest

from payonce.core import limits
from payonce.core.errors import TransientError
from payonce.homes.aws.bucket import PART_BYTES, S3Bucket
from payonce.homes.aws.clients import Aws
from payonce.net.checked_file import CheckedFile, TooLarge

pytestmark = pytest.mark.emulator

SIZES = pytest.mark.parametrize("size", [10, PART_BYTES + 10], ids=["small", "large"])


@pytest.fixture
def s3(monkeypatch):
    from moto import mock_aws  # moto is slow to import.

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with mock_aws():
        client = boto3.client("s3", "us-east-1", aws_access_key_id="test", aws_secret_access_key="test")
        client.create_bucket(Bucket="results")
        yield client


def copy(s3, chunks, content_type="video/mp4", **expected):
    aws, file = Aws(), CheckedFile(chunks, **expected)
    aws.client = lambda service: s3
    S3Bucket(aws, "results").write("out", file, content_type or "")
    return file.size, file.digest.hexdigest()


def assert_nothing_is_left(s3):
    assert "Contents" not in s3.list_objects_v2(Bucket="results")
    assert "Uploads" not in s3.list_multipart_uploads(Bucket="results")


@pytest.mark.parametrize(
    ("size", "chunk", "parts"),
    [(1, 1, ""), (PART_BYTES, 99_999, ""), (PART_BYTES + 1, 99_999, "2"), (2 * PART_BYTES + 1, 10**9, "3")],
)
def test_the_object_is_the_download(s3, size, chunk, parts):
    data = random.Random(size).randbytes(size)
    digest = hashlib.sha256(data).hexdigest()
    chunks = (data[start : start + chunk] for start in range(0, size, chunk))
    assert copy(s3, chunks, expected_bytes=size, expected_sha256=digest.upper()) == (size, digest)
    stored = s3.get_object(Bucket="results", Key="out")
    assert hashlib.sha256(stored["Body"].read()).hexdigest() == digest
    assert (stored["ContentType"], stored["ETag"].strip('"').partition("-")[2]) == ("video/mp4", parts)


@SIZES
@pytest.mark.parametrize("off_by", [-1, 1])
def test_a_wrong_length_leaves_nothing(s3, size, off_by):
    with pytest.raises(TransientError, match="stated"):
        copy(s3, [bytes(size - 1), b"x"], expected_bytes=size + off_by)
    assert_nothing_is_left(s3)


@SIZES
def test_a_wrong_checksum_leaves_nothing(s3, size):
    with pytest.raises(TransientError, match="SHA-256"):
        copy(s3, [bytes(size)], expected_sha256="0" * 64)
    assert_nothing_is_left(s3)


def test_an_empty_download_leaves_nothing(s3):
    with pytest.raises(TransientError, match="empty"):
        copy(s3, [b""])
    assert_nothing_is_left(s3)


def breaking(size):
    yield bytes(size)
    raise TransientError("cut off")


@SIZES
def test_a_download_that_breaks_leaves_nothing(s3, size):
    with pytest.raises(TransientError, match="cut off"):
        copy(s3, breaking(size))
    assert_nothing_is_left(s3)


def test_a_failed_abort_does_not_hide_the_cause(s3, monkeypatch):
    monkeypatch.setattr(s3, "abort_multipart_upload", lambda **request: 1 / 0)
    with pytest.raises(TransientError, match="cut off"):
        copy(s3, breaking(PART_BYTES + 1))


def test_a_file_declared_too_large_is_not_read(s3):
    with pytest.raises(TooLarge):
        copy(s3, breaking(1), expected_bytes=limits.RESULT_FILE_BYTES + 1)


def test_an_endless_download_stops_at_the_limit(s3, monkeypatch):
    monkeypatch.setattr(limits, "RESULT_FILE_BYTES", 2 * PART_BYTES)
    with pytest.raises(TooLarge):
        copy(s3, iter(lambda: bytes(limits.MB), None))
    assert_nothing_is_left(s3)


@pytest.mark.parametrize("content_type", [None, "", "video/mp4\r\nX: y", "vid\xe9o/mp4"])
def test_an_unusable_content_type_does_not_cost_the_result(s3, content_type):
    copy(s3, [b"video"], content_type)
    assert s3.head_object(Bucket="results", Key="out")["ContentType"] == "application/octet-stream"
