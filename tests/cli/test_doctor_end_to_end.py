"""`payonce doctor --end-to-end` passes a sound deployment, and names the part that was broken on purpose."""

import json
import secrets
import tomllib
from pathlib import Path

import pytest
from botocore.exceptions import ClientError

from payonce.config.load import parse_config
from payonce.core.errors import ConfigError, TransientError
from payonce.core.job import NEEDS_ATTENTION, STAND_IN
from payonce.core.outcomes import Credentials
from payonce.homes.aws.clients import Aws
from payonce.inbox import delivery, intake
from payonce.net.transport import HttpReply
from payonce.providers import stand_in
from payonce_client import transport
from payonce_tools.connection import aws
from payonce_tools.doctor import end_to_end
from payonce_tools.doctor import on_aws as doctor_on_aws
from payonce_tools.host import files
from tests.harness import eventually
from tests.stack.command_line import run, run_json
from tests.stack.driver import ANALYSIS, SELFIE, SUME

PATH = ["upload", "upload CORS", "create", "submit", "poll", "save", "link", "result CORS", "erase"]
PRESET = '[presets.{}]\nprovider = "{}"\ninput = {{ model = "m", link = "{{{{file_url}}}}" }}\n'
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


def test_a_data_folder_in_a_cdk_project_does_not_pass_for_the_deployment():
    run("init --local")
    assert "aws" not in doctor(exits=1)
    run("init")
    assert "--stack PayOnce" in doctor(exits=1)["aws"]


def test_it_runs_at_a_full_cap_and_charges_no_provider(deploy):
    stack = deploy(SELFIE + FULL_CAP)
    assert doctor(stack, exits=0).keys() >= set(PATH)
    assert (stack.ledger, stack.jobs(), stack.call("GET", "/v1/usage").json()["usage"]) == ([], [], [])


def refuse(*_, **__):
    raise TransientError("Access denied.")


def broken(stack, monkeypatch, part):
    """Breaks one part of the deployment.

    All functions share one home here, so each fault is tied to the file that only that part touches.
    """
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


def test_an_upload_that_outlives_its_erasure_is_noticed(deploy, monkeypatch):
    stack = deploy(SELFIE)
    monkeypatch.setattr(type(stack.home.inbox), "delete", lambda self, versions: None)
    assert list(problems(doctor(stack, exits=1))) == ["erase"]


def test_without_an_admin_key_it_asks_for_one_and_stores_nothing(deploy):
    stack = deploy(SELFIE)
    stack.api_key = stack.new_key("shop")
    (said,) = problems(doctor(stack, exits=1)).values()
    assert "Set PAYONCE_API_KEY to an admin API key" in said
    assert stack.stored("inbox") == []


def test_a_key_that_was_stored_a_moment_ago_is_not_taken_for_unreadable(deploy, monkeypatch):
    stack = deploy("[providers.replicate]\n")
    kind = type(stack.services.home.secrets)
    read = kind.credentials

    def cached_as_missing(self, name, *, fresh=False):
        return read(self, name, fresh=fresh) if fresh else Credentials("")

    monkeypatch.setattr(kind, "credentials", cached_as_missing)
    assert doctor(stack, exits=0)["submit"].startswith("ok")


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


def test_an_admins_job_there_gives_nobody_else_a_way_in(deploy):
    stack = deploy(SELFIE)
    request = {"preset": STAND_IN, "upload_id": stack.upload()}
    job = stack.until(stack.submit(request), "succeeded")
    server = stack.new_key("shop")
    end_user = stack.call("POST", "/v1/tokens", {"visitor": "u1"}).json()["token"]
    for token in (server, end_user):
        assert stack.post_job({"like": job["id"]}, token=token).status_code == 404
        assert stack.act(job, "retry", {}, token=token).status_code == 404
    assert stack.post_job({"like": job["id"], "visitor": "u1"}).status_code == 403
    own = stack.submit({"preset": "colors", "upload_id": stack.upload(token=server)}, token=server)
    assert stack.post_job({"like": own["id"], "preset": STAND_IN}, token=server).status_code == 403


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        (PRESET.format("open", "NAME"), "sume"),
        (PRESET.format("open", "sume") + 'fallback = "NAME"', "own"),
        (
            '[presets.open]\nsteps = [{ name = "only", preset = "NAME", params.file_url = "{{file_url}}" }]',
            "own",
        ),
    ],
    ids=["preset", "fallback", "step"],
)
def test_no_preset_can_lead_to_the_stand_in(text, allowed):
    text = SUME + PRESET.format("own", "sume") + text
    parse_config(tomllib.loads(text.replace("NAME", allowed)))
    with pytest.raises(ConfigError, match=STAND_IN):
        parse_config(tomllib.loads(text.replace("NAME", STAND_IN)))


def test_the_job_of_a_check_that_was_cut_short_is_deleted_by_itself_with_its_files(deploy):
    stack = deploy(SELFIE)
    job = stack.until(stack.submit({"preset": STAND_IN, "upload_id": stack.upload()}), "succeeded")
    stack.skip_ahead(hours=2)
    eventually(lambda: stack.call("GET", f"/v1/jobs/{job['id']}").status_code == 404)
    assert (stack.stored("inbox"), stack.stored("results")) == ([], [])
    assert job["id"] not in stack.table_text()


