"""The deployment's sweeper runs while a folder is being carried to it."""

import time
from contextlib import closing

import pytest

from payonce.core.errors import TransientError
from payonce_tools.host import migration
from payonce_tools.simulator import Drop
from tests.homes.project import Project
from tests.samples.chain_presets import ALL_THREE, PRESETS, config_text, shot, step_ids
from tests.stack.command_line import run, run_json
from tests.world import World, clock


@pytest.fixture
def project(tmp_path, monkeypatch):
    with closing(Project(tmp_path, "luma", seconds=0)) as project:
        with (tmp_path / "payonce.toml").open("a") as config:
            config.write(PRESETS.replace("PROVIDER", "luma"))
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("LUMA_API_KEY", project.provider.api_key)
        yield project


def test_a_chain_comes_after_its_steps_and_follows_what_they_did_meanwhile(project, monkeypatch):
    project.provider.inject("submit", Drop())
    chain = run_json("submit --preset shot -p prompt=fox -p motion=pan --key one --wait", exits=4)
    monkeypatch.setattr(clock, "START", time.time())
    aws, carry = World(config_text("luma")), migration._carry_job
    home = aws.services.home
    to = migration.Destination("https://api.test", home.table, home.inbox, home.results)
    monkeypatch.setattr("payonce_tools.connection.aws.migration_destination", lambda name: (to, ["luma"]))
    monkeypatch.setattr(migration, "_JOBS_AT_ONCE", 1)

    def all_but_the_chain(svc, to, job_id):
        if job_id == chain["id"]:
            raise TransientError("The network is down.")
        return carry(svc, to, job_id)

    with monkeypatch.context() as failing:
        failing.setattr(migration, "_carry_job", all_but_the_chain)
        run("migrate --stack Mine", exits=1)
    assert aws.post_job("one", shot("fox", "pan")).json["code"] == "migration_unfinished"
    assert aws.act(step_ids(chain)[0], "resolve", resubmit=True).status == 200
    aws.clock.run_for(600)
    run("migrate --stack Mine")
    aws.clock.run_for(600)

    assert (aws.get(chain)["status"], aws.paid_for) == ("succeeded", ALL_THREE)
