"""`run`, files inside a request, and keys made from requests."""

import hashlib
import io
import json
import os
import pickle
import uuid

import pytest
import requests

import payonce_client
from payonce_client import AUTO, Client, PayonceError, Refused, WaitStopped
from payonce_tools.simulator import encoders
from tests.stack.command_line import run_json
from tests.stack.driver import SELFIE, Driver

TOML = f"""{SELFIE}
[presets.caption]
provider = "selfie"
input = {{ image = "{{{{photo}}}}", text = "{{{{words}}}}" }}
params = {{ photo = {{ type = "file" }}, words = {{ type = "string", default = "hi" }} }}
estimate_usd = 0.25
[providers.replicate]
"""
MODEL = {"provider": "replicate", "endpoint": "acme/image"}


@pytest.fixture(scope="module")
def stack():
    with Driver(TOML) as driver:
        yield driver


@pytest.fixture
def photo(tmp_path):
    (path := tmp_path / "me.jpg").write_bytes(encoders.jpeg(str(uuid.uuid4())))
    return path


@pytest.fixture
def paid(stack):
    """Gives a function that lists the charges made since the test began."""
    before = {name: len(it.ledger) for name, it in stack.simulators.items()}
    return lambda: [it for name, sim in stack.simulators.items() for it in sim.ledger[before[name] :]]


def uploaded(link):
    return requests.get(link, timeout=60).content


class Pipe(io.RawIOBase):
    def __init__(self, data):
        self.readinto = io.BytesIO(data).readinto


def test_run_gives_the_saved_result_and_a_second_run_pays_nothing(stack, client, paid):
    first, second = (client.run(key="a fox", **MODEL, input={"prompt": "a fox"}) for _ in range(2))

    assert (first.created, second.created, second.id, len(paid())) == (True, False, first.id, 1)
    assert client.read(second) == stack.simulators["replicate"].result_of(first.provider_job_id).data
    with pytest.raises(PayonceError, match=r"Its files are: image-1\.jpg"):
        client.read(first, "other.jpg")


def test_a_path_its_bytes_and_its_open_file_are_one_request(client, photo, paid):
    with photo.open("rb") as file:
        file.read(5)
        forms = [photo, photo.read_bytes(), file, file, Pipe(photo.read_bytes())]
        jobs = [client.run(key=AUTO, preset="caption", params={"photo": it}) for it in forms]
        assert file.tell() == 5

    assert len({job.id for job in jobs}) == len(paid()) == 1
    assert jobs[0].output["input_sha256"] == hashlib.sha256(photo.read_bytes()).hexdigest()


def test_files_stand_anywhere_in_an_input_and_text_stays_text(stack, client, photo, paid):
    still = client.run(key=AUTO, **MODEL, input={"prompt": str(photo)})
    words = f"{{{{image}}}} job:{still.id}"
    given = {"refs": [{"a b": photo}, still.files[0], still, still.file()], "image": photo, "prompt": words}
    job = client.run(key=AUTO, **MODEL, input=given)

    assert client.run(key=AUTO, **MODEL, input=dict(reversed(given.items()))).id == job.id
    first, sent = (it.body["input"] for it in paid())
    assert (first["prompt"], sent["prompt"]) == (str(photo), words)
    links = [sent["image"], sent["refs"][0]["a b"], *sent["refs"][1:]]
    assert [uploaded(it) for it in links] == [photo.read_bytes()] * 2 + [client.read(still)] * 3


def test_like_replaces_only_the_file_that_is_given_again(stack, client, photo, paid):
    job = client.run(key=AUTO, **MODEL, input={"image": photo, "mask": encoders.jpeg("a")})
    client.run(key=AUTO, like=job, input={"mask": encoders.jpeg("b")})

    sent = paid()[1].body["input"]
    assert [uploaded(sent[it]) for it in ("image", "mask")] == [photo.read_bytes(), encoders.jpeg("b")]


