"""Commands on one machine, in real processes that are killed, frozen and run again."""

import signal
import socket
import time
from contextlib import closing

import pytest

from payonce.core.clock import Clock
from payonce.core.job import job_id
from payonce.homes.embedded.folder import Folder
from payonce_tools.host.host import Host, open_home, read_config
from payonce_tools.host.server import Server
from tests.harness import eventually
from tests.homes.submits import SUBMIT, stopped_in_mid_submit
from tests.stack.command_line import run


def test_a_command_stays_until_its_job_is_saved_and_a_second_run_pays_nothing(new_project):
    project = new_project("luma")
    first, again = project.run(SUBMIT("luma", "a")).json, project.run(SUBMIT("luma", "a")).json

    assert (first["status"], first["created"], again["created"]) == ("succeeded", True, False)
    assert (project.data / first["files"][0]["key"]).stat().st_size == first["files"][0]["bytes"]
    assert len(project.provider.ledger) == 1


def test_without_its_key_a_job_is_refused_before_it_exists_and_a_stored_key_serves(new_project):
    project = new_project("luma")
    refusal = project.run(SUBMIT("luma", "a"), 1, without="LUMA_API_KEY").text
    assert "Set LUMA_API_KEY or LUMA_AGENTS_API_KEY" in refusal
    assert project.statuses() == {}

    stored = project.run("secrets set luma", without="LUMA_API_KEY", given=project.provider.api_key)
    assert project.provider.api_key not in stored.text
    assert project.run(SUBMIT("luma", "a"), without="LUMA_API_KEY").json["status"] == "succeeded"


@pytest.mark.parametrize(("kind", "code", "status"), [("sume", 0, "succeeded"), ("luma", 4, "unconfirmed")])
def test_a_kill_between_the_charge_and_the_answer_never_pays_twice(new_project, kind, code, status):
    project = new_project(kind)
    stopped_in_mid_submit(project, kind, signal.SIGKILL)

    assert project.run(SUBMIT(kind, "a"), code).json["status"] == status
    assert len(project.provider.ledger) == 1


def test_a_frozen_senders_claim_outlasts_any_lease_and_its_answer_is_kept(new_project):
    project = new_project("luma")
    frozen = stopped_in_mid_submit(project, "luma", signal.SIGSTOP)
    tomorrow, config = Clock(), read_config(project.path / "payonce.toml")
    tomorrow.now = lambda: time.time() + 86_400
    with closing(open_home(Folder(project.data), config, project.environment, tomorrow)) as home:
        host = Host(home, config, print)
        tries, invoke = [], host.engine._invoke
        host.engine._invoke = lambda name, event: (tries.append(name), invoke(name, event))[1]
        host.serve(Server("127.0.0.1", 0), None)
        eventually(lambda: tries.count("submit") >= 2)
        assert project.statuses() == {"a": "submitting"}
        frozen.send_signal(signal.SIGCONT)
        eventually(lambda: project.statuses() == {"a": "succeeded"})
        host.stop()

    assert frozen.ends().json["provider_job_id"] == project.provider.ledger[0].provider_job_id
    assert len(project.provider.received("submit")) == 1


def test_ctrl_c_waits_for_an_answer_and_says_what_is_at_the_provider_and_until_when(new_project):
    project = new_project("luma", seconds=3600)
    said = stopped_in_mid_submit(project, "luma", signal.SIGINT).ends(130).text

    assert project.statuses() == {"a": "running"}
    assert "Still at luma: 1. A result expires 60 min after its job ends, so from 20" in said
    assert project.provider.ledger[0].provider_job_id in said


def test_a_wait_looks_every_second_however_far_off_the_next_poll_of_the_provider_is(new_project, monkeypatch):
    project, pauses = new_project("luma", settings="first_wait_seconds = 60", seconds=3600), []
    project.provider.hint = 60
    project.start(SUBMIT("luma", "a"))
    eventually(lambda: project.statuses() == {"a": "running"})

    def note_and_stop(wait, *_):
        pauses.append(wait.pause)
        raise KeyboardInterrupt

    monkeypatch.setattr("payonce_client.waiting.Wait.block", note_and_stop)
    monkeypatch.setenv("LUMA_API_KEY", project.provider.api_key)
    monkeypatch.chdir(project.path)
    run(f"watch {job_id('admin', 'a')}", exits=130)
    assert pauses == [1]


def test_a_port_that_is_taken_is_named(new_project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in new_project().run(f"serve --port {port}", 1).text
