"""`payonce doctor`, on a data folder and on a deployment."""

import json
import shutil
from pathlib import Path

import pytest

from payonce.homes.embedded.secrets import variable
from payonce.providers.description import builtin_names
from payonce_client import transport
from payonce_tools.simulator import Simulator
from payonce_tools.simulator.models import SimulatedModel
from tests.harness import eventually
from tests.stack.command_line import run, run_json
from tests.stack.driver import SELFIE, on_both_homes

PRESET = '[presets.p]\nprovider = "replicate"\nendpoint = "{}"\ninput = {{}}\n'
PRICED = PRESET.format("black-forest-labs/flux-dev")


@pytest.fixture(autouse=True)
def _no_keys_and_a_roomy_disk(monkeypatch):
    for name in builtin_names():
        monkeypatch.delenv(variable(name), raising=False)
    monkeypatch.setattr(transport, "ATTEMPTS", 1)
    set_free(monkeypatch, 10**10)


@pytest.fixture
def provider(monkeypatch):
    run("init --local")
    simulator = Simulator("replicate").start()
    simulator.models["black-forest-labs/flux-dev"] = SimulatedModel(
        "FLUX", "image", {"prompt": {}}, required=()
    )
    monkeypatch.setenv("REPLICATE_API_KEY", simulator.api_key)
    configure(simulator, PRICED)
    yield simulator
    simulator.stop()


def configure(simulator, more):
    Path("payonce.toml").write_text(f'[providers.replicate]\nbase_url = "{simulator.base_url}"\n{more}')


def set_free(monkeypatch, free):
    usage = shutil.disk_usage(".")._replace(free=free)
    monkeypatch.setattr("payonce_tools.doctor.checkup.shutil.disk_usage", lambda _: usage)


def troubles(stack=None, *, exits=1):
    report = run_json("doctor", stack, exits=exits)
    assert report["ok"] == (exits == 0)
    found = [it for it in report["findings"] if it["status"] != "ok"]
    assert all(it["fix"] for it in found)
    return {it["check"]: f"{it['status']}: {it['message']} {it['fix']}" for it in found}


def test_a_healthy_folder_passes_and_nothing_is_spent(provider):
    said = run("doctor").stdout
    assert [line.split()[:2] for line in said.splitlines()] == [
        ["ok", f"{check}:"]
        for check in ("config", "prices", "folder", "disk", "replicate", "models", "results")
    ]
    assert provider.books.ledger == []


def test_a_missing_key_a_wrong_one_and_an_outage_are_told_apart(provider, monkeypatch):
    monkeypatch.setenv("REPLICATE_API_KEY", "r8_wrong")
    refused = troubles()["replicate"]
    assert ("was refused" in refused, "r8_wrong" in refused) == (True, False)
    monkeypatch.delenv("REPLICATE_API_KEY")
    assert troubles()["replicate"].endswith("`payonce secrets set replicate`, or set REPLICATE_API_TOKEN.")
    run("secrets set replicate", input=provider.api_key)
    assert troubles(exits=0) == {}
    provider.stop()
    assert "Check the network" in troubles()["replicate"]


@pytest.mark.parametrize("key", ["", "r8_wrong"])
def test_a_key_that_does_not_work_is_the_only_trouble_that_is_named(provider, monkeypatch, key):
    monkeypatch.setenv("REPLICATE_API_KEY", key)
    assert list(troubles()) == ["replicate"]


def test_no_price_is_a_problem_only_under_a_cap_in_dollars(provider):
    configure(provider, PRESET.format("acme/new"))
    assert troubles(exits=0)["prices"].startswith("warning")
    configure(provider, PRESET.format("acme/new") + "[caps.owner]\nusd_per_day = 5")
    assert "[[prices.replicate]]" in troubles()["prices"]


def test_a_setting_that_init_left_blank_is_pointed_out():
    assert "Fill in settings.project" in run("init --provider vertex").stdout
    assert "Set settings.project under [providers.vertex]" in troubles()["config"]


def test_a_wrong_config_does_not_hide_the_folders_troubles(provider, monkeypatch):
    configure(provider, "max_in_flite = 1")
    Path(".payonce").chmod(0o755)
    set_free(monkeypatch, 10**6)
    found = troubles()
    assert "did you mean max_in_flight" in found["config"]
    assert "chmod 700" in found["folder"]
    assert found["disk"].startswith("problem")


def test_a_newer_or_damaged_folder_is_named(provider):
    Path(".payonce/payonce.db").write_bytes(b"not a database" * 500)
    assert "backup" in troubles()["folder"]
    Path(".payonce/folder.json").write_text(json.dumps({"format": 99}))
    assert "newer payonce" in troubles()["folder"]


def test_with_no_home_it_says_how_to_get_one():
    assert "payonce init --local" in troubles()["home"]


@on_both_homes
def test_a_deployment_tries_the_keys_that_it_holds(deploy):
    stack = deploy(f"[providers.runway]\n{SELFIE}")
    assert troubles(stack, exits=0) == {}
    stack.simulators["runway"].api_key = "rotated"
    Path("payonce.toml").write_text(PRICED)
    found = troubles(stack)
    assert "was refused" in found["runway"]
    assert "the deployment lacks: p, replicate" in found["config"]
    assert [it.books.ledger for it in stack.simulators.values()] == [[], []]


def test_a_paused_provider_and_the_callers_own_key_are_checked(deploy):
    stack = deploy("[providers.sume]\nmax_in_flight = 1")
    job = stack.submit({"provider": "sume", "input": {"prompt": "[no-funds]"}})
    eventually(lambda: stack.get(job)["blocker"])
    stack.api_key = stack.new_key("app")
    found = troubles(stack)
    assert "payonce continue sume" in found["sume"]
    assert "admin API key" in found["keys"]
    stack.api_key = "wrong"
    assert "PAYONCE_API_KEY" in troubles(stack)["api"]


def test_a_setting_that_is_still_to_be_given_is_a_problem():
    run("init --local --provider vertex")
    assert "Set settings.project under [providers.vertex]." in run("doctor", exits=1).stdout


def test_a_blank_setting_is_named_once():
    run("init --local --provider vertex")
    assert run("doctor", exits=1).stdout.count("vertex needs your project") == 1
