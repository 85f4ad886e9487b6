import json
import re
import signal
import socket
import stat
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests

from payonce.core.clock import Clock
from payonce.providers.description import builtin_names
from payonce_client import Client
from payonce_tools.dev import providers
from payonce_tools.simulator import Delay, Simulator
from tests.stack.command_line import environment, run, run_json
from tests.stack.driver import VIDEO

OUTPUTS = Path("run/outputs.json")


def start_dev(spawn, flags="", **variables):
    dev = spawn(f"dev --port 0 --outputs-file {OUTPUTS} {flags}", environment(**variables))
    dev.until(OUTPUTS.exists)
    return dev, SimpleNamespace(**json.loads(OUTPUTS.read_text()))


@pytest.mark.emulator
def test_an_empty_folder_gets_the_starter_config_and_every_provider_simulated(spawn):
    dev, outputs = start_dev(spawn, "--speed 50")
    assert stat.S_IMODE(OUTPUTS.stat().st_mode) == 0o600
    assert set(vars(outputs)) == {
        *("api_url", "api_key", "aws_endpoint", "inbox_bucket", "results_bucket", "state_machine_arn")
    }
    assert f"export PAYONCE_URL={outputs.api_url}\nexport PAYONCE_API_KEY={outputs.api_key}\n" in dev.text
    assert "memory only" in dev.text
    ledgers = dict(re.findall(r"(\w+) +simulated, ledger at (\S+)", dev.text))
    assert set(ledgers) == set(builtin_names())

    job = run_json("submit --preset video -p prompt=[drop] --wait", outputs)
    piped, example = re.search(r"^echo '(.*)' \| payonce (submit .*)", dev.text, re.MULTILINE).groups()
    run(example, outputs, input=piped)
    assert len(requests.get(ledgers["sume"], timeout=60).json()["charges"]) == 2

    dev.send_signal(signal.SIGINT)
    assert dev.wait() == 0
    assert f"{job['id']} Job is succeeded" in dev.text
    assert '"level"' not in dev.text
    assert "No job was unfinished" in dev.text
    assert not OUTPUTS.exists()


@pytest.mark.emulator
def test_stopping_names_what_providers_still_have_and_waits_for_no_slow_call(spawn):
    with Simulator("sume", duration_seconds=10**9) as sume:
        Path("payonce.toml").write_text(f'[providers.sume]\nbase_url = "{sume.base_url}"')
        dev, outputs = start_dev(spawn, SUME_API_KEY=sume.api_key)
        client = Client(outputs.api_url, outputs.api_key)
        accepted = client.submit(key="accepted", **VIDEO)
        dev.until(lambda: client.get(accepted).status == "running")
        sume.inject("submit", Delay(600))
        in_the_air = client.submit(key="in the air", **VIDEO)
        dev.until(lambda: len(sume.ledger) == 2)

        dev.send_signal(signal.SIGTERM)
        assert dev.wait() == 0

    assert f"{accepted.id} running: sume has it as {sume.ledger[0].provider_job_id}" in dev.text
    assert f"{in_the_air.id} submitting: sume may have it" in dev.text
    assert "outcome is unknown" not in dev.text
    assert sume.api_key not in dev.text


def test_the_banner_says_which_providers_cost_money_and_which_lack_a_key():
    from payonce_tools.commands import dev_session  # This is slow to import.

    # Only the config is read: no stack runs, so nothing can be sent.
    tables = {name: {"base_url": f"https://{name}.invalid"} for name in ("sume", "luma")}
    found = providers.set_up({"providers": tables}, {"SUME_API_KEY": "s3cret"}, Clock(1), all_builtins=False)
    sume, luma = (dev_session.standing(found, name).plain for name in tables)
    assert sume == "REAL, and costs money: https://sume.invalid, with SUME_API_KEY"
    assert luma.startswith("no provider key: set LUMA_API_KEY")


@pytest.mark.parametrize(("real", "used"), [([], {"OWN"}), (["luma", "fal"], {"OWN", "LUMA", "FAL"})])
def test_a_key_in_the_shell_is_used_only_on_loopback_or_for_a_provider_that_is_named(real, used):
    from payonce_tools.dev.stack import usable_keys  # This is slow to import.

    tables = {
        "sume": {},
        "luma": {"base_url": "https://luma.invalid"},
        "own": {"base_url": "http://127.0.0.1:1"},
    }
    shell = {f"{name}_API_KEY": "s3cret" for name in ("SUME", "LUMA", "OWN", "FAL", "RUNWAY")}
    assert usable_keys({"providers": tables}, shell, real).keys() == {f"{name}_API_KEY" for name in used}


@pytest.mark.emulator
def test_a_busy_port_is_a_clear_error(spawn):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        dev = spawn(f"dev --port {port} --outputs-file {OUTPUTS}")
        assert dev.wait() == 1
    assert dev.text.startswith(f"Error: Port {port} is in use.")
    assert not OUTPUTS.exists()


@pytest.mark.parametrize(
    ("flags", "exits", "says"),
    [
        ("--config bad.toml", 1, "providers.sume.max_inflight"),
        ("--config none.toml", 1, "There is no none.toml"),
        ("--real unset", 2, "UNSET_API_KEY"),
        ("--speed 0", 2, "--speed"),
        ("--speed nan", 2, "--speed"),
        ("--outputs-file .", 1, "not a regular file"),
    ],
)
def test_a_mistake_stops_it_before_it_starts(flags, exits, says, monkeypatch):
    # Otherwise the command would add to this variable, and later tests would inherit that.
    monkeypatch.setenv("no_proxy", "*")
    Path("bad.toml").write_text("[providers.sume]\nmax_inflight = 2")
    assert says in run(f"dev --port 0 {flags}", exits=exits).stderr
