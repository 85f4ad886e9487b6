import hashlib
import json
import re
from pathlib import Path

import pytest

from payonce_tools.simulator import Drop
from tests.stack.command_line import run, run_json
from tests.stack.driver import SELFIE, SUME, Driver
from tests.stack.relay import Relay, skip_pauses

TYPED = """
[presets.typed]
provider = "sume"
input = { prompt = "{{prompt}}", n = "{{n}}", scale = "{{scale}}", loop = "{{loop}}", mask = "{{mask}}" }
params.prompt = { type = "string" }
params.n = { type = "integer", default = 1 }
params.scale = { type = "number", default = 1 }
params.loop = { type = "boolean", default = true }
params.mask = { type = "file", optional = true }
"""


@pytest.fixture(scope="module")
def running():
    with Driver(SUME + SELFIE + TYPED) as driver:
        yield driver


@pytest.fixture
def stack(running):
    for simulator in running.simulators.values():
        simulator.ledger.clear()
    return running


def test_parameters_take_their_declared_types_and_the_files_are_saved(stack):
    Path("mask.png").write_bytes(b"a mask")
    flags = "-p prompt=007 -p n=3 -p scale=1.5 -p loop=False -p mask=mask.png"
    job = run_json(f"submit --preset typed {flags} --download out", stack)

    (charge,) = stack.simulators["sume"].ledger
    assert [charge.body[name] for name in ("prompt", "n", "scale", "loop")] == ["007", 3, 1.5, False]
    assert charge.body["mask"].startswith(stack.files_url)
    assert (
        Path("out", job["id"], job["files"][0]["name"]).read_bytes()
        == stack.simulators["sume"].result_of().data
    )


def test_the_same_command_with_a_file_and_a_key_pays_once(stack):
    Path("me.jpg").write_bytes(b"a photo")
    first, second = (run_json("submit --preset colors --file me.jpg --key me --wait", stack) for _ in "12")

    assert first["output"]["input_sha256"] == hashlib.sha256(b"a photo").hexdigest()
    assert (second["id"], second["created"]) == (first["id"], False)
    assert first["created"] is True
    assert len(stack.simulators["selfie"].ledger) == 1


def test_the_key_that_is_printed_finds_a_job_whose_every_reply_was_lost(stack, monkeypatch):
    skip_pauses(monkeypatch)
    line = """submit --provider sume --input '{"prompt": "lost"}'"""
    relay = Relay(stack.api_url)
    relay.faults += [None, None, *[Drop()] * 3]  # The first two calls only ask whether it is safe to pay.
    with monkeypatch.context() as patched:
        patched.setattr(stack, "api_url", relay.url)
        lost = run(line, stack, exits=5)
    relay.stop()

    key = re.search(r"--key \S+", lost.stderr.splitlines()[0])[0]
    assert "already has its job" in run(f"{line} {key} --wait", stack).stderr
    assert len(stack.simulators["sume"].ledger) == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_input_comes_from_a_file_or_a_pipe_in_any_usual_encoding(stack, encoding):
    data = json.dumps({"prompt": "café"}, ensure_ascii=False).encode(encoding)
    Path("in.json").write_bytes(data)
    run("submit --provider sume --input @in.json --key café --wait", stack)
    job = run_json("submit --provider sume --input - --key café", stack, input=data)
    assert (job["created"], job["status"]) == (False, "succeeded")


def test_a_takeover_sends_nothing(stack, deploy):
    sume = stack.simulators["sume"]
    run("""submit --provider sume --input '{"prompt": "x"}' --provider-idempotency-key old-1 --wait""", stack)
    (charge,) = sume.ledger
    assert charge.idempotency_key == "old-1"

    other = deploy(
        f'[providers.sume]\nbase_url = "{sume.base_url}"', environment={"SUME_API_KEY": sume.api_key}
    )
    job = run_json(f"submit --provider sume --provider-job-id {charge.provider_job_id} --wait", other)
    assert (job["status"], len(sume.ledger)) == ("succeeded", 1)


@pytest.mark.parametrize(
    ("flags", "exits", "says"),
    [
        ("", 2, "--preset"),
        ("--provider sume --input '{prompt: 1}'", 2, "line 1 column 2"),
        ("""--provider sume --input '{"a": 1, "a": 2}'""", 2, "given twice"),
        ("""--provider sume --input '{"a": NaN}'""", 1, "JSON"),
        ("--provider sume --input [1]", 2, "JSON object"),
        ("--provider sume --input @none.json", 1, "none.json"),
        ("--provider sume --input {} --key ''", 1, "key"),
        ("--provider sume --input {} -p n=1", 2, "--preset"),
        ("--provider soom --input {}", 1, "It has: sume"),
        ("--preset typed -p prompt", 2, "NAME=VALUE"),
        ("--preset typed -p prompt=a -p prompt=b", 2, "twice"),
        ("--preset typed -p prompt=a -p scale=1,5", 2, "scale"),
        ("--preset typed -p prompt=a -p promt=b", 1, "promt"),
        ("--preset colors --file none.jpg", 1, "none.jpg"),
        ("--preset colors --file empty.jpg", 1, "empty"),
        ("--preset colors --file page.html", 1, "text/html"),
    ],
)
def test_a_mistake_is_named_and_makes_no_job(stack, flags, exits, says):
    Path("empty.jpg").touch()
    Path("page.html").write_text("<p>")
    before = len(stack.jobs())
    assert says in run(f"submit {flags}", stack, exits=exits).stderr.partition("Error:")[2]
    assert len(stack.jobs()) == before