def test_an_automatic_key_never_changes_and_leaves_out_only_the_tags(client):
    request = {"preset": "caption", "params": {"words": "é", "photo": b"bytes"}}
    upload_id = f"upl_{hashlib.sha256(b'bytes').hexdigest()}"
    text = f'{{"params":{{"photo":"{upload_id}","words":"\\u00e9"}},"preset":"caption"}}'

    assert client.key_for(**request) == f"auto-{hashlib.sha256(text.encode()).hexdigest()[:40]}"
    assert client.key_for(**request, tags={"a": "b"}, like=None) == client.key_for(**request)
    assert client.key_for(**request, metadata={"take": 2}) != client.key_for(**request)


def test_the_command_makes_the_same_key(stack, client, photo, paid):
    job = client.run(key=AUTO, preset="caption", params={"photo": photo})
    command = f"submit --preset caption -p photo={photo} --auto-key --tag a=b"

    assert run_json(f"{command} --dry-run", stack)["job_id"] == job.id
    assert run_json(command, stack)["id"] == job.id
    assert run_json(f"{command} --key k", stack, exits=2)["error"]["code"] == "invalid_arguments"
    assert len(paid()) == 1


def test_a_request_with_a_file_is_priced_with_nothing_uploaded(stack, client, photo):
    before = stack.stored("inbox")
    assert client.estimates([{"preset": "caption", "params": {"photo": photo}}])[0].estimate_usd == "0.25"
    assert stack.stored("inbox") == before


@pytest.mark.parametrize(
    ("more", "error", "status"),
    [
        ({"input": {"a": "[fail]"}}, payonce_client.JobFailed, "failed"),
        ({"input": {"a": "[drop]"}}, payonce_client.JobUnconfirmed, "unconfirmed"),
        ({"input": {"a": "[slow]"}, "max_polls": 1}, payonce_client.JobGaveUp, "gave_up"),
    ],
)
def test_any_other_ending_is_raised_with_its_job_each_time_and_paid_once(client, paid, more, error, status):
    for _ in range(2):
        with pytest.raises(error) as raised:
            client.run(key=AUTO, provider="selfie", **more)

    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), copy.job.status, copy.code) == (error, status, copy.job.error.code)
    assert copy.job.id in str(copy)
    assert len(paid()) == 1


def test_a_slow_a_canceled_and_an_erased_job_are_no_results(client):
    request = {"key": AUTO, **MODEL, "input": {"prompt": "[slow]"}}
    with pytest.raises(WaitStopped) as slow:
        client.run(**request, timeout=0)
    client.cancel(slow.value.job)
    with pytest.raises(payonce_client.JobCanceled):
        client.run(**request)

    client.delete(client.run(key="erased", **MODEL, input={}))
    with pytest.raises(payonce_client.JobErased):
        client.run(key="erased", **MODEL, input={})


@pytest.mark.parametrize(
    ("params", "error", "says"),
    [
        (lambda it: {"photo": it, "words": it}, PayonceError, "words is given a file"),
        (lambda it: {"photo": io.StringIO("text")}, PayonceError, '"rb"'),
        (lambda it: {"photo": b""}, PayonceError, "empty"),
        (lambda it: {"photo": it.parent}, PayonceError, "not a file"),
        (lambda it: {"photo": it.with_name("gone.jpg")}, FileNotFoundError, "gone"),
        (lambda it: {"photo": bytes(8) + os.urandom(50)}, Refused, "cannot be uploaded"),
    ],
)
def test_a_file_that_cannot_be_meant_starts_nothing(client, photo, params, error, says):
    with pytest.raises(error, match=says):
        client.run(key="never", preset="caption", params=params(photo))
    assert client.lookup(["never"]) == {}


def test_models_turn_into_plain_json(stack, client):
    job = client.get(client.run(key="plain", provider="selfie", input={}))
    token = client.create_token(job_id=job.id)

    assert job.to_dict()["files"][0]["sha256"] == stack.get({"id": job.id})["files"][0]["sha256"]
    for model in (job, token, client.presets()):
        assert json.loads(json.dumps(model.to_dict())) == model.to_dict() == json.loads(model.to_json())


def test_a_misspelt_field_is_an_error_here():
    with pytest.raises(TypeError, match="'parms' is not a field"):
        Client("http://127.0.0.1:1", "key").key_for(preset="caption", parms={})
