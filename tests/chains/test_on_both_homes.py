import signal
from contextlib import closing

import pytest
import requests

from payonce_tools.simulator import Canned
from tests.harness import eventually
from tests.homes.project import Project
from tests.samples.chain_presets import ALL_THREE, PRESETS, config_text, shot, statuses
from tests.stack.driver import on_both_homes

SHOT = "submit --preset shot -p prompt=fox -p motion=pan --key one --json"


def paid_for(provider):
    return [charge.body["model"] for charge in provider.ledger]


@on_both_homes
def test_a_chain_runs_is_run_again_with_a_change_and_is_erased(deploy):
    stack = deploy(config_text())
    first = stack.until(stack.submit(shot()), "succeeded")
    second = stack.until(stack.submit({"like": first["id"], "params": {"motion": "zoom"}}), "succeeded")

    assert paid_for(stack.provider) == ALL_THREE + ALL_THREE[1:]
    still = stack.get({"id": first["steps"][0]["job_id"]})["files"][0]
    given = requests.get(stack.provider.ledger[1].body["image_url"], timeout=60)
    assert (len(given.content), given.headers["Content-Type"]) == (still["bytes"], still["content_type"])
    assert [it["files"] != [] for it in stack.jobs("preset=shot")] == [True, True]
    for chain in (first, second):
        assert stack.call("DELETE", f"/v1/jobs/{chain['id']}").status_code == 200
    assert stack.stored("results", "results/") == []


@pytest.fixture
def studio(tmp_path):
    with closing(Project(tmp_path, "sume", seconds=0.1, forked=True)) as project:
        with (tmp_path / "payonce.toml").open("a") as config:
            config.write(PRESETS.replace("PROVIDER", "sume"))
        yield project


def test_only_a_chains_own_command_sends_its_steps_and_it_goes_on_after_a_kill(studio):
    studio.provider.duration_seconds = 3
    doomed = studio.start(SHOT)
    eventually(lambda: "running" in [it for key, it in studio.statuses().items() if key != "one"])
    doomed.send_signal(signal.SIGKILL)
    studio.provider.finish()
    studio.provider.duration_seconds = 0.1

    studio.run("submit --preset image -p prompt=owl --key other")
    assert paid_for(studio.provider) == ["painter", "painter"]

    assert statuses(studio.run(SHOT).json) == ["succeeded"] * 3
    assert paid_for(studio.provider) == ["painter", *ALL_THREE]


def test_the_command_that_retries_a_step_stays_until_its_chain_has_ended(studio):
    studio.provider.inject("submit", Canned(400))
    stopped = studio.run(SHOT, 3).json

    retried = studio.run(f"retry {stopped['steps'][0]['job_id']}")

    assert f"Its chain, {stopped['id']}, is now succeeded." in retried.text
    assert paid_for(studio.provider) == ALL_THREE
    again = studio.run(f"submit --preset upscale --file job:{stopped['id']} --json").json
    assert again["request"]["files"][0]["key"].startswith("results/")
