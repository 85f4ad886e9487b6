"""The AWS home's upload forms and links, at SeaweedFS, which checks signatures and policies."""

import hashlib
import json
import socket
import time
from contextlib import suppress
from functools import partial

import boto3
import pytest
import requests
from botocore.exceptions import BotoCoreError, ClientError

from payonce.homes.aws.bucket import PART_BYTES
from payonce.homes.aws.clients import Aws
from payonce.homes.interfaces import UploadPolicy
from payonce_client import Client
from payonce_tools.dev import emulator
from payonce_tools.simulator import encoders
from tests.harness import eventually
from tests.platforms.programs import free_ports, installed
from tests.programs import is_listening, server
from tests.stack.command_line import run_json
from tests.stack.driver import SUME
from tests.stack.emulated import EmulatedDriver

pytestmark = pytest.mark.emulator

DOMAIN = "s3.test"
PHOTO = encoders.jpeg("a photo")
CONFIG = f"""{SUME}
[presets.animate]
provider = "sume"
input = {{ model = "test-model", image_url = "{{{{file_url}}}}" }}
"""


@pytest.fixture(scope="module")
def seaweed_port(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seaweed")
    user = {
        "name": "payonce",
        "credentials": [{"accessKey": "id", "secretKey": "secret"}],
        "actions": ["Admin"],
    }
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags = ports | {
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "s3.ip.bind": "127.0.0.1",
        "s3.port.iceberg": 0,
        "master.telemetry": "false",
        "dir": folder,
        "master.volumeSizeLimitMB": 64,
        "volume.max": 100,
        "volume.minFreeSpace": 0,
        "s3.config": folder / "users.json",
        "s3.domainName": DOMAIN,
    }
    command = [installed("programs/bin/weed"), "server", "-s3", *(f"-{n}={v}" for n, v in flags.items())]
    with (folder / "log").open("wb") as log, server(*command, cwd=folder, stdout=log, stderr=log):
        eventually(lambda: is_listening(ports["s3.port"]))
        yield ports["s3.port"]


def takes_a_file(s3, bucket):
    """Tries to store a file, since SeaweedFS answers a moment before it has anywhere to store one."""
    with suppress(BotoCoreError, ClientError):
        return s3.put_object(Bucket=bucket, Key="first", Body=b"first")


@pytest.fixture(scope="module")
def stack(seaweed_port):
    """Runs the AWS home on moto, with SeaweedFS for S3. As on AWS, a bucket's name is in its host name."""
    resolve = socket.getaddrinfo

    def resolve_buckets(host, *more, **options):
        return resolve("127.0.0.1" if str(host).endswith(DOMAIN) else host, *more, **options)

    with EmulatedDriver(CONFIG) as stack, pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", resolve_buckets)
        patch.setenv("AWS_ENDPOINT_URL_S3", f"http://{DOMAIN}:{seaweed_port}")
        s3 = Aws(boto3.Session("id", "secret", region_name=emulator.REGION)).client("s3")
        for bucket in (stack.settings.inbox_bucket, stack.settings.results_bucket):
            s3.create_bucket(Bucket=bucket)
            s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
            eventually(partial(takes_a_file, s3, bucket))
        patch.setitem(stack.aws._clients, "s3", s3)
        yield stack


@pytest.fixture(scope="module")
def job(stack):
    return Client(stack.api_url, stack.api_key).run(key="a", preset="animate", file=PHOTO)


def get(url, **options):
    return requests.get(url, timeout=60, **options)


def post(url, fields, data):
    return requests.post(url, data=fields, files={"file": data}, timeout=60, allow_redirects=False)


def test_the_provider_can_read_the_clients_upload_by_its_link(stack, job):
    (charge,) = stack.ledger
    assert DOMAIN in charge.body["image_url"]
    response = get(charge.body["image_url"])
    assert (response.content, response.headers["Content-Type"]) == (PHOTO, "image/jpeg")


def test_a_result_can_be_shown_played_from_the_middle_and_saved(stack, job):
    (file,) = job.files
    shown = get(file.url)
    assert hashlib.sha256(shown.content).hexdigest() == file.sha256
    assert shown.headers["Content-Type"] == file.content_type
    assert get(file.url, headers={"Range": "bytes=10-19"}).content == shown.content[10:20]

    saved = get(stack.call("GET", f"/v1/jobs/{job.id}/files/{file.name}").json()["url"])
    assert saved.content == shown.content
    assert saved.headers["Content-Disposition"] == f'attachment; filename="{file.name}"'


def test_a_link_reads_only_its_own_file_as_its_own_type(job):
    (file,) = job.files
    unsigned = file.url.partition("?")[0]
    for url in (unsigned, file.url.replace(file.name, "output.json"), file.url.replace("type=", "type=x")):
        assert get(url).status_code == 403
    assert requests.delete(file.url, timeout=60).status_code == 403


def test_a_large_file_with_an_awkward_name_is_written_in_parts_and_read_by_its_link(stack):
    results, key = stack.services.home.results, "results/any/a b+c&d=é 猫%20.bin"
    data = bytes(range(256)) * (PART_BYTES // 256 + 1)
    results.write(key, [data], "application/octet-stream")
    assert get(results.link(key, 600)).content == data


def test_an_expired_link_and_an_expired_form_are_refused(stack, job):
    home = stack.services.home
    link = home.results.link(job.files[0].key, 1)
    form = home.inbox.upload_form("uploads/late", UploadPolicy("image/jpeg", 1, 100, None), 1)
    time.sleep(2)

    assert get(link).status_code == 403
    assert post(*form, b"late").status_code >= 300
    assert home.inbox.head("uploads/late") is None


@pytest.mark.parametrize(
    ("changed", "data"),
    [
        pytest.param({}, PHOTO + b"!", id="larger"),
        pytest.param({}, PHOTO[:-1], id="smaller"),
        pytest.param({"Content-Type": "text/html"}, PHOTO, id="another type"),
        pytest.param({"key": "inbox/animate/photo.jpg"}, PHOTO, id="another name"),
        pytest.param({"x-amz-signature": "0" * 64}, PHOTO, id="another signature"),
    ],
)
def test_a_form_takes_only_the_file_that_it_was_made_for(stack, changed, data):
    form = stack.call("POST", "/v1/uploads", {"content_type": "image/jpeg", "bytes": len(PHOTO)}).json()
    inbox, fields = stack.services.home.inbox, form["fields"] | changed

    assert post(form["url"], fields, data).status_code >= 300
    assert inbox.head(fields["key"]) is None

    assert post(form["url"], form["fields"], PHOTO).status_code == 204
    assert b"".join(inbox.read(form["fields"]["key"])) == PHOTO


@pytest.mark.parametrize(
    ("bucket", "change", "part"),
    [
        ("inbox", {}, None),
        ("inbox", {"AllowedOrigins": ["https://other.example"]}, "upload CORS"),
        ("results", {"AllowedOrigins": ["https://other.example"]}, "result CORS"),
        ("results", {"AllowedHeaders": ["Accept"]}, "result CORS"),
    ],
)
def test_the_doctor_passes_sound_cors_rules_and_names_a_wrong_one(
    stack, monkeypatch, tmp_path, bucket, change, part
):
    monkeypatch.chdir(tmp_path)
    for name, method, header in (("inbox", "POST", "*"), ("results", "GET", "Range")):
        rule = {"AllowedOrigins": [stack.api_url], "AllowedMethods": [method], "AllowedHeaders": [header]}
        rules = {"CORSRules": [rule | (change if name == bucket else {})]}
        stack.aws.client("s3").put_bucket_cors(
            Bucket=getattr(stack.settings, f"{name}_bucket"), CORSConfiguration=rules
        )

    findings = run_json("doctor --end-to-end", stack, exits=int(bool(part)))["findings"]

    assert [it["check"] for it in findings if it["status"] != "ok"] == ([part] if part else [])
    assert findings[-1]["check"] == "erase"
