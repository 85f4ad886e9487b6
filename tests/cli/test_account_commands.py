import shlex
from types import SimpleNamespace

import pytest

from payonce_client import Client
from payonce_tools.dev import emulator
from payonce_tools.simulator import Canned
from tests.harness import eventually
from tests.stack.command_line import run, run_json
from tests.stack.driver import ANALYSIS, SELFIE, SUME


def test_a_key_works_until_it_is_revoked(deploy):
    stack = deploy(SUME)
    secret = run("keys create --owner shop --label till", stack).stdout.strip()
    shop = SimpleNamespace(api_url=stack.api_url, api_key=secret)
    assert run("callback-secret", shop).stdout.strip() == Client(stack.api_url, secret).callback_secret()
    assert "admin API key" in run("keys create --admin", shop, exits=1).stderr

    listed = run("keys list", stack).stdout
    assert "till" in listed
    assert secret not in listed
    assert secret not in run(f"keys revoke {secret}", stack).output
    assert run_json("list", shop, exits=1)["error"]["code"] == "unauthorized"


def test_the_first_key_needs_no_key(deploy, monkeypatch):
    stack = deploy(SUME)
    stacks = {"Mine": SimpleNamespace(table=stack.services.table, api_url=stack.api_url)}
    monkeypatch.setattr("payonce_tools.connection.aws.Stack", stacks.__getitem__)

    lines = run("keys create --admin --stack Mine").stdout.splitlines()
    exported = dict(shlex.split(line)[1].split("=", 1) for line in lines)
    assert Client(exported["PAYONCE_URL"], exported["PAYONCE_API_KEY"]).me().role == "admin"


@pytest.mark.emulator
def test_a_stack_that_is_not_found_is_an_error_in_json_too(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", emulator.endpoint())
    error = run_json("keys create --admin --stack Missing", exits=1)["error"]
    assert "There is no stack Missing" in error["message"]


def test_an_admin_key_is_not_made_by_leaving_a_flag_out():
    run("keys create", exits=2)


def test_a_paused_provider_is_shown_and_can_be_continued(deploy):
    stack = deploy(SUME + "max_in_flight = 1")
    stack.provider.inject("submit", Canned(402, {"error": {"code": "insufficient_credits"}}), times=None)
    stack.submit()
    eventually(lambda: run_json("providers", stack)["providers"][0]["paused"])
    waiting = stack.submit()
    assert "payonce continue sume" in run("providers", stack).stderr

    stack.provider.clear_faults()
    run("continue sume", stack)
    assert not run_json("providers", stack)["providers"][0]["paused"]
    stack.until(waiting, "succeeded")


def test_usage_adds_up_by_day_provider_and_owner(deploy):
    stack = deploy(SUME + SELFIE.replace("interval_seconds = 3", 'estimate_usd = "0.015"'))
    stack.until(stack.submit(), "succeeded")
    stack.until(stack.submit(token=stack.new_key("shop")), "succeeded")
    stack.until(stack.submit(ANALYSIS), "succeeded")

    total = "3 attempts, $0.80 stated + $0.015 estimated"
    printed = eventually(lambda: total in (text := run("usage", stack).stdout) and text)
    rows = [line.split() for line in printed.splitlines()]
    for row in ("sume 2 0.80 - -", "selfie 1 - 0.015 -", "admin 2 0.40 0.015 -", "shop 1 0.40 - -"):
        assert row.split() in rows
    assert "--file FILE [-p lang=STRING]" in run("presets", stack).stdout


def test_missing_settings_are_named():
    assert "PAYONCE_URL is not set" in run("list", exits=1).stderr


def test_a_command_in_the_wrong_folder_is_sent_to_the_right_one_before_a_new_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    said = run("list", exits=1).stderr
    assert said.startswith("Error: There is no data folder here or above")
    assert said.index("go to your data folder") < said.index("payonce init --local")


def test_an_idempotency_key_in_place_of_an_id_leads_to_the_command_that_takes_one(deploy):
    assert "payonce list --key KEY" in run("get fox-1", deploy(SUME), exits=1).stderr