@pytest.mark.parametrize("step", ["submit", "poll"])
def test_a_job_that_goes_wrong_after_the_check_has_ended_needs_nobody(deploy, monkeypatch, step):
    """With a real provider, these jobs would become `unconfirmed` and `gave_up`."""
    stack, answer = deploy(SELFIE), stand_in.transport

    def unreadable(*how):
        return lambda request: (
            HttpReply(200, {}, b"?") if bool(request.body) == (step == "submit") else answer(*how)(request)
        )

    monkeypatch.setattr(stand_in, "transport", unreadable)
    job = stack.submit({"preset": STAND_IN, "upload_id": stack.upload()})

    assert stack.until(job, "failed", *NEEDS_ATTENTION)["status"] == "failed"
    assert stack.call("GET", "/v1/attention").json()["count"] == 0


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
def test_a_stack_whose_api_is_down_points_to_its_log_and_not_to_a_variable(on_aws, monkeypatch):
    def bad_gateway(self):
        raise transport.error_for(502, b"", self.url)

    monkeypatch.setattr(doctor_on_aws.Connection, "me", bad_gateway)
    said = doctor(exits=1, options=f"--stack {on_aws.name}")["api"]
    assert ("`payonce: api`" in said, "PAYONCE_URL" in said) == (True, False)


@pytest.mark.emulator
def test_a_bucket_that_sends_no_events_is_named(on_aws, monkeypatch):
    bucket, put = on_aws.settings.inbox_bucket, doctor_on_aws.through_the_inbox
    on_aws.s3.put_bucket_notification_configuration(Bucket=bucket, NotificationConfiguration={})

    def with_less_patience(*arguments):
        monkeypatch.setattr(end_to_end, "PATIENCE_SECONDS", 5)
        yield from put(*arguments)

    monkeypatch.setattr(doctor_on_aws, "through_the_inbox", with_less_patience)
    assert list(problems(doctor(exits=1, options=f"--stack {on_aws.name}"))) == ["inbox"]
    assert on_aws.stored("inbox") == []


@pytest.mark.emulator
def test_no_event_tells_the_users_system_of_its_jobs(on_aws, monkeypatch):
    published = []
    monkeypatch.setattr(
        type(on_aws.services.home), "publish", lambda self, kind, detail: published.append(detail)
    )
    doctor(exits=0, options=f"--stack {on_aws.name}")
    job = on_aws.submit(ANALYSIS)
    eventually(lambda: published)
    assert [json.loads(it)["data"]["id"] for it in published] == [job["id"]]


@pytest.mark.emulator
@pytest.mark.parametrize(("folder", "is_reported"), [(STAND_IN, False), ("colors", True)])
def test_an_event_that_comes_after_the_check_deleted_its_file_raises_no_alarm(on_aws, folder, is_reported):
    place = {"bucket": {"name": on_aws.settings.inbox_bucket}, "object": {"key": f"inbox/{folder}/gone"}}
    event = {"detail-type": "Object Created", "detail": place, "payonce": {"misses": 99}}
    intake.take(on_aws.services, delivery.Delivery(event, 1, lambda: 900))
    assert bool(on_aws.stored("results")) == is_reported


@pytest.mark.emulator
@pytest.mark.parametrize("with_url", [False, True], ids=["stack", "url"])
@pytest.mark.parametrize(
    ("operation", "check"),
    [("PutObject", "inbox"), ("GetObject", "inbox"), ("ListSubscriptionsByTopic", "alarms")],
)
def test_what_the_callers_credentials_may_not_do_is_not_blamed_on_the_deployment(
    on_aws, monkeypatch, operation, check, with_url
):
    def deny(**_):
        raise ClientError({"Error": {"Code": "AccessDenied"}}, operation)

    def restricted(session):
        # S3 has no permission of its own for HEAD.
        for denied in (operation, "HeadObject") if operation == "GetObject" else (operation,):
            session.events.register(f"before-call.*.{denied}", deny)
        return Aws(session)

    monkeypatch.setattr(aws, "Aws", restricted)
    if with_url:
        monkeypatch.setattr(doctor_on_aws, "_stack_at", lambda url: aws.Stack(on_aws.name))
    findings = doctor(on_aws, exits=0, options="" if with_url else f"--stack {on_aws.name}")
    assert findings[check].startswith("warning")
    assert f"(AccessDenied) when calling the {operation} operation" in findings[check]
    assert findings.keys() >= {"inbox", "alarms"}


def test_each_preflight_asks_what_a_browser_would(deploy, monkeypatch):
    """S3 refuses a preflight whose headers its rule lacks, and no emulator here does."""
    access = '[access]\ncors_origins = ["https://shop.example"]\n'
    stack, asked, exchange = deploy(access + SELFIE), [], transport.exchange
    Path("payonce.toml").write_text(access + "[providers.sume]\n")

    def noting(method, url, **options):
        if method == "OPTIONS" and options["headers"]["Origin"] == "https://shop.example":
            asked.append(options["headers"].get("Access-Control-Request-Headers"))
        return exchange(method, url, **options)

    monkeypatch.setattr(transport, "exchange", noting)
    doctor(stack, exits=0)
    assert asked == [None, "authorization,content-type,idempotency-key", "range"]


def test_a_site_that_the_deployment_does_not_let_in_is_named(deploy, monkeypatch):
    stack = deploy(SELFIE)
    Path("payonce.toml").write_text('[providers.sume]\n[access]\ncors_origins = ["https://shop.example"]')
    monkeypatch.setitem(files._ALWAYS, "Access-Control-Allow-Origin", stack.api_url)
    found = problems(doctor(stack, exits=1))
    assert list(found) == ["upload CORS", "api CORS", "result CORS"]
    assert "A browser at https://shop.example is not allowed to use the inbox bucket" in found["upload CORS"]


def test_no_aws_credentials_and_no_deployment_is_one_clear_problem(monkeypatch):
    monkeypatch.delenv("AWS_DEFAULT_REGION", raising=False)
    assert "No AWS Region is set" in doctor(exits=1)["aws"]
