"""`payonce doctor --end-to-end` passes a sound deployment, and names the part that was broken on purpose."""

import secrets
from pathlib import Path

import pytest

from payonce.core.errors import TransientError
from payonce.core.job import STAND_IN
from payonce.providers import stand_in
from payonce_tools.doctor import end_to_end
from payonce_tools.doctor import on_aws as doctor_on_aws
from payonce_tools.host import files
from tests.cli.terminal import run, run_json
from tests.harness import eventually
from tests.stack.driver import SELFIE

PATH = ["upload", "upload CORS", "create", "submit", "poll", "save", "link", "result CORS", "erase"]
FULL_CAP = "[caps.deployment]\njobs_per_day = 0\nusd_per_day = 0\n"


def doctor(stack=None, *, exits, options=""):
    findings = run_json(f"doctor --end-to-end {options}", stack, exits=exits)["findings"]
    assert all(it["fix"] for it in findings if it["status"] != "ok")
    return {it["check"]: f"{it['status']}: {it['message']} {it['fix']}" for it in findings}


def problems(findings):
    return {check: said for check, said in findings.items() if said.startswith("problem")}


def test_a_data_folder_passes_with_no_provider_key_and_nothing_is_left_to_see():
    run("init --local")
    findings = doctor(exits=1)
    assert [check for check in findings if check in PATH] == PATH
    assert problems(findings).keys().isdisjoint(PATH)
    assert run_json("list")["jobs"] == []
    assert run_json("usage")["usage"] == []


def test_it_runs_at_a_full_cap_and_charges_no_provider(deploy):
    stack = deploy(SELFIE + FULL_CAP)
    assert doctor(stack, exits=0).keys() >= set(PATH)
    assert (stack.ledger, stack.jobs(), stack.call("GET", "/v1/usage").json()["usage"]) == ([], [], [])


def refuse(*_, **__):
    raise TransientError("Access denied.")


def broken(stack, monkeypatch, part):
    """Each function shares one home here, so a fault is tied to the file that only that part touches."""
    results, uploads = type(stack.home.results), type(stack.home.inbox)
    write, link = results.write, results.link
    faults = {
        "upload": (uploads, "write", refuse),
        "submit": (uploads, "link", lambda self, *it, **how: link(self, *it, **how) + "x"),
        "poll": (
            results,
            "write",
            lambda self, key, *it: (refuse if "inline" in key else write)(self, key, *it),
        ),
        "save": (
            results,
            "write",
            lambda self, key, *it: (refuse if "results/" in key else write)(self, key, *it),
        ),
        "link": (
            results,
            "link",
            lambda self, key, *it, **how: link(self, key, *it, **how) + "x" * ("results/" in key),
        ),
        "erase": (results, "delete", lambda self, versions: None),
    }
    monkeypatch.setattr(*faults[part])


@pytest.mark.parametrize("part", ["upload", "submit", "poll", "save", "link", "erase"])
def test_the_broken_part_is_named_and_its_job_needs_nobody(deploy, monkeypatch, part):
    stack = deploy(SELFIE)
    monkeypatch.setattr("payonce_client.transport.ATTEMPTS", 1)
    broken(stack, monkeypatch, part)

    findings = doctor(stack, exits=1)

    assert list(problems(findings)) == [part]
    assert [check for check in findings if check in PATH] == PATH[: PATH.index(part) + 1]
    assert stack.call("GET", "/v1/attention").json()["count"] == 0


def test_a_key_that_only_submit_cannot_read_is_named(deploy, monkeypatch):
    stack = deploy("[providers.replicate]\n")
    answer = stand_in.transport
    monkeypatch.setattr(stand_in, "transport", lambda network, has_key: answer(network, lambda name: False))
    assert "Submit cannot read the provider key of replicate" in doctor(stack, exits=1)["submit"]


@pytest.mark.parametrize("request_", [{"preset": STAND_IN}, {"provider": STAND_IN, "input": {}}])
def test_nobody_but_an_admin_reaches_the_stand_in_and_no_list_shows_it(deploy, request_):
    stack = deploy(SELFIE)
    server = stack.new_key("shop")
    end_user = stack.call("POST", "/v1/tokens", {"visitor": "u1"}).json()["token"]
    for token, more in ((server, {}), (end_user, {}), (None, {"visitor": "u1"})):
        assert stack.post_job(request_ | more, token=token).status_code == 403
    assert stack.post_job({"provider": STAND_IN, "input": {"link": stack.api_url}}).status_code == 403
    assert STAND_IN not in stack.call("GET", "/v1/presets").text + stack.call("GET", "/v1/providers").text


def test_the_job_of_a_check_that_was_cut_short_is_deleted_by_itself(deploy):
    stack = deploy(SELFIE)
    job = stack.until(stack.submit({"preset": STAND_IN, "upload_id": stack.upload()}), "succeeded")
    stack.skip_ahead(hours=2)
    eventually(lambda: stack.call("GET", f"/v1/jobs/{job['id']}").status_code == 404)


@pytest.fixture
def on_aws(deploy, monkeypatch):
    stack = deploy(SELFIE)
    stack.name = f"Stack{secrets.token_hex(4)}"
    for name, value in stack.as_cloudformation_stack(stack.name).items():
        monkeypatch.setenv(name, value)
    return stack


@pytest.mark.emulator
def test_aws_credentials_are_enough_and_no_key_or_file_is_left(on_aws):
    keys = on_aws.call("GET", "/v1/keys").json()
    findings = doctor(exits=0, options=f"--stack {on_aws.name}")
    assert findings.keys() >= {*PATH, "inbox"}
    assert findings["alarms"].startswith("warning: Alarms go to nobody")
    assert (on_aws.stored("inbox"), on_aws.stored("results"), on_aws.ledger) == ([], [], [])
    assert on_aws.call("GET", "/v1/keys").json() == keys


@pytest.mark.emulator
def test_a_bucket_that_sends_no_events_is_named(on_aws, monkeypatch):
    bucket, put = on_aws.settings.inbox_bucket, doctor_on_aws.through_the_inbox
    on_aws.s3.put_bucket_notification_configuration(Bucket=bucket, NotificationConfiguration={})

    def with_less_patience(*arguments):
        monkeypatch.setattr(end_to_end, "PATIENCE_SECONDS", 5)
        return put(*arguments)

    monkeypatch.setattr(doctor_on_aws, "through_the_inbox", with_less_patience)
    assert list(problems(doctor(exits=1, options=f"--stack {on_aws.name}"))) == ["inbox"]
    assert on_aws.stored("inbox") == []


def test_a_site_that_the_deployment_does_not_let_in_is_named(deploy, monkeypatch):
    stack = deploy(SELFIE)
    Path("payonce.toml").write_text('[providers.sume]\n[access]\ncors_origins = ["https://shop.example"]')
    monkeypatch.setitem(files._ALWAYS, "Access-Control-Allow-Origin", stack.api_url)
    found = problems(doctor(stack, exits=1))
    assert list(found) == ["upload CORS", "api CORS"]
    assert "A browser at https://shop.example is not allowed to use the inbox bucket" in found["upload CORS"]


def test_no_aws_credentials_and_no_deployment_is_one_clear_problem(monkeypatch):
    monkeypatch.delenv("AWS_DEFAULT_REGION", raising=False)
    assert "No AWS Region is set" in doctor(exits=1)["aws"]
